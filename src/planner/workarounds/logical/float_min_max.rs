//! Grouped `min` and `max` of floats, in the order that the ungrouped functions and sorts use.
//!
//! DataFusion's accumulators start from a finite bound, and replace a NaN with the next value.

use std::sync::Arc;

use arrow::array::{ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::Result;
use datafusion::functions_aggregate::min_max::{Max, Min, max_udaf, min_udaf};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// Creates `float_min` and `float_max`, for a session that decodes plans.
#[cfg(feature = "distributed")]
pub fn create_float_min_max() -> [Arc<AggregateUDF>; 2] {
    [false, true].map(create_function)
}

/// The replacement for `function`, if it is DataFusion's `min` or `max`.
pub fn get_float_min_max(function: &AggregateUDF) -> Option<Arc<AggregateUDF>> {
    let is_max = function.inner().is::<Max>();
    (is_max || function.inner().is::<Min>()).then(|| create_function(is_max))
}

fn create_function(is_max: bool) -> Arc<AggregateUDF> {
    let types = vec![DataType::Float64, DataType::Float32, DataType::Float16];
    let signature = Signature::uniform(1, types, Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(FloatMinMax {
        is_max,
        signature,
    }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FloatMinMax {
    is_max: bool,
    signature: Signature,
}

impl FloatMinMax {
    fn create_typed_accumulator<T: ArrowPrimitiveType + Send>(&self) -> Box<dyn GroupsAccumulator> {
        let is_max = self.is_max;
        let update = move |current: &mut T::Native, value: T::Native| {
            if value.is_gt(*current) == is_max {
                *current = value;
            }
        };
        let initial_value = match is_max {
            true => T::Native::MIN_TOTAL_ORDER,
            false => T::Native::MAX_TOTAL_ORDER,
        };
        Box::new(
            PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, update)
                .with_starting_value(initial_value),
        )
    }
}

impl AggregateUDFImpl for FloatMinMax {
    fn name(&self) -> &str {
        if self.is_max {
            "float_max"
        } else {
            "float_min"
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, argument_types: &[DataType]) -> Result<DataType> {
        Ok(argument_types[0].clone())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let builtin = if self.is_max { max_udaf() } else { min_udaf() };
        builtin.accumulator(arguments)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match arguments.return_field.data_type() {
            DataType::Float16 => self.create_typed_accumulator::<Float16Type>(),
            DataType::Float32 => self.create_typed_accumulator::<Float32Type>(),
            _ => self.create_typed_accumulator::<Float64Type>(),
        })
    }
}
