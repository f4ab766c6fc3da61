//! The functions on strings, binary values, JSON and collections.

mod collections;
mod encodings;
mod formatting;
mod hashes;
mod json;
mod masks;
mod regex;
pub(super) mod rows;
mod strings;
mod syntax;
mod type_names;
mod uri;
mod urls;

pub use collections::define_lambda_functions;
pub use syntax::rewrite_call;

use super::list::Functions;

pub fn register_functions(functions: &mut Functions) {
    let families = [
        collections::define_functions(),
        encodings::define_functions(),
        formatting::define_functions(),
        hashes::define_functions(),
        json::define_functions(),
        masks::define_functions(),
        regex::define_functions(),
        strings::define_functions(),
        type_names::define_functions(),
        urls::define_functions(),
    ];
    functions.scalar.extend(families.concat());
}
