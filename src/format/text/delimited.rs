//! The options of Hive's delimited text format.

use arrow::datatypes::{DataType, Schema};
use serde::{Deserialize, Serialize};

use super::options::LineOptions;

/// Hive's separators for the levels of nesting that cannot be declared.
const INNER_SEPARATORS: [u8; 23] = [
    4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31,
];

/// The options of a delimited text file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextFormat {
    /// ASCII, like `nested_delimiters` and `escape`.
    pub delimiter: u8,
    /// `COLLECTION ITEMS TERMINATED BY` and `MAP KEYS TERMINATED BY`.
    pub nested_delimiters: [u8; 2],
    pub escape: Option<u8>,
    pub null_marker: String,
    pub options: LineOptions,
}

impl TextFormat {
    /// Returns the separators that a column of `data_type` uses, from the outermost, or `None` if it
    /// is nested too deeply.
    pub fn list_separators(&self, data_type: &DataType) -> Option<Vec<u8>> {
        let separators = self.nested_delimiters.into_iter().chain(INNER_SEPARATORS);
        let level_count = count_levels(data_type);
        let separators = Vec::from_iter(separators.take(level_count));
        (separators.len() == level_count).then_some(separators)
    }

    /// Whether an empty line is a row of `schema`. Hive writes one for a single-column row whose
    /// value or NULL marker is empty.
    pub(super) fn has_empty_rows(&self, schema: &Schema) -> bool {
        let [only_field] = &schema.fields()[..self.options.count_original_columns(schema)] else {
            return false;
        };
        let data_type = only_field.data_type();
        let is_binary = matches!(data_type, DataType::BinaryView | DataType::LargeBinary);
        data_type.is_string() || is_binary || data_type.is_nested() || self.null_marker.is_empty()
    }

    /// Returns the character denoted by the escape character followed by `letter`.
    pub(super) fn unescape_letter(&self, letter: char) -> char {
        let is_special = |byte: u8| byte == self.delimiter || Some(byte) == self.escape;
        match letter {
            'n' if !is_special(b'n') => '\n',
            'r' if !is_special(b'r') => '\r',
            other => other,
        }
    }

    /// Whether the byte at `offset` follows an odd number of escape characters.
    #[inline]
    pub(super) fn is_escaped(&self, bytes: &[u8], offset: usize) -> bool {
        let preceding = bytes[..offset].iter().rev();
        preceding
            .take_while(|&&byte| Some(byte) == self.escape)
            .count()
            % 2
            == 1
    }
}

/// A map has two levels: its entries, and the key and value of each.
fn count_levels(data_type: &DataType) -> usize {
    match data_type {
        DataType::List(child) | DataType::Map(child, _) => 1 + count_levels(child.data_type()),
        DataType::Struct(fields) => {
            let level_counts = fields.iter().map(|field| count_levels(field.data_type()));
            1 + level_counts.max().unwrap_or(0)
        }
        _ => 0,
    }
}
