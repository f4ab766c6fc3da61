//! Encodes join keys of any type in one of three representations used by tables and merges.
//!
//! The representation is chosen from the build side's keys. Encoded keys are equal if and only if
//! their source columns are, with NULL equal to NULL. Encodings for a merge also preserve order.

mod bit_field;
mod codec;
mod components;
mod keys;
mod normalize;
mod packing;
mod word;

pub use codec::KeyCodec;
pub use components::ComponentLayout;
pub use keys::Keys;
pub use normalize::{normalize_for_equality, normalize_for_ordering};
pub use word::{Wide, Word};
