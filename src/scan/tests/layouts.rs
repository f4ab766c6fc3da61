use crate::format::SortColumn;
use arrow::array::{AsArray, Float64Array, Int64Array};
use arrow::compute::SortOptions;
use arrow::datatypes::Int64Type;
use async_trait::async_trait;
use parking_lot::Mutex;

use super::*;
use crate::bucket::{BucketHash, Bucketing, KeyType};
use crate::scan::{
    BucketPartitioning, Layout, ValidationCache, ValidationMode, ValidationRecord,
    ValidationStatus, ValidationStore, validate_files,
};

const SORTED_PARTITIONING: BucketPartitioning = BucketPartitioning {
    group_count: 4,
    split_points: Vec::new(),
    run_count: Some(1),
    validate_upfront: false,
};

const UNORDERED_PARTITIONING: BucketPartitioning = BucketPartitioning {
    group_count: 2,
    split_points: Vec::new(),
    run_count: None,
    validate_upfront: false,
};

fn create_bucketing() -> Bucketing {
    Bucketing {
        bucket_hash: BucketHash::Spark,
        bucket_count: 4,
        key_types: vec![KeyType::BigInt],
    }
}

/// Returns the keys below 12,000 that hash to `bucket`.
fn get_bucket_keys(bucket: u32) -> Vec<i64> {
    let all_keys: ArrayRef = Arc::new(Int64Array::from_iter_values(0..12_000));
    let buckets = create_bucketing().assign_buckets(&[all_keys]).unwrap();
    (0..12_000)
        .filter(|&key| buckets[key as usize] == bucket)
        .collect()
}

async fn write_bucket(fixture: &mut Fixture, bucket: u32, keys: Vec<i64>) {
    let rows = create_batch([("k", Arc::new(Int64Array::from(keys)))]);
    let name = format!("bucket-{bucket}");
    fixture
        .add_file(&name, encode_parquet(&rows, create_small_page_properties()))
        .await
        .bucket = Some(bucket);
}

/// Creates a table of four sorted buckets, and applies `corrupt_keys` to the last one.
async fn create_bucketed_fixture(corrupt_keys: impl Fn(&mut Vec<i64>)) -> Fixture {
    let mut fixture =
        Fixture::new(create_batch([("k", Arc::new(Int64Array::new_null(0)))]).schema());
    fixture.table.layout = Ok(Layout {
        bucketing: create_bucketing(),
        columns: vec![0],
        trusted: false,
    });
    fixture.table.order = vec![SortColumn {
        column: 0,
        options: SortOptions::default(),
    }];
    for bucket in 0..4 {
        let mut keys = get_bucket_keys(bucket);
        if bucket == 3 {
            corrupt_keys(&mut keys);
        }
        write_bucket(&mut fixture, bucket, keys).await;
    }
    fixture
}

fn assert_layout_error(error: impl ToString, expected_violation: &str) {
    let error = error.to_string();
    for fragment in ["/bucket-3 ", expected_violation, "ALTER TABLE t COMPACT"] {
        assert!(error.contains(fragment), "{error}");
    }
}

#[tokio::test]
async fn first_read_validates_layout_without_pruning() {
    let mut fixture = create_bucketed_fixture(|_| {}).await;
    for (expected_validated_count, should_rewrite) in [(4, false), (0, true), (1, false)] {
        let scan = fixture
            .plan_filtered_scan("k < 100")
            .await
            .with_bucket_partitioning(SORTED_PARTITIONING)
            .unwrap();
        assert_eq!(fixture.read_scan(&scan).await.unwrap().num_rows(), 100);
        assert_eq!(
            get_metric(&scan, "files_verified"),
            expected_validated_count
        );
        assert_eq!(
            get_metric(&scan, "rows_skipped") == 0,
            expected_validated_count == 4
        );
        if should_rewrite {
            write_bucket(&mut fixture, 1, get_bucket_keys(1)[..2000].to_vec()).await;
        }
    }
}

#[tokio::test]
async fn sampling_drops_invalid_layout_before_planning() {
    let scan = create_bucketed_fixture(|keys| *keys = get_bucket_keys(0))
        .await
        .plan_scan()
        .await
        .unwrap();
    assert_layout_error(scan.layout().unwrap_err(), "does not fit its bucket");
    let scan = create_bucketed_fixture(|keys| keys.reverse())
        .await
        .plan_scan()
        .await
        .unwrap();
    assert!(scan.layout().is_ok() && scan.order().is_empty());
}

#[tokio::test]
async fn misbucketed_row_fails_first_query_then_plan_falls_back() {
    let fixture = create_bucketed_fixture(|keys| keys.insert(2500, get_bucket_keys(0)[0])).await;
    let scan = fixture
        .plan_filtered_scan("k < 10")
        .await
        .with_bucket_partitioning(UNORDERED_PARTITIONING)
        .unwrap();
    assert_layout_error(
        fixture.read_scan(&scan).await.unwrap_err(),
        "row 2501 hashes to a different bucket",
    );
    assert!(fixture.plan_scan().await.unwrap().layout().is_err());
}

#[tokio::test]
async fn unsorted_file_fails_only_order_dependent_plans() {
    // The swapped rows are in different row groups.
    let fixture = create_bucketed_fixture(|keys| keys.swap(1999, 2000)).await;
    let scan = fixture.plan_scan().await.unwrap();
    let rows = fixture
        .read_scan(
            &scan
                .with_bucket_partitioning(UNORDERED_PARTITIONING)
                .unwrap(),
        )
        .await;
    assert_eq!(rows.unwrap().num_rows(), 12_000);
    let error = fixture
        .read_scan(&scan.with_bucket_partitioning(SORTED_PARTITIONING).unwrap())
        .await
        .unwrap_err();
    assert_layout_error(error, "row 2001 is out of order");
    assert!(fixture.plan_scan().await.unwrap().order().is_empty());
}

#[tokio::test]
async fn early_terminating_query_validates_all_files_upfront() {
    let fixture = create_bucketed_fixture(|keys| keys.push(get_bucket_keys(0)[0])).await;
    let scan = fixture.plan_scan().await.unwrap();
    let partitioning = BucketPartitioning {
        validate_upfront: true,
        ..SORTED_PARTITIONING
    };
    let limited = scan
        .with_bucket_partitioning(SORTED_PARTITIONING)
        .unwrap()
        .with_fetch(Some(1))
        .unwrap();
    for plan in [
        Arc::new(scan.with_bucket_partitioning(partitioning).unwrap()),
        limited,
    ] {
        let mut batches = plan.execute(0, fixture.context.task_ctx()).unwrap();
        let first = futures::StreamExt::next(&mut batches).await.unwrap();
        assert_layout_error(first.unwrap_err(), "hashes to a different bucket");
    }
}

#[tokio::test]
async fn lookup_prunes_only_validated_or_trusted_buckets() {
    let key = get_bucket_keys(0)[0];
    let predicate = format!("k = {key}");
    for (has_misbucketed_row, trusted, expected_row_count, expected_file_count) in [
        (false, false, 1, 1),
        (true, false, 2, 2),
        (true, true, 1, 1),
    ] {
        let mut fixture =
            create_bucketed_fixture(|keys| keys.extend(has_misbucketed_row.then_some(key))).await;
        fixture.table.layout.as_mut().unwrap().trusted = trusted;
        let scan = fixture.plan_filtered_scan(&predicate).await;
        assert_eq!(
            fixture.read_scan(&scan).await.unwrap().num_rows(),
            expected_row_count
        );
        assert_eq!(get_metric(&scan, "files_opened"), expected_file_count);
        assert_eq!(
            get_metric(&scan, "buckets_skipped"),
            4 - expected_file_count
        );
    }
    let fixture = create_bucketed_fixture(|_| {}).await;
    let scan = fixture
        .plan_filtered_scan(&format!("k IN ({key}, {})", get_bucket_keys(2)[9]))
        .await;
    assert_eq!(scan.files().len(), 2);
    assert_eq!(
        fixture
            .plan_filtered_scan(&format!("k <> {key}"))
            .await
            .files()
            .len(),
        4
    );
}

#[tokio::test]
async fn split_points_divide_buckets_into_even_key_ranges() {
    let fixture = create_bucketed_fixture(|_| {}).await;
    let scan = fixture.plan_scan().await.unwrap();
    let partitioning = BucketPartitioning {
        split_points: scan.compute_split_points(3),
        ..SORTED_PARTITIONING
    };
    let partitions = fixture
        .collect_partitions(&scan.with_bucket_partitioning(partitioning).unwrap())
        .await
        .unwrap();
    assert_eq!(partitions.len(), 12);
    let get_keys = |batch: &RecordBatch| {
        batch
            .column(0)
            .as_primitive::<Int64Type>()
            .values()
            .to_vec()
    };
    for (bucket, ranges) in (0..).zip(partitions.chunks(3)) {
        let ranges: Vec<Vec<_>> = ranges
            .iter()
            .map(|r| r.iter().flat_map(get_keys).collect())
            .collect();
        assert!(
            ranges
                .iter()
                .all(|range| (700..1300).contains(&range.len()))
        );
        assert_eq!(ranges.concat(), get_bucket_keys(bucket));
    }
}

#[derive(Debug, Default)]
struct InMemoryValidationStore(Mutex<Vec<ValidationRecord>>);

#[async_trait]
impl ValidationStore for InMemoryValidationStore {
    async fn save_records(&self, records: Vec<ValidationRecord>) -> Result<()> {
        *self.0.lock() = records;
        Ok(())
    }
}

#[tokio::test]
async fn saved_results_skip_validation_until_layout_changes() {
    let mut fixture = create_bucketed_fixture(|_| {}).await;
    let store = Arc::new(InMemoryValidationStore::default());
    for (nulls_first, expected_validated_count) in [(true, 4), (true, 0), (false, 4)] {
        let records = store.0.lock().clone();
        fixture.table.validation_cache = Arc::new(ValidationCache::with_store(
            Arc::clone(&store) as _,
            records,
        ));
        fixture.table.order[0].options.nulls_first = nulls_first;
        let scan = fixture
            .plan_scan()
            .await
            .unwrap()
            .with_bucket_partitioning(SORTED_PARTITIONING)
            .unwrap();
        fixture.read_scan(&scan).await.unwrap();
        assert_eq!(
            get_metric(&scan, "files_verified"),
            expected_validated_count
        );
    }
}

#[tokio::test]
async fn order_validation_uses_sql_ordering() {
    let (nan, ascending) = (f64::NAN, SortOptions::default());
    for (first, second, options, expected) in [
        (
            [None, Some(0.0), Some(-0.0), Some(-nan)],
            [9, 1, 2, 0],
            ascending,
            ValidationStatus::Valid,
        ),
        (
            [Some(nan), Some(1.0), Some(1.0), None],
            [0, 2, 1, 0],
            !ascending,
            ValidationStatus::Valid,
        ),
        (
            [Some(0.0), Some(1.0), Some(1.0), Some(2.0)],
            [0, 2, 1, 0],
            ascending,
            ValidationStatus::InvalidAtRow(3),
        ),
        (
            [Some(nan), Some(1.0), Some(2.0), Some(3.0)],
            [0; 4],
            ascending,
            ValidationStatus::InvalidAtRow(2),
        ),
        (
            [Some(1.0), Some(2.0), Some(3.0), None],
            [0; 4],
            ascending,
            ValidationStatus::InvalidAtRow(4),
        ),
    ] {
        let rows = create_batch([
            ("a", Arc::new(Float64Array::from_iter(first))),
            ("b", Arc::new(Int64Array::from_iter_values(second))),
        ]);
        let mut fixture = Fixture::new(rows.schema());
        fixture.table.order = [0, 1].map(|column| SortColumn { column, options }).to_vec();
        fixture
            .add_file("f", encode_parquet(&rows, create_small_page_properties()))
            .await;
        let reports = validate_files(
            &fixture.table,
            fixture.context.task_ctx(),
            ValidationMode::ForceFull,
        )
        .await;
        assert_eq!(
            reports[0].as_ref().unwrap().result.order,
            expected,
            "{first:?}"
        );
    }
}

#[tokio::test]
async fn order_validation_detects_unsorted_long_strings() {
    let keys = [1, 2, 2, 10, 9].map(|n| format!("a rather long key {n:02}"));
    let rows = create_batch([(
        "s",
        Arc::new(arrow::array::StringViewArray::from_iter_values(keys)),
    )]);
    for (descending, expected_row) in [(false, 5), (true, 2)] {
        let mut fixture = Fixture::new(rows.schema());
        let options = SortOptions::new(descending, true);
        fixture.table.order = vec![SortColumn { column: 0, options }];
        fixture
            .add_file("f", encode_parquet(&rows, create_small_page_properties()))
            .await;
        let reports = validate_files(
            &fixture.table,
            fixture.context.task_ctx(),
            ValidationMode::ForceFull,
        )
        .await;
        assert_eq!(
            reports[0].as_ref().unwrap().result.order,
            ValidationStatus::InvalidAtRow(expected_row)
        );
    }
}
