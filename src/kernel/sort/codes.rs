//! Maps the values of a sort column to integers in the same order.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::SortColumn;
use arrow::datatypes::*;
use arrow::error::ArrowError;
use itertools::Itertools;

use crate::kernel::group::GroupTable;
use crate::kernel::parallelism::chunk_ranges;
use crate::kernel::select::gather::decode_dictionary;
use crate::kernel::simd;

/// Strings are replaced by their ranks if each occurs this many times on average.
const MIN_ROWS_PER_STRING: usize = 8;

/// The number of strings that are interned between two checks of [`MIN_ROWS_PER_STRING`].
const INTERN_ROW_COUNT: usize = 8192;

/// Sorts distinct strings, which are too few to be ranked themselves.
pub type SortStrings = fn(&[SortColumn]) -> Result<Vec<u32>, ArrowError>;

/// One integer for each row. A row with a smaller code sorts first.
pub struct SortCodes {
    pub codes: Vec<u64>,
    pub bit_width: u32,
    /// Whether rows with equal codes have equal values.
    pub is_exact: bool,
}

impl SortCodes {
    pub fn new(key: &SortColumn, sort_strings: SortStrings) -> Result<Self, ArrowError> {
        let (array, options) = (
            decode_dictionary(&key.values)?,
            key.options.unwrap_or_default(),
        );
        let (mut codes, is_exact) = match try_rank_strings(&array, sort_strings)? {
            Some(ranks) => (ranks, true),
            None => compute_prefixes(&array),
        };
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let null_rows = nulls
            .as_ref()
            .map(|nulls| simd::find_set_bits(&!nulls.inner()));
        let first_valid_row = nulls
            .as_ref()
            .and_then(|nulls| nulls.valid_indices().next());
        for &row in null_rows.iter().flatten() {
            codes[row as usize] = codes[first_valid_row.unwrap_or(0)];
        }
        let (min, max) = (codes.iter()).fold((u64::MAX, 0), |(a, b), &v| (a.min(v), b.max(v)));
        let span = max.saturating_sub(min);
        // NULL needs a code of its own.
        let shift = u32::from(nulls.is_some() && span == u64::MAX);
        let max_code = (span >> shift) + u64::from(nulls.is_some());
        let first_code = u64::from(nulls.is_some() && options.nulls_first);
        for code in &mut codes {
            let offset = if options.descending {
                max - *code
            } else {
                *code - min
            };
            *code = (offset >> shift) + first_code;
        }
        for &row in null_rows.iter().flatten() {
            codes[row as usize] = if options.nulls_first { 0 } else { max_code };
        }
        Ok(Self {
            codes,
            bit_width: u64::BITS - max_code.leading_zeros(),
            is_exact: is_exact && shift == 0,
        })
    }

    /// Keeps the `max_bit_width` high bits of each code.
    pub fn truncate(&mut self, max_bit_width: u32) {
        if self.bit_width > max_bit_width {
            let shift = self.bit_width - max_bit_width;
            self.codes
                .iter_mut()
                .for_each(|code| *code = code.unbounded_shr(shift));
            (self.bit_width, self.is_exact) = (max_bit_width, false);
        }
    }
}

/// Returns the rank of each value among the distinct ones, if `array` has repetitive strings.
fn try_rank_strings(
    array: &ArrayRef,
    sort_strings: SortStrings,
) -> Result<Option<Vec<u64>>, ArrowError> {
    let max_string_count = array.len() / MIN_ROWS_PER_STRING;
    if !array.data_type().is_string() || max_string_count == 0 {
        return Ok(None);
    }
    let mut table = GroupTable::new(vec![array.data_type().clone()]);
    let mut ids = Vec::with_capacity(array.len());
    for rows in chunk_ranges(array.len(), INTERN_ROW_COUNT.min(2 * max_string_count)) {
        ids.extend(table.intern(&[array.slice(rows.start, rows.len())])?);
        if table.group_count() > max_string_count {
            return Ok(None);
        }
    }
    let mut ranks = vec![0; table.group_count()];
    let values = table.into_key_reader()(0..ranks.len())?.remove(0);
    for (rank, id) in (0..).zip(sort_strings(&[SortColumn {
        values,
        options: None,
    }])?) {
        ranks[id as usize] = rank;
    }
    Ok(Some(simd::gather(&ranks, &ids)))
}

/// Returns an order-preserving 64-bit prefix of each value, and whether equal prefixes imply equal
/// values.
fn compute_prefixes(array: &ArrayRef) -> (Vec<u64>, bool) {
    fn map_values<T: ArrowPrimitiveType>(
        array: &dyn Array,
        convert: impl Fn(T::Native) -> i64,
    ) -> Vec<u64> {
        simd::map(array.as_primitive::<T>().values(), |value| {
            convert(value) as u64 ^ 1 << 63
        })
    }
    let flip_negative = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let prefixes = match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(u64::from).collect(),
        DataType::Int8 => map_values::<Int8Type>(array, i64::from),
        DataType::Int16 => map_values::<Int16Type>(array, i64::from),
        DataType::Int32 => map_values::<Int32Type>(array, i64::from),
        DataType::Int64 => map_values::<Int64Type>(array, i64::from),
        DataType::UInt32 => map_values::<UInt32Type>(array, i64::from),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().values().to_vec(),
        DataType::Date32 => map_values::<Date32Type>(array, i64::from),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            map_values::<TimestampMicrosecondType>(array, i64::from)
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            map_values::<TimestampNanosecondType>(array, i64::from)
        }
        DataType::Float32 => map_values::<Float32Type>(array, |value| {
            flip_negative(i64::from(value.to_bits() as i32) << 32) >> 32
        }),
        DataType::Float64 => {
            map_values::<Float64Type>(array, |value| flip_negative(value.to_bits() as i64))
        }
        DataType::Decimal128(..) => {
            let clamp = |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            let prefixes = map_values::<Decimal128Type>(array, clamp);
            let is_exact = !prefixes.contains(&0) && !prefixes.contains(&u64::MAX);
            return (prefixes, is_exact);
        }
        _ => return (compute_inexact_prefixes(array), false),
    };
    (prefixes, true)
}

fn compute_inexact_prefixes(array: &ArrayRef) -> Vec<u64> {
    fn compute_string_prefixes<'a>(
        values: impl Iterator<Item = Option<&'a str>> + Clone,
    ) -> Vec<u64> {
        compute_byte_prefixes(values.map(|value| value.map(str::as_bytes)))
    }
    match array.data_type() {
        DataType::Utf8 => compute_string_prefixes(array.as_string::<i32>().iter()),
        DataType::LargeUtf8 => compute_string_prefixes(array.as_string::<i64>().iter()),
        DataType::Utf8View => compute_string_prefixes(array.as_string_view().iter()),
        DataType::LargeBinary => compute_byte_prefixes(array.as_binary::<i64>().iter()),
        DataType::BinaryView => compute_byte_prefixes(array.as_binary_view().iter()),
        _ => vec![0; array.len()],
    }
}

/// Returns, for each value, the 8 bytes after the common prefix of all `values` as a big-endian
/// integer.
fn compute_byte_prefixes<'a>(values: impl Iterator<Item = Option<&'a [u8]>> + Clone) -> Vec<u64> {
    let common = values
        .clone()
        .flatten()
        .reduce(|common, value| match value.starts_with(common) {
            true => common,
            false => &common[..common.iter().zip(value).take_while(|(a, b)| a == b).count()],
        });
    let common_len = common.map_or(0, <[u8]>::len);
    let encode_prefix = |value: &[u8]| match value[common_len..].first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => value[common_len..]
            .iter()
            .copied()
            .pad_using(8, |_| 0)
            .fold(0, |n, byte| n << 8 | u64::from(byte)),
    };
    values.map(|value| value.map_or(0, encode_prefix)).collect()
}
