//! Constructs arrays for which Arrow's validation would cost more than computing the contents.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray, GenericByteViewArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ByteViewType, UInt32Type};
use arrow::error::ArrowError;

use super::{find_max, gather};

/// Gathers the strings at `indexes`, sharing the data buffers of `array`. See [`gather`].
pub fn gather_views<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    indexes: &[u32],
    nulls: Option<NullBuffer>,
) -> GenericByteViewArray<T> {
    assert!(
        nulls
            .as_ref()
            .is_none_or(|nulls| nulls.len() == indexes.len())
    );
    let (views, buffers, _) = array.clone().into_parts();
    // SAFETY: each view is either empty or copied from `array`, and the data buffers are the same.
    unsafe { GenericByteViewArray::new_unchecked(gather(&views, indexes).into(), buffers, nulls) }
}

/// Equivalent to `DictionaryArray::try_new`, with a vectorized bounds check of `dictionary_keys`.
pub fn build_dictionary_array(
    dictionary_keys: UInt32Array,
    values: ArrayRef,
) -> Result<ArrayRef, ArrowError> {
    let array: DictionaryArray<UInt32Type> =
        if (find_max(dictionary_keys.values()) as usize) < values.len() {
            // SAFETY: the maximum key is less than `values.len()`.
            unsafe { DictionaryArray::new_unchecked(dictionary_keys, values) }
        } else {
            DictionaryArray::try_new(dictionary_keys, values)?
        };
    Ok(Arc::new(array))
}
