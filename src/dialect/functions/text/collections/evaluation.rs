//! Evaluates a lambda for many elements at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::LambdaArgument;

/// A nullable field for a parameter of a lambda, or for a result.
pub fn create_field(data_type: DataType) -> FieldRef {
    Arc::new(Field::new("", data_type, true))
}

/// `row_indices` has the row of each element, for the columns that `lambda` captures.
pub fn evaluate_lambda<const N: usize>(
    lambda: &LambdaArgument,
    parameters: &[ArrayRef; N],
    row_indices: &UInt32Array,
) -> Result<ArrayRef> {
    let getters = parameters
        .each_ref()
        .map(|array| move || Ok(Arc::clone(array)));
    let getters = getters
        .each_ref()
        .map(|getter| getter as &dyn Fn() -> Result<ArrayRef>);
    let results = lambda.evaluate(&getters, |columns| {
        Ok(take_arrays(columns, row_indices, None)?)
    })?;
    results.into_array(row_indices.len())
}
