//! The `hive` dialect's date, numeric, conditional, aggregate and window functions. Literal expected
//! values are those of Spark 4.3.

mod aggregates;
mod dates;
mod numbers;
