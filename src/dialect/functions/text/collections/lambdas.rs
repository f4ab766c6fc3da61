//! The functions that take a lambda. It is evaluated once for all the elements of a batch.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, UInt32Array};
use arrow::compute::filter;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaParametersProgress, ValueOrLambda, Volatility,
};

use super::arrays::select_range;
use super::evaluation::{create_field, evaluate_lambda};
use super::lists::{ListShape, Lists, NULL_ELEMENT, gather_elements};
use super::reduction;
use super::types::{
    coerce_lists, create_list_type, create_map_type, get_element_type, get_entry_types,
};
use crate::dialect::functions::text::rows::Rows;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Transform,
    Filter,
    Exists,
    ForAll,
    ZipWith,
    TransformKeys,
    TransformValues,
    MapFilter,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct LambdaFunction {
    name: &'static str,
    kind: Kind,
    signature: HigherOrderSignature,
}

pub fn define_lambda_functions() -> Vec<Arc<HigherOrderUDF>> {
    let kinds = [
        ("transform", Kind::Transform),
        ("filter", Kind::Filter),
        ("exists", Kind::Exists),
        ("forall", Kind::ForAll),
        ("zip_with", Kind::ZipWith),
        ("transform_keys", Kind::TransformKeys),
        ("transform_values", Kind::TransformValues),
        ("map_filter", Kind::MapFilter),
    ];
    let functions = kinds.map(|(name, kind)| {
        let mut parameters = vec![ValueOrLambda::Value(()); 1 + usize::from(kind == Kind::ZipWith)];
        parameters.push(ValueOrLambda::Lambda(()));
        let signature = HigherOrderSignature::exact(parameters, Volatility::Immutable);
        HigherOrderUDF::new_from_impl(LambdaFunction {
            name,
            kind,
            signature,
        })
    });
    (functions
        .into_iter()
        .chain([reduction::define_function()])
        .map(Arc::new))
    .collect()
}

impl Kind {
    fn takes_map(self) -> bool {
        matches!(
            self,
            Self::TransformKeys | Self::TransformValues | Self::MapFilter
        )
    }
}

impl HigherOrderUDFImpl for LambdaFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.signature
    }

    fn coerce_value_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        if self.kind.takes_map() {
            return Ok(types.to_vec());
        }
        Ok(types
            .chunks(1)
            .map(coerce_lists)
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    fn lambda_parameters(
        &self,
        _: usize,
        fields: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let types = match fields {
            [ValueOrLambda::Value(left), ValueOrLambda::Value(right), _] => [
                get_element_type(left.data_type())?,
                get_element_type(right.data_type())?,
            ],
            [ValueOrLambda::Value(map), _] if self.kind.takes_map() => {
                get_entry_types(map.data_type())?.into()
            }
            [ValueOrLambda::Value(list), _] => {
                [get_element_type(list.data_type())?, DataType::Int32]
            }
            _ => return plan_err!("{} requires a collection and a lambda", self.name),
        };
        Ok(LambdaParametersProgress::Complete(vec![
            types.map(create_field).into(),
        ]))
    }

    fn return_field_from_args(&self, args: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let [
            ValueOrLambda::Value(input),
            ..,
            ValueOrLambda::Lambda(lambda),
        ] = args.arg_fields
        else {
            return plan_err!("{} requires a collection and a lambda", self.name);
        };
        let (input_type, lambda_type) = (input.data_type(), lambda.data_type().clone());
        Ok(create_field(match self.kind {
            Kind::Transform | Kind::ZipWith => create_list_type(lambda_type),
            Kind::TransformKeys => create_map_type(lambda_type, get_entry_types(input_type)?.1),
            Kind::TransformValues => create_map_type(get_entry_types(input_type)?.0, lambda_type),
            _ if lambda_type != DataType::Boolean => {
                return plan_err!("the lambda of {} must return BOOLEAN", self.name);
            }
            Kind::Filter => create_list_type(get_element_type(input_type)?),
            Kind::MapFilter => input_type.clone(),
            Kind::Exists | Kind::ForAll => DataType::Boolean,
        }))
    }

    fn invoke_with_args(&self, args: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let (mut inputs, mut lambda) = (Vec::new(), None);
        for argument in &args.args {
            match argument {
                ValueOrLambda::Value(value) => inputs.push(Lists::from_value(value)?),
                ValueOrLambda::Lambda(argument) => lambda = Some(argument),
            }
        }
        let Some(lambda) = lambda else {
            return plan_err!("{} requires a lambda", self.name);
        };
        let elements = Elements::new(&inputs, args.number_rows, self.kind)?;
        let results = evaluate_lambda(lambda, &elements.parameters, &elements.row_indices)?;
        self.build_result(elements, results, args.return_type())
            .map(ColumnarValue::Array)
    }
}

impl LambdaFunction {
    fn build_result(
        &self,
        elements: Elements,
        results: ArrayRef,
        return_type: &DataType,
    ) -> Result<ArrayRef> {
        let Elements {
            rows,
            ranges,
            parameters: [first, second],
            ..
        } = elements;
        let build_shape = || ListShape::build(&rows, |row| Ok(Some(ranges[row].end)));
        match self.kind {
            Kind::Transform | Kind::ZipWith => build_shape()?.into_list(results),
            Kind::TransformKeys => {
                build_shape()?.into_checked_map(self.name, return_type, results, second)
            }
            Kind::TransformValues => build_shape()?.into_map(return_type, first, results),
            Kind::Filter | Kind::MapFilter => {
                let (predicate, mut count) = (results.as_boolean(), 0);
                let shape = ListShape::build(&rows, |row| {
                    count += (ranges[row].clone())
                        .filter(|&index| predicate.is_valid(index) && predicate.value(index))
                        .count();
                    Ok(Some(count))
                })?;
                if self.kind == Kind::Filter {
                    return shape.into_list(filter(&first, predicate)?);
                }
                shape.into_map(
                    return_type,
                    filter(&first, predicate)?,
                    filter(&second, predicate)?,
                )
            }
            Kind::Exists | Kind::ForAll => {
                // One element with this result decides the row.
                let (predicate, decisive) = (results.as_boolean(), self.kind == Kind::Exists);
                rows.try_map::<BooleanArray, _>(|row| {
                    let mut result = Some(!decisive);
                    for index in ranges[row].clone() {
                        if predicate.is_null(index) {
                            result = None;
                        } else if predicate.value(index) == decisive {
                            return Ok(Some(decisive));
                        }
                    }
                    Ok(result)
                })
            }
        }
    }
}

/// The elements of all rows, as the arguments of a lambda.
struct Elements {
    rows: Rows,
    /// The elements of each row.
    ranges: Vec<Range<usize>>,
    /// The row of each element.
    row_indices: UInt32Array,
    parameters: [ArrayRef; 2],
}

impl Elements {
    fn new(inputs: &[Lists], row_count: usize, kind: Kind) -> Result<Self> {
        let rows = Rows::from_validity(
            (0..row_count)
                .map(|row| inputs.iter().all(|lists| lists.is_valid(row)))
                .collect(),
        );
        let (mut ranges, mut row_indices) = (Vec::with_capacity(row_count), Vec::new());
        let mut selections = vec![Vec::new(); inputs.len()];
        for row in 0..row_count {
            let lengths = inputs.iter().map(|lists| lists.get_range(row).len());
            let length = lengths.max().filter(|_| rows.is_valid(row)).unwrap_or(0);
            let range = row_indices.len()..row_indices.len() + length;
            row_indices.resize(range.end, row as u32);
            for (lists, indices) in inputs.iter().zip(&mut selections) {
                indices.extend(select_range(0, lists.get_range(row)));
                indices.resize(range.end, NULL_ELEMENT);
            }
            ranges.push(range);
        }
        let gather = |input: usize| gather_elements(&[&inputs[input].elements], &selections[input]);
        let first = gather(0)?;
        let parameters = if kind.takes_map() {
            [0, 1].map(|column| Arc::clone(first.as_struct().column(column)))
        } else if kind == Kind::ZipWith {
            [first, gather(1)?]
        } else {
            let positions = ranges.iter().flat_map(|range| 0..range.len() as i32);
            [first, Arc::new(Int32Array::from_iter_values(positions))]
        };
        Ok(Self {
            rows,
            ranges,
            row_indices: row_indices.into(),
            parameters,
        })
    }
}
