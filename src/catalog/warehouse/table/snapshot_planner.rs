//! The query planner that scopes table snapshots to one query.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{LogicalPlan, TableSource};
use datafusion::physical_plan::ExecutionPlan;

use super::provider::to_file_table;
use super::snapshots::{is_planning_query, scope_snapshots};
use crate::table::definition::name::TableName;

/// Wraps a query planner to give each query its own set of snapshots.
#[derive(Debug)]
pub struct SnapshotPlanner(pub Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for SnapshotPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planning = self.0.create_physical_plan(plan, session);
        match is_planning_query() {
            // A view is planned by a nested call.
            true => planning.await,
            false => scope_snapshots(find_single_scan_tables(plan)?, planning).await,
        }
    }
}

/// Returns the catalog tables that `plan` scans exactly once and does not write.
fn find_single_scan_tables(plan: &LogicalPlan) -> Result<HashSet<TableName>> {
    let mut is_single_scan = HashMap::new();
    let mut record_use = |source: &Arc<dyn TableSource>, is_scan: bool| {
        if let Ok(provider) = source_as_provider(source)
            && let Some(table) = to_file_table(&*provider)
        {
            is_single_scan
                .entry(table.source.get_name().clone())
                .and_modify(|is_single| *is_single = false)
                .or_insert(is_scan);
        }
    };
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(scan) => record_use(&scan.source, true),
            LogicalPlan::Dml(dml) => record_use(&dml.target, false),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    is_single_scan.retain(|_, is_single| *is_single);
    Ok(is_single_scan.into_keys().collect())
}
