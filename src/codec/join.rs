//! Serialization of the three join operators.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::common::{NullEquality, Result};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion_proto::protobuf;
use serde::{Deserialize, Serialize};

use super::encoded_node::{MessageIndex, NodeDecoder, NodeEncoder, serialization_error};
use crate::common::plan::{Plan, expect_children};
use crate::common::runtime_filter::RuntimeFilterId;
use crate::exec::bucket_join::{BucketJoinExec, BucketMapping, MergeEach, Strategy};
use crate::exec::join::{Join, JoinSpec};
use crate::exec::map_join::MapJoinExec;

#[derive(Serialize, Deserialize)]
pub struct MapJoinProto {
    joins: Vec<JoinProto>,
    preserves_partitions: bool,
}

impl MapJoinProto {
    pub fn encode(node: &MapJoinExec, encoder: &mut NodeEncoder) -> Result<Self> {
        let joins = node
            .joins()
            .iter()
            .map(|join| JoinProto::encode(join, encoder));
        Ok(Self {
            joins: joins.collect::<Result<_>>()?,
            preserves_partitions: node.preserves_partitions(),
        })
    }

    pub fn decode(self, inputs: &[Plan], decoder: &NodeDecoder) -> Result<MapJoinExec> {
        let inputs = inputs.split_last();
        let inputs = inputs.filter(|(_, builds)| builds.len() == self.joins.len());
        let (probe, builds) = inputs
            .ok_or_else(|| serialization_error("MapJoinExec has the wrong number of inputs"))?;
        let (mut joins, mut probe_schema) = (Vec::new(), probe.schema());
        for (join, build) in self.joins.into_iter().zip(builds) {
            let join = join.decode(Arc::clone(build), &probe_schema, decoder)?;
            probe_schema = Arc::clone(join.spec.schema());
            joins.push(join);
        }
        Ok(MapJoinExec::from_joins(
            joins,
            Arc::clone(probe),
            self.preserves_partitions,
        ))
    }
}

#[derive(Serialize, Deserialize)]
pub struct BucketJoinProto {
    join: JoinProto,
    #[serde(with = "BucketMappingProto")]
    bucket_mapping: BucketMapping,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "BucketMapping")]
struct BucketMappingProto {
    bucket_counts: [u32; 2],
    group_count: u32,
    drains_inputs: bool,
    is_hash_partitioned: bool,
}

impl BucketJoinProto {
    pub fn encode<S>(node: &BucketJoinExec<S>, encoder: &mut NodeEncoder) -> Result<Self> {
        Ok(Self {
            join: JoinProto::encode(&node.join, encoder)?,
            bucket_mapping: node.bucket_mapping,
        })
    }

    pub fn decode<S: Strategy>(
        self,
        strategy: S,
        inputs: &[Plan],
        decoder: &NodeDecoder,
    ) -> Result<BucketJoinExec<S>> {
        let [build, probe] = expect_children(inputs.to_vec())?;
        let join = self.join.decode(build, &probe.schema(), decoder)?;
        Ok(BucketJoinExec::from_parts(
            join,
            probe,
            self.bucket_mapping,
            strategy,
        ))
    }
}

#[derive(Serialize, Deserialize)]
pub struct MergeStrategyProto {
    order: Vec<SortOrderProto>,
    run_counts: [usize; 2],
    preserves_order: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SortOrderProto(#[serde(with = "SortOptionsProto")] pub SortOptions);

#[derive(Serialize, Deserialize)]
#[serde(remote = "SortOptions")]
struct SortOptionsProto {
    descending: bool,
    nulls_first: bool,
}

impl From<&MergeEach> for MergeStrategyProto {
    fn from(merge: &MergeEach) -> Self {
        Self {
            order: merge.order.iter().copied().map(SortOrderProto).collect(),
            run_counts: merge.run_counts,
            preserves_order: merge.preserves_order,
        }
    }
}

impl From<MergeStrategyProto> for MergeEach {
    fn from(merge: MergeStrategyProto) -> Self {
        Self {
            order: merge.order.into_iter().map(|order| order.0).collect(),
            run_counts: merge.run_counts,
            preserves_order: merge.preserves_order,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct JoinProto {
    /// A `protobuf::JoinType`.
    join_type: i32,
    on: Vec<(MessageIndex, MessageIndex)>,
    filter: Option<JoinFilterProto>,
    null_equals_null: bool,
    output: Vec<ColumnIndexProto>,
    schema: MessageIndex,
    name: String,
    reason: Option<String>,
    runtime_filter_id: Option<RuntimeFilterId>,
    /// Also valid within a task, which joins the build side with its part of the probe side whether
    /// or not the sides are swapped.
    swap_threshold_rows: Option<usize>,
    awaited_filters: Vec<RuntimeFilterId>,
    estimated_row_count: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct JoinFilterProto {
    expression: MessageIndex,
    columns: Vec<ColumnIndexProto>,
    schema: MessageIndex,
}

#[derive(Serialize, Deserialize)]
struct ColumnIndexProto {
    /// A `protobuf::JoinSide`.
    side: i32,
    index: usize,
}

impl JoinProto {
    fn encode(join: &Join, encoder: &mut NodeEncoder) -> Result<Self> {
        let columns = |columns: &[ColumnIndex]| {
            let encoded = columns.iter().map(|c| ColumnIndexProto {
                side: protobuf::JoinSide::from(c.side).into(),
                index: c.index,
            });
            encoded.collect()
        };
        let spec = &join.spec;
        let filter = match &spec.filter {
            None => None,
            Some(filter) => Some(JoinFilterProto {
                expression: encoder.encode_expr(filter.expression())?,
                columns: columns(filter.column_indices()),
                schema: encoder.encode_schema(filter.schema())?,
            }),
        };
        let on = (spec.on.iter())
            .map(|(build, probe)| Ok((encoder.encode_expr(build)?, encoder.encode_expr(probe)?)));
        Ok(Self {
            join_type: protobuf::JoinType::from(spec.join_type).into(),
            on: on.collect::<Result<_>>()?,
            filter,
            null_equals_null: spec.nulls_match(),
            output: columns(&spec.output),
            schema: encoder.encode_schema(&spec.schema)?,
            name: join.name.clone(),
            reason: join.fallback_reason.clone(),
            runtime_filter_id: join.runtime_filter.as_ref().map(|handle| handle.id()),
            swap_threshold_rows: join.swap_threshold_rows,
            awaited_filters: join.awaited_filters.clone(),
            estimated_row_count: join.estimated_row_count,
        })
    }

    fn decode(self, build: Plan, probe_schema: &Schema, decoder: &NodeDecoder) -> Result<Join> {
        let columns = |columns: Vec<ColumnIndexProto>| {
            let decode_column = |ColumnIndexProto { side, index }| {
                let side = protobuf::JoinSide::try_from(side)
                    .map_err(serialization_error)?
                    .into();
                Ok(ColumnIndex { index, side })
            };
            columns
                .into_iter()
                .map(decode_column)
                .collect::<Result<Vec<_>>>()
        };
        let filter = |filter: JoinFilterProto| -> Result<_> {
            let schema = decoder.decode_schema(filter.schema)?;
            let expression = decoder.decode_expr(filter.expression, &schema)?;
            Ok(JoinFilter::new(
                expression,
                columns(filter.columns)?,
                schema,
            ))
        };
        let decode_key_pair = |(left, right)| {
            Ok((
                decoder.decode_expr(left, &build.schema())?,
                decoder.decode_expr(right, probe_schema)?,
            ))
        };
        let spec = JoinSpec {
            join_type: protobuf::JoinType::try_from(self.join_type)
                .map_err(serialization_error)?
                .into(),
            on: self
                .on
                .into_iter()
                .map(decode_key_pair)
                .collect::<Result<_>>()?,
            filter: self.filter.map(filter).transpose()?,
            null_equality: match self.null_equals_null {
                true => NullEquality::NullEqualsNull,
                false => NullEquality::NullEqualsNothing,
            },
            output: columns(self.output)?,
            schema: decoder.decode_schema(self.schema)?,
        };
        Ok(Join {
            build,
            spec: Arc::new(spec),
            name: self.name,
            fallback_reason: self.reason,
            runtime_filter: self
                .runtime_filter_id
                .map(|id| decoder.get_runtime_filter_handle(id)),
            swap_threshold_rows: self.swap_threshold_rows,
            awaited_filters: self.awaited_filters,
            estimated_row_count: self.estimated_row_count,
        })
    }
}
