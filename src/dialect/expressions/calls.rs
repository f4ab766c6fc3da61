//! Inserts the implicit casts of function calls and other expressions that DataFusion has planned.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit};
use datafusion::common::utils::expr::COUNT_STAR_EXPANSION;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{Expr, TypeSignature, WindowFunctionDefinition, lit};
use itertools::Itertools;

use super::builder::ExprBuilder;
use crate::dialect::cast::{format_type, normalize_type};
use crate::dialect::coercion::{find_comparison_type, find_wider_type};

/// The conversions that are tried, in order, on arguments that a function of DataFusion rejects.
const FALLBACK_CONVERSIONS: [fn(&DataType) -> Option<DataType>; 3] = [
    |data_type| {
        matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
            .then_some(DataType::Interval(IntervalUnit::MonthDayNano))
    },
    |data_type| (data_type.is_string() || data_type.is_decimal()).then_some(DataType::Float64),
    |data_type| (!data_type.is_nested()).then_some(DataType::Utf8View),
];

impl ExprBuilder<'_> {
    /// Casts the direct operands of `expr`, whose own operands are finished.
    pub fn coerce_children(&self, mut expr: Expr) -> Result<Expr> {
        match expr {
            // DataFusion aliases a call that uses another name of its function.
            Expr::Alias(alias) => return self.coerce_children(*alias.expr),
            Expr::Between(between) => return self.plan_between(between),
            Expr::InList(list) => return self.plan_in_list(list),
            Expr::Case(case) => return self.plan_case(case),
            Expr::Like(ref mut like) => self.coerce_like(like)?,
            Expr::InSubquery(ref mut test) => {
                self.coerce_subquery(&mut test.expr, &mut test.subquery, |left, right| {
                    find_wider_type(&[left.clone(), right.clone()])
                })?
            }
            Expr::SetComparison(ref mut test) => {
                self.coerce_subquery(&mut test.expr, &mut test.subquery, find_comparison_type)?
            }
            Expr::ScalarFunction(ref mut call) => {
                if call.func.name() == "make_array" {
                    self.widen_in_place(call.args.iter_mut().collect(), "an array")?;
                }
                self.coerce_arguments(call.func.as_ref(), &mut call.args)?;
            }
            // Its arguments must remain the grouping keys.
            Expr::AggregateFunction(ref call) if call.func.name() == "grouping" => {
                if call.params.args.len() == 1 {
                    return self.coerce(expr, &DataType::Int8);
                }
            }
            // Only the form of `count(*)` is answered from statistics.
            Expr::AggregateFunction(ref mut call)
                if call.func.name() == "count" && call.params.args == [lit(1)] =>
            {
                call.params.args = vec![lit(COUNT_STAR_EXPANSION)];
            }
            Expr::AggregateFunction(ref mut call) => {
                self.coerce_arguments(call.func.as_ref(), &mut call.params.args)?
            }
            Expr::WindowFunction(ref mut call) => match &call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => {
                    self.coerce_arguments(function.as_ref(), &mut call.params.args)?
                }
                WindowFunctionDefinition::WindowUDF(function) => {
                    self.coerce_arguments(function.as_ref(), &mut call.params.args)?
                }
            },
            _ => {}
        }
        Ok(expr)
    }

    fn coerce_arguments(
        &self,
        function: &impl UDFCoercionExt,
        arguments: &mut [Expr],
    ) -> Result<()> {
        let types: Vec<_> = arguments
            .iter()
            .map(|argument| self.get_type(argument))
            .try_collect()?;
        let parameter_types = match find_parameter_types(function, &types) {
            Ok(parameter_types) => parameter_types,
            Err(_) if let Some(parameter_types) = find_fallback_types(function, &types) => {
                parameter_types
            }
            Err(error) => {
                let call = format!(
                    "{}({})",
                    function.name(),
                    types.iter().map(format_type).join(", ")
                );
                return match function.signature().type_signature {
                    TypeSignature::UserDefined => {
                        plan_err!("invalid call {call}: {}", error.message())
                    }
                    _ => {
                        plan_err!("invalid call {call}: the function does not take these arguments")
                    }
                };
            }
        };
        for (argument, parameter_type) in arguments.iter_mut().zip(parameter_types) {
            *argument = self.coerce(take(argument), &parameter_type)?;
        }
        Ok(())
    }
}

fn find_parameter_types(
    function: &impl UDFCoercionExt,
    types: &[DataType],
) -> Result<Vec<DataType>> {
    if function.signature().type_signature == TypeSignature::UserDefined {
        return function.coerce_types(types);
    }
    let fields = types
        .iter()
        .map(|data_type| Arc::new(Field::new("", data_type.clone(), true)));
    let fields = fields_with_udf(&fields.collect_vec(), function)?;
    Ok(fields
        .iter()
        .map(|field| field.data_type().clone())
        .collect())
}

/// Applies each fallback conversion to the first argument, and then to all of them. A function with
/// its own coercion has already decided which casts it allows.
fn find_fallback_types(
    function: &impl UDFCoercionExt,
    types: &[DataType],
) -> Option<Vec<DataType>> {
    if function.signature().type_signature == TypeSignature::UserDefined {
        return None;
    }
    let mut attempts = [1, types.len()]
        .into_iter()
        .cartesian_product(FALLBACK_CONVERSIONS);
    attempts.find_map(|(converted_count, convert_type)| {
        let mut types = types.to_vec();
        for data_type in types.iter_mut().take(converted_count) {
            if let Some(converted) = convert_type(&normalize_type(data_type)) {
                *data_type = converted;
            }
        }
        find_parameter_types(function, &types).ok()
    })
}
