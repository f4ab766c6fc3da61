//! The tokens and the expression grammar of the `hive` dialect.

mod calls;
mod grammar;
mod interval;
mod literals;

pub use grammar::HiveGrammar;
pub use literals::normalize_tokens;
