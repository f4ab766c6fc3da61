//! Hash join of one group of buckets: its table is built, probed and freed.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::Result;

use super::exec::{BucketGroup, BucketJoinExec, Strategy};
use crate::common::memory::BufferedBatches;
use crate::common::plan::Plan;
use crate::exec::grace;
use crate::exec::join::{BuildOptions, BuildSide, JoinEmitter, JoinSpec, Prober};

/// Hive's bucket map join: for each bucket, a small table is built, probed and freed.
///
/// Partition `i` of the build side is joined with partition `i` of the probe side. A build
/// partition that exceeds the memory pool spills.
pub type BucketMapJoinExec = BucketJoinExec<MapEach>;

/// The strategy of [`BucketMapJoinExec`].
#[derive(Clone, Debug)]
pub struct MapEach;

impl BucketMapJoinExec {
    /// Joins inputs in which equal keys have the same partition index.
    pub fn new(build: Plan, probe: Plan, spec: JoinSpec) -> Self {
        Self::from_copartitioned(build, probe, spec, MapEach)
    }
}

impl Strategy for MapEach {
    const NAME: &'static str = "BucketMapJoinExec";

    fn run_counts(&self) -> [usize; 2] {
        [1, 1]
    }

    fn required_order(&self) -> &[SortOptions] {
        &[]
    }

    async fn join_group(group: &BucketGroup<Self>, output: &mut JoinEmitter) -> Result<usize> {
        let BucketMapJoinExec {
            join,
            probe,
            bucket_mapping,
            ..
        } = &group.operator;
        let context = Arc::clone(&output.context);
        let execute_side = |side: &Plan| side.execute(group.index, Arc::clone(&context));

        let (mut input, mut buffer) = (
            execute_side(&join.build)?,
            BufferedBatches::new(group.budget.new_empty()),
        );
        if !grace::buffer_input(&mut input, &mut buffer, output).await? {
            let inputs = [grace::resume_stream(buffer, input), execute_side(probe)?];
            return grace::join_streams(&join.spec, inputs, &group.budget, output).await;
        }
        drop(input);
        let options = BuildOptions {
            has_runtime_filter: join.runtime_filter.is_some(),
            ..BuildOptions::default()
        };
        let build = Arc::new(BuildSide::from_unsorted(
            &join.spec,
            buffer,
            options,
            &output.metrics,
        )?);
        join.publish_runtime_filter(Some(group.index), &build)?;
        let mut probe_row_count = 0;
        if bucket_mapping.drains_inputs || !build.ignores_probe() {
            probe_row_count = Prober::new(&build)
                .probe_stream(execute_side(probe)?, output)
                .await?;
        } else {
            output.metrics.increment_counter("buckets_skipped");
        }
        build.emit_final_build_rows(output).await?;
        Ok(build.row_count + probe_row_count)
    }
}
