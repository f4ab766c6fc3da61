//! Code shared by the three join operators: the join specification, the build side, and the output.

mod build;
mod build_matches;
mod columns;
mod conjunct;
mod definition;
mod emitter;
mod filter_index;
mod final_rows;
mod index_plan;
mod key_prefix;
mod match_finder;
mod metrics;
mod nested_loop;
mod pair_filter;
mod prober;
mod spec;

pub use build::{BuildOptions, BuildSide};
pub use columns::decode_dictionaries;
pub use emitter::JoinEmitter;
pub use final_rows::emit_final_probe_rows;
pub use metrics::{JoinMetrics, OperatorMetrics};
pub use prober::Prober;
pub use spec::JoinSpec;

pub use definition::Join;
