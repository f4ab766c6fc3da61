//! `format_number`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::ScalarUDF;

use super::digits::{Digits, Number};
use crate::dialect::cast::normalize_type;
use crate::dialect::functions::scalar::{Call, Parameters, STRING_TYPE, define_function};
use crate::dialect::functions::text::rows::{Column, Ints, RETURNS_STRING, Rows, Strings};

/// `DecimalFormat` writes no more fraction digits for a `double` or a `long`.
const MAX_FRACTION_COUNT: usize = 340;

pub fn define_format_number() -> Arc<ScalarUDF> {
    define_function(
        &["format_number"],
        Parameters::Custom(coerce_types),
        RETURNS_STRING,
        compute_format_number,
    )
}

fn coerce_types(types: &[DataType]) -> Result<Vec<DataType>> {
    let [number_type, format_type] = types else {
        return plan_err!("the function does not take {} arguments", types.len());
    };
    let number_type = match normalize_type(number_type) {
        numeric if numeric.is_numeric() => numeric,
        DataType::Null | DataType::Utf8View => DataType::Float64,
        other => return plan_err!("expected a number, found {other}"),
    };
    let is_pattern = normalize_type(format_type).is_string();
    Ok(vec![
        number_type,
        if is_pattern {
            STRING_TYPE
        } else {
            DataType::Int32
        },
    ])
}

/// The subset of `DecimalFormat` without exponents, quotes, currencies and negative patterns.
struct Format<'a> {
    prefix: &'a str,
    suffix: &'a str,
    is_percentage: bool,
    group_size: usize,
    min_integer_count: usize,
    min_fraction_count: usize,
    max_fraction_count: usize,
}

impl<'a> Format<'a> {
    fn with_fraction(count: usize) -> Self {
        Self {
            prefix: "",
            suffix: "",
            is_percentage: false,
            group_size: 3,
            min_integer_count: 1,
            min_fraction_count: count,
            max_fraction_count: count,
        }
    }

    fn parse(pattern: &'a str) -> Option<Self> {
        const NUMBER_SYMBOLS: [char; 4] = ['#', '0', ',', '.'];
        if pattern.is_empty() {
            return Some(Self::with_fraction(0));
        }
        let (prefix, rest) = pattern.split_at(pattern.find(NUMBER_SYMBOLS)?);
        let suffix = rest.trim_start_matches(NUMBER_SYMBOLS);
        let number = &rest[..rest.len() - suffix.len()];
        let (integer, fraction) = number.split_once('.').unwrap_or((number, ""));
        let is_valid = !pattern.contains(['\'', ';', '¤', '‰'])
            && pattern.matches('%').count() < 2
            && !suffix.contains(NUMBER_SYMBOLS)
            && !suffix.starts_with('E')
            && !number.ends_with(['.', ','])
            && !integer.ends_with(',')
            && !integer.trim_start_matches(['#', ',']).contains('#')
            && fraction
                .trim_start_matches('0')
                .trim_start_matches('#')
                .is_empty();
        // In a pattern with a point and no 0, the # that is nearest to the point acts as 0.
        let has_implicit_zero = !fraction.is_empty() && !number.contains('0');
        is_valid.then(|| Self {
            prefix,
            suffix,
            is_percentage: pattern.contains('%'),
            group_size: integer.rsplit_once(',').map_or(0, |(_, group)| group.len()),
            min_integer_count: integer.matches('0').count()
                + usize::from(has_implicit_zero && !integer.is_empty()),
            min_fraction_count: fraction.matches('0').count()
                + usize::from(has_implicit_zero && integer.is_empty()),
            max_fraction_count: fraction.len(),
        })
    }

    fn write(&self, number: Number, output: &mut String) {
        let number = match number {
            Number::Float(value) if value.is_nan() => return output.push_str("NaN"),
            Number::Float(value) if self.is_percentage => Number::Float(value * 100.0),
            Number::Exact(unscaled, scale) if self.is_percentage => {
                Number::Exact(unscaled, scale - 2)
            }
            _ => number,
        };
        if number.is_negative() {
            output.push('-');
        }
        output.push_str(self.prefix);
        match number {
            Number::Float(value) if value.is_infinite() => output.push('∞'),
            _ => self.write_magnitude(number, output),
        }
        output.push_str(self.suffix);
    }

    fn write_magnitude(&self, number: Number, output: &mut String) {
        let (digits, max_count) = (Digits::new(number), self.max_fraction_count);
        let digits = match number {
            // The exact binary value decides what looks like a tie.
            Number::Float(value) if digits.count_fraction_digits() > max_count => {
                Digits::parse(&format!("{:.max_count$}", value.abs()))
            }
            _ => digits.round(max_count, true),
        };
        let fraction_count = self.min_fraction_count.max(digits.count_fraction_digits());
        let min_integer_count = self.min_integer_count.max(usize::from(fraction_count == 0));
        digits.write_integer(min_integer_count, self.group_size, output);
        digits.write_fraction(fraction_count, output);
    }
}

fn compute_format_number(call: &Call) -> Result<ArrayRef> {
    let numbers = Column::from_value(&call.arguments[0])?;
    let write = |row, format: Format, output: &mut String| {
        let number = Number::read(&numbers.array, numbers.get_index(row)).ok_or_else(|| {
            exec_datafusion_err!(
                "format_number does not support {}",
                numbers.array.data_type()
            )
        })?;
        format.write(number, output);
        Ok(true)
    };
    if call.arguments[1].data_type().is_string() {
        let patterns = Strings::read(call, 1)?;
        return Rows::new(call).write_strings(|row, output| {
            let pattern = patterns.get(row);
            let format = Format::parse(pattern).ok_or_else(|| {
                exec_datafusion_err!("format_number: the pattern '{pattern}' is not supported")
            })?;
            write(row, format, output)
        });
    }
    let counts = Ints::read(call, 1)?;
    Rows::new(call).write_strings(|row, output| match usize::try_from(counts.get(row)) {
        Ok(count @ ..=MAX_FRACTION_COUNT) => write(row, Format::with_fraction(count), output),
        Ok(count) => Err(exec_datafusion_err!(
            "format_number: {count} decimal places are too many"
        )),
        Err(_) => Ok(false),
    })
}
