//! Splits a key column into `u64` components that compare like the column's values.
//!
//! ```text
//! Int32 -1       one component:     0x7fff_ffff_ffff_ffff
//! "Customer#42"  three components:  "Customer"  "#42\0\0\0\0\0"  11
//! ```

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, GenericByteViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, ByteArrayType, ByteViewType, DataType};

use crate::kernel::simd::{build_mask, map, zip_in_place};

/// Longer strings rarely pack into two words, even when they share most of their bytes.
const MAX_PACKED_STRING_BYTES: usize = 48;

/// Maximum length of a string that an Arrow view stores inline.
const MAX_INLINE_BYTES: usize = 12;

/// One 64-bit component of a key, for every row. The most common key types share the column's
/// buffer and are widened on read.
#[derive(Clone)]
pub enum KeyComponent {
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Words(Vec<u64>),
    /// The words at even indexes: the first half of each string view.
    EvenWords(ScalarBuffer<u64>),
    /// The words at odd indexes: the second half of each string view.
    OddWords(ScalarBuffer<u64>),
}

/// Evaluates `$body` with `$values` bound to a component's values and `$word` to the function that
/// converts one of them to `u64`.
macro_rules! with_values {
    ($component:expr, |$values:ident, $word:ident| $body:expr) => {
        match $component {
            KeyComponent::Int32($values) => {
                let $word =
                    |value: i32| $crate::kernel::key::components::flip_sign_bit(value.into());
                $body
            }
            KeyComponent::Int64($values) => {
                let $word = $crate::kernel::key::components::flip_sign_bit;
                $body
            }
            KeyComponent::Words($values) => {
                let $word = |value: u64| value;
                $body
            }
            KeyComponent::EvenWords(words) => {
                let ($values, $word) = (words.as_chunks().0, |[word, _]: [u64; 2]| word);
                $body
            }
            KeyComponent::OddWords(words) => {
                let ($values, $word) = (words.as_chunks().0, |[_, word]: [u64; 2]| word);
                $body
            }
        }
    };
}
pub(super) use with_values;

impl KeyComponent {
    pub fn into_words(self) -> Vec<u64> {
        match self {
            Self::Words(words) => words,
            component => with_values!(&component, |values, word| map(values, word)),
        }
    }
}

/// Maps `i64` to `u64`, preserving order.
#[inline(always)]
pub fn flip_sign_bit(value: i64) -> u64 {
    value as u64 ^ 1 << 63
}

/// How a column is split into key components.
#[derive(Clone, Copy, Debug)]
pub enum ComponentLayout {
    Number,
    /// `word_count` components of eight bytes each, followed by the string length.
    Text {
        word_count: usize,
    },
    /// The two halves of an inline string view. They preserve equality but not order.
    Views,
}

impl ComponentLayout {
    /// Returns an order-preserving layout that represents every value of `array` exactly, or `None`
    /// if there is none.
    pub fn try_from_array(array: &ArrayRef) -> Option<Self> {
        fn max_view_length<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Option<usize> {
            array.lengths().max().map(|length| length as usize)
        }
        fn max_value_length<T: ByteArrayType>(array: &GenericByteArray<T>) -> Option<usize> {
            array.offsets().lengths().max()
        }
        let max_length = match array.data_type() {
            DataType::Utf8View => max_view_length(array.as_string_view()),
            DataType::BinaryView => max_view_length(array.as_binary_view()),
            DataType::Utf8 => max_value_length(array.as_string::<i32>()),
            DataType::LargeUtf8 => max_value_length(array.as_string::<i64>()),
            DataType::Binary => max_value_length(array.as_binary::<i32>()),
            DataType::LargeBinary => max_value_length(array.as_binary::<i64>()),
            DataType::Boolean => return Some(Self::Number),
            DataType::Interval(_) | DataType::Float16 | DataType::Decimal256(..) => return None,
            other => return other.is_primitive().then_some(Self::Number),
        };
        let max_length = max_length.unwrap_or(0);
        (max_length <= MAX_PACKED_STRING_BYTES).then(|| Self::Text {
            word_count: max_length.div_ceil(8),
        })
    }

    /// Like [`ComponentLayout::try_from_array`], but the layout only has to preserve equality.
    pub fn try_from_array_unordered(array: &ArrayRef) -> Option<Self> {
        let is_view = matches!(array.data_type(), DataType::Utf8View | DataType::BinaryView);
        // A longer probe string cannot match an inline view, because their length fields differ.
        let is_inline = |view: &u128| *view as u32 as usize <= MAX_INLINE_BYTES;
        match is_view && reinterpret_values::<u128>(array).iter().all(is_inline) {
            true => Some(Self::Views),
            false => Self::try_from_array(array),
        }
    }

    /// Splits `array` into components, most significant first. Its type must match this layout.
    pub fn split_column(self, array: &ArrayRef) -> Vec<KeyComponent> {
        let word_count = match self {
            Self::Number => return split_numbers(array),
            Self::Views => {
                let words = ScalarBuffer::from(reinterpret_values::<u128>(array).into_inner());
                return vec![
                    KeyComponent::EvenWords(words.clone()),
                    KeyComponent::OddWords(words),
                ];
            }
            Self::Text { word_count } => word_count,
        };
        let components = match array.data_type() {
            DataType::Utf8View => split_string_views(array.as_string_view(), word_count),
            DataType::BinaryView => split_string_views(array.as_binary_view(), word_count),
            DataType::Utf8 => split_offset_strings(array.as_string::<i32>(), word_count),
            DataType::LargeUtf8 => split_offset_strings(array.as_string::<i64>(), word_count),
            DataType::Binary => split_offset_strings(array.as_binary::<i32>(), word_count),
            _ => split_offset_strings(array.as_binary::<i64>(), word_count),
        };
        components.into_iter().map(KeyComponent::Words).collect()
    }
}

/// Reinterprets the values of a primitive array, or the views of a view array, as `T`, which must
/// have the same width.
pub fn reinterpret_values<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn split_numbers(array: &ArrayRef) -> Vec<KeyComponent> {
    let words = match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(u64::from).collect(),
        DataType::UInt8 => map(&reinterpret_values::<u8>(array), u64::from),
        DataType::UInt16 => map(&reinterpret_values::<u16>(array), u64::from),
        DataType::UInt32 => map(&reinterpret_values::<u32>(array), u64::from),
        DataType::UInt64 => reinterpret_values::<u64>(array).to_vec(),
        // The bit patterns of negative floats sort in reverse, so their magnitude bits are flipped.
        DataType::Float32 => map(&reinterpret_values::<i32>(array), |v| {
            flip_sign_bit((v ^ (v >> 31 & i32::MAX)).into())
        }),
        DataType::Float64 => map(&reinterpret_values::<i64>(array), |v| {
            flip_sign_bit(v ^ (v >> 63 & i64::MAX))
        }),
        other => match other.primitive_width() {
            Some(1) => map(&reinterpret_values::<i8>(array), |v| {
                flip_sign_bit(v.into())
            }),
            Some(2) => map(&reinterpret_values::<i16>(array), |v| {
                flip_sign_bit(v.into())
            }),
            Some(4) => return vec![KeyComponent::Int32(reinterpret_values(array))],
            Some(8) => return vec![KeyComponent::Int64(reinterpret_values(array))],
            _ => {
                // Treating the low half as signed makes the high component constant for all values
                // that fit in an `i64`.
                let decimals = reinterpret_values::<i128>(array);
                let high =
                    |v: i128| flip_sign_bit((v.wrapping_sub((v as i64).into()) >> 64) as i64);
                return [
                    map(&decimals, high),
                    map(&decimals, |v| flip_sign_bit(v as i64)),
                ]
                .map(KeyComponent::Words)
                .into();
            }
        },
    };
    vec![KeyComponent::Words(words)]
}

fn split_string_views<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    word_count: usize,
) -> Vec<Vec<u64>> {
    let views = array.views();
    let lengths = map(views, |view| u64::from(view as u32));
    if build_mask(&lengths, |length| length > MAX_INLINE_BYTES as u64).count_set_bits() == 0 {
        let extract_word = |i| match i {
            0 => map(views, |view| ((view >> 32) as u64).swap_bytes()),
            1 => map(views, |view| ((view >> 96) as u64).swap_bytes()),
            _ => vec![0; views.len()],
        };
        return (0..word_count).map(extract_word).chain([lengths]).collect();
    }
    let (inline, buffers) = (views.inner().as_slice(), array.data_buffers());
    split_strings(lengths, word_count, |row| match views[row] {
        view if view as u32 as usize <= MAX_INLINE_BYTES => &inline[16 * row + 4..],
        view => &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..],
    })
}

fn split_offset_strings<T: ByteArrayType>(
    array: &GenericByteArray<T>,
    word_count: usize,
) -> Vec<Vec<u64>> {
    let lengths = array
        .offsets()
        .lengths()
        .map(|length| length as u64)
        .collect();
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    split_strings(lengths, word_count, |row| &bytes[offsets[row].as_usize()..])
}

/// `get_row_bytes` returns the buffer from a row's first byte to the buffer's end, so that full
/// words can be loaded past the end of the string.
fn split_strings<'a>(
    lengths: Vec<u64>,
    word_count: usize,
    get_row_bytes: impl Fn(usize) -> &'a [u8],
) -> Vec<Vec<u64>> {
    let texts: Vec<&[u8]> = (0..lengths.len()).map(get_row_bytes).collect();
    let word = |i: usize| {
        let mut component: Vec<u64> = texts.iter().map(|text| load_word(text, 8 * i)).collect();
        zip_in_place(&mut component, &lengths, move |word, length| {
            let bits = 8 * length.saturating_sub(8 * i as u64);
            word.swap_bytes() & !if bits < 64 { u64::MAX >> bits } else { 0 }
        });
        component
    };
    let mut components: Vec<_> = (0..word_count).map(word).collect();
    components.push(lengths);
    components
}

#[inline(always)]
fn load_word(text: &[u8], start: usize) -> u64 {
    match text.get(start..).and_then(|rest| rest.first_chunk()) {
        Some(word) => u64::from_le_bytes(*word),
        None => {
            std::hint::cold_path();
            let rest = text.iter().skip(start).rev();
            rest.fold(0, |word, &byte| word << 8 | u64::from(byte))
        }
    }
}
