//! Chooses between packed keys and DataFusion's `GroupValues` from the first batch.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use crate::kernel::group::GroupTable;
use crate::kernel::select::gather::decode_dictionary;
use crate::kernel::simd;

/// Packing takes one lookup per string column, and `GroupValues` one per row, which is faster if
/// several columns have mostly distinct strings.
const MAX_STRINGS_PER_GROUP: f64 = 1.5;

/// A first batch with fewer groups is always packed.
const MIN_SAMPLE_GROUPS: usize = 128;

/// Builds the key columns of a non-empty range of group ids.
pub type KeyReader = Box<dyn Fn(Range<usize>) -> Result<Vec<ArrayRef>> + Send>;

pub enum KeyTable {
    Packed(Box<GroupTable>),
    Builtin(Box<dyn GroupValues>),
}

impl KeyTable {
    pub fn new(key_types: Vec<DataType>) -> Self {
        Self::Packed(Box::new(GroupTable::new(key_types)))
    }

    /// Returns the group id of each row of `columns`, which may be dictionary-encoded.
    pub fn intern(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        match self {
            Self::Packed(table) => {
                let is_first_batch = table.group_count() == 0;
                let ids = table.intern(columns)?;
                let data_types = columns.iter().map(|column| column.data_type().clone());
                let prefers_builtin = is_first_batch
                    && table.group_count() >= MIN_SAMPLE_GROUPS
                    && table.string_count() as f64
                        > MAX_STRINGS_PER_GROUP * table.group_count() as f64
                    && !data_types
                        .clone()
                        .any(|data_type| matches!(data_type, DataType::Dictionary(..)));
                if !prefers_builtin {
                    return Ok(ids);
                }
                let fields: Fields = data_types
                    .map(|data_type| Field::new("", data_type, true))
                    .collect();
                let schema = Arc::new(Schema::new(fields));
                *self = Self::Builtin(new_group_values(schema, &GroupOrdering::None)?);
                self.intern(columns)
            }
            Self::Builtin(values) => {
                let (columns, mut ids) = (columns.iter().map(decode_dictionary), Vec::new());
                values.intern(&columns.collect::<Result<Vec<_>, _>>()?, &mut ids)?;
                Ok(simd::map(&ids, |id| id as u32))
            }
        }
    }

    pub fn group_count(&self) -> usize {
        match self {
            Self::Packed(table) => table.group_count(),
            Self::Builtin(values) => values.len(),
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        match self {
            Self::Packed(table) => table.allocated_bytes(),
            Self::Builtin(values) => values.size(),
        }
    }

    pub fn into_key_reader(self) -> Result<KeyReader> {
        Ok(match self {
            Self::Packed(table) => {
                let read_keys = table.into_key_reader();
                Box::new(move |groups| Ok(read_keys(groups)?))
            }
            Self::Builtin(mut values) => {
                let columns = values.emit(EmitTo::All)?;
                Box::new(move |groups| {
                    let slice_column = |column: &ArrayRef| column.slice(groups.start, groups.len());
                    Ok(columns.iter().map(slice_column).collect())
                })
            }
        })
    }
}
