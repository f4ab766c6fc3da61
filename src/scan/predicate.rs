//! Groups a scan's conjuncts into predicates that each read as few columns as possible.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};

use crate::common::expr::{collect_column_indices, remap_columns};
use crate::kernel::select::gather::{new_batch_with_row_count, to_selection_mask};
use crate::kernel::substring::SubstringPattern;

#[derive(Debug)]
pub struct Predicate {
    /// The table schema indices of the columns that the predicate reads, ascending.
    pub columns: Vec<usize>,
    /// Whether evaluation can fail on some values, as a division or a cast can. Such a predicate
    /// must not be evaluated on rows that an earlier predicate rejects.
    pub fallible: bool,
    /// Expressions over `schema`, which contains only `columns`.
    conjuncts: Vec<Conjunct>,
    schema: SchemaRef,
}

#[derive(Debug)]
enum Conjunct {
    Expr(Arc<dyn PhysicalExpr>),
    /// `[NOT] LIKE '%a%b%'` on the predicate's only column, which has string views.
    Substrings {
        pattern: SubstringPattern,
        is_negated: bool,
    },
}

impl Conjunct {
    fn new(expr: Arc<dyn PhysicalExpr>, schema: &Schema) -> Self {
        if let Some(like) = expr.downcast_ref::<LikeExpr>()
            && !like.case_insensitive()
            && like.expr().is::<Column>()
            && *schema.field(0).data_type() == DataType::Utf8View
            && let Some(literal) = like.pattern().downcast_ref::<Literal>()
            && let Some(pattern) = literal
                .value()
                .try_as_str()
                .flatten()
                .and_then(SubstringPattern::try_from_like)
        {
            return Self::Substrings {
                pattern,
                is_negated: like.negated(),
            };
        }
        Self::Expr(expr)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        match self {
            Self::Expr(expr) => {
                let result = expr.evaluate(batch)?.into_array(batch.num_rows())?;
                // The literal in `WHERE NULL` has type `Null`, not `Boolean`.
                Ok((result.as_boolean_opt()).map_or_else(
                    || BooleanBuffer::new_unset(batch.num_rows()),
                    to_selection_mask,
                ))
            }
            Self::Substrings {
                pattern,
                is_negated,
            } => {
                let strings = batch.column(0).as_string_view();
                let matches = pattern.test_strings(strings);
                let values = if *is_negated { !&matches } else { matches };
                Ok(to_selection_mask(&BooleanArray::new(
                    values,
                    strings.nulls().cloned(),
                )))
            }
        }
    }
}

impl Predicate {
    /// Groups `conjuncts`, which refer to `table_schema`. Fallible conjuncts keep their relative
    /// order.
    pub fn from_conjuncts(
        conjuncts: &[Arc<dyn PhysicalExpr>],
        table_schema: &Schema,
    ) -> Result<Vec<Self>> {
        let mut groups: Vec<(Vec<usize>, bool, Vec<_>)> = Vec::new();
        for conjunct in conjuncts {
            let (columns, fallible) = (collect_column_indices(conjunct), may_fail(conjunct));
            let mut same_column_groups = groups.iter_mut().filter(|group| group.0 == columns);
            match same_column_groups.find(|group| !fallible && !group.1) {
                Some((_, _, members)) => members.push(Arc::clone(conjunct)),
                None => groups.push((columns, fallible, vec![Arc::clone(conjunct)])),
            }
        }
        let build_predicate = |(columns, fallible, members): (Vec<usize>, _, Vec<_>)| {
            let schema = Arc::new(table_schema.project(&columns)?);
            let remap_index = |column| columns.partition_point(|&other| other < column);
            let conjuncts = members.into_iter().map(|c| {
                Ok(Conjunct::new(
                    remap_columns(c, &schema, remap_index)?,
                    &schema,
                ))
            });
            Ok(Self {
                conjuncts: conjuncts.collect::<Result<_>>()?,
                columns,
                fallible,
                schema,
            })
        };
        groups.into_iter().map(build_predicate).collect()
    }

    /// Returns the mask of matching rows. `arrays` has one array of `row_count` rows for each of
    /// `columns`.
    pub fn evaluate(&self, arrays: Vec<ArrayRef>, row_count: usize) -> Result<BooleanBuffer> {
        let batch = new_batch_with_row_count(Arc::clone(&self.schema), arrays, row_count)?;
        let mut mask = BooleanBuffer::new_set(row_count);
        for conjunct in &self.conjuncts {
            mask = &mask & &conjunct.evaluate(&batch)?;
        }
        Ok(mask)
    }
}

fn may_fail(expr: &Arc<dyn PhysicalExpr>) -> bool {
    use Operator::*;
    let is_infallible = if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        matches!(
            binary.op(),
            Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | IsDistinctFrom | IsNotDistinctFrom
        )
    } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
        like.pattern().is::<Literal>()
    } else {
        expr.is::<Column>()
            || expr.is::<Literal>()
            || expr.is::<NotExpr>()
            || expr.is::<IsNullExpr>()
            || expr.is::<IsNotNullExpr>()
            || expr.is::<InListExpr>()
    };
    !is_infallible || expr.children().into_iter().any(may_fail)
}
