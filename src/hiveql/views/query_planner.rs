//! Expands the views in a plan that DataFusion built by itself, for `SessionContext::sql` or a
//! DataFrame.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TableScan};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::scope::plan_view;
use crate::table::view::View;

/// Wraps a query planner to replace each scan of a [`View`] with the view's optimized plan.
#[derive(Debug)]
pub struct ViewScanPlanner(pub Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for ViewScanPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut views = HashMap::new();
        plan.apply_with_subqueries(|node| {
            views.extend(get_scanned_view(node).map(|(_, view)| (view.name.clone(), view)));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let state = session.as_any().downcast_ref::<SessionState>();
        let Some(state) = state.filter(|_| !views.is_empty()) else {
            return self.0.create_physical_plan(plan, session).await;
        };
        let mut view_plans = HashMap::new();
        for (name, view) in views {
            view_plans.insert(name, plan_view(state, &view, &[]).await?);
        }
        let expanded = plan.clone().transform_up_with_subqueries(|node| {
            let Some((scan, view)) = get_scanned_view(&node) else {
                return Ok(Transformed::no(node));
            };
            let replacement = apply_scan(scan, view_plans[&view.name].clone())?;
            state.optimize(&replacement).map(Transformed::yes)
        })?;
        self.0.create_physical_plan(&expanded.data, session).await
    }
}

fn get_scanned_view(node: &LogicalPlan) -> Option<(&TableScan, View)> {
    let LogicalPlan::TableScan(scan) = node else {
        return None;
    };
    let provider = source_as_provider(&scan.source).ok()?;
    Some((scan, provider.downcast_ref::<View>()?.clone()))
}

/// Applies the filters and the projection of `scan` to `view_plan`.
fn apply_scan(scan: &TableScan, view_plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut builder = LogicalPlanBuilder::from(view_plan).alias(scan.table_name.clone())?;
    if let Some(predicate) = conjunction(scan.filters.iter().cloned()) {
        builder = builder.filter(predicate)?;
    }
    let exprs = scan.projected_schema.iter().map(|(qualifier, field)| {
        let column = Expr::Column((qualifier, field).into());
        let cast = column.cast_to(field.data_type(), builder.schema())?;
        Result::<_>::Ok(cast.alias_qualified(qualifier.cloned(), field.name()))
    });
    let exprs: Vec<_> = exprs.try_collect()?;
    builder.project(exprs)?.build()
}
