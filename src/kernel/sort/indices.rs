//! Sorts row indices by their packed sort codes.

use std::ops::{BitOr, Shl, Shr};

use arrow::compute::{LexicographicalComparator, SortColumn};
use arrow::error::ArrowError;

use super::codes::SortCodes;

/// Returns the row indices in stable sort order. `keys` must not be empty.
pub fn sort_to_indices(keys: &[SortColumn]) -> Result<Vec<u32>, ArrowError> {
    let row_bits = (keys[0].values.len() as u64).next_power_of_two().ilog2();
    let (mut columns, mut used_bits, mut exact_count) = (Vec::new(), row_bits, 0);
    for key in keys {
        let mut column = SortCodes::new(key, sort_to_indices)?;
        column.truncate(u128::BITS - used_bits);
        used_bits += column.bit_width;
        exact_count += usize::from(column.is_exact);
        columns.push(column);
        if exact_count < columns.len() {
            break;
        }
    }
    let remaining_keys = &keys[exact_count..];
    match used_bits <= u64::BITS {
        true => sort_packed::<u64>(columns, row_bits, remaining_keys, |entry| entry),
        false => sort_packed::<u128>(columns, row_bits, remaining_keys, |entry| entry as u64),
    }
}

/// Sorts by `columns`, which must fit in a `T` beside the row index, then by `remaining_keys`.
fn sort_packed<T>(
    columns: Vec<SortCodes>,
    row_bits: u32,
    remaining_keys: &[SortColumn],
    get_low_bits: impl Fn(T) -> u64,
) -> Result<Vec<u32>, ArrowError>
where
    T: Copy + Ord + From<u64> + BitOr<Output = T> + Shl<u32, Output = T> + Shr<u32, Output = T>,
{
    let mut entries: Vec<T> = (0..columns[0].codes.len() as u64).map(T::from).collect();
    let mut shift = row_bits;
    for column in columns
        .into_iter()
        .rev()
        .filter(|column| column.bit_width > 0)
    {
        for (entry, code) in entries.iter_mut().zip(column.codes) {
            *entry = *entry | T::from(code) << shift;
        }
        shift += column.bit_width;
    }
    entries.sort_unstable();
    let get_row = |entry: T| (get_low_bits(entry) & ((1 << row_bits) - 1)) as usize;
    if !remaining_keys.is_empty() {
        let comparator = LexicographicalComparator::try_new(remaining_keys)?;
        for ties in entries.chunk_by_mut(|&a, &b| a >> row_bits == b >> row_bits) {
            ties.sort_by(|&a, &b| comparator.compare(get_row(a), get_row(b)));
        }
    }
    Ok(entries
        .into_iter()
        .map(|entry| get_row(entry) as u32)
        .collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Float64Array, Int64Array};
    use arrow::compute::{SortOptions, cast};
    use arrow::datatypes::DataType;
    use itertools::Itertools;
    use rand::prelude::*;

    use super::*;
    use crate::kernel::key::normalize_for_ordering;

    #[test]
    fn matches_lexicographical_comparator() {
        let mut rng = StdRng::seed_from_u64(3);
        let types = [
            DataType::Boolean,
            DataType::Int8,
            DataType::Int64,
            DataType::Float64,
            DataType::Decimal128(9, 2),
            DataType::Decimal128(38, 10),
            DataType::LargeUtf8,
            DataType::Utf8View,
            DataType::Float32,
            DataType::UInt64,
        ];
        for _ in 0..2000 {
            let row_count = rng.random_range(1..150);
            let mut generate_column = || {
                let (base, shift) = (
                    rng.random::<i64>() >> rng.random_range(1..64),
                    rng.random_range(1..64),
                );
                let values = (0..row_count).map(|_| {
                    rng.random_bool(0.9)
                        .then(|| base + (rng.random::<i64>() >> shift))
                });
                let values = values.collect::<Int64Array>();
                SortColumn {
                    values: cast(&values, types.choose(&mut rng).unwrap()).unwrap(),
                    options: Some(SortOptions::new(rng.random(), rng.random())),
                }
            };
            let keys = [(); 4].map(|()| generate_column());
            let keys = &keys[..rng.random_range(1..=4)];
            let comparator = LexicographicalComparator::try_new(keys).unwrap();
            let expected =
                (0..row_count).sorted_by(|&a, &b| comparator.compare(a as usize, b as usize));
            assert_eq!(
                sort_to_indices(keys).unwrap(),
                expected.collect_vec(),
                "{keys:?}"
            );
        }
    }

    #[test]
    fn signed_zeros_compare_equal_and_nans_sort_last() {
        let values = [-f64::NAN, 0.0, f64::INFINITY, -0.0, f64::NEG_INFINITY];
        let values: ArrayRef = Arc::new(Float64Array::from(values.to_vec()));
        let key = SortColumn {
            values: normalize_for_ordering(&values).unwrap(),
            options: None,
        };
        assert_eq!(sort_to_indices(&[key]).unwrap(), [4, 1, 3, 2, 0]);
    }
}
