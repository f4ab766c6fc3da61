//! One join of an operator: its build input, specification and planner annotations.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{ColumnStatistics, JoinSide, Result, Statistics};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::filter_pushdown::{ChildFilterDescription, FilterDescription};

use super::build::BuildSide;
use super::spec::JoinSpec;
use crate::common::estimate::{CardinalityEstimate, inherit_column_statistics};
use crate::common::plan::{ExplainFields, Plan};
use crate::common::runtime_filter::{RuntimeFilter, RuntimeFilterHandle, RuntimeFilterId};

/// A build side and how it is joined to an operator's probe side.
#[derive(Clone, Debug)]
pub struct Join {
    pub build: Plan,
    pub spec: Arc<JoinSpec>,
    /// The user-visible name of the build side.
    pub name: String,
    /// The reason that no faster strategy applies to this join.
    pub fallback_reason: Option<String>,
    /// The handle through which the probe-side scan receives the build keys.
    pub runtime_filter: Option<Arc<RuntimeFilterHandle>>,
    /// When the build side exceeds this row count (the probe side's estimate), a map join also
    /// buffers the probe side and may swap the sides. `None` disables swapping.
    pub swap_threshold_rows: Option<usize>,
    /// The runtime filters that scans in `build` apply. Their joins must be built first.
    pub awaited_filters: Vec<RuntimeFilterId>,
    /// The planner's estimate of the output. It uses more than the inputs' statistics can express.
    pub estimated_row_count: Option<usize>,
}

impl Join {
    pub fn new(build: Plan, spec: JoinSpec) -> Self {
        let name = build.name().to_owned();
        Self {
            build,
            spec: Arc::new(spec),
            name,
            fallback_reason: None,
            runtime_filter: None,
            swap_threshold_rows: None,
            awaited_filters: Vec::new(),
            estimated_row_count: None,
        }
    }

    pub fn with_spec(&self, spec: JoinSpec) -> Self {
        Self {
            spec: Arc::new(spec),
            ..self.clone()
        }
    }

    pub fn project(&self, columns: Option<Vec<usize>>) -> Result<Self> {
        columns.map_or(Ok(self.clone()), |columns| {
            Ok(self.with_spec(self.spec.project(&columns)?))
        })
    }

    /// Publishes the keys of a complete `build` to one `partition` of the probe scan, or to all if
    /// `None`.
    pub fn publish_runtime_filter(
        &self,
        partition: Option<usize>,
        build: &Arc<BuildSide>,
    ) -> Result<()> {
        let filter: Arc<dyn RuntimeFilter> = Arc::clone(build) as _;
        self.runtime_filter
            .iter()
            .try_for_each(|handle| handle.publish(partition, &filter))
    }

    /// Whether a scan in this join's build side applies the runtime filter of `other`.
    pub fn awaits_filter_of(&self, other: &Self) -> bool {
        other
            .runtime_filter
            .as_ref()
            .is_some_and(|handle| self.awaited_filters.contains(&handle.id()))
    }

    /// Estimates the output from the statistics of the build and probe `inputs`.
    pub fn estimate_statistics(
        &self,
        inputs: [&Statistics; 2],
        probe_schema: &Schema,
    ) -> Statistics {
        let schemas = [&self.build.schema(), probe_schema];
        let estimates =
            [0, 1].map(|side| CardinalityEstimate::from_statistics(inputs[side], schemas[side]));
        let mut estimate = self.spec.estimate_output(estimates.each_ref());
        if let Some(row_count) = self.estimated_row_count {
            estimate.row_count = row_count as f64;
        }
        let sources = self.spec.output.iter().zip(self.spec.schema.fields());
        let columns = sources.map(|(source, field)| {
            let side = usize::from(source.side == JoinSide::Right);
            let is_copy = source.side != JoinSide::None
                && schemas[side].field(source.index).data_type() == field.data_type();
            match is_copy {
                true => inherit_column_statistics(&inputs[side].column_statistics[source.index]),
                false => ColumnStatistics::new_unknown(),
            }
        });
        estimate.to_statistics(columns.collect())
    }

    pub fn explain_fields(&self, bucket_fields: ExplainFields) -> ExplainFields {
        let mut fields = vec![("build", self.name.clone())];
        fields.extend(self.spec.explain_fields());
        let index = self.spec.describe_index();
        let index = index.or_else(|| self.spec.on.is_empty().then(|| "none".to_owned()));
        fields.extend(index.map(|index| ("index", index)));
        fields.extend(bucket_fields);
        fields.extend(
            self.estimated_row_count
                .map(|count| ("estimated_rows", count.to_string())),
        );
        fields.extend(
            self.fallback_reason
                .clone()
                .map(|fallback_reason| ("why", fallback_reason)),
        );
        fields
    }

    /// Allows `filters` on probe columns, such as a top-k's dynamic filter, to be pushed down to
    /// `probe`.
    pub fn describe_filter_pushdown(
        &self,
        probe: &Plan,
        filters: &[Arc<dyn PhysicalExpr>],
    ) -> Result<FilterDescription> {
        // DataFusion pushes filters down by column name, so the name must resolve to the same
        // column.
        let (input, output) = (probe.schema(), self.spec.schema());
        let is_pushable = |&column: &usize| {
            let source = self.spec.get_source_column(column, JoinSide::Right);
            source.is_some() && source == input.index_of(output.field(column).name()).ok()
        };
        let columns: HashSet<usize> = match self.spec.emits_unmatched(JoinSide::Left) {
            true => HashSet::new(),
            false => (0..output.fields().len()).filter(is_pushable).collect(),
        };
        let probe_filters = match columns.is_empty() {
            true => ChildFilterDescription::all_unsupported(filters),
            false => {
                ChildFilterDescription::from_child_with_allowed_indices(filters, columns, probe)?
            }
        };
        let build_filters = ChildFilterDescription::all_unsupported(filters);
        Ok(FilterDescription::new()
            .with_child(build_filters)
            .with_child(probe_filters))
    }
}
