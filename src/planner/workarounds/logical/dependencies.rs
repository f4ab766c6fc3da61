//! Keeps DataFusion from using functional dependencies.
//!
//! It derives wrong ones through aggregates, `unnest`, casts and nullable unique columns, and then
//! drops grouping keys, sort keys, `DISTINCT` and duplicates of joined rows.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef, FunctionalDependencies, Result};
use datafusion::logical_expr::builder::add_group_by_exprs_from_dependencies;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::patch::ApplyRule;
use crate::planner::subquery::find_subquery_references;

/// Clears the dependencies of every node in `plan`, then applies `rule`, which visits the whole
/// plan.
pub fn apply_to_plan(plan: LogicalPlan, rule: ApplyRule) -> Result<Transformed<LogicalPlan>> {
    let plan = plan.transform_up_with_subqueries(|node| {
        match node.schema().functional_dependencies().is_empty() {
            true => Ok(Transformed::no(node)),
            false => set_dependencies(node, &FunctionalDependencies::empty()).map(Transformed::yes),
        }
    })?;
    rule(plan.data)
}

/// Applies `rule` to `node`, after clearing the dependencies of its input if it is a `DISTINCT` or
/// a sort.
pub fn apply_to_node(node: LogicalPlan, rule: ApplyRule) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Distinct(_) | LogicalPlan::Sort(_) => {
            rule(set_dependencies(node, &FunctionalDependencies::empty())?)
        }
        _ => rule(node),
    }
}

/// Removes all dependencies of the `FROM` item `relation` except a table's primary key, because the
/// SQL planner adds the columns that depend on the grouping keys to those keys.
pub fn remove_unsound_dependencies(relation: LogicalPlan) -> Result<LogicalPlan> {
    let mut source = &relation;
    while let LogicalPlan::SubqueryAlias(alias) = source {
        source = &alias.input;
    }
    let is_table = matches!(source, LogicalPlan::TableScan(_));
    let dependencies = relation.schema().functional_dependencies().iter();
    let sound = dependencies.filter(|dependency| is_table && !dependency.nullable);
    let sound = FunctionalDependencies::new(sound.cloned().collect());
    set_dependencies(relation, &sound)
}

/// Sets the dependencies in the schema of `node`, or of the input whose schema it shares.
fn set_dependencies(
    mut node: LogicalPlan,
    dependencies: &FunctionalDependencies,
) -> Result<LogicalPlan> {
    if node.schema().functional_dependencies() == dependencies {
        return Ok(node);
    }
    let schema: &mut DFSchemaRef = match &mut node {
        LogicalPlan::Projection(node) => &mut node.schema,
        LogicalPlan::Window(node) => &mut node.schema,
        LogicalPlan::Aggregate(node) => &mut node.schema,
        LogicalPlan::Join(node) => &mut node.schema,
        LogicalPlan::Union(node) => &mut node.schema,
        LogicalPlan::TableScan(node) => &mut node.projected_schema,
        LogicalPlan::EmptyRelation(node) => &mut node.schema,
        LogicalPlan::SubqueryAlias(node) => &mut node.schema,
        LogicalPlan::Values(node) => &mut node.schema,
        LogicalPlan::Unnest(node) => &mut node.schema,
        LogicalPlan::RecursiveQuery(node) => &mut node.schema,
        LogicalPlan::Distinct(Distinct::On(node)) => &mut node.schema,
        _ => {
            let schema = Arc::clone(node.schema());
            let node = node.map_children(|input| match Arc::ptr_eq(input.schema(), &schema) {
                true => set_dependencies(input, dependencies).map(Transformed::yes),
                false => Ok(Transformed::no(input)),
            })?;
            return Ok(node.data);
        }
    };
    *schema = Arc::new(
        (**schema)
            .clone()
            .with_functional_dependencies(dependencies.clone())?,
    );
    Ok(node)
}

/// Removes the unused grouping keys that DataFusion added because they depend on the others.
///
/// It runs first, while each schema has the dependencies with which the plan was built.
#[derive(Debug)]
pub struct RemoveImplicitGroups;

impl AnalyzerRule for RemoveImplicitGroups {
    fn name(&self) -> &str {
        "remove_implicit_groups"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_down_with_subqueries(|node| match node {
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
                remove_unused_group_keys(node)
            }
            _ => Ok(Transformed::no(node)),
        })?;
        Ok(plan.data)
    }
}

/// Removes the unused implicit keys of the aggregate below `node`, whose output only `node` and the
/// nodes between them can read.
fn remove_unused_group_keys(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut input = node.inputs()[0];
    let mut exprs = node.expressions();
    while let LogicalPlan::Filter(_)
    | LogicalPlan::Sort(_)
    | LogicalPlan::Limit(_)
    | LogicalPlan::Window(_) = input
    {
        exprs.extend(input.expressions());
        input = input.inputs()[0];
    }
    let LogicalPlan::Aggregate(aggregate) = input else {
        return Ok(Transformed::no(node));
    };
    let (groups, schema) = (&aggregate.group_expr, aggregate.input.schema());
    if schema.functional_dependencies().is_empty() {
        return Ok(Transformed::no(node));
    }
    let mut used = HashSet::<Column>::new();
    for expr in &exprs {
        used.extend(expr.column_refs().into_iter().cloned());
        used.extend(find_subquery_references(expr)?);
    }
    let is_explicit = |length: &usize| {
        add_group_by_exprs_from_dependencies(groups[..*length].to_vec(), schema)
            .is_ok_and(|completed| completed == *groups)
    };
    let explicit_count = (1..groups.len()).find(is_explicit).unwrap_or(groups.len());
    let is_used = |group: &&Expr| {
        group
            .try_as_col()
            .is_none_or(|column| used.contains(column))
    };
    let retained_groups = groups[..explicit_count]
        .iter()
        .chain(groups[explicit_count..].iter().filter(is_used));
    let (input, functions) = (Arc::clone(&aggregate.input), aggregate.aggr_expr.clone());
    let reduced = Aggregate::try_new(input, retained_groups.cloned().collect(), functions)?;
    node.map_children(|input| replace_aggregate(input, &reduced))
}

/// Replaces the first aggregate on the path down from `node`.
fn replace_aggregate(
    node: LogicalPlan,
    replacement: &Aggregate,
) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Aggregate(_) => Ok(Transformed::yes(LogicalPlan::Aggregate(
            replacement.clone(),
        ))),
        _ => node
            .map_children(|input| replace_aggregate(input, replacement))?
            .map_data(LogicalPlan::recompute_schema),
    }
}
