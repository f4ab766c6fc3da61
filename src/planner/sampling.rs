//! Measures the filters of the scans below joins, whose order depends on those estimates.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::PushedDown;
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use rayon::prelude::*;
use tokio::runtime::Handle;

use crate::common::expr::create_column;
use crate::common::plan::{Plan, rewrite_up};
use crate::common::tasks::get_thread_pool;
use crate::scan::TableScanExec;

/// With fewer rows in its largest table, a query takes little longer than the sampling would.
const MIN_LARGEST_ROW_COUNT: usize = 100_000;

/// A table is read entirely if it has at most this many rows, which covers a date dimension of two
/// centuries, and at most `1 / MIN_SIZE_RATIO` of the rows of the largest table.
const MAX_SMALL_ROW_COUNT: usize = 80_000;
const MIN_SIZE_RATIO: usize = 8;

/// Pushes filters into their table scans and samples them, if `plan` has at least two joins.
pub fn sample_scan_filters(
    plan: Plan,
    runtime: &Arc<RuntimeEnv>,
    target_partitions: usize,
) -> Result<Plan> {
    let (mut join_count, mut largest_row_count) = (0, 0);
    plan.apply(|node| {
        join_count += usize::from(node.is::<HashJoinExec>() || node.is::<SortMergeJoinExec>());
        let row_count = node
            .downcast_ref()
            .and_then(TableScanExec::estimate_stored_row_count);
        largest_row_count = largest_row_count.max(row_count.unwrap_or(0));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let is_worthwhile = join_count >= 2 && largest_row_count >= MIN_LARGEST_ROW_COUNT;
    let Some(tokio_runtime) = Handle::try_current().ok().filter(|_| is_worthwhile) else {
        return Ok(plan);
    };
    let plan = rewrite_up(plan, merge_filter_into_scan)?;
    let context = Arc::new(TaskContext::default().with_runtime(Arc::clone(runtime)));
    let max_row_count = MAX_SMALL_ROW_COUNT.min(largest_row_count / MIN_SIZE_RATIO) as f64;
    let mut distinct_scans: Vec<TableScanExec> = Vec::new();
    plan.apply(|node| {
        let scan = node.downcast_ref::<TableScanExec>();
        let is_new = |scan: &&TableScanExec| {
            !distinct_scans
                .iter()
                .any(|other| other.reads_same_rows(scan))
        };
        distinct_scans.extend(scan.filter(is_new).cloned());
        Ok(TreeNodeRecursion::Continue)
    })?;
    let sample_scan = |scan: &TableScanExec| {
        let _guard = tokio_runtime.enter();
        Some((scan.clone(), scan.sample_filters(max_row_count, &context)?))
    };
    let samples: Vec<_> = get_thread_pool(target_partitions)?
        .install(|| distinct_scans.par_iter().filter_map(sample_scan).collect());
    rewrite_up(plan, |node| {
        Ok(node.downcast_ref::<TableScanExec>().and_then(|scan| {
            let (_, estimate) = samples
                .iter()
                .find(|(other, _)| other.reads_same_rows(scan))?;
            Some(Arc::new(
                scan.with_config(|scan| scan.sampled_estimate = Some(Arc::clone(estimate))),
            ) as Plan)
        }))
    })
}

/// Replaces a filter directly above a table scan, if the scan accepts all of its conjuncts.
fn merge_filter_into_scan(plan: &Plan) -> Result<Option<Plan>> {
    let Some(filter) = plan
        .downcast_ref::<FilterExec>()
        .filter(|_| plan.fetch().is_none())
    else {
        return Ok(None);
    };
    let Some(scan) = filter.input().downcast_ref::<TableScanExec>() else {
        return Ok(None);
    };
    let result =
        scan.push_down_filters(split_conjunction(filter.predicate()).into_iter().cloned())?;
    let is_accepted = result
        .filters
        .iter()
        .all(|result| matches!(result, PushedDown::Yes));
    let Some(scan) = result.updated_node.filter(|_| is_accepted) else {
        return Ok(None);
    };
    let Some(columns) = filter.projection() else {
        return Ok(Some(scan));
    };
    let schema = scan.schema();
    let exprs = columns.iter().map(|&index| {
        ProjectionExpr::new(create_column(&schema, index), schema.field(index).name())
    });
    Ok(Some(Arc::new(ProjectionExec::try_new(exprs, scan)?)))
}
