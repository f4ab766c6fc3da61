//! Merges the operators that have several inputs: joins and unions.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinConstraint, JoinType, plan_err};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection, Union};
use itertools::{Itertools, izip};

use super::merge::Merger;
use super::merged_plan::{CopyMapping, MergedPlan};
use super::safety::is_infallible;

impl Merger {
    pub fn merge_joins(&mut self, joins: &[&Join]) -> Option<MergedPlan> {
        use JoinType::{
            Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
        };
        let (join_type, null_equality, null_aware) = (joins.iter())
            .map(|join| (join.join_type, join.null_equality, join.null_aware))
            .all_equal_value()
            .ok()?;
        let left = self.merge_inputs(joins.iter().map(|join| &join.left))?;
        let right = self.merge_inputs(joins.iter().map(|join| &join.right))?;
        // A residual must commute with the join.
        if left.has_residuals()
            && !matches!(join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark)
            || right.has_residuals()
                && !matches!(join_type, Inner | Right | RightSemi | RightAnti | RightMark)
        {
            return None;
        }
        let (mut conditions, mut copies) = (Vec::new(), Vec::new());
        for (join, left, right) in izip!(joins, &left.copies, &right.copies) {
            let on = join.on.iter().map(|(left_key, right_key)| {
                let left_key = left.translate_expr(left_key, join.left.schema())?;
                Some((
                    left_key,
                    right.translate_expr(right_key, join.right.schema())?,
                ))
            });
            let mut copy = CopyMapping {
                columns: [&left.columns[..], &right.columns].concat(),
                residuals: [&left.residuals[..], &right.residuals].concat(),
            };
            let filter =
                match &join.filter {
                    Some(filter) => Some(copy.translate_expr(
                        filter,
                        &join.left.schema().join(join.right.schema()).ok()?,
                    )?),
                    None => None,
                };
            conditions.push((on.collect::<Option<Vec<_>>>()?, filter));
            match join_type {
                LeftSemi | LeftAnti | LeftMark => copy.columns.clone_from(&left.columns),
                RightSemi | RightAnti | RightMark => copy.columns.clone_from(&right.columns),
                _ => {}
            }
            copies.push(copy);
        }
        let (on, filter) = conditions.into_iter().all_equal_value().ok()?;
        // The join then also pairs the left rows of one copy with the right rows of another.
        let mixes_copies = left.has_residuals() && right.has_residuals();
        let (left, right) = (Arc::new(left.plan), Arc::new(right.plan));
        let join = Join::try_new(
            left,
            right,
            on,
            filter,
            join_type,
            JoinConstraint::On,
            null_equality,
            null_aware,
        )
        .ok()?;
        if mixes_copies
            && join
                .filter
                .as_ref()
                .is_some_and(|filter| !is_infallible(filter, &join.schema))
        {
            return None;
        }
        if matches!(join_type, LeftMark | RightMark) {
            let mark = join.schema.columns().pop()?;
            copies
                .iter_mut()
                .for_each(|copy| copy.columns.push(mark.clone()));
        }
        let merged = MergedPlan {
            plan: LogicalPlan::Join(join),
            copies,
        };
        let predicate = merged.create_union_predicate().filter(|_| mixes_copies);
        merged.filter_rows(predicate)
    }

    /// Requires each copy to have the same residuals in all branches.
    pub fn merge_unions(&mut self, unions: &[&Union]) -> Option<MergedPlan> {
        let branch_count = unions
            .iter()
            .map(|union| union.inputs.len())
            .all_equal_value()
            .ok()?;
        let branches: Vec<_> = (0..branch_count)
            .map(|index| self.merge_inputs(unions.iter().map(|union| &union.inputs[index])))
            .collect::<Option<_>>()?;
        // Each output column, after its source column in each branch.
        let mut outputs: Vec<(Vec<&Column>, Column)> = Vec::new();
        let mut copies = Vec::new();
        for (copy_index, union) in unions.iter().enumerate() {
            let mut columns = Vec::new();
            for column_index in 0..union.schema.fields().len() {
                let sources = branches
                    .iter()
                    .map(|branch| branch.copies[copy_index].columns.get(column_index));
                let sources: Vec<_> = sources.collect::<Option<_>>()?;
                let existing_index = outputs.iter().position(|(other, _)| *other == sources);
                let index = existing_index.unwrap_or_else(|| {
                    outputs.push((sources, Column::new_unqualified(self.create_name())));
                    outputs.len() - 1
                });
                columns.push(outputs[index].1.clone());
            }
            copies.push(CopyMapping {
                columns,
                residuals: Vec::new(),
            });
        }
        let mut inputs = Vec::new();
        for (branch_index, branch) in branches.iter().enumerate() {
            let find_output = |expr: Expr| match &expr {
                Expr::Column(column) => match outputs
                    .iter()
                    .find(|(sources, _)| sources[branch_index] == column)
                {
                    Some((_, output)) => Ok(Transformed::yes(Expr::Column(output.clone()))),
                    None => plan_err!("column {column} is not an output of the union"),
                },
                _ => Ok(Transformed::no(expr)),
            };
            for (copy, branch_copy) in copies.iter_mut().zip(&branch.copies) {
                let residuals = branch_copy
                    .residuals
                    .iter()
                    .map(|expr| Some(expr.clone().transform_up(find_output).ok()?.data));
                let residuals: Vec<_> = residuals.collect::<Option<_>>()?;
                (branch_index == 0 || copy.residuals == residuals).then_some(())?;
                copy.residuals = residuals;
            }
            let exprs = outputs.iter().map(|(sources, output)| {
                Expr::Column(sources[branch_index].clone()).alias(&output.name)
            });
            let projection =
                Projection::try_new(exprs.collect(), Arc::new(branch.plan.clone())).ok()?;
            inputs.push(Arc::new(LogicalPlan::Projection(projection)));
        }
        let plan = LogicalPlan::Union(Union::try_new(inputs).ok()?);
        Some(MergedPlan { plan, copies })
    }
}
