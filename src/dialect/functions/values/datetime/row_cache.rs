//! Parses a string argument, such as a pattern or a time zone, only when its value changes.

use datafusion::common::Result;

use crate::dialect::functions::text::rows::Strings;

pub struct RowCache<'a, T> {
    texts: &'a Strings,
    parse: fn(&str) -> Result<T>,
    /// The last parsed value, and its index in `texts`.
    last: Option<(usize, T)>,
}

impl<'a, T> RowCache<'a, T> {
    pub fn new(texts: &'a Strings, parse: fn(&str) -> Result<T>) -> Self {
        Self {
            texts,
            parse,
            last: None,
        }
    }

    #[inline]
    pub fn get(&mut self, row: usize) -> Result<&T> {
        let (texts, index) = (self.texts, self.texts.get_index(row));
        let is_stale = |(last_index, _): &(usize, T)| {
            *last_index != index && texts.get(*last_index) != texts.get(index)
        };
        if self.last.as_ref().is_some_and(is_stale) {
            self.last = None;
        }
        match &mut self.last {
            Some((_, value)) => Ok(value),
            last => Ok(&last.insert((index, (self.parse)(texts.get(index))?)).1),
        }
    }
}
