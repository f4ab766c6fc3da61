//! Reads decimals: a stream of zigzag varints, and one of the scale of each.

use datafusion::common::{Result, exec_err};

use super::integers::{IntegerDecoder, MAX_PREALLOCATED_COUNT};
use crate::format::orc::error::corrupt_file_error;
use crate::format::orc::protobuf::decode_zigzag;
use crate::format::orc::stream::StreamReader;
use crate::kernel::simd;

/// The number of bytes that are searched for the ends of varints at a time.
const BLOCK_BYTES: usize = 2048;

/// The length of the longest varint of 128 bits.
const MAX_VARINT_BYTES: usize = 19;

pub struct DecimalDecoder {
    pub digits: StreamReader,
    pub scales: IntegerDecoder,
    pub precision: u8,
    pub scale: i8,
}

impl DecimalDecoder {
    pub fn read(&mut self, count: usize) -> Result<Vec<i128>> {
        let mut values = Vec::with_capacity(count.min(MAX_PREALLOCATED_COUNT));
        // An upper bound of the magnitudes, which saves a pass over the values.
        let mut bound = 0u128;
        self.visit_varints(count, |bytes, ends| {
            let (mut start, mut short_bits) = (0, 0);
            values.extend(ends.iter().map(|&last_index| {
                let end = last_index as usize + 1;
                let (varint, length) = (&bytes[start..], end - start);
                start = end;
                if let Some(word) = varint.first_chunk().filter(|_| length <= 8) {
                    let zigzag = pack_varint_word(u64::from_le_bytes(*word), length);
                    short_bits |= zigzag;
                    return decode_zigzag(zigzag).into();
                }
                let value = decode_long_varint(&varint[..length]);
                bound = bound.max(value.unsigned_abs());
                value
            }));
            bound = bound.max(short_bits.div_ceil(2).into());
        })?;
        let (scale, mut start, mut is_exact) = (i64::from(self.scale), 0, true);
        self.scales.visit(count, |scales| {
            // Hive and Spark remove trailing zeros from wide decimals.
            if scales.iter().fold(0, |bits, stored| bits | stored ^ scale) != 0 {
                bound = u128::MAX;
                for (value, &stored) in values[start..].iter_mut().zip(scales) {
                    is_exact &= rescale(value, scale.saturating_sub(stored)).is_some();
                }
            }
            start += scales.len();
        })?;
        let limit = POWERS_OF_TEN[usize::from(self.precision)].unsigned_abs();
        if !is_exact || bound >= limit && values.iter().any(|value| value.unsigned_abs() >= limit) {
            let precision = self.precision;
            return exec_err!("a value does not fit its stored type, DECIMAL({precision},{scale})");
        }
        Ok(values)
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        self.visit_varints(count, |_, _| {})?;
        self.scales.skip(count)
    }

    pub fn seek(&mut self, row_group: usize) -> Result<()> {
        self.digits.seek(row_group)?;
        self.scales.seek(row_group)
    }

    /// Passes blocks of varints to `visit`, with the index of the last byte of each varint. Finding
    /// the ends first removes the dependency between consecutive values.
    fn visit_varints(&mut self, count: usize, mut visit: impl FnMut(&[u8], &[u32])) -> Result<()> {
        let mut remaining_count = count;
        while remaining_count > 0 {
            let bytes = self.digits.peek_padded()?;
            let block = &bytes[..remaining_count
                .saturating_mul(MAX_VARINT_BYTES)
                .min(BLOCK_BYTES)];
            let mut ends = simd::find_set_bits(&simd::build_mask(block, |byte| byte < 0x80));
            ends.truncate(remaining_count);
            let Some(&last_index) = ends.last() else {
                return Err(corrupt_file_error("a decimal has more than 128 bits"));
            };
            visit(bytes, &ends);
            self.digits.consume(last_index as usize + 1)?;
            remaining_count -= ends.len();
        }
        Ok(())
    }
}

/// Concatenates the low seven bits of each of the first `length` bytes of `word`.
#[inline(always)]
fn pack_varint_word(word: u64, length: usize) -> u64 {
    let bits = word & 0x7f7f_7f7f_7f7f_7f7f_u64.wrapping_shr(64 - 8 * length as u32);
    let bits = bits & 0x007f_007f_007f_007f | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
    let bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x3fff_0000_3fff_0000) >> 2;
    bits & 0x0000_0000_0fff_ffff | (bits & 0x0fff_ffff_0000_0000) >> 4
}

/// Saturates, so that the precision check rejects a value of more than 128 bits.
fn decode_long_varint(varint: &[u8]) -> i128 {
    let add_byte = |bits: u128, byte: &u8| bits.saturating_mul(128) | u128::from(byte & 0x7f);
    let zigzag = varint.iter().rev().fold(0, add_byte);
    (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128)
}

static POWERS_OF_TEN: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// Multiplies `value` by 10 to the power `exponent`. Returns `None` unless the result is exact.
#[inline]
fn rescale(value: &mut i128, exponent: i64) -> Option<()> {
    let factor = *POWERS_OF_TEN.get(exponent.unsigned_abs() as usize)?;
    *value = match (exponent, i64::try_from(*value)) {
        (0..=18, Ok(narrow)) => i128::from(narrow) * i128::from(factor as i64),
        (0.., _) => value.checked_mul(factor)?,
        _ => (*value % factor == 0).then(|| *value / factor)?,
    };
    Some(())
}
