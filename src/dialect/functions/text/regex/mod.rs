//! The functions that take a regular expression in Java's syntax.

mod classes;
mod empty_loops;
mod functions;
mod pattern;
mod replacement;
mod scanner;
mod translation;

pub use functions::define_functions;
pub use pattern::Patterns;
