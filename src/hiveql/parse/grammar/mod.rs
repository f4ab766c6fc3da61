//! Hive's and Spark's query grammar that sqlparser lacks, rewritten on tokens to forms that it has.

mod cache;
mod clauses;
mod inserts;
mod lateral_view;
mod statement;
mod token_lists;

pub(super) use statement::parse_with_hive_grammar;
