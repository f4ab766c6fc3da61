//! Rewrites `count(DISTINCT a, b)` and `(a, b) IN (SELECT ..)`, which DataFusion supports for one
//! column only.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Query, Select, Value,
};

use crate::hiveql::syntax::{
    build_alias, build_binary, build_call, build_case, build_conjunction, build_derived,
    build_select_all, to_query,
};

/// Rewrites `count(DISTINCT a, b)` to count the distinct structs of the rows without a NULL.
pub(super) fn rewrite_count_distinct(function: &mut Function) -> Result<()> {
    let FunctionArguments::List(list) = &mut function.args else {
        return Ok(());
    };
    if list.duplicate_treatment != Some(DuplicateTreatment::Distinct)
        || !function.name.to_string().eq_ignore_ascii_case("count")
    {
        return Ok(());
    }
    let mut values = Vec::new();
    for argument in &list.args {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument else {
            return not_impl_err!("count(DISTINCT {argument}) is not supported: list the columns");
        };
        values.push(Expr::Nested(Box::new(value.clone())));
    }
    let checks = values
        .iter()
        .map(|value| Expr::IsNotNull(Box::new(value.clone())));
    if let (Some(has_no_null), 2..) = (build_conjunction(checks), values.len()) {
        let fields = values.into_iter().enumerate();
        let fields = fields.flat_map(|(index, value)| {
            [
                Expr::value(Value::SingleQuotedString(format!("c{index}"))),
                value,
            ]
        });
        list.args = vec![FunctionArg::Unnamed(
            build_case([(has_no_null, build_call("named_struct", fields))]).into(),
        )];
    }
    Ok(())
}

/// Rewrites `(a, b) [NOT] IN (query)` to `EXISTS`, with SQL's three-valued result.
pub(super) fn rewrite_tuple_in(expr: &mut Expr) {
    if let Expr::InSubquery {
        expr: tuple,
        subquery,
        negated,
    } = expr
        && let Expr::Tuple(values) = &**tuple
    {
        *expr = build_case([
            (
                build_exists(values, subquery, false),
                Expr::value(Value::Boolean(!*negated)),
            ),
            (
                build_exists(values, subquery, true),
                Expr::value(Value::Boolean(*negated)),
            ),
        ]);
    }
}

/// Like [`rewrite_tuple_in`], but false instead of NULL: for the conjuncts of a filter, where the two
/// are equivalent, and of a select item, where Spark returns false.
pub(super) fn rewrite_tuple_in_filter(filter: &mut Expr) {
    match filter {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::And,
            right,
        } => {
            rewrite_tuple_in_filter(left);
            rewrite_tuple_in_filter(right);
        }
        Expr::Nested(inner) => rewrite_tuple_in_filter(inner),
        Expr::InSubquery {
            expr: tuple,
            subquery,
            negated,
        } if let Expr::Tuple(values) = &**tuple => {
            *filter = build_exists(values, subquery, *negated);
        }
        _ => {}
    }
}

/// Returns the condition that a row of `query` equals `values` or, if `negated`, that every row
/// differs from them.
fn build_exists(values: &[Expr], query: &Query, negated: bool) -> Expr {
    let columns =
        Vec::from_iter((0..values.len()).map(|index| Ident::new(format!("__in_{index}"))));
    let equalities = values.iter().zip(&columns).map(|(value, column)| {
        build_binary(
            Expr::Nested(Box::new(value.clone())),
            BinaryOperator::Eq,
            Expr::Identifier(column.clone()),
        )
    });
    let selection = build_conjunction(equalities).map(|is_equal| match negated {
        true => Expr::IsNotFalse(Box::new(Expr::Nested(Box::new(is_equal)))),
        false => is_equal,
    });
    let rows = build_derived(
        query.clone(),
        Some(build_alias(Ident::new("__in"), columns)),
    );
    Expr::Exists {
        subquery: Box::new(to_query(Select {
            selection,
            ..build_select_all(rows)
        })),
        negated,
    }
}
