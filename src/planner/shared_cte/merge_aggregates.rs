//! Merges aggregates and windows.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, Window};
use itertools::Itertools;

use super::merge::{Definitions, Merger, alias_definitions};
use super::merged_plan::MergedPlan;

impl Merger {
    pub fn merge_aggregates(&mut self, aggregates: &[&Aggregate]) -> Option<MergedPlan> {
        let mut merged = self.merge_inputs(aggregates.iter().map(|aggregate| &aggregate.input))?;
        let (mut keys, mut calls) = (Vec::new(), Vec::new());
        for (aggregate, copy) in aggregates.iter().zip(&merged.copies) {
            keys.push(copy.translate_exprs(&aggregate.group_expr, aggregate.input.schema())?);
            calls.push(copy.translate_exprs(&aggregate.aggr_expr, aggregate.input.schema())?);
        }
        let keys = keys.into_iter().all_equal_value().ok()?;
        // One aggregate operator cannot sort its input in several ways.
        let is_ordered = |call: &Expr| !matches!(call, Expr::AggregateFunction(call) if call.params.order_by.is_empty());
        if calls.iter().flatten().any(is_ordered) && !calls.iter().all_equal() {
            return None;
        }
        if keys.is_empty() {
            move_residuals_into_calls(&mut merged, &mut calls)?;
        } else {
            // A residual must select whole groups. Equal floats can differ in their sign.
            let is_key = |column: &Column| {
                let column = Expr::Column(column.clone());
                let data_type = column.get_type(merged.plan.schema());
                keys.contains(&column)
                    && data_type
                        .is_ok_and(|data_type| !data_type.is_floating() && !data_type.is_nested())
            };
            let has_grouping_sets = matches!(keys[..], [Expr::GroupingSet(_)]);
            let residuals = merged.copies.iter().flat_map(|copy| &copy.residuals);
            if !residuals.flat_map(Expr::column_refs).all(is_key)
                || has_grouping_sets && merged.has_residuals()
                || !merged.can_evaluate(&calls)
            {
                return None;
            }
        }
        let mut definitions = Definitions::default();
        let call_columns = calls
            .iter()
            .map(|calls| self.define_columns(calls, &mut definitions))
            .collect_vec();
        let distinct_keys = keys.iter().unique().collect_vec();
        let named_keys = distinct_keys.iter().map(|&key| match key {
            Expr::Column(_) | Expr::GroupingSet(_) => key.clone(),
            _ => key.clone().alias(self.create_name()),
        });
        let aggregate = Aggregate::try_new(
            Arc::new(merged.plan),
            named_keys.collect(),
            alias_definitions(definitions),
        )
        .ok()?;
        let mut key_columns = aggregate.schema.columns();
        key_columns.truncate(aggregate.group_expr_len().ok()?);
        if distinct_keys.len() < keys.len() {
            let find_column = |key| {
                key_columns
                    .get(distinct_keys.iter().position(|other| *other == key)?)
                    .cloned()
            };
            key_columns = keys.iter().map(find_column).collect::<Option<_>>()?;
        }
        for (copy, call_columns) in merged.copies.iter_mut().zip(call_columns) {
            copy.columns = [key_columns.clone(), call_columns].concat();
        }
        merged.plan = LogicalPlan::Aggregate(aggregate);
        Some(merged)
    }

    pub fn merge_windows(&mut self, windows: &[&Window]) -> Option<MergedPlan> {
        let mut merged = self.merge_inputs(windows.iter().map(|window| &window.input))?;
        (!merged.has_residuals()).then_some(())?;
        let calls = (windows.iter().zip(&merged.copies))
            .map(|(window, copy)| copy.translate_exprs(&window.window_expr, window.input.schema()))
            .all_equal_value()
            .ok()??;
        let mut definitions = Definitions::default();
        let columns = self.define_columns(&calls, &mut definitions);
        for copy in &mut merged.copies {
            copy.columns.extend_from_slice(&columns);
        }
        merged.plan = LogicalPlan::Window(
            Window::try_new(alias_definitions(definitions), Arc::new(merged.plan)).ok()?,
        );
        Some(merged)
    }
}

/// Turns the residuals of each copy into a `FILTER` clause of each of its ungrouped `calls`.
fn move_residuals_into_calls(merged: &mut MergedPlan, calls: &mut [Vec<Expr>]) -> Option<()> {
    let list_operands = |call: &Expr| match call {
        Expr::AggregateFunction(call) => {
            let sort_keys = call.params.order_by.iter().map(|key| &key.expr);
            call.params
                .args
                .iter()
                .chain(call.params.filter.as_deref())
                .chain(sort_keys)
                .cloned()
                .collect()
        }
        _ => Vec::new(),
    };
    let operands = calls
        .iter()
        .map(|calls| calls.iter().flat_map(list_operands).collect())
        .collect_vec();
    merged.can_evaluate(&operands).then_some(())?;
    for (copy, calls) in merged.copies.iter_mut().zip(calls) {
        let residuals = std::mem::take(&mut copy.residuals);
        for call in calls {
            let Expr::AggregateFunction(call) = call else {
                return None;
            };
            let conjuncts = residuals
                .iter()
                .chain(call.params.filter.as_deref())
                .cloned();
            call.params.filter = conjunction(conjuncts).map(Box::new);
        }
    }
    Some(())
}
