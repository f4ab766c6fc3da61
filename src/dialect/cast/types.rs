//! The Arrow representation of Hive's types.

use arrow::datatypes::{DataType, FieldRef, IntervalUnit, TimeUnit};
use itertools::Itertools;

use crate::dialect::timestamps::TIMESTAMP_TYPE;

/// `INTERVAL YEAR TO MONTH`.
pub const MONTH_INTERVAL_TYPE: DataType = DataType::Interval(IntervalUnit::YearMonth);
/// `INTERVAL DAY`, whose sum with a date is a date. Its milliseconds are 0.
pub const DAY_INTERVAL_TYPE: DataType = DataType::Interval(IntervalUnit::DayTime);
/// `INTERVAL DAY TO SECOND`.
pub const TIME_INTERVAL_TYPE: DataType = DataType::Duration(TimeUnit::Microsecond);

/// How a cast treats a value that the target type cannot represent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CastMode {
    /// `CAST`: an integer wraps, and a string loses its fraction. Other values become NULL.
    Legacy,
    /// `TRY_CAST`: the value becomes NULL.
    Try,
}

/// Returns the representation of the Hive type that contains the values of `data_type`. A nested
/// type, or one that Hive lacks, is returned unchanged.
pub fn normalize_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => normalize_type(values),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision @ ..=38, scale) => match *scale < 0 {
            true => Decimal128(precision.saturating_add(scale.unsigned_abs()).min(38), 0),
            false => Decimal128(*precision, *scale),
        },
        Utf8 | LargeUtf8 => Utf8View,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Timestamp(..) => TIMESTAMP_TYPE,
        Duration(_) => TIME_INTERVAL_TYPE,
        other => other.clone(),
    }
}

/// Returns the element field of an `ARRAY` type.
pub fn get_element_field(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(field)
        | LargeList(field)
        | FixedSizeList(field, _)
        | ListView(field)
        | LargeListView(field) => Some(field),
        _ => None,
    }
}

/// Returns the key and value fields of a `MAP` type.
pub fn get_entry_fields(data_type: &DataType) -> Option<(&FieldRef, &FieldRef)> {
    match data_type {
        DataType::Map(entries, _)
            if let DataType::Struct(fields) = entries.data_type()
                && let [key, value] = &fields[..] =>
        {
            Some((key, value))
        }
        _ => None,
    }
}

/// Whether `predicate` holds for `data_type`, or for a type within it at any depth.
pub fn contains_type(data_type: &DataType, predicate: fn(&DataType) -> bool) -> bool {
    let test_field = |field: &FieldRef| contains_type(field.data_type(), predicate);
    match data_type {
        DataType::Struct(fields) => fields.iter().any(test_field),
        DataType::Map(entries, _) => test_field(entries),
        other => predicate(other) || get_element_field(other).is_some_and(test_field),
    }
}

/// Returns the name of `data_type` in HiveQL, for error messages.
pub fn format_type(data_type: &DataType) -> String {
    use DataType::*;
    let format_field = |field: &FieldRef| format_type(field.data_type());
    let name = match &normalize_type(data_type) {
        Null => "VOID",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INT",
        Int64 => "BIGINT",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8View => "STRING",
        Date32 => "DATE",
        Timestamp(..) => "TIMESTAMP",
        Interval(_) | Duration(_) => "INTERVAL",
        Decimal128(precision, scale) => &format!("DECIMAL({precision},{scale})"),
        Struct(fields) => &format!("STRUCT<{}>", fields.iter().map(format_field).join(", ")),
        other if let Some(element) = get_element_field(other) => {
            &format!("ARRAY<{}>", format_field(element))
        }
        other if let Some((key, value)) = get_entry_fields(other) => {
            &format!("MAP<{}, {}>", format_field(key), format_field(value))
        }
        other => &other.to_string().to_uppercase(),
    };
    name.to_owned()
}
