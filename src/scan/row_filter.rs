//! Filters the rows of a window by the scan's predicates and runtime filters.

use std::sync::{Arc, Weak};
use std::time::Instant;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use datafusion::common::Result;

use super::metrics::ScanMetrics;
use super::predicate::Predicate;
use super::table::DataFile;
use super::window::Window;
use crate::common::runtime_filter::{RuntimeFilter, RuntimeFilterTarget};
use crate::format::values::ColumnValues;
use crate::kernel::filter_order::AdaptiveFilterOrder;
use crate::kernel::simd::BitTable;

/// One partition's filters, with their observed costs and selectivities.
pub struct RowFilter<'a> {
    /// The first `reorderable_count` filters are infallible, and run in the order that
    /// `adaptive_order` chooses. The fallible ones follow in their original order.
    filters: Vec<FilterState<'a>>,
    reorderable_count: usize,
    adaptive_order: AdaptiveFilterOrder,
    partition: usize,
    metrics: &'a ScanMetrics,
}

impl<'a> RowFilter<'a> {
    /// The columns of `runtime_filters` are table schema indices.
    pub fn new(
        predicates: &'a [Predicate],
        runtime_filters: &'a [RuntimeFilterTarget],
        partition: usize,
        metrics: &'a ScanMetrics,
    ) -> Self {
        let predicates = |fallible| {
            let selected = predicates.iter().filter(move |c| c.fallible == fallible);
            selected.map(FilterSource::Predicate)
        };
        let runtime_sources = runtime_filters
            .iter()
            .map(|f| FilterSource::Runtime(f, None));
        let mut sources: Vec<_> = predicates(false).chain(runtime_sources).collect();
        let adaptive_order = AdaptiveFilterOrder::new(
            sources
                .iter()
                .map(|source| matches!(source, FilterSource::Runtime(..))),
        );
        let reorderable_count = sources.len();
        sources.extend(predicates(true));
        let filter_state = |source| FilterState {
            source,
            cache: None,
        };
        Self {
            filters: sources.into_iter().map(filter_state).collect(),
            reorderable_count,
            adaptive_order,
            partition,
            metrics,
        }
    }

    /// Whether the partition values of `file` pass every infallible filter that reads only
    /// partition columns, which start at index `first_partition_column`.
    pub fn matches_partition_values(
        &mut self,
        file: &DataFile,
        first_partition_column: usize,
    ) -> Result<bool> {
        for filter_state in &mut self.filters[..self.reorderable_count] {
            let columns = filter_state.source.columns();
            if columns
                .iter()
                .all(|&column| column >= first_partition_column)
                && let Some(bound_filter) = filter_state.bind_filter(self.partition)
            {
                let get_partition_value = |&column: &usize| {
                    file.partition_values[column - first_partition_column].to_array()
                };
                let values = columns
                    .iter()
                    .map(get_partition_value)
                    .collect::<Result<_>>()?;
                if !bound_filter.evaluate(values, 1)?.value(0) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    pub fn filter_window(&mut self, window: &mut Window) -> Result<()> {
        let order = self.adaptive_order.next_order();
        for index in order
            .into_iter()
            .chain(self.reorderable_count..self.filters.len())
        {
            let (filter_state, row_count) = (&mut self.filters[index], window.len());
            if row_count == 0 {
                break;
            }
            let Some(bound_filter) = filter_state.bind_filter(self.partition) else {
                continue;
            };
            // Exclude decoding from the filter's measured cost: pages are decompressed whole, in any
            // filter order.
            for &column in filter_state.source.columns() {
                window.decode_column(column)?;
            }
            let start = Instant::now();
            let mask = filter_state.compute_mask(&bound_filter, window)?;
            window.apply_mask(&mask);
            if index < self.reorderable_count {
                (self.adaptive_order).record_batch(index, row_count, window.len(), start.elapsed());
            }
            let dropped_row_counter = match bound_filter {
                BoundFilter::Predicate(_) => &self.metrics.rows_dropped_by_filters,
                BoundFilter::Runtime(_) => &self.metrics.rows_dropped_by_key_filters,
            };
            dropped_row_counter.add(row_count - window.len());
        }
        Ok(())
    }
}

enum FilterSource<'a> {
    Predicate(&'a Predicate),
    /// The second field is the filter last read from the handle, to detect its replacement.
    Runtime(&'a RuntimeFilterTarget, Option<Weak<dyn RuntimeFilter>>),
}

impl<'a> FilterSource<'a> {
    fn columns(&self) -> &'a [usize] {
        match self {
            Self::Predicate(predicate) => &predicate.columns,
            Self::Runtime(filter, _) => &filter.columns,
        }
    }
}

/// A filter that is ready for evaluation.
enum BoundFilter<'a> {
    Predicate(&'a Predicate),
    Runtime(Arc<dyn RuntimeFilter>),
}

impl BoundFilter<'_> {
    fn evaluate(&self, arrays: Vec<ArrayRef>, row_count: usize) -> Result<BooleanBuffer> {
        match self {
            Self::Predicate(predicate) => predicate.evaluate(arrays, row_count),
            Self::Runtime(runtime_filter) => runtime_filter.may_contain(&arrays),
        }
    }
}

struct FilterState<'a> {
    source: FilterSource<'a>,
    cache: Option<DictionaryCache>,
}

/// The cached results of a single-column filter for that column's current dictionary.
struct DictionaryCache {
    dictionary: ArrayRef,
    state: CacheState,
}

enum CacheState {
    /// Rows are evaluated individually until their count exceeds the dictionary's entry count.
    Deferred { remaining_row_count: usize },
    Computed {
        /// The filter result for each dictionary entry.
        entry_mask: BitTable,
        /// The filter result for NULL, computed on first use.
        accepts_null: Option<bool>,
    },
    /// The dictionary is empty, or evaluation failed on an entry that no selected row may
    /// reference.
    Unavailable,
}

impl<'a> FilterState<'a> {
    /// Returns `None` for a runtime filter that its join has not published yet.
    fn bind_filter(&mut self, partition: usize) -> Option<BoundFilter<'a>> {
        match &mut self.source {
            FilterSource::Predicate(predicate) => Some(BoundFilter::Predicate(predicate)),
            FilterSource::Runtime(filter, previous) => {
                let runtime_filter = filter.handle.get(partition)?;
                let current = Arc::downgrade(&runtime_filter);
                if !previous
                    .as_ref()
                    .is_some_and(|previous| previous.ptr_eq(&current))
                {
                    (*previous, self.cache) = (Some(current), None);
                }
                Some(BoundFilter::Runtime(runtime_filter))
            }
        }
    }

    fn compute_mask(
        &mut self,
        bound_filter: &BoundFilter,
        window: &mut Window,
    ) -> Result<BooleanBuffer> {
        let columns = self.source.columns();
        if let &[column] = columns
            && let ColumnValues::Dictionary {
                dictionary_keys,
                dictionary,
            } = window.get_values(column)?
            && let Some(mask) =
                self.try_compute_dictionary_mask(bound_filter, &dictionary_keys, dictionary)
        {
            return Ok(mask);
        }
        bound_filter.evaluate(window.get_arrays(columns)?, window.len())
    }

    fn try_compute_dictionary_mask(
        &mut self,
        bound_filter: &BoundFilter,
        dictionary_keys: &UInt32Array,
        dictionary: ArrayRef,
    ) -> Option<BooleanBuffer> {
        (self.cache).take_if(|cache| !Arc::ptr_eq(&cache.dictionary, &dictionary));
        let entry_count = dictionary.len();
        let cache = self.cache.get_or_insert(DictionaryCache {
            dictionary,
            state: CacheState::Deferred {
                remaining_row_count: entry_count,
            },
        });
        if let CacheState::Deferred {
            remaining_row_count,
        } = cache.state
        {
            cache.state = match remaining_row_count.checked_sub(dictionary_keys.len()) {
                Some(remaining_row_count) => CacheState::Deferred {
                    remaining_row_count,
                },
                None if entry_count == 0 => CacheState::Unavailable,
                None => (bound_filter.evaluate(vec![Arc::clone(&cache.dictionary)], entry_count))
                    .map_or(CacheState::Unavailable, |bits| CacheState::Computed {
                        entry_mask: BitTable::new(&bits),
                        accepts_null: None,
                    }),
            };
        }
        let CacheState::Computed {
            entry_mask,
            accepts_null,
        } = &mut cache.state
        else {
            return None;
        };
        let mask = entry_mask.gather_bits(dictionary_keys.values());
        let Some(nulls) = dictionary_keys
            .nulls()
            .filter(|nulls| nulls.null_count() > 0)
        else {
            return Some(mask);
        };
        if accepts_null.is_none() {
            let null = new_null_array(cache.dictionary.data_type(), 1);
            *accepts_null = Some(bound_filter.evaluate(vec![null], 1).ok()?.value(0));
        }
        Some(match (*accepts_null)? {
            true => &mask | &!nulls.inner(),
            false => &mask & nulls.inner(),
        })
    }
}
