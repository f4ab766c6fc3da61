//! The locations of the values of a column in a block of text.

use std::ops::Range;

use arrow::datatypes::{DataType, FieldRef};

/// The byte range of a field in its block.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// A field that is NULL, or missing from a short row.
    pub const MISSING: Self = Self {
        start: u32::MAX,
        end: 0,
    };

    pub fn new(range: Range<usize>) -> Self {
        Self {
            start: range.start as u32,
            end: range.end as u32,
        }
    }

    pub fn is_missing(self) -> bool {
        self.start > self.end
    }

    /// Returns `None` if the field is missing.
    pub fn get_text(self, text: &str) -> Option<&str> {
        text.get(self.start as usize..self.end as usize)
    }
}

/// The unparsed values of a column of any type, in the shape of its array.
#[derive(Clone)]
pub struct SpanTree {
    /// One for each value. That of a nested value only tells whether it is NULL.
    pub spans: Vec<Span>,
    /// The number of elements of each list or map. `None` for other types.
    lengths: Option<Vec<usize>>,
    /// One for each of [`get_child_fields`].
    pub children: Vec<SpanTree>,
}

/// Returns the element of a list, the key and the value of a map, or the fields of a struct.
pub fn get_child_fields(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::List(element) => std::slice::from_ref(element),
        DataType::Map(entry, _) => get_child_fields(entry.data_type()),
        DataType::Struct(fields) => fields,
        _ => &[],
    }
}

impl SpanTree {
    pub fn new(data_type: &DataType) -> Self {
        let children = get_child_fields(data_type).iter();
        Self {
            spans: Vec::new(),
            lengths: matches!(data_type, DataType::List(_) | DataType::Map(..)).then(Vec::new),
            children: children.map(|child| Self::new(child.data_type())).collect(),
        }
    }

    pub fn push_null(&mut self) {
        self.spans.push(Span::MISSING);
        match &mut self.lengths {
            Some(lengths) => lengths.push(0),
            None => self.children.iter_mut().for_each(Self::push_null),
        }
    }

    /// Completes a list or a map, whose `length` elements were pushed to the children.
    pub fn push_collection(&mut self, span: Span, length: usize) {
        self.spans.push(span);
        self.lengths.get_or_insert_default().push(length);
    }

    pub(super) fn get_lengths(&self) -> &[usize] {
        self.lengths.as_deref().unwrap_or_default()
    }
}
