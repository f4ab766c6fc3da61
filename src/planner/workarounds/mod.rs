//! Workarounds for the DataFusion rules and operators that return wrong rows.
//!
//! `docs/correctness.md` lists the bugs. For each, `tests/integration/datafusion_workarounds` has a test that
//! fails once DataFusion returns the correct result without the workaround, which can then be
//! deleted.

pub mod listing_tables;
pub mod logical;
pub mod physical;
