//! Rewrites the calls that DataFusion's SQL planner does not look up by name, and those whose
//! result depends on the syntax of their arguments.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, TrimWhereField, Value,
};

/// Replaces `expr` with a call of the dialect's function if it needs that. Apply it once to each
/// expression of a statement.
pub fn rewrite_call(expr: &mut Expr) {
    let call = |name, arguments: &[Option<&Expr>]| {
        create_call(
            name,
            arguments.iter().flatten().map(|&argument| argument.clone()),
        )
    };
    *expr = match &*expr {
        Expr::Substring {
            expr,
            substring_from,
            substring_for,
            ..
        } => {
            let first_position = Expr::value(Value::Number("1".into(), false));
            let position = substring_from.as_deref().unwrap_or(&first_position);
            call(
                "substr",
                &[Some(expr), Some(position), substring_for.as_deref()],
            )
        }
        Expr::Position { expr, r#in } => call("locate", &[Some(expr), Some(r#in)]),
        Expr::Overlay {
            expr,
            overlay_what,
            overlay_from,
            overlay_for,
        } => call(
            "overlay",
            &[
                Some(expr),
                Some(overlay_what),
                Some(overlay_from),
                overlay_for.as_deref(),
            ],
        ),
        Expr::Trim {
            expr,
            trim_where,
            trim_what: Some(characters),
            ..
        } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                Some(TrimWhereField::Both) | None => "trim",
            };
            call(name, &[Some(characters), Some(expr)])
        }
        Expr::Struct { values, fields } if fields.is_empty() => {
            create_struct(values, get_struct_field_name)
        }
        Expr::Function(function) if let Some(rewritten) = rewrite_function(function) => rewritten,
        _ => return,
    };
}

fn rewrite_function(function: &Function) -> Option<Expr> {
    let ([name], FunctionArguments::List(list), None) =
        (&function.name.0[..], &function.args, &function.over)
    else {
        return None;
    };
    let get_arguments = || {
        let arguments = list.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
            _ => None,
        });
        arguments.collect::<Option<Vec<_>>>()
    };
    Some(match name.as_ident()?.value.to_ascii_lowercase().as_str() {
        "map" => create_call("create_map", get_arguments()?),
        "struct" => create_struct(&get_arguments()?, get_struct_field_name),
        "arrays_zip" => create_call(
            "arrays_zip",
            [create_struct(&get_arguments()?, |index| index.to_string())],
        ),
        "decode" if list.args.len() > 2 => create_case(&get_arguments()?),
        _ => return None,
    })
}

fn create_call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let arguments = arguments.into_iter().map(FunctionArgExpr::Expr);
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.map(FunctionArg::Unnamed).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn get_struct_field_name(index: usize) -> String {
    format!("col{}", index + 1)
}

/// A field has the alias or the column name of its value, or else the default name for its index.
fn create_struct(values: &[Expr], get_default_name: fn(usize) -> String) -> Expr {
    let arguments = values.iter().enumerate().flat_map(|(index, value)| {
        let (name, value) = match value {
            Expr::Named { expr, name } => (name.value.clone(), &**expr),
            Expr::Identifier(name) => (name.value.clone(), value),
            Expr::CompoundIdentifier(names) if let Some(name) = names.last() => {
                (name.value.clone(), value)
            }
            _ => (get_default_name(index), value),
        };
        [Expr::value(Value::SingleQuotedString(name)), value.clone()]
    });
    create_call("named_struct", arguments)
}

/// `decode(value, search, result, ..., default)` as a `CASE` in which NULL equals NULL.
fn create_case(arguments: &[Expr]) -> Expr {
    let (pairs, default) = arguments[1..].as_chunks();
    let conditions = pairs.iter().map(|[search, result]| {
        let [left, right] = [&arguments[0], search]
            .map(|operand| Box::new(Expr::Nested(Box::new(operand.clone()))));
        CaseWhen {
            condition: Expr::BinaryOp {
                left,
                op: BinaryOperator::Spaceship,
                right,
            },
            result: result.clone(),
        }
    });
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: conditions.collect(),
        else_result: default.first().cloned().map(Box::new),
    }
}
