//! Functions of doubles. An argument outside the domain gives NaN, or NULL for a logarithm.
//!
//! Those from `libm` have the last digit of Java's `StrictMath`, which differs from the C library's.

use std::f64::consts::{E, LN_2};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, prep_null_mask_filter};
use arrow::datatypes::DataType::{self, Float32, Float64, Int64};
use arrow::datatypes::Float64Type;
use datafusion::common::Result;
use datafusion::logical_expr::{ScalarUDF, lit};

use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};
use crate::dialect::functions::text::rows::{Column, RETURNS_BOOLEAN, RETURNS_FIRST_TYPE, Rows};
use crate::dialect::functions::values::arguments::{
    coerce_nothing, coerce_strictly, map_pairs, map_values, parameters,
};
use crate::dialect::functions::values::rewritten::define_rewritten_function;

type Kernel = fn(&Call) -> Result<ArrayRef>;

const RETURNS_DOUBLE: Returns = Returns::Fixed(Float64);

const UNARY_FUNCTIONS: [(&[&str], Kernel); 27] = [
    (&["sqrt"], |call| map_doubles(call, f64::sqrt)),
    (&["cbrt"], |call| map_doubles(call, f64::cbrt)),
    (&["exp"], |call| map_doubles(call, libm::exp)),
    (&["expm1"], |call| map_doubles(call, f64::exp_m1)),
    (&["ln"], |call| map_above(call, 0.0, libm::log)),
    (&["log2"], |call| {
        map_above(call, 0.0, |value| libm::log(value) / LN_2)
    }),
    (&["log10"], |call| map_above(call, 0.0, f64::log10)),
    (&["log1p"], |call| map_above(call, -1.0, f64::ln_1p)),
    (&["sin"], |call| map_doubles(call, f64::sin)),
    (&["cos"], |call| map_doubles(call, f64::cos)),
    (&["tan"], |call| map_doubles(call, f64::tan)),
    (&["csc"], |call| {
        map_doubles(call, |value| value.sin().recip())
    }),
    (&["sec"], |call| {
        map_doubles(call, |value| value.cos().recip())
    }),
    (&["cot"], |call| {
        map_doubles(call, |value| value.tan().recip())
    }),
    (&["asin"], |call| map_doubles(call, libm::asin)),
    (&["acos"], |call| map_doubles(call, libm::acos)),
    (&["atan"], |call| map_doubles(call, libm::atan)),
    (&["sinh"], |call| map_doubles(call, libm::sinh)),
    (&["cosh"], |call| map_doubles(call, libm::cosh)),
    (&["tanh"], |call| map_doubles(call, f64::tanh)),
    (&["asinh"], |call| map_doubles(call, libm::asinh)),
    (&["acosh"], |call| map_doubles(call, libm::acosh)),
    (&["atanh"], |call| {
        map_doubles(call, |value| 0.5 * (f64::ln_1p(value) - f64::ln_1p(-value)))
    }),
    (&["degrees"], |call| map_doubles(call, f64::to_degrees)),
    (&["radians"], |call| map_doubles(call, f64::to_radians)),
    (&["rint"], |call| map_doubles(call, f64::round_ties_even)),
    (&["sign", "signum"], |call| {
        map_doubles(
            call,
            |value| if value == 0.0 { value } else { value.signum() },
        )
    }),
];

const BINARY_FUNCTIONS: [(&[&str], Kernel); 3] = [
    (&["pow", "power"], |call| {
        map_double_pairs(call, raise_to_power)
    }),
    // The additions turn -0.0 into 0.0.
    (&["atan2"], |call| {
        map_double_pairs(call, |y, x| libm::atan2(y + 0.0, x + 0.0))
    }),
    (&["hypot"], |call| map_double_pairs(call, libm::hypot)),
];

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let mut functions = vec![
        define_rewritten_function(&["e"], coerce_nothing, |_| Ok(Float64), |_, _| Ok(lit(E))),
        define_function(
            &["log"],
            parameters!([Float64, Float64], 1),
            RETURNS_DOUBLE,
            compute_logarithm,
        ),
        define_function(
            &["isnan"],
            parameters!([Float64], 1),
            RETURNS_BOOLEAN,
            |call| Ok(Arc::new(find_nans(call)?)),
        ),
        define_function(
            &["nanvl"],
            Parameters::Custom(coerce_nanvl),
            RETURNS_FIRST_TYPE,
            |call| {
                Ok(zip(
                    &find_nans(call)?,
                    &call.get_array(1)?,
                    &call.get_array(0)?,
                )?)
            },
        ),
        define_function(
            &["width_bucket"],
            parameters!([Float64, Float64, Float64, Int64], 4),
            Returns::Fixed(Int64),
            find_buckets,
        ),
    ];
    functions.extend(UNARY_FUNCTIONS.map(|(names, kernel)| {
        define_function(names, parameters!([Float64], 1), RETURNS_DOUBLE, kernel)
    }));
    functions.extend(BINARY_FUNCTIONS.map(|(names, kernel)| {
        define_function(
            names,
            parameters!([Float64, Float64], 2),
            RETURNS_DOUBLE,
            kernel,
        )
    }));
    functions
}

/// Gives every NaN the sign with which Arrow orders it above all numbers, as Spark does.
fn normalize_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

fn map_doubles(call: &Call, operation: fn(f64) -> f64) -> Result<ArrayRef> {
    map_values::<Float64Type, Float64Type>(call, |value| Some(normalize_nan(operation(value))))
}

/// The result is NULL for an argument of at most `bound`.
fn map_above(call: &Call, bound: f64, operation: fn(f64) -> f64) -> Result<ArrayRef> {
    map_values::<Float64Type, Float64Type>(call, |value| {
        is_above(value, bound).then(|| operation(value))
    })
}

fn is_above(value: f64, bound: f64) -> bool {
    value > bound || value.is_nan()
}

fn map_double_pairs(call: &Call, operation: fn(f64, f64) -> f64) -> Result<ArrayRef> {
    map_pairs::<Float64Type, Float64Type, Float64Type>(call, |left, right| {
        Some(normalize_nan(operation(left, right)))
    })
}

/// Unlike C, Java leaves 1 to the power of NaN or infinity undefined.
fn raise_to_power(base: f64, exponent: f64) -> f64 {
    match base.abs() == 1.0 && !exponent.is_finite() {
        true => f64::NAN,
        false => libm::pow(base, exponent),
    }
}

/// `log([base,] value)`, where the default base is e.
fn compute_logarithm(call: &Call) -> Result<ArrayRef> {
    if call.arguments.len() == 1 {
        return map_above(call, 0.0, libm::log);
    }
    map_pairs::<Float64Type, Float64Type, Float64Type>(call, |base, value| {
        (is_above(base, 0.0) && is_above(value, 0.0))
            .then(|| normalize_nan(libm::log(value) / libm::log(base)))
    })
}

/// `width_bucket(value, start, end, count)`. datafusion-spark divides by the bucket's width, which
/// puts some values on a boundary in the previous bucket.
fn find_buckets(call: &Call) -> Result<ArrayRef> {
    let read_doubles = |index| Column::<Float64Array>::read(call, index);
    let columns = [read_doubles(0)?, read_doubles(1)?, read_doubles(2)?];
    let counts = Column::<Int64Array>::read(call, 3)?;
    Rows::new(call).try_map::<Int64Array, _>(|row| {
        let ([value, start, end], count) = (
            columns.each_ref().map(|column| column.get(row)),
            counts.get(row),
        );
        let is_valid = (1..i64::MAX).contains(&count)
            && !value.is_nan()
            && start.is_finite()
            && end.is_finite()
            && start != end;
        let direction = (end - start).signum();
        let [value, start, end] = [value, start, end].map(|number| number * direction);
        Ok(is_valid.then(|| match value {
            _ if value < start => 0,
            _ if value >= end => count + 1,
            _ => ((count as f64 * (value - start) / (end - start)) as i64).saturating_add(1),
        }))
    })
}

fn coerce_nanvl(types: &[DataType]) -> Result<Vec<DataType>> {
    match types {
        [Float32, Float32 | DataType::Null] => Ok(vec![Float32, Float32]),
        _ => coerce_strictly(types, &[Float64, Float64], 2),
    }
}

/// Whether argument 0 is NaN, which is false for NULL.
fn find_nans(call: &Call) -> Result<BooleanArray> {
    let doubles = cast(&call.get_array(0)?, &Float64)?;
    let is_nan = BooleanArray::from_unary(doubles.as_primitive::<Float64Type>(), f64::is_nan);
    Ok(if is_nan.nulls().is_some() {
        prep_null_mask_filter(&is_nan)
    } else {
        is_nan
    })
}
