//! Parses and formats the bucket ID in data file names.

/// Parses the bucket ID from a file `name` written by Spark, Hive, Trino or Presto.
///
/// The formats must be tried in this order: Presto's date prefix would parse as Hive's leading
/// bucket ID, and Hive's attempt number as Spark's trailing bucket ID.
pub fn parse_bucket_id(name: &str) -> Option<u32> {
    let parse_presto = || parse_leading_number(name.split_once("_bucket-")?.1, &['-', '_', '.']);
    let parse_hive =
        || parse_leading_number(name.strip_prefix("bucket_").unwrap_or(name), &['_', '.']);
    let parse_spark = || {
        let mut underscores = name.rmatch_indices('_');
        underscores.find_map(|(offset, _)| parse_leading_number(&name[offset + 1..], &['.']))
    };
    parse_presto().or_else(parse_hive).or_else(parse_spark)
}

/// Formats a file name from which Spark, Hive and Trino all parse `bucket`. `unique_id` must not
/// contain a dot.
pub fn format_file_name(bucket: u32, unique_id: &str, extension: &str) -> String {
    format!("{bucket:06}_0_{unique_id}_{bucket:05}{extension}")
}

/// Parses `text` up to the first of `terminators`. Returns `None` unless that prefix is all digits.
fn parse_leading_number(text: &str, terminators: &[char]) -> Option<u32> {
    let digits = text.split(terminators).next()?;
    let is_all_digits = digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_all_digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_bucket_id_from_each_writer_format() {
        for name in [
            "part-00000-0a1b2c3d-0000-4000-8000-000000000007_00003.c000.snappy.parquet",
            "00003_0_part-00000-0a1b2c3d_00003.c000",
            "000003_0",
            "000003_1.gz",
            "000003_0_copy_1",
            "000003_0_copy_0a1b2c3d",
            "bucket_00003",
            "bucket_00003_1",
            "000003_0_0a1b2c3d-4000_20240101_120000_00007_abcde",
            "20240101_120000_00007_abcde_bucket-00003",
            "20240101_120000_00007_abcde_bucket-00003.gz",
            &format_file_name(3, "12345678", ".parquet"),
        ] {
            assert_eq!(parse_bucket_id(name), Some(3), "{name}");
        }
        for name in [
            "part-00000-0a1b.c000.snappy.parquet",
            "data.parquet",
            "a_+3.txt",
            "",
        ] {
            assert_eq!(parse_bucket_id(name), None, "{name}");
        }
    }
}
