//! Converts a join tree to DataFusion's join operators.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::physical_expr::{PhysicalExprRef, conjunction};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use super::cost::JoinTree;
use super::graph::{JoinGraph, Operand, RelationSet};
use crate::common::expr::{collect_column_indices, create_column, remap_columns};
use crate::common::plan::Plan;

/// The plan of a subtree.
struct Subplan<'a> {
    plan: Plan,
    /// The graph's column for each output column.
    columns: Vec<usize>,
    /// The operand that later joins use for each key class. It is from the probe side if possible,
    /// since that side's bucketing is kept.
    keys: Vec<Option<&'a Operand>>,
}

/// Builds the plan of `tree`, with the column names of `schema`.
pub fn build_plan(graph: &JoinGraph, tree: &JoinTree, schema: &Schema) -> Result<Plan> {
    let root = build_subplan(graph, tree)?;
    let names = schema.fields().iter().map(|field| field.name().clone());
    root.project(graph.output.iter().copied().zip(names))
}

fn build_subplan<'a>(graph: &'a JoinGraph, tree: &JoinTree) -> Result<Subplan<'a>> {
    let relations = tree.estimate.relations;
    let mut subplan = match &tree.inputs {
        Some(inputs) => build_join(graph, [&inputs[0], &inputs[1]], tree.probe_index)?,
        None => {
            let relation = &graph.relations[relations.trailing_zeros() as usize];
            Subplan {
                plan: Arc::clone(&relation.plan),
                columns: (relation.column_offset..)
                    .take(relation.plan.schema().fields().len())
                    .collect(),
                keys: vec![None; graph.key_classes.len()],
            }
        }
    };
    let mut pending_operands = Vec::new();
    for (key, class) in subplan.keys.iter_mut().zip(&graph.key_classes) {
        *key = key.or_else(|| class.find_operand(relations));
        let is_pending = class.relations & !relations != 0 || class.owner == relations;
        match class.operands.len() {
            2 => pending_operands.extend(class.operands.iter().filter(|_| is_pending)),
            _ => pending_operands.extend(key.filter(|_| is_pending)),
        }
    }
    let pending_predicates = graph
        .predicates
        .iter()
        .filter(|predicate| predicate.relations & !relations != 0 || predicate.owner == relations);
    pending_operands.extend(pending_predicates.flat_map(|predicate| &predicate.operands));
    let mut needed_columns = pending_operands
        .into_iter()
        .flat_map(|operand| collect_column_indices(&operand.expr))
        .collect_vec();
    needed_columns.extend(&graph.output);

    let columns = subplan
        .columns
        .iter()
        .copied()
        .filter(|column| needed_columns.contains(column))
        .collect_vec();
    if columns.len() < subplan.columns.len() {
        subplan.plan = subplan.project(
            columns
                .iter()
                .map(|&column| (column, graph.fields[column].name().clone())),
        )?;
        subplan.columns = columns;
    }
    Ok(subplan)
}

fn build_join<'a>(
    graph: &'a JoinGraph,
    trees: [&JoinTree; 2],
    probe_index: usize,
) -> Result<Subplan<'a>> {
    let sets: [RelationSet; 2] = trees.map(|tree| tree.estimate.relations);
    let [left, right] = [
        build_subplan(graph, trees[0])?,
        build_subplan(graph, trees[1])?,
    ];
    let join_type = match trees[1].inputs {
        None => graph.relations[sets[1].trailing_zeros() as usize].join_type,
        Some(_) => JoinType::Inner,
    };
    let key_pairs = left
        .keys
        .iter()
        .zip(&right.keys)
        .filter_map(|(a, b)| a.zip(*b));
    let on: Vec<_> = key_pairs
        .map(|(a, b)| Ok((left.bind_expr(&a.expr)?, right.bind_expr(&b.expr)?)))
        .collect::<Result<_>>()?;
    let predicates = graph
        .predicates
        .iter()
        .filter(|predicate| predicate.is_completed_by(sets));
    let filter = build_filter(
        predicates
            .map(|predicate| &predicate.operands[0].expr)
            .collect(),
        [&left, &right],
    )?;

    let (left_plan, right_plan) = (Arc::clone(&left.plan), Arc::clone(&right.plan));
    let plan: Plan = match (on.is_empty(), filter) {
        (true, None) => Arc::new(CrossJoinExec::new(left_plan, right_plan)),
        (true, filter) => Arc::new(NestedLoopJoinExec::try_new(
            left_plan, right_plan, filter, &join_type, None,
        )?),
        (false, filter) => Arc::new(HashJoinExec::try_new(
            left_plan,
            right_plan,
            on,
            filter,
            &join_type,
            None,
            PartitionMode::Auto,
            NullEquality::NullEqualsNothing,
            false,
        )?),
    };
    let keys = left
        .keys
        .iter()
        .zip(&right.keys)
        .map(|(a, b)| if probe_index == 0 { a.or(*b) } else { b.or(*a) });
    let columns = left
        .columns
        .iter()
        .chain(&right.columns)
        .take(plan.schema().fields().len());
    Ok(Subplan {
        columns: columns.copied().collect(),
        keys: keys.collect(),
        plan,
    })
}

fn build_filter(
    conjuncts: Vec<&PhysicalExprRef>,
    inputs: [&Subplan; 2],
) -> Result<Option<JoinFilter>> {
    if conjuncts.is_empty() {
        return Ok(None);
    }
    let expr = conjunction(conjuncts.into_iter().cloned());
    let (used_columns, mut columns, mut sources, mut fields) = (
        collect_column_indices(&expr),
        Vec::new(),
        Vec::new(),
        Vec::new(),
    );
    for (input, side) in inputs.into_iter().zip([JoinSide::Left, JoinSide::Right]) {
        for index in input
            .columns
            .iter()
            .positions(|column| used_columns.contains(column))
        {
            columns.push(input.columns[index]);
            sources.push(ColumnIndex { index, side });
            fields.push(Arc::clone(&input.plan.schema().fields()[index]));
        }
    }
    let schema = Arc::new(Schema::new(fields));
    Ok(Some(JoinFilter::new(
        bind_expr(&expr, &columns, &schema)?,
        sources,
        schema,
    )))
}

/// Rebinds `expr` from the graph's schema to `schema`, which has the graph's `columns`.
fn bind_expr(
    expr: &PhysicalExprRef,
    columns: &[usize],
    schema: &Schema,
) -> Result<PhysicalExprRef> {
    let sources = collect_column_indices(expr);
    let targets: Vec<_> = sources
        .iter()
        .map(|&column| find_column(columns, column))
        .try_collect()?;
    remap_columns(Arc::clone(expr), schema, |column| {
        targets[sources.partition_point(|&source| source < column)]
    })
}

fn find_column(columns: &[usize], column: usize) -> Result<usize> {
    let index = columns.iter().position(|&other| other == column);
    index.ok_or_else(|| internal_datafusion_err!("a reordered join lacks column {column}"))
}

impl Subplan<'_> {
    fn bind_expr(&self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        bind_expr(expr, &self.columns, &self.plan.schema())
    }

    /// Projects the graph's `columns`, each with its name.
    fn project(&self, columns: impl Iterator<Item = (usize, String)>) -> Result<Plan> {
        let schema = self.plan.schema();
        let exprs = columns.map(|(column, name)| {
            Ok((
                create_column(&schema, find_column(&self.columns, column)?),
                name,
            ))
        });
        Ok(Arc::new(ProjectionExec::try_new(
            exprs.collect::<Result<Vec<_>>>()?,
            Arc::clone(&self.plan),
        )?))
    }
}
