//! Merges plans that differ only in their filters, projections and aggregate functions.
//!
//! The merged plan applies the disjunction of the filters. The conjuncts that not all copies have
//! are residuals: they move up to the readers, or into the `FILTER` of an ungrouped aggregate.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, LogicalPlan, Projection, SubqueryAlias, TableProviderFilterPushDown, TableScan,
    TableScanBuilder,
};
use itertools::{Itertools, izip};

use super::candidates::{collect_scans, get_table_address};
use super::merged_plan::{CopyMapping, MergedPlan, extract_common_exprs};

/// Returns `None` if the plans cannot be merged. They must have no volatile expressions.
pub fn try_merge_plans(plans: &[&LogicalPlan]) -> Option<MergedPlan> {
    Merger::default().merge_plans(plans)
}

/// Returns the node inside each of `$plans`, if they are all of the `$variant`.
macro_rules! downcast_all {
    ($plans:expr, $variant:ident) => {
        Option::<Vec<_>>::from_iter($plans.iter().map(|plan| match plan {
            LogicalPlan::$variant(node) => Some(node),
            _ => None,
        }))
    };
}

/// The expressions that one operator computes, with their column names.
pub type Definitions = Vec<(Expr, String)>;

/// Gives each relation and each computed column of a merged plan a unique name.
#[derive(Default)]
pub struct Merger {
    name_count: usize,
}

impl Merger {
    pub fn create_name(&mut self) -> String {
        self.name_count += 1;
        format!("__merged_{}", self.name_count)
    }

    fn merge_plans(&mut self, plans: &[&LogicalPlan]) -> Option<MergedPlan> {
        // The column counts differ if two keys of a grouping set are the same merged column.
        self.merge_roots(plans).filter(|merged| {
            izip!(plans, &merged.copies)
                .all(|(plan, copy)| plan.schema().fields().len() == copy.columns.len())
        })
    }

    fn merge_roots(&mut self, plans: &[&LogicalPlan]) -> Option<MergedPlan> {
        // Renames go first, so that the copies' computed projections are merged with each other.
        if plans.iter().any(|plan| is_rename(plan)) {
            self.merge_projections(plans, is_rename)
        } else if plans.iter().any(|plan| is_projection(plan)) {
            self.merge_projections(plans, is_projection)
        } else if plans
            .iter()
            .any(|plan| matches!(plan, LogicalPlan::Filter(_)))
        {
            self.merge_filters(plans)
        } else if let Some(scans) = downcast_all!(plans, TableScan)
            && scans.iter().all(|scan| scan.fetch.is_none())
        {
            self.merge_scans(&scans)
        } else if let Some(joins) = downcast_all!(plans, Join) {
            self.merge_joins(&joins)
        } else if let Some(aggregates) = downcast_all!(plans, Aggregate) {
            self.merge_aggregates(&aggregates)
        } else if let Some(windows) = downcast_all!(plans, Window) {
            self.merge_windows(&windows)
        } else if let Some(unions) = downcast_all!(plans, Union) {
            self.merge_unions(&unions)
        } else {
            self.merge_equal_plans(plans)
        }
    }

    pub fn merge_inputs<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a Arc<LogicalPlan>>,
    ) -> Option<MergedPlan> {
        self.merge_plans(&inputs.map(Arc::as_ref).collect_vec())
    }

    /// Returns the column of each of `exprs`, and adds those that are new to `definitions`.
    pub fn define_columns(&mut self, exprs: &[Expr], definitions: &mut Definitions) -> Vec<Column> {
        let define_column = |expr: &Expr| {
            if let Expr::Column(column) = expr {
                return column.clone();
            }
            if let Some((_, name)) = definitions.iter().find(|(other, _)| other == expr) {
                return Column::new_unqualified(name);
            }
            let name = self.create_name();
            definitions.push((expr.clone(), name.clone()));
            Column::new_unqualified(name)
        };
        exprs.iter().map(define_column).collect()
    }

    /// Merges the root projections of those `plans` for which `is_selected` is true.
    fn merge_projections(
        &mut self,
        plans: &[&LogicalPlan],
        is_selected: fn(&LogicalPlan) -> bool,
    ) -> Option<MergedPlan> {
        let inputs = plans.iter().map(|&plan| {
            if is_selected(plan) {
                plan.inputs()[0]
            } else {
                plan
            }
        });
        let mut merged = self.merge_plans(&inputs.collect_vec())?;
        let exprs = plans
            .iter()
            .zip(&merged.copies)
            .map(|(plan, copy)| match plan {
                LogicalPlan::Projection(projection) if is_selected(plan) => {
                    copy.translate_exprs(&projection.expr, projection.input.schema())
                }
                _ => Some(copy.columns.iter().cloned().map(Expr::Column).collect()),
            });
        let exprs: Vec<_> = exprs.collect::<Option<_>>()?;
        merged.can_evaluate(&exprs).then_some(())?;
        let mut definitions = Definitions::default();
        for (copy, exprs) in merged.copies.iter_mut().zip(&exprs) {
            copy.columns = self.define_columns(exprs, &mut definitions);
        }
        if !definitions.is_empty() {
            let columns = merged.plan.schema().columns().into_iter().map(Expr::Column);
            let exprs = columns.chain(alias_definitions(definitions)).collect();
            merged.plan =
                LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(merged.plan)).ok()?);
        }
        Some(merged)
    }

    fn merge_filters(&mut self, plans: &[&LogicalPlan]) -> Option<MergedPlan> {
        let (inputs, conjuncts): (Vec<_>, Vec<_>) = (plans.iter())
            .map(|&plan| match plan {
                LogicalPlan::Filter(filter) => {
                    (&*filter.input, split_conjunction(&filter.predicate))
                }
                _ => (plan, Vec::new()),
            })
            .unzip();
        let mut merged = self.merge_plans(&inputs)?;
        let mut conjuncts: Vec<_> = izip!(&merged.copies, conjuncts, inputs)
            .map(|(copy, conjuncts, input)| copy.translate_exprs(conjuncts, input.schema()))
            .collect::<Option<_>>()?;
        let common = extract_common_exprs(&mut conjuncts);
        let has_new_residuals = merged.add_residuals(conjuncts)?;
        let union_predicate = merged
            .create_union_predicate()
            .filter(|_| has_new_residuals);
        merged.filter_rows(conjunction(union_predicate.into_iter().chain(common)))
    }

    fn merge_scans(&mut self, scans: &[&TableScan]) -> Option<MergedPlan> {
        scans
            .iter()
            .map(|scan| get_table_address(scan))
            .all_equal()
            .then_some(())?;
        let (source, schema) = (&scans[0].source, scans[0].source.schema());
        let relation = TableReference::bare(self.create_name());
        let qualify_columns = |expr: &Expr| {
            let qualified = expr.clone().transform_up(|expr| {
                Ok(match expr {
                    Expr::Column(column) => {
                        Transformed::yes(Expr::Column(column.with_relation(relation.clone())))
                    }
                    _ => Transformed::no(expr),
                })
            });
            Some(qualified.ok()?.data)
        };
        let mut filters: Vec<Vec<_>> = (scans.iter())
            .map(|scan| scan.filters.iter().map(qualify_columns).collect())
            .collect::<Option<_>>()?;
        let common = extract_common_exprs(&mut filters);

        let projected_fields = scans.iter().flat_map(|scan| scan.projected_schema.fields());
        let filter_columns = filters.iter().flatten().flat_map(Expr::column_refs);
        let names = projected_fields
            .map(|field| field.name())
            .chain(filter_columns.map(|column| &column.name));
        let indices: Vec<_> = names
            .map(|name| schema.index_of(name).ok())
            .collect::<Option<_>>()?;
        let mut scan = TableScanBuilder::new(relation.clone(), Arc::clone(source))
            .with_projection(Some(indices.into_iter().sorted().dedup().collect()))
            .with_filters(common)
            .build()
            .ok()?;
        let copies = scans.iter().map(|scan| CopyMapping {
            columns: (scan.projected_schema.fields().iter())
                .map(|field| Column::new(Some(relation.clone()), field.name()))
                .collect(),
            residuals: Vec::new(),
        });
        let mut merged = MergedPlan {
            plan: LogicalPlan::TableScan(scan.clone()),
            copies: copies.collect(),
        };
        merged.add_residuals(filters)?;
        let Some(predicate) = merged.create_union_predicate() else {
            return Some(merged);
        };
        let support = source
            .supports_filters_pushdown(&[&predicate])
            .ok()?
            .pop()?;
        if support != TableProviderFilterPushDown::Unsupported {
            scan.filters.push(predicate.clone());
            merged.plan = LogicalPlan::TableScan(scan);
        }
        merged.filter_rows((support != TableProviderFilterPushDown::Exact).then_some(predicate))
    }

    fn merge_equal_plans(&mut self, plans: &[&LogicalPlan]) -> Option<MergedPlan> {
        // The equality of plans ignores their table providers.
        let list_tables = |plan: &&LogicalPlan| {
            collect_scans(plan)
                .iter()
                .map(get_table_address)
                .collect_vec()
        };
        plans.iter().all_equal().then_some(())?;
        plans.iter().map(list_tables).all_equal().then_some(())?;
        let alias = SubqueryAlias::try_new(Arc::new(plans[0].clone()), self.create_name()).ok()?;
        let copy = CopyMapping {
            columns: alias.schema.columns(),
            residuals: Vec::new(),
        };
        Some(MergedPlan {
            plan: LogicalPlan::SubqueryAlias(alias),
            copies: vec![copy; plans.len()],
        })
    }
}

fn is_projection(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Projection(_))
}

/// Whether `plan` only selects and renames columns.
fn is_rename(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => projection.expr.iter().all(|expr| match expr {
            Expr::Alias(alias) => alias.expr.try_as_col().is_some(),
            _ => expr.try_as_col().is_some(),
        }),
        _ => matches!(plan, LogicalPlan::SubqueryAlias(_)),
    }
}

pub fn alias_definitions(definitions: Definitions) -> Vec<Expr> {
    definitions
        .into_iter()
        .map(|(expr, name)| expr.alias(name))
        .collect()
}
