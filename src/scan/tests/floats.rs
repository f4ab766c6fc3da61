use arrow::array::{Float64Array, Int32Array, StructArray};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use super::*;
use crate::planner::workarounds::physical::parquet_statistics::BuiltinStatisticsRule;

/// Creates a batch whose `x` column is `first`, followed by `repeat_count` copies of 1.5.
fn create_float_batch(first: f64, repeat_count: usize) -> RecordBatch {
    let values = [first].into_iter().chain(vec![1.5; repeat_count]);
    let x = create_batch([("x", Arc::new(Float64Array::from_iter_values(values)))]);
    create_batch([
        ("x", Arc::clone(x.column(0))),
        (
            "id",
            Arc::new(Int32Array::from_iter_values(0..=repeat_count as i32)),
        ),
        ("nested", Arc::new(StructArray::from(x))),
    ])
}

#[tokio::test]
async fn builtin_scan_preserves_nan_and_signed_zeros() {
    let directory = TempDir::new().unwrap();
    for pushdown_filters in [false, true] {
        let mut rules = PhysicalOptimizer::new().rules;
        rules.insert(0, Arc::new(BuiltinStatisticsRule::PlanStatistics));
        rules.push(Arc::new(BuiltinStatisticsRule::Pruning));
        let mut config = SessionConfig::new();
        config.options_mut().execution.parquet.pushdown_filters = pushdown_filters;
        let state = SessionStateBuilder::new()
            .with_default_features()
            .with_config(config);
        let context = SessionContext::from(state.with_physical_optimizer_rules(rules).build());
        for (name, first, rows) in [
            ("n", f64::NAN, 1),
            ("long", f64::NAN, 5000),
            ("minus", -0.0, 5000),
            ("plus", 0.0, 0),
        ] {
            let path = directory.path().join(format!("{name}.parquet"));
            let properties = create_small_page_properties().set_bloom_filter_enabled(true);
            std::fs::write(
                &path,
                encode_parquet(&create_float_batch(first, rows), properties),
            )
            .unwrap();
            context
                .register_parquet(name, path.to_str().unwrap(), Default::default())
                .await
                .unwrap();
        }
        for (sql, expected) in [
            ("SELECT x FROM n", &["1.5", "NaN"][..]),
            ("SELECT max(x), min(x) FROM n", &["NaN|1.5"]),
            ("SELECT max(x) FROM long WHERE id >= 0", &["NaN"]),
            ("SELECT id FROM long WHERE x = 'NaN'::DOUBLE", &["0"]),
            ("SELECT id FROM long WHERE x > 2", &["0"]),
            ("SELECT id FROM long WHERE nested.x > 2", &["0"]),
            ("SELECT id FROM long WHERE x <> 1.5 OR id < 0", &["0"]),
            ("SELECT count(*) FROM long WHERE x < 2", &["5000"]),
            ("SELECT x FROM long ORDER BY x DESC LIMIT 1", &["NaN"]),
            (
                "SELECT long.id FROM n JOIN long USING (x) WHERE n.id = 0",
                &["0"],
            ),
            ("SELECT id FROM minus WHERE x = 0.0", &["0"]),
            ("SELECT minus.id FROM plus JOIN minus USING (x)", &["0"]),
        ] {
            let rows = context.sql(sql).await.unwrap().collect().await.unwrap();
            assert_eq!(
                format_rows(&rows),
                expected,
                "{sql}, row filters: {pushdown_filters}"
            );
        }
    }
}

#[tokio::test]
async fn table_scan_preserves_nan_and_signed_zeros() {
    for (first, predicate) in [
        (f64::NAN, "x > 2.0"),
        (-0.0, "x = 0.0"),
        (-f64::NAN, "x <> 1.5"),
    ] {
        let rows = create_float_batch(first, 5000);
        let mut fixture = Fixture::new(rows.schema());
        fixture
            .add_file(
                "f",
                encode_parquet(
                    &rows,
                    create_small_page_properties().set_bloom_filter_enabled(true),
                ),
            )
            .await;
        let scan = fixture.plan_filtered_scan(predicate).await;
        assert_eq!(
            fixture.read_scan(&scan).await.unwrap().num_rows(),
            1,
            "{predicate}"
        );
    }
}
