//! Build rows in memory, indexed by their keys and by the join filter.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::{Field, Schema};
use datafusion::common::{JoinSide, Result};
use parking_lot::Mutex;

use super::filter_index::{TermIndex, build_term_indexes};
use super::key_prefix::KeyPrefixIndexes;
use super::match_finder::{EqualityMatchFinder, FilterMatchFinder, MatchFinder};
use super::{JoinMetrics, JoinSpec, decode_dictionaries};
use crate::common::expr::evaluate_exprs;
use crate::common::memory::{BufferedBatches, MemoryBudget};
use crate::common::runtime_filter::RuntimeFilter;
use crate::kernel::index::KeyIndex;
use crate::kernel::min_max::compute_min_max;
use crate::kernel::parallelism::Parallelism;
use crate::kernel::range::MatchCoverage;
use crate::kernel::select::gather::{Selection, compact_array, new_batch_with_row_count};
use crate::kernel::simd;
use crate::kernel::table::{LookupMode, MISS};

/// The indexed build rows of a whole input, one bucket group, a spill partition, or a merge window.
#[derive(Debug)]
pub struct BuildSide {
    pub spec: Arc<JoinSpec>,
    pub row_count: usize,
    /// In index order; after deduplication, several keys may share a row. Columns that are never
    /// read are placeholders.
    pub(super) columns: Vec<ArrayRef>,
    /// `None` if the join has no keys.
    index: Option<KeyIndex>,
    term_indexes: Vec<TermIndex>,
    /// The rows matched by the finished probers. Without a join filter, the bits refer to index
    /// entries instead.
    matched: Mutex<Option<BooleanBuffer>>,
    bounds: Vec<Option<ArrayRef>>,
    /// The key columns, if there are at most `MAX_LISTED_KEYS` rows.
    listed_keys: Vec<ArrayRef>,
    prefix_indexes: KeyPrefixIndexes,
    budget: MemoryBudget,
}

/// Deduplicating one build row costs about as much as it saves over this many lookups.
const MIN_LOOKUPS_PER_ROW_FOR_DEDUP: usize = 6;

/// A runtime filter lists up to this many keys, as DataFusion's hash join does by default.
const MAX_LISTED_KEYS: usize = 150;

/// Options that determine how much optional work a build does.
#[derive(Clone, Copy, Debug, Default)]
pub struct BuildOptions {
    pub parallelism: Parallelism,
    /// Whether a scan may request the key bounds for its runtime filter.
    pub has_runtime_filter: bool,
    /// The estimated number of probe rows, or 0 if unknown.
    pub estimated_probe_rows: usize,
}

impl BuildSide {
    /// Builds a join table from the rows of `buffer`, in any order.
    pub fn from_unsorted(
        spec: &Arc<JoinSpec>,
        buffer: BufferedBatches,
        options: BuildOptions,
        metrics: &JoinMetrics,
    ) -> Result<Self> {
        let _timer = metrics.build_time.timer();
        let parallelism = options.parallelism;
        buffer.budget.resize(buffer.peak_bytes());
        let batch = concat_build_batches(buffer.batches, parallelism)?;
        let keys = evaluate_exprs(&spec.key_exprs(JoinSide::Left), &batch)?;
        let is_existence_only =
            !spec.emits_pairs() && !spec.needs_match_flags(JoinSide::Left) && spec.filter.is_none();
        let lookup_mode = if is_existence_only {
            LookupMode::Exists
        } else {
            LookupMode::RowIndex
        };
        let (mut index, mut permutation) = (None, Selection::all(batch.num_rows()));
        if !keys.is_empty() {
            let indexed =
                KeyIndex::from_unsorted_keys(&keys, spec.nulls_match(), lookup_mode, parallelism)?;
            (index, permutation) = (Some(indexed.0), indexed.1);
        }
        let term_indexes = build_term_indexes(
            spec,
            &batch,
            index.as_ref(),
            &mut permutation,
            parallelism,
            metrics,
        );
        let prefix_indexes = KeyPrefixIndexes::new(if options.has_runtime_filter {
            &keys
        } else {
            &[]
        });
        let has_bounds = |key: &ArrayRef| {
            options.has_runtime_filter && (!spec.nulls_match() || key.null_count() == 0)
        };
        let is_listed =
            |key: &&ArrayRef| options.has_runtime_filter && key.len() <= MAX_LISTED_KEYS;
        let listed_keys = keys.iter().filter(is_listed).cloned().collect();
        let bounds = match &term_indexes[..] {
            [term] if keys.is_empty() && options.has_runtime_filter => {
                term.compute_key_bounds(&batch)
            }
            _ => parallelism.map(keys, |key| {
                has_bounds(&key).then(|| compute_min_max(&key)).flatten()
            }),
        };

        let (row_count, (_, columns, _)) = (batch.num_rows(), batch.into_parts());
        let is_read = |column: usize| spec.reads_column(JoinSide::Left, column);
        if let Some(index) = &mut index
            && lookup_mode == LookupMode::RowIndex
            && !spec.needs_match_flags(JoinSide::Left)
            && row_count * MIN_LOOKUPS_PER_ROW_FOR_DEDUP <= options.estimated_probe_rows
        {
            let payload_columns = (0..columns.len()).filter(|&column| is_read(column));
            let payload_columns = payload_columns.map(|column| Arc::clone(&columns[column]));
            permutation = index.deduplicate_payload(
                &Vec::from_iter(payload_columns),
                permutation,
                parallelism,
            )?;
            if permutation.len() < row_count {
                metrics.add_to_counter("shared_rows", row_count - permutation.len());
            }
        }
        let columns =
            parallelism.map(
                columns.into_iter().enumerate(),
                |(index, column)| match is_read(index) {
                    true => Ok(compact_array(&permutation.apply_to_array(&column)?)),
                    false => Ok(Arc::new(NullArray::new(row_count)) as ArrayRef),
                },
            );
        let columns = columns.into_iter().collect::<Result<_>>()?;
        let build = Self::new(spec, columns, row_count, index, buffer.budget, metrics);
        Ok(Self {
            term_indexes,
            bounds,
            listed_keys,
            prefix_indexes,
            ..build
        }
        .with_updated_reservation())
    }

    /// Indexes `batch`, which is sorted on `keys`. It is copied only if the join filter is indexed.
    pub fn from_sorted(
        spec: &Arc<JoinSpec>,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        order: &[SortOptions],
        budget: MemoryBudget,
        metrics: &JoinMetrics,
    ) -> Result<Self> {
        let _timer = metrics.build_time.timer();
        let index = KeyIndex::from_sorted_keys(keys, order, spec.nulls_match())?;
        let (row_count, mut permutation) = (batch.num_rows(), Selection::all(batch.num_rows()));
        let term_indexes = build_term_indexes(
            spec,
            batch,
            Some(&index),
            &mut permutation,
            Parallelism::Serial,
            metrics,
        );
        let (_, columns, _) = permutation.apply_to_batch(batch)?.into_parts();
        let build = Self::new(spec, columns, row_count, Some(index), budget, metrics);
        Ok(Self {
            term_indexes,
            ..build
        }
        .with_updated_reservation())
    }

    fn new(
        spec: &Arc<JoinSpec>,
        columns: Vec<ArrayRef>,
        row_count: usize,
        index: Option<KeyIndex>,
        budget: MemoryBudget,
        metrics: &JoinMetrics,
    ) -> Self {
        metrics.build_rows.add(row_count);
        if let Some(index) = &index {
            metrics.record_key_index(index);
        }
        Self {
            spec: Arc::clone(spec),
            term_indexes: Vec::new(),
            bounds: Vec::new(),
            listed_keys: Vec::new(),
            prefix_indexes: KeyPrefixIndexes::default(),
            budget,
            row_count,
            columns,
            index,
            matched: Mutex::default(),
        }
    }

    /// Resizes the reservation to the current memory use.
    fn with_updated_reservation(self) -> Self {
        let column_sizes = self
            .columns
            .iter()
            .map(|column| column.get_buffer_memory_size());
        let match_flag_bytes = usize::from(self.spec.needs_match_flags(JoinSide::Left))
            * self.row_count
            * (1 + self.term_indexes.len() * MatchCoverage::BYTES_PER_ROW);
        let term_index_sizes = self.term_indexes.iter().map(TermIndex::memory_size);
        self.budget.resize(
            column_sizes.chain(term_index_sizes).sum::<usize>()
                + self.index.as_ref().map_or(0, KeyIndex::memory_size)
                + self.prefix_indexes.size()
                + match_flag_bytes,
        );
        self
    }

    /// Makes the probe `batch` the build side of the join with its sides swapped.
    pub(super) fn index_probe_batch(
        &self,
        batch: &RecordBatch,
        metrics: &JoinMetrics,
    ) -> Result<Self> {
        let mut buffer = BufferedBatches::new(self.budget.new_empty());
        buffer.push(batch.clone());
        let spec = Arc::new(self.spec.swap());
        Self::from_unsorted(&spec, buffer, BuildOptions::default(), metrics)
    }

    /// Returns the build `rows` as a batch whose columns have no names.
    pub(super) fn take_rows(&self, rows: &Selection) -> Result<RecordBatch> {
        let create_field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
        let schema = Schema::new(Vec::from_iter(self.columns.iter().map(create_field)));
        let columns = self
            .columns
            .iter()
            .map(|column| rows.apply_to_array(column));
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(new_batch_with_row_count(
            Arc::new(schema),
            columns,
            rows.len(),
        )?)
    }

    pub(super) fn create_match_finder(&self) -> Box<dyn MatchFinder<'_> + '_> {
        let create_finder = |index| EqualityMatchFinder::new(&self.spec, index);
        match self.index.as_ref().map(create_finder) {
            Some(key_finder) if self.term_indexes.is_empty() => Box::new(key_finder),
            key_finder => Box::new(FilterMatchFinder {
                key_finder,
                indexes: &self.term_indexes,
            }),
        }
    }

    /// Whether the result is independent of the probe side.
    pub fn ignores_probe(&self) -> bool {
        let count_keys = |index: &KeyIndex| index.table().distinct_count();
        self.index.as_ref().map_or(self.row_count, count_keys) == 0
            && !self.spec.emits_unmatched(JoinSide::Right)
    }

    pub(super) fn add_matches(&self, new_matches: BooleanBuffer) {
        let mut matched = self.matched.lock();
        *matched = Some(
            matched
                .as_ref()
                .map_or(new_matches.clone(), |existing| existing | &new_matches),
        );
    }

    /// Takes the bitmap of matched rows. All probers must have been dropped.
    pub(super) fn take_matched_rows(&self) -> BooleanBuffer {
        let matched = self.matched.lock().take();
        let matched = matched.unwrap_or_else(|| BooleanBuffer::new_unset(self.row_count));
        let Some(starts) = self
            .index
            .as_ref()
            .and_then(KeyIndex::row_offsets)
            .filter(|_| self.spec.filter.is_none())
        else {
            return matched;
        };
        let mut flags = vec![false; self.row_count];
        for entry in matched.set_indices() {
            flags[starts[entry] as usize..starts[entry + 1] as usize].fill(true);
        }
        simd::build_mask(&flags, |flag| flag)
    }
}

impl RuntimeFilter for BuildSide {
    fn may_contain(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer> {
        if let (None, [term]) = (&self.index, &self.term_indexes[..]) {
            return term.may_match(keys);
        }
        let index = match keys.len() == self.spec.on.len() {
            true => self.index.as_ref(),
            false => self
                .prefix_indexes
                .get_or_build_index(keys.len(), self.spec.nulls_match()),
        };
        Ok(match index {
            Some(index) => simd::build_mask(&index.find_entries(keys)?, |entry| entry != MISS),
            None => BooleanBuffer::new_set(keys[0].len()),
        })
    }

    fn get_key_bounds(&self, key: usize) -> Option<ArrayRef> {
        self.bounds.get(key)?.clone()
    }

    fn get_key_values(&self, key: usize) -> Option<ArrayRef> {
        self.listed_keys.get(key).cloned()
    }
}

/// Concatenates `batches`, which must not be empty, and decodes their dictionaries.
fn concat_build_batches(
    batches: Vec<RecordBatch>,
    parallelism: Parallelism,
) -> Result<RecordBatch> {
    let batches = batches
        .iter()
        .map(decode_dictionaries)
        .collect::<Result<Vec<_>>>()?;
    let columns = parallelism.map(0..batches[0].num_columns(), |column| {
        concat(
            &batches
                .iter()
                .map(|batch| batch.column(column).as_ref())
                .collect::<Vec<_>>(),
        )
    });
    let nullable_fields = batches[0]
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(nullable_fields.collect::<Vec<_>>()));
    let row_count = batches.iter().map(RecordBatch::num_rows).sum();
    Ok(new_batch_with_row_count(
        schema,
        columns.into_iter().collect::<Result<_, _>>()?,
        row_count,
    )?)
}
