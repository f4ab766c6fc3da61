//! The logical description of a join, independent of the operator that runs it.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, plan_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::{collect_columns, conjunction};
use datafusion::physical_plan::joins::JoinOn;
use datafusion::physical_plan::joins::utils::{
    ColumnIndex, JoinFilter, build_join_schema, check_join_is_valid,
};
use itertools::Itertools;

use super::columns::to_dictionary_type;
use crate::common::estimate::{CardinalityEstimate, estimate_join};
use crate::common::expr::replace_columns;
use crate::common::plan::ExplainFields;
use crate::kernel::key::KeyCodec;

/// A join's type, keys, filter and output columns. The left side is the build side.
#[derive(Clone, Debug)]
pub struct JoinSpec {
    pub(crate) join_type: JoinType,
    pub(crate) on: JoinOn,
    pub(crate) filter: Option<JoinFilter>,
    pub(crate) null_equality: NullEquality,
    /// The source of each output column.
    pub(crate) output: Vec<ColumnIndex>,
    pub(crate) schema: SchemaRef,
}

impl JoinSpec {
    /// Creates a join on the `(build, probe)` key pairs in `on`. Both keys of a pair must have the
    /// same type. Without keys, it is a cross join until [`JoinSpec::with_filter`] adds a condition,
    /// and only [`MapJoinExec`](crate::MapJoinExec) can run it.
    pub fn try_new(
        build: &Schema,
        probe: &Schema,
        on: JoinOn,
        join_type: JoinType,
    ) -> Result<Self> {
        check_join_is_valid(build, probe, &on)?;
        for (left, right) in &on {
            let (left_type, right_type) = (left.data_type(build)?, right.data_type(probe)?);
            if left_type != right_type || !KeyCodec::supports_type(&left_type) {
                return plan_err!(
                    "cannot join {left} of type {left_type} with {right} of type {right_type}"
                );
            }
        }
        let (schema, output) = build_join_schema(build, probe, &join_type);
        let null_equality = NullEquality::NullEqualsNothing;
        Ok(Self {
            join_type,
            on,
            filter: None,
            null_equality,
            output,
            schema: Arc::new(schema),
        })
    }

    /// Sets the filter that a pair of rows with equal keys must also satisfy. The join indexes the
    /// inequalities in it, and if it has no keys, the equalities too.
    pub fn with_filter(self, filter: Option<JoinFilter>) -> Self {
        Self { filter, ..self }
    }

    /// Sets whether NULL keys match each other. By default they do not.
    pub fn with_null_equality(self, null_equality: NullEquality) -> Self {
        Self {
            null_equality,
            ..self
        }
    }

    /// Keeps only the output columns at the indexes `columns`, in that order.
    pub fn project(&self, columns: &[usize]) -> Result<Self> {
        let schema = Arc::new(self.schema.project(columns)?);
        let output = columns
            .iter()
            .map(|&column| self.output[column].clone())
            .collect();
        Ok(Self {
            output,
            schema,
            ..self.clone()
        })
    }

    /// Returns the equivalent join with the build and probe sides exchanged.
    pub fn swap(&self) -> Self {
        let swap_side = |column: &ColumnIndex| ColumnIndex {
            index: column.index,
            side: column.side.negate(),
        };
        Self {
            join_type: self.join_type.swap(),
            on: self
                .on
                .iter()
                .cloned()
                .map(|(build, probe)| (probe, build))
                .collect(),
            filter: self.filter.as_ref().map(JoinFilter::swap),
            output: self.output.iter().map(swap_side).collect(),
            ..self.clone()
        }
    }

    /// The output schema.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(crate) fn key_exprs(&self, side: JoinSide) -> Vec<PhysicalExprRef> {
        let select_side = |(build, probe): &(_, _)| {
            Arc::clone(if side == JoinSide::Left { build } else { probe })
        };
        self.on.iter().map(select_side).collect()
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &PhysicalExprRef> {
        let keys = self.on.iter().flat_map(|(build, probe)| [build, probe]);
        keys.chain(self.filter.as_ref().map(JoinFilter::expression))
    }

    /// Estimates the output from the build and probe `inputs`.
    pub(crate) fn estimate_output(&self, inputs: [&CardinalityEstimate; 2]) -> CardinalityEstimate {
        estimate_join(
            inputs,
            self.join_type,
            &self.on,
            self.filter.as_ref(),
            &self.output,
        )
    }

    pub(crate) fn nulls_match(&self) -> bool {
        self.null_equality == NullEquality::NullEqualsNull
    }

    /// Whether each matching pair of rows is an output row.
    pub(crate) fn emits_pairs(&self) -> bool {
        matches!(
            self.join_type,
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full
        )
    }

    /// Whether a matched row of `side` is emitted once, without the other side's columns.
    pub(crate) fn emits_matched(&self, side: JoinSide) -> bool {
        matches!(
            self.join_type_for_side(side),
            JoinType::LeftSemi | JoinType::LeftMark
        )
    }

    /// Whether an unmatched row of `side` is emitted.
    pub(crate) fn emits_unmatched(&self, side: JoinSide) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark};
        matches!(
            self.join_type_for_side(side),
            Left | Full | LeftAnti | LeftMark
        )
    }

    /// Whether the join must record which rows of `side` have a match.
    pub(crate) fn needs_match_flags(&self, side: JoinSide) -> bool {
        self.emits_matched(side) || self.emits_unmatched(side)
    }

    fn join_type_for_side(&self, side: JoinSide) -> JoinType {
        if side == JoinSide::Left {
            self.join_type
        } else {
            self.join_type.swap()
        }
    }

    /// Maps the output `column` to its index in the input of `side`, if it comes from that side.
    pub(crate) fn get_source_column(&self, column: usize, side: JoinSide) -> Option<usize> {
        (self.output[column].side == side).then_some(self.output[column].index)
    }

    /// Whether the output or the join filter reads column `index` of `side`.
    pub(crate) fn reads_column(&self, side: JoinSide, index: usize) -> bool {
        let filter_columns = self.filter.iter().flat_map(JoinFilter::column_indices);
        self.output
            .iter()
            .chain(filter_columns)
            .any(|column| column.side == side && column.index == index)
    }

    /// Emits the output `column` as a dictionary over its source array, so that no value is copied.
    pub(crate) fn with_dictionary_output(&self, column: usize) -> Self {
        let mut fields: Vec<_> = self
            .schema
            .fields()
            .iter()
            .map(|field| Field::clone(field))
            .collect();
        fields[column] = fields[column]
            .clone()
            .with_data_type(to_dictionary_type(self.schema.field(column).data_type()));
        let schema = Schema::new_with_metadata(fields, self.schema.metadata().clone());
        Self {
            schema: Arc::new(schema),
            ..self.clone()
        }
    }

    /// Keeps the pairs of `on` at the indexes `keys`, and adds those at `residual_keys` to the join
    /// filter.
    pub(crate) fn with_keys(
        &self,
        keys: &[usize],
        residual_keys: &[usize],
        inputs: [&Schema; 2],
    ) -> Result<Self> {
        let (mut conditions, mut columns, mut fields) = match &self.filter {
            Some(f) => (
                vec![Arc::clone(f.expression())],
                f.column_indices().to_vec(),
                f.schema().fields().to_vec(),
            ),
            None => Default::default(),
        };
        let mut rebind_to_filter_schema = |key: &PhysicalExprRef, side, input: &Schema| {
            let sources = collect_columns(key)
                .iter()
                .map(Column::index)
                .sorted()
                .collect_vec();
            let offset = columns.len();
            columns.extend(sources.iter().map(|&index| ColumnIndex { index, side }));
            fields.extend(
                sources
                    .iter()
                    .map(|&index| Arc::clone(&input.fields()[index])),
            );
            replace_columns(key, |column| {
                let index = offset + sources.partition_point(|&source| source < column.index());
                Arc::new(Column::new(column.name(), index))
            })
        };
        let equality_op = if self.nulls_match() {
            Operator::IsNotDistinctFrom
        } else {
            Operator::Eq
        };
        for (build, probe) in residual_keys.iter().map(|&key| &self.on[key]) {
            let build = rebind_to_filter_schema(build, JoinSide::Left, inputs[0])?;
            let probe = rebind_to_filter_schema(probe, JoinSide::Right, inputs[1])?;
            conditions.insert(0, Arc::new(BinaryExpr::new(build, equality_op, probe)));
        }
        let filter = (!conditions.is_empty()).then(|| {
            JoinFilter::new(
                conjunction(conditions),
                columns,
                Arc::new(Schema::new(fields)),
            )
        });
        Ok(Self {
            on: keys.iter().map(|&key| self.on[key].clone()).collect(),
            filter,
            ..self.clone()
        })
    }

    /// Rewrites the join to read the input of a probe-side projection of `columns`. Returns `None`
    /// if the output or the join filter uses a computed column.
    pub(crate) fn try_inline_projection(
        &self,
        columns: &[PhysicalExprRef],
    ) -> Result<Option<Self>> {
        let remap_column = |source: &ColumnIndex| match source.side {
            JoinSide::Right => Some(ColumnIndex {
                index: columns[source.index].downcast_ref::<Column>()?.index(),
                side: source.side,
            }),
            _ => Some(source.clone()),
        };
        let remap_columns =
            |sources: &[ColumnIndex]| sources.iter().map(remap_column).collect::<Option<Vec<_>>>();
        let filter_columns = self
            .filter
            .as_ref()
            .map_or(&[][..], JoinFilter::column_indices);
        let (Some(output), Some(filter_inputs)) =
            (remap_columns(&self.output), remap_columns(filter_columns))
        else {
            return Ok(None);
        };
        let filter = self.filter.as_ref().map(|f| {
            JoinFilter::new(
                Arc::clone(f.expression()),
                filter_inputs,
                Arc::clone(f.schema()),
            )
        });
        let mut on = self.on.clone();
        for (_, key) in &mut on {
            *key = replace_columns(key, |column| Arc::clone(&columns[column.index()]))?;
        }
        Ok(Some(Self {
            on,
            filter,
            output,
            ..self.clone()
        }))
    }

    pub(super) fn explain_fields(&self) -> ExplainFields {
        let on = self
            .on
            .iter()
            .map(|(build, probe)| format!("({build}, {probe})"))
            .join(", ");
        let mut fields = vec![
            ("join_type", self.join_type.to_string()),
            ("on", format!("[{on}]")),
        ];
        fields.extend(self.nulls_match().then(|| ("nulls_equal", "true".into())));
        fields.extend(
            self.filter
                .as_ref()
                .map(|filter| ("filter", filter.expression().to_string())),
        );
        let names = self
            .schema
            .fields()
            .iter()
            .map(|field| field.name())
            .join(", ");
        fields.push(("projection", format!("[{names}]")));
        fields
    }
}
