//! Thrift values without a schema.
//!
//! The metastore updates an object by replacing it, so a client must send back the fields that it
//! does not know. Generated structs would drop them.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol,
    TSetIdentifier, TStructIdentifier, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

/// The maximum nesting depth of a value. The metastore's objects need fewer than 10 levels.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// The fields of a struct, each with its ID.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct(pub Vec<(i16, Value)>);

impl Struct {
    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.set(id, value);
        self
    }

    pub fn with_optional(self, id: i16, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(id, value),
            None => self,
        }
    }

    pub fn set(&mut self, id: i16, value: impl Into<Value>) {
        self.remove(id);
        self.0.push((id, value.into()));
    }

    pub fn remove(&mut self, id: i16) -> Option<Value> {
        let index = self.0.iter().position(|field| field.0 == id)?;
        Some(self.0.remove(index).1)
    }

    pub fn get(&self, id: i16) -> Option<&Value> {
        let field = self.0.iter().find(|field| field.0 == id);
        field.map(|(_, value)| value)
    }

    pub fn get_string(&self, id: i16) -> Option<String> {
        self.get(id)?.to_text()
    }

    pub fn get_i32(&self, id: i16) -> Option<i32> {
        match self.get(id)? {
            Value::I32(value) => Some(*value),
            _ => None,
        }
    }

    /// Returns a struct without fields if the field is unset.
    pub fn get_struct(&self, id: i16) -> &Struct {
        static EMPTY: Struct = Struct(Vec::new());
        self.get(id).and_then(Value::as_struct).unwrap_or(&EMPTY)
    }

    fn get_list(&self, id: i16) -> &[Value] {
        match self.get(id) {
            Some(Value::List(_, elements)) => elements,
            _ => &[],
        }
    }

    pub fn get_structs(&self, id: i16) -> impl Iterator<Item = &Struct> {
        self.get_list(id).iter().filter_map(Value::as_struct)
    }

    pub fn get_strings(&self, id: i16) -> Vec<String> {
        let elements = self.get_list(id).iter();
        elements.filter_map(Value::to_text).collect()
    }

    pub fn get_string_map(&self, id: i16) -> BTreeMap<String, String> {
        let Some(Value::Map(_, _, entries)) = self.get(id) else {
            return BTreeMap::new();
        };
        let to_texts = |(key, value): &(Value, Value)| key.to_text().zip(value.to_text());
        entries.iter().filter_map(to_texts).collect()
    }

    pub fn take_structs(&mut self, id: i16) -> Vec<Struct> {
        let Some(Value::List(_, elements)) = self.remove(id) else {
            return Vec::new();
        };
        let into_struct = |element| match element {
            Value::Struct(fields) => Some(fields),
            _ => None,
        };
        elements.into_iter().filter_map(into_struct).collect()
    }

    pub fn read(input: &mut impl TInputProtocol) -> thrift::Result<Self> {
        Self::read_at_depth(input, 0)
    }

    fn read_at_depth(input: &mut impl TInputProtocol, depth: usize) -> thrift::Result<Self> {
        let mut fields = Vec::new();
        input.read_struct_begin()?;
        loop {
            let field = input.read_field_begin()?;
            if field.field_type == TType::Stop {
                input.read_struct_end()?;
                return Ok(Self(fields));
            }
            let value = Value::read(input, field.field_type, depth + 1)?;
            fields.push((field.id.unwrap_or_default(), value));
            input.read_field_end()?;
        }
    }

    pub fn write(&self, output: &mut impl TOutputProtocol) -> thrift::Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;
        for (id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier {
                name: None,
                field_type: value.get_type(),
                id: Some(*id),
            })?;
            value.write(output)?;
            output.write_field_end()?;
        }
        output.write_field_stop()?;
        output.write_struct_end()
    }
}

impl Value {
    fn to_text(&self) -> Option<String> {
        match self {
            Self::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
            _ => None,
        }
    }

    fn as_struct(&self) -> Option<&Struct> {
        match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    fn get_type(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read(
        input: &mut impl TInputProtocol,
        value_type: TType,
        depth: usize,
    ) -> thrift::Result<Self> {
        let invalid_data = |message| new_protocol_error(ProtocolErrorKind::InvalidData, message);
        if depth > MAX_DEPTH {
            return Err(invalid_data(format!("a value has over {MAX_DEPTH} levels")));
        }
        Ok(match value_type {
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Struct::read_at_depth(input, depth)?),
            TType::List => {
                let list = input.read_list_begin()?;
                let elements =
                    (0..list.size).map(|_| Self::read(input, list.element_type, depth + 1));
                let elements = elements.collect::<thrift::Result<_>>()?;
                input.read_list_end()?;
                Self::List(list.element_type, elements)
            }
            TType::Set => {
                let set = input.read_set_begin()?;
                let elements =
                    (0..set.size).map(|_| Self::read(input, set.element_type, depth + 1));
                let elements = elements.collect::<thrift::Result<_>>()?;
                input.read_set_end()?;
                Self::Set(set.element_type, elements)
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let key_type = map.key_type.unwrap_or(TType::String);
                let value_type = map.value_type.unwrap_or(TType::String);
                let entries = (0..map.size).map(|_| {
                    let key = Self::read(input, key_type, depth + 1)?;
                    Ok((key, Self::read(input, value_type, depth + 1)?))
                });
                let entries = entries.collect::<thrift::Result<_>>()?;
                input.read_map_end()?;
                Self::Map(key_type, value_type, entries)
            }
            other => return Err(invalid_data(format!("a value has the type {other}"))),
        })
    }

    fn write(&self, output: &mut impl TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::I8(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::Struct(fields) => fields.write(output),
            Self::List(element_type, elements) => {
                output.write_list_begin(&TListIdentifier::new(
                    *element_type,
                    elements.len() as i32,
                ))?;
                elements
                    .iter()
                    .try_for_each(|element| element.write(output))?;
                output.write_list_end()
            }
            Self::Set(element_type, elements) => {
                output
                    .write_set_begin(&TSetIdentifier::new(*element_type, elements.len() as i32))?;
                elements
                    .iter()
                    .try_for_each(|element| element.write(output))?;
                output.write_set_end()
            }
            Self::Map(key_type, value_type, entries) => {
                output.write_map_begin(&TMapIdentifier::new(
                    *key_type,
                    *value_type,
                    entries.len() as i32,
                ))?;
                for (key, value) in entries {
                    key.write(output)?;
                    value.write(output)?;
                }
                output.write_map_end()
            }
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i32> for Value {
    fn from(value: i32) -> Self {
        Self::I32(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl From<Vec<Struct>> for Value {
    fn from(elements: Vec<Struct>) -> Self {
        Self::List(
            TType::Struct,
            elements.into_iter().map(Self::from).collect(),
        )
    }
}

impl From<&[String]> for Value {
    fn from(texts: &[String]) -> Self {
        Self::List(
            TType::String,
            texts.iter().map(|text| text.as_str().into()).collect(),
        )
    }
}

impl From<&BTreeMap<String, String>> for Value {
    fn from(entries: &BTreeMap<String, String>) -> Self {
        let entries = entries
            .iter()
            .map(|(key, value)| (key.as_str().into(), value.as_str().into()));
        Self::Map(TType::String, TType::String, entries.collect())
    }
}
