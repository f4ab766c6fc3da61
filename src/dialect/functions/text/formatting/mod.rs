//! `printf` and `format_number`, which follow Java's `Formatter` and `DecimalFormat`.

mod digits;
mod number;
mod printf;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    vec![number::define_format_number(), printf::define_printf()]
}
