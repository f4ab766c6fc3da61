//! The array functions that compare elements for equality.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;
use hashbrown::HashSet;

use super::arrays::select_range;
use super::lists::{Keys, Lists, gather_lists};
use super::types::{RETURNS_LIST, TAKES_LIST, TAKES_LIST_AND_ELEMENT, TAKES_TWO_LISTS};
use crate::dialect::functions::scalar::{Call, Returns, define_function};
use crate::dialect::functions::text::rows::{Column, RETURNS_BOOLEAN, Rows};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        define_function(
            &["array_contains"],
            TAKES_LIST_AND_ELEMENT,
            RETURNS_BOOLEAN,
            compute_array_contains,
        ),
        define_function(
            &["array_position"],
            TAKES_LIST_AND_ELEMENT,
            Returns::Fixed(DataType::Int64),
            compute_array_position,
        ),
        define_function(
            &["array_remove"],
            TAKES_LIST_AND_ELEMENT,
            RETURNS_LIST,
            compute_array_remove,
        ),
        define_function(
            &["array_distinct"],
            TAKES_LIST,
            RETURNS_LIST,
            compute_array_union,
        ),
        define_function(
            &["array_union"],
            TAKES_TWO_LISTS,
            RETURNS_LIST,
            compute_array_union,
        ),
        define_function(
            &["array_intersect"],
            TAKES_TWO_LISTS,
            RETURNS_LIST,
            |call| filter_by_membership(call, true),
        ),
        define_function(&["array_except"], TAKES_TWO_LISTS, RETURNS_LIST, |call| {
            filter_by_membership(call, false)
        }),
        define_function(
            &["arrays_overlap"],
            TAKES_TWO_LISTS,
            RETURNS_BOOLEAN,
            compute_arrays_overlap,
        ),
    ]
}

/// Compares the second argument with the elements of an array or the keys of a map.
pub struct Lookup {
    pub lists: Lists,
    keys: Keys,
    values: Column<Keys>,
}

impl Lookup {
    pub fn new(call: &Call) -> Result<Self> {
        let lists = Lists::read(call, 0)?;
        let is_map = matches!(call.arguments[0].data_type(), DataType::Map(..));
        let keys = Keys::encode(if is_map {
            lists.get_entries().0
        } else {
            &lists.elements
        })?;
        let values = Column::from_value(&call.arguments[1])?;
        let values = values.with_array(Keys::encode(&values.array)?);
        Ok(Self {
            lists,
            keys,
            values,
        })
    }

    fn get_value(&self, row: usize) -> &[u8] {
        self.values.array.get(self.values.get_index(row))
    }

    /// The index of the first element that equals the value of `row`.
    pub fn find(&self, row: usize) -> Option<usize> {
        let value = self.get_value(row);
        self.lists
            .get_range(row)
            .find(|&index| self.keys.get(index) == value)
    }
}

fn compute_array_contains(call: &Call) -> Result<ArrayRef> {
    let lookup = Lookup::new(call)?;
    Rows::new(call).try_map::<BooleanArray, _>(|row| {
        let is_found = lookup.find(row).is_some();
        let has_null = || {
            lookup
                .lists
                .get_range(row)
                .any(|index| lookup.keys.is_null(index))
        };
        Ok((is_found || !has_null()).then_some(is_found))
    })
}

fn compute_array_position(call: &Call) -> Result<ArrayRef> {
    let lookup = Lookup::new(call)?;
    Rows::new(call).map::<Int64Array, _>(|row| {
        (lookup.find(row)).map_or(0, |index| {
            (index - lookup.lists.get_range(row).start) as i64 + 1
        })
    })
}

fn compute_array_remove(call: &Call) -> Result<ArrayRef> {
    let lookup = Lookup::new(call)?;
    gather_lists(call, &[&lookup.lists.elements], |row, indices| {
        let (elements, value) = (
            select_range(0, lookup.lists.get_range(row)),
            lookup.get_value(row),
        );
        indices.extend(elements.filter(|&(_, index)| lookup.keys.get(index) != value));
        Ok(true)
    })
}

fn read_arguments(call: &Call) -> Result<(Vec<Lists>, Vec<Keys>)> {
    let arguments = Lists::read_all(call)?;
    let keys = arguments.iter().map(|lists| Keys::encode(&lists.elements));
    let keys = keys.collect::<Result<_>>()?;
    Ok((arguments, keys))
}

/// The distinct elements of all arguments, in the order of their first occurrence.
fn compute_array_union(call: &Call) -> Result<ArrayRef> {
    let (arguments, keys) = read_arguments(call)?;
    let sources: Vec<_> = keys.iter().map(|keys| &keys.normalized).collect();
    let mut seen = HashSet::new();
    gather_lists(call, &sources, |row, indices| {
        seen.clear();
        for (source, lists) in arguments.iter().enumerate() {
            let elements = select_range(source, lists.get_range(row));
            indices.extend(elements.filter(|&(_, index)| seen.insert(keys[source].get(index))));
        }
        Ok(true)
    })
}

/// The distinct elements of the first array whose membership in the second is `is_member`.
fn filter_by_membership(call: &Call, is_member: bool) -> Result<ArrayRef> {
    let (arguments, keys) = read_arguments(call)?;
    let mut set = HashSet::new();
    gather_lists(call, &[&keys[0].normalized], |row, indices| {
        set.clear();
        set.extend(arguments[1].get_range(row).map(|index| keys[1].get(index)));
        indices.extend(
            select_range(0, arguments[0].get_range(row)).filter(|&(_, index)| {
                let key = keys[0].get(index);
                if is_member {
                    set.remove(key)
                } else {
                    set.insert(key)
                }
            }),
        );
        Ok(true)
    })
}

fn compute_arrays_overlap(call: &Call) -> Result<ArrayRef> {
    let (arguments, keys) = read_arguments(call)?;
    let mut set = HashSet::new();
    Rows::new(call).try_map::<BooleanArray, _>(|row| {
        let (left, right) = (arguments[0].get_range(row), arguments[1].get_range(row));
        set.clear();
        set.extend(right.clone().map(|index| keys[1].get(index)));
        let overlaps =
            (left.clone()).any(|index| !keys[0].is_null(index) && set.contains(keys[0].get(index)));
        let is_known = overlaps
            || left.is_empty()
            || right.is_empty()
            || !(left.into_iter().any(|index| keys[0].is_null(index))
                || right.into_iter().any(|index| keys[1].is_null(index)));
        Ok(is_known.then_some(overlaps))
    })
}
