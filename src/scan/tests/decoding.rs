use arrow::array::*;
use arrow::compute::{cast, filter_record_batch, take};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterVersion};
use rand::prelude::*;

use super::*;
use crate::kernel::select::gather::decode_dictionary;

/// Generates a batch with the row index `id`, followed by one random column of each data type.
fn generate_batch(rng: &mut StdRng, row_count: usize) -> RecordBatch {
    use DataType::*;
    let list = DataType::new_list(Int32, true);
    let dictionary = Dictionary(Box::new(Int32), Box::new(Utf8));
    let zoned = Timestamp(TimeUnit::Microsecond, Some("+01:00".into()));
    let numeric_types = [
        Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64,
    ];
    let decimal_types = [
        Decimal128(7, 2),
        Decimal128(15, 2),
        Decimal128(30, 4),
        Decimal256(50, 1),
    ];
    let other_types = [
        Boolean, Date32, zoned, Utf8, Utf8View, BinaryView, list, dictionary,
    ];
    let mut fields = vec![Field::new("id", Int64, false)];
    let mut columns = vec![Arc::new(Int64Array::from_iter_values(0..row_count as i64)) as ArrayRef];
    for data_type in numeric_types
        .into_iter()
        .chain(decimal_types)
        .chain(other_types)
    {
        let distinct_count = *[1, 3, 200, 3000].choose(rng).unwrap();
        let values = generate_values(rng, &data_type, distinct_count);
        let null_probability = *[0.0, 0.0, 0.002, 0.05, 0.5, 1.0].choose(rng).unwrap();
        let change_probability = *[1.0, 0.3, 0.1, 0.02].choose(rng).unwrap();
        let mut row = None;
        let indices: UInt32Array = (0..row_count)
            .map(|i| {
                if i == 0 || rng.random_bool(change_probability) {
                    row = (!rng.random_bool(null_probability))
                        .then(|| rng.random_range(0..distinct_count));
                }
                row
            })
            .collect();
        let column = take(&values, &indices, None).unwrap();
        let nullable = column.null_count() > 0 || rng.random();
        fields.push(Field::new(
            format!("c{}", fields.len()),
            data_type,
            nullable,
        ));
        columns.push(column);
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap()
}

fn generate_values(rng: &mut StdRng, data_type: &DataType, count: u32) -> ArrayRef {
    use DataType::*;
    let source: ArrayRef = match data_type {
        Utf8 | Utf8View | BinaryView | Dictionary(..) => {
            let max_length = *[2, 8, 150].choose(rng).unwrap();
            let string = |i| {
                format!(
                    "{}{i}",
                    ["a", "é"][i as usize % 2].repeat(rng.random_range(0..max_length))
                )
            };
            Arc::new(StringArray::from_iter_values((0..count).map(string)))
        }
        List(_) => {
            let list = |i| Some((0..i as i32 % 4).map(Some).collect::<Vec<_>>());
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                (0..count).map(list),
            ))
        }
        _ => {
            let range = match data_type {
                Int8 => -128..128,
                UInt8 => 0..256,
                UInt16 => 0..65_536,
                UInt32 | UInt64 => 0..1 << 32,
                Boolean => 0..2,
                Int64 | Float64 | Timestamp(..) | Decimal128(30, _) => -(1 << 50)..1 << 50,
                _ => -30_000..30_000,
            };
            let values = (0..count).map(|_| rng.random_range(range.clone()));
            Arc::new(Int64Array::from_iter_values(values))
        }
    };
    cast(&source, data_type).unwrap()
}

fn generate_properties(rng: &mut StdRng) -> WriterPropertiesBuilder {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::SNAPPY,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::LZ4_RAW,
    ];
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    let statistics = [
        EnabledStatistics::Page,
        EnabledStatistics::Page,
        EnabledStatistics::None,
    ];
    let page_row_count = *[37, 500, 20_000].choose(rng).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(*codecs.choose(rng).unwrap())
        .set_writer_version(*versions.choose(rng).unwrap())
        .set_statistics_enabled(*statistics.choose(rng).unwrap())
        .set_offset_index_disabled(rng.random())
        .set_max_row_group_row_count(Some(rng.random_range(400..4000)))
        .set_data_page_row_count_limit(page_row_count)
        .set_write_batch_size(page_row_count.min(100))
        .set_dictionary_enabled(rng.random_bool(0.8))
        .set_dictionary_page_size_limit(*[600, 1 << 20].choose(rng).unwrap());
    match rng.random_bool(0.7) {
        true => properties.set_encoding(Encoding::PLAIN),
        false => properties,
    }
}

/// Concatenates `batches` in `id` order, and decodes the columns in `dictionary_columns`.
fn concat_sorted_by_id(
    batches: Vec<Vec<RecordBatch>>,
    schema: &SchemaRef,
    dictionary_columns: &[usize],
) -> RecordBatch {
    let decode_dictionaries = |batch: &RecordBatch| {
        let columns = batch.columns().iter().enumerate().map(|(i, column)| {
            column.to_data().validate_full().unwrap();
            if dictionary_columns.contains(&i) {
                decode_dictionary(column).unwrap()
            } else {
                Arc::clone(column)
            }
        });
        RecordBatch::try_new(Arc::clone(schema), columns.collect()).unwrap()
    };
    let mut batches: Vec<_> = batches.iter().flatten().map(decode_dictionaries).collect();
    batches.sort_by_key(|batch| batch.column(0).as_primitive::<Int64Type>().value(0));
    concat_batches(schema, &batches).unwrap()
}

#[tokio::test]
async fn random_files_match_parquet_crate_reader() {
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let batch_size = *[1, 7, 100, 1000, 8192].choose(rng).unwrap();
        let row_count = rng.random_range(1..(batch_size * 100).min(5000));
        let written = generate_batch(rng, row_count);
        let (schema, bytes) = (
            written.schema(),
            encode_parquet(&written, generate_properties(rng)),
        );
        let reference =
            ParquetRecordBatchReader::try_new(Bytes::from(bytes.clone()), row_count).unwrap();
        let reference: Vec<_> = reference.map(Result::unwrap).collect();
        let reference = concat_batches(&schema, &reference).unwrap();

        let config = SessionConfig::new().with_batch_size(batch_size);
        let mut fixture = Fixture::with_config(Arc::clone(&schema), rng.random(), config);
        fixture.add_file("f", bytes).await;
        let (low, high) = (
            rng.random_range(0..row_count),
            rng.random_range(0..row_count),
        );
        let predicates = [
            "true".to_owned(),
            format!("id >= {low} AND id % 5 = 0"),
            format!("id < {} OR id > {high}", low / 3),
            "c3 > 0 AND c19 LIKE 'a%'".to_owned(),
            "id % 3 = 0 AND id % 2 = 0 AND c3 % 4 <> 0 AND c4 % 3 <> 1".to_owned(),
            "c4 IS NULL OR c4 > 0".to_owned(),
            "c12 < 0 AND c2 < c3 AND c18 IS NOT NULL".to_owned(),
        ];
        for predicate in ["true", "id % 97 = 5", predicates.choose(rng).unwrap()] {
            let dictionary_columns: Vec<_> = (1..20).filter(|_| rng.random_bool(0.3)).collect();
            let scan = fixture.plan_filtered_scan(predicate).await;
            let filter_mask = datafusion::physical_expr::conjunction(scan.filters().to_vec());
            let filter_mask = filter_mask
                .evaluate(&reference)
                .unwrap()
                .into_array(row_count)
                .unwrap();
            let expected = filter_record_batch(&reference, filter_mask.as_boolean()).unwrap();

            let scan = scan.with_dictionaries(&dictionary_columns).unwrap();
            let batches = fixture.collect_partitions(&scan).await.unwrap();
            let sizes = 1..=batch_size;
            assert!(
                batches
                    .iter()
                    .flatten()
                    .all(|b| sizes.contains(&b.num_rows()))
            );
            let actual = concat_sorted_by_id(batches, &schema, &dictionary_columns);
            for (i, field) in schema.fields().iter().enumerate() {
                let is_equal = actual.column(i) == expected.column(i);
                assert!(is_equal, "seed {seed}, where {predicate}: {field}");
            }
        }
    }
}

#[tokio::test]
async fn selected_rows_of_large_dictionaries_match_the_written_rows() {
    use DataType::*;
    let (rng, row_count) = (&mut StdRng::seed_from_u64(1), 30_000);
    let mut columns = vec![(
        "id",
        Arc::new(Int64Array::from_iter_values(0..row_count)) as ArrayRef,
    )];
    for (name, data_type) in [
        ("a", Int16),
        ("b", Decimal128(7, 2)),
        ("c", Float64),
        ("d", Decimal128(30, 4)),
        ("e", Utf8View),
    ] {
        let values = generate_values(rng, &data_type, 6000);
        let indices: UInt32Array = (0..row_count)
            .map(|_| rng.random_bool(0.95).then(|| rng.random_range(0..6000)))
            .collect();
        columns.push((name, take(&values, &indices, None).unwrap()));
    }
    let written = RecordBatch::try_from_iter(columns).unwrap();
    let schema = written.schema();
    let mut fixture = Fixture::new(Arc::clone(&schema));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_data_page_row_count_limit(3000);
    fixture
        .add_file("f", encode_parquet(&written, properties))
        .await;
    // With a dense suffix, a dictionary is first read in place and then decoded.
    for (divisor, suffix_start) in [
        (5, row_count),
        (100, row_count),
        (7001, row_count),
        (100, 20_000),
    ] {
        let predicate = format!("id % {divisor} = 0 OR id >= {suffix_start}");
        let scan = fixture.plan_filtered_scan(&predicate).await;
        let scan = scan.with_dictionaries(&[2]).unwrap();
        let batches = fixture.collect_partitions(&scan).await.unwrap();
        let mask: BooleanArray = (0..row_count)
            .map(|id| Some(id % divisor == 0 || id >= suffix_start))
            .collect();
        let expected = filter_record_batch(&written, &mask).unwrap();
        assert!(
            concat_sorted_by_id(batches, &schema, &[2]) == expected,
            "where {predicate}"
        );
    }
}

#[tokio::test]
async fn corrupt_files_return_valid_arrays_or_errors_with_path() {
    let mut error_count = 0;
    for seed in 0..12 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let written = generate_batch(rng, 300);
        let written = written.project(&[0, 3, 4, 12, 13, 18, 19]).unwrap();
        let codec = [Compression::UNCOMPRESSED, Compression::SNAPPY][seed as usize % 2];
        let valid_bytes = encode_parquet(&written, generate_properties(rng).set_compression(codec));
        let mut fixture =
            Fixture::with_config(written.schema(), rng.random(), SessionConfig::new());
        for attempt in 0..40 {
            let mut bytes = valid_bytes.clone();
            for _ in 0..3 {
                *bytes.choose_mut(rng).unwrap() = rng.random();
            }
            fixture.table.files.clear();
            fixture.add_file(&format!("damaged-{attempt}"), bytes).await;
            let predicate = ["id % 3 = 0", "id % 100 = 7"][attempt % 2];
            // Planning fails if the footer is corrupt.
            if fixture.plan_scan().await.is_ok()
                && let scan = fixture.plan_filtered_scan(predicate).await
                && let Ok(batches) = fixture.collect_partitions(&scan).await
            {
                let columns = batches.iter().flatten().flat_map(RecordBatch::columns);
                columns.for_each(|column| column.to_data().validate_full().unwrap());
            }
            match fixture.read_all().await {
                Ok(batch) => {
                    (batch.columns().iter()).for_each(|c| c.to_data().validate_full().unwrap())
                }
                Err(error) => {
                    assert!(error.to_string().contains("/damaged-"), "{error}");
                    error_count += 1;
                }
            }
        }
    }
    assert!(
        error_count > 100,
        "expected more than 100 corruption errors, got {error_count}"
    );
}

#[tokio::test]
async fn truncated_file_error_has_path_and_empty_file_has_no_rows() {
    let written = create_batch([("k", Arc::new(Int64Array::from_iter_values(0..100)))]);
    let bytes = encode_parquet(&written, create_small_page_properties());
    let mut fixture = Fixture::new(written.schema());
    fixture.add_file("empty", Vec::new()).await;
    assert_eq!(fixture.read_all().await.unwrap().num_rows(), 0);
    for length in [3, bytes.len() / 2, bytes.len() - 1] {
        fixture.add_file("cut", bytes[..length].to_vec()).await;
        let error = fixture.read_all().await.unwrap_err().to_string();
        let path = fixture.directory().join("cut");
        assert!(error.contains(path.to_str().unwrap()), "{error}");
    }
}

#[tokio::test]
async fn partitions_are_balanced_and_read_each_row_once() {
    let row_count = 100_000;
    let written = create_batch([("id", Arc::new(Int64Array::from_iter_values(0..row_count)))]);
    for (partition_count, row_group_size) in [(1, 9000), (2, 100_000), (3, 7000), (6, 40_000)] {
        let config = SessionConfig::new().with_target_partitions(partition_count);
        let mut fixture = Fixture::with_config(written.schema(), false, config);
        for (name, offset, len) in [("a", 0, 70_000), ("b", 70_000, 10), ("c", 70_010, 29_990)] {
            let properties =
                create_small_page_properties().set_max_row_group_row_count(Some(row_group_size));
            let properties = properties.set_dictionary_enabled(false);
            fixture
                .add_file(
                    name,
                    encode_parquet(&written.slice(offset, len), properties),
                )
                .await;
        }
        let batches = fixture
            .collect_partitions(&fixture.plan_scan().await.unwrap())
            .await
            .unwrap();
        assert_eq!(batches.len(), partition_count);
        for partition in &batches {
            let partition_row_count: usize = partition.iter().map(RecordBatch::num_rows).sum();
            assert!(
                partition_row_count.abs_diff(row_count as usize / partition_count) < 3000,
                "{partition_row_count}"
            );
        }
        assert_eq!(
            concat_sorted_by_id(batches, &written.schema(), &[]),
            written
        );
    }
}

#[tokio::test]
async fn batches_of_one_chunk_share_their_dictionary() {
    let create_column = |distinct_count: i64| {
        Arc::new(Int64Array::from_iter_values(
            (0..30_000).map(|i| i * 7 % distinct_count),
        ))
    };
    let written = create_batch([("few", create_column(100)), ("many", create_column(29_999))]);
    let mut fixture = Fixture::new(written.schema());
    fixture
        .add_file("f", encode_parquet(&written, WriterProperties::builder()))
        .await;
    let scan = fixture.plan_scan().await.unwrap();
    assert!(scan.is_dictionary_encoded(0) && !scan.is_dictionary_encoded(1));

    let batches = fixture
        .collect_partitions(&scan.with_dictionaries(&[0]).unwrap())
        .await
        .unwrap();
    let get_dictionary =
        |batch: &RecordBatch| Arc::clone(batch.column(0).as_any_dictionary().values());
    let (first, second) = (
        get_dictionary(&batches[0][0]),
        get_dictionary(&batches[0][1]),
    );
    assert!(Arc::ptr_eq(&first, &second) && first.len() == 100);
}
