//! The extension codec, which dispatches on the operator.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::aggregate::AggregateProto;
use super::encoded_node::{
    DecoderState, NodeDecoder, NodeEncoder, ValidationCaches, serialization_error,
};
use super::join::{BucketJoinProto, MapJoinProto, MergeStrategyProto};
use super::scan::ScanProto;
use super::window::WindowProto;
use crate::common::plan::{Plan, expect_children};
use crate::exec::bucket_join::{BucketMapJoinExec, MapEach, MergeEach, SortMergeBucketJoinExec};
use crate::exec::bucket_queue::BucketQueueExec;
use crate::table::BucketIdUdf;

/// Serializes this crate's operators for datafusion-proto, between processes that run the same
/// version of the crate.
///
/// Decode each plan with a new instance: the joins and scans that one instance decodes share their
/// runtime filters.
#[derive(Debug, Default)]
pub struct PlanCodec {
    state: DecoderState,
}

impl PlanCodec {
    /// Creates a codec whose scans record validated files in `validation_caches`.
    pub(crate) fn with_validation_caches(validation_caches: Arc<ValidationCaches>) -> Self {
        let state = DecoderState {
            validation_caches,
            ..DecoderState::default()
        };
        Self { state }
    }
}

#[derive(Serialize, Deserialize)]
enum NodeProto {
    Scan(Box<ScanProto>),
    MapJoin(MapJoinProto),
    BucketMapJoin(BucketJoinProto),
    MergeJoin(BucketJoinProto, MergeStrategyProto),
    Aggregate(AggregateProto),
    Window(WindowProto),
    BucketQueue {
        weights: Vec<u64>,
        queues: Vec<Vec<usize>>,
    },
}

impl PhysicalExtensionCodec for PlanCodec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let mut encoder = NodeEncoder::new(self, converter);
        let node = if let Some(scan) = plan.downcast_ref() {
            NodeProto::Scan(Box::new(ScanProto::encode(scan, &mut encoder)?))
        } else if let Some(join) = plan.downcast_ref() {
            NodeProto::MapJoin(MapJoinProto::encode(join, &mut encoder)?)
        } else if let Some(join) = plan.downcast_ref::<BucketMapJoinExec>() {
            NodeProto::BucketMapJoin(BucketJoinProto::encode(join, &mut encoder)?)
        } else if let Some(join) = plan.downcast_ref::<SortMergeBucketJoinExec>() {
            let merge = MergeStrategyProto::from(&join.strategy);
            NodeProto::MergeJoin(BucketJoinProto::encode(join, &mut encoder)?, merge)
        } else if let Some(aggregate) = plan.downcast_ref() {
            NodeProto::Aggregate(AggregateProto::encode(aggregate, &mut encoder)?)
        } else if let Some(window) = plan.downcast_ref() {
            NodeProto::Window(WindowProto::encode(window, &mut encoder)?)
        } else if let Some(queue) = plan.downcast_ref::<BucketQueueExec>() {
            let (weights, queues) = (queue.weights.clone(), queue.queues.clone());
            NodeProto::BucketQueue { weights, queues }
        } else {
            return not_impl_err!("{} cannot be serialized for a worker", plan.name());
        };
        encoder.finish(&node, bytes)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let (node, decoder) =
            NodeDecoder::from_bytes(bytes, self, &self.state, context, converter)?;
        let input = || expect_children(inputs.to_vec()).map(|[input]| input);
        Ok(match node {
            NodeProto::Scan(scan) => Arc::new(scan.decode(&decoder)?),
            NodeProto::MapJoin(join) => Arc::new(join.decode(inputs, &decoder)?),
            NodeProto::BucketMapJoin(join) => Arc::new(join.decode(MapEach, inputs, &decoder)?),
            NodeProto::MergeJoin(join, merge) => {
                Arc::new(join.decode::<MergeEach>(merge.into(), inputs, &decoder)?)
            }
            NodeProto::Aggregate(aggregate) => Arc::new(aggregate.decode(input()?, &decoder)?),
            NodeProto::Window(window) => Arc::new(window.decode(input()?, &decoder)?),
            NodeProto::BucketQueue { weights, queues } => {
                Arc::new(BucketQueueExec::with_queues(input()?, weights, queues))
            }
        })
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        match function.inner().downcast_ref::<BucketIdUdf>() {
            Some(bucket_function) => serde_json::to_writer(bytes, &bucket_function.bucketing)
                .map_err(serialization_error),
            None => Ok(()),
        }
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        if bytes.is_empty() {
            return not_impl_err!("function {name} is not registered on workers");
        }
        let bucketing = serde_json::from_slice(bytes).map_err(serialization_error)?;
        Ok(Arc::new(BucketIdUdf::create_udf(bucketing)))
    }
}
