//! Assigns input splits to the tasks of a stage.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::serializable::get_file_scan_config;
use crate::common::plan::Plan;
use crate::exec::bucket_queue::{BucketQueueExec, balance_queues};
use crate::scan::TableScanExec;

/// One of the tasks that run a stage. Each task has the stage's planned number of partitions.
#[derive(Clone, Copy)]
pub(super) struct StageTask {
    pub index: usize,
    pub count: usize,
}

impl StageTask {
    /// Restricts the scans in `stage` to this task's splits. Input stages are already detached from
    /// `stage`, so they are not affected.
    pub fn specialize_for_task(self, stage: Plan, config: &ConfigOptions) -> Result<Plan> {
        let specialized = stage.transform_up(|node| {
            let scan = node.downcast_ref::<TableScanExec>();
            let specialized_node: Plan = if self.count == 1 {
                let Some(scan) = scan else {
                    return Ok(Transformed::no(node));
                };
                Arc::new(scan.select_partitions(|_| true))
            } else if let Some(queue) = node.downcast_ref() {
                self.assign_bucket_groups(queue)?
            } else if let Some(scan) = scan.filter(|scan| scan.bucket_partitioning().is_none()) {
                Arc::new(scan.specialize_for_task(self.index, self.count))
            } else if let Some(scan_config) = get_file_scan_config(&node) {
                self.assign_files(scan_config, config)?
            } else {
                return Ok(Transformed::no(node));
            };
            Ok(Transformed::yes(specialized_node))
        });
        Ok(specialized?.data)
    }

    /// Assigns entire bucket groups, balanced by size across tasks and then across this task's
    /// partitions.
    fn assign_bucket_groups(self, queue: &BucketQueueExec) -> Result<Plan> {
        let groups = balance_queues(&queue.weights, self.count).swap_remove(self.index);
        let weights: Vec<_> = groups.iter().map(|&group| queue.weights[group]).collect();
        let mut queues = balance_queues(&weights, queue.queues.len());
        for group_index in queues.iter_mut().flatten() {
            *group_index = groups[*group_index];
        }
        let groups = HashSet::<usize>::from_iter(groups);
        let input = Arc::clone(queue.children()[0]).transform_up(|node| {
            let scan = node.downcast_ref::<TableScanExec>();
            let Some(scan) = scan.filter(|scan| scan.bucket_partitioning().is_some()) else {
                return Ok(Transformed::no(node));
            };
            let run_count = node.output_partitioning().partition_count() / queue.weights.len();
            let task_plan =
                scan.select_partitions(|partition| groups.contains(&(partition / run_count)));
            Ok(Transformed::yes(Arc::new(task_plan) as Plan))
        })?;
        let task_plan = BucketQueueExec::with_queues(input.data, queue.weights.clone(), queues);
        Ok(Arc::new(task_plan))
    }

    fn assign_files(self, scan: &FileScanConfig, config: &ConfigOptions) -> Result<Plan> {
        let mut task_scan = scan.clone();
        if scan.output_ordering.is_empty() {
            let partitions = scan.file_groups.len() * self.count;
            let min_file_size = config.optimizer.repartition_file_min_size;
            let repartitioned = match config.optimizer.repartition_file_scans {
                true => scan
                    .file_source
                    .repartitioned(partitions, min_file_size, None, scan)?,
                false => None,
            };
            let groups = &repartitioned.as_ref().unwrap_or(scan).file_groups;
            let files: Vec<&PartitionedFile> = groups.iter().flat_map(FileGroup::iter).collect();
            let sizes: Vec<_> = files.iter().map(|file| file.effective_size()).collect();
            let partitions = balance_queues(&sizes, partitions).into_iter();
            let collect_files = |file_indices: Vec<usize>| {
                file_indices.into_iter().map(|i| files[i].clone()).collect()
            };
            let task_partitions = partitions.skip(self.index).step_by(self.count);
            task_scan.file_groups = task_partitions
                .map(|file_indices| FileGroup::new(collect_files(file_indices)))
                .collect();
        } else {
            // Each partition is sorted, so it is assigned to one task without splitting.
            for (partition, file_group) in task_scan.file_groups.iter_mut().enumerate() {
                if partition % self.count != self.index {
                    *file_group = FileGroup::new(Vec::new());
                }
            }
        }
        Ok(DataSourceExec::from_data_source(task_scan))
    }
}
