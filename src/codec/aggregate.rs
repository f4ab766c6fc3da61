//! Serialization of the aggregate operator.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::empty::EmptyExec;
use serde::{Deserialize, Serialize};

use super::encoded_node::{MessageIndex, NodeDecoder, NodeEncoder};
use crate::common::plan::Plan;
use crate::exec::aggregate::{Aggregation, GroupingStrategy, LocalAggregateExec};

#[derive(Serialize, Deserialize)]
pub struct AggregateProto {
    /// An equivalent built-in `AggregateExec`, which DataFusion can serialize.
    builtin_aggregate: MessageIndex,
    schema: MessageIndex,
    grouping: GroupingStrategy,
}

impl AggregateProto {
    pub fn encode(node: &LocalAggregateExec, encoder: &mut NodeEncoder) -> Result<Self> {
        let Aggregation {
            group_by: groups,
            functions,
            filters,
            schema,
        } = node.aggregation.as_ref();
        let builtin_aggregate = AggregateExec::try_new(
            AggregateMode::Partial,
            groups.clone(),
            functions.clone(),
            filters.clone(),
            Arc::new(EmptyExec::new(node.input.schema())),
            node.input.schema(),
        )?;
        Ok(Self {
            builtin_aggregate: encoder.encode_plan(Arc::new(builtin_aggregate))?,
            schema: encoder.encode_schema(schema)?,
            grouping: node.grouping,
        })
    }

    pub fn decode(self, input: Plan, decoder: &NodeDecoder) -> Result<LocalAggregateExec> {
        let builtin_aggregate = decoder.decode_plan(self.builtin_aggregate)?;
        let Some(builtin_aggregate) = builtin_aggregate.downcast_ref() else {
            return internal_err!(
                "expected AggregateExec, decoded {}",
                builtin_aggregate.name()
            );
        };
        let aggregation = Aggregation::from_aggregate_exec(
            builtin_aggregate,
            decoder.decode_schema(self.schema)?,
        );
        Ok(LocalAggregateExec::new(input, aggregation, self.grouping))
    }
}
