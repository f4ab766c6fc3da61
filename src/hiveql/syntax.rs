//! Builds and traverses syntax trees.

use std::mem::replace;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, GroupByExpr, Ident, Query, Select, SelectFlavor,
    SelectItem, SetExpr, TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins, Value,
    VisitMut, VisitorMut,
};

pub fn take_expr(expr: &mut Expr) -> Expr {
    replace(expr, Expr::value(Value::Null))
}

pub fn is_same_name(left: &Ident, right: &Ident) -> bool {
    left.value.to_lowercase() == right.value.to_lowercase()
}

/// Returns the lowercase name of the function that `expr` calls, if it is a call without `OVER`.
pub fn get_call_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Function(call)
            if call.over.is_none()
                && let [name] = &call.name.0[..] =>
        {
            Some(name.as_ident()?.value.to_lowercase())
        }
        _ => None,
    }
}

/// Returns the arguments of the call `expr`, if each is an unnamed expression.
pub fn get_arguments_mut(expr: &mut Expr) -> Option<Vec<&mut Expr>> {
    let Expr::Function(Function {
        args: FunctionArguments::List(list),
        ..
    }) = expr
    else {
        return None;
    };
    let arguments = list.args.iter_mut().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    arguments.collect()
}

pub fn build_call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let arguments = arguments.into_iter();
    build_call_with(
        name,
        arguments
            .map(|argument| FunctionArg::Unnamed(argument.into()))
            .collect(),
    )
}

pub fn build_call_with(name: &str, args: Vec<FunctionArg>) -> Expr {
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub fn build_binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp {
        left: Box::new(left),
        op,
        right: Box::new(right),
    }
}

pub fn build_conjunction(terms: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    let terms = terms.into_iter().map(|term| Expr::Nested(Box::new(term)));
    terms.reduce(|left, right| build_binary(left, BinaryOperator::And, right))
}

/// Builds `CASE WHEN condition THEN result .. END`.
pub fn build_case(branches: impl IntoIterator<Item = (Expr, Expr)>) -> Expr {
    let branches = branches.into_iter();
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: branches
            .map(|(condition, result)| CaseWhen { condition, result })
            .collect(),
        else_result: None,
    }
}

pub fn build_alias(name: Ident, columns: impl IntoIterator<Item = Ident>) -> TableAlias {
    let columns = columns.into_iter().map(|name| TableAliasColumnDef {
        name,
        data_type: None,
    });
    TableAlias {
        explicit: true,
        name,
        columns: columns.collect(),
        at: None,
    }
}

/// Returns a query that consists only of `body`.
pub fn wrap_in_query(body: SetExpr) -> Query {
    Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

pub fn build_derived(query: Query, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived {
        lateral: false,
        subquery: Box::new(query),
        alias,
        sample: None,
    }
}

/// Builds `SELECT * FROM relation`.
pub fn build_select_all(relation: TableFactor) -> Select {
    Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: Vec::new(),
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection: vec![SelectItem::Wildcard(Default::default())],
        exclude: None,
        into: None,
        from: vec![TableWithJoins {
            relation,
            joins: Vec::new(),
        }],
        lateral_views: Vec::new(),
        prewhere: None,
        selection: None,
        connect_by: Vec::new(),
        group_by: GroupByExpr::Expressions(Vec::new(), Vec::new()),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        having: None,
        named_window: Vec::new(),
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: SelectFlavor::Standard,
    }
}

pub fn to_query(select: Select) -> Query {
    wrap_in_query(SetExpr::Select(Box::new(select)))
}

/// Calls `rewrite` on the expressions in `node`, parents first. It skips subqueries, the names of
/// struct fields, and the children of each expression for which `rewrite` returns true.
pub fn rewrite_own_expressions(
    node: &mut impl VisitMut,
    rewrite: &mut dyn FnMut(&mut Expr) -> bool,
) {
    let _ = node.visit(&mut OwnExpressionVisitor {
        rewrite,
        skipped_depth: 0,
        field_names: Vec::new(),
    });
}

/// Whether `predicate` holds for an expression in `node` outside its subqueries.
pub fn has_own_expression(node: &mut impl VisitMut, predicate: &dyn Fn(&Expr) -> bool) -> bool {
    let mut is_found = false;
    rewrite_own_expressions(node, &mut |expr| {
        is_found |= predicate(expr);
        is_found
    });
    is_found
}

struct OwnExpressionVisitor<'a> {
    rewrite: &'a mut dyn FnMut(&mut Expr) -> bool,
    /// The number of open nodes from the root of the subtree that is being skipped.
    skipped_depth: usize,
    /// The addresses of the pending identifiers that follow a dot.
    field_names: Vec<*const Expr>,
}

impl VisitorMut for OwnExpressionVisitor<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.skipped_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.skipped_depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let is_field_name = self
            .field_names
            .pop_if(|address| std::ptr::eq(*address, expr))
            .is_some();
        if self.skipped_depth > 0 || is_field_name || (self.rewrite)(expr) {
            self.skipped_depth += 1;
        } else if let Expr::CompoundFieldAccess { access_chain, .. } = expr {
            self.field_names
                .extend(access_chain.iter().rev().filter_map(|step| match step {
                    AccessExpr::Dot(name) => Some(std::ptr::from_ref(name)),
                    AccessExpr::Subscript(_) => None,
                }));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.skipped_depth = self.skipped_depth.saturating_sub(1);
        ControlFlow::Continue(())
    }
}
