//! Sorts the rows of one output file by the values that a scan of it returns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use futures::StreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;

use super::context::WriteContext;
use crate::common::expr::create_column;
use crate::common::memory::MemoryBudget;
use crate::common::sort::ExternalSorter;
use crate::format::convert::{cast_checked, convert_exactly};
use crate::kernel::key::normalize_for_ordering;
use crate::table::definition::ColumnType;

pub struct Sorter<'a> {
    write_context: &'a WriteContext,
    /// The data columns, followed by the normalized keys.
    schema: SchemaRef,
    sorter: ExternalSorter,
}

impl<'a> Sorter<'a> {
    /// The target must have a sort order.
    pub fn try_new(write_context: &'a WriteContext, memory_limit: usize) -> Result<Self> {
        let empty_batch = RecordBatch::new_empty(Arc::clone(&write_context.schema));
        let mut fields = write_context.schema.fields().to_vec();
        let mut key_indices = Vec::new();
        for key in &write_context.target.order {
            let normalized = try_normalize_key(write_context, &empty_batch, key.column)?;
            key_indices.push(normalized.as_ref().map_or(key.column, |_| fields.len()));
            fields.extend(
                normalized.map(|key| Arc::new(Field::new("key", key.data_type().clone(), true))),
            );
        }
        let schema = Arc::new(Schema::new(fields));
        let keys = (key_indices.into_iter().zip(&write_context.target.order))
            .map(|(index, key)| PhysicalSortExpr::new(create_column(&schema, index), key.options));
        let order = LexOrdering::new(keys)
            .ok_or_else(|| internal_datafusion_err!("cannot sort without keys"))?;
        let context = &write_context.task_context;
        let budget =
            MemoryBudget::new("TableWriteExec[sort]", 1, context).with_max_bytes(memory_limit);
        let spill_metrics = write_context.spill_metrics.clone();
        Ok(Self {
            write_context,
            sorter: ExternalSorter::new(Arc::clone(&schema), order, budget, spill_metrics, context),
            schema,
        })
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let mut columns = batch.columns().to_vec();
        for key in &self.write_context.target.order {
            columns.extend(try_normalize_key(self.write_context, &batch, key.column)?);
        }
        self.sorter
            .push(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
            .await
    }

    pub async fn finish(self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let columns = (0..self.write_context.schema.fields().len()).collect_vec();
        let sorted = self.sorter.finish().await?;
        Ok(sorted
            .map(move |batch| Ok(batch?.project(&columns)?))
            .boxed())
    }
}

/// Returns the sort key of `column`, or `None` if its stored values are the key.
fn try_normalize_key(
    write_context: &WriteContext,
    batch: &RecordBatch,
    column: usize,
) -> Result<Option<ArrayRef>> {
    let (array, declared) = (
        batch.column(column),
        &write_context.target.definition.columns[column],
    );
    Ok(match declared.column_type {
        // A scan trims the padding.
        ColumnType::Char(_) => Some(cast_checked(
            &convert_exactly(array, &declared.to_field())?,
            array.data_type(),
        )?),
        _ if array.data_type().is_floating() => Some(normalize_for_ordering(array)?),
        _ => None,
    })
}
