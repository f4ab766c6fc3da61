//! Cursors that read sorted streams up to a key bound.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, RecordBatch, make_comparator};
use arrow::compute::{SortOptions, concat, concat_batches};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, async_try_stream};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;

use crate::common::expr::evaluate_exprs;
use crate::kernel::key::{KeyCodec, normalize_for_ordering};
use crate::kernel::select::gather::{Selection, split_batch};
use crate::kernel::table::gallop_search;

/// A sorted batch and its evaluated sort keys.
#[derive(Clone)]
pub struct SortedBatch {
    pub batch: RecordBatch,
    pub keys: Vec<ArrayRef>,
}

impl SortedBatch {
    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        let keys = self.keys.iter().map(|key| key.slice(offset, len)).collect();
        Self {
            batch: self.batch.slice(offset, len),
            keys,
        }
    }

    /// The last row. The batch must not be empty.
    pub fn last_row(&self) -> Self {
        self.slice(self.len() - 1, 1)
    }

    /// The number of leading rows within `bound`.
    pub fn count_rows_within(&self, bound: KeyBound, order: &[SortOptions]) -> Result<usize> {
        let columns = self.keys.iter().zip(&bound.row.keys).zip(order);
        let comparators = columns.map(|((key, bound), order)| make_comparator(key, bound, *order));
        let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
        Ok(gallop_search(0, self.len(), |row| {
            match comparators
                .iter()
                .map(|compare| compare(row, 0))
                .find(|ordering| ordering.is_ne())
            {
                Some(ordering) => ordering == Ordering::Less,
                None => bound.inclusive,
            }
        }))
    }

    /// Concatenates `batches`, which must not be empty.
    pub fn concat(batches: &[Self]) -> Result<Self> {
        if let [only] = batches {
            return Ok(only.clone());
        }
        let batch = concat_batches(
            batches[0].batch.schema_ref(),
            batches.iter().map(|sorted_batch| &sorted_batch.batch),
        )?;
        let concat_key = |i: usize| {
            concat(
                &batches
                    .iter()
                    .map(|sorted_batch| sorted_batch.keys[i].as_ref())
                    .collect::<Vec<_>>(),
            )
        };
        Ok(Self {
            batch,
            keys: (0..batches[0].keys.len())
                .map(concat_key)
                .collect::<Result<_, _>>()?,
        })
    }
}

/// An inclusive or exclusive upper bound on keys, given by the key of `row`.
#[derive(Clone, Copy)]
pub struct KeyBound<'a> {
    row: &'a SortedBatch,
    inclusive: bool,
}

impl<'a> KeyBound<'a> {
    pub fn exclusive(row: &'a SortedBatch) -> Self {
        Self {
            row,
            inclusive: false,
        }
    }

    pub fn inclusive(row: &'a SortedBatch) -> Self {
        Self {
            row,
            inclusive: true,
        }
    }
}

/// A sorted stream with one batch of lookahead.
pub struct Cursor {
    /// `None` once the stream is exhausted.
    input: Option<SendableRecordBatchStream>,
    keys: Vec<PhysicalExprRef>,
    order: Vec<SortOptions>,
    peeked: Option<SortedBatch>,
    pub rows_read: usize,
}

impl Cursor {
    pub fn new(
        input: SendableRecordBatchStream,
        keys: &[PhysicalExprRef],
        order: &[SortOptions],
    ) -> Self {
        Self {
            input: Some(input),
            keys: keys.to_vec(),
            order: order.to_vec(),
            peeked: None,
            rows_read: 0,
        }
    }

    /// Creates a cursor over the sorted merge of `runs`, which must not be empty.
    pub fn from_runs(
        mut runs: Vec<SendableRecordBatchStream>,
        keys: &[PhysicalExprRef],
        order: &[SortOptions],
        batch_size: usize,
    ) -> Self {
        if runs.len() == 1 {
            return Self::new(runs.remove(0), keys, order);
        }
        let (schema, sort_options) = (runs[0].schema(), order.to_vec());
        let mut runs: Vec<_> = runs
            .into_iter()
            .map(|run| Self::new(run, keys, order))
            .collect();
        let merged = async_try_stream(move |mut emitter| async move {
            while let Some(batch) = merge_next_batch(&mut runs, &sort_options).await? {
                for rows in split_batch(batch, batch_size) {
                    emitter.emit(rows).await;
                }
            }
            Ok(())
        });
        Self::new(
            Box::pin(RecordBatchStreamAdapter::new(schema, merged)),
            keys,
            order,
        )
    }

    pub fn is_exhausted(&self) -> bool {
        self.input.is_none()
    }

    /// Returns the next batch without consuming it.
    async fn peek(&mut self) -> Result<Option<&SortedBatch>> {
        while let (None, Some(input)) = (&self.peeked, &mut self.input) {
            match input.try_next().await? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => {
                    let keys = evaluate_exprs(&self.keys, &batch)?
                        .iter()
                        .map(normalize_for_ordering)
                        .collect::<Result<_, _>>()?;
                    self.rows_read += batch.num_rows();
                    self.peeked = Some(SortedBatch { batch, keys });
                }
                None => self.input = None,
            }
        }
        Ok(self.peeked.as_ref())
    }

    /// Consumes the next batch.
    pub async fn next_batch(&mut self) -> Result<Option<SortedBatch>> {
        self.peek().await?;
        Ok(self.peeked.take())
    }

    /// Consumes up to one batch of rows within `bound`. Returns `None` if no such row remains.
    pub async fn next_batch_within(&mut self, bound: KeyBound<'_>) -> Result<Option<SortedBatch>> {
        let Some(rows) = self.next_batch().await? else {
            return Ok(None);
        };
        let row_count = rows.count_rows_within(bound, &self.order)?;
        if row_count == rows.len() {
            return Ok(Some(rows));
        }
        self.peeked = Some(rows.slice(row_count, rows.len() - row_count));
        Ok((row_count > 0).then(|| rows.slice(0, row_count)))
    }
}

/// One k-way merge step: merges `runs` up to the smallest last key of their current batches.
async fn merge_next_batch(
    runs: &mut [Cursor],
    order: &[SortOptions],
) -> Result<Option<RecordBatch>> {
    let mut bound_row: Option<SortedBatch> = None;
    for run in runs.iter_mut() {
        let Some(last) = run.peek().await?.map(SortedBatch::last_row) else {
            continue;
        };
        match &bound_row {
            Some(bound_row)
                if last.count_rows_within(KeyBound::exclusive(bound_row), order)? == 0 => {}
            _ => bound_row = Some(last),
        }
    }
    let Some(bound_row) = bound_row else {
        return Ok(None);
    };
    let mut batches = Vec::with_capacity(runs.len());
    for run in runs {
        batches.extend(
            run.next_batch_within(KeyBound::inclusive(&bound_row))
                .await?,
        );
    }
    let rows = SortedBatch::concat(&batches)?;
    if batches.len() == 1 {
        return Ok(Some(rows.batch));
    }
    let (_, keys) = KeyCodec::for_merge(&rows.keys, order)?;
    Ok(Some(
        Selection::Rows(keys.sort_to_indexes()).apply_to_batch(&rows.batch)?,
    ))
}
