//! Serialization of the bucket window operator.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::windows::WindowAggExec;
use serde::{Deserialize, Serialize};

use super::encoded_node::{MessageIndex, NodeDecoder, NodeEncoder};
use crate::common::plan::Plan;
use crate::exec::bucket_window::BucketWindowExec;

/// A built-in `WindowAggExec` with the same functions, which DataFusion can serialize.
#[derive(Serialize, Deserialize)]
pub struct WindowProto(MessageIndex);

impl WindowProto {
    pub fn encode(node: &BucketWindowExec, encoder: &mut NodeEncoder) -> Result<Self> {
        let input = Arc::new(EmptyExec::new(node.children()[0].schema()));
        let builtin = WindowAggExec::try_new(node.functions().to_vec(), input, false)?;
        Ok(Self(encoder.encode_plan(Arc::new(builtin))?))
    }

    pub fn decode(self, input: Plan, decoder: &NodeDecoder) -> Result<BucketWindowExec> {
        let builtin = decoder.decode_plan(self.0)?;
        match builtin.downcast_ref::<WindowAggExec>() {
            Some(window) => BucketWindowExec::try_new(input, window.window_expr().to_vec()),
            None => internal_err!("expected WindowAggExec, decoded {}", builtin.name()),
        }
    }
}
