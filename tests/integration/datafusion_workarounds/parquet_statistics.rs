//! DataFusion's built-in Parquet tables, over files whose statistics it misinterprets.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{ParquetMetaDataWriter, SortingColumn};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use tempfile::TempDir;

use super::{assert_corrected, create_builtin_session, run_sql};
use crate::support::create_session;

/// Writes a file with the column `c` and two rows in each row group, and returns the statement that
/// declares it as `f`. `edit_statistics` maps a row group's index and statistics to the statistics
/// to store.
fn write_table(
    directory: &TempDir,
    column: ArrayRef,
    edit_statistics: impl Fn(usize, Statistics) -> Option<Statistics>,
) -> String {
    let batch = RecordBatch::try_from_iter_with_nullable([("c", column, true)]).unwrap();
    let sorting_column = SortingColumn {
        column_idx: 0,
        descending: false,
        nulls_first: false,
    };
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(2))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_sorting_columns(Some(vec![sorting_column]));
    let mut bytes = Vec::new();
    let mut writer =
        ArrowWriter::try_new(&mut bytes, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    let mut builder = writer.close().unwrap().into_builder();
    let mut row_groups = builder.take_row_groups();
    for (index, row_group) in row_groups.iter_mut().enumerate() {
        let chunk = &mut row_group.columns_mut()[0];
        let chunk_builder = chunk.clone().into_builder().clear_statistics();
        *chunk = match edit_statistics(index, chunk.statistics().unwrap().clone()) {
            Some(statistics) => chunk_builder.set_statistics(statistics).build().unwrap(),
            None => chunk_builder.build().unwrap(),
        };
    }
    // Appends a second footer, because readers use the last footer of a file.
    let path = directory.path().join("f.parquet");
    let mut file = File::create(&path).unwrap();
    file.write_all(&bytes).unwrap();
    ParquetMetaDataWriter::new(file, &builder.set_row_groups(row_groups).build())
        .finish()
        .unwrap();
    format!(
        "CREATE EXTERNAL TABLE f STORED AS PARQUET LOCATION '{}'",
        path.display()
    )
}

/// Copies the file of [`write_table`], so that a scan has several partitions. Returns the statement
/// that declares the directory.
fn add_second_file(directory: &TempDir, declaration: &str) -> String {
    let [first, second] = ["f.parquet", "g.parquet"].map(|name| directory.path().join(name));
    std::fs::copy(first, second).unwrap();
    declaration.replace("f.parquet", "")
}

#[tokio::test]
async fn missing_null_count_is_not_treated_as_zero() {
    let directory = TempDir::new().unwrap();
    let column = Arc::new(Int64Array::from(vec![Some(4), None]));
    let create_table = write_table(&directory, column, |_, _| {
        Some(Statistics::int64(Some(4), Some(4), None, None, false))
    });
    assert_corrected(&format!("{create_table}; SELECT count(c) FROM f"), "1").await;
    assert_corrected(
        &format!("{create_table}; SELECT c FROM f WHERE c IS NULL"),
        "NULL",
    )
    .await;
}

#[tokio::test]
async fn deprecated_string_min_max_statistics_are_ignored() {
    let directory = TempDir::new().unwrap();
    let column = Arc::new(StringArray::from(vec!["b", "ü"]));
    let create_table = write_table(&directory, column, |_, _| {
        Some(Statistics::byte_array(
            Some("ü".into()),
            Some("b".into()),
            None,
            Some(0),
            true,
        ))
    });
    assert_corrected(
        &format!("{create_table}; SELECT c FROM f WHERE c < 'c'"),
        "b",
    )
    .await;
}

#[tokio::test]
async fn row_group_without_min_max_contributes_to_aggregate() {
    let directory = TempDir::new().unwrap();
    let column = Arc::new(Int64Array::from(vec![1, 2, 3, 4]));
    let create_table = write_table(&directory, column, |index, statistics| {
        Some(if index == 0 {
            statistics
        } else {
            Statistics::int64(None, None, None, Some(0), false)
        })
    });
    assert_corrected(&format!("{create_table}; SELECT max(c) FROM f"), "4").await;
}

#[tokio::test]
async fn sorted_row_groups_do_not_imply_sorted_file() {
    let directory = TempDir::new().unwrap();
    let create_table = write_table(
        &directory,
        Arc::new(Int64Array::from(vec![1, 4, 2, 3])),
        |_, statistics| Some(statistics),
    );
    assert_corrected(
        &format!("{create_table}; SELECT c FROM f ORDER BY c"),
        "1 2 3 4",
    )
    .await;
}

#[tokio::test]
async fn min_max_does_not_propagate_through_non_monotonic_cast() {
    let directory = TempDir::new().unwrap();
    let column = Arc::new(StringArray::from(vec!["9", "100"]));
    let create_table = write_table(&directory, column, |_, statistics| Some(statistics));
    assert_corrected(
        &format!("{create_table}; SELECT max(CAST(c AS INT)), min(CAST(c AS INT)) FROM f"),
        "100|9",
    )
    .await;

    let hours = [23, 25].map(|hour| hour * 3_600_000_000);
    let column = Arc::new(TimestampMicrosecondArray::from(hours.to_vec()));
    let create_table = write_table(&directory, column, |_, statistics| Some(statistics));
    for (select, expected) in [("c", "1970-01-01T23:00:00"), ("count(*)", "1")] {
        let query = format!("SELECT {select} FROM f WHERE CAST(c AS TIME) > TIME '22:00:00'");
        assert_corrected(&format!("{create_table}; {query}"), expected).await;
    }
}

#[tokio::test]
async fn dynamic_filter_for_min_does_not_prune_rows_for_max() {
    let directory = TempDir::new().unwrap();
    let column = Arc::new(Int64Array::from_iter_values(0..400));
    let create_table = write_table(&directory, column, |_, statistics| Some(statistics));
    let create_table = add_second_file(&directory, &create_table);
    let query = "SELECT min(c), max(c + 1) FROM f";
    assert_eq!(
        run_sql(create_session(), format!("{create_table}; {query}"))
            .await
            .unwrap(),
        "0|400"
    );
    // Whether the filter skips rows depends on timing, so the plans are compared.
    for (ctx, expected) in [(create_session(), false), (create_builtin_session(), true)] {
        let plan = run_sql(ctx, format!("{create_table}; EXPLAIN {query}"))
            .await
            .unwrap();
        assert_eq!(plan.contains("DynamicFilter"), expected, "{plan}");
    }
}

#[tokio::test]
async fn possibly_unpolled_join_creates_no_dynamic_filter() {
    let directory = TempDir::new().unwrap();
    let create_table = write_table(
        &directory,
        Arc::new(Int64Array::from(vec![1, 2])),
        |_, statistics| Some(statistics),
    );
    let create_table = add_second_file(&directory, &create_table);
    let script = format!(
        "SET datafusion.optimizer.hash_join_single_partition_threshold = 0;
        SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0;
        SET datafusion.optimizer.join_reordering = false; {create_table};
        EXPLAIN SELECT 1 FROM f a WHERE c IN (SELECT x.c FROM f x JOIN f y ON x.c = y.c)"
    );
    let disabled = format!("SET mapjoin.enabled = false; {script}");
    assert!(
        !run_sql(create_session(), disabled)
            .await
            .unwrap()
            .contains("DynamicFilter")
    );
    assert!(
        run_sql(create_builtin_session(), script)
            .await
            .unwrap()
            .contains("DynamicFilter")
    );
}

#[tokio::test]
async fn filter_is_not_pushed_to_another_column_with_same_name() {
    let directory = TempDir::new().unwrap();
    let create_table = write_table(
        &directory,
        Arc::new(Int64Array::from(vec![1, 2])),
        |_, statistics| Some(statistics),
    );
    let query =
        "SELECT count(*) FROM f a RIGHT JOIN f b ON a.c = b.c + 1 WHERE (a.c > b.c) IS NOT FALSE";
    let setting = "SET datafusion.execution.parquet.pushdown_filters = true";
    assert_corrected(&format!("{setting}; {create_table}; {query}"), "2").await;
}
