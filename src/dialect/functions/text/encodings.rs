//! Conversions between binary values and text: hexadecimal, Base64 and character sets.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::ScalarUDF;
use datafusion_spark::function::math as spark;

use super::rows::{
    BINARY_TYPE, Bytes, RETURNS_STRING, Rows, Strings, delegate_call, take_binary, take_strings,
};
use crate::dialect::functions::scalar::{
    Call, Parameters, Returns, STRING_TYPE, coerce_arguments, define_function,
};

/// The bytes in a line of 76 characters, after which MIME's Base64 has a line break.
const BYTES_PER_LINE: usize = 57;
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let returns_binary = || Returns::Fixed(BINARY_TYPE);
    vec![
        define_function(
            &["hex"],
            Parameters::Custom(coerce_hex),
            RETURNS_STRING,
            |call| delegate_call(call, &spark::hex()),
        ),
        define_function(&["unhex"], take_strings(1), returns_binary(), |call| {
            delegate_call(call, &spark::unhex())
        }),
        define_function(&["base64"], take_binary(), RETURNS_STRING, compute_base64),
        define_function(
            &["unbase64"],
            take_strings(1),
            returns_binary(),
            compute_unbase64,
        ),
        define_function(
            &["encode"],
            take_strings(2),
            returns_binary(),
            compute_encode,
        ),
        define_function(
            &["decode"],
            Parameters::Fixed(vec![BINARY_TYPE, STRING_TYPE], 2),
            RETURNS_STRING,
            compute_decode,
        ),
    ]
}

fn coerce_hex(types: &[DataType]) -> Result<Vec<DataType>> {
    let parameter_type = match types.first() {
        Some(first) if first.is_numeric() => DataType::Int64,
        Some(first) if first.is_binary() => BINARY_TYPE,
        _ => STRING_TYPE,
    };
    coerce_arguments(types, &[parameter_type], 1)
}

fn compute_base64(call: &Call) -> Result<ArrayRef> {
    let values = Bytes::read(call, 0)?;
    Rows::new(call).write_strings(|row, output| {
        for line in values.get(row).chunks(BYTES_PER_LINE) {
            if !output.is_empty() {
                output.push_str("\r\n");
            }
            STANDARD.encode_string(line, output);
        }
        Ok(true)
    })
}

/// Ignores the characters that are not in the alphabet, as MIME does.
fn compute_unbase64(call: &Call) -> Result<ArrayRef> {
    let (texts, mut symbols) = (Strings::read(call, 0)?, Vec::new());
    Rows::new(call).write_bytes(|row, output| {
        let text = texts.get(row);
        symbols.clear();
        symbols.extend(
            text.bytes()
                .filter(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)),
        );
        // Padding after a complete group carries no data.
        let data_length = symbols
            .iter()
            .rposition(|&symbol| symbol != b'=')
            .map_or(0, |index| index + 1);
        (LENIENT_BASE64.decode_vec(&symbols[..data_length], output))
            .map_err(|_| exec_datafusion_err!("unbase64: '{text}' is not valid Base64"))?;
        Ok(true)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    Ascii,
    Latin1,
    Utf8,
    /// Big-endian unless a byte order mark says otherwise.
    Utf16,
    Utf16Be,
    Utf16Le,
    Utf32,
}

fn parse_charset(call: &Call, name: &str) -> Result<Charset> {
    const CHARSETS: [(&str, Charset); 7] = [
        ("UTF-8", Charset::Utf8),
        ("US-ASCII", Charset::Ascii),
        ("ISO-8859-1", Charset::Latin1),
        ("UTF-16", Charset::Utf16),
        ("UTF-16BE", Charset::Utf16Be),
        ("UTF-16LE", Charset::Utf16Le),
        ("UTF-32", Charset::Utf32),
    ];
    match CHARSETS
        .iter()
        .find(|(other, _)| other.eq_ignore_ascii_case(name))
    {
        Some(&(_, charset)) => Ok(charset),
        None => exec_err!("{}: the character set '{name}' is not supported", call.name),
    }
}

fn compute_encode(call: &Call) -> Result<ArrayRef> {
    let (texts, names) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    Rows::new(call).write_bytes(|row, output| {
        let (text, name) = (texts.get(row), names.get(row));
        match parse_charset(call, name)? {
            Charset::Utf8 => output.extend(text.bytes()),
            charset @ (Charset::Ascii | Charset::Latin1) => {
                let max_character = if charset == Charset::Ascii {
                    '\x7f'
                } else {
                    'ÿ'
                };
                if text.chars().any(|character| character > max_character) {
                    return exec_err!("encode: '{text}' cannot be encoded in {name}");
                }
                output.extend(text.chars().map(|character| character as u8));
            }
            Charset::Utf16Le => output.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Charset::Utf32 => output.extend(text.chars().map(u32::from).flat_map(u32::to_be_bytes)),
            charset @ (Charset::Utf16 | Charset::Utf16Be) => {
                let mark = (charset == Charset::Utf16 && !text.is_empty()).then_some(0xfeff);
                output.extend(
                    mark.into_iter()
                        .chain(text.encode_utf16())
                        .flat_map(u16::to_be_bytes),
                );
            }
        }
        Ok(true)
    })
}

fn compute_decode(call: &Call) -> Result<ArrayRef> {
    let (values, names) = (Bytes::read(call, 0)?, Strings::read(call, 1)?);
    Rows::new(call).write_strings(|row, output| {
        let name = names.get(row);
        match decode_bytes(values.get(row), parse_charset(call, name)?, output) {
            Some(()) => Ok(true),
            None => exec_err!("decode: a value is not valid {name}"),
        }
    })
}

fn decode_bytes(bytes: &[u8], charset: Charset, output: &mut String) -> Option<()> {
    let (encoding, bytes) = match (charset, bytes) {
        (Charset::Ascii, _) if !bytes.is_ascii() => return None,
        (Charset::Ascii | Charset::Latin1, _) => {
            output.extend(bytes.iter().copied().map(char::from));
            return Some(());
        }
        (Charset::Utf32, _) => {
            let (units, []) = bytes
                .strip_prefix(&[0, 0, 0xfe, 0xff])
                .unwrap_or(bytes)
                .as_chunks()
            else {
                return None;
            };
            for &unit in units {
                output.push(char::from_u32(u32::from_be_bytes(unit))?);
            }
            return Some(());
        }
        (Charset::Utf8, _) => (encoding_rs::UTF_8, bytes),
        (Charset::Utf16, [0xff, 0xfe, rest @ ..]) | (Charset::Utf16Le, rest) => {
            (encoding_rs::UTF_16LE, rest)
        }
        (Charset::Utf16, [0xfe, 0xff, rest @ ..]) | (Charset::Utf16 | Charset::Utf16Be, rest) => {
            (encoding_rs::UTF_16BE, rest)
        }
    };
    output.push_str(&encoding.decode_without_bom_handling_and_without_replacement(bytes)?);
    Some(())
}
