//! The array functions that select elements by their position.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ScalarUDF;

use super::lists::{
    ElementIndex, Lists, NULL_ELEMENT, gather_elements, gather_lists, gather_rows, select_elements,
};
use super::types::{
    RETURNS_ELEMENT, RETURNS_LIST, TAKES_LIST, TAKES_LIST_AND_ELEMENT, coerce_list,
    coerce_list_and_ints, coerce_lists, create_list_type, find_key_type, get_element_type,
    get_types,
};
use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};
use crate::dialect::functions::text::rows::{Column, Ints, RETURNS_INT, Rows, check_length};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        define_function(
            &["size", "cardinality"],
            Parameters::Custom(|types| match get_types(types)? {
                [DataType::Map(..)] => Ok(types.to_vec()),
                _ => coerce_lists(types),
            }),
            RETURNS_INT,
            compute_size,
        ),
        define_function(&["array_size"], TAKES_LIST, RETURNS_INT, |call| {
            let lists = Lists::read(call, 0)?;
            Rows::new(call).map::<Int32Array, _>(|row| lists.get_range(row).len() as i32)
        }),
        define_function(
            &["get"],
            Parameters::Custom(|types| coerce_list_and_ints(types, 1)),
            RETURNS_ELEMENT,
            compute_get,
        ),
        define_function(
            &["slice"],
            Parameters::Custom(|types| coerce_list_and_ints(types, 2)),
            RETURNS_LIST,
            compute_slice,
        ),
        define_function(
            &["array_compact"],
            TAKES_LIST,
            RETURNS_LIST,
            compute_array_compact,
        ),
        define_function(
            &["array_append"],
            TAKES_LIST_AND_ELEMENT,
            RETURNS_LIST,
            |call| insert_elements(call, 1, &Ints::read_or(call, 2, -1)?),
        ),
        define_function(
            &["array_prepend"],
            TAKES_LIST_AND_ELEMENT,
            RETURNS_LIST,
            |call| insert_elements(call, 1, &Ints::read_or(call, 2, 1)?),
        ),
        define_function(
            &["array_insert"],
            Parameters::Custom(|types| {
                let [list, _, element] = get_types(types)?;
                let element_type = find_key_type(&get_element_type(list)?, element)?;
                Ok(vec![
                    coerce_list(list, element_type.clone()),
                    DataType::Int32,
                    element_type,
                ])
            }),
            RETURNS_LIST,
            |call| insert_elements(call, 2, &Ints::read(call, 1)?),
        ),
        define_function(
            &["flatten"],
            Parameters::Custom(|types| {
                let [outer] = get_types(types)?;
                let inner = coerce_lists(&[get_element_type(outer)?])?.remove(0);
                Ok(vec![coerce_list(outer, inner)])
            }),
            Returns::Custom(|types| {
                Ok(create_list_type(get_element_type(&get_element_type(
                    &types[0],
                )?)?))
            }),
            compute_flatten,
        ),
    ]
}

/// The elements of the source with index `source` that `range` selects.
pub fn select_range(
    source: usize,
    range: Range<usize>,
) -> impl DoubleEndedIterator<Item = ElementIndex> {
    range.map(move |index| (source, index))
}

/// The index in `range` for a `position` that counts from 1, or from the end if it is negative.
pub fn resolve_position(mut range: Range<usize>, position: i32) -> Option<usize> {
    let distance = (position.unsigned_abs() as usize).checked_sub(1)?;
    if position > 0 {
        range.nth(distance)
    } else {
        range.nth_back(distance)
    }
}

/// The size of NULL is -1.
fn compute_size(call: &Call) -> Result<ArrayRef> {
    let lists = Lists::read(call, 0)?;
    let get_size = |row| {
        if lists.is_valid(row) {
            lists.get_range(row).len() as i32
        } else {
            -1
        }
    };
    Ok(Arc::new(Int32Array::from_iter_values(
        (0..call.row_count).map(get_size),
    )))
}

fn compute_get(call: &Call) -> Result<ArrayRef> {
    let (lists, indices) = (Lists::read(call, 0)?, Ints::read(call, 1)?);
    gather_rows(&Rows::new(call), &lists.elements, |row| {
        Ok(usize::try_from(indices.get(row))
            .ok()
            .and_then(|index| lists.get_range(row).nth(index)))
    })
}

fn compute_slice(call: &Call) -> Result<ArrayRef> {
    let lists = Lists::read(call, 0)?;
    let (positions, lengths) = (Ints::read(call, 1)?, Ints::read(call, 2)?);
    gather_lists(call, &[&lists.elements], |row, indices| {
        let (range, position, length) =
            (lists.get_range(row), positions.get(row), lengths.get(row));
        if position == 0 || length < 0 {
            return exec_err!("slice: cannot take {length} elements from position {position}");
        }
        let start = resolve_position(range.clone(), position).unwrap_or(range.end);
        indices.extend(select_range(0, start..range.end).take(length as usize));
        Ok(true)
    })
}

fn compute_array_compact(call: &Call) -> Result<ArrayRef> {
    let lists = Lists::read(call, 0)?;
    let elements = Rows::from_array(&lists.elements);
    gather_lists(call, &[&lists.elements], |row, indices| {
        indices.extend(
            select_range(0, lists.get_range(row)).filter(|&(_, index)| elements.is_valid(index)),
        );
        Ok(true)
    })
}

/// Inserts argument `value_index` so that it gets `positions`, with NULLs for any gap.
fn insert_elements(call: &Call, value_index: usize, positions: &Ints) -> Result<ArrayRef> {
    let (lists, values) = (
        Lists::read(call, 0)?,
        Column::from_value(&call.arguments[value_index])?,
    );
    let (shape, indices) = select_elements(
        &Rows::with_strict_arguments(call, value_index),
        |row, indices| {
            let (range, position) = (lists.get_range(row), positions.get(row));
            let Some(distance) = (position.unsigned_abs() as usize).checked_sub(1) else {
                return exec_err!("array_insert: the position must not be 0");
            };
            check_length(indices.len() + distance)?;
            let start = indices.len();
            let mut elements = select_range(0, range);
            let mut next_element = || {
                if position > 0 {
                    elements.next()
                } else {
                    elements.next_back()
                }
            };
            indices.extend((0..distance).map(|_| next_element().unwrap_or(NULL_ELEMENT)));
            indices.push((1, values.get_index(row)));
            indices.extend(std::iter::from_fn(next_element));
            if position < 0 {
                indices[start..].reverse();
            }
            Ok(true)
        },
    )?;
    shape.into_list(gather_elements(
        &[&lists.elements, &values.array],
        &indices,
    )?)
}

fn compute_flatten(call: &Call) -> Result<ArrayRef> {
    let outer = Lists::read(call, 0)?;
    let inner = Lists::from_array(&outer.elements)?;
    gather_lists(call, &[&inner.elements], |row, indices| {
        let is_valid = outer
            .get_range(row)
            .all(|index| outer.elements.is_valid(index));
        if is_valid {
            indices.extend(
                outer
                    .get_range(row)
                    .flat_map(|index| select_range(0, inner.get_range(index))),
            );
        }
        Ok(is_valid)
    })
}

/// Appends the elements that each of `arguments` has in `row`.
pub fn select_all(
    arguments: &[Lists],
    row: usize,
    indices: &mut Vec<ElementIndex>,
) -> Result<bool> {
    for (source, lists) in arguments.iter().enumerate() {
        indices.extend(select_range(source, lists.get_range(row)));
    }
    Ok(true)
}

pub fn concatenate_lists(call: &Call) -> Result<ArrayRef> {
    let arguments = Lists::read_all(call)?;
    let sources: Vec<_> = arguments.iter().map(|lists| &lists.elements).collect();
    gather_lists(call, &sources, |row, indices| {
        select_all(&arguments, row, indices)
    })
}

pub fn reverse_lists(call: &Call) -> Result<ArrayRef> {
    let lists = Lists::read(call, 0)?;
    gather_lists(call, &[&lists.elements], |row, indices| {
        indices.extend(select_range(0, lists.get_range(row)).rev());
        Ok(true)
    })
}
