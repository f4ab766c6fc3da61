//! The operator that writes to a table.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, expressions};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, ReplaceChildrenOptions,
};
use itertools::Itertools;

use super::committer::{Committer, WriteInput};
use crate::common::plan::{expect_children, fmt_explain_fields, impl_with_new_children};
use crate::scan::{SnapshotVersion, TableScanExec};
use crate::table::definition::name::TableName;
use crate::table::definition::{SortKey, TableDefinition};

/// Writes all partitions of its input to a table and outputs the row count.
#[derive(Clone, Debug)]
pub(crate) struct TableWriteExec {
    table_name: TableName,
    committer: Arc<dyn Committer>,
    /// Collected before optimization, which may remove a scan whose statistics answer the query.
    read_versions: Vec<SnapshotVersion>,
    /// The per-file sort order that the query requests.
    pub(crate) order: Vec<SortKey>,
    input: Arc<dyn ExecutionPlan>,
    /// Whether the input reads files that may be accessible only to this process.
    pub(crate) requires_local_execution: bool,
    metrics: ExecutionPlanMetricsSet,
    properties: Arc<PlanProperties>,
}

impl TableWriteExec {
    pub(crate) fn new(
        table_name: &TableName,
        definition: &TableDefinition,
        input: Arc<dyn ExecutionPlan>,
        committer: Arc<dyn Committer>,
    ) -> Result<Self> {
        let (column_count, input_column_count) =
            (definition.columns.len(), input.schema().fields().len());
        if input_column_count != column_count {
            return plan_err!(
                "{table_name} has {column_count} columns, but the input has {input_column_count}"
            );
        }
        if input.boundedness().is_unbounded() {
            return plan_err!("cannot write an unbounded input to {table_name}");
        }
        let count_schema = Schema::new(vec![Field::new("count", DataType::UInt64, false)]);
        Ok(Self {
            table_name: table_name.clone(),
            committer,
            read_versions: collect_read_versions(&input)?,
            order: get_requested_order(definition, &input),
            input,
            requires_local_execution: false,
            metrics: ExecutionPlanMetricsSet::new(),
            properties: Arc::new(PlanProperties::new(
                EquivalenceProperties::new(Arc::new(count_schema)),
                Partitioning::UnknownPartitioning(1),
                EmissionType::Final,
                Boundedness::Bounded,
            )),
        })
    }

    async fn run_write(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let input = WriteInput {
            plan: Arc::clone(&self.input),
            metrics: &self.metrics,
            order: &self.order,
            read_versions: &self.read_versions,
        };
        let row_count = self.committer.write_and_commit(input, context).await?;
        Ok(RecordBatch::try_new(
            self.schema(),
            vec![Arc::new(UInt64Array::from(vec![row_count]))],
        )?)
    }
}

impl DisplayAs for TableWriteExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let mode = if self.committer.is_overwrite() {
            "overwrite"
        } else {
            "append"
        };
        let fields = vec![
            ("table", self.table_name.to_string()),
            ("mode", mode.to_owned()),
        ];
        fmt_explain_fields(self.name(), &[fields], format, f)
    }
}

impl ExecutionPlan for TableWriteExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    /// Sorting and encoding dominate the cost, and run in parallel regardless of the input
    /// partitioning.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
        _options: ReplaceChildrenOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = expect_children(children)?;
        Ok(Arc::new(Self {
            input,
            metrics: ExecutionPlanMetricsSet::new(),
            ..Self::clone(&self)
        }))
    }

    impl_with_new_children!();

    fn execute(
        &self,
        _partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let count_stream = futures::stream::once(self.clone().run_write(context));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            count_stream,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

fn collect_read_versions(input: &Arc<dyn ExecutionPlan>) -> Result<Vec<SnapshotVersion>> {
    let mut versions = Vec::new();
    input.apply(|node| {
        let scan = node.downcast_ref::<TableScanExec>();
        versions.extend(scan.and_then(TableScanExec::snapshot_version).cloned());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(versions)
}

/// Returns the data columns of the top-level sort in the unoptimized `input`. The writer sorts each
/// file itself and requires no input ordering, so the optimizer removes that sort.
fn get_requested_order(
    definition: &TableDefinition,
    input: &Arc<dyn ExecutionPlan>,
) -> Vec<SortKey> {
    let (columns, data_column_count) = (&definition.columns, definition.split_columns().0.len());
    let keys = get_sort_columns(input)
        .into_iter()
        .filter(|&(index, _)| index < data_column_count)
        .unique_by(|&(index, _)| index);
    let keys = keys.take_while(|&(index, _)| columns[index].column_type.key_type().is_some());
    keys.map(|(index, descending)| SortKey {
        column: columns[index].name.clone(),
        descending,
    })
    .collect()
}

/// Returns `(output column index, descending)` for the leading keys of a sort at the root of
/// `plan`.
fn get_sort_columns(plan: &Arc<dyn ExecutionPlan>) -> Vec<(usize, bool)> {
    fn get_source_column(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
        match expr.downcast_ref::<CastExpr>() {
            Some(cast) => get_source_column(cast.expr()),
            None => expr.downcast_ref().map(expressions::Column::index),
        }
    }
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        return sort
            .expr()
            .iter()
            .map_while(|key| Some((get_source_column(&key.expr)?, key.options.descending)))
            .collect();
    }
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else {
        return Vec::new();
    };
    let output = |(input, descending)| {
        let index = projection
            .expr()
            .iter()
            .position(|output| get_source_column(&output.expr) == Some(input))?;
        Some((index, descending))
    };
    get_sort_columns(projection.input())
        .into_iter()
        .map_while(output)
        .collect()
}
