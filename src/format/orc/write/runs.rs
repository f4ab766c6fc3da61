//! ORC's run-length encodings.

use crate::format::orc::decode::BIT_WIDTHS;
use crate::format::orc::protobuf::{encode_zigzag, push_varint};

const MAX_INTEGER_RUN_LENGTH: usize = 512;
const MAX_BYTE_RUN_LENGTH: usize = 128;
const MIN_REPEAT_LENGTH: usize = 3;

/// Encodes `values` in version 2. Each run has a constant step or is bit-packed, which are the
/// fastest kinds to decode.
pub fn encode_integers(values: &[i64], is_signed: bool) -> Vec<u8> {
    let encode_sign = |value: i64| {
        if is_signed {
            encode_zigzag(value)
        } else {
            value as u64
        }
    };
    let mut output = Vec::new();
    for run in values.chunks(MAX_INTEGER_RUN_LENGTH) {
        let make_header = |kind: usize, width_code: usize| {
            ((kind << 14 | width_code << 9 | (run.len() - 1)) as u16).to_be_bytes()
        };
        if let Some(step) = find_constant_step(run) {
            output.extend(make_header(3, 0));
            push_varint(&mut output, encode_sign(run[0]));
            push_varint(&mut output, encode_zigzag(step));
            continue;
        }
        let all_bits = run.iter().fold(0, |bits, &value| bits | encode_sign(value));
        let bit_count = (u64::BITS - all_bits.leading_zeros()) as usize;
        let width_code = BIT_WIDTHS.partition_point(|&width| width < bit_count);
        output.extend(make_header(1, width_code));
        pack_bits(
            run.iter().map(|&value| encode_sign(value)),
            BIT_WIDTHS[width_code],
            &mut output,
        );
    }
    output
}

fn find_constant_step(run: &[i64]) -> Option<i64> {
    let mut steps = run.windows(2).map(|pair| pair[1].checked_sub(pair[0]));
    let step = steps.next().filter(|_| run.len() >= MIN_REPEAT_LENGTH)??;
    steps
        .all(|next_step| next_step == Some(step))
        .then_some(step)
}

/// Appends the low `bit_width` bits of each value, from the most significant, and pads the last byte.
fn pack_bits(values: impl Iterator<Item = u64>, bit_width: usize, output: &mut Vec<u8>) {
    let (mut pending, mut pending_count) = (0u128, 0);
    for value in values {
        pending = pending << bit_width | u128::from(value);
        pending_count += bit_width;
        if pending_count >= 64 {
            pending_count -= 64;
            output.extend(((pending >> pending_count) as u64).to_be_bytes());
        }
    }
    let last_word = (pending << (64 - pending_count)) as u64;
    output.extend(&last_word.to_be_bytes()[..pending_count.div_ceil(8)]);
}

pub fn encode_bytes(bytes: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    for run in bytes.chunks(MAX_BYTE_RUN_LENGTH) {
        if run.len() >= MIN_REPEAT_LENGTH && run.iter().all(|&byte| byte == run[0]) {
            output.extend([(run.len() - MIN_REPEAT_LENGTH) as u8, run[0]]);
        } else {
            output.push((run.len() as u8).wrapping_neg());
            output.extend(run);
        }
    }
    output
}

pub fn encode_bits(bits: impl Iterator<Item = bool>) -> Vec<u8> {
    let mut bytes = Vec::new();
    pack_bits(bits.map(u64::from), 1, &mut bytes);
    encode_bytes(&bytes)
}
