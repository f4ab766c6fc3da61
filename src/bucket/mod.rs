//! Bucket hash functions by declared key type, bucket file names, and bucket alignment.

mod align;
mod bucket_hash;
mod bucketing;
mod column_hasher;
pub mod file_names;
mod hash;
mod key_type;
mod murmur;

pub use bucket_hash::BucketHash;
pub use bucketing::Bucketing;
pub(crate) use hash::update_spark_hashes;
pub use key_type::KeyType;
pub(crate) use murmur::hash_spark_long;

#[cfg(test)]
mod tests;
