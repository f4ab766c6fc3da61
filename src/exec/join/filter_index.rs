//! The indexes that evaluate a join filter, built from its index plan.
//!
//! They evaluate each operand for every row of its side, including rows that a guard in the filter
//! would have skipped. So an error here is never the query's: the caller falls back to evaluating the
//! filter on pairs.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::numeric::sub;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use super::index_plan::Term;
use super::metrics::JoinMetrics;
use super::pair_filter::evaluate_operand;
use super::spec::JoinSpec;
use crate::kernel::index::KeyIndex;
use crate::kernel::min_max::compute_min_max;
use crate::kernel::parallelism::Parallelism;
use crate::kernel::range::{Matches, RangeIndex};
use crate::kernel::select::gather::{Selection, decode_dictionary};
use crate::kernel::table::LookupMode;

/// The rows of each key get a range index if a row shares its key with this many rows on average.
/// Testing fewer candidates is faster than sorting and searching them.
const MIN_MEAN_KEY_ROWS: u64 = 6;

/// They also get one if any key has this many rows, because most probe rows may have that key.
const MIN_HOT_KEY_ROWS: u64 = 128;

/// The index of one [`Term`].
#[derive(Debug)]
pub struct TermIndex {
    term: Term,
    key_index: Option<KeyIndex>,
    range_index: Option<RangeIndex>,
    /// The build row at each position of the index. `None` if the rows are stored in that order.
    pub row_map: Option<Vec<u32>>,
    /// For each inequality, the minimum and maximum of the build operand of its difference.
    difference_ranges: Vec<Option<ArrayRef>>,
}

/// Indexes the filter of `spec` over the build rows in `batch`. Returns no index if none applies.
///
/// `key_index` is that of the join's keys, and `permutation` is the row order that it needs. The
/// latter becomes the order that all the indexes need.
pub fn build_term_indexes(
    spec: &JoinSpec,
    batch: &RecordBatch,
    key_index: Option<&KeyIndex>,
    permutation: &mut Selection,
    parallelism: Parallelism,
    metrics: &JoinMetrics,
) -> Vec<TermIndex> {
    if spec.filter.is_none() || key_index.is_some_and(|index| !has_large_groups(index)) {
        return Vec::new();
    }
    let build_index =
        |term| TermIndex::try_new(term, batch, key_index, permutation.clone(), parallelism);
    let results = spec.plan_index().into_iter().map(build_index);
    let Ok(results) = results.collect::<Result<Vec<_>>>() else {
        metrics.increment_counter("index_fallbacks");
        return Vec::new();
    };
    let (mut indexes, orders): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    if let [order] = &orders[..] {
        *permutation = order.clone();
    } else {
        for (index, order) in indexes.iter_mut().zip(orders) {
            index.row_map = Some(order.to_indexes().values().to_vec());
        }
    }
    for index in &indexes {
        (index.key_index.iter()).for_each(|keys| metrics.record_key_index(keys));
        (index.range_index.iter()).for_each(|ranges| metrics.record_range_index(ranges));
    }
    indexes
}

fn has_large_groups(index: &KeyIndex) -> bool {
    let groups = index.row_offsets().unwrap_or_default().iter();
    let lengths = groups.tuple_windows().map(|(a, b)| u64::from(b - a));
    let (sum, square_sum, max) = lengths.fold((0, 0, 0), |(sum, square_sum, max), length| {
        (sum + length, square_sum + length * length, length.max(max))
    });
    max >= MIN_HOT_KEY_ROWS || square_sum >= MIN_MEAN_KEY_ROWS * sum.max(1)
}

impl TermIndex {
    /// Also returns the build row at each position of the index.
    fn try_new(
        term: Term,
        batch: &RecordBatch,
        join_key_index: Option<&KeyIndex>,
        mut order: Selection,
        parallelism: Parallelism,
    ) -> Result<(Self, Selection)> {
        let (mut key_index, mut range_index, mut difference_ranges) = (None, None, Vec::new());
        if !term.keys.is_empty() {
            let keys = evaluate_keys(&term, 0, batch)?;
            let mode = LookupMode::RowIndex;
            let indexed = KeyIndex::from_unsorted_keys(&keys, term.nulls_match, mode, parallelism)?;
            (key_index, order) = (Some(indexed.0), indexed.1);
        }
        if !term.inequalities.is_empty() && key_index.as_ref().is_none_or(has_large_groups) {
            let mut bounds = Vec::new();
            for inequality in &term.inequalities {
                let values = evaluate_operand(&inequality.operands[0], batch)?;
                bounds.push((order.apply_to_array(&values)?, inequality.comparison));
                difference_ranges.push(match &inequality.difference {
                    Some([build, _]) => compute_min_max(&evaluate_operand(build, batch)?),
                    None => None,
                });
            }
            let one_group = [0, batch.num_rows() as u32];
            let row_offsets = (key_index.as_ref().or(join_key_index))
                .and_then(KeyIndex::row_offsets)
                .unwrap_or(&one_group);
            let (index, permutation) = RangeIndex::new(&bounds, row_offsets, parallelism)?;
            (range_index, order) = (Some(index), order.compose(&permutation.into()));
        }
        let index = Self {
            term,
            key_index,
            range_index,
            row_map: None,
            difference_ranges,
        };
        Ok((index, order))
    }

    /// The conjuncts that the results of [`TermIndex::find_matches`] have yet to satisfy.
    pub fn get_residual(&self) -> Option<&JoinFilter> {
        match self.range_index {
            Some(_) => self.term.residual.as_ref(),
            None => self.term.residual_with_inequalities.as_ref(),
        }
    }

    /// Looks up the probe rows in `batch`. `key_matches` is their matches on the join's keys.
    pub fn find_matches<'a>(
        &'a self,
        batch: &RecordBatch,
        key_matches: Option<&Matches>,
    ) -> Result<Matches<'a>> {
        let find_key_matches = |index: &'a KeyIndex| -> Result<_> {
            Ok(Matches::Entries {
                entries: index.find_entries(&evaluate_keys(&self.term, 1, batch)?)?,
                row_offsets: index.row_offsets(),
            })
        };
        let own_matches = self.key_index.as_ref().map(find_key_matches).transpose()?;
        let Some(range_index) = &self.range_index else {
            return own_matches.ok_or_else(|| internal_datafusion_err!("a term has no index"));
        };
        let mut operands: Vec<ArrayRef> = Vec::new();
        for (inequality, range) in self.term.inequalities.iter().zip(&self.difference_ranges) {
            if let (Some([_, probe]), Some(range)) = (&inequality.difference, range) {
                check_difference(range, &evaluate_operand(probe, batch)?)?;
            }
            operands.push(evaluate_operand(&inequality.operands[1], batch)?);
        }
        let groups = match own_matches.as_ref().or(key_matches) {
            Some(Matches::Entries {
                entries,
                row_offsets: Some(row_offsets),
            }) => Some((&entries[..], *row_offsets)),
            _ => None,
        };
        Ok(range_index.find_matches(&operands, groups)?)
    }

    /// The index in a runtime filter's keys of the probe operand of each of the leading
    /// inequalities.
    fn list_key_indexes(&self) -> Vec<usize> {
        let columns = self.term.list_bounded_columns();
        let key_indexes = columns.iter().map(|c| c.index() != columns[0].index());
        key_indexes.map(usize::from).collect()
    }

    /// Returns the mask of the rows that may match, given a prefix of a runtime filter's `keys`.
    pub fn may_match(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer> {
        let key_indexes = self.list_key_indexes().into_iter();
        let operands = Vec::from_iter(key_indexes.map_while(|index| keys.get(index).cloned()));
        Ok(match &self.range_index {
            Some(index) if !operands.is_empty() => index.find_matches(&operands, None)?.find_hits(),
            _ => BooleanBuffer::new_set(keys[0].len()),
        })
    }

    /// Returns the minimum and maximum that each key of a runtime filter can have in a match with
    /// the build rows in `batch`.
    pub fn compute_key_bounds(&self, batch: &RecordBatch) -> Vec<Option<ArrayRef>> {
        let key_indexes = self.list_key_indexes();
        let compute_bounds = |key_index: usize| {
            let mut bounds = [None, None];
            for (inequality, _) in
                (self.term.inequalities.iter().zip(&key_indexes)).filter(|(inequality, index)| {
                    **index == key_index && inequality.comparison.accepts_null == [false; 2]
                })
            {
                let values = evaluate_operand(&inequality.operands[0], batch).ok()?;
                let min_max = compute_min_max(&decode_dictionary(&values).ok()?)?;
                let end = usize::from(inequality.comparison.is_upper_bound);
                bounds[end] = ScalarValue::try_from_array(&min_max, end).ok();
            }
            let data_type = bounds.iter().flatten().next()?.data_type();
            let [min, max] = bounds;
            let min = min.or_else(|| ScalarValue::min(&data_type))?;
            let max = max.or_else(|| ScalarValue::max(&data_type))?;
            // DataFusion panics when it formats the minimum `Date64`.
            let is_valid = min <= max && min != ScalarValue::Date64(Some(i64::MIN));
            is_valid.then(|| ScalarValue::iter_to_array([min, max]).ok())?
        };
        let distinct_indexes = key_indexes.iter().copied().dedup();
        distinct_indexes.map(compute_bounds).collect()
    }

    pub fn memory_size(&self) -> usize {
        self.key_index.as_ref().map_or(0, KeyIndex::memory_size)
            + self.range_index.as_ref().map_or(0, RangeIndex::memory_size)
            + self.row_map.as_deref().map_or(0, size_of_val)
    }
}

/// Evaluates the keys of `term` on `batch`, which belongs to the build (0) or probe (1) `side`.
fn evaluate_keys(term: &Term, side: usize, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let operands = term.keys.iter().map(|key| &key[side]);
    operands.map(|key| evaluate_operand(key, batch)).collect()
}

/// Fails if the difference of one of `values` and a value within `range` may overflow.
fn check_difference(range: &ArrayRef, values: &ArrayRef) -> Result<()> {
    if let Some(min_max) = compute_min_max(values) {
        let max_min = Selection::from(vec![1, 0]).apply_to_array(&min_max)?;
        sub(range, &max_min)?;
        sub(&max_min, range)?;
    }
    Ok(())
}
