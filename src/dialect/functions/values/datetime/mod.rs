//! Date and timestamp functions. A timestamp is an instant, which they read in the session time zone.

pub mod arithmetic;
mod calendar;
pub mod conversion;
pub mod current;
pub mod fields;
mod pattern;
mod row_cache;
