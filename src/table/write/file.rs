//! Encodes rows into a file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use itertools::Itertools;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::WrittenFile;
use super::context::{WriteContext, get_batch_bytes};
use crate::bucket::file_names::format_file_name;
use crate::common::tasks::spawn_detached;
use crate::format::FileWriter;
use crate::kernel::select::gather::split_batch;
use crate::table::definition::partition::Partition;

/// The number of rows sampled to choose a file's encodings.
const SAMPLE_ROW_COUNT: usize = 8192;

const MAX_ROW_GROUP_BYTES: usize = 128 << 20;

/// Smaller row groups would slow every later query more than they save memory in this write.
const MIN_ROW_GROUP_BYTES: usize = 1 << 20;

/// S3's minimum part size for a multipart upload.
const UPLOAD_PART_BYTES: usize = 5 << 20;

/// S3 cannot copy, and therefore cannot rename, an object over 5 GB. In an object store, a larger
/// bucket is split into several files.
const MAX_OBJECT_BYTES: usize = 4 << 30;

/// Writes the rows of one bucket of one partition. Creates no file if there are no rows.
pub struct BucketWriter<'a> {
    write_context: &'a WriteContext,
    partition: Arc<Partition>,
    bucket: u32,
    row_group_bytes: usize,
    reservation: MemoryReservation,
    /// The first batches, buffered until there are enough rows to choose encodings.
    sample: Vec<RecordBatch>,
    open_file: Option<OpenFile>,
    finished_files: Vec<WrittenFile>,
}

impl<'a> BucketWriter<'a> {
    pub fn new(
        write_context: &'a WriteContext,
        partition: Arc<Partition>,
        bucket: u32,
        memory_limit: usize,
    ) -> Self {
        Self {
            write_context,
            partition,
            bucket,
            row_group_bytes: memory_limit.clamp(MIN_ROW_GROUP_BYTES, MAX_ROW_GROUP_BYTES),
            reservation: write_context.register_reservation("encode", false),
            sample: Vec::new(),
            open_file: None,
            finished_files: Vec::new(),
        }
    }

    /// Writes `batch` in slices, because an encoder ends a page or a row group only between them.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let slice_count = get_batch_bytes(batch).div_ceil(MIN_ROW_GROUP_BYTES).max(1);
        for slice in split_batch(batch.clone(), batch.num_rows().div_ceil(slice_count).max(1)) {
            self.write_slice(&slice).await?;
        }
        Ok(())
    }

    async fn write_slice(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.open_file.is_some() {
            return self.encode(batch).await;
        }
        self.sample.push(batch.clone());
        let (row_count, byte_count) = (self.sample.iter()).fold((0, 0), |(r, b), s| {
            (r + s.num_rows(), b + get_batch_bytes(s))
        });
        if row_count >= SAMPLE_ROW_COUNT
            || byte_count >= MIN_ROW_GROUP_BYTES
            || self.sample.len() >= 64
        {
            self.encode_sample().await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<WrittenFile>> {
        self.encode_sample().await?;
        self.close().await?;
        Ok(self.finished_files)
    }

    async fn encode_sample(&mut self) -> Result<()> {
        if self.sample.is_empty() {
            return Ok(());
        }
        let sample = concat_batches(
            &self.write_context.schema,
            &std::mem::take(&mut self.sample),
        )?;
        let target = &self.write_context.target;
        let encoder = target.format.create_writer(&sample, &target.order)?;
        let name = format_file_name(
            self.bucket,
            &format!("{}-{}", target.write_id, self.finished_files.len()),
            target.format.file_extension(),
        );
        let path = [target.directories.get_path(&self.partition.name), name]
            .into_iter()
            .filter(|part| !part.is_empty())
            .join("/");
        let writer = BufWriter::with_capacity(
            target.directory.get_store()?,
            target.directory.join_path(&path)?,
            UPLOAD_PART_BYTES,
        );
        let upload = Upload(Some(writer.with_max_concurrency(2)));
        self.open_file = Some(OpenFile {
            path,
            encoder,
            upload,
            row_count: 0,
            byte_count: 0,
        });
        self.encode(&sample).await
    }

    async fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(file) = &mut self.open_file else {
            return Ok(());
        };
        let encoded = file.encoder.write(batch)?;
        let flush_threshold = match self.reservation.try_resize(file.encoder.memory_size()) {
            Ok(()) => self.row_group_bytes,
            Err(_) => MIN_ROW_GROUP_BYTES,
        };
        for bytes in [encoded, file.encoder.flush_if_above(flush_threshold)?] {
            file.byte_count += bytes.len();
            file.upload.put(bytes).await?;
        }
        file.row_count += batch.num_rows() as u64;
        self.write_context.rows_written.add(batch.num_rows());
        if file.byte_count > MAX_OBJECT_BYTES
            && self
                .write_context
                .target
                .directory
                .to_local_path()
                .is_none()
        {
            self.close().await?;
        }
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        let Some(OpenFile {
            path,
            encoder,
            mut upload,
            row_count,
            ..
        }) = self.open_file.take()
        else {
            return Ok(());
        };
        upload.put(encoder.finish()?).await?;
        upload.complete().await?;
        self.write_context
            .sync_tasks
            .spawn_sync(&self.write_context.target.directory, &path)
            .await?;
        self.finished_files.push(WrittenFile {
            path,
            partition: Arc::clone(&self.partition),
            row_count,
        });
        Ok(())
    }
}

struct OpenFile {
    path: String,
    encoder: Box<dyn FileWriter>,
    upload: Upload,
    row_count: u64,
    byte_count: usize,
}

/// An upload that is aborted on drop, because S3 retains and bills the parts of an incomplete
/// upload.
struct Upload(Option<BufWriter>);

impl Upload {
    async fn put(&mut self, bytes: Vec<u8>) -> Result<()> {
        if let Some(writer) = self.0.as_mut().filter(|_| !bytes.is_empty()) {
            writer.put(bytes.into()).await?;
        }
        Ok(())
    }

    async fn complete(mut self) -> Result<()> {
        if let Some(mut writer) = self.0.take() {
            writer.shutdown().await?;
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.0.take() {
            spawn_detached(async move { writer.abort().await });
        }
    }
}
