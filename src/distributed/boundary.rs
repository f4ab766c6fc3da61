//! Operators that run immediately before or after a network boundary.
//!
//! A join whose output depends on whether each broadcast build row matched uses three of them:
//!
//! ```text
//! BroadcastInput ─broadcast─► join ─► TagMatches ─shuffle─► MergeMatches
//! ```
//!
//! `BroadcastInput` assigns an id to each build row. `TagMatches` tags each output row that has no
//! probe side with that id, so that the shuffle sends all tasks' results for a build row to one
//! partition. Every other row gets a tag that hashes to its current task, and stays on its worker.

use std::fmt::{self, Formatter};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinType, Result, internal_datafusion_err, resources_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
    ReplaceChildrenOptions,
};
use datafusion_distributed::DistributedTaskContext;
use futures::StreamExt;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::common::plan::{
    Plan, expect_children, get_partition_count, impl_with_new_children,
    unknown_partitioning_properties,
};
use crate::common::reservation::get_pool_limit;

/// Name of the column that holds build row ids and, after `TagMatches`, tags.
pub(super) const ROW_ID_COLUMN: &str = "small_side_row";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum BoundaryOperation {
    /// Passes batches through. Like every operation, it converts a panic to an error;
    /// datafusion-distributed would otherwise end the stream as if it were complete.
    StageOutput,
    /// Limits a broadcast to half of the memory limit, and optionally appends a row id column.
    BroadcastInput { append_row_ids: bool },
    /// Replaces the columns that the join appended with a tag and a `matched` flag.
    TagMatches(BuildOutputKind),
    /// Emits a tagged row on its first match, or after every task has reported no match.
    MergeMatches,
}

/// Which build rows a join emits. This determines the column that follows the row id in its output.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum BuildOutputKind {
    Matched,
    Unmatched,
    /// All build rows. The mark column follows the row id.
    Marked,
    /// Matched pairs and unmatched rows. The row id is followed by a column that is NULL in rows
    /// without a probe side.
    NullExtended,
}

impl From<JoinType> for BuildOutputKind {
    fn from(join_type: JoinType) -> Self {
        match join_type {
            JoinType::LeftSemi => Self::Matched,
            JoinType::LeftAnti => Self::Unmatched,
            JoinType::LeftMark => Self::Marked,
            _ => Self::NullExtended,
        }
    }
}

impl BoundaryOperation {
    pub fn create_exec(self, input: Plan) -> Plan {
        let schema = input.schema();
        let row_id_field = || Arc::new(Field::new(ROW_ID_COLUMN, DataType::Int64, false));
        let matched = Arc::new(Field::new("matched", DataType::Boolean, false));
        let (dropped_column_count, added_fields) = match self {
            Self::StageOutput
            | Self::BroadcastInput {
                append_row_ids: false,
            } => (0, Vec::new()),
            Self::BroadcastInput {
                append_row_ids: true,
            } => (0, vec![row_id_field()]),
            Self::TagMatches(BuildOutputKind::Matched | BuildOutputKind::Unmatched) => {
                (1, vec![row_id_field(), matched])
            }
            Self::TagMatches(BuildOutputKind::Marked | BuildOutputKind::NullExtended) => {
                (2, vec![row_id_field(), matched])
            }
            Self::MergeMatches => (2, Vec::new()),
        };
        let passthrough_column_count = schema.fields().len().saturating_sub(dropped_column_count);
        let fields = [&schema.fields()[..passthrough_column_count], &added_fields].concat();
        let schema = Schema::new_with_metadata(fields, schema.metadata().clone());
        let mut properties =
            unknown_partitioning_properties(Arc::new(schema), get_partition_count(&input));
        if let Self::StageOutput = self {
            // The ordering within each partition is preserved, but hash partitioning does not hold
            // across tasks.
            let unknown = Partitioning::UnknownPartitioning(get_partition_count(&input));
            properties =
                Arc::new(PlanProperties::clone(input.properties()).with_partitioning(unknown));
        }
        Arc::new(BoundaryExec {
            input,
            operation: self,
            passthrough_column_count,
            broadcast_bytes: Arc::default(),
            properties,
        })
    }
}

#[derive(Debug)]
pub struct BoundaryExec {
    input: Plan,
    pub operation: BoundaryOperation,
    /// Number of leading input columns that are passed through.
    passthrough_column_count: usize,
    broadcast_bytes: Arc<AtomicUsize>,
    properties: Arc<PlanProperties>,
}

type BatchTransform = Box<dyn FnMut(RecordBatch) -> Result<RecordBatch> + Send>;

/// A partition's index among the partitions of all tasks of a stage.
#[derive(Clone, Copy)]
struct GlobalPartition {
    index: usize,
    count: usize,
}

impl BoundaryExec {
    fn create_broadcast_transform(
        &self,
        append_row_ids: bool,
        global_partition: GlobalPartition,
        context: &TaskContext,
    ) -> BatchTransform {
        let (schema, broadcast_bytes) = (self.schema(), Arc::clone(&self.broadcast_bytes));
        let max_bytes = get_pool_limit(&**context.memory_pool()) / 2;
        let (mut memory_counter, mut row_count) = (RecordBatchMemoryCounter::new(), 0);
        Box::new(move |batch| {
            let bytes = memory_counter.count_batch(&batch);
            if broadcast_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > max_bytes {
                return resources_err!(
                    "the build side of a join is larger than estimated, and its broadcast \
                     exceeded half of the worker's memory limit ({max_bytes} bytes). Raise the limit, \
                     or SET hive.auto.convert.join=false to use a join that can spill"
                );
            }
            if !append_row_ids {
                return Ok(batch);
            }
            let first_row = row_count;
            row_count += batch.num_rows();
            let row_ids = (first_row..row_count)
                .map(|row| (row * global_partition.count + global_partition.index) as i64);
            let row_ids = Arc::new(Int64Array::from_iter_values(row_ids));
            append_columns(&schema, batch.columns(), [row_ids])
        })
    }

    fn create_tag_transform(
        &self,
        output_kind: BuildOutputKind,
        global_partition: GlobalPartition,
    ) -> Result<BatchTransform> {
        let (schema, passthrough_column_count, local_tag) = (
            self.schema(),
            self.passthrough_column_count,
            find_tag_for_partition(global_partition)?,
        );
        Ok(Box::new(move |batch| {
            let (columns, extra_columns) = batch.columns().split_at(passthrough_column_count);
            let constant_flags =
                |matched| Arc::new(BooleanArray::from(vec![matched; batch.num_rows()])) as _;
            let (tags, matched) = match output_kind {
                BuildOutputKind::Matched => (Arc::clone(&extra_columns[0]), constant_flags(true)),
                BuildOutputKind::Unmatched => {
                    (Arc::clone(&extra_columns[0]), constant_flags(false))
                }
                BuildOutputKind::Marked => {
                    (Arc::clone(&extra_columns[0]), Arc::clone(&extra_columns[1]))
                }
                BuildOutputKind::NullExtended => {
                    let row_ids = extra_columns[0].as_primitive::<Int64Type>().values().iter();
                    let probed = extra_columns[1].as_boolean();
                    let tag = |(row, &row_id)| {
                        if probed.is_null(row) {
                            row_id
                        } else {
                            local_tag
                        }
                    };
                    let tags = Int64Array::from_iter_values(row_ids.enumerate().map(tag));
                    (Arc::new(tags) as _, constant_flags(false))
                }
            };
            append_columns(&schema, columns, [tags, matched])
        }))
    }

    fn create_merge_transform(&self, task_count: usize) -> BatchTransform {
        #[derive(Default)]
        struct MatchCounts {
            report_count: u32,
            match_count: u32,
        }
        let (passthrough_column_count, mut counts_by_tag) = (
            self.passthrough_column_count,
            HashMap::<i64, MatchCounts>::new(),
        );
        Box::new(move |batch| {
            let tags = batch
                .column(passthrough_column_count)
                .as_primitive::<Int64Type>()
                .values();
            let should_emit = |(&tag, matched): (&i64, bool)| {
                if tag < 0 {
                    return true;
                }
                let counts = counts_by_tag.entry(tag).or_default();
                counts.report_count += 1;
                counts.match_count += u32::from(matched);
                let MatchCounts {
                    report_count,
                    match_count,
                } = *counts;
                let is_last = report_count as usize == task_count;
                if is_last {
                    counts_by_tag.remove(&tag);
                }
                (matched && match_count == 1) || (is_last && match_count == 0)
            };
            let matched = batch
                .column(passthrough_column_count + 1)
                .as_boolean()
                .values();
            let emit_mask: Vec<_> = tags.iter().zip(matched).map(should_emit).collect();
            let projected = batch.project(&Vec::from_iter(0..passthrough_column_count))?;
            Ok(filter_record_batch(&projected, &emit_mask.into())?)
        })
    }
}

fn append_columns<const N: usize>(
    schema: &SchemaRef,
    columns: &[ArrayRef],
    extra_columns: [ArrayRef; N],
) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        Arc::clone(schema),
        [columns, &extra_columns].concat(),
    )?)
}

/// Returns a negative tag that the shuffle routes to `global_partition`. Any negative tag is
/// correct, but another one could send the row over the network.
fn find_tag_for_partition(global_partition: GlobalPartition) -> Result<i64> {
    let key = vec![Arc::new(Column::new(ROW_ID_COLUMN, 0)) as _];
    let mut partitioner =
        BatchPartitioner::new_hash_partitioner(key, global_partition.count, Time::new())?;
    let candidates = Int64Array::from_iter_values(-32 * global_partition.count as i64..0);
    let candidates = RecordBatch::try_from_iter([(ROW_ID_COLUMN, Arc::new(candidates) as _)])?;
    let mut tag = -1;
    partitioner.partition(candidates, |partition, tags| {
        if partition == global_partition.index && tags.num_rows() > 0 {
            tag = tags.column(0).as_primitive::<Int64Type>().value(0);
        }
        Ok(())
    })?;
    Ok(tag)
}

impl DisplayAs for BoundaryExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => Ok(()),
            _ => f.write_str(self.name()),
        }
    }
}

impl ExecutionPlan for BoundaryExec {
    fn name(&self) -> &str {
        match self.operation {
            BoundaryOperation::StageOutput => "SendExec",
            BoundaryOperation::BroadcastInput { .. } => "OfferExec",
            BoundaryOperation::TagMatches(_) => "ReportMatchesExec",
            BoundaryOperation::MergeMatches => "SettleMatchesExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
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
        children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let [input] = expect_children(children)?;
        Ok(self.operation.create_exec(input))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let task = DistributedTaskContext::from_ctx(&context);
        let partition_count = get_partition_count(&self.input);
        let global_partition = GlobalPartition {
            index: task.task_index * partition_count + partition,
            count: task.task_count * partition_count,
        };
        let mut transform: BatchTransform = match self.operation {
            BoundaryOperation::StageOutput => Box::new(Ok),
            BoundaryOperation::BroadcastInput { append_row_ids } => {
                self.create_broadcast_transform(append_row_ids, global_partition, &context)
            }
            BoundaryOperation::TagMatches(output_kind) => {
                self.create_tag_transform(output_kind, global_partition)?
            }
            BoundaryOperation::MergeMatches => self.create_merge_transform(task.task_count),
        };
        let batches = self.input.execute(partition, context)?;
        let batches = AssertUnwindSafe(batches.map(move |batch| transform(batch?)));
        let batches = batches.catch_unwind().map(|result| {
            result
                .map_err(|_| internal_datafusion_err!("a task panicked; see the worker's output"))?
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
