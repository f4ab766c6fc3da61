//! Semi-join prefilter for star joins: drops the probe rows that any dimension rejects, before
//! joining.
//!
//! The most selective dimensions are tested first, each on the keys of the remaining rows only. The
//! other columns are then gathered once. Every remaining row matches, so the joins pass them
//! through without a copy.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use crate::common::runtime_filter::RuntimeFilter;
use crate::exec::join::{BuildSide, Join};
use crate::kernel::filter_order::AdaptiveFilterOrder;
use crate::kernel::select::gather::Selection;

/// A build side that filters probe rows, and the indexes of its key columns in the probe input.
struct Dimension {
    build: Arc<BuildSide>,
    key_columns: Vec<usize>,
}

/// Maps the keys of `joins[index]` to column indexes of the operator's probe input. Returns `None`
/// if it has no keys, or if any is not a column of that input.
fn resolve_probe_key_columns(joins: &[Join], index: usize) -> Option<Vec<usize>> {
    let resolve_key = |key: PhysicalExprRef| {
        let column = key.downcast_ref::<Column>()?.index();
        let mut earlier_joins = joins[..index].iter().rev();
        earlier_joins.try_fold(column, |column, join| {
            join.spec.get_source_column(column, JoinSide::Right)
        })
    };
    let keys = joins[index].spec.list_runtime_filter_keys();
    (!keys.is_empty()).then(|| keys.into_iter().map(resolve_key).collect())?
}

/// Drops rows of `input` that cannot match. The result is a superset of the rows that `joins` keep.
pub fn prefilter_probe(
    joins: &[Join],
    builds: &[Option<&Arc<BuildSide>>],
    input: SendableRecordBatchStream,
) -> SendableRecordBatchStream {
    if joins.len() == 1 {
        return input;
    }
    let to_dimension = |(index, build): (usize, &Option<&Arc<BuildSide>>)| {
        let key_columns = resolve_probe_key_columns(joins, index)
            .filter(|_| !joins[index].spec.emits_unmatched(JoinSide::Right))?;
        Some(Dimension {
            build: Arc::clone((*build)?),
            key_columns,
        })
    };
    let dimensions: Vec<_> = builds.iter().enumerate().filter_map(to_dimension).collect();
    if dimensions.is_empty() {
        return input;
    }
    let (schema, mut filter_order) = (
        input.schema(),
        AdaptiveFilterOrder::new(dimensions.iter().map(|_| true)),
    );
    let filtered_batches =
        input.map(move |batch| filter_batch(&batch?, &dimensions, &mut filter_order));
    Box::pin(RecordBatchStreamAdapter::new(schema, filtered_batches))
}

fn filter_batch(
    batch: &RecordBatch,
    dimensions: &[Dimension],
    filter_order: &mut AdaptiveFilterOrder,
) -> Result<RecordBatch> {
    let mut selection = Selection::all(batch.num_rows());
    for index in filter_order.next_order() {
        if selection.is_empty() {
            break;
        }
        let (Dimension { build, key_columns }, start) = (&dimensions[index], Instant::now());
        let keys = key_columns
            .iter()
            .map(|&column| selection.apply_to_array(batch.column(column)));
        let matches =
            Selection::from_mask(&build.may_contain(&keys.collect::<Result<Vec<_>, _>>()?)?);
        filter_order.record_batch(index, selection.len(), matches.len(), start.elapsed());
        selection = selection.compose(&matches);
    }
    Ok(selection.apply_to_batch(batch)?)
}
