//! `printf`, with the conversions `s`, `d`, `x`, `o`, `f`, `e`, `c`, `b`, `n` and `%`.

use std::fmt::Write;
use std::iter::repeat_n;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::ScalarUDF;
use jiff::tz::TimeZone;
use regex::Regex;

use super::digits::{Digits, Number};
use crate::dialect::cast::{cast_array, format_type, normalize_type};
use crate::dialect::functions::scalar::{Call, Parameters, STRING_TYPE, define_function};
use crate::dialect::functions::text::rows::{Column, RETURNS_STRING, Rows, Strings};

/// Captures the argument index, the flags, the width, the precision and the conversion.
static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)%(?:([0-9]{1,9})\$)?([-#+ 0,(<]*)([0-9]{0,9})(?:\.([0-9]{1,9}))?(.?)")
        .expect("the pattern is valid")
});

pub fn define_printf() -> Arc<ScalarUDF> {
    define_function(
        &["format_string", "printf"],
        Parameters::Custom(coerce_types),
        RETURNS_STRING,
        compute_printf,
    )
}

fn coerce_types(types: &[DataType]) -> Result<Vec<DataType>> {
    let Some((_, arguments)) = types.split_first() else {
        return plan_err!("the function requires a format");
    };
    let mut coerced = vec![STRING_TYPE];
    for data_type in arguments.iter().map(normalize_type) {
        // Spark formats its internal representation of the other types, such as a date's day number.
        if !(data_type.is_numeric()
            || data_type.is_string()
            || matches!(data_type, DataType::Boolean | DataType::Null))
        {
            return plan_err!(
                "cast the argument of type {} to STRING",
                format_type(&data_type)
            );
        }
        coerced.push(data_type);
    }
    Ok(coerced)
}

struct Argument {
    values: Column<ArrayRef>,
    texts: StringViewArray,
}

/// A specifier, and the literal text before it.
struct Specifier<'a> {
    prefix: &'a str,
    source: &'a str,
    argument_index: usize,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

/// Returns the specifiers of `format`, and the text after the last one.
fn parse_format(format: &str) -> (Vec<Specifier<'_>>, &str) {
    let (mut specifiers, mut end) = (Vec::new(), 0);
    let (mut next_index, mut argument_index) = (0, usize::MAX);
    for captures in SPECIFIER.captures_iter(format) {
        let get_text = |group| captures.get(group).map_or("", |found| found.as_str());
        let (whole, flags) = (captures.get_match(), get_text(2));
        let conversion = get_text(5).parse().unwrap_or_default();
        if !matches!(conversion, '%' | 'n') && !flags.contains('<') {
            argument_index = get_text(1).parse().unwrap_or_else(|_| {
                next_index += 1;
                next_index
            });
            argument_index = argument_index.wrapping_sub(1);
        }
        specifiers.push(Specifier {
            prefix: &format[end..whole.start()],
            source: whole.as_str(),
            argument_index,
            flags,
            width: get_text(3).parse().unwrap_or(0),
            precision: get_text(4).parse().ok(),
            conversion,
        });
        end = whole.end();
    }
    (specifiers, &format[end..])
}

fn compute_printf(call: &Call) -> Result<ArrayRef> {
    let formats = Strings::read(call, 0)?;
    let mut arguments = Vec::new();
    for value in &call.arguments[1..] {
        let values = Column::from_value(value)?;
        let texts = cast_array(&values.array, &STRING_TYPE, &TimeZone::UTC)?
            .as_string_view()
            .clone();
        arguments.push(Argument { values, texts });
    }
    let (mut format, mut parsed) = ("", parse_format(""));
    Rows::with_strict_arguments(call, 1).write_strings(|row, output| {
        if format != formats.get(row) {
            format = formats.get(row);
            parsed = parse_format(format);
        }
        for specifier in &parsed.0 {
            output.push_str(specifier.prefix);
            specifier.write(&arguments, row, output).ok_or_else(|| {
                exec_datafusion_err!(
                    "printf: '{}' is not supported, or lacks an argument of its type",
                    specifier.source
                )
            })?;
        }
        output.push_str(parsed.1);
        Ok(true)
    })
}

impl Specifier<'_> {
    fn has_flag(&self, flag: u8) -> bool {
        self.flags.as_bytes().contains(&flag)
    }

    /// Returns `None` if the specifier is invalid or does not apply to its argument.
    fn write(&self, arguments: &[Argument], row: usize, output: &mut String) -> Option<()> {
        let start = output.len();
        match self.conversion {
            '%' => output.push('%'),
            'n' => output.push('\n'),
            _ => self.write_argument(arguments.get(self.argument_index)?, row, output)?,
        }
        if self.conversion.is_ascii_uppercase() {
            let upper_case = output[start..].to_uppercase();
            output.replace_range(start.., &upper_case);
        }
        let padding_length = self
            .width
            .saturating_sub(output[start..].encode_utf16().count());
        let offset = if self.has_flag(b'-') {
            output.len()
        } else {
            start
        };
        output.insert_str(offset, &" ".repeat(padding_length));
        Some(())
    }

    fn write_argument(&self, argument: &Argument, row: usize, output: &mut String) -> Option<()> {
        let (array, index) = (&argument.values.array, argument.values.get_index(row));
        let text = argument
            .texts
            .is_valid(index)
            .then(|| argument.texts.value(index));
        let conversion = self.conversion.to_ascii_lowercase();
        let allowed_flags = match self.conversion {
            's' | 'S' | 'b' | 'B' | 'c' | 'C' => "-<",
            'x' | 'X' | 'o' => "-<#0",
            'e' | 'E' => "-<+ 0(",
            'd' | 'f' => "-<+ 0(,",
            _ => return None,
        };
        let has_conflict = self.has_flag(b'-') && self.has_flag(b'0')
            || self.precision.is_some() && "dxoc".contains(conversion);
        if has_conflict || !self.flags.chars().all(|flag| allowed_flags.contains(flag)) {
            return None;
        }
        let text = match (conversion, text) {
            ('b', None) => "false",
            ('b', Some(_)) if *array.data_type() != DataType::Boolean => "true",
            ('b' | 's', Some(text)) => text,
            (_, None) => "null",
            _ => return self.write_number(array, index, conversion, output),
        };
        match self.precision {
            Some(length) => output.push_str(&String::from_utf16_lossy(
                &text.encode_utf16().take(length).collect::<Vec<_>>(),
            )),
            None => output.push_str(text),
        }
        Some(())
    }

    fn write_number(
        &self,
        array: &ArrayRef,
        index: usize,
        conversion: char,
        output: &mut String,
    ) -> Option<()> {
        let (number, is_integer) = (Number::read(array, index)?, array.data_type().is_integer());
        if is_integer == matches!(conversion, 'e' | 'f') {
            return None;
        }
        let (sign, suffix) = match (number, number.is_negative()) {
            (Number::Float(value), _) if value.is_nan() => ("", ""),
            _ if conversion == 'x' && self.has_flag(b'#') => ("0x", ""),
            _ if conversion == 'o' && self.has_flag(b'#') => ("0", ""),
            _ if matches!(conversion, 'x' | 'o' | 'c') => ("", ""),
            (_, true) if self.has_flag(b'(') => ("(", ")"),
            (_, true) => ("-", ""),
            _ if self.has_flag(b'+') => ("+", ""),
            _ => (if self.has_flag(b' ') { " " } else { "" }, ""),
        };
        let start = output.len();
        output.push_str(sign);
        match (conversion, number) {
            ('c', Number::Exact(code, _)) => output.push(char::from_u32(code.try_into().ok()?)?),
            ('x' | 'o', Number::Exact(value, _)) => {
                let bits = value & ((1 << (8 * array.data_type().primitive_width()?)) - 1);
                if conversion == 'x' {
                    write!(output, "{bits:x}")
                } else {
                    write!(output, "{bits:o}")
                }
                .ok()?;
            }
            (_, Number::Float(value)) if !value.is_finite() => {
                output.extend([if value.is_nan() { "NaN" } else { "Infinity" }, suffix]);
                return Some(());
            }
            _ => self.write_digits(Digits::new(number), conversion, output)?,
        }
        output.push_str(suffix);
        if self.has_flag(b'0') {
            let zeros: String =
                repeat_n('0', self.width.saturating_sub(output.len() - start)).collect();
            output.insert_str(start + sign.len(), &zeros);
        }
        Some(())
    }

    fn write_digits(
        &self,
        mut digits: Digits,
        conversion: char,
        output: &mut String,
    ) -> Option<()> {
        let fraction_count = self
            .precision
            .unwrap_or(if conversion == 'd' { 0 } else { 6 });
        let is_scaled = conversion == 'e' && !digits.is_zero();
        let mut exponent = 0;
        if is_scaled {
            exponent = std::mem::replace(&mut digits.point, 1) - 1;
        }
        digits = digits.round(fraction_count, false);
        if is_scaled {
            exponent += std::mem::replace(&mut digits.point, 1) - 1;
        }
        digits.write_integer(1, if self.has_flag(b',') { 3 } else { 0 }, output);
        digits.write_fraction(fraction_count, output);
        if conversion == 'e' {
            write!(output, "e{exponent:+03}").ok()?;
        }
        Some(())
    }
}
