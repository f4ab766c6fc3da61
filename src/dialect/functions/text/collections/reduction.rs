//! `aggregate`, which folds the elements of an array with a lambda.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::ValueOrLambda::{self, Lambda, Value};
use datafusion::logical_expr::{
    ColumnarValue, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaParametersProgress, Volatility,
};

use super::evaluation::{create_field, evaluate_lambda};
use super::lists::{Lists, gather_elements, gather_rows};
use super::types::{coerce_lists, get_element_type, get_types};
use crate::dialect::cast::{cast_array, format_type, normalize_type};
use crate::dialect::functions::text::rows::Rows;
use crate::dialect::timestamps::get_session_zone;

const USAGE: &str = "aggregate takes an array, an initial value, and one or two lambdas";

#[derive(Debug, PartialEq, Eq, Hash)]
struct Aggregate(HigherOrderSignature);

pub fn define_function() -> HigherOrderUDF {
    let signature = HigherOrderSignature::user_defined(Volatility::Immutable);
    HigherOrderUDF::new_from_impl(Aggregate(signature)).with_aliases(["reduce"])
}

impl HigherOrderUDFImpl for Aggregate {
    fn name(&self) -> &str {
        "aggregate"
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.0
    }

    fn coerce_value_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let [_, initial_type] = get_types(types)?;
        Ok(vec![
            coerce_lists(&types[..1])?.remove(0),
            normalize_type(initial_type),
        ])
    }

    fn lambda_parameters(
        &self,
        _: usize,
        fields: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let [Value(list), Value(initial), Lambda(_), finish @ ..] = fields else {
            return plan_err!("{USAGE}");
        };
        let state = create_field(initial.data_type().clone());
        let mut parameters = vec![vec![
            Arc::clone(&state),
            create_field(get_element_type(list.data_type())?),
        ]];
        parameters.extend(finish.first().map(|_| vec![state]));
        Ok(LambdaParametersProgress::Complete(parameters))
    }

    fn return_field_from_args(&self, args: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let (initial, merged, result) = match args.arg_fields {
            [_, Value(initial), Lambda(merged)] => (initial, merged, initial),
            [_, Value(initial), Lambda(merged), Lambda(finished)] => (initial, merged, finished),
            _ => return plan_err!("{USAGE}"),
        };
        let [initial_type, merged_type] =
            [initial, merged].map(|field| format_type(field.data_type()));
        if initial_type != merged_type {
            return plan_err!(
                "aggregate: the initial value is {initial_type}, but the lambda returns {merged_type}"
            );
        }
        Ok(create_field(result.data_type().clone()))
    }

    fn invoke_with_args(&self, args: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let [Value(lists), Value(initial), Lambda(merge), finish @ ..] = &args.args[..] else {
            return plan_err!("{USAGE}");
        };
        let (lists, zone) = (
            Lists::from_value(lists)?,
            get_session_zone(&args.config_options)?,
        );
        // Step n merges element n of every row that has one. Each row's state is in its last step.
        let mut steps: Vec<ArrayRef> = vec![initial.to_array(args.number_rows)?];
        let mut states: Vec<_> = (0..args.number_rows).map(|row| (0, row)).collect();
        let mut rows: Vec<_> = (0..args.number_rows).collect();
        loop {
            let position = steps.len() - 1;
            rows.retain(|&row| position < lists.get_range(row).len());
            if rows.is_empty() {
                break;
            }
            let map_rows = |map: &dyn Fn(usize) -> usize| {
                UInt32Array::from_iter_values(rows.iter().map(|&row| map(row) as u32))
            };
            let parameters = [
                take(&steps[position], &map_rows(&|row| states[row].1), None)?,
                take(
                    &lists.elements,
                    &map_rows(&|row| lists.get_range(row).start + position),
                    None,
                )?,
            ];
            let merged = evaluate_lambda(merge, &parameters, &map_rows(&|row| row))?;
            steps.push(cast_array(&merged, steps[0].data_type(), &zone)?);
            for (index, &row) in rows.iter().enumerate() {
                states[row] = (position + 1, index);
            }
        }
        let mut results = gather_elements(&steps.iter().collect::<Vec<_>>(), &states)?;
        if let [Lambda(finish)] = finish {
            results = evaluate_lambda(finish, &[results], &(0..args.number_rows as u32).collect())?;
        }
        let rows = Rows::from_validity(
            (0..args.number_rows)
                .map(|row| lists.is_valid(row))
                .collect(),
        );
        gather_rows(&rows, &results, |row| Ok(Some(row))).map(ColumnarValue::Array)
    }
}
