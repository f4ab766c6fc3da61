//! Groups the rows of one input stream by output file.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use hashbrown::HashMap;
use itertools::Itertools;

use super::cast;
use super::context::{OutputFileId, WriteContext, get_batch_bytes};
use crate::common::spill::{ChunkWriter, SpillPartition};
use crate::kernel::select::counting_sort;
use crate::kernel::select::gather::Selection;

/// The target chunk size, small enough for regrouping to stay in the CPU cache.
const CHUNK_BYTES: usize = 2 << 20;

/// The rows of one input stream, grouped by output file.
pub struct PartitionedRows {
    buffered_chunks: Vec<Chunk>,
    reservation: MemoryReservation,
    spilled: BTreeMap<OutputFileId, SpillPartition>,
}

impl PartitionedRows {
    /// Returns the IDs of the output files that have rows, in ascending order.
    pub fn file_ids(&self) -> impl Iterator<Item = OutputFileId> {
        let spilled = self.spilled.keys().copied();
        collect_file_ids(&self.buffered_chunks)
            .merge(spilled)
            .dedup()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.reservation.size()
    }

    /// Returns the rows of `file_id` in input order.
    pub fn read_batches(&self, file_id: OutputFileId) -> BoxStream<'_, Result<RecordBatch>> {
        let spilled = self.spilled.get(&file_id).map(SpillPartition::read_stream);
        let buffered = stream::iter(slice_chunks(&self.buffered_chunks, file_id));
        stream::iter(spilled).flatten().chain(buffered).boxed()
    }
}

/// Consumes `input`, buffering at most `memory_limit` bytes and spilling the rest.
pub async fn partition_rows(
    write_context: Arc<WriteContext>,
    mut input: SendableRecordBatchStream,
    memory_limit: usize,
) -> Result<PartitionedRows> {
    let mut partitioner = RowPartitioner {
        write_context: &write_context,
        partition_indices: HashMap::new(),
        batches: Vec::new(),
        file_ids: Vec::new(),
        buffered_bytes: 0,
    };
    let (mut buffered_chunks, reservation) = (
        Vec::new(),
        write_context.register_reservation("partition", true),
    );
    let mut spill: Option<ChunkWriter> = None;
    let mut spilled = BTreeMap::new();
    let chunk_bytes = CHUNK_BYTES.min(memory_limit / 4);
    let mut is_exhausted = false;
    while !is_exhausted {
        match input.try_next().await? {
            Some(batch) => partitioner.push(&batch)?,
            None => is_exhausted = true,
        }
        if partitioner.buffered_bytes < chunk_bytes && !is_exhausted {
            continue;
        }
        let chunk = partitioner.take_chunk()?;
        let bytes = get_batch_bytes(&chunk.batch) + size_of_val(&chunk.end_offsets[..]);
        buffered_chunks.push(chunk);
        let fits =
            reservation.size() + bytes <= memory_limit && reservation.try_grow(bytes).is_ok();
        // If any rows were spilled, spill the remainder too, to free the memory for sorting.
        if !fits || is_exhausted && spill.is_some() {
            let writer = match &mut spill {
                Some(writer) => writer,
                None => spill.insert(ChunkWriter::create_with_purpose(
                    "writing a table",
                    write_context.spill_metrics.clone(),
                    &write_context.task_context,
                )?),
            };
            for file_id in collect_file_ids(&buffered_chunks) {
                let partition = spilled
                    .entry(file_id)
                    .or_insert_with(|| SpillPartition::empty(Arc::clone(&write_context.schema)));
                for batch in slice_chunks(&buffered_chunks, file_id) {
                    writer.append(&batch?, partition)?;
                }
                tokio::task::coop::consume_budget().await;
            }
            buffered_chunks.clear();
            reservation.free();
        }
    }
    spill.map(ChunkWriter::finish).transpose()?;
    Ok(PartitionedRows {
        buffered_chunks,
        reservation,
        spilled,
    })
}

/// A batch whose rows are ordered by output file ID.
struct Chunk {
    batch: RecordBatch,
    /// The ID and exclusive end offset of each output file that has rows in `batch`.
    end_offsets: Vec<(OutputFileId, usize)>,
}

fn collect_file_ids(chunks: &[Chunk]) -> std::vec::IntoIter<OutputFileId> {
    let file_ids = chunks
        .iter()
        .map(|chunk| chunk.end_offsets.iter().map(|&(file_id, _)| file_id));
    file_ids.kmerge().dedup().collect_vec().into_iter()
}

/// Returns the rows of `file_id` in `chunks`, coalescing small slices.
fn slice_chunks(
    chunks: &[Chunk],
    file_id: OutputFileId,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    const MIN_BATCH_ROW_COUNT: usize = 1024;
    let slices = chunks
        .iter()
        .filter_map(move |Chunk { batch, end_offsets }| {
            let index = end_offsets
                .binary_search_by_key(&file_id, |&(file_id, _)| file_id)
                .ok()?;
            let start = index
                .checked_sub(1)
                .map_or(0, |previous_index| end_offsets[previous_index].1);
            Some(batch.slice(start, end_offsets[index].1 - start))
        });
    slices.batching(|slices| {
        let mut coalesced = vec![slices.next()?];
        let (mut row_count, mut byte_count) =
            (coalesced[0].num_rows(), get_batch_bytes(&coalesced[0]));
        while row_count < MIN_BATCH_ROW_COUNT
            && byte_count < CHUNK_BYTES / 4
            && let Some(slice) = slices.next()
        {
            row_count += slice.num_rows();
            byte_count += get_batch_bytes(&slice);
            coalesced.push(slice);
        }
        Some(concat_batches(coalesced[0].schema_ref(), &coalesced).map_err(Into::into))
    })
}

/// Buffers batches and the output file ID of each row until they fill a chunk.
struct RowPartitioner<'a> {
    write_context: &'a WriteContext,
    /// This stream's cache of partition indices, keyed by the row-encoded partition values.
    partition_indices: HashMap<Box<[u8]>, u64>,
    batches: Vec<RecordBatch>,
    file_ids: Vec<OutputFileId>,
    buffered_bytes: usize,
}

impl RowPartitioner<'_> {
    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let data_batch = cast::cast_data_columns(self.write_context, batch)?;
        let first_row_index = self.file_ids.len();
        match &self.write_context.target.layout {
            Some(layout) => {
                let keys = layout
                    .columns
                    .iter()
                    .map(|&column| Arc::clone(data_batch.column(column)));
                let buckets = layout.bucketing.assign_buckets(&keys.collect_vec())?;
                self.file_ids
                    .extend(buckets.into_iter().map(OutputFileId::from));
            }
            None => self.file_ids.resize(first_row_index + batch.num_rows(), 0),
        }
        if batch.num_columns() > data_batch.num_columns() {
            self.add_partition_offsets(
                &batch.columns()[data_batch.num_columns()..],
                first_row_index,
            )?;
        }
        self.buffered_bytes +=
            get_batch_bytes(&data_batch) + batch.num_rows() * size_of::<OutputFileId>();
        self.batches.push(data_batch);
        Ok(())
    }

    fn add_partition_offsets(&mut self, arrays: &[ArrayRef], first_row_index: usize) -> Result<()> {
        let partitions = &self.write_context.partitions;
        let arrays = partitions
            .columns
            .iter()
            .zip(arrays)
            .map(|(c, array)| cast::cast_to_declared_type(c, array));
        let arrays: Vec<_> = arrays.try_collect()?;
        let keys = partitions.converter.convert_columns(&arrays)?;
        let mut last = None;
        for (row, (key, file_id)) in keys
            .iter()
            .zip(&mut self.file_ids[first_row_index..])
            .enumerate()
        {
            let partition_index = match last.filter(|&(last, _)| last == key) {
                Some((_, partition_index)) => partition_index,
                None => match self.partition_indices.get(key.data()) {
                    Some(&partition_index) => partition_index,
                    None => {
                        let partition_index = partitions.get_or_register(&arrays, row)?;
                        self.partition_indices
                            .insert(key.data().into(), partition_index);
                        partition_index
                    }
                },
            };
            last = Some((key, partition_index));
            *file_id += partition_index * self.write_context.bucket_count();
        }
        Ok(())
    }

    fn take_chunk(&mut self) -> Result<Chunk> {
        let batch = concat_batches(
            &self.write_context.schema,
            &std::mem::take(&mut self.batches),
        )?;
        let groups = counting_sort(&self.file_ids);
        let ends = groups.offsets[1..].iter().map(|&end| end as usize);
        let end_offsets = groups.distinct_keys.into_iter().zip(ends).collect();
        self.file_ids.clear();
        self.buffered_bytes = 0;
        Ok(Chunk {
            batch: Selection::from(groups.row_indexes).apply_to_batch(&batch)?,
            end_offsets,
        })
    }
}
