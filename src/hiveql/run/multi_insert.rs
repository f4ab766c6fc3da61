//! Runs `FROM source INSERT .. INSERT ..`.
//!
//! The branches run in order, each as a query of its own. Rows are stored first only where that
//! would change them: if the source is nondeterministic, or an earlier branch writes what a later
//! one reads.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DmlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};

use super::accesses::{Storage, collect_read_storage, list_table_storage};
use super::directory::DirectoryTarget;
use super::materialize::materialize;
use super::results::create_count_result;
use super::write::execute_write;
use crate::hiveql::parse::Command;
use crate::hiveql::plan;
use crate::hiveql::stack::with_large_stack;

enum Target {
    Table(DmlStatement),
    Directory(Box<DirectoryTarget>),
}

pub(super) async fn run_multi_insert(
    ctx: &SessionContext,
    branches: Vec<Command>,
) -> Result<DataFrame> {
    // All branches share one state, and so one value of `current_timestamp()`.
    let state = &ctx.state();
    let (mut targets, mut queries) = (Vec::new(), Vec::new());
    for branch in branches {
        let (target, query) = plan_branch(state, branch).await?;
        targets.push(target);
        queries.push(query);
    }
    while let Some(source) = with_large_stack(|| find_nondeterministic_source(&queries))? {
        let stored = materialize(state, &source).await?;
        let replace_source = |node| match node == source {
            true => Ok(Transformed::new(
                stored.clone(),
                true,
                TreeNodeRecursion::Jump,
            )),
            false => Ok(Transformed::no(node)),
        };
        for query in &mut queries {
            *query = with_large_stack(|| {
                std::mem::take(query).transform_down_with_subqueries(replace_source)
            })?
            .data;
        }
    }
    let mut written: Vec<Storage> = Vec::new();
    for (target, query) in targets.iter().zip(&mut queries) {
        let read = collect_read_storage(state, query)?;
        if itertools::iproduct!(&read, &written).any(|(read, written)| read.overlaps(written)) {
            *query = materialize(state, query).await?;
        }
        written.extend(match target {
            Target::Table(insert) => list_table_storage(state, &insert.table_name, &insert.target)?,
            Target::Directory(target) => vec![Storage::Files(target.directory.clone())],
        });
    }
    let mut row_count = 0;
    for (target, query) in targets.into_iter().zip(queries) {
        row_count += match target {
            Target::Table(insert) => {
                execute_write(
                    state,
                    LogicalPlan::Dml(DmlStatement {
                        input: Arc::new(query),
                        ..insert
                    }),
                )
                .await?
            }
            Target::Directory(target) => target.write(state, query).await?,
        };
    }
    create_count_result(ctx, row_count)
}

async fn plan_branch(state: &SessionState, branch: Command) -> Result<(Target, LogicalPlan)> {
    match branch {
        Command::InsertDirectory(statement) => {
            let (target, query) = DirectoryTarget::plan(state, *statement).await?;
            return Ok((Target::Directory(Box::new(target)), query));
        }
        Command::Sql(mut sql) => {
            let planning_state = plan::prepare_statement(state, &mut sql).await?;
            if let LogicalPlan::Dml(insert) = plan::plan_statement(&planning_state, *sql).await? {
                let query = insert.input.as_ref().clone();
                return Ok((Target::Table(insert), query));
            }
        }
        _ => {}
    }
    plan_err!("each branch of FROM .. INSERT must insert into a table or a directory")
}

/// Returns an outermost relation that all `queries` read, and whose rows may differ between two
/// executions.
fn find_nondeterministic_source(queries: &[LogicalPlan]) -> Result<Option<LogicalPlan>> {
    let is_nondeterministic = |node: &LogicalPlan| {
        // Ties are broken arbitrarily in a limit or a window.
        let has_ties = matches!(node, LogicalPlan::Limit(_) | LogicalPlan::Window(_));
        Ok(has_ties || node.expressions().iter().any(|expr| expr.is_volatile()))
    };
    let [first, others @ ..] = queries else {
        return Ok(None);
    };
    let mut pending = vec![first];
    while let Some(node) = pending.pop() {
        let is_in = |query: &LogicalPlan| query.exists(|other| Ok(other == node)).unwrap_or(false);
        if !node.exists(is_nondeterministic)? {
            continue;
        }
        if others.iter().all(is_in) {
            return Ok(Some(node.clone()));
        }
        pending.extend(node.inputs());
    }
    Ok(None)
}
