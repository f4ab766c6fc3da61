//! Evaluates filters and join key bounds on zone maps.
//!
//! Errors are ignored and prune nothing. Reading the rows reports any real problem.

use arrow::compute::kernels::cmp;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, Scalar};
use arrow::compute::or_kleene;
use arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::conjunction_opt;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::Count;
use itertools::Itertools;

use super::casts::has_unprunable_cast;
use crate::common::expr::collect_column_indices;
use crate::format::statistics::ZoneMaps;

#[derive(Clone, Debug, Default)]
pub struct PruningMetrics {
    pub row_groups_skipped: Count,
    /// Rows pruned by statistics or Bloom filters, and therefore never decoded.
    pub rows_skipped: Count,
}

/// A scan's filters, converted to predicates on statistics.
#[derive(Debug)]
pub struct PruningPredicates {
    row_groups: Option<Arc<PruningPredicate>>,
    /// One predicate per column index, because page boundaries differ between columns.
    pages: Vec<(usize, Arc<PruningPredicate>)>,
}

impl PruningPredicates {
    fn new(conjuncts: &[Arc<dyn PhysicalExpr>], schema: &SchemaRef) -> Self {
        let single_column_conjuncts = conjuncts.iter().filter_map(|conjunct| {
            let column = collect_column_indices(conjunct)
                .into_iter()
                .exactly_one()
                .ok()?;
            Some((column, Arc::clone(conjunct)))
        });
        let pages = single_column_conjuncts.into_group_map().into_iter();
        Self {
            row_groups: build_pruning_predicate(conjuncts, schema),
            pages: Vec::from_iter(pages.filter_map(|(column, column_conjuncts)| {
                Some((column, build_pruning_predicate(&column_conjuncts, schema)?))
            })),
        }
    }
}

fn build_pruning_predicate(
    conjuncts: &[Arc<dyn PhysicalExpr>],
    schema: &SchemaRef,
) -> Option<Arc<PruningPredicate>> {
    let builder = PruningPredicateBuilder::new().with_file_schema(Arc::clone(schema));
    let prunable = conjuncts
        .iter()
        .filter(|conjunct| !has_unprunable_cast(conjunct, schema));
    builder.build(conjunction_opt(prunable.cloned())?)
}

/// Finds the zones of a file in which no row can match.
#[derive(Clone)]
pub struct Pruner {
    /// The schema that all column indices and expressions refer to.
    pub table_schema: SchemaRef,
    pub conjuncts: Vec<Arc<dyn PhysicalExpr>>,
    /// Built from `conjuncts` on first use and shared by all files.
    pub predicates: Arc<OnceLock<PruningPredicates>>,
    pub dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    /// Column indices, each with the minimum and maximum value that a join can match.
    pub join_key_bounds: Vec<(usize, ArrayRef)>,
    pub metrics: PruningMetrics,
}

impl Pruner {
    fn get_predicates(&self) -> &PruningPredicates {
        self.predicates
            .get_or_init(|| PruningPredicates::new(&self.conjuncts, &self.table_schema))
    }

    /// Returns the predicate over all filtered columns, for evaluation on Bloom filters.
    pub fn get_row_group_predicate(&self) -> Option<&PruningPredicate> {
        self.get_predicates().row_groups.as_deref()
    }

    /// Returns the indices of the prunable zones, possibly with duplicates. `zones` must cover all columns.
    pub fn find_pruned_row_groups(&self, zones: &dyn ZoneMaps) -> Vec<usize> {
        self.find_pruned(zones, self.get_row_group_predicate(), |_| true)
    }

    /// Returns the columns for which [`Self::find_pruned_pages`] can prune.
    pub fn list_page_columns(&self) -> Vec<usize> {
        let filtered = self
            .get_predicates()
            .pages
            .iter()
            .map(|(column, _)| *column);
        let join_keys = self.join_key_bounds.iter().map(|(column, _)| *column);
        filtered.chain(join_keys).unique().collect()
    }

    /// Like [`Self::find_pruned_row_groups`], for `zones` that cover only `column`.
    pub fn find_pruned_pages(&self, zones: &dyn ZoneMaps, column: usize) -> Vec<usize> {
        let mut predicates = self.get_predicates().pages.iter();
        let predicate =
            predicates.find_map(|(index, predicate)| (*index == column).then_some(&**predicate));
        self.find_pruned(zones, predicate, |index| index == column)
    }

    fn find_pruned(
        &self,
        zones: &dyn ZoneMaps,
        predicate: Option<&PruningPredicate>,
        has_column: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let pruned_by_filters = predicate.and_then(|predicate| find_pruned_zones(predicate, zones));
        let pruned_by_join_keys = self
            .join_key_bounds
            .iter()
            .filter(|(column, _)| has_column(*column))
            .filter_map(|(column, bounds)| find_out_of_bounds_zones(zones, *column, bounds));
        pruned_by_filters
            .into_iter()
            .chain(pruned_by_join_keys)
            .flatten()
            .collect()
    }

    pub fn into_dynamic(self) -> Option<DynamicPruner> {
        Some(DynamicPruner {
            filter: conjunction_opt(self.dynamic_filters)?,
            table_schema: self.table_schema,
            snapshot: None,
            metrics: self.metrics,
        })
    }
}

/// Evaluates dynamic filters before each row group is read, because they become more selective
/// during execution.
pub struct DynamicPruner {
    filter: Arc<dyn PhysicalExpr>,
    table_schema: SchemaRef,
    /// The generation of `filter`, and the predicate that was built from it.
    snapshot: Option<(u64, Option<Arc<PruningPredicate>>)>,
    metrics: PruningMetrics,
}

impl DynamicPruner {
    /// Whether the only zone of `zones` can be skipped. It has `row_count` rows left to read.
    pub fn should_prune(&mut self, zones: &dyn ZoneMaps, row_count: usize) -> bool {
        let generation = snapshot_generation(&self.filter);
        self.snapshot
            .take_if(|(cached_generation, _)| *cached_generation != generation);
        let (_, predicate) = self.snapshot.get_or_insert_with(|| {
            let filter = std::slice::from_ref(&self.filter);
            (
                generation,
                build_pruning_predicate(filter, &self.table_schema),
            )
        });
        let pruned_zones = predicate
            .as_ref()
            .and_then(|predicate| find_pruned_zones(predicate, zones));
        let is_pruned = pruned_zones.is_some_and(|zones| !zones.is_empty());
        if is_pruned {
            self.metrics.row_groups_skipped.add(1);
            self.metrics.rows_skipped.add(row_count);
        }
        is_pruned
    }
}

/// Returns the indices of the zones in which no row can satisfy `predicate`.
fn find_pruned_zones(predicate: &PruningPredicate, zones: &dyn ZoneMaps) -> Option<Vec<usize>> {
    let schema = predicate.schema();
    let may_match = predicate.prune(&ZoneStatistics { zones, schema }).ok()?;
    Some(
        may_match
            .into_iter()
            .positions(|may_match| !may_match)
            .collect(),
    )
}

/// Returns the indices of the zones in which every value of `column` is outside `bounds`.
fn find_out_of_bounds_zones(
    zones: &dyn ZoneMaps,
    column: usize,
    bounds: &ArrayRef,
) -> Option<Vec<usize>> {
    let bound = |i| Scalar::new(bounds.slice(i, 1));
    let below = cmp::lt(&zones.get_max_values(column)?, &bound(0)).ok()?;
    let above = cmp::gt(&zones.get_min_values(column)?, &bound(1)).ok()?;
    let is_out_of_bounds = or_kleene(&below, &above).ok()?;
    Some(
        is_out_of_bounds
            .iter()
            .positions(|o| o == Some(true))
            .collect(),
    )
}

/// Adapts [`ZoneMaps`] to DataFusion's interface, which identifies columns by name.
struct ZoneStatistics<'a> {
    zones: &'a dyn ZoneMaps,
    schema: &'a SchemaRef,
}

impl ZoneStatistics<'_> {
    fn find_column_index(&self, column: &Column) -> Option<usize> {
        self.schema.index_of(&column.name).ok()
    }
}

impl PruningStatistics for ZoneStatistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.zones.get_min_values(self.find_column_index(column)?)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.zones.get_max_values(self.find_column_index(column)?)
    }

    fn num_containers(&self) -> usize {
        self.zones.zone_count()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let column_index = self.find_column_index(column)?;
        Some(Arc::new(self.zones.get_null_counts(column_index)?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.zones.get_row_counts()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
