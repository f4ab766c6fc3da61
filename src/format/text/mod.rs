//! Hive's delimited text format, and what all formats of lines share.
//!
//! Each line is a row, and there is no quoting. As in Hive, short rows are padded with NULL and
//! extra fields are ignored. Unlike in Hive, an unparsable value is an error instead of NULL.
//!
//! A [`LineFormat`] locates the fields of a block of lines as [`SpanTree`]s. Splits, compression,
//! headers, line numbers and the conversion of fields to arrays are the same for all of them.

mod codec;
mod column;
mod delimited;
mod diagnostics;
mod encode;
mod file_format;
mod format;
mod line_format;
mod lines;
mod literal;
mod nested;
mod options;
mod output;
mod parse;
mod pattern;
mod raw;
mod reader;
mod spans;
mod trees;

pub use codec::Codec;
pub use delimited::TextFormat;
pub use diagnostics::{
    EXTRA_FIELDS_MESSAGE, NULL_HINT, ParseError, detect_other_separator, format_char_literal,
    is_header,
};
pub use line_format::{Block, LineFormat, skip_line};
pub use literal::is_exact_literal;
pub use options::{LineOptions, NULL_UNREADABLE_KEY, ValueSyntax};
pub use output::{ValueFormatter, end_line, make_formatter, make_value_formatter, reject_value};
pub use pattern::DatePattern;
pub use raw::RawTextFormat;
pub use spans::{Span, SpanTree, get_child_fields};
pub use trees::{BatchBuilder, UnescapedText};
