//! Corrects the statistics of a `ListingTable` when its scan is planned, and marks a built-in
//! Parquet scan as replaceable.
//!
//! DataFusion's physical planner fails on contradictory bounds, before any optimizer rule runs.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use super::physical::parquet_statistics::BuiltinStatisticsRule;
use crate::planner::scan_replacement::listing_table::mark_builtin_reader;

/// Wraps each `ListingTable` in a `CorrectedTable`, then delegates to the inner planner.
#[derive(Debug)]
pub struct ListingTablePlanner(pub Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for ListingTablePlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // Scans of one table keep one provider, by which shared subplans identify the table.
        let mut sources = HashMap::new();
        let plan = plan.clone().transform_up_with_subqueries(|mut node| {
            if let LogicalPlan::TableScan(scan) = &mut node
                && let Ok(table) = source_as_provider(&scan.source)
                && table.is::<ListingTable>()
            {
                let source = (sources.entry(Arc::as_ptr(&table).addr()))
                    .or_insert_with(|| provider_as_source(Arc::new(CorrectedTable(table))));
                scan.source = Arc::clone(source);
                return Ok(Transformed::yes(node));
            }
            Ok(Transformed::no(node))
        })?;
        self.0.create_physical_plan(&plan.data, session).await
    }
}

/// A provider for physical planning only.
#[derive(Debug)]
struct CorrectedTable(Arc<dyn TableProvider>);

#[async_trait]
impl TableProvider for CorrectedTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.0.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = self.0.scan(session, projection, filters, limit).await?;
        let mut scan =
            BuiltinStatisticsRule::PlanStatistics.optimize(scan, session.config_options())?;
        let table = self.0.downcast_ref::<ListingTable>();
        if table.is_some_and(|table| table.options().format.is::<ParquetFormat>()) {
            scan = mark_builtin_reader(scan);
        }
        Ok(scan)
    }
}
