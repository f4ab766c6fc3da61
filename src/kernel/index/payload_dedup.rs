//! Deduplicates build payload rows that have few distinct values, such as dimension attributes.
//!
//! ```text
//! rows                    DE  FR  DE  NO  FR  DE
//! representative_rows     0   1   3
//! representative_indexes  0   1   0   2   1   0
//! ```

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::KeyIndex;
use crate::kernel::parallelism::Parallelism;
use crate::kernel::select::gather::Selection;
use crate::kernel::simd;
use crate::kernel::table::{JoinTable, LookupMode, MISS};

/// Size of the sample searched for frequent rows. It bounds the cost when there are no duplicates.
const SAMPLE_ROWS: usize = 1 << 13;

/// Minimum ratio of input rows to representative rows for deduplication to be worthwhile.
const MIN_DUPLICATION_FACTOR: usize = 3;

impl KeyIndex {
    /// If most rows are duplicates in `columns`, remaps each key to one representative of its equal
    /// rows. Takes the `permutation` returned with the index and returns the one to apply instead.
    ///
    /// The representative rows stay in the CPU cache, so a match costs one cache miss instead of
    /// two.
    pub fn deduplicate_payload(
        &mut self,
        columns: &[ArrayRef],
        permutation: Selection,
        parallelism: Parallelism,
    ) -> Result<Selection, ArrowError> {
        let is_one_word = matches!(columns, [column] if column.data_type().primitive_width().is_some_and(|width| width <= 8));
        let is_beneficial = match &self.table {
            // Adding an entry array saves little if it is almost as large as the column itself.
            JoinTable::PerfectHash(table) => table.has_entries() || !is_one_word,
            JoinTable::InlineKey(_) => true,
            JoinTable::Hashbrown(_) | JoinTable::IndirectKey(_) | JoinTable::Sorted(_) => false,
        };
        if !is_beneficial || self.row_offsets().is_some() {
            return Ok(permutation);
        }
        let Some(DeduplicatedRows {
            representative_rows,
            mut representative_indexes,
        }) = DeduplicatedRows::try_from_columns(columns, parallelism)?
        else {
            return Ok(permutation);
        };
        if let Selection::Rows(rows) = permutation {
            representative_indexes = simd::gather(&representative_indexes, rows.values());
        }
        match &mut self.table {
            JoinTable::PerfectHash(table) => table.remap_entries(&representative_indexes),
            JoinTable::InlineKey(table) => {
                table.remap_entries(&representative_indexes, parallelism)
            }
            JoinTable::Hashbrown(_) | JoinTable::IndirectKey(_) | JoinTable::Sorted(_) => {
                unreachable!("only perfect hash and inline-key tables support remapping entries")
            }
        }
        Ok(representative_rows.into())
    }
}

struct DeduplicatedRows {
    /// Indexes of the retained rows. Every input row equals one of them.
    representative_rows: Vec<u32>,
    /// For each input row, the index of its equal in `representative_rows`.
    representative_indexes: Vec<u32>,
}

impl DeduplicatedRows {
    /// Returns `None` unless most rows are duplicates and there are at least
    /// `MIN_DUPLICATION_FACTOR * SAMPLE_ROWS` of them.
    fn try_from_columns(
        columns: &[ArrayRef],
        parallelism: Parallelism,
    ) -> Result<Option<Self>, ArrowError> {
        let row_count = columns.first().map_or(0, |column| column.len());
        if row_count < MIN_DUPLICATION_FACTOR * SAMPLE_ROWS
            || !columns.iter().all(has_bitwise_equality)
        {
            return Ok(None);
        }
        // Sample pseudo-randomly, because a fixed stride could alias with periodic data.
        let sample = (0..SAMPLE_ROWS as u64)
            .map(|sample_index| simd::initial_group_index(sample_index, row_count as u32));
        let sample = Selection::from(Vec::from_iter(sample));
        let sampled: Vec<_> = (columns.iter().map(|column| sample.apply_to_array(column)))
            .collect::<Result<_, _>>()?;
        let (sample_key_index, permutation) = KeyIndex::from_unsorted_keys(
            &sampled,
            true,
            LookupMode::RowIndex,
            Parallelism::Serial,
        )?;
        let has_few_distinct =
            |row_offsets: &&[u32]| row_offsets.len() * MIN_DUPLICATION_FACTOR <= sample.len();
        let Some([row_offsets @ .., _]) = sample_key_index.row_offsets().filter(has_few_distinct)
        else {
            return Ok(None);
        };
        let mut representative_rows = simd::gather(
            sample.compose(&permutation).to_indexes().values(),
            row_offsets,
        );

        let representative_indexes = parallelism.map_chunks(row_count, |row_range| {
            let slice = |column: &ArrayRef| column.slice(row_range.start, row_range.len());
            sample_key_index.find_entries(&Vec::from_iter(columns.iter().map(slice)))
        });
        let mut representative_indexes = parallelism.concat(
            representative_indexes
                .into_iter()
                .collect::<Result<_, _>>()?,
        );
        for row in simd::find_set_bits(&simd::build_mask(&representative_indexes, |entry| {
            entry == MISS
        })) {
            representative_indexes[row as usize] = representative_rows.len() as u32;
            representative_rows.push(row);
        }
        Ok(
            (representative_rows.len() * MIN_DUPLICATION_FACTOR <= row_count).then_some(Self {
                representative_rows,
                representative_indexes,
            }),
        )
    }
}

/// Whether equal keys in `column` are identical values. False for floats, where 0.0 equals -0.0.
fn has_bitwise_equality(column: &ArrayRef) -> bool {
    let data_type = column.data_type();
    (data_type.is_primitive() || data_type.is_string() || *data_type == DataType::Boolean)
        && !data_type.is_floating()
}
