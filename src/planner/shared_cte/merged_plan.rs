//! A plan that has the rows and columns of several similar plans.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection};
use itertools::Itertools;

use super::safety::is_infallible;

/// Each row of `plan` belongs to at least one copy, so an expression that all copies evaluate
/// raises no new error.
pub struct MergedPlan {
    pub plan: LogicalPlan,
    pub copies: Vec<CopyMapping>,
}

/// Derives one of the original plans from the merged plan.
#[derive(Clone)]
pub struct CopyMapping {
    /// The merged plan's column for each column of the copy.
    pub columns: Vec<Column>,
    /// The infallible conjuncts that select the copy's rows.
    pub residuals: Vec<Expr>,
}

impl CopyMapping {
    /// Rewrites `expr` from the copy's `schema` to the merged plan's, and removes its aliases.
    pub fn translate_expr(&self, expr: &Expr, schema: &DFSchema) -> Option<Expr> {
        let translated = expr.clone().unalias_nested().data.transform_up(|expr| {
            Ok(match &expr {
                Expr::Column(column) => Transformed::yes(Expr::Column(
                    self.columns[schema.index_of_column(column)?].clone(),
                )),
                _ => Transformed::no(expr),
            })
        });
        Some(translated.ok()?.data)
    }

    pub fn translate_exprs<'a>(
        &self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        schema: &DFSchema,
    ) -> Option<Vec<Expr>> {
        exprs
            .into_iter()
            .map(|expr| self.translate_expr(expr, schema))
            .collect()
    }

    /// Returns a plan with the rows and the schema of `original`, which reads `producer`.
    pub fn create_reader(
        &self,
        producer: LogicalPlan,
        original: &LogicalPlan,
    ) -> Result<LogicalPlan> {
        let input = apply_predicate(producer, conjunction(self.residuals.clone()))?;
        let exprs = self.columns.iter().zip(original.schema().iter()).map(
            |(column, (qualifier, field))| {
                Expr::Column(column.clone()).alias_qualified(qualifier.cloned(), field.name())
            },
        );
        Projection::try_new_with_schema(
            exprs.collect(),
            Arc::new(input),
            Arc::clone(original.schema()),
        )
        .map(LogicalPlan::Projection)
    }
}

impl MergedPlan {
    pub fn has_residuals(&self) -> bool {
        self.copies.iter().any(|copy| !copy.residuals.is_empty())
    }

    /// Whether each copy's `exprs` can be evaluated on the rows of all copies without a new error.
    pub fn can_evaluate(&self, exprs: &[Vec<Expr>]) -> bool {
        exprs.iter().flatten().all(|expr| {
            let is_evaluated_on_all_rows = |(copy, exprs): (&CopyMapping, &Vec<Expr>)| {
                copy.residuals.is_empty() && exprs.contains(expr)
            };
            self.copies.iter().zip(exprs).any(is_evaluated_on_all_rows)
                || exprs.iter().all(|exprs| exprs.contains(expr))
                || is_infallible(expr, self.plan.schema())
        })
    }

    /// The predicate that selects the rows of any copy. `None` if a copy has all rows.
    pub fn create_union_predicate(&self) -> Option<Expr> {
        let predicates = self
            .copies
            .iter()
            .map(|copy| conjunction(copy.residuals.clone()));
        disjunction(predicates.collect::<Option<Vec<_>>>()?.into_iter().unique())
    }

    /// Adds each copy's `conjuncts` to its residuals, and returns whether any of them is new.
    /// Returns `None` if one can fail.
    pub fn add_residuals(&mut self, conjuncts: Vec<Vec<Expr>>) -> Option<bool> {
        let mut is_changed = false;
        for (copy, conjuncts) in self.copies.iter_mut().zip(conjuncts) {
            for conjunct in conjuncts {
                if !copy.residuals.contains(&conjunct) {
                    is_infallible(&conjunct, self.plan.schema()).then_some(())?;
                    copy.residuals.push(conjunct);
                    is_changed = true;
                }
            }
        }
        Some(is_changed)
    }

    pub fn filter_rows(self, predicate: Option<Expr>) -> Option<Self> {
        Some(Self {
            plan: apply_predicate(self.plan, predicate).ok()?,
            copies: self.copies,
        })
    }

    /// Returns the plan without the columns that no copy reads.
    pub fn project_used_columns(&self) -> Result<LogicalPlan> {
        let is_used = |column: &Column| {
            self.copies.iter().any(|copy| {
                copy.columns.contains(column)
                    || copy
                        .residuals
                        .iter()
                        .any(|expr| expr.column_refs().contains(column))
            })
        };
        let exprs = self
            .plan
            .schema()
            .columns()
            .into_iter()
            .filter(is_used)
            .map(Expr::Column);
        Projection::try_new(exprs.collect(), Arc::new(self.plan.clone()))
            .map(LogicalPlan::Projection)
    }
}

fn apply_predicate(plan: LogicalPlan, predicate: Option<Expr>) -> Result<LogicalPlan> {
    match predicate {
        Some(predicate) => Filter::try_new(predicate, Arc::new(plan)).map(LogicalPlan::Filter),
        None => Ok(plan),
    }
}

/// Removes the expressions that are in all of `lists`, and returns them.
pub fn extract_common_exprs(lists: &mut [Vec<Expr>]) -> Vec<Expr> {
    let is_common = |expr: &&Expr| lists.iter().all(|list| list.contains(expr));
    let common = lists[0].iter().filter(is_common).cloned().collect_vec();
    for list in lists {
        list.retain(|expr| !common.contains(expr));
    }
    common
}
