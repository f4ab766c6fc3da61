use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::{collect, displayable};
use futures::{FutureExt, StreamExt};

use super::*;
use crate::common::runtime_filter::{
    RuntimeFilter, RuntimeFilterHandle, RuntimeFilterId, RuntimeFilterTarget,
};
use crate::planner::scan_replacement::listing_table::{
    mark_builtin_reader, try_replace_parquet_scan,
};

/// Creates a table of 8,000 rows: `id` is the row index, `k` is even and unsorted, and `s` includes
/// non-numeric strings.
async fn create_numbers_fixture(config: SessionConfig, is_remote: bool) -> Fixture {
    let create_column =
        |f: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..8000).map(f)));
    let text = (0..8000).map(|i| ["1", "20", "none"].get(i % 4).copied());
    let rows = create_batch([
        ("id", create_column(|i| i)),
        ("k", create_column(|i| i * 74 % 200)),
        ("s", Arc::new(StringArray::from_iter(text))),
    ]);
    let mut fixture = Fixture::with_config(rows.schema(), is_remote, config);
    let properties = create_small_page_properties().set_bloom_filter_enabled(true);
    fixture
        .add_file("f.parquet", encode_parquet(&rows, properties))
        .await;
    fixture
}

#[tokio::test]
async fn statistics_and_bloom_filters_prune_row_groups_and_pages() {
    for is_remote in [false, true] {
        let fixture = create_numbers_fixture(SessionConfig::new(), is_remote).await;
        for (predicate, expected_row_count, expected_pruned_row_groups, expected_pruned_rows) in [
            ("id >= 2600 AND id < 2610", 10, 3, 7750),
            ("id = 1 OR id = 7999", 2, 2, 7500),
            ("k = 101", 0, 4, 8000),
            ("k = 100", 80, 0, 0),
            ("id IS NULL", 0, 4, 8000),
        ] {
            let scan = fixture.plan_filtered_scan(predicate).await;
            assert_eq!(
                fixture.read_scan(&scan).await.unwrap().num_rows(),
                expected_row_count,
                "{predicate}"
            );
            assert_eq!(
                get_metric(&scan, "row_groups_skipped"),
                expected_pruned_row_groups,
                "{predicate}"
            );
            assert_eq!(
                get_metric(&scan, "rows_skipped"),
                expected_pruned_rows,
                "{predicate}"
            );
        }
    }
}

#[tokio::test]
async fn fallible_predicate_is_evaluated_only_on_selected_rows() {
    let fixture = create_numbers_fixture(SessionConfig::new().with_batch_size(100), false).await;
    for (predicate, expected_row_count) in [
        ("s <> 'none' AND CAST(s AS INT) > 5", 2000),
        ("id % 4 < 2 AND CAST(s AS INT) > 5", 2000),
        ("k <> 0 AND 100 / k = 50", 80),
    ] {
        let scan = fixture.plan_filtered_scan(predicate).await;
        assert_eq!(
            fixture.read_scan(&scan).await.unwrap().num_rows(),
            expected_row_count,
            "{predicate}"
        );
    }
    let unguarded = fixture.plan_filtered_scan("CAST(s AS INT) > 5").await;
    assert!(fixture.read_scan(&unguarded).await.is_err());
}

#[tokio::test]
async fn sparse_selections_are_coalesced() {
    let fixture = create_numbers_fixture(SessionConfig::new().with_batch_size(100), false).await;
    let batches = fixture
        .collect_partitions(&fixture.plan_filtered_scan("k = 100").await)
        .await;
    assert_eq!(batches.unwrap().concat().len(), 4, "one for each row group");
}

#[tokio::test]
async fn scan_without_matches_yields_to_runtime() {
    let fixture = create_numbers_fixture(SessionConfig::new().with_batch_size(1), true).await;
    let scan = fixture.plan_filtered_scan("id % 2 = 5").await;
    let mut batches = scan.execute(0, fixture.context.task_ctx()).unwrap();
    assert!(batches.next().now_or_never().is_none());
    assert!((1..1000).contains(&get_metric(&scan, "rows_dropped_by_filters")));
}

#[derive(Debug)]
struct KeyListFilter(Vec<i64>);

impl RuntimeFilter for KeyListFilter {
    fn may_contain(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer> {
        let keys = keys[0].as_primitive::<Int64Type>().values();
        Ok(keys.iter().map(|key| self.0.contains(key)).collect())
    }

    fn get_key_bounds(&self, _key: usize) -> Option<ArrayRef> {
        let bounds = vec![*self.0.first()?, *self.0.last()?];
        Some(Arc::new(Int64Array::from(bounds)))
    }

    fn get_key_values(&self, _key: usize) -> Option<ArrayRef> {
        None
    }
}

#[tokio::test]
async fn published_runtime_filters_drop_rows_and_prune_pages() {
    let fixture = create_numbers_fixture(SessionConfig::new(), false).await;
    for (column, keys, expected_row_count, expected_pruned_rows) in
        [(0, vec![2300, 2600], 2, 7500), (1, vec![2, 3, 198], 160, 0)]
    {
        let filter = RuntimeFilterTarget {
            columns: vec![column],
            handle: Arc::new(RuntimeFilterHandle::new(RuntimeFilterId::generate())),
        };
        let scan = fixture
            .plan_scan()
            .await
            .unwrap()
            .with_runtime_filter(filter.clone());
        assert_eq!(fixture.read_scan(&scan).await.unwrap().num_rows(), 8000);

        let keys: Arc<dyn RuntimeFilter> = Arc::new(KeyListFilter(keys));
        filter.handle.publish(None, &keys).unwrap();
        assert_eq!(
            fixture.read_scan(&scan).await.unwrap().num_rows(),
            expected_row_count
        );
        assert_eq!(get_metric(&scan, "rows_skipped"), expected_pruned_rows);
        assert_eq!(
            get_metric(&scan, "rows_dropped_by_key_filters"),
            8000 - expected_pruned_rows - expected_row_count
        );
    }
}

#[derive(Debug)]
struct ReplaceParquetScans;

impl PhysicalOptimizerRule for ReplaceParquetScans {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replaced = plan.transform_up(|plan| {
            let plan = mark_builtin_reader(plan);
            Ok(try_replace_parquet_scan(&plan, config)?
                .map_or(Transformed::no(plan), Transformed::yes))
        });
        Ok(replaced?.data)
    }

    fn name(&self) -> &str {
        "replace_parquet_scans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[tokio::test]
async fn replaced_scans_match_builtin_scan_results() {
    let config = SessionConfig::new().with_target_partitions(1);
    let fixture = create_numbers_fixture(config.clone(), false).await;
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(ReplaceParquetScans));
    let state = SessionStateBuilder::new()
        .with_default_features()
        .with_config(config);
    let table_scan_context =
        SessionContext::from(state.with_physical_optimizer_rules(rules).build());
    for context in [&table_scan_context, &fixture.context] {
        let directory = fixture.directory().to_str().unwrap();
        context
            .register_parquet("t", directory, Default::default())
            .await
            .unwrap();
    }
    for (sql, expected_plan_fragment) in [
        (
            "SELECT s AS name FROM t WHERE k < 10",
            "projection=[s as name], filter=k < 10",
        ),
        (
            "SELECT id + 1 FROM t WHERE s = '1'",
            "projection=[id], filter=s = 1",
        ),
        (
            "SELECT count(*) FROM t WHERE k > id",
            "projection=[], filter=k > id",
        ),
        ("SELECT id FROM t WHERE k = 4 LIMIT 3 OFFSET 1", "limit=4"),
        (
            "SELECT k FROM (SELECT * FROM t LIMIT 50) WHERE k < 20",
            "limit=50",
        ),
        ("SELECT id FROM t ORDER BY id LIMIT 2", "dynamic_filter="),
        (
            "SELECT count(*) FROM t a JOIN t b ON a.id = b.k WHERE a.id < 9",
            "table=t",
        ),
        (
            "SELECT count(*) > 3000 FROM t WHERE random() + k / 1000 < 0.5",
            "FilterExec",
        ),
        ("SELECT count(*), max(k) FROM t", "PlaceholderRowExec"),
    ] {
        let plan = table_scan_context
            .sql(sql)
            .await
            .unwrap()
            .create_physical_plan()
            .await
            .unwrap();
        let text = displayable(plan.as_ref()).indent(false).to_string();
        assert!(
            text.contains(expected_plan_fragment) && !text.contains("DataSourceExec"),
            "{text}"
        );
        let expected = fixture
            .context
            .sql(sql)
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        let rows = collect(plan, table_scan_context.task_ctx()).await.unwrap();
        assert_eq!(format_rows(&rows), format_rows(&expected), "{sql}");
    }
}
