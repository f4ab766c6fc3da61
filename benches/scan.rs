//! Compares `TableScanExec` with DataFusion's Parquet scan and the `parquet` crate's reader, on one
//! thread.

use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use datafusion::prelude::*;
use datafusion_mapjoin::prelude::*;
use futures::TryStreamExt;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;
use rand::prelude::*;
use tokio::runtime::{Builder, Runtime};

const ROW_COUNT: usize = 1 << 21;

const COLUMNS: &str = "dict_encoded BIGINT, plain BIGINT, sorted BIGINT, nullable BIGINT, \
                       price DECIMAL(15, 2), label STRING, email STRING";

/// Queries whose filters select about 2% of the rows.
const FILTER_QUERIES: [(&str, &str); 3] = [
    (
        "filter_on_dictionary",
        "SELECT plain, label FROM t WHERE dict_encoded < 20",
    ),
    (
        "like_on_dictionary",
        "SELECT price FROM t WHERE label LIKE '%00'",
    ),
    (
        "pages_pruned",
        "SELECT email FROM t WHERE sorted BETWEEN 1e9::BIGINT AND 1.04e9::BIGINT",
    ),
];

fn generate_batch() -> RecordBatch {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut generate_numbers =
        |upper_bound: i64| Vec::from_iter((0..ROW_COUNT).map(|_| rng.random_range(0..upper_bound)));
    let to_int_array = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let to_string_array = |prefix: &str, values: Vec<i64>| {
        let values = values.iter().map(|value| format!("{prefix}{value:07}"));
        Arc::new(StringArray::from_iter_values(values)) as ArrayRef
    };
    let mut sorted = generate_numbers(1 << 31);
    sorted.sort_unstable();
    let nullable = generate_numbers(1000)
        .into_iter()
        .map(|v| (v % 10 > 0).then_some(v));
    let prices =
        Decimal128Array::from_iter_values(generate_numbers(5000).into_iter().map(i128::from));
    RecordBatch::try_from_iter([
        ("dict_encoded", to_int_array(generate_numbers(1000))),
        ("plain", to_int_array(generate_numbers(i64::MAX))),
        ("sorted", to_int_array(sorted)),
        ("nullable", Arc::new(Int64Array::from_iter(nullable))),
        (
            "price",
            Arc::new(prices.with_precision_and_scale(15, 2).unwrap()),
        ),
        ("label", to_string_array("label ", generate_numbers(5000))),
        (
            "email",
            to_string_array("someone@example.com/", generate_numbers(10_000_000)),
        ),
    ])
    .unwrap()
}

fn write_parquet_file(path: &Path, batch: &RecordBatch, codec: Compression) {
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_encoding(Encoding::PLAIN);
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

fn count_query_rows(runtime: &Runtime, context: &SessionContext, sql: &str) -> usize {
    let count_rows = async {
        let batches = context.sql(sql).await?.execute_stream().await?;
        let add_row_count =
            |row_count, batch: RecordBatch| async move { Ok(row_count + batch.num_rows()) };
        batches.try_fold(0, add_row_count).await
    };
    runtime.block_on(count_rows).unwrap()
}

fn read_with_parquet_reader(path: &Path, column_index: usize) {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let projection = ProjectionMask::roots(builder.parquet_schema(), [column_index]);
    let reader = builder.with_projection(projection).with_batch_size(8192);
    for batch in reader.build().unwrap() {
        black_box(batch.unwrap());
    }
}

fn bench_scans(criterion: &mut Criterion) {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let batch = generate_batch();
    let zstd = Compression::ZSTD(Default::default());
    for (codec_name, codec) in [("snappy", Compression::SNAPPY), ("zstd", zstd)] {
        let temp_directory = tempfile::tempdir().unwrap();
        let (location, path) = (
            temp_directory.path().to_str().unwrap(),
            temp_directory.path().join("t.parquet"),
        );
        write_parquet_file(&path, &batch, codec);

        let create_context =
            || SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        let (mapjoin_context, builtin_context) =
            (create_context().with_mapjoin(), create_context());
        let declaration = format!("CREATE TABLE t ({COLUMNS}) USING parquet LOCATION '{location}'");
        runtime
            .block_on(mapjoin_context.hiveql(&declaration))
            .unwrap();
        let register =
            builtin_context.register_parquet("t", location, ParquetReadOptions::default());
        runtime.block_on(register).unwrap();

        let columns = batch.schema_ref().fields().iter().enumerate();
        let full_scans = columns.map(|(i, f)| {
            (
                f.name().as_str(),
                format!("SELECT {} FROM t", f.name()),
                Some(i),
            )
        });
        let filtered_scans = FILTER_QUERIES.map(|(name, sql)| (name, sql.to_owned(), None));
        for (name, sql, column_index) in full_scans.chain(filtered_scans) {
            assert_eq!(
                count_query_rows(&runtime, &mapjoin_context, &sql),
                count_query_rows(&runtime, &builtin_context, &sql)
            );
            let mut group = criterion.benchmark_group(format!("scan/{codec_name}/{name}"));
            group
                .throughput(Throughput::Elements(ROW_COUNT as u64))
                .sample_size(10);
            group.bench_function("mapjoin", |b| {
                b.iter(|| count_query_rows(&runtime, &mapjoin_context, &sql))
            });
            group.bench_function("builtin", |b| {
                b.iter(|| count_query_rows(&runtime, &builtin_context, &sql))
            });
            if let Some(column_index) = column_index {
                group.bench_function("reader", |b| {
                    b.iter(|| read_with_parquet_reader(&path, column_index))
                });
            }
            group.finish();
        }
    }
}

criterion_group!(benches, bench_scans);
criterion_main!(benches);
