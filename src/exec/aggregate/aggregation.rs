//! The description of an aggregation, and its accumulators.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode, PhysicalGroupBy,
};

use super::arithmetic::evaluate_to_array;
use crate::common::expr::evaluate_exprs;
use crate::common::plan::Plan;
use crate::kernel::group::is_supported_key_type;

/// Leaves the other half of a 64-bit grouping id to number duplicate sets.
const MAX_GROUPING_SET_KEYS: usize = 32;

/// Whether `aggregate` can be executed by hashing packed keys.
pub fn supports_packed_keys(aggregate: &AggregateExec) -> bool {
    let (group_by, schema) = (aggregate.group_expr(), aggregate.schema());
    let keys = &schema.fields()[..group_by.expr().len()];
    !keys.is_empty()
        && keys
            .iter()
            .all(|key| is_supported_key_type(key.data_type()))
        && (group_by.is_single() || keys.len() <= MAX_GROUPING_SET_KEYS)
        && aggregate.aggr_expr().iter().all(|function| {
            function.order_bys().is_empty() && function.groups_accumulator_supported()
        })
        && *aggregate.mode() != AggregateMode::PartialReduce
        && aggregate.limit_options().is_none()
        && aggregate.properties().output_ordering().is_none()
}

/// Creates the stage `mode` of `aggregate` over `input`.
pub fn create_stage(aggregate: &AggregateExec, mode: AggregateMode, input: Plan) -> Result<Plan> {
    let group_by = match mode.input_mode() {
        AggregateInputMode::Raw => aggregate.group_expr().clone(),
        AggregateInputMode::Partial => aggregate.group_expr().as_final(),
    };
    Ok(Arc::new(AggregateExec::try_new(
        mode,
        group_by,
        aggregate.aggr_expr().to_vec(),
        aggregate.filter_expr().to_vec(),
        input,
        aggregate.input_schema(),
    )?))
}

/// How rows are assigned to groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum GroupingStrategy {
    /// Some or all group columns are dictionary-encoded, so each dictionary value is hashed once.
    /// Emits partial states.
    Dictionary,
    /// Each input partition holds whole buckets, sorted on the group columns. An output partition
    /// aggregates this many input partitions in sequence. Emits final values.
    SortedRuns(usize),
    /// Each partition holds whole buckets, which are aggregated by hashing. Emits final values.
    Buckets,
}

impl GroupingStrategy {
    /// The number of input partitions per output partition.
    pub fn run_count(self) -> usize {
        match self {
            Self::SortedRuns(run_count) => run_count,
            Self::Dictionary | Self::Buckets => 1,
        }
    }
}

/// The group keys, aggregate functions, their filters and the output schema.
#[derive(Clone, Debug)]
pub struct Aggregation {
    pub group_by: PhysicalGroupBy,
    pub functions: Vec<Arc<AggregateFunctionExpr>>,
    pub filters: Vec<Option<PhysicalExprRef>>,
    pub schema: SchemaRef,
}

impl Aggregation {
    /// Copies the expressions of `aggregate`. `schema` is the output schema.
    pub fn from_aggregate_exec(aggregate: &AggregateExec, schema: SchemaRef) -> Arc<Self> {
        let (functions, filters) = (
            aggregate.aggr_expr().to_vec(),
            aggregate.filter_expr().to_vec(),
        );
        Arc::new(Self {
            group_by: aggregate.group_expr().clone(),
            functions,
            filters,
            schema,
        })
    }

    /// The arguments and filters of the aggregate functions.
    pub fn input_expressions(&self) -> Vec<PhysicalExprRef> {
        let arguments = self
            .functions
            .iter()
            .flat_map(|function| function.expressions());
        arguments
            .chain(self.filters.iter().flatten().cloned())
            .collect()
    }

    /// Returns the arguments and the filter of function `index`, evaluated on `batch`.
    pub fn evaluate_arguments(
        &self,
        index: usize,
        batch: &RecordBatch,
    ) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> {
        let filter = evaluate_exprs(self.filters[index].as_slice(), batch)?;
        let filter = filter
            .first()
            .map(|filter| as_boolean_array(filter))
            .transpose()?;
        // Evaluate arguments on the selected rows only: they may fail on rows that the filter
        // rejects.
        let evaluate_argument = |argument: &PhysicalExprRef| match filter {
            Some(filter) => argument
                .evaluate_selection(batch, filter)?
                .into_array(batch.num_rows()),
            None => evaluate_to_array(argument, batch),
        };
        let arguments = self.functions[index].expressions();
        let arguments = arguments
            .iter()
            .map(evaluate_argument)
            .collect::<Result<_>>()?;
        Ok((arguments, filter.cloned()))
    }

    pub fn has_only_dictionary_keys(&self, input_schema: &Schema) -> bool {
        (self.group_by.expr().iter())
            .all(|(key, _)| matches!(key.data_type(input_schema), Ok(DataType::Dictionary(..))))
    }

    /// Whether every function has a `GroupsAccumulator`, as [`GroupingStrategy::SortedRuns`]
    /// requires.
    pub fn is_vectorized(&self) -> bool {
        self.functions
            .iter()
            .all(|function| function.groups_accumulator_supported())
    }
}

/// One `GroupsAccumulator` per aggregate function.
pub struct Accumulators {
    pub aggregation: Arc<Aggregation>,
    pub states: Vec<Box<dyn GroupsAccumulator>>,
}

impl Accumulators {
    pub fn new(aggregation: &Arc<Aggregation>) -> Result<Self> {
        let states = aggregation
            .functions
            .iter()
            .map(|function| function.create_groups_accumulator());
        Ok(Self {
            aggregation: Arc::clone(aggregation),
            states: states.collect::<Result<_>>()?,
        })
    }

    /// Accumulates row `i` of `batch` into group `group_indexes[i]`, of `group_count` groups.
    pub fn update_batch(
        &mut self,
        batch: &RecordBatch,
        group_indexes: &[usize],
        group_count: usize,
    ) -> Result<()> {
        for (index, state) in self.states.iter_mut().enumerate() {
            let (arguments, filter) = self.aggregation.evaluate_arguments(index, batch)?;
            state.update_batch(&arguments, group_indexes, filter.as_ref(), group_count)?;
        }
        Ok(())
    }

    /// Like [`Self::update_batch`], for the partial state `columns` of all functions.
    pub fn merge_states(
        &mut self,
        mut columns: &[ArrayRef],
        group_indexes: &[usize],
        group_count: usize,
    ) -> Result<()> {
        for (state, function) in self.states.iter_mut().zip(&self.aggregation.functions) {
            let function_columns;
            (function_columns, columns) = columns.split_at(function.state_fields()?.len());
            state.merge_batch(function_columns, group_indexes, group_count)?;
        }
        Ok(())
    }

    /// Returns the partial states or the final values of all groups.
    pub fn emit_all(&mut self, mode: AggregateOutputMode) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for state in &mut self.states {
            match mode {
                AggregateOutputMode::Partial => columns.extend(state.state(EmitTo::All)?),
                AggregateOutputMode::Final => columns.push(state.evaluate(EmitTo::All)?),
            }
        }
        Ok(columns)
    }
}
