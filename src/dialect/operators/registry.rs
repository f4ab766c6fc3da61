//! Names and types each operator function.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::ScalarUDF;

use super::decimal::DecimalOperation;
use super::kernels;
use crate::dialect::cast::{CastMode, get_element_field, get_entry_fields};
use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};
use crate::dialect::timestamps::{to_instant_micros, to_local_micros};

/// The arguments of each function must already have the documented types. A cast's second argument
/// is a NULL of the target type.
pub struct Operators {
    pub cast: Arc<ScalarUDF>,
    pub try_cast: Arc<ScalarUDF>,
    /// Fails on a value that the target type cannot represent. Argument 2 is the column name.
    pub store_cast: Arc<ScalarUDF>,
    /// A number, or NULL if it is 0.
    pub null_if_zero: Arc<ScalarUDF>,
    /// A nested value in which equal floats have equal bits.
    pub normalize_floats: Arc<ScalarUDF>,
    /// `DIV` on two `BIGINT` values.
    pub divide_integers: Arc<ScalarUDF>,
    /// One function for each [`DecimalOperation`], in the order of its variants.
    decimal_operations: [Arc<ScalarUDF>; 6],
    /// The element of an array at a zero-based `BIGINT` index.
    pub get_element: Arc<ScalarUDF>,
    /// The value of a map for a key of its key type.
    pub get_map_value: Arc<ScalarUDF>,
    /// A string, padded with spaces to a `BIGINT` number of characters.
    pub pad_char: Arc<ScalarUDF>,
    /// The local time of a timestamp in the session time zone.
    pub to_local_time: Arc<ScalarUDF>,
    /// The inverse of `to_local_time`.
    pub to_instant: Arc<ScalarUDF>,
    /// The sum of a timestamp and an `INTERVAL DAY TO SECOND`, whose days are local days.
    pub add_duration: Arc<ScalarUDF>,
    /// An interval, times a `DOUBLE`, divided by a `DOUBLE`.
    pub scale_interval: Arc<ScalarUDF>,
}

pub static OPERATORS: LazyLock<Operators> = LazyLock::new(|| {
    let get_first_type = |types: &[DataType]| Ok(types[0].clone());
    let get_second_type = |types: &[DataType]| Ok(types[1].clone());
    macro_rules! define_decimal_operator {
        ($name:literal, $operation:ident) => {
            define_operator(
                $name,
                |types| DecimalOperation::$operation.get_result_type(&types[0], &types[1]),
                |call| DecimalOperation::$operation.evaluate(call),
            )
        };
    }
    Operators {
        cast: define_operator("hive_cast", get_second_type, |call| {
            kernels::cast_argument(call, CastMode::Legacy)
        }),
        try_cast: define_operator("hive_try_cast", get_second_type, |call| {
            kernels::cast_argument(call, CastMode::Try)
        }),
        store_cast: define_operator(
            "hive_store_cast",
            get_second_type,
            kernels::cast_for_storage,
        ),
        null_if_zero: define_operator("hive_null_if_zero", get_first_type, kernels::replace_zeros),
        normalize_floats: define_operator("hive_normalize_floats", get_first_type, |call| {
            kernels::normalize_floats(&call.get_array(0)?)
        }),
        divide_integers: define_operator("hive_div", get_first_type, kernels::divide_integers),
        decimal_operations: [
            define_decimal_operator!("hive_decimal_add", Add),
            define_decimal_operator!("hive_decimal_subtract", Subtract),
            define_decimal_operator!("hive_decimal_multiply", Multiply),
            define_decimal_operator!("hive_decimal_divide", Divide),
            define_decimal_operator!("hive_decimal_remainder", Remainder),
            define_decimal_operator!("hive_decimal_div", IntegerDivide),
        ],
        get_element: define_operator("hive_element", get_item_type, kernels::get_elements),
        get_map_value: define_operator("hive_map_value", get_item_type, kernels::get_map_values),
        pad_char: define_operator("hive_pad_char", get_first_type, kernels::pad_strings),
        to_local_time: define_operator("hive_local_time", get_first_type, |call| {
            kernels::shift_timestamps(call, to_local_micros)
        }),
        to_instant: define_operator("hive_instant", get_first_type, |call| {
            kernels::shift_timestamps(call, to_instant_micros)
        }),
        add_duration: define_operator("hive_add_duration", get_first_type, kernels::add_durations),
        scale_interval: define_operator(
            "hive_scale_interval",
            get_first_type,
            kernels::scale_intervals,
        ),
    }
});

impl Operators {
    pub fn get_decimal_function(&self, operation: DecimalOperation) -> &Arc<ScalarUDF> {
        &self.decimal_operations[operation as usize]
    }

    #[cfg(feature = "distributed")]
    pub fn list_functions(&self) -> impl Iterator<Item = &Arc<ScalarUDF>> {
        self.decimal_operations.iter().chain([
            &self.cast,
            &self.try_cast,
            &self.store_cast,
            &self.null_if_zero,
            &self.normalize_floats,
            &self.divide_integers,
            &self.get_element,
            &self.get_map_value,
            &self.pad_char,
            &self.to_local_time,
            &self.to_instant,
            &self.add_duration,
            &self.scale_interval,
        ])
    }
}

fn define_operator(
    name: &'static str,
    get_return_type: fn(&[DataType]) -> Result<DataType>,
    kernel: fn(&Call) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    let parameters = Parameters::Custom(|types| Ok(types.to_vec()));
    define_function(
        &[name],
        parameters,
        Returns::Custom(get_return_type),
        kernel,
    )
}

/// Returns the type of the elements of an array, or of the values of a map.
fn get_item_type(types: &[DataType]) -> Result<DataType> {
    let value_field = get_entry_fields(&types[0]).map(|(_, value)| value);
    (get_element_field(&types[0]).or(value_field))
        .map(|field| field.data_type().clone())
        .ok_or_else(|| internal_datafusion_err!("{} takes no subscript", types[0]))
}
