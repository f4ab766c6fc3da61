//! Normalizes key columns so that their bits compare as SQL compares their values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};
use arrow::error::ArrowError;

use crate::kernel::select::gather::decode_dictionary;

/// Decodes dictionaries and replaces -0.0 with 0.0, so that bitwise equality is SQL equality.
pub fn normalize_for_equality(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    normalize_nested_zeros(decode_dictionary(column)?)
}

/// Replaces -0.0 with 0.0 at any depth.
fn normalize_nested_zeros(column: ArrayRef) -> Result<ArrayRef, ArrowError> {
    fn normalize_zeros<T: ArrowPrimitiveType>(column: &ArrayRef) -> ArrayRef {
        let zero = T::Native::default();
        Arc::new(
            column
                .as_primitive::<T>()
                .unary::<_, T>(|v| if v == zero { zero } else { v }),
        )
    }
    Ok(match column.data_type() {
        DataType::Float16 => normalize_zeros::<Float16Type>(&column),
        DataType::Float32 => normalize_zeros::<Float32Type>(&column),
        DataType::Float64 => normalize_zeros::<Float64Type>(&column),
        data_type if data_type.is_nested() || matches!(data_type, DataType::Dictionary(..)) => {
            let data = column.to_data();
            let children = (data.child_data().iter())
                .map(|child| Ok(normalize_nested_zeros(make_array(child.clone()))?.to_data()))
                .collect::<Result<Vec<_>, ArrowError>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => column,
    })
}

/// Applies [`normalize_for_equality`] and canonicalizes NaNs so that they sort last, as in sorted
/// files.
pub fn normalize_for_ordering(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let column = normalize_for_equality(column)?;
    if !column.data_type().is_floating() {
        return Ok(column);
    }
    let doubles = cast(&column, &DataType::Float64)?;
    let normalize_nan = |v: f64| if v.is_nan() { f64::NAN } else { v };
    Ok(Arc::new(
        doubles
            .as_primitive::<Float64Type>()
            .unary::<_, Float64Type>(normalize_nan),
    ))
}
