//! Filter and projection pushdown into a scan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::utils::split_conjunction;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use itertools::Itertools;

use super::config::ScanConfig;
use super::exec::TableScanExec;
use crate::common::expr::{collect_column_indices, get_column_index, remap_columns};

impl TableScanExec {
    pub(crate) fn push_down_filters(
        &self,
        filters: impl Iterator<Item = Arc<dyn PhysicalExpr>>,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let mut scan = ScanConfig::clone(&self.config);
        let (mut pushdown_results, mut is_changed) = (Vec::new(), false);
        for filter in filters {
            let is_plain = |column: &usize| scan.dictionary_encoded.get(*column) == Some(&false);
            // A volatile filter would be evaluated once per dictionary entry instead of once per
            // row.
            if scan.fetch.is_some()
                || is_volatile(&filter)
                || !collect_column_indices(&filter).iter().all(is_plain)
            {
                pushdown_results.push(PushedDown::No);
                continue;
            }
            let filter = remap_columns(filter, &scan.table.schema, |c| scan.projection[c])?;
            if is_dynamic(&filter) {
                scan.dynamic_filters.push(filter);
                pushdown_results.push(PushedDown::No);
            } else {
                let conjuncts = split_conjunction(&filter).into_iter();
                let new_conjuncts = conjuncts
                    .filter(|c| !scan.filters.contains(c))
                    .collect_vec();
                scan.filters.extend(new_conjuncts.into_iter().cloned());
                pushdown_results.push(PushedDown::Yes);
            }
            is_changed = true;
        }
        Ok(FilterPushdownPropagation {
            filters: pushdown_results,
            updated_node: is_changed.then(|| Arc::new(Self::from(scan)) as _),
        })
    }

    /// Merges a projection of column references into the scan. For any other projection, removes
    /// the unused columns from the scan.
    pub(crate) fn push_down_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let exprs = projection.expr();
        let select_columns = |columns: &[usize], schema| {
            Arc::new(self.with_config(|scan| {
                scan.projection = columns.iter().map(|&c| scan.projection[c]).collect();
                scan.dictionary_encoded = columns
                    .iter()
                    .map(|&c| scan.dictionary_encoded[c])
                    .collect();
                scan.schema = schema;
            }))
        };
        // Duplicate columns stay in the projection: a sort key may already have been removed
        // because of their equivalence.
        let columns = exprs
            .iter()
            .map(|output| get_column_index(&output.expr))
            .collect::<Option<Vec<_>>>();
        if let Some(columns) = columns.filter(|columns| columns.iter().all_unique()) {
            return Ok(Some(select_columns(&columns, projection.schema())));
        }
        let used_columns = exprs.iter().flat_map(|e| collect_column_indices(&e.expr));
        let used_columns = used_columns.sorted().dedup().collect_vec();
        if used_columns.len() == self.config.projection.len() {
            return Ok(None);
        }
        let schema = Arc::new(self.config.schema.project(&used_columns)?);
        let remap_index = |column| used_columns.partition_point(|&other| other < column);
        let remap_expr = |e: &ProjectionExpr| {
            let expr = remap_columns(Arc::clone(&e.expr), &schema, remap_index)?;
            Ok(ProjectionExpr::new(expr, &e.alias))
        };
        let exprs: Vec<_> = exprs.iter().map(remap_expr).collect::<Result<_>>()?;
        let narrowed = ProjectionExec::try_new(exprs, select_columns(&used_columns, schema))?;
        Ok(Some(Arc::new(narrowed)))
    }
}

/// Whether `expr` contains a filter that another operator updates during execution.
pub fn is_dynamic(expr: &Arc<dyn PhysicalExpr>) -> bool {
    let contains_dynamic_filter = expr.exists(|expr| Ok(expr.is::<DynamicFilterPhysicalExpr>()));
    contains_dynamic_filter.unwrap_or(true)
}
