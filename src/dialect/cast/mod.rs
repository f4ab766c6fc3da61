//! Spark's `CAST`, over Arrow arrays.

mod array;
mod format;
mod numbers;
mod parse_datetime;
mod parse_number;
mod types;

pub use array::{cast_array, cast_with_mode};
pub use format::write_float;
pub use numbers::{divide_half_up, get_power_of_ten};
pub use parse_number::parse_decimal;
pub use types::{
    CastMode, DAY_INTERVAL_TYPE, MONTH_INTERVAL_TYPE, TIME_INTERVAL_TYPE, contains_type,
    format_type, get_element_field, get_entry_fields, normalize_type,
};
