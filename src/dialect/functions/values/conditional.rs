//! Functions that choose among their arguments. Those that become `CASE` evaluate an argument only
//! for the rows that need it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray};
use arrow::compute::nullif;
use arrow::datatypes::DataType::{self, Boolean, Int32, Null};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::functions::core::{greatest, least};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{ColumnarValue, Expr, Operator, ScalarUDF, binary_expr, lit};
use datafusion::physical_expr_common::datum::apply_cmp;

use super::arguments::{
    check_argument_count, coerce_strictly, coerce_values, find_common_type, get_first_type,
    parameters,
};
use super::rewritten::define_rewritten_function;
use crate::dialect::cast::{cast_array, format_type, normalize_type};
use crate::dialect::coercion::find_comparison_type;
use crate::dialect::functions::scalar::{Call, Parameters, Returns, STRING_TYPE, define_function};
use crate::dialect::functions::text::rows::{RETURNS_FIRST_TYPE, Strings, delegate_call};

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let get_boolean = |_: &[DataType]| Ok(Boolean);
    let get_branch_type = |types: &[DataType]| Ok(types[1].clone());
    let coerce_value = |types: &[DataType]| coerce_values(types, 1, 1);
    vec![
        define_rewritten_function(
            &["if"],
            |types| {
                let branches = coerce_branches(types)?;
                Ok([coerce_strictly(&types[..1], &[Boolean], 1)?, branches].concat())
            },
            get_branch_type,
            |arguments, _| Ok(choose_branch(arguments, |condition| condition)),
        ),
        define_rewritten_function(
            &["nvl2"],
            |types| coerce_branches(types).map(|branches| [&types[..1], &branches].concat()),
            get_branch_type,
            |arguments, _| Ok(choose_branch(arguments, Expr::is_not_null)),
        ),
        define_rewritten_function(
            &["coalesce"],
            |types| coerce_alternatives(types, 1, usize::MAX),
            get_first_type,
            |arguments, _| Ok(choose_non_null(arguments)),
        ),
        define_rewritten_function(
            &["nvl", "ifnull"],
            |types| coerce_alternatives(types, 2, 2),
            get_first_type,
            |arguments, _| Ok(choose_non_null(arguments)),
        ),
        define_rewritten_function(
            &["zeroifnull"],
            |types| {
                check_argument_count(types, 1, 1)?;
                Ok(vec![find_common_type(&[types[0].clone(), Int32])?])
            },
            get_first_type,
            |mut arguments, context| {
                let data_type = context.get_data_type(&arguments[0])?;
                arguments.push(lit(ScalarValue::from(0).cast_to(&data_type)?));
                Ok(choose_non_null(arguments))
            },
        ),
        define_rewritten_function(
            &["isnull"],
            coerce_value,
            get_boolean,
            |mut arguments, _| Ok(arguments.remove(0).is_null()),
        ),
        define_rewritten_function(
            &["isnotnull"],
            coerce_value,
            get_boolean,
            |mut arguments, _| Ok(arguments.remove(0).is_not_null()),
        ),
        define_rewritten_function(
            &["equal_null"],
            |types| Ok(vec![get_comparison_type(types)?; 2]),
            get_boolean,
            |mut arguments, _| {
                Ok(binary_expr(
                    arguments.remove(0),
                    Operator::IsNotDistinctFrom,
                    arguments.remove(0),
                ))
            },
        ),
        define_function(
            &["nullif"],
            Parameters::Custom(|types| {
                get_comparison_type(types).map(|other| vec![types[0].clone(), other])
            }),
            RETURNS_FIRST_TYPE,
            |call| replace_with_null(call, &call.arguments[1]),
        ),
        define_function(
            &["nullifzero"],
            Parameters::Custom(coerce_value),
            RETURNS_FIRST_TYPE,
            |call| {
                let data_type = get_comparison_type(&[call.return_type.clone(), Int32])?;
                replace_with_null(call, &ScalarValue::from(0).cast_to(&data_type)?.into())
            },
        ),
        define_function(
            &["greatest"],
            Parameters::Custom(coerce_extremes),
            RETURNS_FIRST_TYPE,
            |call| delegate_call(call, &greatest()),
        ),
        define_function(
            &["least"],
            Parameters::Custom(coerce_extremes),
            RETURNS_FIRST_TYPE,
            |call| delegate_call(call, &least()),
        ),
        define_function(
            &["assert_true"],
            parameters!([Boolean, STRING_TYPE], 1),
            Returns::Fixed(Null),
            |call| {
                let conditions = call.get_array(0)?;
                let failed_row = conditions
                    .as_boolean()
                    .iter()
                    .position(|value| value != Some(true));
                raise_error(call, failed_row, 1)
            },
        ),
        define_function(
            &["raise_error"],
            parameters!([STRING_TYPE], 1),
            Returns::Fixed(Null),
            |call| raise_error(call, (0..call.row_count).next(), 0),
        ),
    ]
}

fn coerce_alternatives(
    types: &[DataType],
    minimum: usize,
    maximum: usize,
) -> Result<Vec<DataType>> {
    check_argument_count(types, minimum, maximum)?;
    Ok(vec![find_common_type(types)?; types.len()])
}

/// The parameter types of the two arguments that follow a condition.
fn coerce_branches(types: &[DataType]) -> Result<Vec<DataType>> {
    check_argument_count(types, 3, 3)?;
    coerce_alternatives(&types[1..], 2, 2)
}

/// Unlike `coalesce`, `greatest` and `least` do not convert other types to strings.
fn coerce_extremes(types: &[DataType]) -> Result<Vec<DataType>> {
    let parameters = coerce_alternatives(types, 1, usize::MAX)?;
    let mut types = types.iter().map(normalize_type);
    match types.find(|data_type| !data_type.is_string() && !data_type.is_null()) {
        Some(other) if parameters[0].is_string() => {
            plan_err!("STRING and {} have no common order", format_type(&other))
        }
        _ => Ok(parameters),
    }
}

fn get_comparison_type(types: &[DataType]) -> Result<DataType> {
    check_argument_count(types, 2, 2)?;
    find_comparison_type(&types[0], &types[1]).map_or_else(|| find_common_type(types), Ok)
}

fn choose_branch(mut arguments: Vec<Expr>, create_condition: fn(Expr) -> Expr) -> Expr {
    let otherwise = arguments.pop().map(Box::new);
    let condition = create_condition(arguments.remove(0));
    let branch = (Box::new(condition), Box::new(arguments.remove(0)));
    Expr::Case(Case::new(None, vec![branch], otherwise))
}

fn choose_non_null(mut arguments: Vec<Expr>) -> Expr {
    if arguments.len() == 1 {
        return arguments.remove(0);
    }
    let otherwise = arguments.pop().map(Box::new);
    let create_branch = |value: Expr| (Box::new(value.clone().is_not_null()), Box::new(value));
    Expr::Case(Case::new(
        None,
        arguments.into_iter().map(create_branch).collect(),
        otherwise,
    ))
}

/// Returns argument 0, with NULL where it equals `other` after a cast to the type of `other`.
fn replace_with_null(call: &Call, other: &ColumnarValue) -> Result<ArrayRef> {
    let values = call.get_array(0)?;
    if values.data_type().is_null() {
        return Ok(values);
    }
    let compared = cast_array(&values, &other.data_type(), &call.get_zone()?)?;
    let is_equal = apply_cmp(Operator::Eq, &compared.into(), other)?.into_array(call.row_count)?;
    Ok(nullif(&values, is_equal.as_boolean())?)
}

/// Fails if there is a `failed_row`, with the message in argument `message_index`.
fn raise_error(call: &Call, failed_row: Option<usize>, message_index: usize) -> Result<ArrayRef> {
    let Some(row) = failed_row else {
        return Ok(Arc::new(NullArray::new(call.row_count)));
    };
    let messages = Strings::read_or(call, message_index, "the condition is not true")?;
    exec_err!(
        "{}: {}",
        call.name,
        messages.get_optional(row).unwrap_or("NULL")
    )
}
