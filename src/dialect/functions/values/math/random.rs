//! `rand` and `randn`, with Spark's generator.

use std::hash::{BuildHasher, RandomState};
use std::iter::repeat_with;
use std::sync::Arc;

use arrow::array::Float64Array;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use parking_lot::Mutex;

use crate::bucket::hash_spark_long;
use crate::dialect::functions::values::arguments::coerce_strictly;
use crate::dialect::functions::values::identity::identify_by_name;

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let uniform: Sample = XorShift::generate_double;
    let functions = [
        ("rand", uniform),
        ("random", uniform),
        ("randn", XorShift::generate_gaussian),
    ];
    functions
        .map(|(name, sample)| define_random(name.into(), sample, None))
        .into()
}

/// The derivation of doubles from random bits in `java.util.Random`.
pub trait JavaRandom {
    fn generate_bits(&mut self, count: u32) -> u64;

    fn generate_double(&mut self) -> f64 {
        ((self.generate_bits(26) << 27) + self.generate_bits(27)) as f64 / (1_u64 << 53) as f64
    }
}

#[derive(Debug)]
struct XorShift {
    state: u64,
    /// The second value of the last pair.
    next_gaussian: Option<f64>,
}

impl XorShift {
    /// The seed of Scala's `MurmurHash3` for arrays.
    const HASH_SEED: u32 = 0x3c07_4a61;

    fn new(seed: u64) -> Self {
        let low = hash_spark_long(Self::HASH_SEED, seed.swap_bytes());
        let high = hash_spark_long(low, seed.swap_bytes());
        Self {
            state: u64::from(high) << 32 | u64::from(low),
            next_gaussian: None,
        }
    }

    /// Marsaglia's polar method.
    fn generate_gaussian(&mut self) -> f64 {
        loop {
            if let Some(value) = self.next_gaussian.take() {
                return value;
            }
            let [x, y] = [(); 2].map(|()| 2.0 * self.generate_double() - 1.0);
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let factor = (-2.0 * libm::log(square) / square).sqrt();
                self.next_gaussian = Some(y * factor);
                return x * factor;
            }
        }
    }
}

impl JavaRandom for XorShift {
    fn generate_bits(&mut self, count: u32) -> u64 {
        self.state ^= self.state << 21;
        self.state ^= self.state >> 35;
        self.state ^= self.state << 4;
        self.state & ((1 << count) - 1)
    }
}

type Sample = fn(&mut XorShift) -> f64;

#[derive(Debug)]
struct RandomFunction {
    name: String,
    sample: Sample,
    /// The sequence of one seeded call in one query, which all partitions draw from.
    generator: Option<Mutex<XorShift>>,
    signature: Signature,
}

fn define_random(name: String, sample: Sample, generator: Option<XorShift>) -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::new_from_impl(RandomFunction {
        name,
        sample,
        generator: generator.map(Mutex::new),
        signature: Signature::user_defined(Volatility::Volatile),
    }))
}

identify_by_name!(RandomFunction);

impl ScalarUDFImpl for RandomFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        coerce_strictly(types, &[DataType::Int64], 0)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let [Expr::Literal(ScalarValue::Int64(seed), _)] = arguments[..] else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        let seed = seed.unwrap_or(0);
        // No worker knows this name, so none replaces the generator with another.
        let name = format!("{}[seed={seed}]", self.name);
        let function = define_random(name, self.sample, Some(XorShift::new(seed.cast_unsigned())));
        Ok(ExprSimplifyResult::Simplified(function.call(Vec::new())))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if !call.args.is_empty() {
            return plan_err!("the seed of {} must be a constant", self.name);
        }
        let generate = |generator: &mut XorShift| {
            Float64Array::from_iter_values(
                repeat_with(|| (self.sample)(generator)).take(call.number_rows),
            )
        };
        let values = match &self.generator {
            Some(generator) => generate(&mut generator.lock()),
            None => generate(&mut XorShift::new(RandomState::new().hash_one(()))),
        };
        Ok(ColumnarValue::Array(Arc::new(values)))
    }
}
