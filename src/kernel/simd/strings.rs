//! Builds Arrow view arrays over consecutive length-prefixed strings.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, StringViewArray};
use arrow::buffer::Buffer;
use arrow::error::ArrowError;

/// Reads byte strings with a four-byte little-endian length prefix: Parquet's `PLAIN` encoding.
#[derive(Debug)]
pub struct LengthPrefixedReader {
    bytes: Buffer,
    offset: usize,
}

impl LengthPrefixedReader {
    pub fn new(bytes: Buffer) -> Self {
        Self { bytes, offset: 0 }
    }

    pub fn skip_strings(&mut self, string_count: usize) -> Result<(), ArrowError> {
        for _ in 0..string_count {
            self.offset += 4 + read_string_at(&self.bytes, self.offset)?.len();
        }
        Ok(())
    }

    /// Reads the next `string_count` strings, as `Utf8View` if `is_utf8` and otherwise as
    /// `BinaryView`.
    pub fn read_strings(
        &mut self,
        string_count: usize,
        is_utf8: bool,
    ) -> Result<ArrayRef, ArrowError> {
        let bytes = &self.bytes[self.offset..];
        if string_count > bytes.len() / 4 || u32::try_from(bytes.len()).is_err() {
            return Err(truncated_page_error());
        }
        let mut views = Vec::with_capacity(string_count);
        let (mut end, mut lengths_bitwise_or) = (0, 0);
        for slot in &mut views.spare_capacity_mut()[..string_count] {
            let string = read_string_at(bytes, end)?;
            let start = end + 4;
            let len = string.len();
            let head = match bytes[start..].first_chunk::<16>() {
                Some(head) => u128::from_le_bytes(*head),
                None => load_zero_padded(string),
            };
            let body = match INLINE_MASKS.get(len) {
                Some(mask) => head & mask,
                None => (start as u128) << 64 | u128::from(head as u32),
            };
            slot.write(body << 32 | len as u128);
            lengths_bitwise_or |= len;
            end = start + len;
        }
        // SAFETY: the loop initialized every view.
        unsafe { views.set_len(string_count) };
        if is_utf8 {
            validate_utf8(&bytes[..end], lengths_bitwise_or < 0x80)?;
        }
        let buffers = match lengths_bitwise_or < 8 {
            true => vec![],
            false => vec![self.bytes.slice_with_length(self.offset, end)],
        };
        self.offset += end;
        // SAFETY: each view holds either its zero-padded string, or a four-byte prefix and an
        // offset into buffer 0. UTF-8 was validated above if `is_utf8`.
        Ok(unsafe {
            match is_utf8 {
                true => Arc::new(StringViewArray::new_unchecked(views.into(), buffers, None)),
                false => Arc::new(BinaryViewArray::new_unchecked(views.into(), buffers, None)),
            }
        })
    }
}

/// `INLINE_MASKS[len]` masks the low `len` bytes, for each length that a view stores inline.
static INLINE_MASKS: [u128; 13] = {
    let (mut masks, mut len) = ([0; 13], 0);
    while len < masks.len() {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

#[inline(always)]
fn read_string_at(bytes: &[u8], offset: usize) -> Result<&[u8], ArrowError> {
    let string = bytes[offset..]
        .split_first_chunk()
        .and_then(|(len, rest)| rest.get(..u32::from_le_bytes(*len) as usize));
    string.ok_or_else(truncated_page_error)
}

#[cold]
fn load_zero_padded(bytes: &[u8]) -> u128 {
    (bytes.iter().rev()).fold(0, |word, &byte| word << 8 | u128::from(byte))
}

/// If `lengths_are_ascii`, no prefix byte can start or continue a multi-byte character, so all of
/// `bytes` is validated in one call.
fn validate_utf8(mut bytes: &[u8], lengths_are_ascii: bool) -> Result<(), ArrowError> {
    let check_utf8 = |bytes| match simdutf8::basic::from_utf8(bytes) {
        Ok(_) => Ok(()),
        Err(_) => Err(ArrowError::ParseError(
            "a PLAIN-encoded string value is not valid UTF-8".into(),
        )),
    };
    if lengths_are_ascii {
        return check_utf8(bytes);
    }
    while !bytes.is_empty() {
        let string = read_string_at(bytes, 0)?;
        check_utf8(string)?;
        bytes = &bytes[4 + string.len()..];
    }
    Ok(())
}

#[cold]
fn truncated_page_error() -> ArrowError {
    ArrowError::ParseError(
        "truncated page: PLAIN-encoded string values extend past the end of the page".into(),
    )
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, AsArray};

    use super::*;

    fn create_reader<T: AsRef<[u8]>>(strings: &[T]) -> LengthPrefixedReader {
        let mut bytes = Vec::new();
        for string in strings.iter().map(T::as_ref) {
            bytes.extend((string.len() as u32).to_le_bytes());
            bytes.extend(string);
        }
        LengthPrefixedReader::new(bytes.into())
    }

    #[test]
    fn views_pass_arrow_validation() {
        for max_length in [1, 3, 7, 20, 200] {
            let strings: Vec<String> = (0..max_length)
                .flat_map(|len| ["a".repeat(len), "é".repeat(len)])
                .collect();
            let mut string_reader = create_reader(&strings);
            string_reader.skip_strings(1).unwrap();
            let array = string_reader.read_strings(strings.len() - 1, true).unwrap();
            array.to_data().validate_full().unwrap();
            assert!(array.as_string_view().iter().flatten().eq(&strings[1..]));
            assert!(string_reader.read_strings(1, true).is_err());
        }
    }

    #[test]
    fn utf8_sequence_spanning_a_length_prefix_is_rejected() {
        // 0xC3 0xA9 is "é", and 0xA9 is the length of the second string.
        let strings = [vec![0xC3], vec![b'a'; 0xA9]];
        assert!(create_reader(&strings).read_strings(2, true).is_err());
        assert_eq!(
            create_reader(&strings)
                .read_strings(2, false)
                .unwrap()
                .len(),
            2
        );
    }
}
