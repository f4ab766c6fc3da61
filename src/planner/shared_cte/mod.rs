//! Evaluates similar subplans of a query once.
//!
//! The pass runs on the optimized logical plan, where each copy of a CTE, view or subquery has its
//! own filters and columns, and where table providers can be asked for statistics.
//!
//! | Module | Responsibility |
//! | --- | --- |
//! | `candidates` | finds the aggregates, windows and joins that have the same shape |
//! | `merge*` | build one producer with the rows and columns of all copies |
//! | `safety` | tells which expressions may be evaluated once, or on another copy's rows |
//! | `cost` | estimates the work of the copies and of the producer |
//! | `pass` | replaces the copies with readers of the producer where that is cheaper |

mod candidates;
mod cost;
mod merge;
mod merge_aggregates;
mod merge_inputs;
mod merged_plan;
mod pass;
mod safety;

pub use pass::share_subplans;
