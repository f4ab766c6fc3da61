//! Plans arithmetic on dates, timestamps and intervals.

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast, lit};

use super::builder::{ExprBuilder, reject_operands};
use crate::dialect::cast::{
    DAY_INTERVAL_TYPE, MONTH_INTERVAL_TYPE, TIME_INTERVAL_TYPE, normalize_type,
};
use crate::dialect::coercion::find_wider_type;
use crate::dialect::operators::OPERATORS;
use crate::dialect::timestamps::{TIMESTAMP_TYPE, is_utc_zone};

impl ExprBuilder<'_> {
    pub(super) fn plan_temporal_arithmetic(
        &self,
        left: Expr,
        operator: Operator,
        right: Expr,
    ) -> Result<Expr> {
        use DataType::*;
        use Operator::*;
        let left_type = normalize_type(&self.get_type(&left)?);
        let right_type = normalize_type(&self.get_type(&right)?);
        let is_factor =
            |data_type: &DataType| data_type.is_numeric() || matches!(data_type, Utf8View | Null);
        let to_days = |date| Result::<_>::Ok(cast(self.coerce(date, &Date32)?, Int32));
        match (&left_type, operator, &right_type) {
            (Time32(_) | Time64(_), ..) | (.., Time32(_) | Time64(_)) => {
                Ok(binary_expr(left, operator, right))
            }
            (Date32, Plus | Minus, Int8 | Int16 | Int32 | Int64) => {
                let days = binary_expr(to_days(left)?, operator, self.coerce(right, &Int32)?);
                Ok(cast(days, Date32))
            }
            (Date32 | Utf8View | Null, Minus, Date32) | (Date32, Minus, Null) => {
                self.coerce(to_days(left)? - to_days(right)?, &DAY_INTERVAL_TYPE)
            }
            (Date32 | Timestamp(..) | Utf8View | Null, Minus, Date32 | Timestamp(..))
            | (Timestamp(..), Minus, Utf8View | Null) => {
                Ok(self.to_local_time(left)? - self.to_local_time(right)?)
            }
            (Date32 | Timestamp(..), Plus, Null) => self.coerce(right, &TIMESTAMP_TYPE),
            (Date32, Plus | Minus, Interval(_)) => {
                Ok(binary_expr(self.coerce(left, &Date32)?, operator, right))
            }
            (Date32 | Timestamp(..), Plus | Minus, Interval(_) | Duration(_)) => {
                self.add_interval(left, operator, right)
            }
            (Utf8View, Plus | Minus, Interval(_) | Duration(_)) => {
                self.coerce(self.add_interval(left, operator, right)?, &Utf8View)
            }
            (Int8 | Int16 | Int32 | Int64, Plus, Date32)
            | (Null | Interval(_) | Duration(_), Plus, Date32 | Timestamp(..) | Utf8View) => {
                self.plan_temporal_arithmetic(right, Plus, left)
            }
            (Interval(_) | Duration(_) | Null, Plus | Minus, Interval(_) | Duration(_) | Null) => {
                let common_type = find_wider_type(&[left_type, right_type])
                    .unwrap_or(Interval(IntervalUnit::MonthDayNano));
                Ok(binary_expr(
                    self.coerce(left, &common_type)?,
                    operator,
                    self.coerce(right, &common_type)?,
                ))
            }
            (&MONTH_INTERVAL_TYPE | &DAY_INTERVAL_TYPE | Duration(_), Multiply | Divide, _)
                if is_factor(&right_type) =>
            {
                let interval = match left_type {
                    MONTH_INTERVAL_TYPE => left,
                    _ => self.coerce(left, &TIME_INTERVAL_TYPE)?,
                };
                let number = self.coerce(right, &Float64)?;
                Ok(OPERATORS.scale_interval.call(match operator {
                    Multiply => vec![interval, number, lit(1.0)],
                    _ => vec![interval, lit(1.0), number],
                }))
            }
            (_, Multiply, Interval(_) | Duration(_)) if is_factor(&left_type) => {
                self.plan_temporal_arithmetic(right, Multiply, left)
            }
            _ => reject_operands(&left_type, operator, &right_type),
        }
    }

    /// Adds `interval` to the local time of `timestamp`, or subtracts it.
    fn add_interval(&self, timestamp: Expr, operator: Operator, interval: Expr) -> Result<Expr> {
        if !matches!(self.get_type(&interval)?, DataType::Duration(_)) {
            return self.to_instant(binary_expr(
                self.to_local_time(timestamp)?,
                operator,
                interval,
            ));
        }
        let timestamp = self.coerce(timestamp, &TIMESTAMP_TYPE)?;
        let duration = self.coerce(interval, &TIME_INTERVAL_TYPE)?;
        Ok(match operator {
            _ if is_utc_zone(self.zone) => binary_expr(timestamp, operator, duration),
            Operator::Plus => OPERATORS.add_duration.call(vec![timestamp, duration]),
            _ => {
                let negated =
                    self.plan_temporal_arithmetic(duration, Operator::Multiply, lit(-1))?;
                OPERATORS.add_duration.call(vec![timestamp, negated])
            }
        })
    }

    /// Converts an instant to its local time in the session time zone.
    pub fn to_local_time(self, instant: Expr) -> Result<Expr> {
        let instant = self.coerce(instant, &TIMESTAMP_TYPE)?;
        Ok(if is_utc_zone(self.zone) {
            instant
        } else {
            OPERATORS.to_local_time.call(vec![instant])
        })
    }

    /// The inverse of [`Self::to_local_time`].
    pub fn to_instant(self, local_time: Expr) -> Result<Expr> {
        let local_time = self.coerce(local_time, &TIMESTAMP_TYPE)?;
        Ok(if is_utc_zone(self.zone) {
            local_time
        } else {
            OPERATORS.to_instant.call(vec![local_time])
        })
    }
}
