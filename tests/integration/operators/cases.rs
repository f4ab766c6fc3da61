//! Random join test cases. Each key is generated as an integer, and then converted to the key type
//! by a mapping that keeps distinct integers distinct.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::{SortColumn, SortOptions, cast, lexsort_to_indices, take_record_batch};
use arrow::datatypes::*;
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, col};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion_mapjoin::JoinSpec;
use itertools::Itertools;
use rand::prelude::*;

const PARTITION_COUNT: usize = 3;

/// The mapping from generated integers to the values of a key column.
#[derive(Clone, Debug)]
pub enum KeyKind {
    /// Multiples of a step around zero, with wrapping multiplication, cast to the given type.
    Number(i64, DataType),
    /// Includes `i64::MIN` and `i64::MAX`.
    Extremes,
    /// Includes positive and negative zero, NaN and both infinities.
    Float(DataType),
    /// The prefix, followed by the integer's digits repeated the given number of times. Includes
    /// the empty string and a value with a trailing zero byte.
    Text(&'static str, usize, DataType),
    WideDecimal,
    Boolean,
    Interval,
    List,
    Struct,
}

impl KeyKind {
    pub fn with_step(step: i64) -> Self {
        Self::Number(step, DataType::Int64)
    }

    pub fn sparse() -> Self {
        Self::with_step(0x9e37_79b9_7f4a_7c15_u64 as i64)
    }

    pub fn long_text() -> Self {
        Self::Text("é", 12, DataType::Utf8View)
    }

    pub fn all() -> Vec<Self> {
        use DataType::*;
        let dictionary_type =
            |key_type, value_type| Dictionary(Box::new(key_type), Box::new(value_type));
        let numeric_types = [
            Int8,
            Int16,
            Int32,
            UInt8,
            UInt16,
            UInt32,
            UInt64,
            Date64,
            Decimal32(9, 2),
            Decimal64(18, 2),
            Decimal128(20, 2),
            Decimal256(50, 2),
            Timestamp(TimeUnit::Microsecond, Some("+01:00".into())),
            Duration(TimeUnit::Second),
            dictionary_type(UInt32, Int64),
        ];
        let text_types = [
            Utf8,
            LargeUtf8,
            Utf8View,
            Binary,
            LargeBinary,
            BinaryView,
            dictionary_type(Int32, Utf8),
            dictionary_type(UInt32, Utf8),
        ];
        let text_patterns = [("", 1), ("a long prefix/", 1), ("k", 4), ("é", 20)];
        let mut kinds = vec![
            Self::with_step(1),
            Self::with_step(1024),
            Self::with_step(77),
            Self::sparse(),
            Self::Extremes,
        ];
        kinds.extend(numeric_types.map(|data_type| Self::Number(1, data_type)));
        kinds.extend([Float16, Float32, Float64].map(Self::Float));
        kinds.extend(
            text_patterns.map(|(prefix, repeat_count)| Self::Text(prefix, repeat_count, Utf8View)),
        );
        kinds.extend(
            text_types
                .into_iter()
                .zip(text_patterns.iter().cycle())
                .map(|(target_type, pattern)| Self::Text(pattern.0, pattern.1, target_type)),
        );
        kinds.extend([
            Self::WideDecimal,
            Self::Boolean,
            Self::Interval,
            Self::List,
            Self::Struct,
        ]);
        kinds
    }

    /// The maximum number of distinct values to generate for this kind.
    fn capacity(&self) -> i64 {
        match self {
            Self::Boolean => 2,
            Self::Number(_, DataType::Int8 | DataType::UInt8) => 100,
            _ => i64::MAX,
        }
    }

    fn build_array(&self, numbers: &[Option<i64>], rng: &mut StdRng) -> ArrayRef {
        let nulls = Some(NullBuffer::from_iter(numbers.iter().map(Option::is_some)));
        // NULL slots get random values, which must not affect the result.
        let numbers = numbers
            .iter()
            .map(|number| number.unwrap_or_else(|| rng.random_range(0..2)))
            .collect_vec();
        let map_integers = |f: &dyn Fn(i64) -> i64| {
            Int64Array::new(numbers.iter().map(|&n| f(n)).collect(), nulls.clone())
        };
        let base_values = map_integers(&|n| n);
        match self {
            Self::Number(step, target_type) => {
                let center = if target_type.is_unsigned_integer() {
                    0
                } else {
                    3
                };
                cast(
                    &map_integers(&|n| (n - center).wrapping_mul(*step)),
                    target_type,
                )
                .unwrap()
            }
            Self::Extremes => Arc::new(map_integers(&|n| {
                *[i64::MIN, i64::MAX].get(n as usize).unwrap_or(&(n - 3))
            })),
            Self::Float(target_type) => {
                let special_values = |zero| [zero, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
                let mut to_float = |n: i64| {
                    *special_values(if rng.random() { 0.0 } else { -0.0 })
                        .get(n as usize)
                        .unwrap_or(&(n as f64 - 10.5))
                };
                cast(
                    &Float64Array::from_iter(base_values.iter().map(|n| n.map(&mut to_float))),
                    target_type,
                )
                .unwrap()
            }
            Self::Text(prefix, repeat_count, target_type) => {
                let to_text = |n: i64| match n {
                    0 => String::new(),
                    1 => format!("{prefix}2\0"),
                    n => format!("{prefix}{}", format!("{n}").repeat(*repeat_count)),
                };
                cast(
                    &StringArray::from_iter(base_values.iter().map(|n| n.map(to_text))),
                    target_type,
                )
                .unwrap()
            }
            Self::WideDecimal => Arc::new(
                base_values.unary::<_, Decimal128Type>(|n| i128::from(n - 3) * ((1 << 63) + 5)),
            ),
            Self::Boolean => cast(&base_values, &DataType::Boolean).unwrap(),
            Self::Interval => Arc::new(base_values.unary::<_, IntervalMonthDayNanoType>(|n| {
                IntervalMonthDayNano::new(n as i32 % 3, 1, n / 3)
            })),
            Self::List => {
                let to_list = |n: i64| (0..n % 3).map(|_| None).chain([Some(n / 3)]).collect_vec();
                Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
                    base_values.iter().map(|n| n.map(to_list)),
                ))
            }
            Self::Struct => {
                let fields = ["a", "b"].map(|name| Field::new(name, DataType::Int64, true));
                let columns = [map_integers(&|n| n % 3), map_integers(&|n| n / 3)]
                    .map(|column| Arc::new(column) as _);
                Arc::new(StructArray::new(
                    fields.to_vec().into(),
                    columns.to_vec(),
                    nulls.clone(),
                ))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: i64,
    pub key: Vec<Option<i64>>,
    pub value: Option<i64>,
}

impl Row {
    pub fn label(&self) -> String {
        format!("{}{}", "label ".repeat(self.id as usize % 4), self.id)
    }
}

#[derive(Clone, Copy)]
pub enum Distribution {
    Random,
    ByKey,
    Sorted(SortOptions),
}

pub struct Case {
    kinds: Vec<KeyKind>,
    pub join_type: JoinType,
    pub null_equality: NullEquality,
    /// Whether the join has the filter `build.value < probe.value`.
    pub has_filter: bool,
    /// The build rows and the probe rows.
    pub rows: [Vec<Row>; 2],
}

impl Case {
    pub fn random(
        kinds: Vec<KeyKind>,
        join_type: JoinType,
        row_counts: [usize; 2],
        key_range: i64,
        rng: &mut StdRng,
    ) -> Self {
        let rows = row_counts.map(|row_count| {
            let null_probability = *[0.0, 0.0, 0.2].choose(rng).unwrap();
            // Each side has its own minimum, so that some keys are outside the other side's range.
            let min_value = rng.random_range(0..=key_range / 3);
            let mut sample_value = |exclusive_max: i64, min_value: i64| {
                (!rng.random_bool(null_probability))
                    .then(|| rng.random_range(min_value.min(exclusive_max - 1)..exclusive_max))
            };
            let generate_row = |id| Row {
                id,
                key: kinds
                    .iter()
                    .map(|kind| sample_value(key_range.min(kind.capacity()), min_value))
                    .collect(),
                value: sample_value(10, 0),
            };
            (0..row_count as i64).map(generate_row).collect()
        });
        let null_equality = *[
            NullEquality::NullEqualsNothing,
            NullEquality::NullEqualsNull,
        ]
        .choose(rng)
        .unwrap();
        Self {
            kinds,
            join_type,
            null_equality,
            has_filter: rng.random_bool(0.4),
            rows,
        }
    }

    pub fn describe(&self) -> String {
        let Self {
            kinds,
            join_type,
            null_equality,
            has_filter,
            rows: [build, probe],
        } = self;
        format!(
            "{join_type} join of {} build and {} probe rows on {kinds:?}, {null_equality:?}, has_filter={has_filter}",
            build.len(),
            probe.len()
        )
    }

    /// Builds the join specification, with a projection that omits the key columns.
    pub fn build_spec(&self, build: &Schema, probe: &Schema) -> JoinSpec {
        let build_key_pair = |index| {
            [build, probe]
                .map(|side| col(&format!("k{index}"), side).unwrap())
                .into()
        };
        let on = (0..self.kinds.len()).map(build_key_pair).collect();
        let filter = self.has_filter.then(|| {
            let less_than = BinaryExpr::new(
                Arc::new(Column::new("value", 0)),
                Operator::Lt,
                Arc::new(Column::new("value", 1)),
            );
            let schema = Schema::new(vec![build.field(1).clone(), probe.field(1).clone()]);
            JoinFilter::new(
                Arc::new(less_than),
                JoinFilter::build_column_indices(vec![1], vec![1]),
                Arc::new(schema),
            )
        });
        let spec = JoinSpec::try_new(build, probe, on, self.join_type).unwrap();
        let output_indices = spec
            .schema()
            .fields()
            .iter()
            .positions(|field| !field.name().starts_with('k'))
            .collect_vec();
        spec.with_filter(filter)
            .with_null_equality(self.null_equality)
            .project(&output_indices)
            .unwrap()
    }

    pub fn build_inputs(
        &self,
        distribution: Distribution,
        batch_size: usize,
        rng: &mut StdRng,
    ) -> [Arc<dyn ExecutionPlan>; 2] {
        self.rows.each_ref().map(|rows| {
            let mut partitions = vec![Vec::new(); PARTITION_COUNT];
            for row in rows {
                let partition = match distribution {
                    Distribution::Random => rng.random_range(0..PARTITION_COUNT),
                    _ => row.key.iter().flatten().sum::<i64>() as usize % PARTITION_COUNT,
                };
                partitions[partition].push(row);
            }
            let batches = partitions
                .iter()
                .map(|rows| self.build_batch(rows, distribution, rng))
                .collect_vec();
            let split_batch = |batch: &RecordBatch| {
                let offsets = (0..batch.num_rows()).step_by(batch_size);
                offsets
                    .map(|offset| batch.slice(offset, batch_size.min(batch.num_rows() - offset)))
                    .collect()
            };
            let chunks = batches.iter().map(split_batch).collect_vec();
            MemorySourceConfig::try_new_exec(&chunks, batches[0].schema(), None).unwrap() as _
        })
    }

    fn build_batch(
        &self,
        rows: &[&Row],
        distribution: Distribution,
        rng: &mut StdRng,
    ) -> RecordBatch {
        let build_key_array = |(index, kind): (usize, &KeyKind)| {
            kind.build_array(&rows.iter().map(|row| row.key[index]).collect_vec(), rng)
        };
        let keys = self
            .kinds
            .iter()
            .enumerate()
            .map(build_key_array)
            .collect_vec();
        let payload_columns: [(&str, ArrayRef); 3] = [
            (
                "id",
                Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.id))),
            ),
            (
                "value",
                Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.value))),
            ),
            (
                "label",
                Arc::new(StringViewArray::from_iter_values(
                    rows.iter().map(|row| row.label()),
                )),
            ),
        ];
        let payload_columns = payload_columns
            .into_iter()
            .map(|(name, column)| (name.to_owned(), column, true));
        let key_columns = keys
            .iter()
            .enumerate()
            .map(|(index, key)| (format!("k{index}"), Arc::clone(key), true));
        let batch =
            RecordBatch::try_from_iter_with_nullable(payload_columns.chain(key_columns)).unwrap();
        let Distribution::Sorted(options) = distribution else {
            return batch;
        };
        let to_sort_column = |key| SortColumn {
            values: normalize_float_zero(key),
            options: Some(options),
        };
        let sort_indices =
            lexsort_to_indices(&keys.iter().map(to_sort_column).collect_vec(), None).unwrap();
        take_record_batch(&batch, &sort_indices).unwrap()
    }
}
