//! Column values for a set of rows, which stay dictionary-encoded for as long as possible.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::kernel::select::gather::take_rows;
use crate::kernel::simd;

#[derive(Clone, Debug)]
pub enum ColumnValues {
    Plain(ArrayRef),
    /// A NULL is represented by a NULL key, never by a dictionary entry.
    Dictionary {
        dictionary_keys: UInt32Array,
        dictionary: ArrayRef,
    },
}

impl ColumnValues {
    /// Repeats the single element of `value` `row_count` times.
    pub fn new_repeated(value: &ArrayRef, row_count: usize) -> Self {
        let dictionary_keys = match value.logical_null_count() {
            0 => vec![0; row_count].into(),
            _ => UInt32Array::new_null(row_count),
        };
        let dictionary = Arc::clone(value);
        Self::Dictionary {
            dictionary_keys,
            dictionary,
        }
    }

    /// Gathers the values at `indices`. If `mask` is given, its set bits must equal `indices`.
    pub fn take(&self, indices: &UInt32Array, mask: Option<&BooleanBuffer>) -> Result<Self> {
        let (dictionary_keys, dictionary) = match self {
            Self::Plain(array) => return Ok(Self::Plain(take_rows(array, indices)?)),
            Self::Dictionary {
                dictionary_keys,
                dictionary,
            } => (dictionary_keys, Arc::clone(dictionary)),
        };
        let dictionary_keys = match (dictionary_keys.nulls(), mask) {
            (None, Some(mask)) => simd::compress(dictionary_keys.values(), mask).into(),
            (None, None) => simd::gather(dictionary_keys.values(), indices.values()).into(),
            _ => take_rows(&(Arc::new(dictionary_keys.clone()) as _), indices)?
                .as_primitive()
                .clone(),
        };
        Ok(Self::Dictionary {
            dictionary_keys,
            dictionary,
        })
    }

    pub fn to_plain(&self) -> Result<ArrayRef> {
        match self {
            Self::Plain(array) => Ok(Arc::clone(array)),
            Self::Dictionary {
                dictionary_keys,
                dictionary,
            } => Ok(take_rows(dictionary, dictionary_keys)?),
        }
    }

    /// Converts to `Dictionary(UInt32, _)`. Plain values become a dictionary with identity keys.
    pub fn into_dictionary(self) -> Result<ArrayRef> {
        let (dictionary_keys, dictionary) = match self {
            Self::Dictionary {
                dictionary_keys,
                dictionary,
            } => (dictionary_keys, dictionary),
            Self::Plain(array) => {
                let identity = (0..array.len() as u32).collect();
                (UInt32Array::new(identity, array.logical_nulls()), array)
            }
        };
        Ok(simd::build_dictionary_array(dictionary_keys, dictionary)?)
    }

    /// Copies plain view strings out of their page buffer, so that a few values do not retain it.
    pub fn into_compact(self) -> Self {
        let Self::Plain(array) = &self else {
            return self;
        };
        match array.data_type() {
            DataType::Utf8View => Self::Plain(Arc::new(array.as_string_view().gc())),
            DataType::BinaryView => Self::Plain(Arc::new(array.as_binary_view().gc())),
            _ => self,
        }
    }

    /// Estimates the size of the variable-width values after decoding.
    pub fn estimate_string_bytes(&self) -> usize {
        match self {
            Self::Plain(array)
            | Self::Dictionary {
                dictionary: array, ..
            } if array.data_type().is_primitive() => 0,
            Self::Plain(array) => array.get_buffer_memory_size(),
            Self::Dictionary {
                dictionary_keys,
                dictionary,
            } => {
                dictionary.get_buffer_memory_size() / dictionary.len().max(1)
                    * dictionary_keys.len()
            }
        }
    }

    /// Whether both are plain, or both share one dictionary (by pointer equality).
    pub fn has_same_encoding(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Plain(_), Self::Plain(_)) => true,
            (Self::Dictionary { dictionary: a, .. }, Self::Dictionary { dictionary: b, .. }) => {
                Arc::ptr_eq(a, b)
            }
            _ => false,
        }
    }

    /// Concatenates one or more `parts`. The result is dictionary-encoded if they share a
    /// dictionary.
    pub fn concat(mut parts: Vec<Self>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        if let Some(first @ Self::Dictionary { dictionary, .. }) = parts.first()
            && parts.iter().all(|part| part.has_same_encoding(first))
        {
            let dictionary_keys = parts.iter().map(|part| match part {
                Self::Plain(array) => array.as_ref(),
                Self::Dictionary {
                    dictionary_keys, ..
                } => dictionary_keys,
            });
            return Ok(Self::Dictionary {
                dictionary_keys: concat(&dictionary_keys.collect::<Vec<_>>())?
                    .as_primitive()
                    .clone(),
                dictionary: Arc::clone(dictionary),
            });
        }
        let arrays: Vec<_> = parts.iter().map(Self::to_plain).collect::<Result<_>>()?;
        let arrays: Vec<_> = arrays.iter().map(AsRef::as_ref).collect();
        Ok(Self::Plain(concat(&arrays)?))
    }
}
