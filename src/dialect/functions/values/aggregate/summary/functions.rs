//! The aggregate functions that run an [`Algorithm`].

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;

use super::accumulators::{AccumulatorFactory, Layout};
use super::algorithm::{Algorithm, Distinct};
use super::histogram::Histogram;
use super::moments::{CENTRAL, CORRELATION, Moments, REGRESSION, Recurrence, SUM, Statistic};
use super::percentile::ExactPercentile;
use super::quantile_sketch::ApproximatePercentile;
use crate::dialect::functions::values::arguments::{check_argument_count, coerce_strictly};
use crate::dialect::functions::values::identity::identify_by_name;

type LazyFunction = LazyLock<Arc<AggregateUDF>>;
type Finish = fn(Moments) -> Option<f64>;

pub static SLIDING_SUM: LazyFunction =
    LazyLock::new(|| define_statistic("sliding_sum", 1, &SUM, |[_, sum, ..]| Some(sum)));
pub static SLIDING_AVERAGE: LazyFunction = LazyLock::new(|| {
    define_statistic("sliding_avg", 1, &SUM, |[count, sum, ..]| Some(sum / count))
});
/// `(value, [frequency,] percentages, is_discrete, is_descending)`
pub static EXACT_PERCENTILE: LazyFunction =
    LazyLock::new(|| define_summary("exact_percentile", Kind::ExactPercentile));
/// `(value, percentages, accuracy)`
pub static APPROXIMATE_PERCENTILE: LazyFunction =
    LazyLock::new(|| define_summary("sketched_percentile", Kind::ApproximatePercentile));
/// `(value, bin_count)`. It returns the center and height of each bin in one flat array.
pub static HISTOGRAM: LazyFunction =
    LazyLock::new(|| define_summary("histogram_bins", Kind::Histogram));

pub fn create_summary_functions() -> Vec<Arc<AggregateUDF>> {
    let sample_variance: Finish = |[count, _, m2, ..]| divide(m2, count - 1.0);
    let sample_deviation: Finish = |[count, _, m2, ..]| divide(m2, count - 1.0).map(f64::sqrt);
    let univariate: [(&str, Finish); 9] = [
        ("var_samp", sample_variance),
        ("variance", sample_variance),
        ("stddev_samp", sample_deviation),
        ("stddev", sample_deviation),
        ("std", sample_deviation),
        ("var_pop", |[count, _, m2, ..]| Some(m2 / count)),
        ("stddev_pop", |[count, _, m2, ..]| Some((m2 / count).sqrt())),
        ("skewness", |[count, _, m2, m3, ..]| {
            (m2 != 0.0).then(|| count.sqrt() * m3 / (m2 * m2 * m2).sqrt())
        }),
        ("kurtosis", |[count, _, m2, _, m4, _]| {
            (m2 != 0.0).then(|| count * m4 / (m2 * m2) - 3.0)
        }),
    ];
    let bivariate: [(&str, &Recurrence, Finish); 9] = [
        ("covar_pop", &CORRELATION, |[count, _, _, xy, ..]| {
            Some(xy / count)
        }),
        ("covar_samp", &CORRELATION, |[count, _, _, xy, ..]| {
            divide(xy, count - 1.0)
        }),
        ("corr", &CORRELATION, |[.., xy, xx, yy]| {
            divide(xy, (xx * yy).sqrt())
        }),
        ("regr_sxy", &CORRELATION, |[.., xy, _, _]| Some(xy)),
        (
            "regr_r2",
            &CORRELATION,
            |[.., xy, dependent, independent]| {
                let correlation = if dependent == 0.0 {
                    1.0
                } else {
                    xy / (dependent * independent).sqrt()
                };
                (independent != 0.0).then_some(correlation * correlation)
            },
        ),
        ("regr_sxx", &REGRESSION, |[.., xx, _]| Some(xx)),
        ("regr_syy", &REGRESSION, |[.., yy]| Some(yy)),
        ("regr_slope", &REGRESSION, |[.., xy, xx, _]| divide(xy, xx)),
        (
            "regr_intercept",
            &REGRESSION,
            |[_, mean_x, mean_y, xy, xx, _]| Some(mean_y - divide(xy, xx)? * mean_x),
        ),
    ];
    let internal = [
        &SLIDING_SUM,
        &SLIDING_AVERAGE,
        &EXACT_PERCENTILE,
        &APPROXIMATE_PERCENTILE,
        &HISTOGRAM,
    ];
    let mut functions = Vec::from(internal.map(|function| Arc::clone(function)));
    functions.extend(univariate.map(|(name, finish)| define_statistic(name, 1, &CENTRAL, finish)));
    functions.extend(
        bivariate.map(|(name, recurrence, finish)| define_statistic(name, 2, recurrence, finish)),
    );
    functions
}

fn divide(dividend: f64, divisor: f64) -> Option<f64> {
    (divisor != 0.0).then(|| dividend / divisor)
}

fn define_statistic(
    name: &'static str,
    column_count: usize,
    recurrence: &'static Recurrence,
    finish: Finish,
) -> Arc<AggregateUDF> {
    define_summary(
        name,
        Kind::Statistic(Statistic { recurrence, finish }, column_count),
    )
}

fn define_summary(name: &'static str, kind: Kind) -> Arc<AggregateUDF> {
    let signature = Signature::user_defined(Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(SummaryFunction {
        name,
        kind,
        signature,
    }))
}

#[derive(Debug)]
enum Kind {
    /// A statistic, and the number of its arguments.
    Statistic(Statistic, usize),
    ExactPercentile,
    ApproximatePercentile,
    Histogram,
}

#[derive(Debug)]
struct SummaryFunction {
    name: &'static str,
    kind: Kind,
    signature: Signature,
}

impl SummaryFunction {
    /// The number of leading arguments that are aggregated. The others are constants.
    fn get_column_count(&self, argument_count: usize) -> usize {
        match self.kind {
            Kind::Statistic(_, column_count) => column_count,
            Kind::ExactPercentile if argument_count == 5 => 2,
            _ => 1,
        }
    }

    fn create_factory(
        &self,
        call: &AccumulatorArgs,
    ) -> Result<(Box<dyn AccumulatorFactory>, Layout)> {
        let column_count = self.get_column_count(call.exprs.len());
        let constants: Vec<_> = (call.exprs[column_count..].iter())
            .map(|expr| expr.downcast_ref::<Literal>().map(Literal::value))
            .collect();
        let is_true = |index: usize| constants[index] == Some(&ScalarValue::from(true));
        let factory = match self.kind {
            Kind::Statistic(statistic, _) => box_algorithm(statistic, call),
            Kind::ExactPercentile => {
                let algorithm = ExactPercentile {
                    percentages: read_percentages(constants[0])?,
                    has_frequencies: column_count == 2,
                    is_discrete: is_true(1),
                    is_descending: is_true(2),
                };
                box_algorithm(algorithm, call)
            }
            Kind::ApproximatePercentile => {
                let Some(&ScalarValue::Int64(Some(accuracy @ 1..))) = constants[1] else {
                    return plan_err!(
                        "the accuracy of percentile_approx must be a positive constant"
                    );
                };
                let algorithm = ApproximatePercentile {
                    percentages: read_percentages(constants[0])?,
                    relative_error: 1.0 / accuracy as f64,
                };
                box_algorithm(algorithm, call)
            }
            Kind::Histogram => match constants[0] {
                Some(&ScalarValue::Int32(Some(count @ 2..))) => box_algorithm(
                    Histogram {
                        bin_count: count as usize,
                    },
                    call,
                ),
                _ => {
                    return plan_err!(
                        "the bin count of histogram_numeric must be a constant of at least 2"
                    );
                }
            },
        };
        let returns_list = call.return_type().is_nested();
        Ok((
            factory,
            Layout {
                column_count,
                returns_list,
            },
        ))
    }
}

fn box_algorithm(algorithm: impl Algorithm, call: &AccumulatorArgs) -> Box<dyn AccumulatorFactory> {
    match call.is_distinct {
        true => Box::new(Distinct(algorithm)),
        false => Box::new(algorithm),
    }
}

fn read_percentages(constant: Option<&ScalarValue>) -> Result<Vec<f64>> {
    let percentages: Option<Vec<f64>> = match constant {
        Some(&ScalarValue::Float64(Some(percentage))) => Some(vec![percentage]),
        Some(ScalarValue::List(list)) if list.is_valid(0) => list
            .value(0)
            .as_primitive_opt::<Float64Type>()
            .and_then(|values| values.iter().collect()),
        _ => None,
    };
    match percentages {
        Some(values) if values.iter().all(|value| (0.0..=1.0).contains(value)) => Ok(values),
        _ => plan_err!("each percentage of a percentile must be a constant from 0 to 1"),
    }
}

identify_by_name!(SummaryFunction);

impl AggregateUDFImpl for SummaryFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let column_count = self.get_column_count(types.len());
        let constant_count = match self.kind {
            Kind::Statistic(..) => 0,
            Kind::Histogram => 1,
            Kind::ApproximatePercentile => 2,
            Kind::ExactPercentile => 3,
        };
        let count = column_count + constant_count;
        check_argument_count(types, count, count)?;
        let (columns, constants) = types.split_at(column_count);
        let columns = coerce_strictly(columns, &[DataType::Float64, DataType::Float64], 1)?;
        Ok([&columns, constants].concat())
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(
            match matches!(self.kind, Kind::Histogram) || types.iter().any(DataType::is_nested) {
                true => DataType::new_list(DataType::Float64, true),
                false => DataType::Float64,
            },
        )
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format_state_name(arguments.name, "summary");
        Ok(vec![
            Field::new(name, DataType::new_list(DataType::Float64, true), true).into(),
        ])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (factory, layout) = self.create_factory(&call)?;
        Ok(factory.create_single(layout))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (factory, layout) = self.create_factory(&call)?;
        Ok(factory.create_sliding(layout))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let (factory, layout) = self.create_factory(&call)?;
        Ok(factory.create_grouped(layout))
    }
}
