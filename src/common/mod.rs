//! Settings, memory accounting, spill files, runtime filters and plan helpers, shared by the
//! modules above the kernel.

pub mod config;
pub mod estimate;
pub mod expr;
pub mod fields;
pub mod memory;
pub mod plan;
pub mod reservation;
pub mod runtime_filter;
pub mod sort;
pub mod spill;
pub mod tasks;
pub mod time_zone;
