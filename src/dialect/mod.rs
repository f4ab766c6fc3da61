//! The `hive` dialect's expressions: the operators, casts and functions of Spark with
//! `spark.sql.ansi.enabled=false`.

pub mod cast;
pub mod coercion;
pub mod expressions;
pub mod functions;
pub mod operators;
pub mod timestamps;
