//! The metastore catalog, against a mock server. `scripts/metastore` tests it against a real one.

mod failures;
mod mock;
mod reads;
#[expect(dead_code, reason = "the mock uses only part of the module")]
#[path = "../../../src/catalog/metastore/rpc/value.rs"]
mod value;
mod writes;
