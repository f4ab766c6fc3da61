//! The run-time check that a scalar subquery has at most one row.

use arrow::array::AsArray;
use arrow::compute::max;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// Builds an expression that returns `value`, or fails if `row_count` exceeds 1.
pub fn check_single_value(value: Expr, row_count: Expr) -> Expr {
    let signature = Signature::any(2, Volatility::Immutable);
    ScalarUDF::new_from_impl(SingleValue { signature }).call(vec![value, row_count])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SingleValue {
    signature: Signature,
}

impl ScalarUDFImpl for SingleValue {
    fn name(&self) -> &str {
        "single_value"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, argument_types: &[DataType]) -> Result<DataType> {
        Ok(argument_types[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let row_counts = call.args[1].to_array(call.number_rows)?;
        if max(row_counts.as_primitive::<Int64Type>()) > Some(1) {
            return exec_err!("Scalar subquery returned more than one row");
        }
        Ok(call.args.swap_remove(0))
    }
}
