//! The type tree of a file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datafusion::common::{Result, exec_err};
use orc_rust::proto::Type;
pub use orc_rust::proto::r#type::Kind;

use super::error::corrupt_file_error;

/// Types are processed recursively, so their depth is limited.
const MAX_TYPE_DEPTH: usize = 64;

/// The type attribute with which Spark marks a `LONG` of microseconds as `TIMESTAMP_NTZ`.
pub const TIMESTAMP_NTZ_ATTRIBUTE: (&str, &str) = ("spark.sql.catalyst.type", "timestamp_ntz");

/// The type of Hive 0.11's decimals, which have no declared precision or scale.
const UNBOUNDED_DECIMAL: (u8, i8) = (38, 18);

/// A node of the type tree: a column, or a part of a nested column.
#[derive(Debug)]
pub struct OrcColumn {
    /// The index of the node in pre-order, by which streams and statistics refer to it.
    pub id: usize,
    pub name: String,
    pub kind: Kind,
    /// The type that the column is decoded to. `Null` for a union or an unknown type.
    pub data_type: DataType,
    pub children: Vec<OrcColumn>,
}

impl OrcColumn {
    /// Returns the top-level columns of a file with `types`.
    pub fn parse_root(types: &[Type]) -> Result<Vec<Self>> {
        let root = Self::parse(types, &mut 0, String::new(), 0)?;
        match root.kind {
            Kind::Struct => Ok(root.children),
            _ => exec_err!("the rows of the ORC file are not structs"),
        }
    }

    fn parse(types: &[Type], next_id: &mut usize, name: String, depth: usize) -> Result<Self> {
        let invalid_type_error = || corrupt_file_error("its type tree is invalid");
        let id = *next_id;
        let node =
            (types.get(id).filter(|_| depth < MAX_TYPE_DEPTH)).ok_or_else(invalid_type_error)?;
        *next_id += 1;
        let kind = Kind::try_from(node.kind.unwrap_or(0)).unwrap_or(Kind::Union);
        let mut children = Vec::new();
        for (index, &child_id) in node.subtypes.iter().enumerate() {
            let name = match kind {
                Kind::Struct => node.field_names.get(index).map(String::as_str),
                Kind::Map => ["key", "value"].get(index).copied(),
                Kind::List | Kind::Union => Some("element"),
                _ => None,
            };
            let name = name.filter(|_| child_id as usize == *next_id);
            let name = name.ok_or_else(invalid_type_error)?.to_owned();
            children.push(Self::parse(types, next_id, name, depth + 1)?);
        }
        let fields = Vec::from_iter(children.iter().map(|child| child.to_field(None)));
        let data_type = get_data_type(node, kind, fields).ok_or_else(invalid_type_error)?;
        Ok(Self {
            id,
            name,
            kind,
            data_type,
            children,
        })
    }

    /// Returns a field of the decoded type, with `zone` on every timestamp but `TIMESTAMP_NTZ`.
    pub fn to_field(&self, zone: Option<&str>) -> FieldRef {
        let data_type = match self.kind {
            Kind::Timestamp | Kind::TimestampInstant => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.map(Arc::from))
            }
            _ if zone.is_some() && !self.children.is_empty() => {
                let fields = self.children.iter().map(|child| child.to_field(zone));
                get_nested_type(self.kind, fields.collect()).unwrap_or(DataType::Null)
            }
            _ => self.data_type.clone(),
        };
        Arc::new(Field::new(&self.name, data_type, true))
    }

    /// Returns this node and its descendants.
    pub fn list_nodes(&self) -> Vec<&Self> {
        let descendants = self.children.iter().flat_map(Self::list_nodes);
        [self].into_iter().chain(descendants).collect()
    }

    /// Fails if the column contains a type that cannot be decoded.
    pub fn check_supported(&self) -> Result<()> {
        match self
            .list_nodes()
            .iter()
            .any(|node| node.kind == Kind::Union)
        {
            true => exec_err!(
                "column {} contains UNIONTYPE or an unknown ORC type, which is not supported",
                self.name
            ),
            false => Ok(()),
        }
    }
}

fn get_data_type(node: &Type, kind: Kind, fields: Vec<FieldRef>) -> Option<DataType> {
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, None);
    let mut attributes = node
        .attributes
        .iter()
        .map(|pair| (pair.key(), pair.value()));
    let is_timestamp_ntz = attributes.any(|pair| pair == TIMESTAMP_NTZ_ATTRIBUTE);
    Some(match kind {
        Kind::Boolean => DataType::Boolean,
        Kind::Byte => DataType::Int8,
        Kind::Short => DataType::Int16,
        Kind::Int => DataType::Int32,
        Kind::Long if is_timestamp_ntz => timestamp,
        Kind::Long => DataType::Int64,
        Kind::Float => DataType::Float32,
        Kind::Double => DataType::Float64,
        Kind::String | Kind::Varchar => DataType::LargeUtf8,
        Kind::Char => DataType::Utf8View,
        Kind::Binary => DataType::LargeBinary,
        Kind::Date => DataType::Date32,
        Kind::Timestamp | Kind::TimestampInstant => timestamp,
        Kind::Decimal => match (node.precision(), node.scale()) {
            (0, _) => DataType::Decimal128(UNBOUNDED_DECIMAL.0, UNBOUNDED_DECIMAL.1),
            (precision @ ..=38, scale) if scale <= precision => {
                DataType::Decimal128(precision as u8, scale as i8)
            }
            _ => return None,
        },
        Kind::List | Kind::Map | Kind::Struct | Kind::Union => get_nested_type(kind, fields)?,
    })
}

fn get_nested_type(kind: Kind, fields: Vec<FieldRef>) -> Option<DataType> {
    Some(match (kind, &fields[..]) {
        (Kind::List, [element]) => DataType::List(Arc::clone(element)),
        (Kind::Map, [key, value]) => {
            let key = Arc::new(key.as_ref().clone().with_nullable(false));
            let pair = Fields::from([key, Arc::clone(value)]);
            DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
        }
        (Kind::Struct, _) => DataType::Struct(fields.into()),
        (Kind::Union, _) => DataType::Null,
        _ => return None,
    })
}
