//! Conversions between character positions and byte offsets, and substring search.

use std::ops::Range;

use memchr::memmem;

use crate::dialect::functions::scalar::Call;

#[inline]
pub fn count_characters(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.chars().count()
    }
}

/// The byte offset of character `index`, or the length of `text` if it has fewer characters.
#[inline]
pub fn find_offset(text: &str, index: usize) -> usize {
    if index >= text.len() {
        text.len()
    } else if text.as_bytes()[..index].is_ascii() {
        index
    } else {
        (text.char_indices().nth(index)).map_or(text.len(), |(offset, _)| offset)
    }
}

/// The indices that `substr` selects. `position` counts from 1, or from the end if it is negative.
#[inline]
pub fn resolve_range(position: i32, length: i32, get_size: impl FnOnce() -> usize) -> Range<usize> {
    let start = match i64::from(position) {
        position @ 1.. => position - 1,
        0 => 0,
        position => get_size() as i64 + position,
    };
    let end = start + i64::from(length);
    start.max(0) as usize..end.max(start).max(0) as usize
}

#[inline]
pub fn get_substring(text: &str, position: i32, length: i32) -> &str {
    let range = resolve_range(position, length, || count_characters(text));
    let suffix = &text[find_offset(text, range.start)..];
    &suffix[..find_offset(suffix, range.len())]
}

/// Searches for one argument in another. The searcher for a constant is built once.
pub struct Searcher<'a>(Option<memmem::Finder<'a>>);

impl<'a> Searcher<'a> {
    pub fn new(call: &'a Call, needle_index: usize) -> Self {
        let needle = (call.get_constant(needle_index)).and_then(|value| value.try_as_str()?);
        Self(needle.map(memmem::Finder::new))
    }

    /// The byte offset of the first `needle` in `text` at or after the byte offset `start`.
    #[inline]
    pub fn find(&self, text: &str, needle: &str, start: usize) -> Option<usize> {
        let haystack = text.as_bytes().get(start..)?;
        let offset = match &self.0 {
            Some(finder) => finder.find(haystack),
            None => memmem::find(haystack, needle.as_bytes()),
        };
        Some(start + offset?)
    }

    /// The byte offset of occurrence `number` of `needle`, from 1. Occurrences may overlap.
    #[inline]
    pub fn find_nth(&self, text: &str, needle: &str, start: usize, number: u32) -> Option<usize> {
        let first = self.find(text, needle, start)?;
        (1..number).try_fold(first, |offset, _| self.find(text, needle, offset + 1))
    }
}

/// Like [`Searcher::find_nth`], backward from the last occurrence that starts at or before `start`.
pub fn find_nth_backward(text: &str, needle: &str, start: usize, number: u32) -> Option<usize> {
    let find = |start: usize| {
        let end = text.len().min(start + needle.len());
        memmem::rfind(&text.as_bytes()[..end], needle.as_bytes())
    };
    (1..number).try_fold(find(start)?, |offset, _| find(offset.checked_sub(1)?))
}
