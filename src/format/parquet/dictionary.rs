//! A column chunk's dictionary, which is decoded only if enough rows reference it.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use bytes::Bytes;
use datafusion::common::Result;

use super::column::FileColumn;
use super::plain::PlainDecoderKind;
use crate::format::values::ColumnValues;

/// Smaller dictionaries are always decoded. That is cheap, and later operators share the result.
const MIN_ENTRIES_FOR_LAZY_DECODING: usize = 4096;

/// A larger dictionary is decoded if at least this many rows are expected to be read per entry.
const MIN_ROWS_PER_ENTRY: usize = 2;

pub struct Dictionary {
    pub entry_count: usize,
    entries: Entries,
}

enum Entries {
    Encoded(Bytes, PlainDecoderKind),
    /// Converted to the table's type.
    Decoded(ArrayRef),
}

impl Dictionary {
    pub fn new(page: Bytes, entry_count: usize, decoder_kind: PlainDecoderKind) -> Self {
        Self {
            entry_count,
            entries: Entries::Encoded(page, decoder_kind),
        }
    }

    /// Returns the values of `dictionary_keys`. `expected_row_count` estimates how many rows are
    /// read from the entire chunk.
    pub fn resolve_keys(
        &mut self,
        dictionary_keys: UInt32Array,
        expected_row_count: usize,
        column: &FileColumn,
    ) -> Result<ColumnValues> {
        let dictionary = match &self.entries {
            Entries::Decoded(dictionary) => Arc::clone(dictionary),
            Entries::Encoded(page, decoder_kind) => {
                let mut decoder = decoder_kind.create_decoder(page.clone());
                if matches!(decoder_kind, PlainDecoderKind::FixedWidth { .. })
                    && self.entry_count >= MIN_ENTRIES_FOR_LAZY_DECODING
                    && expected_row_count / MIN_ROWS_PER_ENTRY < self.entry_count
                {
                    let values = decoder.read_at(self.entry_count, &dictionary_keys, column)?;
                    return Ok(ColumnValues::Plain(values));
                }
                let dictionary = decoder.read(self.entry_count, column)?;
                self.entries = Entries::Decoded(Arc::clone(&dictionary));
                dictionary
            }
        };
        Ok(ColumnValues::Dictionary {
            dictionary_keys,
            dictionary,
        })
    }
}
