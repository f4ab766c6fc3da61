//! Buffers rows into stripes, and writes the footers.

use arrow::array::{Array, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;
use orc_rust::proto::{CalendarKind, CompressionKind};

use super::columns::{encode_column, encode_counts, require_written_kind};
use super::compressor::{choose_codec, compress_stream};
use crate::format::orc::compression::DEFAULT_BLOCK_BYTES;
use crate::format::orc::protobuf::MessageBuilder;
use crate::format::orc::schema::{Kind, TIMESTAMP_NTZ_ATTRIBUTE};
use crate::format::orc::tail::{MAGIC, STRIPE_STATISTICS_KEY};
use crate::format::traits::FileWriter;

/// The stripes have no row index, so a split that starts within one decodes its earlier rows too.
const MAX_STRIPE_ROWS: usize = 1 << 18;

/// The writer ID and version for which readers apply no workarounds.
const UNKNOWN_WRITER: u64 = u32::MAX as u64;

pub struct OrcWriter {
    schema: SchemaRef,
    /// The `Type` of each column.
    types: Vec<MessageBuilder>,
    codec: CompressionKind,
    /// The rows of the next stripe.
    batches: Vec<RecordBatch>,
    buffered_bytes: usize,
    buffered_row_count: usize,
    /// The `StripeInformation` and the `StripeStatistics` of each stripe that was returned.
    stripes: Vec<(MessageBuilder, MessageBuilder)>,
    file_size: u64,
    row_count: u64,
    /// The NULL count of each column in the whole file.
    null_counts: Vec<u64>,
}

impl OrcWriter {
    pub fn new(schema: SchemaRef, codec_name: Option<&str>) -> Result<Self> {
        Ok(Self {
            types: schema
                .fields()
                .iter()
                .map(|field| encode_type(field))
                .try_collect()?,
            null_counts: vec![0; schema.fields().len()],
            schema,
            codec: choose_codec(codec_name),
            batches: Vec::new(),
            buffered_bytes: 0,
            buffered_row_count: 0,
            stripes: Vec::new(),
            file_size: 0,
            row_count: 0,
        })
    }

    /// Returns the next bytes of the file: the magic if it is the first call, and the buffered rows.
    fn flush_stripe(&mut self) -> Result<Vec<u8>> {
        let mut output = Vec::from(if self.file_size == 0 { MAGIC } else { "" });
        if self.buffered_row_count > 0 {
            self.encode_stripe(&mut output)?;
        }
        self.batches.clear();
        self.row_count += self.buffered_row_count as u64;
        (self.buffered_bytes, self.buffered_row_count) = (0, 0);
        self.file_size += output.len() as u64;
        Ok(output)
    }

    fn encode_stripe(&mut self, output: &mut Vec<u8>) -> Result<()> {
        // Column 0 is the struct of all columns, which has no streams.
        let root_encoding = MessageBuilder::default().with_unsigned(1, 0);
        let mut footer = MessageBuilder::default().with_bytes(2, root_encoding);
        let mut statistics = MessageBuilder::default().with_bytes(1, []);
        let start = output.len();
        for (index, field) in self.schema.fields().iter().enumerate() {
            let arrays = self
                .batches
                .iter()
                .map(|batch| batch.column(index).as_ref());
            let column = encode_column(field, &concat(&arrays.collect_vec())?)?;
            for (kind, bytes) in column.streams {
                let compressed = compress_stream(self.codec, &bytes);
                let stream = MessageBuilder::default()
                    .with_unsigned(1, kind as u64)
                    .with_unsigned(2, index as u64 + 1)
                    .with_unsigned(3, compressed.len() as u64);
                footer = footer.with_bytes(1, stream);
                output.extend(compressed);
            }
            footer = footer.with_bytes(2, column.encoding);
            statistics = statistics.with_bytes(1, column.statistics);
        }
        let footer = compress_stream(self.codec, footer.with_bytes(3, "UTC").as_ref());
        let information = MessageBuilder::default()
            .with_unsigned(1, self.file_size + start as u64)
            .with_unsigned(2, 0)
            .with_unsigned(3, (output.len() - start) as u64)
            .with_unsigned(4, footer.len() as u64)
            .with_unsigned(5, self.buffered_row_count as u64);
        self.stripes.push((information, statistics));
        output.extend(footer);
        Ok(())
    }

    fn encode_footer(&self) -> MessageBuilder {
        let fields = self.schema.fields();
        let root = MessageBuilder::default().with_unsigned(1, Kind::Struct as u64);
        let root = (1..=fields.len()).fold(root, |root, id| root.with_unsigned(2, id as u64));
        let root = root.with_repeated(3, fields.iter().map(|field| field.name()));
        let statistics = self.stripes.iter().map(|(_, statistics)| statistics);
        // Hive cannot plan its splits without the counts of every column, starting with the root.
        let null_counts = [0].iter().chain(&self.null_counts);
        let user_metadata = MessageBuilder::default()
            .with_bytes(1, STRIPE_STATISTICS_KEY)
            .with_bytes(2, MessageBuilder::default().with_repeated(1, statistics));
        MessageBuilder::default()
            .with_unsigned(1, MAGIC.len() as u64)
            .with_unsigned(2, self.file_size)
            .with_repeated(3, self.stripes.iter().map(|(information, _)| information))
            .with_bytes(4, root)
            .with_repeated(4, &self.types)
            .with_bytes(5, user_metadata)
            .with_unsigned(6, self.row_count)
            .with_repeated(
                7,
                null_counts.map(|&count| encode_counts(self.row_count, count)),
            )
            .with_unsigned(9, UNKNOWN_WRITER)
            .with_unsigned(11, CalendarKind::ProlepticGregorian as u64)
    }
}

impl FileWriter for OrcWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        for (array, null_count) in batch.columns().iter().zip(&mut self.null_counts) {
            *null_count += array.null_count() as u64;
            self.buffered_bytes += array.to_data().get_slice_memory_size()?;
        }
        self.batches.push(batch.clone());
        self.buffered_row_count += batch.num_rows();
        match self.buffered_row_count >= MAX_STRIPE_ROWS {
            true => self.flush_stripe(),
            false => Ok(Vec::new()),
        }
    }

    fn memory_size(&self) -> usize {
        self.buffered_bytes
    }

    fn flush_if_above(&mut self, threshold_bytes: usize) -> Result<Vec<u8>> {
        match self.buffered_bytes > threshold_bytes {
            true => self.flush_stripe(),
            false => Ok(Vec::new()),
        }
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        let last_stripe = self.flush_stripe()?;
        let footer = compress_stream(self.codec, self.encode_footer().as_ref());
        let postscript = MessageBuilder::default()
            .with_unsigned(1, footer.len() as u64)
            .with_unsigned(2, self.codec as u64)
            .with_unsigned(3, DEFAULT_BLOCK_BYTES as u64)
            .with_bytes(4, [0, 12])
            .with_unsigned(5, 0)
            .with_unsigned(6, UNKNOWN_WRITER)
            .with_bytes(8000, MAGIC);
        let postscript = postscript.as_ref();
        Ok([&last_stripe, &footer, postscript, &[postscript.len() as u8]].concat())
    }
}

fn encode_type(field: &Field) -> Result<MessageBuilder> {
    let (key, value) = TIMESTAMP_NTZ_ATTRIBUTE;
    let attribute = matches!(field.data_type(), DataType::Timestamp(_, None)).then(|| {
        MessageBuilder::default()
            .with_bytes(1, key)
            .with_bytes(2, value)
    });
    let node = MessageBuilder::default().with_unsigned(1, require_written_kind(field)? as u64);
    Ok(node.with_repeated(7, attribute))
}
