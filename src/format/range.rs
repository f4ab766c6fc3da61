//! The part of a file that one split covers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A range of a file's rows, as fractions of the total, so that splitting needs no footer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FractionalRange {
    pub start: f64,
    pub end: f64,
    /// The maximum distance, as a fraction, that a bound may move to align with a row group
    /// boundary.
    pub tolerance: f64,
}

impl FractionalRange {
    pub const FULL: Self = Self {
        start: 0.0,
        end: 1.0,
        tolerance: 0.0,
    };

    /// Returns the byte range of a text file in which the lines of this range start.
    pub fn to_byte_range(self, file_size: u64) -> Range<u64> {
        let to_byte_offset = |fraction: f64| (fraction * file_size as f64) as u64;
        to_byte_offset(self.start)..to_byte_offset(self.end)
    }

    /// Returns the index and row range of each row group that overlaps this range.
    /// `row_group_sizes` has the row count of every row group.
    pub fn to_row_group_ranges(self, row_group_sizes: &[usize]) -> Vec<(usize, Range<usize>)> {
        let mut boundaries = vec![0usize];
        for size in row_group_sizes {
            boundaries.push(size.saturating_add(boundaries[boundaries.len() - 1]));
        }
        let total_row_count = boundaries[row_group_sizes.len()] as f64;
        let to_row_offset = |fraction: f64| {
            let row = (fraction * total_row_count) as usize;
            let nearest = boundaries
                .iter()
                .min_by_key(|boundary| boundary.abs_diff(row));
            let is_within_tolerance = |boundary: &&usize| {
                boundary.abs_diff(row) as f64 <= self.tolerance * total_row_count
            };
            *nearest.filter(is_within_tolerance).unwrap_or(&row)
        };
        let (start, end) = (to_row_offset(self.start), to_row_offset(self.end));
        let clamp_to_row_group = |boundaries: &[usize]| {
            let offset = |row: usize| row.clamp(boundaries[0], boundaries[1]) - boundaries[0];
            offset(start)..offset(end)
        };
        let groups = boundaries.windows(2).map(clamp_to_row_group).enumerate();
        groups.filter(|(_, rows)| !rows.is_empty()).collect()
    }
}
