//! Numbers as decimal digits, which can be rounded to any precision.

use std::iter::repeat_n;

use arrow::array::downcast_integer_array;
use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};

/// An element of a numeric array.
#[derive(Clone, Copy)]
pub enum Number {
    /// An unscaled value and its scale.
    Exact(i128, i8),
    Float(f64),
}

impl Number {
    /// Returns `None` if `array` is not numeric.
    pub fn read(array: &dyn Array, index: usize) -> Option<Self> {
        Some(downcast_integer_array!(
            array => Self::Exact(array.value(index).into(), 0),
            &DataType::Decimal128(_, scale) => Self::Exact(array.as_primitive::<Decimal128Type>().value(index), scale),
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(index).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(index)),
            _ => return None
        ))
    }

    pub fn is_negative(self) -> bool {
        match self {
            Self::Exact(unscaled, _) => unscaled < 0,
            Self::Float(value) => value.is_sign_negative() && !value.is_nan(),
        }
    }
}

/// The magnitude of a finite number: `0.d1d2...` times 10 to the power of `point`.
pub struct Digits {
    /// ASCII digits without trailing zeros. Zero has none.
    digits: Vec<u8>,
    pub point: i64,
}

impl Digits {
    /// A floating-point number gets the fewest digits that identify it.
    pub fn new(number: Number) -> Self {
        match number {
            Number::Exact(unscaled, scale) => {
                let digits = unscaled.unsigned_abs().to_string().into_bytes();
                let point = digits.len() as i64 - i64::from(scale);
                Self { digits, point }.normalize()
            }
            Number::Float(value) => Self::parse(&value.abs().to_string()),
        }
    }

    /// `text` has digits and an optional decimal point.
    pub fn parse(text: &str) -> Self {
        let (integer, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = [integer.as_bytes(), fraction.as_bytes()].concat();
        Self {
            digits,
            point: integer.len() as i64,
        }
        .normalize()
    }

    fn normalize(mut self) -> Self {
        let zero_count = self
            .digits
            .iter()
            .take_while(|&&digit| digit == b'0')
            .count();
        self.digits.drain(..zero_count);
        while self.digits.pop_if(|digit| *digit == b'0').is_some() {}
        self.point = if self.digits.is_empty() {
            0
        } else {
            self.point - zero_count as i64
        };
        self
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    pub fn count_fraction_digits(&self) -> usize {
        (self.digits.len() as i64 - self.point).max(0) as usize
    }

    /// Rounds to `fraction_count` digits. A tie rounds away from zero, unless `ties_to_even`.
    pub fn round(mut self, fraction_count: usize, ties_to_even: bool) -> Self {
        let Ok(kept_count) = usize::try_from(self.point + fraction_count as i64) else {
            return Self::parse("");
        };
        let is_even = (self.get_digit(kept_count as i64 - 1) as u8).is_multiple_of(2);
        let rounds_up = match self.digits.get(kept_count..) {
            None | Some([]) => return self,
            Some([b'5']) => !(ties_to_even && is_even),
            Some([first, ..]) => *first >= b'5',
        };
        self.digits.truncate(kept_count);
        if rounds_up {
            while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
            match self.digits.last_mut() {
                Some(digit) => *digit += 1,
                None => (self.digits, self.point) = (vec![b'1'], self.point + 1),
            }
        }
        self.normalize()
    }

    fn get_digit(&self, index: i64) -> char {
        let digit = usize::try_from(index)
            .ok()
            .and_then(|index| self.digits.get(index));
        digit.map_or('0', |&digit| digit.into())
    }

    /// Appends at least `min_count` digits, with commas between groups of `group_size` if it is not 0.
    pub fn write_integer(&self, min_count: usize, group_size: usize, output: &mut String) {
        let count = min_count.max(self.point.max(0) as usize);
        for remaining in (0..count).rev() {
            output.push(self.get_digit(self.point - 1 - remaining as i64));
            if remaining > 0 && remaining.is_multiple_of(group_size) {
                output.push(',');
            }
        }
    }

    /// Appends a decimal point and `count` digits, or nothing if `count` is 0.
    pub fn write_fraction(&self, count: usize, output: &mut String) {
        output.extend(repeat_n('.', count.min(1)));
        output.extend((0..count as i64).map(|index| self.get_digit(self.point + index)));
    }
}
