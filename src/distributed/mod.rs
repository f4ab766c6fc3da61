//! Distributed execution. datafusion-distributed sends the stages to workers and transfers rows
//! between them.
//!
//! | Responsibility | Main types |
//! | --- | --- |
//! | Stage planning | `DistributeRule`, `StagePlanner`, `BoundaryExec` |
//! | Execution | `ClusterExec`, `QueryExecution`, `WorkerMetrics`, `StageTask` (split assignment) |
//! | Client and server | `Cluster`, `Worker`, `WorkerState` (task sessions) |
//! | Transport | `ConnectionPool`, `Security`, `TaskConfig`, `BoundaryCodec` |

mod boundary;
mod client;
mod cluster;
mod codecs;
mod exec;
mod functions;
mod map_joins;
mod query_execution;
mod round_trip;
mod rule;
mod security;
mod serializable;
mod stage_planner;
mod task_config;
mod task_splits;
mod worker;
mod worker_metrics;
mod worker_state;

pub use cluster::Cluster;
pub use rule::with_cluster;
pub use security::Security;
pub use task_config::StoreOptions;
pub use worker::{Listener, Worker};
