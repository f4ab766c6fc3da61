//! Converts stored values to a table's declared types without changing any of them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringViewArray, StructArray, new_null_array,
};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_err};

use super::text::is_exact_literal;
use crate::common::fields::{find_field, is_char};

/// Converts `array` to the type of `target`. Fails on a value that the type cannot represent
/// exactly.
///
/// Struct fields are matched by name at any depth, and fields missing from `array` are NULL.
pub fn convert_exactly(array: &ArrayRef, target: &Field) -> Result<ArrayRef> {
    use DataType::*;
    let (source_type, target_type) = (array.data_type(), target.data_type());
    match (source_type, target_type) {
        (Null, _) => Ok(new_null_array(target_type, array.len())),
        (Dictionary(_, values), _) => convert_exactly(&cast_checked(array, values)?, target),
        (Struct(source_fields), Struct(fields)) => {
            let source = array.as_struct();
            let convert_child = |field: &FieldRef| match find_field(source_fields, field.name())? {
                Some(index) => convert_exactly(source.column(index), field)
                    .map_err(|error| error.context(format!("field {}", field.name()))),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let children = fields.iter().map(convert_child).collect::<Result<_>>()?;
            let nulls = source.nulls().cloned();
            Ok(Arc::new(StructArray::try_new(
                fields.clone(),
                children,
                nulls,
            )?))
        }
        (_, List(element)) if let Some(source_element) = get_list_element(source_type) => {
            let list = cast_checked(array, &List(Arc::clone(source_element)))?;
            let (_, offsets, values, nulls) = list.as_list::<i32>().clone().into_parts();
            let values = convert_exactly(&values, element)?;
            Ok(Arc::new(ListArray::try_new(
                Arc::clone(element),
                offsets,
                values,
                nulls,
            )?))
        }
        (Map(..), Map(entry, is_sorted)) if let Struct(pair) = entry.data_type() => {
            // Writers name the key and the value differently, so those two match by position.
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let children = (entries.columns().iter().zip(pair))
                .map(|(child, field)| convert_exactly(child, field))
                .collect::<Result<_>>()?;
            let entries = StructArray::try_new(pair.clone(), children, None)?;
            let map = MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *is_sorted)?;
            Ok(Arc::new(map))
        }
        _ if is_char(target) => Ok(trim_padding(&cast_exactly(array, target_type)?)),
        _ => cast_exactly(array, target_type),
    }
}

/// Returns the element field of any Arrow list type.
pub fn get_list_element(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(element) | LargeList(element) | FixedSizeList(element, _) => Some(element),
        ListView(element) | LargeListView(element) => Some(element),
        _ => None,
    }
}

/// Removes trailing spaces from a `Utf8View` array.
pub fn trim_padding(array: &ArrayRef) -> ArrayRef {
    let strings = array.as_string_view();
    if !strings.iter().flatten().any(|text| text.ends_with(' ')) {
        return Arc::clone(array);
    }
    let trimmed = strings.iter().map(|text| Some(text?.trim_end_matches(' ')));
    Arc::new(trimmed.collect::<StringViewArray>())
}

/// Casts an array that is not nested, and fails for the first value that the cast would change.
pub fn cast_exactly(array: &ArrayRef, target_type: &DataType) -> Result<ArrayRef> {
    let source_type = array.data_type();
    if source_type == target_type {
        return Ok(Arc::clone(array));
    }
    // Arrow would wrap values in lists, and interpret any number as a count of microseconds.
    let has_unknown_unit =
        source_type.is_numeric() && matches!(target_type, DataType::Timestamp(..));
    if source_type.is_nested() || target_type.is_nested() || has_unknown_unit {
        return exec_err!("the stored type {source_type} cannot be read as {target_type}");
    }
    let converted = cast_checked(array, target_type)?;
    let changed_row = if never_rounds(source_type, target_type) {
        None
    } else if source_type.is_string() {
        let strings = cast_checked(array, &DataType::Utf8View)?;
        let mut strings = strings.as_string_view().iter();
        strings.position(|text| text.is_some_and(|text| !is_exact_literal(text, target_type)))
    } else {
        let restored = match source_type {
            // A cast to a time zone interprets its input as local time, and would shift it.
            DataType::Timestamp(unit, Some(_)) => {
                let restored = cast_checked(&converted, &DataType::Timestamp(*unit, None))?;
                cast_checked(&cast_checked(&restored, &DataType::Int64)?, source_type)?
            }
            _ => cast_checked(&converted, source_type)?,
        };
        distinct(array, &restored)?.values().set_indices().next()
    };
    match changed_row {
        Some(row) => exec_err!(
            "the value {} would be read as {}. Declare a type that can represent the stored {source_type}",
            array_value_to_string(array, row)?,
            array_value_to_string(&converted, row)?
        ),
        None => Ok(converted),
    }
}

/// Whether a checked cast either preserves each value or fails.
fn never_rounds(source_type: &DataType, target_type: &DataType) -> bool {
    use DataType::*;
    match (source_type, target_type) {
        (_, Utf8View | BinaryView) | (Float32, Float64) => true,
        (Decimal128(_, source_scale), Decimal128(_, scale)) => source_scale <= scale,
        (Timestamp(source_unit, _), Timestamp(unit, _)) => source_unit <= unit,
        _ => source_type.is_integer() && (target_type.is_integer() || target_type.is_decimal()),
    }
}

/// A cast that fails on overflow instead of returning NULL.
pub fn cast_checked(array: &ArrayRef, target_type: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, target_type, &options)?)
}
