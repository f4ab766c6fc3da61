//! Splits the arrays, maps and structs of Hive's delimited text at their separators.

use std::collections::HashSet;

use arrow::datatypes::DataType;

use super::delimited::TextFormat;
use super::diagnostics::ParseError;
use super::spans::{Span, SpanTree, get_child_fields};

pub struct NestedSplitter<'a> {
    pub format: &'a TextFormat,
    pub text: &'a str,
}

impl NestedSplitter<'_> {
    /// Returns the tree of the values at `spans`, which have `data_type`.
    pub fn split_column(
        &self,
        spans: &[Span],
        data_type: &DataType,
    ) -> Result<SpanTree, ParseError> {
        let separators = (self.format.list_separators(data_type))
            .ok_or_else(|| ParseError::new(0, "a column is nested too deeply"))?;
        let mut tree = SpanTree::new(data_type);
        for &span in spans {
            self.push_value(&mut tree, data_type, span, &separators)?;
        }
        Ok(tree)
    }

    fn push_value(
        &self,
        tree: &mut SpanTree,
        data_type: &DataType,
        span: Span,
        separators: &[u8],
    ) -> Result<(), ParseError> {
        let fields = get_child_fields(data_type);
        let Some((&separator, inner_separators)) =
            separators.split_first().filter(|_| !fields.is_empty())
        else {
            tree.spans.push(span);
            return Ok(());
        };
        let Some(text) = (span.get_text(self.text)).filter(|&text| text != self.format.null_marker)
        else {
            tree.push_null();
            return Ok(());
        };
        let mut parts = self.split(span, separator);
        match data_type {
            DataType::Struct(_) => {
                for (child, field) in tree.children.iter_mut().zip(fields) {
                    let part = parts.next().unwrap_or(Span::MISSING);
                    self.push_value(child, field.data_type(), part, inner_separators)?;
                }
                if parts.any(|part| part.start < part.end) {
                    self.check_loss(span, "a struct has more fields than its type")?;
                }
                tree.spans.push(span);
            }
            _ if text.is_empty() => tree.push_collection(span, 0),
            DataType::List(element) => {
                let mut length = 0;
                for part in parts {
                    let child = &mut tree.children[0];
                    self.push_value(child, element.data_type(), part, inner_separators)?;
                    length += 1;
                }
                tree.push_collection(span, length);
            }
            _ => {
                let mut keys = HashSet::new();
                for entry in parts {
                    let key = self
                        .split(entry, inner_separators[0])
                        .next()
                        .unwrap_or(entry);
                    let key_text = key.get_text(self.text);
                    // As in Hive, the first of equal keys is used.
                    if key_text == Some(self.format.null_marker.as_str()) || !keys.insert(key_text)
                    {
                        self.check_loss(span, "a map has a repeated or NULL key")?;
                        continue;
                    }
                    // The span is missing if the entry has no separator.
                    let value = match Span::new(key.end as usize + 1..entry.end as usize) {
                        value if value.is_missing() => Span::MISSING,
                        value => value,
                    };
                    for ((child, field), part) in
                        tree.children.iter_mut().zip(fields).zip([key, value])
                    {
                        self.push_value(child, field.data_type(), part, &inner_separators[1..])?;
                    }
                }
                tree.push_collection(span, keys.len());
            }
        }
        Ok(())
    }

    /// Splits `span` at each `separator` that is not escaped.
    fn split(&self, span: Span, separator: u8) -> impl Iterator<Item = Span> {
        let (bytes, start, end) = (self.text.as_bytes(), span.start as usize, span.end as usize);
        let is_boundary = move |&offset: &usize| {
            bytes[offset] == separator && !self.format.is_escaped(bytes, offset)
        };
        let boundaries = (start..end).filter(is_boundary).chain([end]);
        boundaries.scan(start, |start, end| {
            Some(Span::new(std::mem::replace(start, end + 1)..end))
        })
    }

    fn check_loss(&self, span: Span, reason: &str) -> Result<(), ParseError> {
        match self.format.options.is_lossless {
            true => Err(ParseError::new(
                span.start as usize,
                format!("{reason}, which rewriting it would lose"),
            )),
            false => Ok(()),
        }
    }
}
