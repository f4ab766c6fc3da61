use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use rand::prelude::*;

use super::BucketHash::*;
use super::KeyType::*;
use super::{BucketHash, Bucketing, KeyType, hash};

fn create_bucketing(
    bucket_hash: BucketHash,
    bucket_count: u32,
    key_types: &[KeyType],
) -> Bucketing {
    Bucketing {
        bucket_hash,
        bucket_count,
        key_types: key_types.to_vec(),
    }
}

fn parse_key_type(name: &str) -> KeyType {
    match name.split(':').collect_vec()[..] {
        ["decimal", precision, scale] => Decimal {
            precision: precision.parse().unwrap(),
            scale: scale.parse().unwrap(),
        },
        ["char", ref length @ ..] => Char {
            length: length.first().map_or(1, |length| length.parse().unwrap()),
        },
        ref parts => serde_json::from_value(parts[0].into()).unwrap(),
    }
}

fn parse_value(key_type: KeyType, text: &str) -> ArrayRef {
    let hex = text.trim_start_matches("0x");
    let parse_bits = || u64::from_str_radix(hex, 16).unwrap();
    let parse_byte = |offset| u8::from_str_radix(&hex[offset..offset + 2], 16).unwrap();
    let scalar = match key_type {
        _ if text == "null" => ScalarValue::Null,
        Boolean => (text == "true").into(),
        Float => f32::from_bits(parse_bits() as u32).into(),
        Double => f64::from_bits(parse_bits()).into(),
        String | Varchar | Char { .. } | Binary => {
            ScalarValue::Binary(Some((0..hex.len()).step_by(2).map(parse_byte).collect()))
        }
        Decimal { precision, scale } => {
            ScalarValue::Decimal128(text.parse().ok(), precision, scale)
        }
        Date => ScalarValue::Date32(text.parse().ok()),
        _ => ScalarValue::Int64(text.parse().ok()),
    };
    cast(&scalar.to_array().unwrap(), &key_type.data_type()).unwrap()
}

#[test]
#[ignore = "needs the shared golden vectors"]
fn hashes_match_shared_golden_vectors() {
    let shared_directory = std::env::var_os("MAPJOIN_SHARED").map_or_else(
        || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../shared"),
        PathBuf::from,
    );
    for (bucket_hash, file) in [(Spark, "spark"), (HiveV1, "hive-v1"), (HiveV2, "hive-v2")] {
        let path = shared_directory.join(format!("bucketing/vectors/{file}.csv"));
        let vectors = std::fs::read_to_string(path).unwrap();
        assert!(vectors.lines().count() > 100);
        for line in vectors.lines().skip(1) {
            let (types, values, hash, bucket_of_7, bucket_of_16, _) =
                line.split(',').collect_tuple().unwrap();
            let types = types.split('|').map(parse_key_type).collect_vec();
            let keys = types.iter().zip(values.split('|'));
            let keys = keys
                .map(|(&key, text)| parse_value(key, text))
                .collect_vec();
            let actual = hash::hash_rows(bucket_hash, &types, &keys).unwrap()[0] as i32;
            assert_eq!(actual.to_string(), hash, "{bucket_hash}: {line}");
            for (bucket_count, bucket) in [(7, bucket_of_7), (16, bucket_of_16)] {
                let actual = create_bucketing(bucket_hash, bucket_count, &types)
                    .assign_buckets(&keys)
                    .unwrap()[0];
                assert_eq!(actual.to_string(), bucket, "{bucket_hash}: {line}");
            }
        }
    }
}

#[test]
fn reciprocal_modulo_matches_division() {
    let mut rng = StdRng::seed_from_u64(1);
    let edges = [0, 1, i32::MAX as u32, i32::MIN as u32, u32::MAX];
    let hashes = (0..500).map(|_| rng.random()).chain(edges).collect_vec();
    for bucket_count in (1..200).chain([4095, 4097, 65_537, Bucketing::MAX_BUCKET_COUNT]) {
        let (mut spark, mut hive) = (hashes.clone(), hashes.clone());
        hash::reduce_to_buckets(Spark, bucket_count, &mut spark);
        hash::reduce_to_buckets(HiveV1, bucket_count, &mut hive);
        for (row, &hash) in hashes.iter().enumerate() {
            assert_eq!(
                spark[row],
                (hash as i32).rem_euclid(bucket_count as i32) as u32
            );
            assert_eq!(hive[row], (hash & 0x7fff_ffff) % bucket_count);
        }
    }
}

#[test]
fn column_buckets_match_per_row_buckets_in_any_encoding() {
    let mut rng = StdRng::seed_from_u64(2);
    let numbers = (0..300).map(|_| rng.random_bool(0.8).then(|| rng.random()));
    let numbers = numbers.collect::<Int64Array>().slice(3, 290);
    let strings: StringArray = numbers.iter().rev().map(|n| Some(n?.to_string())).collect();
    let keys: [ArrayRef; 2] = [Arc::new(strings), Arc::new(numbers)];
    let dictionary = DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into());
    let encoded = [cast(&keys[0], &dictionary).unwrap(), keys[1].clone()];
    for bucket_hash in [Spark, HiveV1, HiveV2] {
        let table_bucketing = create_bucketing(bucket_hash, 97, &[String, BigInt]);
        let row = |row| {
            table_bucketing
                .assign_buckets(&keys.each_ref().map(|key| key.slice(row, 1)))
                .unwrap()
        };
        let expected = (0..keys[0].len()).flat_map(row).collect_vec();
        assert_eq!(table_bucketing.assign_buckets(&keys).unwrap(), expected);
        assert_eq!(table_bucketing.assign_buckets(&encoded).unwrap(), expected);
    }
}

#[test]
fn alignment_returns_group_count_or_mismatch_reason() {
    let decimal = |precision, scale| Decimal { precision, scale };
    let format_alignment = |bucket_hash, (m, a), (n, b)| {
        let aligned = create_bucketing(bucket_hash, m, &[a])
            .count_aligned_groups(&create_bucketing(bucket_hash, n, &[b]));
        aligned.map_or_else(
            |reason| reason.to_string(),
            |group_count| group_count.to_string(),
        )
    };
    for (bucket_hash, left, right, expected) in [
        (Spark, (4, Int), (6, SmallInt), "2"),
        (Spark, (1, Int), (8, Int), "1"),
        (
            Spark,
            (4, Int),
            (7, Int),
            "4 and 7 buckets have no common divisor",
        ),
        (
            Spark,
            (4, Int),
            (4, BigInt),
            "INT and BIGINT hash differently",
        ),
        (Spark, (4, decimal(9, 2)), (8, decimal(18, 2)), "4"),
        (
            Spark,
            (4, decimal(9, 2)),
            (4, decimal(19, 2)),
            "DECIMAL(9,2) and DECIMAL(19,2) hash differently",
        ),
        (HiveV1, (4, decimal(9, 2)), (4, decimal(30, 5)), "4"),
        (
            HiveV1,
            (4, String),
            (4, Varchar),
            "STRING and VARCHAR hash differently",
        ),
        (HiveV2, (4, String), (4, Varchar), "4"),
        (
            HiveV2,
            (4, SmallInt),
            (4, Int),
            "SMALLINT and INT hash differently",
        ),
        (
            HiveV2,
            (4, Double),
            (4, Double),
            "Hive's version 2 hash puts 0.0 and -0.0 apart",
        ),
    ] {
        assert_eq!(format_alignment(bucket_hash, left, right), expected);
    }
    assert!(
        create_bucketing(Spark, 4, &[Int])
            .count_aligned_groups(&create_bucketing(HiveV2, 4, &[Int]))
            .is_err()
    );
}
