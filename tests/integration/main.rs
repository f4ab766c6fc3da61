//! All integration tests share one binary, because linking against DataFusion is slow.

mod catalog;
#[cfg(all(feature = "cli", feature = "distributed"))]
mod cluster;
mod commits;
mod datafusion_workarounds;
mod dialect;
mod doc_examples;
mod estimates;
mod external_tables;
mod formats;
mod grammar;
mod grouping;
mod hints;
mod imports;
mod join_order;
mod layout_validation;
mod memory;
mod memory_pool;
mod metastore;
mod names;
mod operators;
mod parser_robustness;
mod plans;
mod queries;
mod range_joins;
mod scripts;
mod session;
mod shared_subplans;
#[cfg(feature = "cli")]
mod shell;
mod simd_levels;
mod statements;
mod storage;
mod stored_format;
mod strategies;
mod support;
mod text_functions;
mod text_tables;
mod upstream_sqllogictest;
mod value_functions;
mod warehouse;
mod windows;
mod writer;
