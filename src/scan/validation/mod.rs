//! Validates that the rows of each file are in their declared bucket and order.

pub mod cache;
pub mod files;
pub mod fingerprint;
pub mod validator;
pub mod violation;
