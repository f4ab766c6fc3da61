use arrow::array::*;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::stats::Precision;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::*;

fn create_schema<const N: usize>(columns: [(&str, DataType); N]) -> SchemaRef {
    let fields = columns.map(|(name, data_type)| Field::new(name, data_type, true));
    Arc::new(Schema::new(fields.to_vec()))
}

fn create_properties_with_metadata(key: &str, value: &str) -> WriterPropertiesBuilder {
    let entry = KeyValue::new(key.to_owned(), value.to_owned());
    create_small_page_properties().set_key_value_metadata(Some(vec![entry]))
}

#[tokio::test]
async fn columns_match_by_name_across_schema_changes() {
    let columns = [
        ("id", DataType::Int64),
        ("name", DataType::Utf8View),
        ("day", DataType::Int32),
    ];
    let mut fixture = Fixture::new(create_schema(columns));
    fixture.table.partition_column_count = 1;
    let old = create_batch([("ID", Arc::new(Int32Array::from(vec![1])))]);
    let new = create_batch([
        ("extra", Arc::new(BooleanArray::from(vec![true]))),
        ("Name", Arc::new(BinaryArray::from(vec![&b"two"[..]]))),
        ("id", Arc::new(Int64Array::from(vec![2]))),
    ]);
    for (name, rows, day) in [("old", old, None), ("new", new, Some(7))] {
        let file = fixture
            .add_file(name, encode_parquet(&rows, create_small_page_properties()))
            .await;
        file.partition_values = vec![ScalarValue::Int32(day)];
    }
    assert_eq!(
        format_rows(&[fixture.read_all().await.unwrap()]),
        ["1||", "2|two|7"]
    );

    let scan = fixture.plan_scan().await.unwrap();
    let statistics = StatisticsContext::new()
        .compute(&scan, &StatisticsArgs::new())
        .unwrap();
    assert_eq!(statistics.num_rows, Precision::Exact(2));
    assert_eq!(
        statistics.column_statistics[0].max_value,
        Precision::Exact(2i64.into())
    );
    assert_eq!(
        statistics.column_statistics[1].null_count,
        Precision::Exact(1)
    );

    let scan = fixture.plan_filtered_scan("day IS NULL").await;
    assert_eq!(
        format_rows(&[fixture.read_scan(&scan).await.unwrap()]),
        ["1||"]
    );
    assert_eq!(get_metric(&scan, "files_opened"), 1);

    let storage = Arc::new(StorageDescriptor {
        store: fixture.table.store.clone(),
        format: FileFormatSpec::Parquet(ParquetDialect::DataFusion(TimeUnit::Nanosecond).into()),
    });
    for file in &mut fixture.table.files {
        file.storage = Arc::clone(&storage);
    }
    assert_eq!(
        format_rows(&[fixture.read_all().await.unwrap()]),
        ["2||7", "||"]
    );
}

#[tokio::test]
async fn nested_fields_match_case_insensitively() {
    let point = create_batch([
        ("Y", Arc::new(Int32Array::from(vec![1, 2]))),
        ("x", Arc::new(Int32Array::from(vec![3, 4]))),
    ]);
    let points = Arc::new(StructArray::from(point));
    let item = Arc::new(Field::new("element", points.data_type().clone(), true));
    let offsets = arrow::buffer::OffsetBuffer::from_lengths([2]);
    let rows = create_batch([(
        "path",
        Arc::new(ListArray::new(item, offsets, points, None)),
    )]);
    let point = create_schema([("x", DataType::Int64), ("y", DataType::Int64)]);
    let path = DataType::new_list(DataType::Struct(point.fields().clone()), true);
    let mut fixture = Fixture::new(create_schema([("path", path)]));
    fixture
        .add_file("f", encode_parquet(&rows, create_small_page_properties()))
        .await;
    let actual = fixture.read_all().await.unwrap();
    assert_eq!(format_rows(&[actual]), ["[{x: 3, y: 1}, {x: 4, y: 2}]"]);
}

#[tokio::test]
async fn sampled_bounds_are_inexact() {
    let mut fixture = Fixture::new(create_schema([("id", DataType::Int32)]));
    for id in 0..200 {
        let rows = create_batch([("id", Arc::new(Int32Array::from(vec![id])))]);
        fixture
            .add_file(
                &format!("f{id}"),
                encode_parquet(&rows, create_small_page_properties()),
            )
            .await;
    }
    let scan = fixture.plan_scan().await.unwrap();
    let statistics = StatisticsContext::new().compute(&scan, &StatisticsArgs::new());
    let max_value = &statistics.unwrap().column_statistics[0].max_value;
    assert_eq!(max_value, &Precision::Inexact(199.into()));
}

#[tokio::test]
async fn deleted_file_reports_table_changed() {
    let rows = create_batch([("id", Arc::new(Int32Array::from(vec![1])))]);
    let mut fixture = Fixture::new(rows.schema());
    fixture
        .add_file(
            "gone",
            encode_parquet(&rows, create_small_page_properties()),
        )
        .await;
    let scan = fixture.plan_scan().await.unwrap();
    std::fs::remove_file(fixture.directory().join("gone")).unwrap();
    let error = fixture.read_scan(&scan).await.unwrap_err().to_string();
    assert!(error.contains("/gone: the table has changed"), "{error}");
}

#[tokio::test]
async fn value_overflowing_declared_type_is_an_error() {
    let mut fixture = Fixture::new(create_schema([("id", DataType::Int32)]));
    let rows = create_batch([("id", Arc::new(Int64Array::from(vec![1 << 40])))]);
    fixture
        .add_file(
            "wide",
            encode_parquet(&rows, create_small_page_properties()),
        )
        .await;
    let error = fixture.read_all().await.unwrap_err().to_string();
    assert!(
        error.contains("/wide") && error.contains("column id"),
        "{error}"
    );
}

/// Encodes one INT96 timestamp for each Julian day in `days`, at one microsecond past midnight.
fn encode_int96_file(days: &[u32], properties: WriterPropertiesBuilder) -> Vec<u8> {
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let properties = Arc::new(properties.build());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values: Vec<_> = days
        .iter()
        .map(|&day| Int96::from(vec![1000, 0, day]))
        .collect();
    column
        .typed::<Int96Type>()
        .write_batch(&values, None, None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn int96_supports_year_9999_and_rejects_old_legacy_timestamps() {
    let mut fixture = Fixture::new(create_schema([(
        "at",
        DataType::Timestamp(TimeUnit::Microsecond, None),
    )]));
    let days = [1_721_426, 5_373_484];
    fixture
        .add_file(
            "new",
            encode_int96_file(
                &days,
                create_properties_with_metadata("org.apache.spark.version", "4.1.4"),
            ),
        )
        .await;
    let expected = ["0001-01-01T00:00:00.000001", "9999-12-31T00:00:00.000001"];
    assert_eq!(format_rows(&[fixture.read_all().await.unwrap()]), expected);

    fixture
        .add_file(
            "old",
            encode_int96_file(
                &days,
                create_properties_with_metadata("org.apache.spark.legacyINT96", ""),
            ),
        )
        .await;
    let error = fixture.read_all().await.unwrap_err().to_string();
    assert!(
        error.contains("/old") && error.contains("legacy calendar"),
        "{error}"
    );
}

#[tokio::test]
async fn legacy_dates_are_rebased_in_values_and_statistics() {
    // Spark 2 writes 0001-01-01 as day -719,164.
    let rows = create_batch([("d", Arc::new(Date32Array::from(vec![-719_164; 3000])))]);
    for (key, value, expected) in [
        ("org.apache.spark.legacyDateTime", "", 3000),
        ("org.apache.spark.version", "2.4.8", 3000),
        ("writer.date.proleptic", "false", 3000),
        ("org.apache.spark.version", "10.0.0", 0),
    ] {
        let mut fixture = Fixture::new(rows.schema());
        fixture
            .add_file(
                "f",
                encode_parquet(&rows, create_properties_with_metadata(key, value)),
            )
            .await;
        let scan = fixture.plan_filtered_scan("d = DATE '0001-01-01'").await;
        assert_eq!(
            fixture.read_scan(&scan).await.unwrap().num_rows(),
            expected,
            "{key}"
        );
    }
}
