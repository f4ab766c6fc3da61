//! Maps a key to the build rows that contain it.
//!
//! Rows with equal keys are contiguous, so the matches of a probe row always form one range.
//!
//! ```text
//! probe key --codec--> word --table--> entry --> rows row_offsets[entry]..row_offsets[entry + 1]
//! ```

mod key_index;
mod payload_dedup;

pub use key_index::{DictionaryCache, KeyIndex};
