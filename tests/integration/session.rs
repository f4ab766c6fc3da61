//! Registering the extension.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::*;
use datafusion_mapjoin::prelude::*;

use crate::support::{assert_fails, explain_plan, list_join_operators, query_rows};

const JOIN_QUERY: &str = "SELECT /*+ MAPJOIN(b) */ count(*)
    FROM generate_series(1, 9) a(k) JOIN generate_series(5, 20) b(k) ON a.k = b.k";

#[tokio::test]
async fn extension_registers_on_builder_and_context() {
    let builder = SessionStateBuilder::new_with_default_features().with_mapjoin();
    let registered_twice = SessionContext::new().with_mapjoin().with_mapjoin();
    for ctx in [
        SessionContext::new_with_state(builder.build()),
        registered_twice,
    ] {
        assert_eq!(
            list_join_operators(&explain_plan(&ctx, JOIN_QUERY).await),
            ["MapJoinExec"]
        );
        assert_eq!(query_rows(&ctx, JOIN_QUERY).await, ["5"]);
    }
}

#[tokio::test]
async fn registration_preserves_tables_and_applies_to_clones() {
    let ctx = SessionContext::new().enable_url_table();
    ctx.sql("CREATE TABLE t AS VALUES (7)").await.unwrap();
    let clone = ctx.clone();
    let _ctx = ctx.with_mapjoin();
    let query = "SELECT column1 + count(*) FROM t, 'data/regions.csv' GROUP BY column1";
    assert_eq!(query_rows(&clone, query).await, ["12"]);
}

#[tokio::test]
async fn hiveql_fails_if_extension_is_not_registered() {
    assert_fails(&SessionContext::new(), "SELECT 1", "not registered").await;
}

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        DefaultPhysicalPlanner::default()
            .create_physical_plan(plan, session)
            .await
    }
}

#[tokio::test]
async fn registration_preserves_custom_query_planner() {
    let planner = Arc::new(CountingPlanner::default());
    let builder =
        SessionStateBuilder::new_with_default_features().with_query_planner(planner.clone());
    let ctx = SessionContext::new_with_state(builder.with_mapjoin().build());
    assert_eq!(query_rows(&ctx, JOIN_QUERY).await, ["5"]);
    assert_eq!(planner.0.load(Ordering::Relaxed), 1);
    assert_eq!(
        list_join_operators(&explain_plan(&ctx, JOIN_QUERY).await),
        ["MapJoinExec"]
    );
}
