//! The codecs with which the client and the workers serialize stages.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::DistributedExt;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use super::boundary::{BoundaryExec, BoundaryOperation};
use crate::codec::{PlanCodec, ValidationCaches, serialization_error};
use crate::common::plan::{Plan, expect_children};

/// Registers the codecs of this crate's operators. Their order is part of the wire format.
pub fn register_codecs(config: &mut SessionConfig, validation_caches: Arc<ValidationCaches>) {
    config.set_distributed_user_codec(PlanCodec::with_validation_caches(validation_caches));
    config.set_distributed_user_codec(BoundaryCodec);
}

#[derive(Debug)]
struct BoundaryCodec;

impl PhysicalExtensionCodec for BoundaryCodec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        match plan.downcast_ref::<BoundaryExec>() {
            Some(boundary) => {
                serde_json::to_writer(bytes, &boundary.operation).map_err(serialization_error)
            }
            None => not_impl_err!("{} cannot be serialized for a worker", plan.name()),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let operation: BoundaryOperation =
            serde_json::from_slice(bytes).map_err(serialization_error)?;
        let [input] = expect_children(inputs.to_vec())?;
        Ok(operation.create_exec(input))
    }
}
