//! The Protocol Buffers wire format, for the fields of ORC's messages that this crate uses.
//!
//! `orc-rust` exports the message types but not their decoder, and its own view of a file omits the
//! calendar, the writer's version and the type attributes.

use orc_rust::proto::*;

/// The value of one field on the wire.
pub enum Value<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
}

/// A type that a field can have.
pub trait FromValue: Sized {
    fn from_value(value: Value<'_>) -> Option<Self>;

    /// Appends the elements that `value` holds to a repeated field.
    fn append_to(elements: &mut Vec<Self>, value: Value<'_>) -> Option<()> {
        elements.push(Self::from_value(value)?);
        Some(())
    }
}

/// Returns `None` if `bytes` is not a valid message.
pub fn decode_message<T: FromValue>(bytes: &[u8]) -> Option<T> {
    T::from_value(Value::Bytes(bytes))
}

/// Removes a varint of at most ten bytes from the start of `bytes`.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline(always)]
pub fn decode_zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline(always)]
pub fn encode_zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub fn push_varint(output: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

fn visit_fields(
    message: Value<'_>,
    mut visit: impl FnMut(u64, Value<'_>) -> Option<()>,
) -> Option<()> {
    let Value::Bytes(mut bytes) = message else {
        return None;
    };
    while !bytes.is_empty() {
        let key = take_varint(&mut bytes)?;
        let length = match key & 7 {
            0 => {
                visit(key >> 3, Value::Varint(take_varint(&mut bytes)?))?;
                continue;
            }
            1 => 8,
            2 => usize::try_from(take_varint(&mut bytes)?).ok()?,
            5 => 4,
            _ => return None,
        };
        visit(key >> 3, Value::Bytes(bytes.split_off(..length)?))?;
    }
    Some(())
}

macro_rules! impl_integers {
    ($($name:ty => $convert:expr,)*) => {$(
        impl FromValue for $name {
            fn from_value(value: Value<'_>) -> Option<Self> {
                match value {
                    Value::Varint(number) => Some($convert(number)),
                    Value::Bytes(_) => None,
                }
            }

            fn append_to(elements: &mut Vec<Self>, value: Value<'_>) -> Option<()> {
                match value {
                    Value::Varint(number) => elements.push($convert(number)),
                    Value::Bytes(mut packed) => {
                        while !packed.is_empty() {
                            elements.push($convert(take_varint(&mut packed)?));
                        }
                    }
                }
                Some(())
            }
        }
    )*};
}

// Every `i64` field is a `sint64`, and every `i32` field outside `DateStatistics` is an enum.
impl_integers! {
    bool => |number| number != 0,
    i32 => |number| number as i32,
    u32 => |number| number as u32,
    i64 => decode_zigzag,
    u64 => std::convert::identity,
}

impl FromValue for Vec<u8> {
    fn from_value(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Bytes(bytes) => Some(bytes.to_vec()),
            Value::Varint(_) => None,
        }
    }
}

impl FromValue for String {
    fn from_value(value: Value<'_>) -> Option<Self> {
        Self::from_utf8(Vec::from_value(value)?).ok()
    }
}

impl FromValue for DateStatistics {
    fn from_value(value: Value<'_>) -> Option<Self> {
        let days = IntegerStatistics::from_value(value)?;
        Some(Self {
            minimum: days.minimum.and_then(|day| day.try_into().ok()),
            maximum: days.maximum.and_then(|day| day.try_into().ok()),
        })
    }
}

/// An optional or a repeated field of a message.
trait Field {
    fn merge(&mut self, value: Value<'_>) -> Option<()>;
}

impl<T: FromValue> Field for Option<T> {
    fn merge(&mut self, value: Value<'_>) -> Option<()> {
        *self = Some(T::from_value(value)?);
        Some(())
    }
}

impl<T: FromValue> Field for Vec<T> {
    fn merge(&mut self, value: Value<'_>) -> Option<()> {
        T::append_to(self, value)
    }
}

macro_rules! impl_messages {
    ($($name:ident { $($tag:literal $field:ident),* })*) => {$(
        impl FromValue for $name {
            fn from_value(value: Value<'_>) -> Option<Self> {
                let mut message = Self::default();
                visit_fields(value, |tag, value| match tag {
                    $($tag => message.$field.merge(value),)*
                    _ => Some(()),
                })?;
                Some(message)
            }
        }
    )*};
}

impl_messages! {
    PostScript {
        1 footer_length, 2 compression, 3 compression_block_size, 4 version, 5 metadata_length,
        6 writer_version, 8000 magic
    }
    Footer {
        3 stripes, 4 types, 5 metadata, 6 number_of_rows, 8 row_index_stride, 9 writer,
        10 encryption, 11 calendar
    }
    StripeInformation { 1 offset, 2 index_length, 3 data_length, 4 footer_length, 5 number_of_rows }
    Type { 1 kind, 2 subtypes, 3 field_names, 5 precision, 6 scale, 7 attributes }
    StringPair { 1 key, 2 value }
    UserMetadataItem { 1 name, 2 value }
    Encryption { 3 variants }
    EncryptionVariant { 1 root }
    Metadata { 1 stripe_stats }
    StripeStatistics { 1 col_stats }
    ColumnStatistics {
        1 number_of_values, 2 int_statistics, 4 string_statistics, 6 decimal_statistics,
        7 date_statistics, 8 binary_statistics, 9 timestamp_statistics, 10 has_null
    }
    IntegerStatistics { 1 minimum, 2 maximum }
    StringStatistics { 1 minimum, 2 maximum, 3 sum }
    DecimalStatistics { 1 minimum, 2 maximum }
    BinaryStatistics { 1 sum }
    TimestampStatistics { 3 minimum_utc, 4 maximum_utc }
    StripeFooter { 1 streams, 2 columns, 3 writer_timezone }
    Stream { 1 kind, 2 column, 3 length }
    ColumnEncoding { 1 kind, 2 dictionary_size }
    RowIndex { 1 entry }
    RowIndexEntry { 1 positions, 2 statistics }
    BloomFilterIndex { 1 bloom_filter }
    BloomFilter { 1 num_hash_functions, 3 utf8bitset }
}

/// Encodes a message, one field at a time.
#[derive(Default)]
pub struct MessageBuilder(Vec<u8>);

impl MessageBuilder {
    pub fn with_unsigned(self, tag: u64, value: u64) -> Self {
        self.with_varint(tag << 3).with_varint(value)
    }

    pub fn with_signed(self, tag: u64, value: i64) -> Self {
        self.with_unsigned(tag, encode_zigzag(value))
    }

    /// Adds a string, or a nested message.
    pub fn with_bytes(self, tag: u64, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        let mut builder = (self.with_varint(tag << 3 | 2)).with_varint(bytes.len() as u64);
        builder.0.extend(bytes);
        builder
    }

    pub fn with_repeated(self, tag: u64, elements: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let elements = elements.into_iter();
        elements.fold(self, |builder, element| builder.with_bytes(tag, element))
    }

    fn with_varint(mut self, value: u64) -> Self {
        push_varint(&mut self.0, value);
        self
    }
}

impl AsRef<[u8]> for MessageBuilder {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
