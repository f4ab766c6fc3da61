//! The estimate of a relation, and its projection, limit, union and aggregation.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_plan::aggregates::PhysicalGroupBy;
use itertools::Itertools;

use super::column::{ColumnEstimate, ValueRange};
use crate::common::expr::collect_column_indices;

/// Assumed row count of a source without statistics.
const DEFAULT_ROW_COUNT: f64 = 1e6;

/// Assumed minimum size of a group whose key is not known to be unique.
const ROWS_PER_GROUP: f64 = 4.0;

#[derive(Clone, Debug)]
pub struct CardinalityEstimate {
    pub row_count: f64,
    /// The row count if no filter were applied.
    pub unfiltered_row_count: f64,
    pub columns: Vec<ColumnEstimate>,
}

impl CardinalityEstimate {
    pub fn from_statistics(statistics: &Statistics, schema: &Schema) -> Self {
        let row_count = statistics
            .num_rows
            .get_value()
            .map_or(DEFAULT_ROW_COUNT, |&count| count as f64);
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            match statistics.column_statistics.get(index) {
                Some(column) => {
                    ColumnEstimate::from_statistics(column, field.data_type(), row_count)
                }
                None => ColumnEstimate::new_unknown(field.data_type(), row_count),
            }
        });
        Self {
            row_count,
            unfiltered_row_count: row_count.max(1.0),
            columns: columns.collect(),
        }
    }

    /// Converts the row count and the distinct counts to inexact statistics. `columns` has the
    /// other statistics of each column.
    pub fn to_statistics(&self, mut columns: Vec<ColumnStatistics>) -> Statistics {
        let to_precision = |count: f64| Precision::Inexact(count.round() as usize);
        for (statistics, estimate) in columns.iter_mut().zip(&self.columns) {
            let is_bounded =
                estimate.range.is_some() || statistics.distinct_count.get_value().is_some();
            if is_bounded {
                statistics.distinct_count =
                    to_precision(estimate.count_distinct().min(self.row_count));
            }
            statistics.byte_size = to_precision(estimate.width * self.row_count);
        }
        Statistics {
            num_rows: to_precision(self.row_count),
            total_byte_size: to_precision(self.total_bytes()),
            column_statistics: columns,
        }
    }

    /// Decoded bytes per row.
    pub fn row_width(&self) -> f64 {
        self.columns.iter().map(|column| column.width).sum()
    }

    pub fn total_bytes(&self) -> f64 {
        self.row_count * self.row_width()
    }

    pub fn build_cost(&self) -> f64 {
        estimate_build_cost(self.row_count, self.row_width())
    }

    /// Sets the row count. An estimate never drops from one row to none.
    pub fn with_row_count(mut self, row_count: f64) -> Self {
        self.row_count = row_count.max(self.row_count.min(1.0));
        self.unfiltered_row_count = self.unfiltered_row_count.max(self.row_count);
        for column in &mut self.columns {
            column.min_row_count = column.min_row_count.min(row_count.max(1.0));
        }
        self
    }

    pub fn select_columns(&self, indices: &[usize]) -> Self {
        self.with_columns(indices.iter().map(|&index| self.columns[index]).collect())
    }

    pub fn with_columns(&self, columns: Vec<ColumnEstimate>) -> Self {
        Self { columns, ..*self }
    }

    /// Estimates the values of `expr`, whose result has the type `data_type`.
    pub fn estimate_expr(&self, expr: &PhysicalExprRef, data_type: &DataType) -> ColumnEstimate {
        let unknown = ColumnEstimate::new_unknown(data_type, self.unfiltered_row_count);
        if let Some(column) = expr.downcast_ref::<Column>() {
            return self.columns[column.index()];
        }
        if let Some(literal) = expr.downcast_ref::<Literal>() {
            return ColumnEstimate {
                domain_size: 1.0,
                range: ValueRange::from_value(literal.value()),
                ..unknown
            };
        }
        if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            let source = self.estimate_expr(cast.expr(), data_type);
            // A cast to another type changes the unit of the range.
            let range = source.range.filter(|_| cast.cast_type().is_numeric());
            return ColumnEstimate {
                range,
                width: unknown.width,
                ..source
            };
        }
        let arguments = collect_column_indices(expr)
            .into_iter()
            .map(|index| &self.columns[index]);
        let domain_size = arguments.map(|column| column.domain_size).product::<f64>();
        ColumnEstimate {
            domain_size: domain_size.min(unknown.domain_size),
            min_row_count: self.row_count.max(1.0),
            ..unknown
        }
    }

    /// Estimates the concatenation of `self` and `other`.
    pub fn union(mut self, other: &Self) -> Self {
        self.row_count += other.row_count;
        self.unfiltered_row_count += other.unfiltered_row_count;
        for (column, other) in self.columns.iter_mut().zip(&other.columns) {
            column.range = column.range.zip(other.range).map(|(a, b)| ValueRange {
                min: a.min.min(b.min),
                max: a.max.max(b.max),
                ..a
            });
            let max_value_count = column
                .range
                .map_or(f64::INFINITY, |range| range.count_values());
            column.domain_size = (column.domain_size + other.domain_size).min(max_value_count);
            column.min_row_count += other.min_row_count;
            column.is_key = false;
        }
        self
    }

    /// Estimates an aggregation by `group_by`, with the output schema `schema`.
    pub fn aggregate(&self, group_by: &PhysicalGroupBy, schema: &Schema) -> Self {
        let keys = group_by.expr().iter().zip(schema.fields());
        let mut columns = keys
            .map(|((expr, _), field)| self.estimate_expr(expr, field.data_type()))
            .collect_vec();
        let count_groups = |row_count: f64, keys: &[ColumnEstimate]| -> f64 {
            let select_keys = |is_null: &Vec<bool>| {
                keys.iter()
                    .zip(is_null)
                    .filter(|(_, is_null)| !**is_null)
                    .map(|(key, _)| *key)
                    .collect_vec()
            };
            let counts = group_by
                .groups()
                .iter()
                .map(|set| count_distinct_rows(row_count, select_keys(set)));
            counts.sum::<f64>().max(1.0)
        };
        let unfiltered_keys = columns.iter().map(|key| ColumnEstimate {
            min_row_count: key.min_row_count.max(key.domain_size),
            ..*key
        });
        let unfiltered_row_count =
            count_groups(self.unfiltered_row_count, &unfiltered_keys.collect_vec());
        let row_count = count_groups(self.row_count, &columns);
        if let [key] = &mut columns[..] {
            key.is_key = true;
            key.domain_size = key.domain_size.min(unfiltered_row_count);
        }
        let values = schema.fields()[columns.len()..].iter();
        columns
            .extend(values.map(|field| ColumnEstimate::new_unknown(field.data_type(), row_count)));
        Self {
            row_count,
            unfiltered_row_count,
            columns,
        }
        .with_row_count(row_count)
    }
}

/// The cost of a build side, in bytes copied. Indexing a row costs about as much as copying 32
/// bytes.
pub fn estimate_build_cost(row_count: f64, row_width: f64) -> f64 {
    row_count * (row_width + 32.0)
}

/// Estimates the distinct combinations of `keys` in `row_count` rows.
fn count_distinct_rows(row_count: f64, mut keys: Vec<ColumnEstimate>) -> f64 {
    keys.sort_by(|a, b| a.min_row_count.total_cmp(&b.min_row_count));
    let count_in_source = |keys: &[ColumnEstimate]| {
        keys.iter()
            .map(ColumnEstimate::count_distinct)
            .product::<f64>()
            .min(keys[0].min_row_count)
    };
    let sources = keys.chunk_by(|a, b| a.min_row_count == b.min_row_count);
    let has_unique_key = keys.iter().any(|key| key.is_key);
    let max_count = if has_unique_key {
        row_count
    } else {
        row_count / ROWS_PER_GROUP
    };
    sources
        .map(count_in_source)
        .product::<f64>()
        .min(max_count.max(1.0))
}

/// Returns the statistics that still apply, inexactly, after rows of a column are dropped, repeated
/// or added as NULL.
pub fn inherit_column_statistics(input: &ColumnStatistics) -> ColumnStatistics {
    ColumnStatistics::new_unknown()
        .with_min_value(input.min_value.clone().to_inexact())
        .with_max_value(input.max_value.clone().to_inexact())
        .with_distinct_count(input.distinct_count.to_inexact())
}
