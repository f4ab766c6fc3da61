//! Rewrites a statement's expressions as [`Operation`]s, and isolates its `VALUES` lists and set
//! operations for `HiveSetPlanner`.

use std::mem::take;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, ScalarValue, not_impl_err, plan_err};
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, GroupByExpr, Ident,
    Interval, LambdaFunction, NamedWindowExpr, OrderByKind, Query, Select, SelectItem, SetExpr,
    Statement, Subscript, TableFactor, TableSampleKind, TimezoneInfo, UnaryOperator, Value,
    VisitMut, VisitorMut, WindowType, visit_expressions_mut,
};

use super::literals::parse_number;
use super::operation::Operation;
use super::relations::{isolate_body, restore_body};
use super::select_list::{name_items, visit_statement};
use crate::dialect::functions::rewrite_call;
use crate::hiveql::parse::{parse_type_name, unescape};
use crate::hiveql::syntax::{build_binary, build_call, is_same_name, take_expr};
use crate::table::definition::ColumnType;

/// Lowers `sql`, whose names are resolved. Only a state from `apply_dialect` can plan the result.
pub fn lower_expressions(sql: &mut Sql) -> Result<()> {
    visit_statement(sql, &mut ExpressionLowering::default())
}

#[derive(Default)]
struct ExpressionLowering {
    /// The enclosing relations, innermost last.
    relations: Vec<EnclosingRelation>,
}

struct EnclosingRelation {
    /// The relation's `TABLESAMPLE` clause, which is planned as it was written.
    sample: Option<TableSampleKind>,
    /// Whether it is a `PIVOT` or an `UNPIVOT`, in which a tuple is a list and not a struct.
    is_pivot: bool,
}

fn get_sample_mut(factor: &mut TableFactor) -> Option<&mut Option<TableSampleKind>> {
    match factor {
        TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => Some(sample),
        _ => None,
    }
}

impl VisitorMut for ExpressionLowering {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Self::Break> {
        if let Statement::CreateTable(table) = statement {
            for column in &mut table.columns {
                match &mut column.data_type {
                    DataType::Timestamp(precision @ None, TimezoneInfo::None) => {
                        *precision = Some(6)
                    }
                    DataType::Decimal(digits @ ExactNumberInfo::None) => {
                        *digits = ExactNumberInfo::Precision(10)
                    }
                    _ => {}
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        // DataFusion recognizes a recursive CTE by the `UNION` at its root.
        if let Some(with) = query.with.as_mut().filter(|with| with.recursive) {
            with.cte_tables
                .iter_mut()
                .for_each(|cte| restore_body(&mut cte.query.body));
        }
        if let Some(OrderByKind::Expressions(keys)) =
            query.order_by.as_mut().map(|order_by| &mut order_by.kind)
        {
            keys.iter_mut()
                .for_each(|key| restore_position(&mut key.expr));
        }
        restore_literals(&mut query.limit_clause);
        restore_literals(&mut query.fetch);
        if matches!(
            *query.body,
            SetExpr::SetOperation { .. } | SetExpr::Values(_)
        ) {
            isolate_body(&mut query.body);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        name_items(select, |_| true);
        simplify_grouping_keys(select);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            keys.iter_mut().for_each(restore_position);
        }
        for definition in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = &mut definition.1 {
                restore_literals(&mut window.window_frame);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        self.relations.push(EnclosingRelation {
            sample: get_sample_mut(factor).and_then(Option::take),
            is_pivot: matches!(
                factor,
                TableFactor::Pivot { .. } | TableFactor::Unpivot { .. }
            ),
        });
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let (Some(relation), Some(sample)) = (self.relations.pop(), get_sample_mut(factor)) {
            *sample = relation.sample;
        }
        match factor {
            // A generator is not planned as a function.
            TableFactor::TableFunction { expr, .. } => {
                if let (Some(Operation::Coerce), Expr::BinaryOp { left, .. }) =
                    (Operation::from_expr(expr), &mut *expr)
                {
                    *expr = take_expr(left);
                }
            }
            // DataFusion's table functions require its own literal types.
            TableFactor::Table { args, .. } => restore_literals(args),
            TableFactor::Function { args, .. } => restore_literals(args),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        // The sign belongs to the literal, so that -2147483648 is an INT.
        if let Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: operand,
        } = expr
            && let Expr::Value(literal) = operand.as_ref()
            && let Value::Number(digits, _) = &literal.value
        {
            *expr = Expr::value(Value::Number(format!("-{digits}"), false));
        }
        if let Expr::Tuple(values) = expr
            && !self
                .relations
                .last()
                .is_some_and(|relation| relation.is_pivot)
        {
            *expr = Expr::Struct {
                values: take(values),
                fields: Vec::new(),
            };
        }
        if let Expr::Lambda(lambda) = expr {
            separate_parameter_fields(lambda);
        }
        rewrite_call(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let lowered = lower_expr(take_expr(expr));
        *expr = lowered.map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        ControlFlow::Continue(())
    }
}

/// Rewrites `x.field` as `(x).field` for each parameter `x`, because DataFusion looks up a
/// qualified name only among columns.
fn separate_parameter_fields(lambda: &mut LambdaFunction) {
    let parameters = &lambda.params;
    let is_parameter = |name: &Ident| {
        parameters
            .iter()
            .any(|parameter| is_same_name(&parameter.name, name))
    };
    let _ = visit_expressions_mut(&mut lambda.body, |expr| {
        if let Expr::CompoundIdentifier(parts) = expr
            && parts.first().is_some_and(is_parameter)
        {
            let root = Box::new(Expr::Identifier(parts.remove(0)));
            let access_chain = take(parts)
                .into_iter()
                .map(|part| AccessExpr::Dot(Expr::Identifier(part)))
                .collect();
            *expr = Expr::CompoundFieldAccess {
                root: Box::new(Expr::Nested(root)),
                access_chain,
            };
        } else if let Expr::CompoundFieldAccess { root, .. } = expr
            && matches!(root.as_ref(), Expr::Identifier(name) if is_parameter(name))
        {
            let parameter = take_expr(root);
            **root = Expr::Nested(Box::new(parameter));
        }
        ControlFlow::<()>::Continue(())
    });
}

/// Avoids the grouping keys that DataFusion cannot plan.
fn simplify_grouping_keys(select: &mut Select) {
    let GroupByExpr::Expressions(keys, _) = &mut select.group_by else {
        return;
    };
    // A cast has the name of its operand, and forms no further groups if that is also a key.
    let original_keys = keys.clone();
    keys.retain(|key| !matches!(key, Expr::Cast { expr, .. } if original_keys.contains(expr)));
    // The alias of a `BIGINT` literal would be read as a position.
    for item in &mut select.projection {
        if let SelectItem::ExprWithAlias { expr, .. } = item
            && let Expr::Value(literal) = &*expr
            && let Value::Number(text, _) = &literal.value
            && !keys.is_empty()
            && matches!(parse_number(text), Ok(ScalarValue::Int64(_)))
        {
            *expr = Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(expr.clone()),
                data_type: DataType::BigInt(None),
                array: false,
                format: None,
            };
        }
    }
}

/// Restores an integer literal in `ORDER BY` or `GROUP BY`, where it is the position of a column.
fn restore_position(key: &mut Expr) {
    if let Some(Operation::Number(text)) = Operation::from_expr(key)
        && text.parse::<i64>().is_ok()
    {
        *key = Expr::value(Value::Number(text, false));
    }
}

/// Restores the numbers and intervals in `node`, for a clause that DataFusion reads from the syntax
/// tree.
fn restore_literals(node: &mut impl VisitMut) {
    let _ = visit_expressions_mut(node, |expr| {
        match Operation::from_expr(expr) {
            Some(Operation::Number(text)) => {
                let digits = text.trim_end_matches(char::is_alphabetic);
                *expr = Expr::value(Value::Number(digits.to_owned(), false));
            }
            // A table function requires nanoseconds, which this cast gives.
            Some(Operation::TypedString(ColumnType::Timestamp, _)) => {
                let data_type = DataType::Timestamp(None, TimezoneInfo::None);
                *expr = Expr::Cast {
                    kind: CastKind::Cast,
                    expr: Box::new(take_expr(expr)),
                    data_type,
                    array: false,
                    format: None,
                };
            }
            Some(Operation::Interval(text)) => {
                *expr = Expr::Interval(Interval {
                    value: create_string(text).into(),
                    leading_field: None,
                    leading_precision: None,
                    last_field: None,
                    fractional_seconds_precision: None,
                });
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

fn get_string(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(literal) => literal.value.clone().into_string(),
        _ => None,
    }
}

/// Lowers `expr`, whose operands are already lowered.
fn lower_expr(mut expr: Expr) -> Result<Expr> {
    match expr {
        Expr::Value(ref literal) if let Value::Number(text, _) = &literal.value => {
            Operation::Number(text.clone()).to_literal()
        }
        Expr::Interval(Interval {
            ref value,
            leading_field: None,
            ..
        }) if let Some(text) = get_string(value) => Operation::Interval(text).to_literal(),
        Expr::Interval(ref mut interval) => {
            restore_literals(interval);
            Ok(expr)
        }
        Expr::TypedString(ref literal)
            if let Some(column_type) = parse_type_name(&literal.data_type.to_string())
                && let Some(text) = literal.value.value.clone().into_string() =>
        {
            Operation::TypedString(column_type, unescape(&text)).to_literal()
        }
        Expr::Cast {
            kind,
            expr: operand,
            data_type,
            array: false,
            format: None,
        } if let Some(column_type) = parse_type_name(&data_type.to_string()) => {
            if !column_type.is_valid() {
                return plan_err!("{column_type} is not a valid type");
            }
            check_cast_operand(&operand)?;
            match kind {
                CastKind::Cast | CastKind::DoubleColon => {
                    Operation::Cast(column_type).apply_to(*operand)
                }
                CastKind::TryCast | CastKind::SafeCast => {
                    Operation::TryCast(column_type).apply_to(*operand)
                }
            }
        }
        Expr::UnaryOp {
            op: UnaryOperator::Plus,
            expr,
        } => Operation::Plus.apply_to(*expr),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => Operation::Minus.apply_to(*expr),
        Expr::UnaryOp {
            op: UnaryOperator::BitwiseNot,
            expr,
        } => Operation::BitwiseNot.apply_to(*expr),
        // DataFusion does not accept a binary operator as this operand.
        Expr::AtTimeZone {
            timestamp,
            time_zone,
        } => Ok(Expr::AtTimeZone {
            timestamp: Box::new(Expr::Nested(timestamp)),
            time_zone,
        }),
        Expr::IsNotDistinctFrom(left, right) => {
            Ok(build_binary(*left, BinaryOperator::Spaceship, *right))
        }
        Expr::IsDistinctFrom(left, right) => Ok(negate(build_binary(
            *left,
            BinaryOperator::Spaceship,
            *right,
        ))),
        Expr::CompoundFieldAccess { root, access_chain } => lower_access_chain(*root, access_chain),
        Expr::Function(ref mut function) => {
            if let Some(WindowType::WindowSpec(window)) = &mut function.over {
                restore_literals(&mut window.window_frame);
            }
            Operation::Coerce.apply_to(expr)
        }
        Expr::BinaryOp { left, op, right } if let Some(name) = get_operator_function(&op) => {
            create_call(name, [*left, *right])
        }
        Expr::RLike {
            negated,
            expr,
            pattern,
            ..
        } => {
            let call = create_call("rlike", [*expr, *pattern])?;
            Ok(if negated { negate(call) } else { call })
        }
        Expr::Extract { field, expr, .. } => create_call(
            "date_part",
            [create_string(field.to_string().trim_matches('\'')), *expr],
        ),
        Expr::Array(array) => create_call("make_array", array.elem),
        Expr::Like {
            ref mut escape_char,
            ..
        }
        | Expr::ILike {
            ref mut escape_char,
            ..
        } => {
            if let Some(escape) = escape_char
                && let Some(text) = escape.value.clone().into_string()
            {
                escape.value = Value::SingleQuotedString(unescape(&text));
            }
            Operation::Coerce.apply_to(expr)
        }
        Expr::Between { .. }
        | Expr::InList { .. }
        | Expr::InSubquery { .. }
        | Expr::Case { .. }
        | Expr::Trim { .. } => Operation::Coerce.apply_to(expr),
        Expr::AnyOp { ref right, .. } | Expr::AllOp { ref right, .. }
            if matches!(**right, Expr::Subquery(_)) =>
        {
            Operation::Coerce.apply_to(expr)
        }
        other => Ok(other),
    }
}

fn create_string(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// Returns a call of the function `name`, with implicit casts.
fn create_call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Result<Expr> {
    Operation::Coerce.apply_to(build_call(name, arguments))
}

fn negate(condition: Expr) -> Expr {
    Expr::UnaryOp {
        op: UnaryOperator::Not,
        expr: condition.into(),
    }
}

/// Returns the name of the function that implements `operator`, if one does.
fn get_operator_function(operator: &BinaryOperator) -> Option<&'static str> {
    match operator {
        BinaryOperator::StringConcat => Some("concat"),
        BinaryOperator::PGBitwiseShiftLeft => Some("shiftleft"),
        BinaryOperator::PGBitwiseShiftRight => Some("shiftright"),
        _ => None,
    }
}

/// Rejects a cast of an interval literal whose result depends on units that its type does not keep.
fn check_cast_operand(operand: &Expr) -> Result<()> {
    let Some(Operation::Interval(text)) = Operation::from_expr(operand) else {
        return Ok(());
    };
    let uppercase = text.to_uppercase();
    let units = Vec::from_iter(
        uppercase
            .split_whitespace()
            .skip(1)
            .step_by(2)
            .map(|unit| unit.trim_end_matches('S')),
    );
    match units[..] {
        ["DAY" | "WEEK"] | ["YEAR", "MONTH"] | ["DAY", .., "SECOND"] => Ok(()),
        _ => not_impl_err!(
            "CAST of INTERVAL '{text}' is not supported: write it as DAY, DAY TO SECOND or YEAR TO MONTH"
        ),
    }
}

fn lower_access_chain(root: Expr, access_chain: Vec<AccessExpr>) -> Result<Expr> {
    let (mut base, mut steps) = (root, access_chain.into_iter().peekable());
    // The leading names may include a qualifier, which DataFusion resolves.
    if let Expr::Identifier(first) = &base {
        let mut parts = vec![first.clone()];
        while let Some(AccessExpr::Dot(Expr::Identifier(part))) =
            steps.next_if(|step| matches!(step, AccessExpr::Dot(Expr::Identifier(_))))
        {
            parts.push(part);
        }
        if parts.len() > 1 {
            base = Expr::CompoundIdentifier(parts);
        }
    }
    steps.try_fold(base, |base, step| match step {
        AccessExpr::Dot(Expr::Identifier(Ident { value, .. })) => {
            Operation::Subscript.apply_to_pair(base, create_string(value))
        }
        AccessExpr::Subscript(Subscript::Index { index }) => {
            Operation::Subscript.apply_to_pair(base, index)
        }
        step => Ok(Expr::CompoundFieldAccess {
            root: Expr::Nested(base.into()).into(),
            access_chain: vec![step],
        }),
    })
}
