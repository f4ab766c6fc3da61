//! Helpers for the `ExecutionPlan` implementations: properties, statistics and `EXPLAIN` output.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
    StatisticsContext, replace_children_if_necessary,
};
use itertools::Itertools;

pub type Plan = Arc<dyn ExecutionPlan>;

/// Reports `UnknownPartitioning` and no ordering.
///
/// Spilling and side swapping reorder rows, and DataFusion would treat `Partitioning::Hash` on
/// buckets as co-partitioned with its own hash repartitioning.
pub fn unknown_partitioning_properties(
    schema: SchemaRef,
    partition_count: usize,
) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partition_count),
        EmissionType::Both,
        Boundedness::Bounded,
    ))
}

/// The exact or inexact row count in the statistics of `plan`.
pub fn statistics_row_count(plan: &Plan) -> Option<usize> {
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new());
    statistics.ok()?.num_rows.get_value().copied()
}

/// Converts `children` to an array. Fails unless there are exactly `N`.
pub fn expect_children<const N: usize>(children: Vec<Plan>) -> Result<[Plan; N]> {
    let child_count = children.len();
    children
        .try_into()
        .map_err(|_| internal_datafusion_err!("expected {N} children, got {child_count}"))
}

/// The `key=value` fields that `EXPLAIN` shows for an operator, or for one of its joins.
pub type ExplainFields = Vec<(&'static str, String)>;

pub fn fmt_explain_fields(
    name: &str,
    sections: &[ExplainFields],
    format: DisplayFormatType,
    f: &mut Formatter,
) -> fmt::Result {
    if format != DisplayFormatType::TreeRender {
        let format_section = |fields: &ExplainFields| {
            fields
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .join(", ")
        };
        return write!(
            f,
            "{name}: {}",
            sections.iter().map(format_section).join("; ")
        );
    }
    // The tree renderer sorts and deduplicates keys, and treats every `=` as the end of a key.
    for (section_number, fields) in (1..).zip(sections) {
        let prefix = if sections.len() > 1 {
            format!("{section_number}.")
        } else {
            String::new()
        };
        for (key, value) in fields.iter().filter(|(key, _)| *key != "projection") {
            writeln!(f, "{prefix}{key}={value}")?;
        }
    }
    Ok(())
}

/// Traverses `plan` bottom-up and replaces each node for which `rewrite` returns `Some`.
pub fn rewrite_up(plan: Plan, rewrite: impl Fn(&Plan) -> Result<Option<Plan>>) -> Result<Plan> {
    let rewrite_node = |node| Ok(rewrite(&node)?.map_or(Transformed::no(node), Transformed::yes));
    Ok(plan.transform_up(rewrite_node)?.data)
}

pub fn replace_child(plan: &Plan, index: usize, child: Plan) -> Result<Plan> {
    let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
    children[index] = child;
    replace_children_if_necessary(Arc::clone(plan), children)
}

/// Implements the deprecated but required `ExecutionPlan::with_new_children` by `replace_children`.
macro_rules! impl_with_new_children {
    () => {
        fn with_new_children(
            self: std::sync::Arc<Self>,
            children: Vec<$crate::common::plan::Plan>,
        ) -> datafusion::common::Result<$crate::common::plan::Plan> {
            use datafusion::physical_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
            let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
            self.replace_children(children, options)
        }
    };
}
pub(crate) use impl_with_new_children;

#[cfg(feature = "distributed")]
pub fn get_partition_count(plan: &Plan) -> usize {
    plan.properties().partitioning.partition_count()
}
