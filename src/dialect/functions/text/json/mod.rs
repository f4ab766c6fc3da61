//! The functions that read and write JSON.

mod decoding;
mod encoding;
mod extraction;
mod lenient;
mod path;
mod schema;
mod writer;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let conversions = vec![decoding::define_from_json(), encoding::define_to_json()];
    [extraction::define_functions(), conversions].concat()
}
