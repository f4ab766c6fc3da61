//! Views, `ALTER TABLE`, and the writers that run beside them.

mod alter_table;
mod concurrent_writers;
mod history;
mod views;
