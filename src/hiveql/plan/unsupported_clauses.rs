//! Rejects the clauses that DataFusion parses but ignores.
//!
//! Each node is destructured without `..`, so a new sqlparser field causes a compile error until it
//! is handled.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Function, FunctionArguments, GroupByExpr, GroupByWithModifier, Query, Select, SelectItem,
    TableAlias, TableFactor, WildcardAdditionalOptions,
};

/// Returns an error that names the first of `clauses` that is present.
fn reject_clauses<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, name)) => not_impl_err!("{name} is not supported"),
        None => Ok(()),
    }
}

pub(super) fn check_query(query: &Query) -> Result<()> {
    let Query {
        with,
        body: _,
        order_by: _,
        limit_clause: _,
        fetch: _,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators: _,
    } = query;
    for table in with.iter().flat_map(|with| &with.cte_tables) {
        check_alias(&table.alias)?;
        reject_clauses([(table.from.is_some(), "FROM after a common table expression")])?;
    }
    reject_clauses([
        (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE"),
        (
            settings
                .iter()
                .flatten()
                .any(|setting| setting.key.value != super::hints::HINT_SETTING_KEY),
            "SETTINGS",
        ),
        (format_clause.is_some(), "FORMAT"),
    ])
}

pub(super) fn check_select(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top: _,
        top_before_distinct: _,
        projection,
        exclude,
        into: _,
        from: _,
        lateral_views: _,
        prewhere,
        selection: _,
        connect_by,
        group_by,
        cluster_by: _,
        distribute_by: _,
        sort_by: _,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: _,
    } = select;
    for item in projection {
        if let SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) = item {
            let WildcardAdditionalOptions {
                wildcard_token: _,
                opt_ilike,
                opt_exclude: _,
                opt_except: _,
                opt_replace: _,
                opt_rename,
                opt_alias,
            } = options;
            reject_clauses([
                (opt_ilike.is_some(), "ILIKE after *"),
                (opt_rename.is_some(), "RENAME after *"),
                (opt_alias.is_some(), "an alias for *"),
            ])?;
        }
    }
    let has_unsupported_modifier = match group_by {
        GroupByExpr::All(modifiers) => !modifiers.is_empty(),
        GroupByExpr::Expressions(_, modifiers) => {
            modifiers.len() > 1 || modifiers.contains(&GroupByWithModifier::Totals)
        }
    };
    reject_clauses([
        (has_unsupported_modifier, group_by.to_string().as_str()),
        (select_modifiers.is_some(), "a MySQL modifier after SELECT"),
        (exclude.is_some(), "EXCLUDE after the select list"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY or START WITH"),
        (value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE"),
    ])
}

pub(super) fn check_table(table: &TableFactor) -> Result<()> {
    let alias = match table {
        TableFactor::Table {
            name: _,
            alias,
            args,
            with_hints: _,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample: _,
            index_hints,
        } => {
            reject_clauses([
                (version.is_some(), "a table version"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "PARTITION after a table name"),
                (json_path.is_some(), "a JSON path after a table name"),
                (!index_hints.is_empty(), "an index hint"),
                (
                    args.as_ref().is_some_and(|args| args.settings.is_some()),
                    "SETTINGS",
                ),
            ])?;
            alias
        }
        TableFactor::Function {
            lateral: _,
            name: _,
            args: _,
            with_ordinality,
            alias,
        } => {
            reject_clauses([(*with_ordinality, "WITH ORDINALITY")])?;
            alias
        }
        TableFactor::Derived {
            lateral: _,
            subquery: _,
            alias,
            sample: _,
        }
        | TableFactor::NestedJoin {
            table_with_joins: _,
            alias,
        }
        | TableFactor::TableFunction { alias, .. }
        | TableFactor::Pivot { alias, .. }
        | TableFactor::Unpivot { alias, .. }
        | TableFactor::UNNEST { alias, .. } => alias,
        // DataFusion rejects the other variants.
        _ => return Ok(()),
    };
    alias.as_ref().map_or(Ok(()), check_alias)
}

fn check_alias(alias: &TableAlias) -> Result<()> {
    let TableAlias {
        explicit: _,
        name: _,
        columns,
        at,
    } = alias;
    reject_clauses([
        (
            columns.iter().any(|column| column.data_type.is_some()),
            "a column type in a table alias",
        ),
        (at.is_some(), "AT after a table alias"),
    ])
}

/// `is_scalar` is true if `function` is neither an aggregate nor a window function.
pub(super) fn check_function(function: &Function, is_scalar: bool) -> Result<()> {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        filter,
        null_treatment,
        over,
        within_group,
    } = function;
    let has_options = matches!(args, FunctionArguments::List(list)
        if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    let clauses = [
        (
            has_options,
            "DISTINCT, ALL or a clause in its argument list",
        ),
        (filter.is_some(), "FILTER"),
        (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
        (over.is_some(), "OVER"),
        (!within_group.is_empty(), "WITHIN GROUP"),
    ];
    if let Some((_, clause)) = clauses
        .iter()
        .find(|(is_present, _)| is_scalar && *is_present)
    {
        return not_impl_err!("scalar function {name} does not support {clause}");
    }
    reject_clauses([(
        *parameters != FunctionArguments::None,
        "a second argument list of a function",
    )])
}
