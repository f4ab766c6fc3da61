//! Converts between the metastore's records and table definitions.

mod decode;
mod encode;
mod hive_type;
pub mod parameters;
mod spark_schema;
mod view;

pub use decode::{DecodedTable, check_no_external_owner};
pub use encode::{encode_table, is_valid_identifier};
pub use view::{decode_view, encode_view};
