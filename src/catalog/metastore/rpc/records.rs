//! The metastore's objects. The field IDs are those of Hive's `hive_metastore.thrift`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::connection::get_user_name;
use super::value::{Struct, Value};
use crate::table::definition::name::TableName;
use crate::table::definition::{SortKey, StorageDescription};

pub type Parameters = BTreeMap<String, String>;

/// A column, with its type in Hive's syntax.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldSchema {
    pub name: String,
    pub type_name: String,
    pub comment: Option<String>,
}

fn decode_columns(fields: &Struct, id: i16) -> Vec<FieldSchema> {
    let decode = |column: &Struct| FieldSchema {
        name: column.get_string(1).unwrap_or_default(),
        type_name: column.get_string(2).unwrap_or_default(),
        comment: column.get_string(3),
    };
    fields.get_structs(id).map(decode).collect()
}

fn encode_columns(columns: &[FieldSchema]) -> Vec<Struct> {
    let encode = |column: &FieldSchema| {
        Struct::default()
            .with(1, column.name.as_str())
            .with(2, column.type_name.as_str())
            .with_optional(3, column.comment.as_deref())
    };
    columns.iter().map(encode).collect()
}

/// Hive's `StorageDescriptor`, without its columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageRecord {
    pub location: Option<String>,
    /// The classes and the SerDe properties. It has no provider.
    pub description: StorageDescription,
    /// Zero if the files are not bucketed.
    pub bucket_count: u32,
    pub bucket_columns: Vec<String>,
    pub sort_keys: Vec<SortKey>,
    /// `SKEWED BY ... STORED AS DIRECTORIES`.
    pub has_skew_directories: bool,
}

impl StorageRecord {
    fn decode(fields: &Struct) -> Self {
        let serde = fields.get_struct(7);
        let decode_key = |key: &Struct| SortKey {
            column: key.get_string(1).unwrap_or_default(),
            descending: key.get_i32(2) == Some(0),
        };
        Self {
            location: fields.get_string(2).filter(|location| !location.is_empty()),
            description: StorageDescription {
                provider: None,
                serde: serde.get_string(2),
                input_format: fields.get_string(3),
                output_format: fields.get_string(4),
                serde_properties: serde.get_string_map(3),
            },
            bucket_count: fields.get_i32(6).unwrap_or(0).try_into().unwrap_or(0),
            bucket_columns: fields.get_strings(8),
            sort_keys: fields.get_structs(9).map(decode_key).collect(),
            has_skew_directories: fields.get(12) == Some(&Value::Bool(true)),
        }
    }

    fn encode(&self, columns: &[FieldSchema]) -> Struct {
        let serde = Struct::default()
            .with_optional(2, self.description.serde.as_deref())
            .with(3, &self.description.serde_properties);
        let encode_key = |key: &SortKey| {
            Struct::default()
                .with(1, key.column.as_str())
                .with(2, i32::from(!key.descending))
        };
        let bucket_count = i32::try_from(self.bucket_count)
            .ok()
            .filter(|&count| count > 0);
        Struct::default()
            .with(1, encode_columns(columns))
            .with_optional(2, self.location.as_deref())
            .with_optional(3, self.description.input_format.as_deref())
            .with_optional(4, self.description.output_format.as_deref())
            .with(5, false)
            .with(6, bucket_count.unwrap_or(-1))
            .with(7, serde)
            .with(8, self.bucket_columns.as_slice())
            .with(9, Vec::from_iter(self.sort_keys.iter().map(encode_key)))
            .with(10, &Parameters::new())
            .with(12, self.has_skew_directories)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Managed,
    External,
    View,
}

#[derive(Clone, Debug)]
pub struct TableRecord(pub(super) Struct);

impl TableRecord {
    pub fn new(
        name: &TableName,
        kind: TableKind,
        storage: &StorageRecord,
        columns: &[FieldSchema],
        partition_keys: &[FieldSchema],
    ) -> Self {
        let kind = match kind {
            TableKind::Managed => "MANAGED_TABLE",
            TableKind::External => "EXTERNAL_TABLE",
            TableKind::View => "VIRTUAL_VIEW",
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(
            Struct::default()
                .with(1, name.table.as_str())
                .with(2, name.database.as_str())
                .with(3, get_user_name().as_str())
                .with(4, i32::try_from(now.as_secs()).unwrap_or(0))
                .with(5, 0)
                .with(6, 0)
                .with(7, storage.encode(columns))
                .with(8, encode_columns(partition_keys))
                .with(12, kind),
        )
    }

    pub fn with_parameters(self, parameters: &Parameters) -> Self {
        Self(self.0.with(9, parameters))
    }

    pub fn with_view_text(self, text: &str) -> Self {
        Self(self.0.with(10, text).with(11, text))
    }

    pub fn get_name(&self) -> TableName {
        let get_part = |id| self.0.get_string(id).unwrap_or_default();
        TableName::new(get_part(2), get_part(1))
    }

    /// A materialized view stores its rows like a managed table.
    pub fn get_kind(&self) -> TableKind {
        match self.0.get_string(12).as_deref() {
            Some("VIRTUAL_VIEW") => TableKind::View,
            Some("EXTERNAL_TABLE") => TableKind::External,
            _ => TableKind::Managed,
        }
    }

    pub fn is_materialized_view(&self) -> bool {
        self.0.get_string(12).as_deref() == Some("MATERIALIZED_VIEW")
    }

    pub fn get_storage(&self) -> StorageRecord {
        StorageRecord::decode(self.0.get_struct(7))
    }

    pub fn get_columns(&self) -> Vec<FieldSchema> {
        decode_columns(self.0.get_struct(7), 1)
    }

    pub fn get_partition_keys(&self) -> Vec<FieldSchema> {
        decode_columns(&self.0, 8)
    }

    pub fn get_parameters(&self) -> Parameters {
        self.0.get_string_map(9)
    }

    /// Returns a view's query, with qualified names if Hive created it.
    pub fn get_view_text(&self) -> Option<String> {
        self.0.get_string(11).or_else(|| self.0.get_string(10))
    }

    /// Returns a new partition in `location` that is stored like this table.
    pub fn create_partition(&self, values: &[String], location: &str) -> PartitionRecord {
        let name = self.get_name();
        PartitionRecord(
            Struct::default()
                .with(1, values)
                .with(2, name.database.as_str())
                .with(3, name.table.as_str())
                .with(4, 0)
                .with(5, 0)
                .with(6, self.0.get_struct(7).clone().with(2, location))
                .with(7, &Parameters::new()),
        )
    }
}

#[derive(Clone, Debug)]
pub struct PartitionRecord(pub(super) Struct);

impl PartitionRecord {
    pub fn get_values(&self) -> Vec<String> {
        self.0.get_strings(1)
    }

    pub fn get_storage(&self) -> StorageRecord {
        StorageRecord::decode(self.0.get_struct(6))
    }

    pub fn get_parameters(&self) -> Parameters {
        self.0.get_string_map(7)
    }

    pub fn with_parameters(self, parameters: &Parameters) -> Self {
        Self(self.0.with(7, parameters))
    }
}
