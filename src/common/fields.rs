//! Case-insensitive field lookup, and the field metadata of Hive's `CHAR` type.

use arrow::datatypes::{Field, FieldRef};
use datafusion::common::{Result, exec_err};

/// The field metadata key that marks a `CHAR(n)` column. Its value is `n`.
pub const CHAR_LENGTH_KEY: &str = "mapjoin.char_length";

/// Whether `field` was declared `CHAR(n)`, whose trailing spaces are padding and not data.
pub fn is_char(field: &Field) -> bool {
    field.metadata().contains_key(CHAR_LENGTH_KEY)
}

/// Returns the index of the field named `name`, or else of the only case-insensitive match.
pub fn find_field(fields: &[FieldRef], name: &str) -> Result<Option<usize>> {
    if let Some(index) = fields.iter().position(|field| field.name() == name) {
        return Ok(Some(index));
    }
    let lowercase = name.to_lowercase();
    let mut matches = (0..fields.len()).filter(|&i| fields[i].name().to_lowercase() == lowercase);
    match (matches.next(), matches.next()) {
        (Some(first), Some(second)) => exec_err!(
            "{name} is ambiguous: it matches both {} and {}",
            fields[first].name(),
            fields[second].name()
        ),
        (index, _) => Ok(index),
    }
}
