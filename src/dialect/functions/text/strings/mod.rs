//! The string functions that take no regular expression.

mod characters;
mod concatenation;
mod offsets;
mod search;
mod substrings;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    [
        characters::define_functions(),
        concatenation::define_functions(),
        search::define_functions(),
        substrings::define_functions(),
    ]
    .concat()
}
