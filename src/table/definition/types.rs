//! The column types that Hive and Spark declare.

use std::fmt;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::bucket::KeyType;
use crate::common::fields::CHAR_LENGTH_KEY;

/// A column's declared type. It is more specific than the Arrow type: `VARCHAR` and `STRING` map to
/// the same Arrow type, but Hive's version 1 hash differs between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    /// `BOOLEAN`.
    Boolean,
    /// `TINYINT`: 8 bits.
    TinyInt,
    /// `SMALLINT`: 16 bits.
    SmallInt,
    /// `INT`: 32 bits.
    Int,
    /// `BIGINT`: 64 bits.
    BigInt,
    /// `FLOAT`: 32 bits.
    Float,
    /// `DOUBLE`: 64 bits.
    Double,
    /// `DECIMAL(precision, scale)`.
    Decimal(u8, i8),
    /// `STRING`.
    String,
    /// `VARCHAR(n)`: at most `n` characters.
    Varchar(u32),
    /// `CHAR(n)`: at most `n` characters. Trailing spaces are padding, and are trimmed on read.
    Char(u32),
    /// `BINARY`.
    Binary,
    /// `DATE`.
    Date,
    /// `TIMESTAMP`: microseconds, written as UTC.
    Timestamp,
    /// Spark's `TIMESTAMP_NTZ`: microseconds, without a time zone.
    #[serde(rename = "timestamp_ntz")]
    TimestampNtz,
    /// `ARRAY<element>`.
    Array(Box<ColumnType>),
    /// `MAP<key, value>`.
    Map(Box<ColumnType>, Box<ColumnType>),
    /// `STRUCT<name: type, ...>`.
    Struct(Vec<(String, ColumnType)>),
}

impl ColumnType {
    /// Returns the narrowest type that can represent every value of `data_type`.
    ///
    /// # Errors
    /// Fails if Hive has no corresponding type, as for times of day and intervals.
    pub fn from_arrow(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        let convert_field = |field: &Field| Self::from_arrow(field.data_type());
        Ok(match data_type {
            Boolean => Self::Boolean,
            Int8 => Self::TinyInt,
            Int16 | UInt8 => Self::SmallInt,
            Int32 | UInt16 => Self::Int,
            Int64 | UInt32 => Self::BigInt,
            UInt64 => Self::Decimal(20, 0),
            Float16 | Float32 => Self::Float,
            Float64 => Self::Double,
            Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) => Self::Decimal(*p, *s),
            Null | Utf8 | LargeUtf8 | Utf8View => Self::String,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 | Date64 => Self::Date,
            Timestamp(..) => Self::Timestamp,
            Dictionary(_, values) => Self::from_arrow(values)?,
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                Self::Array(convert_field(item)?.into())
            }
            Struct(fields) => {
                let fields = fields
                    .iter()
                    .map(|f| Ok((f.name().clone(), convert_field(f)?)));
                Self::Struct(fields.collect::<Result<_>>()?)
            }
            Map(entries, _) => match entries.data_type() {
                Struct(pair) if pair.len() == 2 => Self::Map(
                    convert_field(&pair[0])?.into(),
                    convert_field(&pair[1])?.into(),
                ),
                _ => return plan_err!("{data_type} is not a map of keys to values"),
            },
            _ => {
                return plan_err!(
                    "Hive and Spark have no equivalent of {data_type}. Cast the column to a supported type"
                );
            }
        })
    }

    /// Returns the Arrow type of this column in queries.
    pub fn data_type(&self) -> DataType {
        self.to_arrow_type(false)
    }

    /// Returns the Arrow type that the writer uses. It maps to the Parquet type that Spark expects
    /// and, unlike a view type, does not retain the buffers of other rows.
    pub(crate) fn stored_type(&self) -> DataType {
        self.to_arrow_type(true)
    }

    /// Returns a nullable field of this type. Unless `for_storage` is set, a `CHAR` field has its
    /// length in its metadata.
    pub(super) fn to_field(&self, name: &str, for_storage: bool) -> Field {
        let field = Field::new(name, self.to_arrow_type(for_storage), true);
        match self {
            Self::Char(length) if !for_storage => {
                field.with_metadata([(CHAR_LENGTH_KEY.into(), length.to_string())].into())
            }
            _ => field,
        }
    }

    /// Returns this type with every `CHAR` replaced by `STRING`, so that values are read with their
    /// padding.
    pub(crate) fn without_char(&self) -> Self {
        let convert_boxed = |element_type: &Self| Box::new(element_type.without_char());
        match self {
            Self::Char(_) => Self::String,
            Self::Array(element) => Self::Array(convert_boxed(element)),
            Self::Map(key, value) => Self::Map(convert_boxed(key), convert_boxed(value)),
            Self::Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .map(|(name, field)| (name.clone(), field.without_char()))
                    .collect(),
            ),
            other => other.clone(),
        }
    }

    pub(super) fn contains_timestamp_ntz(&self) -> bool {
        match self {
            Self::Array(element) => element.contains_timestamp_ntz(),
            Self::Map(key, value) => key.contains_timestamp_ntz() || value.contains_timestamp_ntz(),
            Self::Struct(fields) => fields
                .iter()
                .any(|(_, field)| field.contains_timestamp_ntz()),
            other => *other == Self::TimestampNtz,
        }
    }

    fn to_arrow_type(&self, for_storage: bool) -> DataType {
        let make_field = |name: &str, column_type: &Self| column_type.to_field(name, for_storage);
        match self {
            Self::Timestamp if for_storage => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
            }
            Self::String | Self::Varchar(_) | Self::Char(_) if for_storage => DataType::LargeUtf8,
            Self::Binary if for_storage => DataType::LargeBinary,
            Self::Array(element) => DataType::List(make_field("element", element).into()),
            Self::Map(key, value) => {
                let pair = vec![
                    make_field("key", key).with_nullable(false),
                    make_field("value", value),
                ];
                DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
            }
            Self::Struct(fields) => DataType::Struct(Fields::from_iter(
                fields
                    .iter()
                    .map(|(n, column_type)| make_field(n, column_type)),
            )),
            primitive => primitive
                .key_type()
                .map_or(DataType::Null, KeyType::data_type),
        }
    }

    /// Returns the type used for bucket hashing, or `None` for nested types, which cannot be bucket
    /// columns.
    pub(crate) fn key_type(&self) -> Option<KeyType> {
        Some(match *self {
            Self::Boolean => KeyType::Boolean,
            Self::TinyInt => KeyType::TinyInt,
            Self::SmallInt => KeyType::SmallInt,
            Self::Int => KeyType::Int,
            Self::BigInt => KeyType::BigInt,
            Self::Float => KeyType::Float,
            Self::Double => KeyType::Double,
            Self::Decimal(precision, scale) => KeyType::Decimal { precision, scale },
            Self::String => KeyType::String,
            Self::Varchar(_) => KeyType::Varchar,
            Self::Char(length) => KeyType::Char { length },
            Self::Binary => KeyType::Binary,
            Self::Date => KeyType::Date,
            Self::Timestamp | Self::TimestampNtz => KeyType::Timestamp,
            Self::Array(_) | Self::Map(..) | Self::Struct(_) => return None,
        })
    }

    /// Whether Hive and Spark accept the type's parameters.
    pub(crate) fn is_valid(&self) -> bool {
        match self {
            Self::Decimal(precision, scale) => {
                (1..=38).contains(precision) && (0..=*precision as i8).contains(scale)
            }
            Self::Varchar(length) => (1..=65_535).contains(length),
            Self::Char(length) => (1..=255).contains(length),
            Self::Array(element) => element.is_valid(),
            Self::Map(key, value) => key.is_valid() && value.is_valid(),
            Self::Struct(fields) => !fields.is_empty() && fields.iter().all(|f| f.1.is_valid()),
            _ => true,
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Varchar(length) => write!(f, "VARCHAR({length})"),
            Self::TimestampNtz => f.write_str("TIMESTAMP_NTZ"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Struct(fields) => {
                let format_field = |(name, column_type): &(String, Self)| {
                    format!("`{}`: {column_type}", name.replace('`', "``"))
                };
                write!(f, "STRUCT<{}>", fields.iter().map(format_field).join(", "))
            }
            primitive => primitive.key_type().map_or(Ok(()), |key| key.fmt(f)),
        }
    }
}
