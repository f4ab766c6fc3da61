//! Rewrites the parts of a query that DataFusion parses but ignores or rejects.

use std::mem::take;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as Sql};
use datafusion::sql::sqlparser::ast::{
    self, Expr, Insert, JoinOperator, NamedWindowDefinition, NamedWindowExpr, OrderBy, OrderByExpr,
    OrderByKind, Query, Select, SelectItem, SetExpr, Statement, TableAlias, TableFactor, VisitMut,
    VisitorMut, WindowType,
};

use super::generators::{expand_struct_wildcards, lower_generators};
use super::positional_names::{name_expressions, name_values, references_numbered_column};
use super::{hints, multi_column, rewrites, unsupported_clauses};
use crate::common::config::{Dialect, Settings};
use crate::hiveql::limits::MAX_JOINED_TABLES;
use crate::hiveql::syntax::{build_derived, build_select_all, to_query, wrap_in_query};

pub(super) fn lower_statement(sql: &mut Sql, state: &SessionState) -> Result<()> {
    let mut visitor = LoweringVisitor {
        state,
        windows: Vec::new(),
        is_hive: Settings::from_config(state.config_options()).dialect == Dialect::Hive,
        names_expressions: false,
        names_values: false,
        alias_count: 0,
    };
    let flow = match sql {
        Sql::Statement(statement) => visitor.lower_node(statement.as_mut()),
        Sql::Explain(explain) => return lower_statement(&mut explain.statement, state),
        Sql::CopyTo(CopyToStatement {
            source: CopyToSource::Query(query),
            ..
        }) => visitor.lower_node(query.as_mut()),
        _ => return Ok(()),
    };
    flow.break_value().map_or(Ok(()), Err)
}

fn break_on_error(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

struct LoweringVisitor<'a> {
    state: &'a SessionState,
    /// The `WINDOW` clause of each enclosing `SELECT`.
    windows: Vec<Vec<NamedWindowDefinition>>,
    is_hive: bool,
    /// Whether unnamed expressions get Hive's names.
    names_expressions: bool,
    /// Whether the columns of `VALUES` get Spark's names.
    names_values: bool,
    alias_count: usize,
}

impl LoweringVisitor<'_> {
    fn lower_node(
        &mut self,
        node: &mut (impl VisitMut + ast::Visit),
    ) -> ControlFlow<DataFusionError> {
        // A statement may also use the names of another engine: Hive's `_c0` or DataFusion's `column1`.
        self.names_expressions = self.is_hive && references_numbered_column(node, "_c");
        self.names_values = self.is_hive && !references_numbered_column(node, "column");
        VisitMut::visit(node, self)
    }
}

impl VisitorMut for LoweringVisitor<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Self::Break> {
        // Rewrite Hive's `WITH .. INSERT ..` to DataFusion's `INSERT .. WITH ..`.
        if let Statement::Query(query) = statement
            && let SetExpr::Insert(Statement::Insert(insert)) = query.body.as_mut()
            && let Some(source) = &mut insert.source
        {
            if source.with.is_some() {
                **source = wrap_in_query(SetExpr::Query(source.clone()));
            }
            source.with = query.with.take();
            let source = insert.source.take();
            *statement = Statement::Insert(Insert {
                source,
                ..insert.clone()
            });
        }
        // As a relation, `VALUES` gets the column names of the dialect.
        if let Statement::Query(query) = statement
            && self.names_values
            && matches!(*query.body, SetExpr::Values(_))
        {
            let values = build_derived(wrap_in_query(query.body.as_ref().clone()), None);
            query.body = to_query(build_select_all(values)).body;
        }
        if let Statement::Insert(insert) = statement {
            let comments = take(&mut insert.optimizer_hints);
            if let Some(select) = insert
                .source
                .as_mut()
                .and_then(|query| find_last_select(query))
            {
                select.optimizer_hints.extend(comments);
            }
        }
        ControlFlow::Continue(())
    }

    /// Rewrites `SORT BY` and `CLUSTER BY` to `ORDER BY`. They require an order within each
    /// partition, which a total order satisfies.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        break_on_error(unsupported_clauses::check_query(query))?;
        rewrites::rewrite_minus(&mut query.body);
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if self.names_values
                && let Some(alias) =
                    name_values(&table.query, Some(&table.alias), &mut self.alias_count)
            {
                table.alias = TableAlias {
                    explicit: false,
                    ..alias
                };
            }
        }
        let Some(select) = find_last_select(query) else {
            return ControlFlow::Continue(());
        };
        let cluster_keys = take(&mut select.cluster_by)
            .into_iter()
            .map(|expr| OrderByExpr {
                expr,
                options: Default::default(),
                with_fill: None,
            });
        let mut keys: Vec<_> = cluster_keys.chain(take(&mut select.sort_by)).collect();
        for OrderByExpr { options, .. } in &mut keys {
            // Hive's `SORT BY` treats NULL as the minimum value.
            options
                .nulls_first
                .get_or_insert(options.asc != Some(false));
        }
        if !keys.is_empty() {
            query.order_by.get_or_insert(OrderBy {
                kind: OrderByKind::Expressions(keys),
                interpolate: None,
            });
        }
        if self.is_hive {
            rewrites::hide_shadowed_sort_keys(query);
        }
        if let (Some(_), SetExpr::Select(select)) = (&query.order_by, query.body.as_mut()) {
            rewrites::distinguish_shadowed_columns(select);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        if hints::collect_relations(&mut select.from).len() > MAX_JOINED_TABLES {
            return ControlFlow::Break(plan_datafusion_err!(
                "FROM clause exceeds the limit of {MAX_JOINED_TABLES} tables"
            ));
        }
        // In Hive these clauses assign rows to reducers. Here the table's bucketing assigns rows to
        // files.
        select.distribute_by.clear();
        select.cluster_by.clear();
        select.sort_by.clear();
        for join in select.from.iter_mut().flat_map(|table| &mut table.joins) {
            match &join.join_operator {
                JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
                JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
                _ => {}
            }
        }
        if self.is_hive
            && select
                .from
                .iter()
                .skip(1)
                .any(|table| !table.joins.is_empty())
        {
            rewrites::convert_commas_to_joins(&mut select.from);
        }
        if self.is_hive {
            expand_struct_wildcards(select);
        }
        break_on_error(lower_generators(select, self.state, &mut self.alias_count))?;
        if self.names_expressions {
            name_expressions(&mut select.projection);
        }
        select
            .selection
            .iter_mut()
            .for_each(multi_column::rewrite_tuple_in_filter);
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                multi_column::rewrite_tuple_in_filter(expr);
            }
        }
        hints::attach_hints(select);
        for index in 0..select.named_window.len() {
            let (earlier, rest) = select.named_window.split_at_mut(index);
            if let NamedWindowExpr::WindowSpec(window) = &mut rest[0].1 {
                break_on_error(rewrites::inherit_window(window, earlier))?;
            }
        }
        self.windows.push(select.named_window.clone());
        break_on_error(unsupported_clauses::check_select(select))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Self::Break> {
        self.windows.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        if self.names_values
            && let TableFactor::Derived {
                subquery, alias, ..
            } = table
            && let Some(named) = name_values(subquery, alias.as_ref(), &mut self.alias_count)
        {
            *alias = Some(named);
        }
        break_on_error(unsupported_clauses::check_table(table))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        rewrites::correct_precedence(expr);
        multi_column::rewrite_tuple_in(expr);
        let Expr::Function(function) = expr else {
            return ControlFlow::Continue(());
        };
        if let Some(WindowType::WindowSpec(window)) = &mut function.over {
            let definitions = self.windows.last().map_or_default(Vec::as_slice);
            break_on_error(rewrites::inherit_window(window, definitions))?;
        }
        break_on_error(multi_column::rewrite_count_distinct(function))?;
        let name = function.name.to_string().to_lowercase();
        let is_scalar = self.state.scalar_functions().contains_key(&name);
        break_on_error(unsupported_clauses::check_function(function, is_scalar))
    }
}

/// Returns the last `SELECT` of `query`, to which the parser attaches trailing clauses.
fn find_last_select(query: &mut Query) -> Option<&mut Select> {
    let mut body = query.body.as_mut();
    loop {
        match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::SetOperation { right, .. } => body = right,
            _ => return None,
        }
    }
}
