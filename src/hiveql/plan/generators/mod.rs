//! Generators: functions that return rows, such as `explode`.
//!
//! `lower` converts each call, wherever it was written, to the relation `TABLE(call)`, which is
//! joined to the rows that it reads. `expand` plans that join as an `Unnest`.

mod expand;
mod kind;
mod lower;
mod select_list;

pub(super) use expand::{plan_generator, plan_joins, stack_rows};
pub(super) use kind::is_generator_join;
pub(super) use lower::lower_generators;
pub(super) use select_list::expand_struct_wildcards;
