//! Hides expressions from the rewrites of `simplify_expressions` that change their value.
//!
//! Operands are wrapped in an alias: no simplifier pattern matches through one, but its contents
//! are still simplified.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, lit, try_cast,
};

use super::decimals::parse_float_literal;
use super::patch::ApplyRule;
use crate::format::is_unsafe_to_unwrap;

pub fn simplify_expressions(
    node: LogicalPlan,
    rule: ApplyRule,
) -> Result<Transformed<LogicalPlan>> {
    let schema = match node.inputs()[..] {
        [] => Arc::clone(node.schema()),
        [input] => Arc::clone(input.schema()),
        ref inputs => Arc::new(merge_schema(inputs)),
    };
    let names = NamePreserver::new(&node);
    let hidden = node.map_expressions(|expr| {
        let hide = |expr: Expr| {
            let hidden = expr
                .clone()
                .transform_up(|expr| hide_operands(expr, &schema))?;
            Ok(match hidden.transformed {
                true => hidden.update_data(|hidden| names.save(&expr).restore(hidden)),
                false => hidden,
            })
        };
        match expr {
            Expr::GroupingSet(_) => expr.map_children(hide),
            _ => hide(expr),
        }
    })?;
    if !hidden.transformed {
        return rule(hidden.data);
    }
    let node = rule(hidden.data)?.data;
    let has_named_outputs = matches!(
        node,
        LogicalPlan::Projection(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Distinct(_)
    );
    let unalias_operands = |expr: Expr| {
        let name = names.save(&expr);
        let unaliased = expr.map_children(|operand| Ok(operand.unalias_nested()))?;
        Ok(unaliased.update_data(|expr| name.restore(expr)))
    };
    let unaliased = node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(unalias_operands),
        _ if has_named_outputs => unalias_operands(expr),
        _ => Ok(expr.unalias_nested()),
    })?;
    Ok(Transformed::yes(unaliased.data))
}

fn hide_operands(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let hides_all = is_simplified_wrongly(&expr, schema);
    let expr = parse_float_literal(expr)
        .transform_data(|expr| Ok(preserve_case_expr(expr, schema)))?
        .transform_data(|expr| rewrite_operand(expr, schema))?;
    expr.transform_data(|expr| match expr {
        Expr::Alias(_) => Ok(Transformed::no(expr)),
        _ => expr.map_children(|operand| {
            if !hides_all && !is_lossy_cast(&operand, schema) {
                return Ok(Transformed::no(operand));
            }
            let name = operand.schema_name().to_string();
            Ok(Transformed::yes(operand.alias(name)))
        }),
    })
}

/// Whether a pattern that matches `expr` and its operands would change the result.
fn is_simplified_wrongly(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::{And, BitwiseAnd, BitwiseOr, BitwiseXor, Or};
    let is_bitwise = |expr: &Expr| {
        matches!(
            expr,
            Expr::BinaryExpr(BinaryExpr {
                op: BitwiseAnd | BitwiseOr | BitwiseXor,
                ..
            })
        )
    };
    let is_wrong = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            // Lists are intersected and subtracted as sets, without regard to NULL.
            And => is_in_list(right) && is_in_list(left),
            Or => is_in_list(right) && is_in_list(left) && !is_in_list(expr),
            // The simplifier treats negation as the bitwise complement.
            BitwiseAnd | BitwiseOr | BitwiseXor => {
                matches!(**left, Expr::Negative(_)) || matches!(**right, Expr::Negative(_))
            }
            _ => false,
        },
        Expr::Negative(operand) => is_bitwise(operand),
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            // The simplifier rewrites it to `IN`, where a NULL element makes the result NULL.
            ("array_has", [array, _]) => {
                let is_nullable_element = |expr: &Expr| {
                    Ok(
                        matches!(expr, Expr::ScalarFunction(call) if call.name() == "make_array"
                        && call.args.iter().any(|element| element.nullable(schema).unwrap_or(true))),
                    )
                };
                matches!(array.exists(is_nullable_element), Ok(true))
                    || array.as_literal().is_some()
            }
            _ => false,
        },
        _ => false,
    };
    // Constants are evaluated, not rewritten.
    is_wrong && expr.any_column_refs()
}

/// Replaces an operand with an equivalent expression where the faulty pattern matches a constant,
/// which an alias cannot hide.
fn rewrite_operand(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let pattern = match &mut expr {
        // `d % 1` becomes 0 for a decimal that cannot be NULL.
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Modulo,
            ..
        }) if let Ok((_, field)) = left.to_field(schema)
            && field.data_type().is_decimal()
            && !field.is_nullable() =>
        {
            **left = try_cast(std::mem::take(&mut **left), field.data_type().clone());
            return Ok(Transformed::yes(expr));
        }
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::RegexMatch | Operator::RegexIMatch,
            right,
            ..
        }) => &mut **right,
        Expr::ScalarFunction(call) if call.name() == "regexp_like" && call.args.len() > 1 => {
            &mut call.args[1]
        }
        _ => return Ok(Transformed::no(expr)),
    };
    // A match with `.*` becomes `IS NOT NULL`, which is false for NULL.
    let rewritten = std::mem::take(pattern).transform_up(|part| match part.as_literal() {
        Some(text) if text.try_as_str() == Some(Some(".*")) => Ok(Transformed::yes(lit(
            ScalarValue::from(".*?").cast_to(&text.data_type())?,
        ))),
        _ => Ok(Transformed::no(part)),
    })?;
    *pattern = rewritten.data;
    Ok(Transformed::new_transformed(expr, rewritten.transformed))
}

/// The simplifier rewrites a boolean `CASE` to `AND` and `OR`, which evaluate every branch for all
/// rows. It skips a `CASE` with an operand, so a `CASE` with a fallible branch gets the operand
/// `true`.
fn preserve_case_expr(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let is_fallible = |expr: &Expr| {
        Ok(match expr {
            Expr::BinaryExpr(binary) => matches!(binary.op, Operator::Divide | Operator::Modulo),
            Expr::Cast(_) | Expr::ScalarFunction(_) => expr.any_column_refs(),
            _ => false,
        })
    };
    if matches!(&expr, Expr::Case(case) if case.expr.is_none())
        && matches!(expr.exists(is_fallible), Ok(true))
        && matches!(expr.get_type(schema), Ok(DataType::Boolean))
        && let Expr::Case(case) = &mut expr
    {
        case.expr = Some(Box::new(lit(true)));
        return Transformed::yes(expr);
    }
    Transformed::no(expr)
}

/// Whether `expr` is a cast for which the simplifier's rewrite of `CAST(c AS type) = literal` to `c
/// = CAST(literal AS type of c)` changes the result.
fn is_lossy_cast(expr: &Expr, schema: &DFSchema) -> bool {
    let (Expr::Cast(Cast { expr: input, field }) | Expr::TryCast(TryCast { expr: input, field })) =
        expr
    else {
        return false;
    };
    input.any_column_refs()
        && input
            .get_type(schema)
            .is_ok_and(|from| is_unsafe_to_unwrap(&from, field.data_type()))
}

/// Whether `expr` is an `IN` list, or becomes one when it is simplified.
fn is_in_list(expr: &Expr) -> bool {
    let is_member = |expr: &Expr| match expr {
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::Eq, ..
        }) => true,
        Expr::InList(list) => !list.negated,
        Expr::Not(_) => false,
        _ => is_in_list(expr),
    };
    match expr {
        Expr::InList(_) => true,
        Expr::Not(operand) => is_in_list(operand),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => is_member(right) && is_member(left),
        _ => false,
    }
}
