//! Validates a file's rows against its bucket and sort order.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use datafusion::common::Result;
use itertools::{Itertools, izip};

use super::cache::{ValidationResult, ValidationStatus};
use super::violation::create_violation_error;
use crate::format::SortColumn;
use crate::kernel::key::normalize_for_ordering;
use crate::kernel::simd;
use crate::scan::file::format_file_path;
use crate::scan::table::{DataFile, Layout, TableFiles};
use crate::scan::window::Window;

/// Validates consecutive windows of one file.
pub struct LayoutValidator<'a> {
    bucket: Option<(&'a Layout, u32)>,
    order: &'a [SortColumn],
    /// The sort key of the last row of the previous window.
    previous_keys: Vec<ArrayRef>,
    /// The number of rows in the file that precede the first validated row.
    start_row: u64,
    row_count: u64,
    result: ValidationResult,
}

impl<'a> LayoutValidator<'a> {
    pub fn new(table: &'a TableFiles, file: &DataFile, start_row: u64) -> Self {
        Self {
            bucket: table.layout.as_ref().ok().zip(file.bucket),
            order: &table.order,
            previous_keys: Vec::new(),
            start_row,
            row_count: 0,
            result: ValidationResult {
                bucket: ValidationStatus::SampleValid,
                order: ValidationStatus::SampleValid,
            },
        }
    }

    /// Returns the union of `columns` and the bucket and sort columns of `table`, ascending.
    pub fn get_required_columns(table: &TableFiles, columns: &[usize]) -> Vec<usize> {
        let bucket_columns = table.layout.iter().flat_map(|layout| &layout.columns);
        let sort_columns = table.order.iter().map(|sort| &sort.column);
        let all_columns = bucket_columns.chain(sort_columns).chain(columns);
        all_columns.copied().sorted().dedup().collect()
    }

    /// Validates `window`, which must not have been filtered.
    pub fn validate_window(&mut self, window: &mut Window) -> Result<()> {
        let first_row_number = self.start_row + self.row_count + 1;
        if let Some((layout, bucket)) = self.bucket
            && !self.result.bucket.is_invalid()
        {
            let buckets = layout
                .bucketing
                .assign_buckets(&window.get_arrays(&layout.columns)?)?;
            let mismatched_rows = simd::build_mask(&buckets, |actual| actual != bucket);
            if let Some(row) = mismatched_rows.set_indices().next() {
                self.result.bucket = ValidationStatus::InvalidAtRow(first_row_number + row as u64);
            }
        }
        if !self.order.is_empty() && !self.result.order.is_invalid() && !window.is_empty() {
            let columns = self.order.iter().map(|sort| sort.column).collect_vec();
            let keys = window.get_arrays(&columns)?;
            let keys: Vec<_> = keys.iter().map(normalize_for_ordering).try_collect()?;
            if let Some(row) = self.find_first_unsorted_row(&keys)? {
                self.result.order = ValidationStatus::InvalidAtRow(first_row_number + row as u64);
            }
            self.previous_keys = keys.iter().map(|k| k.slice(k.len() - 1, 1)).collect();
        }
        self.row_count += window.len() as u64;
        Ok(())
    }

    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    pub fn get_partial_result(&self) -> ValidationResult {
        self.result
    }

    /// Returns the final result. Every row of the file must have been validated.
    pub fn finish(self) -> ValidationResult {
        let finalize_status = |status| match status {
            ValidationStatus::SampleValid => ValidationStatus::Valid,
            final_status => final_status,
        };
        ValidationResult {
            bucket: finalize_status(self.result.bucket),
            order: finalize_status(self.result.order),
        }
    }

    fn find_first_unsorted_row(&self, keys: &[ArrayRef]) -> Result<Option<usize>> {
        if !self.previous_keys.is_empty()
            && self.create_comparator(&self.previous_keys, keys)?(0, 0).is_gt()
        {
            return Ok(Some(0));
        }
        let (first_key, pair_count) = (&keys[0], keys[0].len() - 1);
        if first_key.logical_null_count() > 0 || first_key.data_type().is_nested() {
            let compare = self.create_comparator(keys, keys)?;
            return Ok((1..=pair_count).find(|&row| compare(row - 1, row).is_gt()));
        }
        // A vectorized comparison of the first column decides every adjacent pair except ties.
        let (mut low, mut high) = (
            first_key.slice(0, pair_count),
            first_key.slice(1, pair_count),
        );
        if self.order[0].options.descending {
            (low, high) = (high, low);
        }
        let candidates = match (keys.len(), low.as_string_view_opt()) {
            (1, Some(low)) if !low.data_buffers().is_empty() => {
                let high = high.as_string_view();
                let is_pair_unsorted =
                    |i| is_greater(low.value(i).as_bytes(), high.value(i).as_bytes());
                BooleanBuffer::collect_bool(pair_count, is_pair_unsorted).into()
            }
            (1, _) => cmp::gt(&low, &high)?,
            _ => cmp::gt_eq(&low, &high)?,
        };
        let compare = self.create_comparator(keys, keys)?;
        let mut candidates = candidates
            .values()
            .set_indices()
            .map(|pair_index| pair_index + 1);
        Ok(candidates.find(|&row| compare(row - 1, row).is_gt()))
    }

    fn create_comparator(
        &self,
        left: &[ArrayRef],
        right: &[ArrayRef],
    ) -> Result<impl Fn(usize, usize) -> Ordering> {
        let columns: Vec<_> = izip!(left, right, self.order)
            .map(|(left, right, sort)| make_comparator(left, right, sort.options))
            .try_collect()?;
        Ok(move |left, right| {
            let mut orderings = columns.iter().map(|compare| compare(left, right));
            orderings.find(|o| o.is_ne()).unwrap_or(Ordering::Equal)
        })
    }
}

/// Returns `a > b`. Adjacent keys in a sorted file share a long prefix and differ at an
/// unpredictable offset, so lengths of 8 to 32 bytes are compared as two overlapping words, without
/// branches.
#[inline(always)]
fn is_greater(a: &[u8], b: &[u8]) -> bool {
    fn compare_end_words<const N: usize, T: Ord>(
        a: &[u8],
        b: &[u8],
        load_word: fn([u8; N]) -> T,
    ) -> Option<bool> {
        let common_len = a.len().min(b.len());
        let load_end_words = |s: &[u8]| {
            Some((
                load_word(*s.first_chunk()?),
                load_word(*s[..common_len].last_chunk()?),
            ))
        };
        let ((a0, a1), (b0, b1)) = (load_end_words(a)?, load_end_words(b)?);
        Some((a0 > b0) | (a0 == b0) & ((a1 > b1) | (a1 == b1) & (a.len() > b.len())))
    }
    let fast_result = match a.len().min(b.len()) {
        8..16 => compare_end_words(a, b, u64::from_be_bytes),
        16..=32 => compare_end_words(a, b, u128::from_be_bytes),
        _ => None,
    };
    fast_result.unwrap_or_else(|| a > b)
}

/// Fails if `result` violates a layout property that the plan relies on.
pub fn ensure_layout_valid(
    table: &TableFiles,
    file: &DataFile,
    result: ValidationResult,
    requires_order: bool,
) -> Result<()> {
    let violation = match (result.bucket, result.order) {
        (ValidationStatus::InvalidAtRow(row), _) => {
            format!("row {row} hashes to a different bucket")
        }
        (_, ValidationStatus::InvalidAtRow(row)) if requires_order => {
            format!("row {row} is out of order")
        }
        _ => return Ok(()),
    };
    let (name, path) = (&table.name, format_file_path(file));
    let message = format!(
        "file {path} violates the declared layout of table {name}: {violation}. \
         Run ALTER TABLE {name} COMPACT to rewrite the table, \
         or rerun the query to use a slower plan that does not rely on the layout"
    );
    Err(create_violation_error(message, path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_greater_matches_byte_comparison_at_every_offset() {
        let mut strings = Vec::new();
        for len in 0..36 {
            strings.push(vec![7; len]);
            for (index, byte) in (0..len).cartesian_product([0, 200]) {
                let mut string = vec![7; len];
                string[index] = byte;
                strings.push(string);
            }
        }
        for (a, b) in strings.iter().cartesian_product(strings.iter().step_by(7)) {
            assert_eq!(is_greater(a, b), a > b, "{a:?} and {b:?}");
        }
    }
}
