//! ORC.
//!
//! `orc-rust` provides the message types, the Bloom filter and the rarer codecs. Its reader decodes
//! every projected column of a whole stripe and expands dictionaries, so `decode` reads the streams
//! instead: one column at a time, from any row group, with dictionaries intact.

mod bloom_filter;
mod compression;
mod decode;
mod error;
mod file;
mod format;
mod protobuf;
mod reader;
mod schema;
mod statistics;
mod stream;
mod stripe;
mod tail;
mod write;
mod zone_maps;

pub use format::OrcFormat;
