//! Checksums, cryptographic hashes, and Spark's `hash` and `xxhash64`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions::crypto;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};
use datafusion_spark::function::hash as spark;

use super::rows::{
    BINARY_TYPE, RETURNS_INT, RETURNS_STRING, delegate_call, delegate_with_arguments, take_binary,
};
use crate::bucket::{KeyType, update_spark_hashes};
use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};

const SPARK_SEED: u32 = 42;

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let returns_bigint = || Returns::Fixed(DataType::Int64);
    vec![
        define_function(&["md5"], take_binary(), RETURNS_STRING, |call| {
            delegate_call(call, &crypto::md5())
        }),
        define_function(&["sha1", "sha"], take_binary(), RETURNS_STRING, |call| {
            delegate_call(call, &spark::sha1())
        }),
        define_function(
            &["sha2"],
            Parameters::Fixed(vec![BINARY_TYPE, DataType::Int32], 2),
            RETURNS_STRING,
            |call| delegate_call(call, &spark::sha2()),
        ),
        define_function(&["mask_hash"], take_binary(), RETURNS_STRING, |call| {
            let bit_count = ColumnarValue::Scalar(ScalarValue::Int32(Some(256)));
            delegate_with_arguments(
                call,
                &spark::sha2(),
                vec![call.arguments[0].clone(), bit_count],
            )
        }),
        define_function(&["crc32"], take_binary(), returns_bigint(), |call| {
            delegate_call(call, &spark::crc32())
        }),
        define_function(
            &["hash"],
            Parameters::Custom(check_hashable),
            RETURNS_INT,
            compute_hash,
        ),
        define_function(
            &["xxhash64"],
            Parameters::Custom(check_hashable),
            returns_bigint(),
            compute_xxhash64,
        ),
    ]
}

fn check_hashable(types: &[DataType]) -> Result<Vec<DataType>> {
    if types.is_empty() {
        return plan_err!("the function requires an argument");
    }
    if let Some(map) = types
        .iter()
        .find(|data_type| matches!(data_type, DataType::Map(..)))
    {
        return plan_err!("the type {map} cannot be hashed");
    }
    Ok(types.to_vec())
}

/// datafusion-spark hashes a decimal of more than 18 digits differently from Spark.
fn compute_xxhash64(call: &Call) -> Result<ArrayRef> {
    let mut types = call.arguments.iter().map(ColumnarValue::data_type);
    if types.any(|data_type| has_wide_decimal(&data_type)) {
        return plan_err!("xxhash64 does not support decimals of more than 18 digits");
    }
    delegate_call(call, &spark::xxhash64())
}

fn has_wide_decimal(data_type: &DataType) -> bool {
    match data_type {
        DataType::Decimal128(precision, _) => *precision > 18,
        DataType::List(element) => has_wide_decimal(element.data_type()),
        DataType::Struct(fields) => fields
            .iter()
            .any(|field| has_wide_decimal(field.data_type())),
        _ => false,
    }
}

fn compute_hash(call: &Call) -> Result<ArrayRef> {
    let mut hashes = vec![SPARK_SEED; call.row_count];
    for index in 0..call.arguments.len() {
        update_hashes(&call.get_array(index)?, &mut hashes)?;
    }
    Ok(Arc::new(Int32Array::from_iter_values(
        hashes.into_iter().map(u32::cast_signed),
    )))
}

/// Replaces each of `hashes` with the hash of its row of `array`, which it seeds.
fn update_hashes(array: &ArrayRef, hashes: &mut [u32]) -> Result<()> {
    let valid_rows = || (0..array.len()).filter(|&row| array.is_valid(row));
    match array.data_type() {
        DataType::Null => {}
        DataType::Struct(_) => {
            let rows: Vec<_> = valid_rows().collect();
            for field in array.as_struct().columns() {
                update_selected_hashes(field, &rows, |row| row, hashes)?;
            }
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let offsets = lists.value_offsets();
            let mut rows: Vec<_> = valid_rows().collect();
            let mut position = 0;
            while !rows.is_empty() {
                let get_index = |row: usize| offsets[row] as usize + position;
                rows.retain(|&row| get_index(row) < offsets[row + 1] as usize);
                update_selected_hashes(lists.values(), &rows, get_index, hashes)?;
                position += 1;
            }
        }
        data_type => update_spark_hashes(get_key_type(data_type)?, array, hashes)?,
    }
    Ok(())
}

/// Updates the hash of each of `rows` with the one of `values` that `get_index` selects.
fn update_selected_hashes(
    values: &ArrayRef,
    rows: &[usize],
    get_index: impl Fn(usize) -> usize,
    hashes: &mut [u32],
) -> Result<()> {
    let indices = UInt64Array::from_iter_values(rows.iter().map(|&row| get_index(row) as u64));
    let mut selected: Vec<_> = rows.iter().map(|&row| hashes[row]).collect();
    update_hashes(&take(values, &indices, None)?, &mut selected)?;
    for (&row, hash) in rows.iter().zip(selected) {
        hashes[row] = hash;
    }
    Ok(())
}

fn get_key_type(data_type: &DataType) -> Result<KeyType> {
    Ok(match *data_type {
        DataType::Boolean => KeyType::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => {
            KeyType::Int
        }
        DataType::Int64 | DataType::UInt32 => KeyType::BigInt,
        DataType::Float32 => KeyType::Float,
        DataType::Float64 => KeyType::Double,
        DataType::Date32 => KeyType::Date,
        DataType::Timestamp(..) => KeyType::Timestamp,
        DataType::Decimal128(precision, scale) => KeyType::Decimal { precision, scale },
        DataType::Dictionary(_, ref values) => return get_key_type(values),
        _ if data_type.is_string() => KeyType::String,
        _ if data_type.is_binary() => KeyType::Binary,
        _ => return plan_err!("hash does not support the type {data_type}"),
    })
}
