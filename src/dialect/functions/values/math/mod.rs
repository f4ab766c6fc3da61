//! Mathematical functions.

pub mod floating;
pub mod integer;
pub mod random;
pub mod rounding;
