//! Derives the bucketing and ordering of a plan's output, and checks whether two plans are
//! co-bucketed on a join's keys.

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::JoinSide;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use itertools::Itertools;

use super::column_mapping::{JoinNode, SIDES, as_row_wise_projection, get_round_robin_input};
use crate::bucket::Bucketing;
use crate::common::expr::get_column_index;
use crate::common::plan::Plan;
use crate::exec::aggregate::{GroupingStrategy, LocalAggregateExec};
use crate::exec::bucket_window::BucketWindowExec;
use crate::exec::join::JoinSpec;
use crate::scan::TableScanExec;

/// Indices of the output columns that have the same value. Empty if a projection removed the value.
pub type EquivalentColumns = Vec<usize>;

/// The bucketing and ordering of a plan's output when each partition reads one bucket group.
#[derive(Clone, Debug)]
pub struct BucketProperties {
    /// The source table of the bucketing and its bucket columns, for fallback reasons.
    table_name: String,
    column_names: Vec<String>,
    pub bucketing: Bucketing,
    /// The output columns equivalent to each bucket column.
    pub keys: Vec<EquivalentColumns>,
    /// The sort keys of each sorted run.
    pub order: Vec<(EquivalentColumns, SortOptions)>,
    /// The bucket of each file, where each file is one run. `None` if each bucket group is a single
    /// run.
    file_buckets: Option<Vec<u32>>,
}

impl BucketProperties {
    /// Derives the properties of `plan`. The error is the reason that its output is not bucketed.
    pub fn try_from_plan(plan: &Plan) -> Result<Self, String> {
        if plan.fetch().is_some() {
            return Err(format!(
                "the buckets of {} do not survive a limit",
                describe_source(plan)
            ));
        }
        if let Some(scan) = plan.downcast_ref() {
            return Self::try_from_scan(scan);
        }
        if let Some(input) = get_round_robin_input(plan) {
            return Self::try_from_plan(input);
        }
        if let Some((input, columns)) = as_row_wise_projection(plan) {
            return Ok(Self::try_from_plan(input)?.project(&columns, &input.schema()));
        }
        if let Some(node) = JoinNode::try_from_plan(plan) {
            return Self::try_from_join(node);
        }
        match (
            plan.downcast_ref::<LocalAggregateExec>(),
            &plan.children()[..],
        ) {
            (Some(aggregate), _) if aggregate.grouping != GroupingStrategy::Dictionary => {
                let (input, groups) = (
                    &aggregate.input,
                    aggregate.aggregation.group_by.input_exprs(),
                );
                let properties = Self::try_from_plan(input)?.project(&groups, &input.schema());
                let is_sorted = matches!(aggregate.grouping, GroupingStrategy::SortedRuns(_));
                Ok(Self {
                    order: if is_sorted {
                        properties.order
                    } else {
                        Vec::new()
                    },
                    ..properties
                })
            }
            (_, [input]) if plan.is::<BucketWindowExec>() => Ok(Self {
                order: Vec::new(),
                file_buckets: None,
                ..Self::try_from_plan(input)?
            }),
            (_, []) => Err(format!("{} is not bucketed", describe_source(plan))),
            (_, inputs) => {
                let table_name = Self::try_from_plan(inputs[0])?.table_name;
                Err(format!(
                    "the buckets of {table_name} do not survive {}",
                    plan.name().trim_end_matches("Exec")
                ))
            }
        }
    }

    fn try_from_scan(scan: &TableScanExec) -> Result<Self, String> {
        let declared = scan.layout()?;
        let find_output_columns = |column: usize| {
            scan.projection()
                .iter()
                .positions(|&c| c == column)
                .collect()
        };
        Ok(Self {
            table_name: scan.table_name().to_owned(),
            column_names: declared
                .columns
                .iter()
                .map(|&column| scan.table_schema().field(column).name().clone())
                .collect(),
            bucketing: declared.bucketing.clone(),
            keys: declared
                .columns
                .iter()
                .copied()
                .map(find_output_columns)
                .collect(),
            order: scan
                .order()
                .iter()
                .map(|sort| (find_output_columns(sort.column), sort.options))
                .collect(),
            file_buckets: Some(scan.files().iter().filter_map(|file| file.bucket).collect()),
        })
    }

    fn try_from_join(node: JoinNode) -> Result<Self, String> {
        let spec = &node.join().spec;
        // An outer join NULL-extends the other side's columns, so they no longer determine the
        // row's bucket.
        let map_to_output =
            |side: JoinSide, equivalent_columns: &EquivalentColumns| -> EquivalentColumns {
                let is_equivalent = |&column: &usize| {
                    spec.get_source_column(column, side)
                        .is_some_and(|c| equivalent_columns.contains(&c))
                };
                (0..spec.output.len())
                    .filter(|_| !spec.emits_unmatched(side.negate()))
                    .filter(is_equivalent)
                    .collect()
            };
        let probe = Self::try_from_plan(node.input(JoinSide::Right))?;
        if let JoinNode::Map(map) = node {
            if !map.is_row_wise() {
                return Err(format!(
                    "the buckets of {} do not survive a map join that keeps its small side's rows",
                    probe.table_name
                ));
            }
            let keys = probe
                .keys
                .iter()
                .map(|equivalent_columns| map_to_output(JoinSide::Right, equivalent_columns))
                .collect();
            return Ok(Self {
                keys,
                order: Vec::new(),
                file_buckets: None,
                ..probe
            });
        }
        let build = Self::try_from_plan(node.input(JoinSide::Left))?;
        let combine_sides = |build_columns: &EquivalentColumns,
                             probe_columns: &EquivalentColumns| {
            [
                map_to_output(JoinSide::Left, build_columns),
                map_to_output(JoinSide::Right, probe_columns),
            ]
            .concat()
        };
        let group_count = build
            .bucketing
            .count_aligned_groups(&probe.bucketing)
            .map_err(|error| error.to_string())?;
        // A probe row that fails the join filter is NULL-extended after the matches of its batch,
        // which breaks the order.
        let null_extends_out_of_order =
            spec.emits_pairs() && spec.emits_unmatched(JoinSide::Right) && spec.filter.is_some();
        let preserves_order = matches!(node, JoinNode::Merge(_))
            && !spec.needs_match_flags(JoinSide::Left)
            && !null_extends_out_of_order;
        let order = build
            .order
            .iter()
            .zip(&probe.order)
            .take(if preserves_order { spec.on.len() } else { 0 });
        Ok(Self {
            keys: build
                .keys
                .iter()
                .zip(&probe.keys)
                .map(|(build, probe)| combine_sides(build, probe))
                .collect(),
            order: order
                .map(|(build, probe)| (combine_sides(&build.0, &probe.0), probe.1))
                .collect(),
            bucketing: Bucketing {
                bucket_count: group_count,
                ..probe.bucketing
            },
            file_buckets: None,
            ..probe
        })
    }

    /// Maps these properties through the projection `columns`, whose input schema is `input`.
    pub fn project(self, columns: &[PhysicalExprRef], input: &Schema) -> Self {
        let sources: Vec<_> = columns
            .iter()
            .map(|column| get_source_column(column, input))
            .collect();
        let remap_columns = |equivalent_columns: &EquivalentColumns| {
            sources
                .iter()
                .positions(|s| s.is_some_and(|s| equivalent_columns.contains(&s)))
                .collect()
        };
        Self {
            keys: self.keys.iter().map(remap_columns).collect(),
            order: self
                .order
                .iter()
                .map(|(equivalent_columns, options)| (remap_columns(equivalent_columns), *options))
                .collect(),
            ..self
        }
    }

    /// The maximum number of sorted runs in one of `group_count` bucket groups.
    pub fn max_run_count(&self, group_count: u32) -> usize {
        let file_counts = self
            .file_buckets
            .iter()
            .flatten()
            .counts_by(|bucket| bucket % group_count);
        file_counts.into_values().max().unwrap_or(1)
    }
}

/// How the buckets of a join's inputs correspond. Arrays hold the build side, then the probe side.
#[derive(Debug)]
pub struct BucketAlignment {
    pub bucket_counts: [u32; 2],
    pub group_count: u32,
    /// The maximum number of sorted runs in a bucket group, for each side.
    pub run_counts: [usize; 2],
    /// Index and sort options of each join key that both sides are sorted on, in sort order. The
    /// error is the reason that they cannot be merged.
    pub merge_keys: Result<Vec<(usize, SortOptions)>, String>,
}

impl BucketAlignment {
    /// Aligns `inputs`, the build and probe sides. The error is the reason that they are not
    /// co-bucketed.
    pub fn try_from_inputs(spec: &JoinSpec, inputs: [&Plan; 2]) -> Result<Self, String> {
        // After this projection, a column index on either side is an index into `spec.on`.
        let project_on_keys = |(side, input): (JoinSide, &Plan)| {
            let keys = spec.key_exprs(side);
            let properties =
                BucketProperties::try_from_plan(input)?.project(&keys, &input.schema());
            if properties
                .keys
                .iter()
                .all(|equivalent_columns| !equivalent_columns.is_empty())
            {
                return Ok(properties);
            }
            let (table_name, bucket_names) =
                (&properties.table_name, properties.column_names.join(", "));
            let key_names = keys.iter().map(|key| fmt_sql(key.as_ref())).join(", ");
            Err(match key_names == bucket_names {
                true => format!(
                    "({key_names}) is computed, or padded with NULL, before this join, and so leaves its bucket"
                ),
                false => format!(
                    "{table_name} is bucketed on ({bucket_names}) but joined on ({key_names})"
                ),
            })
        };
        let [build, probe] = [0, 1].map(|input| project_on_keys((SIDES[input], inputs[input])));
        let (probe, build) = (probe?, build?);
        let intersect_columns = |a: &EquivalentColumns, b: &EquivalentColumns| {
            a.iter()
                .copied()
                .filter(|key| b.contains(key))
                .collect_vec()
        };
        let bucket_keys = build
            .keys
            .iter()
            .zip(&probe.keys)
            .map(|(a, b)| intersect_columns(a, b))
            .collect_vec();
        if build.keys.len() == probe.keys.len() && bucket_keys.iter().any(Vec::is_empty) {
            let format_bucket_columns = |properties: &BucketProperties| {
                format!(
                    "{} ({})",
                    properties.table_name,
                    properties.column_names.join(", ")
                )
            };
            return Err(format!(
                "the bucket columns of {} and {} are not joined in that order",
                format_bucket_columns(&build),
                format_bucket_columns(&probe)
            ));
        }
        let group_count = build
            .bucketing
            .count_aligned_groups(&probe.bucketing)
            .map_err(|error| error.to_string())?;

        let common_sort_keys = build.order.iter().zip(&probe.order).map_while(|(a, b)| {
            (a.1 == b.1).then_some((*intersect_columns(&a.0, &b.0).first()?, a.1))
        });
        let merge_keys = common_sort_keys.collect_vec();
        let covers_bucket_keys = bucket_keys
            .iter()
            .all(|keys| merge_keys.iter().any(|(key, _)| keys.contains(key)));
        let unsorted_side = [&build, &probe]
            .into_iter()
            .find(|side| side.order.first().is_none_or(|first| first.0.is_empty()));
        let no_merge_reason = match unsorted_side {
            Some(side) if side.file_buckets.is_some() => {
                format!("{}: files are not sorted on the key", side.table_name)
            }
            Some(side) => format!(
                "the rows of {} are no longer sorted on the key",
                side.table_name
            ),
            None => format!(
                "{} and {} are not sorted alike on the key",
                build.table_name, probe.table_name
            ),
        };
        Ok(Self {
            bucket_counts: [build.bucketing.bucket_count, probe.bucketing.bucket_count],
            group_count,
            run_counts: [
                build.max_run_count(group_count),
                probe.max_run_count(group_count),
            ],
            merge_keys: if covers_bucket_keys {
                Ok(merge_keys)
            } else {
                Err(no_merge_reason)
            },
        })
    }
}

/// Names `plan` for `EXPLAIN`: its source tables joined by `+`, with column names for a source that
/// is not a table.
pub fn describe_source(plan: &Plan) -> String {
    match (plan.downcast_ref::<TableScanExec>(), plan.children()) {
        (Some(scan), _) => scan.table_name().to_owned(),
        (None, inputs) if inputs.is_empty() => {
            format!(
                "({})",
                plan.schema()
                    .fields()
                    .iter()
                    .map(|field| field.name())
                    .join(" ")
            )
        }
        (None, inputs) => inputs.into_iter().map(describe_source).join("+"),
    }
}

/// Returns the index of the input column that `expr` reads, directly or through lossless casts.
fn get_source_column(expr: &PhysicalExprRef, input: &Schema) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else {
        return get_column_index(expr);
    };
    let is_lossless = match (&cast.expr().data_type(input).ok()?, cast.cast_type()) {
        (from, to) if from.is_signed_integer() && to.is_signed_integer() => {
            from.primitive_width() <= to.primitive_width()
        }
        (
            &DataType::Decimal128(precision, scale),
            &DataType::Decimal128(to_precision, to_scale),
        ) => scale <= to_scale && precision as i8 - scale <= to_precision as i8 - to_scale,
        (DataType::Float32, DataType::Float64) => true,
        (from, to) => from.is_string() && to.is_string(),
    };
    get_source_column(cast.expr(), input).filter(|_| is_lossless)
}
