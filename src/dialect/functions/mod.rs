//! Hive's built-in functions, in one file or directory for each family.

mod list;
pub mod scalar;
mod text;
mod values;

use std::sync::LazyLock;

use list::Functions;
pub use text::rewrite_call;
pub use values::ExpandAggregates;

pub static FUNCTIONS: LazyLock<Functions> = LazyLock::new(|| {
    let mut functions = Functions::default();
    text::register_functions(&mut functions);
    functions.higher_order = text::define_lambda_functions();
    values::register_functions(&mut functions);
    functions
});
