//! The map functions, and `element_at`, which also takes an array.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::ScalarUDF;

use super::arrays::{resolve_position, select_all, select_range};
use super::lists::{
    ElementIndex, ListShape, Lists, gather_elements, gather_lists, gather_rows, select_elements,
};
use super::sets::Lookup;
use super::types::{
    TAKES_LIST, coerce_list_and_ints, coerce_lists, create_list_type, create_map_type,
    find_common_type, find_key_type, get_element_type, get_entry_types, get_types,
};
use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};
use crate::dialect::functions::text::rows::{Ints, RETURNS_BOOLEAN, RETURNS_FIRST_TYPE, Rows};

const TAKES_MAP: Parameters = Parameters::Custom(|types| Ok(get_types::<1>(types)?.to_vec()));

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let define_element_at = |names, kernel| {
        let parameters = Parameters::Custom(|types| match types.first() {
            Some(DataType::Map(..)) => coerce_map_and_key(types),
            _ => coerce_list_and_ints(types, 1),
        });
        let returns = Returns::Custom(|types| match &types[0] {
            map @ DataType::Map(..) => Ok(get_entry_types(map)?.1),
            list => get_element_type(list),
        });
        define_function(names, parameters, returns, kernel)
    };
    vec![
        define_element_at(&["element_at", "try_element_at"], compute_element_at),
        define_function(
            &["map_contains_key"],
            Parameters::Custom(coerce_map_and_key),
            RETURNS_BOOLEAN,
            |call| {
                let lookup = Lookup::new(call)?;
                Rows::new(call).map::<BooleanArray, _>(|row| lookup.find(row).is_some())
            },
        ),
        define_function(
            &["map_keys"],
            TAKES_MAP,
            Returns::Custom(|types| Ok(create_list_type(get_entry_types(&types[0])?.0))),
            |call| list_entries(call, |keys, _| Arc::clone(keys)),
        ),
        define_function(
            &["map_values"],
            TAKES_MAP,
            Returns::Custom(|types| Ok(create_list_type(get_entry_types(&types[0])?.1))),
            |call| list_entries(call, |_, values| Arc::clone(values)),
        ),
        define_function(
            &["map_entries"],
            TAKES_MAP,
            Returns::Custom(|types| {
                let (key_type, value_type) = get_entry_types(&types[0])?;
                Ok(create_list_type(DataType::Struct(create_entry_fields(
                    &key_type,
                    &value_type,
                ))))
            }),
            |call| {
                list_entries(call, |keys, values| {
                    let fields = create_entry_fields(keys.data_type(), values.data_type());
                    Arc::new(StructArray::new(
                        fields,
                        vec![Arc::clone(keys), Arc::clone(values)],
                        None,
                    ))
                })
            },
        ),
        define_function(
            &["map_concat"],
            Parameters::Custom(|types| {
                let (key_type, value_type) = get_entry_types(&find_common_type(types)?)?;
                Ok(vec![create_map_type(key_type, value_type); types.len()])
            }),
            RETURNS_FIRST_TYPE,
            compute_map_concat,
        ),
        define_function(
            &["map_from_entries"],
            TAKES_LIST,
            Returns::Custom(|types| match &get_element_type(&types[0])? {
                DataType::Struct(fields) if let [key, value] = &fields[..] => Ok(create_map_type(
                    key.data_type().clone(),
                    value.data_type().clone(),
                )),
                _ => plan_err!("map_from_entries requires an array of structs with two fields"),
            }),
            compute_map_from_entries,
        ),
        define_function(
            &["map_from_arrays"],
            Parameters::Custom(|types| {
                let (keys, values) = get_types::<2>(types)?.split_at(1);
                Ok([coerce_lists(keys)?, coerce_lists(values)?].concat())
            }),
            Returns::Custom(|types| {
                Ok(create_map_type(
                    get_element_type(&types[0])?,
                    get_element_type(&types[1])?,
                ))
            }),
            compute_map_from_arrays,
        ),
    ]
}

fn create_entry_fields(key_type: &DataType, value_type: &DataType) -> Fields {
    let fields = [("key", key_type), ("value", value_type)];
    (fields
        .into_iter()
        .map(|(name, data_type)| Field::new(name, data_type.clone(), true)))
    .collect()
}

fn coerce_map_and_key(types: &[DataType]) -> Result<Vec<DataType>> {
    let [map_type, argument_type] = get_types(types)?;
    let (key_type, value_type) = get_entry_types(map_type)?;
    Ok(match find_key_type(&key_type, argument_type)? {
        common_type if common_type == key_type => vec![map_type.clone(), key_type],
        common_type => vec![
            create_map_type(common_type.clone(), value_type),
            common_type,
        ],
    })
}

fn compute_element_at(call: &Call) -> Result<ArrayRef> {
    if let DataType::Map(..) = call.arguments[0].data_type() {
        let lookup = Lookup::new(call)?;
        return gather_rows(&Rows::new(call), lookup.lists.get_entries().1, |row| {
            Ok(lookup.find(row))
        });
    }
    let (lists, positions) = (Lists::read(call, 0)?, Ints::read(call, 1)?);
    gather_rows(&Rows::new(call), &lists.elements, |row| {
        match positions.get(row) {
            0 => exec_err!("element_at: the position must not be 0"),
            position => Ok(resolve_position(lists.get_range(row), position)),
        }
    })
}

/// An array for each map, of the elements that `project` makes from its keys and values.
fn list_entries(call: &Call, project: fn(&ArrayRef, &ArrayRef) -> ArrayRef) -> Result<ArrayRef> {
    let maps = Lists::read_all(call)?;
    let (keys, values) = maps[0].get_entries();
    gather_lists(call, &[&project(keys, values)], |row, indices| {
        select_all(&maps, row, indices)
    })
}

/// Builds maps from the elements of `arguments`, which are structs of a key and a value.
fn gather_maps(
    call: &Call,
    arguments: &[Lists],
    (shape, indices): (ListShape, Vec<ElementIndex>),
) -> Result<ArrayRef> {
    let (keys, values): (Vec<_>, Vec<_>) = arguments.iter().map(Lists::get_entries).unzip();
    let (keys, values) = (
        gather_elements(&keys, &indices)?,
        gather_elements(&values, &indices)?,
    );
    shape.into_checked_map(call.name, call.return_type, keys, values)
}

fn compute_map_concat(call: &Call) -> Result<ArrayRef> {
    let maps = Lists::read_all(call)?;
    let selection = select_elements(&Rows::new(call), |row, indices| {
        select_all(&maps, row, indices)
    })?;
    gather_maps(call, &maps, selection)
}

fn compute_map_from_entries(call: &Call) -> Result<ArrayRef> {
    let lists = Lists::read_all(call)?;
    let entries = lists[0].elements.as_struct();
    let selection = select_elements(&Rows::new(call), |row, indices| {
        Ok(lists[0].get_range(row).all(|index| entries.is_valid(index))
            && select_all(&lists, row, indices)?)
    })?;
    gather_maps(call, &lists, selection)
}

fn compute_map_from_arrays(call: &Call) -> Result<ArrayRef> {
    let (keys, values) = (Lists::read(call, 0)?, Lists::read(call, 1)?);
    let mut value_indices = Vec::new();
    let (shape, key_indices) = select_elements(&Rows::new(call), |row, key_indices| {
        key_indices.extend(select_range(0, keys.get_range(row)));
        value_indices.extend(select_range(0, values.get_range(row)));
        if key_indices.len() != value_indices.len() {
            return exec_err!("map_from_arrays: the keys and the values differ in number");
        }
        Ok(true)
    })?;
    let keys = gather_elements(&[&keys.elements], &key_indices)?;
    let values = gather_elements(&[&values.elements], &value_indices)?;
    shape.into_checked_map(call.name, call.return_type, keys, values)
}
