//! Writes ORC files, for the column types that `orc-rust` can write.
//!
//! That library's writer is not used: in version 0.9, its integer encoder panics on a run in which a
//! few values are much larger than the others.

mod columns;
mod compressor;
mod runs;
mod writer;

pub use columns::get_written_kind;
pub use writer::OrcWriter;
