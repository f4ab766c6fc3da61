//! The parameter and return types of the functions on arrays and maps.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

use crate::dialect::cast::{format_type, get_element_field, get_entry_fields, normalize_type};
use crate::dialect::coercion::find_wider_type;
use crate::dialect::functions::scalar::{Parameters, Returns, coerce_arguments};

pub const TAKES_LIST: Parameters = Parameters::Custom(|types| coerce_list_and_ints(types, 0));
pub const TAKES_TWO_LISTS: Parameters = Parameters::Custom(|types| {
    let [left, right] = get_types(types)?;
    let element_type = find_key_type(&get_element_type(left)?, &get_element_type(right)?)?;
    Ok(vec![
        coerce_list(left, element_type.clone()),
        coerce_list(right, element_type),
    ])
});
pub const TAKES_LIST_AND_ELEMENT: Parameters = Parameters::Custom(|types| {
    let [list, element] = get_types(types)?;
    let element_type = find_key_type(&get_element_type(list)?, element)?;
    Ok(vec![coerce_list(list, element_type.clone()), element_type])
});

/// An array of the element type of the first argument.
pub const RETURNS_LIST: Returns =
    Returns::Custom(|types| Ok(create_list_type(get_element_type(&types[0])?)));
pub const RETURNS_ELEMENT: Returns = Returns::Custom(|types| get_element_type(&types[0]));

pub fn create_list_type(element_type: DataType) -> DataType {
    DataType::new_list(element_type, true)
}

pub fn create_map_type(key_type: DataType, value_type: DataType) -> DataType {
    let fields = vec![
        Field::new("key", key_type, false),
        Field::new("value", value_type, true),
    ];
    DataType::Map(Arc::new(Field::new_struct("entries", fields, false)), false)
}

/// `types` as an array, if the function has that many arguments.
pub fn get_types<const N: usize>(types: &[DataType]) -> Result<&[DataType; N]> {
    let count = types.len();
    (types.as_array())
        .ok_or_else(|| plan_datafusion_err!("the function does not take {count} arguments"))
}

pub fn get_element_type(list_type: &DataType) -> Result<DataType> {
    match get_element_field(list_type) {
        Some(field) => Ok(field.data_type().clone()),
        None if list_type.is_null() => Ok(DataType::Null),
        None => plan_err!("expected an ARRAY, found {}", format_type(list_type)),
    }
}

/// The key type and the value type of a map.
pub fn get_entry_types(map_type: &DataType) -> Result<(DataType, DataType)> {
    match get_entry_fields(map_type) {
        Some((key, value)) => Ok((key.data_type().clone(), value.data_type().clone())),
        None => plan_err!("expected a MAP, found {}", format_type(map_type)),
    }
}

/// A `List` of `element_type`. It is `list_type` if that is one, so that no cast is needed.
pub fn coerce_list(list_type: &DataType, element_type: DataType) -> DataType {
    match list_type {
        DataType::List(field) if *field.data_type() == element_type => list_type.clone(),
        _ => create_list_type(element_type),
    }
}

/// Arrays with a common element type.
pub fn coerce_lists(types: &[DataType]) -> Result<Vec<DataType>> {
    let element_types: Vec<_> = types.iter().map(get_element_type).try_collect()?;
    let element_type = find_common_type(&element_types)?;
    Ok((types
        .iter()
        .map(|list_type| coerce_list(list_type, element_type.clone())))
    .collect())
}

/// An array, and `int_count` parameters of type `INT`.
pub fn coerce_list_and_ints(types: &[DataType], int_count: usize) -> Result<Vec<DataType>> {
    let mut parameter_types = coerce_lists(&types[..types.len().min(1)])?;
    parameter_types.resize(1 + int_count, DataType::Int32);
    coerce_arguments(types, &parameter_types, 1 + int_count)
}

pub fn find_common_type(types: &[DataType]) -> Result<DataType> {
    find_wider_type(types).ok_or_else(|| {
        let names = types.iter().map(format_type).unique().join(" and ");
        plan_datafusion_err!("the types {names} have no common type")
    })
}

/// The type in which an element or key is compared with a value. A string is compared only with
/// a string.
pub fn find_key_type(left: &DataType, right: &DataType) -> Result<DataType> {
    let is_string = |data_type| normalize_type(data_type).is_string();
    if !left.is_null() && !right.is_null() && is_string(left) != is_string(right) {
        return plan_err!(
            "{} cannot be compared with {}",
            format_type(left),
            format_type(right)
        );
    }
    find_common_type(&[left.clone(), right.clone()])
}
