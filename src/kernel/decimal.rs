//! `Decimal128` arithmetic without overflow checks, for operands that fit in 64 bits.

use std::iter::repeat;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric;
use arrow::datatypes::Decimal128Type;
use arrow::error::ArrowError;

#[derive(Clone, Copy, Debug)]
pub enum DecimalOperator {
    Add,
    Subtract,
    Multiply,
}

impl DecimalOperator {
    /// Returns the same values, type and errors as Arrow's kernel for this operator.
    pub fn apply(self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        match self.try_apply_unchecked(left, right) {
            Some(result) => Ok(Arc::new(result)),
            None => self.apply_checked(left, right),
        }
    }

    fn apply_checked(self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        match self {
            Self::Add => numeric::add(left, right),
            Self::Subtract => numeric::sub(left, right),
            Self::Multiply => numeric::mul(left, right),
        }
    }

    /// Returns `None` unless every operand and scale factor fits in an `i64`, which rules out
    /// overflow.
    fn try_apply_unchecked(self, left: &dyn Datum, right: &dyn Datum) -> Option<Decimal128Array> {
        let (left, right) = (Operand::try_new(left)?, Operand::try_new(right)?);
        let empty_result = self
            .apply_checked(&left.array.slice(0, 0), &right.array.slice(0, 0))
            .ok()?;
        let scale = empty_result.as_primitive::<Decimal128Type>().scale();
        let get_factor = |operand: Operand| {
            let exponent = i32::from(scale) - i32::from(operand.array.scale());
            10i64.checked_pow(exponent.try_into().ok()?)
        };
        let multiply = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let values = match self {
            Self::Multiply => left.combine(right, multiply),
            // Arrow's kernel is faster when it does not have to rescale.
            Self::Add | Self::Subtract if left.array.scale() == right.array.scale() => None,
            Self::Add | Self::Subtract => {
                let sign = if matches!(self, Self::Add) { 1 } else { -1 };
                let (left_factor, right_factor) = (get_factor(left)?, sign * get_factor(right)?);
                left.combine(right, |a, b| {
                    multiply(a, left_factor) + multiply(b, right_factor)
                })
            }
        }?;
        let nulls = NullBuffer::union(left.array.nulls(), right.array.nulls());
        let result = Decimal128Array::new(values.into(), nulls);
        Some(result.with_data_type(empty_result.data_type().clone()))
    }
}

/// An array or a non-NULL scalar.
#[derive(Clone, Copy)]
struct Operand<'a> {
    array: &'a Decimal128Array,
    is_scalar: bool,
}

impl<'a> Operand<'a> {
    fn try_new(datum: &'a dyn Datum) -> Option<Self> {
        let (array, is_scalar) = datum.get();
        let array = array.as_primitive_opt()?;
        // A scalar's null buffer has one bit, not one per row.
        (!is_scalar || array.nulls().is_none()).then_some(Self { array, is_scalar })
    }

    fn combine(self, other: Self, operation: impl Fn(i64, i64) -> i128) -> Option<Vec<i128>> {
        let (left, right) = (self.array.values(), other.array.values());
        match (self.is_scalar, other.is_scalar) {
            (true, false) => {
                let scalar = left[0];
                map_pairs(right.iter().map(|&value| (scalar, value)), operation)
            }
            (false, true) => map_pairs(left.iter().copied().zip(repeat(right[0])), operation),
            _ if left.len() != right.len() => None,
            _ => map_pairs(left.iter().copied().zip(right.iter().copied()), operation),
        }
    }
}

/// Applies `operation` to each pair. Returns `None` if a value does not fit in an `i64`.
#[inline(always)]
fn map_pairs(
    pairs: impl Iterator<Item = (i128, i128)>,
    operation: impl Fn(i64, i64) -> i128,
) -> Option<Vec<i128>> {
    let get_excess_bits = |value: i128| (value >> 64) as i64 ^ (value as i64 >> 63);
    let mut excess_bits = 0;
    let results = pairs.map(|(left, right)| {
        excess_bits |= get_excess_bits(left) | get_excess_bits(right);
        operation(left as i64, right as i64)
    });
    let results = results.collect();
    (excess_bits == 0).then_some(results)
}
