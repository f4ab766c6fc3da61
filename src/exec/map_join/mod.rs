//! The map join operator, which builds its small side once and shares it across partitions.

mod build_phase;
mod chain;
mod exec;
mod prefilter;
mod probe_phase;
mod work_stealing;

pub use exec::MapJoinExec;
