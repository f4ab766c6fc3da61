//! Computes the minimum and maximum key, for pruning by statistics.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, PrimitiveArray, StringArray, StringViewArray,
    downcast_primitive_array,
};
use arrow::compute::{max, max_string, max_string_view, min, min_string, min_string_view};
use arrow::datatypes::{ArrowNumericType, DataType};

use super::simd::run_vectorized;

/// Returns the array `[min, max]`, or `None` if `array` has no non-null value or its type is
/// unsupported or has unreliable statistics.
pub fn compute_min_max(array: &ArrayRef) -> Option<ArrayRef> {
    fn primitive_min_max<T: ArrowNumericType>(array: &PrimitiveArray<T>) -> Option<ArrayRef> {
        let min_max = match array.null_count() {
            0 => slice_min_max(array.values())?,
            _ => [min(array)?, max(array)?],
        };
        let min_max = PrimitiveArray::<T>::from_iter_values(min_max);
        Some(Arc::new(min_max.with_data_type(array.data_type().clone())))
    }
    // Parquet statistics omit NaN and distinguish -0.0 from 0.0.
    if array.data_type().is_floating() {
        return None;
    }
    downcast_primitive_array! {
        array => primitive_min_max(array),
        DataType::Utf8 => {
            let strings = array.as_string::<i32>();
            Some(Arc::new(StringArray::from(vec![min_string(strings)?, max_string(strings)?])))
        }
        DataType::Utf8View => {
            let strings = array.as_string_view();
            Some(Arc::new(StringViewArray::from(vec![min_string_view(strings)?, max_string_view(strings)?])))
        }
        _ => None,
    }
}

fn slice_min_max<T: Copy + PartialOrd>(values: &[T]) -> Option<[T; 2]> {
    let first = *values.first()?;
    Some(run_vectorized(
        #[inline(always)]
        move || {
            let (mut min_value, mut max_value) = (first, first);
            for &value in values {
                min_value = if value < min_value { value } else { min_value };
                max_value = if value > max_value { value } else { max_value };
            }
            [min_value, max_value]
        },
    ))
}
