//! The JSON form of a table definition in version 1 of the stored format, for `#[serde(with)]`.
//!
//! Field and variant names are part of the format and must not change.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::bucket::BucketHash;
use crate::table::definition::{Buckets, Column, ColumnType, Format, SortKey, TableDefinition};

/// A type that is stored as [`Self::Json`].
pub trait Stored {
    type Json: Serialize + DeserializeOwned;

    fn into_json(self) -> Self::Json;

    fn from_json(json: Self::Json) -> Self;
}

pub fn serialize<T: Stored + Clone, S: Serializer>(
    value: &T,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    value.clone().into_json().serialize(serializer)
}

pub fn deserialize<'de, T: Stored, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Json::deserialize(deserializer).map(T::from_json)
}

#[derive(Serialize, Deserialize)]
pub struct DefinitionJson {
    format: FormatJson,
    columns: Vec<ColumnJson>,
    partitioned_by: Vec<String>,
    buckets: Option<BucketsJson>,
    sorted_by: Vec<SortKeyJson>,
    location: Option<String>,
    properties: BTreeMap<String, String>,
    comment: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FormatJson {
    SparkParquet,
    HiveParquet,
    Text {
        delimiter: char,
        escape: Option<char>,
        null: String,
    },
    SparkOrc,
    HiveOrc,
    SparkCsv,
    SparkJson,
    SparkText,
    HiveCsv,
    HiveJson,
}

#[derive(Serialize, Deserialize)]
pub struct ColumnJson {
    name: String,
    #[serde(rename = "type")]
    column_type: ColumnTypeJson,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnTypeJson {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal(u8, i8),
    String,
    Varchar(u32),
    Char(u32),
    Binary,
    Date,
    Timestamp,
    #[serde(rename = "timestamp_ntz")]
    TimestampNtz,
    Array(Box<Self>),
    Map(Box<Self>, Box<Self>),
    Struct(Vec<(String, Self)>),
}

#[derive(Serialize, Deserialize)]
pub struct BucketsJson {
    columns: Vec<String>,
    count: u32,
}

#[derive(Serialize, Deserialize)]
pub struct SortKeyJson {
    column: String,
    descending: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BucketHashJson {
    Spark,
    HiveV1,
    HiveV2,
}

/// Implements [`Stored`] for a struct or an enum whose JSON form has the same fields or variants.
/// It fails to compile once they differ, and the conversion must then be written out.
macro_rules! impl_stored {
    (struct $name:ident as $json:ident { $($field:ident),* }) => {
        impl Stored for $name {
            type Json = $json;

            fn into_json(self) -> $json {
                $json { $($field: self.$field.into_json()),* }
            }

            fn from_json(json: $json) -> Self {
                Self { $($field: Stored::from_json(json.$field)),* }
            }
        }
    };
    (enum $name:ident as $json:ident {
        $($variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),*
    }) => {
        impl Stored for $name {
            type Json = $json;

            fn into_json(self) -> $json {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => $json::$variant
                        $(($($item.into_json()),*))?
                        $({ $($field: $field.into_json()),* })?,
                )*}
            }

            fn from_json(json: $json) -> Self {
                match json {$(
                    $json::$variant $(($($item),*))? $({ $($field),* })? => Self::$variant
                        $(($(Stored::from_json($item)),*))?
                        $({ $($field: Stored::from_json($field)),* })?,
                )*}
            }
        }
    };
    (unchanged $($name:ty),*) => {$(
        impl Stored for $name {
            type Json = Self;

            fn into_json(self) -> Self {
                self
            }

            fn from_json(json: Self) -> Self {
                json
            }
        }
    )*};
}

impl_stored!(struct TableDefinition as DefinitionJson {
    format, columns, partitioned_by, buckets, sorted_by, location, properties, comment
});
impl_stored!(enum Format as FormatJson {
    SparkParquet, HiveParquet, Text { delimiter, escape, null }, SparkOrc, HiveOrc, SparkCsv,
    SparkJson, SparkText, HiveCsv, HiveJson
});
impl_stored!(struct Column as ColumnJson { name, column_type, comment });
impl_stored!(enum ColumnType as ColumnTypeJson {
    Boolean, TinyInt, SmallInt, Int, BigInt, Float, Double, Decimal(precision, scale), String,
    Varchar(length), Char(length), Binary, Date, Timestamp, TimestampNtz, Array(element),
    Map(key, value), Struct(fields)
});
impl_stored!(struct Buckets as BucketsJson { columns, count });
impl_stored!(struct SortKey as SortKeyJson { column, descending });
impl_stored!(enum BucketHash as BucketHashJson { Spark, HiveV1, HiveV2 });
impl_stored!(unchanged bool, char, i8, u8, u32, String, BTreeMap<String, String>);

impl<T: Stored> Stored for Vec<T> {
    type Json = Vec<T::Json>;

    fn into_json(self) -> Self::Json {
        self.into_iter().map(T::into_json).collect()
    }

    fn from_json(json: Self::Json) -> Self {
        json.into_iter().map(T::from_json).collect()
    }
}

impl<T: Stored> Stored for Option<T> {
    type Json = Option<T::Json>;

    fn into_json(self) -> Self::Json {
        self.map(T::into_json)
    }

    fn from_json(json: Self::Json) -> Self {
        json.map(T::from_json)
    }
}

impl<T: Stored> Stored for Box<T> {
    type Json = Box<T::Json>;

    fn into_json(self) -> Self::Json {
        Box::new(T::into_json(*self))
    }

    fn from_json(json: Self::Json) -> Self {
        Self::new(T::from_json(*json))
    }
}

impl<T: Stored> Stored for (String, T) {
    type Json = (String, T::Json);

    fn into_json(self) -> Self::Json {
        (self.0, self.1.into_json())
    }

    fn from_json((name, json): Self::Json) -> Self {
        (name, T::from_json(json))
    }
}
