//! The result of a key lookup.

/// The entry of a key that is not on the build side.
pub const MISS: u32 = u32::MAX;

/// Maximum row count of one build side. Higher entry values are reserved for sentinels such as
/// [`MISS`].
pub const MAX_BUILD_ROWS: usize = i32::MAX as usize;

/// The information that a join needs from a key lookup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookupMode {
    /// Only whether the key exists. Entries other than [`MISS`] have arbitrary values.
    Exists,
    /// The index of a build row with the key.
    RowIndex,
}
