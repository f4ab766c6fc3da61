//! The statistics that the operators report, and the dynamic filters that they publish.

use std::path::Path;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::{JoinType, ScalarValue, Statistics};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext, collect};
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::{BucketMapJoinExec, JoinSpec, SortMergeBucketJoinExec};

use crate::support::{create_session, format_rows, query_rows};

/// `facts` has 40,000 rows in 40 row groups, sorted on `id`. `dimension` has the ids 1 to 1,000.
async fn create_tables(directory: &Path, options: &str) -> SessionContext {
    let (ctx, directory) = (create_session(), directory.display());
    let script = format!(
        "COPY (SELECT value AS id, value % 1000 + 1 AS k FROM generate_series(1, 40000) ORDER BY id)
         TO '{directory}/facts.parquet' OPTIONS ('format.max_row_group_size' 1000);
         COPY (SELECT value AS id, value % 10 AS category FROM generate_series(1, 1000))
         TO '{directory}/dimension.parquet';
         CREATE EXTERNAL TABLE facts STORED AS PARQUET LOCATION '{directory}/facts.parquet' {options};
         CREATE EXTERNAL TABLE dimension STORED AS PARQUET LOCATION '{directory}/dimension.parquet'"
    );
    query_rows(&ctx, &script).await;
    ctx
}

async fn plan_query(ctx: &SessionContext, query: &str) -> Arc<dyn ExecutionPlan> {
    ctx.sql(query)
        .await
        .unwrap()
        .create_physical_plan()
        .await
        .unwrap()
}

fn compute_statistics(plan: &Arc<dyn ExecutionPlan>) -> Arc<Statistics> {
    StatisticsContext::new()
        .compute(plan.as_ref(), &StatisticsArgs::new())
        .unwrap()
}

#[tokio::test]
async fn join_row_estimates_are_within_a_factor_of_two() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = create_tables(directory.path(), "").await;
    for from in [
        "facts f JOIN dimension d ON f.id = d.id WHERE d.id <= 100",
        "facts f JOIN dimension d ON f.k = d.id",
        "facts f JOIN dimension d ON f.k = d.id WHERE category = 3",
        "facts f JOIN dimension d ON f.k = d.id WHERE category IN (3, 4) AND f.id > 30000",
        "facts f LEFT JOIN dimension d ON f.k = d.id AND category = 3",
        "facts f LEFT SEMI JOIN dimension d ON f.k = d.id AND category < 5",
        "facts f LEFT ANTI JOIN dimension d ON f.k = d.id AND category < 5",
        "facts f JOIN dimension d ON f.k = d.id JOIN dimension e ON f.id = e.id WHERE d.category = 3",
        "dimension d JOIN dimension e ON d.category = e.category",
        "(SELECT k, count(*) FROM facts GROUP BY k) f JOIN dimension d ON f.k = d.id",
    ] {
        let plan = plan_query(&ctx, &format!("SELECT * FROM {from}")).await;
        let Precision::Inexact(estimate) = compute_statistics(&plan).num_rows else {
            panic!("no inexact row count for {from}");
        };
        let actual = format_rows(&collect(plan, ctx.task_ctx()).await.unwrap()).len();
        assert!(
            (actual / 2..=actual * 2).contains(&estimate),
            "{estimate} for {actual} rows of {from}"
        );
    }
}

#[tokio::test]
async fn joins_report_inexact_column_statistics() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = create_tables(directory.path(), "").await;
    let plan = plan_query(
        &ctx,
        "SELECT category FROM facts f JOIN dimension d ON f.k = d.id",
    )
    .await;
    let category = &compute_statistics(&plan).column_statistics[0];
    assert_eq!(
        category.max_value,
        Precision::Inexact(ScalarValue::from(9i64))
    );
    assert_eq!(category.distinct_count, Precision::Inexact(10));
}

/// Sums the row groups that the built-in Parquet scans of `plan` did not prune by statistics.
fn count_matched_row_groups(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let metrics = plan.metrics().unwrap_or_default();
    let counts = metrics.iter().map(|metric| match metric.value() {
        MetricValue::PruningMetrics {
            name,
            pruning_metrics,
        } if name == "row_groups_pruned_statistics" => pruning_metrics.matched(),
        _ => 0,
    });
    counts
        .chain(plan.children().into_iter().map(count_matched_row_groups))
        .sum()
}

#[tokio::test]
async fn runtime_filter_prunes_a_builtin_scan() {
    let directory = tempfile::tempdir().unwrap();
    // This option keeps DataFusion's scan in the plan.
    let ctx = create_tables(
        directory.path(),
        "OPTIONS ('format.bloom_filter_on_read' false)",
    )
    .await;
    for (keys, row_group_count, expected) in [
        ("SELECT id + 5000 AS id FROM dimension", 1, "1000|5500500"),
        (
            "SELECT id * 13000 AS id FROM dimension WHERE id < 4",
            3,
            "3|78000",
        ),
    ] {
        let query =
            format!("SELECT count(*), sum(f.id) FROM facts f JOIN ({keys}) d ON f.id = d.id");
        let plan = plan_query(&ctx, &query).await;
        let batches = collect(Arc::clone(&plan), ctx.task_ctx()).await.unwrap();
        assert_eq!(format_rows(&batches), [expected]);
        assert_eq!(count_matched_row_groups(&plan), row_group_count, "{query}");
    }
}

#[tokio::test]
async fn optimizer_satisfies_the_requirements_of_constructed_bucket_joins() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = create_tables(directory.path(), "").await;
    let build = plan_query(&ctx, "SELECT id FROM dimension").await;
    let probe = plan_query(&ctx, "SELECT k FROM facts").await;
    let on = vec![(
        col("id", &build.schema()).unwrap(),
        col("k", &probe.schema()).unwrap(),
    )];
    let spec = JoinSpec::try_new(&build.schema(), &probe.schema(), on, JoinType::Inner).unwrap();
    let joins: [Arc<dyn ExecutionPlan>; 2] = [
        Arc::new(BucketMapJoinExec::new(
            build.clone(),
            probe.clone(),
            spec.clone(),
        )),
        Arc::new(SortMergeBucketJoinExec::new(build, probe, spec, Default::default()).unwrap()),
    ];
    let state = ctx.state();
    for mut plan in joins {
        for rule in state.physical_optimizers() {
            plan = rule.optimize(plan, state.config_options()).unwrap();
        }
        let batches = collect(plan, ctx.task_ctx()).await.unwrap();
        assert_eq!(format_rows(&batches).len(), 40000);
    }
}
