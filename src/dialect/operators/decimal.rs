//! Decimal arithmetic with Spark's result types. A result is rounded half up, and is NULL if it
//! overflows or divides by zero.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray, Decimal128Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, i256};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr_common::datum::apply;

use crate::dialect::cast::{divide_half_up, get_power_of_ten};
use crate::dialect::coercion::get_decimal_digits;
use crate::dialect::functions::scalar::Call;
use crate::kernel::decimal::DecimalOperator;

const MAX_PRECISION: u8 = 38;
/// The scale below which a result is not reduced to fit more integer digits.
const MIN_ADJUSTED_SCALE: u8 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DecimalOperation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// `DIV`, whose result is a `BIGINT`.
    IntegerDivide,
}

/// A precision and a scale.
type Digits = (u8, u8);

fn get_digits(data_type: &DataType) -> Result<Digits> {
    get_decimal_digits(data_type)
        .ok_or_else(|| internal_datafusion_err!("{data_type} is not a decimal"))
}

impl DecimalOperation {
    /// Returns the precision and scale of the result, before they are limited to 38 digits.
    fn get_unlimited_digits(self, left: Digits, right: Digits) -> Digits {
        let (left_integer, right_integer) = (
            left.0.saturating_sub(left.1),
            right.0.saturating_sub(right.1),
        );
        let (integer_digits, scale) = match self {
            Self::Add | Self::Subtract => {
                (left_integer.max(right_integer) + 1, left.1.max(right.1))
            }
            Self::Multiply => (left_integer + right_integer + 1, left.1 + right.1),
            Self::Divide => (
                left_integer + right.1,
                MIN_ADJUSTED_SCALE.max(left.1 + right.0 + 1),
            ),
            Self::Remainder => (left_integer.min(right_integer), left.1.max(right.1)),
            Self::IntegerDivide => ((left_integer + right.1).max(1), 0),
        };
        (integer_digits + scale, scale)
    }

    fn get_result_digits(self, left: Digits, right: Digits) -> Digits {
        let (precision, scale) = self.get_unlimited_digits(left, right);
        let reduced_scale = scale.saturating_sub(precision.saturating_sub(MAX_PRECISION));
        (
            precision.min(MAX_PRECISION),
            reduced_scale.max(scale.min(MIN_ADJUSTED_SCALE)),
        )
    }

    pub fn get_result_type(self, left: &DataType, right: &DataType) -> Result<DataType> {
        let (precision, scale) = self.get_result_digits(get_digits(left)?, get_digits(right)?);
        Ok(match self {
            Self::IntegerDivide => DataType::Int64,
            _ => DataType::Decimal128(precision, scale as i8),
        })
    }

    /// Whether the result can be neither rounded nor NULL, so that DataFusion's operator gives it.
    pub fn is_exact(self, left: Digits, right: Digits) -> bool {
        self.get_kernel().is_some() && self.get_unlimited_digits(left, right).0 <= MAX_PRECISION
    }

    fn get_kernel(self) -> Option<DecimalOperator> {
        match self {
            Self::Add => Some(DecimalOperator::Add),
            Self::Subtract => Some(DecimalOperator::Subtract),
            Self::Multiply => Some(DecimalOperator::Multiply),
            _ => None,
        }
    }

    pub(super) fn evaluate(self, call: &Call) -> Result<ArrayRef> {
        let (left, right) = (&call.arguments[0], &call.arguments[1]);
        let digits = (
            get_digits(&left.data_type())?,
            get_digits(&right.data_type())?,
        );
        let (precision, scale) = self.get_result_digits(digits.0, digits.1);
        let limit = get_power_of_ten(precision).unsigned_abs();
        let fits = |unscaled: &i128| unscaled.unsigned_abs() < limit;
        if let Some(kernel) = self.get_kernel()
            && let Ok(result) = apply(left, right, |left, right| kernel.apply(left, right))
            && result.data_type() == *call.return_type
            && let result = result.into_array(call.row_count)?
            && result
                .as_primitive::<Decimal128Type>()
                .values()
                .iter()
                .all(fits)
        {
            return Ok(result);
        }
        let scales = [digits.0.1, digits.1.1, scale];
        let (narrow, wide) = (
            Formula::<i128>::new(self, scales),
            Formula::<i256>::new(self, scales),
        );
        let (left, right) = (call.get_array(0)?, call.get_array(1)?);
        let pairs = (left.as_primitive::<Decimal128Type>().iter())
            .zip(right.as_primitive::<Decimal128Type>());
        let results = pairs.map(|(left, right)| {
            let (left, right) = (left?, right?);
            let result = narrow
                .as_ref()
                .and_then(|formula| formula.apply(left, right));
            let compute_wide = || {
                wide.as_ref()?
                    .apply(i256::from_i128(left), i256::from_i128(right))?
                    .to_i128()
            };
            result.or_else(compute_wide).filter(fits)
        });
        Ok(match self {
            Self::IntegerDivide => Arc::new(
                results
                    .map(|result| Some(result? as i64))
                    .collect::<Int64Array>(),
            ),
            _ => Arc::new(
                results
                    .collect::<Decimal128Array>()
                    .with_data_type(call.return_type.clone()),
            ),
        })
    }
}

/// An operation on unscaled values of type `T`: both operands are multiplied by a power of ten, and
/// the result is divided by one.
struct Formula<T> {
    operation: DecimalOperation,
    left_factor: T,
    right_factor: T,
    divisor: T,
}

impl<T: ArrowNativeTypeOp> Formula<T> {
    /// Takes the scales of the operands and of the result. Returns `None` if a factor overflows `T`.
    fn new(operation: DecimalOperation, [left, right, result]: [u8; 3]) -> Option<Self> {
        use DecimalOperation::*;
        let (left_exponent, right_exponent, result_exponent) = match operation {
            Add | Subtract | Remainder => {
                let scale = left.max(right);
                (scale - left, scale - right, scale - result)
            }
            Multiply => (0, 0, left + right - result),
            Divide | IntegerDivide => (
                (result + right).saturating_sub(left),
                left.saturating_sub(result + right),
                0,
            ),
        };
        let get_power = |exponent: u8| T::usize_as(10).pow_checked(exponent.into()).ok();
        Some(Self {
            operation,
            left_factor: get_power(left_exponent)?,
            right_factor: get_power(right_exponent)?,
            divisor: get_power(result_exponent)?,
        })
    }

    /// Returns `None` on a division by zero, or if an intermediate value overflows `T`.
    fn apply(&self, left: T, right: T) -> Option<T> {
        let left = left.mul_checked(self.left_factor).ok()?;
        let right = right.mul_checked(self.right_factor).ok()?;
        let exact = match self.operation {
            DecimalOperation::Add => left.add_checked(right),
            DecimalOperation::Subtract => left.sub_checked(right),
            DecimalOperation::Multiply => left.mul_checked(right),
            DecimalOperation::Remainder => left.mod_checked(right),
            DecimalOperation::IntegerDivide => left.div_checked(right),
            DecimalOperation::Divide => {
                return (!right.is_zero()).then(|| divide_half_up(left, right));
            }
        };
        let exact = exact.ok()?;
        Some(if self.divisor == T::ONE {
            exact
        } else {
            divide_half_up(exact, self.divisor)
        })
    }
}
