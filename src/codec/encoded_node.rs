//! The wire format of one operator: its fields as JSON, plus the protobuf messages that DataFusion
//! serializes.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf;
use parking_lot::Mutex;
use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::common::plan::Plan;
use crate::common::runtime_filter::{RuntimeFilterHandle, RuntimeFilterId};
use crate::scan::ValidationCache;

#[derive(Message)]
struct EncodedNode {
    #[prost(bytes, tag = 1)]
    json: Vec<u8>,
    #[prost(bytes, repeated, tag = 2)]
    messages: Vec<Vec<u8>>,
}

/// Index of an expression, schema, scalar value or plan in `EncodedNode::messages`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct MessageIndex(usize);

pub struct NodeEncoder<'a> {
    messages: Vec<Vec<u8>>,
    codec: &'a dyn PhysicalExtensionCodec,
    converter: &'a dyn PhysicalProtoConverterExtension,
}

impl<'a> NodeEncoder<'a> {
    pub fn new(
        codec: &'a dyn PhysicalExtensionCodec,
        converter: &'a dyn PhysicalProtoConverterExtension,
    ) -> Self {
        Self {
            messages: Vec::new(),
            codec,
            converter,
        }
    }

    fn add_message(&mut self, message: &impl Message) -> MessageIndex {
        self.messages.push(message.encode_to_vec());
        MessageIndex(self.messages.len() - 1)
    }

    pub fn encode_expr(&mut self, expr: &PhysicalExprRef) -> Result<MessageIndex> {
        Ok(self.add_message(&self.converter.physical_expr_to_proto(expr, self.codec)?))
    }

    pub fn encode_exprs(&mut self, exprs: &[PhysicalExprRef]) -> Result<Vec<MessageIndex>> {
        exprs.iter().map(|expr| self.encode_expr(expr)).collect()
    }

    pub fn encode_plan(&mut self, plan: Plan) -> Result<MessageIndex> {
        Ok(self.add_message(&self.converter.execution_plan_to_proto(&plan, self.codec)?))
    }

    pub fn encode_schema(&mut self, schema: &Schema) -> Result<MessageIndex> {
        Ok(self.add_message(&protobuf::Schema::try_from(schema)?))
    }

    pub fn encode_values(&mut self, values: &[ScalarValue]) -> Result<Vec<MessageIndex>> {
        let value = |value| Ok(self.add_message(&protobuf::ScalarValue::try_from(value)?));
        values.iter().map(value).collect()
    }

    pub fn finish(self, node: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
        let json = serde_json::to_vec(node).map_err(serialization_error)?;
        let messages = self.messages;
        EncodedNode { json, messages }
            .encode(bytes)
            .map_err(serialization_error)
    }
}

/// A worker's layout validation caches, keyed by object store URL and table name.
pub type ValidationCaches = Mutex<HashMap<(String, String), Arc<ValidationCache>>>;

/// What the operators of one decoded plan share.
#[derive(Debug, Default)]
pub struct DecoderState {
    pub runtime_filter_handles: Mutex<HashMap<RuntimeFilterId, Arc<RuntimeFilterHandle>>>,
    pub validation_caches: Arc<ValidationCaches>,
}

pub struct NodeDecoder<'a> {
    messages: Vec<Vec<u8>>,
    pub state: &'a DecoderState,
    context: PhysicalPlanDecodeContext<'a>,
    converter: &'a dyn PhysicalProtoConverterExtension,
}

impl<'a> NodeDecoder<'a> {
    pub fn from_bytes<D: DeserializeOwned>(
        bytes: &[u8],
        codec: &'a dyn PhysicalExtensionCodec,
        state: &'a DecoderState,
        context: &'a TaskContext,
        converter: &'a dyn PhysicalProtoConverterExtension,
    ) -> Result<(D, Self)> {
        let EncodedNode { json, messages } =
            EncodedNode::decode(bytes).map_err(serialization_error)?;
        let decoder = Self {
            messages,
            state,
            context: PhysicalPlanDecodeContext::new(context, codec),
            converter,
        };
        Ok((
            serde_json::from_slice(&json).map_err(serialization_error)?,
            decoder,
        ))
    }

    fn decode_message<M: Message + Default>(&self, MessageIndex(index): MessageIndex) -> Result<M> {
        let bytes = self.messages.get(index).ok_or_else(|| {
            serialization_error(format!("message index {index} is out of bounds"))
        })?;
        M::decode(bytes.as_slice()).map_err(serialization_error)
    }

    pub fn decode_expr(
        &self,
        message_index: MessageIndex,
        input_schema: &Schema,
    ) -> Result<PhysicalExprRef> {
        (self.converter).proto_to_physical_expr(
            &self.decode_message(message_index)?,
            input_schema,
            &self.context,
        )
    }

    pub fn decode_exprs(
        &self,
        message_indices: &[MessageIndex],
        input_schema: &Schema,
    ) -> Result<Vec<PhysicalExprRef>> {
        message_indices
            .iter()
            .map(|&message_index| self.decode_expr(message_index, input_schema))
            .collect()
    }

    pub fn decode_plan(&self, message_index: MessageIndex) -> Result<Plan> {
        (self.converter)
            .proto_to_execution_plan(&self.decode_message(message_index)?, &self.context)
    }

    pub fn decode_schema(&self, message_index: MessageIndex) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::try_from(
            &self.decode_message::<protobuf::Schema>(message_index)?,
        )?))
    }

    pub fn decode_values(&self, message_indices: &[MessageIndex]) -> Result<Vec<ScalarValue>> {
        let value = |&message_index| {
            Ok(ScalarValue::try_from(
                &self.decode_message::<protobuf::ScalarValue>(message_index)?,
            )?)
        };
        message_indices.iter().map(value).collect()
    }

    /// Returns the handle for `id`. If its join is in another stage, the handle is never set and
    /// its scans filter no rows.
    pub fn get_runtime_filter_handle(&self, id: RuntimeFilterId) -> Arc<RuntimeFilterHandle> {
        Arc::clone(
            self.state
                .runtime_filter_handles
                .lock()
                .entry(id)
                .or_insert_with(|| Arc::new(RuntimeFilterHandle::new(id))),
        )
    }
}

pub fn serialization_error(reason: impl Display) -> DataFusionError {
    internal_datafusion_err!("failed to serialize or deserialize the plan: {reason}")
}
