//! The functions that build arrays and maps from other values.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};
use itertools::Itertools;

use super::arrays::select_range;
use super::lists::{ListShape, Lists, NULL_ELEMENT, gather_elements, select_elements};
use super::types::{
    coerce_lists, create_list_type, create_map_type, find_common_type, get_element_type, get_types,
};
use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};
use crate::dialect::functions::text::rows::{Column, Ints, Rows, check_length};

const RETURNS_LIST_OF_FIRST: Returns =
    Returns::Custom(|types| Ok(create_list_type(get_type_or_null(types, 0))));

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        define_function(
            &["array"],
            Parameters::Custom(|types| Ok(vec![find_common_type(types)?; types.len()])),
            RETURNS_LIST_OF_FIRST,
            |call| {
                build_shape(call, call.arguments.len())?
                    .into_list(interleave_arguments(call, call.arguments.iter())?)
            },
        ),
        // DataFusion's planner intercepts the name `map`, so `rewrite_call` renames it.
        define_function(
            &["create_map"],
            Parameters::Custom(coerce_map_arguments),
            Returns::Custom(|types| {
                Ok(create_map_type(
                    get_type_or_null(types, 0),
                    get_type_or_null(types, 1),
                ))
            }),
            compute_map,
        ),
        define_function(
            &["array_repeat"],
            Parameters::Custom(|types| {
                Ok(vec![get_types::<2>(types)?[0].clone(), DataType::Int32])
            }),
            RETURNS_LIST_OF_FIRST,
            compute_array_repeat,
        ),
        // `rewrite_call` passes a struct, whose field names come from the syntax of the arguments.
        define_function(
            &["arrays_zip"],
            Parameters::Custom(coerce_zip),
            Returns::Custom(get_zip_type),
            compute_arrays_zip,
        ),
    ]
}

fn get_type_or_null(types: &[DataType], index: usize) -> DataType {
    types.get(index).cloned().unwrap_or(DataType::Null)
}

fn coerce_map_arguments(types: &[DataType]) -> Result<Vec<DataType>> {
    if !types.len().is_multiple_of(2) {
        return plan_err!("map requires an even number of arguments");
    }
    let (keys, values): (Vec<_>, Vec<_>) = types.iter().cloned().tuples().unzip();
    let entry_types = [find_common_type(&keys)?, find_common_type(&values)?];
    Ok(entry_types.into_iter().cycle().take(types.len()).collect())
}

/// `length` elements in each row.
fn build_shape(call: &Call, length: usize) -> Result<ListShape> {
    ListShape::build(&Rows::with_strict_arguments(call, 0), |row| {
        Ok(Some((row + 1) * length))
    })
}

/// The value of each of `arguments` for the first row, then for the second row, and so on.
fn interleave_arguments<'a>(
    call: &Call,
    arguments: impl Iterator<Item = &'a ColumnarValue>,
) -> Result<ArrayRef> {
    let columns: Vec<_> = arguments.map(Column::from_value).try_collect()?;
    if columns.is_empty() {
        return Ok(new_empty_array(&DataType::Null));
    }
    let indices = (0..call.row_count).flat_map(|row| {
        (columns.iter().enumerate()).map(move |(source, column)| (source, column.get_index(row)))
    });
    let sources: Vec<_> = columns.iter().map(|column| &column.array).collect();
    gather_elements(&sources, &indices.collect::<Vec<_>>())
}

fn compute_map(call: &Call) -> Result<ArrayRef> {
    let keys = interleave_arguments(call, call.arguments.iter().step_by(2))?;
    let values = interleave_arguments(call, call.arguments.iter().skip(1).step_by(2))?;
    build_shape(call, call.arguments.len() / 2)?.into_checked_map(
        "map",
        call.return_type,
        keys,
        values,
    )
}

fn compute_array_repeat(call: &Call) -> Result<ArrayRef> {
    let (values, counts) = (
        Column::from_value(&call.arguments[0])?,
        Ints::read(call, 1)?,
    );
    let (shape, indices) =
        select_elements(&Rows::with_strict_arguments(call, 0), |row, indices| {
            let count = counts.get_optional(row).unwrap_or(0).max(0) as usize;
            check_length(indices.len() + count)?;
            indices.extend(repeat_n((0, values.get_index(row)), count));
            Ok(counts.get_optional(row).is_some())
        })?;
    shape.into_list(gather_elements(&[&values.array], &indices)?)
}

/// Applies `convert` to the type of each field of the one argument, which is a struct.
fn convert_fields(
    types: &[DataType],
    convert: fn(&DataType) -> Result<DataType>,
) -> Result<DataType> {
    let [DataType::Struct(fields)] = types else {
        return plan_err!("arrays_zip requires one or more arrays");
    };
    let fields = fields
        .iter()
        .map(|field| Ok(Field::new(field.name(), convert(field.data_type())?, true)));
    Ok(DataType::Struct(fields.collect::<Result<_>>()?))
}

fn coerce_zip(types: &[DataType]) -> Result<Vec<DataType>> {
    Ok(vec![convert_fields(types, |list_type| {
        Ok(coerce_lists(std::slice::from_ref(list_type))?.remove(0))
    })?])
}

fn get_zip_type(types: &[DataType]) -> Result<DataType> {
    convert_fields(types, get_element_type).map(create_list_type)
}

fn compute_arrays_zip(call: &Call) -> Result<ArrayRef> {
    let argument = call.get_array(0)?;
    let argument = argument.as_struct();
    let inputs: Vec<_> = argument
        .columns()
        .iter()
        .map(Lists::from_array)
        .try_collect()?;
    let (mut selections, mut count) = (vec![Vec::new(); inputs.len()], 0);
    let shape = ListShape::build(&Rows::new(call), |row| {
        if !inputs.iter().all(|lists| lists.is_valid(row)) {
            return Ok(None);
        }
        count += (inputs.iter().map(|lists| lists.get_range(row).len()).max()).unwrap_or(0);
        for (lists, indices) in inputs.iter().zip(&mut selections) {
            indices.extend(select_range(0, lists.get_range(row)));
            indices.resize(count, NULL_ELEMENT);
        }
        Ok(Some(count))
    })?;
    let mut columns = Vec::new();
    for ((lists, indices), name) in inputs.iter().zip(&selections).zip(argument.column_names()) {
        let column = gather_elements(&[&lists.elements], indices)?;
        columns.push((
            Arc::new(Field::new(name, column.data_type().clone(), true)),
            column,
        ));
    }
    shape.into_list(Arc::new(StructArray::from(columns)))
}
