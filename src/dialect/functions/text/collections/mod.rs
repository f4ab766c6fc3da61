//! The functions on arrays and maps.

mod arrays;
mod constructors;
mod evaluation;
mod lambdas;
mod lists;
mod maps;
mod ordering;
mod reduction;
mod sequences;
mod sets;
mod types;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub use arrays::{concatenate_lists, reverse_lists};
pub use lambdas::define_lambda_functions;
pub use lists::{ListShape, Lists, build_string_lists};
pub use types::{coerce_list, coerce_lists, create_list_type, create_map_type, get_element_type};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    [
        arrays::define_functions(),
        constructors::define_functions(),
        maps::define_functions(),
        ordering::define_functions(),
        sequences::define_functions(),
        sets::define_functions(),
    ]
    .concat()
}
