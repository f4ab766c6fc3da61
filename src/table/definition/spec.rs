//! Converts the public [`Format`], which names both a file format and a bucket hash, into the two
//! private specifications that all other code uses.

use datafusion::common::Result;

use super::properties::BUCKETING_VERSION;
use super::{Column, Format, TableDefinition};
use crate::bucket::{BucketHash, Bucketing, KeyType};
use crate::format::FileFormatSpec;
use crate::format::json::JsonFormat;
use crate::format::orc::OrcFormat;
use crate::format::parquet::{ParquetDialect, ParquetFormat};
use crate::format::text::RawTextFormat;
use crate::scan::Layout;

const TRUST_LAYOUT: &str = "mapjoin.trust.layout";

/// The declared bucketing of a table.
#[derive(Clone, Debug)]
pub struct BucketSpec {
    pub bucket_count: u32,
    /// The bucket columns, as table schema indices.
    pub columns: Vec<usize>,
    pub key_types: Vec<KeyType>,
    /// `None` if the hash must be inferred from the data.
    pub declared_hash: Option<BucketHash>,
    /// Whether the user guarantees that the files satisfy the bucketing.
    pub is_trusted: bool,
}

impl BucketSpec {
    /// Returns a key type for which `bucket_hash` is not stable, if there is one.
    pub fn find_unstable_key(&self, bucket_hash: BucketHash) -> Option<KeyType> {
        let mut key_types = self.key_types.iter().copied();
        key_types.find(|&key_type| !bucket_hash.is_stable_for(key_type))
    }

    pub fn supports_hash(&self, bucket_hash: BucketHash) -> bool {
        self.find_unstable_key(bucket_hash).is_none()
    }

    pub fn to_layout(&self, bucket_hash: BucketHash) -> Layout {
        Layout {
            bucketing: Bucketing {
                bucket_hash,
                bucket_count: self.bucket_count,
                key_types: self.key_types.clone(),
            },
            columns: self.columns.clone(),
            trusted: self.is_trusted,
        }
    }
}

impl TableDefinition {
    /// Whether the table follows Spark's conventions for buckets and overwrites, instead of Hive's.
    pub(crate) fn is_spark_table(&self) -> bool {
        self.format.get_provider().is_some()
    }

    /// Returns the file format, with its options validated.
    pub(crate) fn to_format_spec(&self) -> Result<FileFormatSpec> {
        let by_position = self.get_bool_property("parquet.column.index.access")?;
        Ok(match &self.format {
            Format::SparkParquet | Format::HiveParquet => FileFormatSpec::Parquet(ParquetFormat {
                dialect: match by_position {
                    true => ParquetDialect::HiveByPosition,
                    false => ParquetDialect::Hive,
                },
                has_fixed_decimals: !self.is_spark_table(),
            }),
            Format::SparkOrc | Format::HiveOrc => {
                let get_codec = |key| self.get_property::<String>(key, "a codec");
                FileFormatSpec::Orc(OrcFormat {
                    is_by_position: self.get_bool_property("orc.force.positional.evolution")?,
                    codec_name: get_codec("compression")?.or(get_codec("orc.compress")?),
                })
            }
            Format::SparkCsv => FileFormatSpec::Csv(self.build_spark_csv_format()?),
            Format::HiveCsv => FileFormatSpec::Csv(self.build_open_csv_format()?),
            Format::SparkJson | Format::HiveJson => FileFormatSpec::Json(JsonFormat {
                options: self.build_line_options()?,
            }),
            Format::SparkText => FileFormatSpec::RawText(RawTextFormat {
                options: self.build_line_options()?,
            }),
            Format::Text {
                delimiter,
                escape,
                null,
            } => FileFormatSpec::Text(self.build_text_format(*delimiter, *escape, null)?),
        })
    }

    /// Returns the bucketing, or `None` if the table is not bucketed.
    pub(crate) fn to_bucket_spec(&self) -> Result<Option<BucketSpec>> {
        let is_trusted = self.get_bool_property(TRUST_LAYOUT)?;
        let declared_hash = self.get_declared_hash()?;
        let find_key = |name: &String| {
            let index = Column::find_index(&self.columns, name)?;
            Some((index, self.columns[index].column_type.key_type()?))
        };
        Ok(self.buckets.as_ref().map(|buckets| {
            let (columns, key_types) = buckets.columns.iter().filter_map(find_key).unzip();
            BucketSpec {
                bucket_count: buckets.count,
                columns,
                key_types,
                declared_hash,
                is_trusted,
            }
        }))
    }

    /// Returns the clauses that declare this table's files with `bucket_hash`.
    pub(crate) fn format_hash_clauses(&self, bucket_hash: BucketHash) -> String {
        let (provider, stored_as) = match self.format {
            Format::SparkParquet | Format::HiveParquet => ("parquet", "STORED AS PARQUET and "),
            Format::SparkOrc | Format::HiveOrc => ("orc", "STORED AS ORC and "),
            Format::SparkCsv => ("csv", "OpenCSVSerde and "),
            Format::SparkJson => ("json", "JsonSerDe and "),
            Format::SparkText => ("text", "STORED AS TEXTFILE and "),
            Format::HiveJson => ("json", ""),
            Format::HiveCsv | Format::Text { .. } => ("csv", ""),
        };
        let version = match bucket_hash {
            BucketHash::Spark => return format!("USING {provider}"),
            BucketHash::HiveV1 => 1,
            BucketHash::HiveV2 => 2,
        };
        format!("{stored_as}TBLPROPERTIES ('{BUCKETING_VERSION}'='{version}')")
    }
}
