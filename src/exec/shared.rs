//! An operator that appears several times in a plan, and whose input is evaluated once.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{DataFusionError, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput, SpillMetrics,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PhysicalExpr, PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::common::memory::MemoryBudget;
use crate::common::plan::{Plan, expect_children, fmt_explain_fields, impl_with_new_children};
use crate::common::spill::{ChunkWriter, SpillPartition};
use crate::common::tasks::try_join_tasks;
use crate::kernel::select::gather::{compact_array, new_batch_with_row_count};

type Evaluation = Shared<BoxFuture<'static, Result<Arc<[BufferedRows]>, Arc<DataFusionError>>>>;

/// The rows of one input partition.
struct BufferedRows {
    batches: Vec<BufferedBatch>,
    _budget: MemoryBudget,
}

enum BufferedBatch {
    InMemory(RecordBatch),
    Spilled(SpillPartition),
}

/// The state shared by all copies of one [`SharedExec`]. It holds the rows until the plan is
/// dropped or reset, because a copy may start after all others have ended.
#[derive(Debug)]
pub struct SharedState {
    id: Uuid,
    /// The number that identifies the copies in `EXPLAIN`.
    display_id: usize,
    evaluation: Mutex<Option<Evaluation>>,
}

impl SharedState {
    pub fn new(id: Uuid, display_id: usize) -> Self {
        Self {
            id,
            display_id,
            evaluation: Mutex::default(),
        }
    }
}

/// The first copy to be executed buffers its input partitions in parallel, and every copy returns
/// those rows. Rows that exceed the memory budget are spilled.
///
/// Any copy may be the one that is executed, so no filter, limit, projection or sort may be pushed
/// through this operator. Each copy distributes the batches round-robin over its own partitions.
#[derive(Debug)]
pub struct SharedExec {
    input: Plan,
    state: Arc<SharedState>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedExec {
    pub fn new(input: Plan, state: Arc<SharedState>) -> Self {
        let partition_count = input.output_partitioning().partition_count().max(1);
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(partition_count),
            EmissionType::Final,
            input.boundedness(),
        ));
        Self {
            input,
            state,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// The id of the logical node that this operator was planned from.
    pub fn id(&self) -> Uuid {
        self.state.id
    }

    fn create_evaluation(&self, context: Arc<TaskContext>) -> Evaluation {
        let (input, metrics) = (Arc::clone(&self.input), self.metrics.clone());
        let partition_count = input.output_partitioning().partition_count();
        let tasks = (0..partition_count).map(move |partition| {
            let metrics = SpillMetrics::new(&metrics, partition);
            buffer_partition(Arc::clone(&input), partition, metrics, Arc::clone(&context))
        });
        let evaluation = try_join_tasks(Vec::from_iter(tasks).into_iter());
        evaluation
            .map_ok(Arc::from)
            .map_err(Arc::new)
            .boxed()
            .shared()
    }
}

async fn buffer_partition(
    input: Plan,
    partition: usize,
    metrics: SpillMetrics,
    context: Arc<TaskContext>,
) -> Result<BufferedRows> {
    // The rows stay reserved while the rest of the query runs, so they get half of a join's budget.
    let concurrency = 2 * input.output_partitioning().partition_count();
    let budget = MemoryBudget::new("SharedExec", concurrency, &context);
    let mut stream = input.execute(partition, Arc::clone(&context))?;
    let (mut batches, mut memory_counter) = (Vec::new(), RecordBatchMemoryCounter::new());
    let mut spill_writer = None;
    while let Some(batch) = stream.try_next().await? {
        let writer = match &mut spill_writer {
            Some(writer) => writer,
            None => {
                memory_counter.count_batch(&batch);
                if budget.try_resize(memory_counter.memory_usage()) {
                    batches.push(BufferedBatch::InMemory(batch));
                    continue;
                }
                spill_writer.insert(ChunkWriter::create(metrics.clone(), &context)?)
            }
        };
        let columns = batch.columns().iter().map(compact_array).collect();
        let batch = new_batch_with_row_count(batch.schema(), columns, batch.num_rows())?;
        let mut spilled = SpillPartition::empty(batch.schema());
        writer.append(&batch, &mut spilled)?;
        batches.push(BufferedBatch::Spilled(spilled));
    }
    spill_writer.map(ChunkWriter::finish).transpose()?;
    Ok(BufferedRows {
        batches,
        _budget: budget,
    })
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let fields = vec![("id", self.state.display_id.to_string())];
        fmt_explain_fields(self.name(), &[fields], format, f)
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "SharedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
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
        Ok(Arc::new(Self::new(input, Arc::clone(&self.state))))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.state.evaluation.lock().take();
        Ok(self)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let evaluation = (self.state.evaluation.lock())
            .get_or_insert_with(|| self.create_evaluation(context))
            .clone();
        let partition_count = self.properties.partitioning.partition_count();
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = async_try_stream(move |mut emitter| async move {
            let inputs = evaluation.await.map_err(DataFusionError::Shared)?;
            let batches = Vec::from_iter(inputs.iter().flat_map(|rows| &rows.batches));
            for batch in batches.into_iter().skip(partition).step_by(partition_count) {
                match batch {
                    BufferedBatch::InMemory(batch) => {
                        emitter.emit(batch.clone().record_output(&metrics)).await;
                        tokio::task::consume_budget().await;
                    }
                    BufferedBatch::Spilled(spilled) => {
                        let mut stream = spilled.read_stream();
                        while let Some(batch) = stream.try_next().await? {
                            emitter.emit(batch.record_output(&metrics)).await;
                        }
                    }
                }
            }
            Ok(())
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::clone(&inputs[0]).to_inexact()))
    }
}
