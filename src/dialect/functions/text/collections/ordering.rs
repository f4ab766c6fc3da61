//! The array functions that order elements.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;

use super::arrays::select_range;
use super::lists::{Keys, Lists, gather_lists, gather_rows};
use super::types::{RETURNS_ELEMENT, RETURNS_LIST, TAKES_LIST, coerce_lists};
use crate::dialect::functions::scalar::{Call, Parameters, coerce_arguments, define_function};
use crate::dialect::functions::text::rows::{Column, Rows};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        define_function(
            &["sort_array"],
            Parameters::Custom(|types| {
                let mut parameter_types = coerce_lists(&types[..types.len().min(1)])?;
                parameter_types.push(DataType::Boolean);
                coerce_arguments(types, &parameter_types, 1)
            }),
            RETURNS_LIST,
            |call| sort_lists(call, false),
        ),
        define_function(&["array_sort"], TAKES_LIST, RETURNS_LIST, |call| {
            sort_lists(call, true)
        }),
        define_function(&["array_min"], TAKES_LIST, RETURNS_ELEMENT, |call| {
            find_extremes(call, Ordering::Less)
        }),
        define_function(&["array_max"], TAKES_LIST, RETURNS_ELEMENT, |call| {
            find_extremes(call, Ordering::Greater)
        }),
    ]
}

fn sort_lists(call: &Call, is_null_greatest: bool) -> Result<ArrayRef> {
    let lists = Lists::read(call, 0)?;
    let is_ascending = Column::<BooleanArray>::read_or(call, 1, true)?;
    let keys = Keys::encode(&lists.elements)?;
    let get_key = |index| (is_null_greatest && keys.is_null(index), keys.get(index));
    gather_lists(call, &[&lists.elements], |row, indices| {
        let (start, is_ascending) = (indices.len(), is_ascending.get(row));
        indices.extend(select_range(0, lists.get_range(row)));
        indices[start..].sort_by(|left, right| {
            let ordering = get_key(left.1).cmp(&get_key(right.1));
            if is_ascending {
                ordering
            } else {
                ordering.reverse()
            }
        });
        Ok(true)
    })
}

/// The first element that no other precedes by `ordering`. NULLs are skipped.
fn find_extremes(call: &Call, ordering: Ordering) -> Result<ArrayRef> {
    let lists = Lists::read(call, 0)?;
    let keys = Keys::encode(&lists.elements)?;
    gather_rows(&Rows::new(call), &lists.elements, |row| {
        let indices = lists.get_range(row).filter(|&index| !keys.is_null(index));
        Ok(indices.reduce(|best, index| {
            if keys.get(index).cmp(keys.get(best)) == ordering {
                index
            } else {
                best
            }
        }))
    })
}
