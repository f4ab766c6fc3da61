//! The window partitions, peer groups and frames of the rows of a batch.

use std::cell::OnceCell;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_plan::windows::WindowExpr;

use crate::common::expr::evaluate_exprs;

/// A sorted batch of complete window partitions.
pub struct PartitionedBatch<'a> {
    pub batch: &'a RecordBatch,
    pub partitions: Vec<Range<usize>>,
    function: &'a dyn WindowExpr,
    partition_keys: Vec<ArrayRef>,
    peer_groups: OnceCell<Vec<Range<usize>>>,
}

impl<'a> PartitionedBatch<'a> {
    /// Splits `batch`, which must not be empty, by the keys of `function`.
    pub fn try_new(batch: &'a RecordBatch, function: &'a dyn WindowExpr) -> Result<Self> {
        let partition_keys = evaluate_exprs(function.partition_by(), batch)?;
        Ok(Self {
            batch,
            partitions: find_equal_ranges(&partition_keys, batch.num_rows())?,
            function,
            partition_keys,
            peer_groups: OnceCell::new(),
        })
    }

    /// Returns the ranges of rows that are equal in their partition and order keys.
    pub fn get_peer_groups(&self) -> Result<&[Range<usize>]> {
        if let Some(groups) = self.peer_groups.get() {
            return Ok(groups);
        }
        let mut keys = self.partition_keys.clone();
        keys.extend(
            self.function
                .order_by_columns(self.batch)?
                .into_iter()
                .map(|key| key.values),
        );
        let groups = find_equal_ranges(&keys, self.batch.num_rows())?;
        Ok(self.peer_groups.get_or_init(|| groups))
    }

    /// Maps the partition and the index of each row to a value.
    pub fn map_rows<T>(&self, map_row: impl Fn(&Range<usize>, usize) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.batch.num_rows());
        for partition in &self.partitions {
            values.extend(partition.clone().map(|row| map_row(partition, row)));
        }
        values
    }

    /// Maps the partition, the rows and the index within its partition of each peer group to a value
    /// for all of its rows.
    pub fn map_peer_groups<T: Copy>(
        &self,
        map_group: impl Fn(&Range<usize>, &Range<usize>, usize) -> T,
    ) -> Result<Vec<T>> {
        let (mut values, mut groups) = (
            Vec::with_capacity(self.batch.num_rows()),
            self.get_peer_groups()?.iter(),
        );
        for partition in &self.partitions {
            for (index, group) in groups.by_ref().enumerate() {
                values.resize(group.end, map_group(partition, group, index));
                if group.end == partition.end {
                    break;
                }
            }
        }
        Ok(values)
    }
}

fn find_equal_ranges(keys: &[ArrayRef], row_count: usize) -> Result<Vec<Range<usize>>> {
    Ok(match keys {
        [] => std::iter::once(0..row_count).collect(),
        _ => arrow::compute::partition(keys)?.ranges(),
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Unbounded,
    /// The first or last peer of the current row.
    Peer,
    /// This many rows after the current one.
    Offset(i64),
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub start: Bound,
    pub end: Bound,
}

impl Frame {
    /// Returns `None` for a `RANGE` or `GROUPS` frame with an offset.
    pub fn try_from_builtin(frame: &WindowFrame) -> Option<Self> {
        let is_rows = frame.units == WindowFrameUnits::Rows;
        let convert_bound = |bound: &WindowFrameBound| match bound {
            _ if bound.is_unbounded() => Some(Bound::Unbounded),
            WindowFrameBound::CurrentRow => Some(if is_rows {
                Bound::Offset(0)
            } else {
                Bound::Peer
            }),
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(count))) if is_rows => {
                Some(Bound::Offset(-i64::from(u32::try_from(*count).ok()?)))
            }
            WindowFrameBound::Following(ScalarValue::UInt64(Some(count))) if is_rows => {
                Some(Bound::Offset(i64::from(u32::try_from(*count).ok()?)))
            }
            _ => None,
        };
        Some(Self {
            start: convert_bound(&frame.start_bound)?,
            end: convert_bound(&frame.end_bound)?,
        })
    }

    /// Returns the first row of each row's frame, and the row after its last. Both are
    /// non-decreasing, and no frame ends before it starts.
    pub fn compute_bounds(self, rows: &PartitionedBatch) -> Result<(Vec<u32>, Vec<u32>)> {
        let compute_bound = |bound: Bound, is_end: bool| {
            let get_edge =
                |range: &Range<usize>| if is_end { range.end } else { range.start } as u32;
            match bound {
                Bound::Unbounded => Ok(rows.map_rows(|partition, _| get_edge(partition))),
                Bound::Peer => rows.map_peer_groups(|_, group, _| get_edge(group)),
                Bound::Offset(offset) => Ok(rows.map_rows(|partition, row| {
                    (row as i64 + offset + i64::from(is_end))
                        .clamp(partition.start as i64, partition.end as i64)
                        as u32
                })),
            }
        };
        let (starts, mut ends) = (
            compute_bound(self.start, false)?,
            compute_bound(self.end, true)?,
        );
        ends.iter_mut()
            .zip(&starts)
            .for_each(|(end, &start)| *end = start.max(*end));
        Ok((starts, ends))
    }
}
