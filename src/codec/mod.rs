//! Serialization of this crate's operators.
//!
//! The client and workers run the same version, so the format is private. Decoding uses exhaustive
//! struct literals, so a new operator field is a compile error until it is serialized.

mod aggregate;
mod encoded_node;
mod join;
mod plan_codec;
mod scan;
mod window;

pub use encoded_node::{ValidationCaches, serialization_error};
pub use plan_codec::PlanCodec;
