//! Plans explicit casts, implicit casts and `CHAR` padding.

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, ScalarUDF, cast, lit};
use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::common::fields::CHAR_LENGTH_KEY;
use crate::dialect::cast::{CastMode, cast_with_mode, format_type, normalize_type};
use crate::dialect::coercion::{find_wider_type, get_decimal_digits};
use crate::dialect::operators::OPERATORS;
use crate::dialect::timestamps::is_utc_zone;

/// Builds expressions over the columns of `schema`, in the session time zone `zone`.
#[derive(Clone, Copy)]
pub struct ExprBuilder<'a> {
    pub schema: &'a DFSchema,
    pub zone: &'a TimeZone,
}

impl ExprBuilder<'_> {
    pub fn get_type(&self, expr: &Expr) -> Result<DataType> {
        expr.get_type(self.schema)
    }

    /// Returns `n` if `expr` has the type `CHAR(n)`.
    pub(super) fn get_char_length(&self, expr: &Expr) -> Result<Option<i64>> {
        if !matches!(
            expr,
            Expr::Column(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::ScalarFunction(_)
                | Expr::ScalarSubquery(_)
        ) {
            return Ok(None);
        }
        let (_, field) = expr.to_field(self.schema)?;
        let length = field.metadata().get(CHAR_LENGTH_KEY);
        Ok(length
            .and_then(|length| length.parse().ok())
            .filter(|_| *field.data_type() == DataType::Utf8View))
    }

    /// Restores the padding that scans remove from a `CHAR` value. Returns any other `expr`
    /// unchanged.
    pub fn pad_char(&self, expr: Expr) -> Result<Expr> {
        Ok(match self.get_char_length(&expr)? {
            Some(length) => OPERATORS.pad_char.call(vec![expr, lit(length)]),
            None => expr,
        })
    }

    /// Plans an implicit cast. A literal remains a literal.
    pub fn coerce(&self, expr: Expr, target: &DataType) -> Result<Expr> {
        self.convert(expr, target, CastMode::Legacy)
    }

    /// Plans `CAST` or `TRY_CAST`.
    pub fn plan_cast(&self, expr: Expr, target: &DataType, mode: CastMode) -> Result<Expr> {
        Ok(match self.convert(expr, target, mode)? {
            // An integer literal would be a position in GROUP BY, and would have a smaller
            // precision in decimal arithmetic.
            literal @ Expr::Literal(..) if target.is_integer() => cast(literal, target.clone()),
            converted => converted,
        })
    }

    /// Plans a literal such as `DATE '2024-03-01'`.
    pub fn plan_typed_literal(&self, text: &str, target: &DataType) -> Result<Expr> {
        match self.convert_literal(&text.into(), target, CastMode::Try)? {
            value if value.is_null() => {
                plan_err!("'{text}' is not a valid {} literal", format_type(target))
            }
            value => Ok(lit(value)),
        }
    }

    /// Plans the conversion of a value for the table column `column_name`. Unlike `CAST`, it fails on
    /// a value that `target` cannot represent.
    pub fn plan_store_cast(
        &self,
        expr: Expr,
        target: &DataType,
        column_name: &str,
    ) -> Result<Expr> {
        let source = self.get_type(&expr)?;
        // The sum of a date and an integer ends in this cast.
        if (&source, target) == (&DataType::Int32, &DataType::Date32) {
            return Ok(cast(expr, DataType::Date32));
        }
        // Between exact numbers Arrow's cast also fails on overflow, and it keeps the query's order.
        if [&source, target]
            .into_iter()
            .all(|data_type| data_type.is_integer() || data_type.is_decimal())
        {
            return Ok(cast(expr, target.clone()));
        }
        if self.is_builtin_cast(&source, target) {
            return self.coerce(expr, target);
        }
        let call = self.call_cast(&OPERATORS.store_cast, expr, target, Some(lit(column_name)));
        call.map_err(|error| error.context(format!("casting the value for column {column_name}")))
    }

    fn convert(&self, expr: Expr, target: &DataType, mode: CastMode) -> Result<Expr> {
        if let Some(value) = expr.as_literal() {
            if let Some(Some(text)) = value.try_as_str()
                && target.is_temporal()
                && ["epoch", "now", "today", "tomorrow", "yesterday"]
                    .contains(&text.trim().to_lowercase().as_str())
            {
                return plan_err!(
                    "the special date '{text}' is not supported: use current_date or a literal date"
                );
            }
            return Ok(lit(self.convert_literal(value, target, mode)?));
        }
        let source = self.get_type(&expr)?;
        let expr = if source == DataType::Utf8View {
            self.pad_char(expr)?
        } else {
            expr
        };
        match mode {
            _ if source == *target => Ok(expr),
            _ if self.is_builtin_cast(&source, target) => Ok(cast(expr, target.clone())),
            CastMode::Legacy => self.call_cast(&OPERATORS.cast, expr, target, None),
            CastMode::Try => self.call_cast(&OPERATORS.try_cast, expr, target, None),
        }
    }

    pub(super) fn convert_literal(
        &self,
        value: &ScalarValue,
        target: &DataType,
        mode: CastMode,
    ) -> Result<ScalarValue> {
        if value.data_type() == *target {
            return Ok(value.clone());
        }
        ScalarValue::try_from_array(
            &cast_with_mode(&value.to_array()?, target, self.zone, mode)?,
            0,
        )
    }

    fn call_cast(
        &self,
        function: &ScalarUDF,
        expr: Expr,
        target: &DataType,
        last_argument: Option<Expr>,
    ) -> Result<Expr> {
        // The kernel reports a pair of types without a cast even if there are no rows.
        cast_with_mode(
            &new_empty_array(&self.get_type(&expr)?),
            target,
            self.zone,
            CastMode::Try,
        )?;
        let arguments = [expr, lit(ScalarValue::try_new_null(target)?)];
        Ok(function.call(arguments.into_iter().chain(last_argument).collect()))
    }

    /// Whether Arrow's cast from `source` to `target` never fails, and gives Spark's result.
    fn is_builtin_cast(&self, source: &DataType, target: &DataType) -> bool {
        use DataType::*;
        if let Timestamp(_, Some(_)) = target {
            return source == target;
        }
        let (source, target) = (&normalize_type(source), &normalize_type(target));
        match (source, target) {
            _ if source == target => true,
            (Null, _) => !target.is_nested(),
            (Int8 | Int16 | Int32 | Int64 | Boolean, Float32 | Float64 | Utf8View)
            | (Float32, Float64) => true,
            (Boolean, _) => target.is_integer(),
            (Date32, Timestamp(..)) => is_utc_zone(self.zone),
            // Arrow divides two doubles, which is correctly rounded if both are exact.
            (Decimal128(..=15, _), Float64) => true,
            (Decimal128(..), Int8 | Int16 | Int32 | Int64) => false,
            _ => get_decimal_digits(source)
                .zip(get_decimal_digits(target))
                .is_some_and(|(source, target)| {
                    source.1 <= target.1
                        && source.0.saturating_sub(source.1) <= target.0.saturating_sub(target.1)
                }),
        }
    }

    /// Returns the wider type of `types`. `construct` names their clause or function in the error.
    pub fn require_wider_type(types: &[DataType], construct: &str) -> Result<DataType> {
        find_wider_type(types).ok_or_else(|| {
            let names = types.iter().map(format_type).unique().join(" and ");
            plan_datafusion_err!("{construct} has values of the incompatible types {names}")
        })
    }

    /// Casts each of `exprs` to their wider type, and returns that type.
    pub fn widen_in_place(&self, exprs: Vec<&mut Expr>, construct: &str) -> Result<DataType> {
        let types: Vec<_> = exprs.iter().map(|expr| self.get_type(expr)).try_collect()?;
        let target = Self::require_wider_type(&types, construct)?;
        for expr in exprs {
            self.coerce_in_place(expr, &target)?;
        }
        Ok(target)
    }

    pub(super) fn coerce_in_place(&self, expr: &mut Expr, target: &DataType) -> Result<()> {
        *expr = self.coerce(std::mem::take(expr), target)?;
        Ok(())
    }

    /// Returns the types of two operands. Beside a decimal, an integer literal is a decimal with as
    /// many digits as it has.
    pub(super) fn get_operand_types(&self, left: &Expr, right: &Expr) -> Result<[DataType; 2]> {
        let narrow_type = |expr: &Expr, data_type: &DataType, other_type: &DataType| {
            let value: i64 = match *expr.as_literal().filter(|_| other_type.is_decimal())? {
                ScalarValue::Int16(value) => value?.into(),
                ScalarValue::Int32(value) => value?.into(),
                ScalarValue::Int64(value) => value?,
                _ => return Some(data_type.clone()),
            };
            Some(DataType::Decimal128(
                value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1,
                0,
            ))
        };
        let (left_type, right_type) = (self.get_type(left)?, self.get_type(right)?);
        let narrowed = (
            narrow_type(left, &left_type, &right_type),
            narrow_type(right, &right_type, &left_type),
        );
        Ok([
            narrowed.0.unwrap_or(left_type),
            narrowed.1.unwrap_or(right_type),
        ])
    }
}

pub(super) fn reject_operands<T>(
    left: &DataType,
    operator: Operator,
    right: &DataType,
) -> Result<T> {
    let (left, right) = (format_type(left), format_type(right));
    let operator = match operator {
        Operator::BitwiseXor => "^",
        other => &other.to_string(),
    };
    plan_err!("the operator {operator} does not apply to {left} and {right}")
}
