//! An optimization barrier: a pass-through operator that blocks all pushdown.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    ReplaceChildrenOptions, StatisticsArgs, StatisticsContext,
};

use crate::common::plan::{Plan, impl_with_new_children, rewrite_up};
use crate::planner::properties::column_mapping::get_window_functions;

/// What a [`BarrierExec`] hides from optimizer rules.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BarrierKind {
    /// Blocks pushdown and hides nothing.
    PushdownOnly,
    /// Hides the input, so that rules see a leaf.
    Opaque,
    /// Hides the input's per-partition constants and column equivalences.
    PartitionConstants,
    /// Hides the constants and column equivalences of an input that an outer join or a grouping set
    /// NULL-extends. A barrier of this kind stays in the final plan.
    NullExtendedConstants,
    /// Hides the orderings that a window adds to those of its input.
    WindowOrderings,
    /// Hides the orderings of a merge other than its sort key. A barrier of this kind stays in the
    /// final plan.
    UnmergedOrderings,
}

#[derive(Debug)]
pub struct BarrierExec {
    input: Plan,
    pub kind: BarrierKind,
    properties: Arc<PlanProperties>,
}

impl BarrierExec {
    pub fn wrap(input: Plan, kind: BarrierKind) -> Plan {
        let mut properties = Arc::clone(input.properties());
        if matches!(
            kind,
            BarrierKind::PartitionConstants | BarrierKind::NullExtendedConstants
        ) {
            let orderings = properties.eq_properties.oeq_class().iter().cloned();
            let equivalences = EquivalenceProperties::new_with_orderings(input.schema(), orderings);
            properties =
                Arc::new(PlanProperties::clone(&properties).with_eq_properties(equivalences));
        }
        if let Some(orderings) = find_visible_orderings(&input, kind) {
            let mut equivalences = properties.eq_properties.clone();
            equivalences.clear_orderings();
            equivalences.add_orderings(orderings);
            properties =
                Arc::new(PlanProperties::clone(&properties).with_eq_properties(equivalences));
        }
        Arc::new(Self {
            input,
            kind,
            properties,
        })
    }
}

/// Returns the orderings of `input` that a barrier reports, if its `kind` hides the others.
fn find_visible_orderings(input: &Plan, kind: BarrierKind) -> Option<Vec<LexOrdering>> {
    match kind {
        BarrierKind::WindowOrderings => {
            let window_input = get_window_functions(input).map(|_| input.children()[0])?;
            Some(window_input.properties().eq_properties.oeq_class().to_vec())
        }
        BarrierKind::UnmergedOrderings => Some(vec![
            input
                .downcast_ref::<SortPreservingMergeExec>()?
                .expr()
                .clone(),
        ]),
        _ => None,
    }
}

/// Removes the barriers of the given `kind`, except those below an opaque barrier.
pub fn remove_barriers(plan: Plan, kind: BarrierKind) -> Result<Plan> {
    rewrite_up(plan, |node| {
        let barrier = node
            .downcast_ref::<BarrierExec>()
            .filter(|barrier| barrier.kind == kind);
        Ok(barrier.map(|barrier| Arc::clone(&barrier.input)))
    })
}

/// Applies `rule` with a barrier above each node that `needs_barrier`.
pub fn apply_with_barriers(
    plan: Plan,
    needs_barrier: impl Fn(&Plan) -> bool,
    rule: impl FnOnce(Plan) -> Result<Plan>,
) -> Result<Plan> {
    let plan = rewrite_up(plan, |node| {
        Ok(needs_barrier(node)
            .then(|| BarrierExec::wrap(Arc::clone(node), BarrierKind::PushdownOnly)))
    })?;
    remove_barriers(rule(plan)?, BarrierKind::PushdownOnly)
}

/// Applies `rule` to `plan`, hiding each subtree for which `isolate` returns a replacement.
/// `isolate` visits the nodes bottom-up, and sees earlier replacements as leaves.
pub fn apply_with_isolation(
    plan: Plan,
    isolate: impl Fn(&Plan) -> Result<Option<Plan>>,
    rule: impl FnOnce(Plan) -> Result<Plan>,
) -> Result<Plan> {
    let plan = rewrite_up(plan, |node| {
        let Some(subtree) = isolate(node)? else {
            return Ok(None);
        };
        Ok(Some(BarrierExec::wrap(
            remove_barriers(subtree, BarrierKind::Opaque)?,
            BarrierKind::Opaque,
        )))
    })?;
    remove_barriers(rule(plan)?, BarrierKind::Opaque)
}

impl DisplayAs for BarrierExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for BarrierExec {
    fn name(&self) -> &str {
        "BarrierExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        (self.kind != BarrierKind::Opaque)
            .then_some(&self.input)
            .into_iter()
            .collect()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        // A sort that moved below the barrier would lose its constant keys.
        vec![self.kind == BarrierKind::PushdownOnly; self.children().len()]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        mut children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        Ok(match children.pop() {
            Some(input) => Self::wrap(input, self.kind),
            None => self,
        })
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.children()
            .iter()
            .map(|_| ChildStats::At(partition))
            .collect()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        match inputs {
            [input] => Ok(Arc::clone(input)),
            _ => StatisticsContext::new().compute(self.input.as_ref(), arguments),
        }
    }
}
