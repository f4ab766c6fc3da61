//! Spill files that each hold many spill partitions.
//!
//! One file per partition would exhaust the file descriptors, so a file is a sequence of chunks,
//! each a small Arrow IPC stream, and a partition is a list of chunks.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext, async_try_stream};
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;

use super::memory::estimate_build_bytes;

/// Spilled rows. A file is deleted when the last partition that references it is dropped.
#[derive(Clone)]
pub struct SpillPartition {
    schema: SchemaRef,
    files: Vec<(Arc<dyn SpillFile>, Vec<Chunk>)>,
    row_count: usize,
    byte_count: usize,
}

#[derive(Clone, Copy)]
struct Chunk {
    offset: u64,
    len: usize,
}

impl SpillPartition {
    pub fn empty(schema: SchemaRef) -> Self {
        Self {
            schema,
            files: Vec::new(),
            row_count: 0,
            byte_count: 0,
        }
    }

    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// Peak memory to build a join table from these rows.
    pub fn estimate_build_bytes(&self) -> usize {
        estimate_build_bytes(self.row_count, self.byte_count)
    }

    pub fn append(&mut self, other: Self) {
        self.files.extend(other.files);
        self.row_count += other.row_count;
        self.byte_count += other.byte_count;
    }

    /// Reads the rows. Batch boundaries are the same on every call.
    pub fn read_stream(&self) -> SendableRecordBatchStream {
        let files = self.files.clone();
        let batches = async_try_stream(|mut emitter| async move {
            for (spill_file, chunks) in files {
                let path = spill_file.path().ok_or_else(|| {
                    exec_datafusion_err!(
                        "the spill file has no local path: only local spill files are supported"
                    )
                })?;
                let mut file = File::open(path)
                    .map_err(|error| spill_io_error("read", &*spill_file, error))?;
                for chunk in chunks {
                    let mut bytes = read_chunk(&mut file, chunk)
                        .map_err(|error| spill_io_error("read", &*spill_file, error))?;
                    let mut decoder = StreamDecoder::new();
                    while let Some(batch) = decoder.decode(&mut bytes)? {
                        emitter.emit(batch).await;
                    }
                    tokio::task::consume_budget().await;
                }
            }
            Ok(())
        });
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            batches,
        ))
    }
}

impl std::fmt::Debug for SpillPartition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} spilled rows", self.row_count)
    }
}

fn read_chunk(file: &mut File, chunk: Chunk) -> std::io::Result<Buffer> {
    let mut bytes = vec![0; chunk.len];
    file.seek(SeekFrom::Start(chunk.offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes.into())
}

/// Appends chunks to one file.
pub struct ChunkWriter {
    file: Arc<dyn SpillFile>,
    writer: Box<dyn datafusion::execution::SpillWriter>,
    /// Encoded chunks that are not yet written.
    pending: Vec<u8>,
    bytes_written: u64,
    metrics: SpillMetrics,
}

impl ChunkWriter {
    /// The flush threshold. Larger writes are no faster.
    const WRITE_BUFFER_BYTES: usize = 128 << 10;

    /// Creates a spill file for a join input.
    pub fn create(metrics: SpillMetrics, context: &TaskContext) -> Result<Self> {
        Self::create_with_purpose("spilling a join input", metrics, context)
    }

    /// Creates a spill file. `purpose` names the operation in the error if spilling is disabled.
    pub fn create_with_purpose(
        purpose: &str,
        metrics: SpillMetrics,
        context: &TaskContext,
    ) -> Result<Self> {
        let file = context
            .runtime_env()
            .disk_manager
            .create_tmp_file(purpose)?;
        metrics.spill_file_count.add(1);
        Ok(Self {
            writer: file.open_writer()?,
            file,
            pending: Vec::new(),
            bytes_written: 0,
            metrics,
        })
    }

    pub fn append(&mut self, batch: &RecordBatch, partition: &mut SpillPartition) -> Result<()> {
        let start = self.pending.len();
        let mut encoder = StreamWriter::try_new(&mut self.pending, batch.schema_ref())?;
        encoder.write(batch)?;
        encoder.finish()?;
        let chunk = Chunk {
            offset: self.bytes_written + start as u64,
            len: self.pending.len() - start,
        };
        match partition.files.last_mut() {
            Some((file, chunks)) if Arc::ptr_eq(file, &self.file) => chunks.push(chunk),
            _ => partition.files.push((Arc::clone(&self.file), vec![chunk])),
        }
        partition.row_count += batch.num_rows();
        partition.byte_count += chunk.len;
        self.metrics.spilled_rows.add(batch.num_rows());
        self.metrics.spilled_bytes.add(chunk.len);
        if self.pending.len() >= Self::WRITE_BUFFER_BYTES {
            self.write_pending()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_pending()?;
        self.writer.finish()
    }

    fn write_pending(&mut self) -> Result<()> {
        self.writer
            .write_all(&self.pending)
            .map_err(|error| spill_io_error("write", &*self.file, error))?;
        self.bytes_written += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

fn spill_io_error(operation: &str, file: &dyn SpillFile, error: std::io::Error) -> DataFusionError {
    let path = file
        .path()
        .map(|path| path.display().to_string())
        .unwrap_or_default();
    exec_datafusion_err!("failed to {operation} the spill file {path}: {error}")
}
