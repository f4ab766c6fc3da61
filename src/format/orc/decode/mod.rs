//! Decoders from the streams of a column to arrays. Each can read, skip, and seek to a row group.

mod bytes;
mod column;
mod decimals;
mod integers;
mod runs;
mod strings;
mod timestamps;

pub use column::{ColumnDecoder, StripeStreams};
pub use runs::BIT_WIDTHS;
pub use timestamps::ORC_EPOCH_MICROS;
