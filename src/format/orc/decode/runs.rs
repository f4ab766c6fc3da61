//! Decodes one run of ORC's integer run-length encodings.
//!
//! The input is always `LOOKAHEAD_BYTES` long, so no run can be truncated here.

use crate::format::orc::protobuf::{decode_zigzag, take_varint};

/// The output length that a run needs: 512 values, and the excess of its last group of eight.
pub const RUN_CAPACITY: usize = 512 + 16;

/// The bit width that each five-bit code denotes.
pub const BIT_WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

/// Decodes a version 1 run to `output`, and advances `input`. Returns the number of values, or `None`
/// if the run is invalid.
pub fn decode_run_v1(input: &mut &[u8], is_signed: bool, output: &mut [i64]) -> Option<usize> {
    let header = input.split_off_first()?.cast_signed();
    if header < 0 {
        let values = &mut output[..header.unsigned_abs().into()];
        for value in values.iter_mut() {
            *value = decode_sign(take_varint(input)?, is_signed);
        }
        return Some(values.len());
    }
    let (count, step) = (header as usize + 3, input.split_off_first()?.cast_signed());
    let first = decode_sign(take_varint(input)?, is_signed);
    fill_sequence(&mut output[..count], first, step.into());
    Some(count)
}

/// Like [`decode_run_v1`], for version 2.
#[inline(always)]
pub fn decode_run_v2(input: &mut &[u8], is_signed: bool, output: &mut [i64]) -> Option<usize> {
    let header = usize::from(*input.split_off_first()?);
    if header >> 6 == 0 {
        let value = take_big_endian(input, (header >> 3) + 1)?;
        output[..10].fill(decode_sign(value, is_signed));
        return Some((header & 7) + 3);
    }
    let count = ((header & 1) << 8 | usize::from(*input.split_off_first()?)) + 1;
    let width_code = header >> 1 & 31;
    match header >> 6 {
        1 => {
            unpack(input, BIT_WIDTHS[width_code], count, output);
            if is_signed {
                for value in &mut output[..count] {
                    *value = decode_zigzag(*value as u64);
                }
            }
        }
        2 => decode_patched_base(input, BIT_WIDTHS[width_code], count, output)?,
        _ => {
            let first = decode_sign(take_varint(input)?, is_signed);
            let step = decode_zigzag(take_varint(input)?);
            if width_code == 0 {
                fill_sequence(&mut output[..count], first, step);
                return Some(count);
            }
            unpack(
                input,
                BIT_WIDTHS[width_code],
                count.checked_sub(2)?,
                &mut output[2..],
            );
            let mut previous = first.wrapping_add(step);
            (output[0], output[1]) = (first, previous);
            // The packed deltas are magnitudes, with the sign of the first delta.
            let sign = step >> 63;
            for value in &mut output[2..count] {
                previous = previous.wrapping_add((*value ^ sign).wrapping_sub(sign));
                *value = previous;
            }
        }
    }
    Some(count)
}

/// Decodes offsets from a base, the largest few of which have their high bits in a list of patches.
fn decode_patched_base(
    input: &mut &[u8],
    bit_width: usize,
    count: usize,
    output: &mut [i64],
) -> Option<()> {
    let header = take_big_endian(input, 2)? as usize;
    let (base_bytes, patch_width) = ((header >> 13) + 1, BIT_WIDTHS[header >> 8 & 31]);
    let (gap_width, patch_count) = ((header >> 5 & 7) + 1, header & 31);
    let (base, sign_bit) = (
        take_big_endian(input, base_bytes)?,
        1 << (8 * base_bytes - 1),
    );
    let base = match base & sign_bit {
        0 => base as i64,
        _ => -((base ^ sign_bit) as i64),
    };
    unpack(input, bit_width, count, output);
    let entry_width = BIT_WIDTHS
        .into_iter()
        .find(|&width| width >= patch_width + gap_width)?;
    let mut entries = [0; 32];
    unpack(input, entry_width, patch_count, &mut entries);
    let (values, mut index) = (&mut output[..count], 0usize);
    for &entry in &entries[..patch_count] {
        index = index.checked_add((entry as u64 >> patch_width) as usize)?;
        let patch = entry & ((1 << patch_width) - 1);
        *values.get_mut(index)? |= patch.unbounded_shl(bit_width as u32);
    }
    for value in values {
        *value = value.wrapping_add(base);
    }
    Some(())
}

#[inline(always)]
fn decode_sign(value: u64, is_signed: bool) -> i64 {
    match is_signed {
        true => decode_zigzag(value),
        false => value as i64,
    }
}

#[inline(always)]
fn fill_sequence(values: &mut [i64], first: i64, step: i64) {
    let mut next = first;
    for value in values {
        *value = next;
        next = next.wrapping_add(step);
    }
}

/// `byte_count` must be from 1 to 8.
#[inline(always)]
fn take_big_endian(input: &mut &[u8], byte_count: usize) -> Option<u64> {
    let word = u64::from_be_bytes(*input.first_chunk()?);
    *input = &input[byte_count..];
    Some(word >> (64 - 8 * byte_count))
}

/// Unpacks `count` big-endian values, rounded up to a multiple of eight, and advances `input`.
fn unpack(input: &mut &[u8], bit_width: usize, count: usize, output: &mut [i64]) {
    let (groups, _) = output[..count.next_multiple_of(8)].as_chunks_mut();
    macro_rules! dispatch {
        ($($width:literal)*) => {
            match bit_width {
                $($width => unpack_groups::<$width>(input, groups),)*
                _ => unpack_groups::<64>(input, groups),
            }
        };
    }
    dispatch!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 26 28 30 32 40 48 56);
    *input = &input[(count * bit_width).div_ceil(8)..];
}

/// Eight values fill `WIDTH` bytes, so every offset and shift within a group is a constant.
fn unpack_groups<const WIDTH: usize>(input: &[u8], groups: &mut [[i64; 8]]) {
    for (group_index, group) in groups.iter_mut().enumerate() {
        let bytes = &input[group_index * WIDTH..][..WIDTH + 8];
        for (index, value) in group.iter_mut().enumerate() {
            let bit_offset = index * WIDTH;
            let word = bytes[bit_offset / 8..]
                .first_chunk()
                .copied()
                .unwrap_or_default();
            *value = (u64::from_be_bytes(word) << (bit_offset % 8) >> (64 - WIDTH)) as i64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::orc::stream::LOOKAHEAD_BYTES;

    type RunDecoder = fn(&mut &[u8], bool, &mut [i64]) -> Option<usize>;

    fn assert_decodes(decode_run: RunDecoder, run: &[u8], expected: &[i64]) {
        let mut padded = run.to_vec();
        padded.resize(LOOKAHEAD_BYTES, 0xff);
        let (mut input, mut output) = (&padded[..], [0; RUN_CAPACITY]);
        let count = decode_run(&mut input, false, &mut output).unwrap();
        assert_eq!(&output[..count], expected);
        assert_eq!(LOOKAHEAD_BYTES - input.len(), run.len());
    }

    /// Version 1 has no writer among the dependencies.
    #[test]
    fn decodes_version_1_runs() {
        assert_decodes(decode_run_v1, &[0x61, 0, 7], &[7; 100]);
        assert_decodes(decode_run_v1, &[1, 0xff, 100], &[100, 99, 98, 97]);
        assert_decodes(decode_run_v1, &[0xfd, 2, 0x80, 1, 11], &[2, 128, 11]);
    }

    #[test]
    fn no_header_reads_past_the_lookahead() {
        let mut output = [0; RUN_CAPACITY];
        for header in 0..=u16::MAX {
            let mut bytes = [0xff; LOOKAHEAD_BYTES];
            bytes[..4].copy_from_slice(&[(header >> 8) as u8, 0xff, header as u8, 0xff]);
            // The widest patch list comes after the widest values.
            let is_decoded = decode_run_v2(&mut &bytes[..], true, &mut output).is_some();
            assert!(is_decoded || header >> 14 >= 2, "{header:#x}");
        }
    }
}
