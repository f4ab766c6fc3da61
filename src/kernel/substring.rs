//! `LIKE` patterns of the form `%a%b%`, tested by one search over many strings.

use arrow::array::{Array, ByteView, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;

/// Matches strings that contain some substrings in order.
#[derive(Debug)]
pub struct SubstringPattern {
    finders: Vec<Finder<'static>>,
    /// The index of the longest substring, which is assumed to be the rarest.
    longest_index: usize,
}

impl SubstringPattern {
    /// Returns `None` unless `pattern` starts and ends with `%` and has no `_` or escape.
    pub fn try_from_like(pattern: &str) -> Option<Self> {
        let inner = pattern
            .strip_prefix('%')?
            .strip_suffix('%')
            .filter(|inner| !inner.contains(['_', '\\']))?;
        let substrings = inner.split('%').filter(|substring| !substring.is_empty());
        let finders: Vec<_> = substrings
            .map(|substring| Finder::new(substring).into_owned())
            .collect();
        let longest_index =
            (0..finders.len()).max_by_key(|&index| finders[index].needle().len())?;
        Some(Self {
            finders,
            longest_index,
        })
    }

    fn matches(&self, string: &[u8]) -> bool {
        let skip_substring =
            |rest, finder: &Finder| <[u8]>::get(rest, finder.find(rest)? + finder.needle().len()..);
        self.finders
            .iter()
            .try_fold(string, skip_substring)
            .is_some()
    }

    /// Returns whether each string matches. The result for a NULL is unspecified.
    ///
    /// Strings that are decoded from one page are ascending in one buffer. A search of that buffer
    /// then rejects all strings before the next occurrence of the longest substring.
    pub fn test_strings(&self, strings: &StringViewArray) -> BooleanBuffer {
        let (finder, views) = (&self.finders[self.longest_index], strings.views());
        let buffer = match strings.data_buffers() {
            [buffer] => Some(buffer.as_slice()),
            _ => None,
        };
        // No occurrence starts in this range of `buffer`.
        let mut searched = 0..0;
        BooleanBuffer::collect_bool(strings.len(), |row| {
            let view = ByteView::from(views[row]);
            let start = view.offset as usize;
            if let Some(buffer) =
                buffer.filter(|_| view.length > MAX_INLINE_VIEW_LEN && start >= searched.start)
            {
                if start >= searched.end {
                    let distance = buffer.get(start..).and_then(|rest| finder.find(rest));
                    searched = start..distance.map_or(usize::MAX, |distance| start + distance);
                }
                if start + view.length as usize <= searched.end {
                    return false;
                }
            }
            self.matches(strings.value(row).as_bytes())
        })
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, UInt32Array};
    use arrow::compute::kernels::comparison::like;
    use arrow::compute::take;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn matches_arrow_like_in_any_row_order() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut generate_string = || -> String {
            let length = rng.random_range(0..30);
            (0..length)
                .map(|_| *['a', 'b', 'é', '\n'].choose(&mut rng).unwrap())
                .collect()
        };
        let strings = StringViewArray::from_iter_values((0..200).map(|_| generate_string()));
        assert_eq!(strings.data_buffers().len(), 1);
        let shuffled = take(
            &strings,
            &UInt32Array::from_iter_values((0..200).map(|row| row * 77 % 200)),
            None,
        )
        .unwrap();
        for pattern in ["%a%", "%abé%", "%ab%%bab%é%", "%aa%aa%", "%ababababab%"] {
            for strings in [&strings, shuffled.as_string_view()] {
                let expected = like(strings, &StringViewArray::new_scalar(pattern)).unwrap();
                let actual = SubstringPattern::try_from_like(pattern)
                    .unwrap()
                    .test_strings(strings);
                assert_eq!(&actual, expected.values(), "{pattern}");
            }
        }
        for pattern in ["%", "%%", "a%", "%a", "%a_b%", "%a\\%"] {
            assert!(
                SubstringPattern::try_from_like(pattern).is_none(),
                "{pattern}"
            );
        }
    }
}
