//! The metadata at the end of a file: the postscript, the footer and the stripe statistics.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::common::{HashMap, Result, exec_err};
use datafusion::execution::cache::cache_manager::{CachedFileMetadataEntry, FileMetadata};
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore};
use orc_rust::proto::{
    CalendarKind, ColumnStatistics, Footer, Metadata, PostScript, StripeFooter, StripeInformation,
};

use super::compression::Codec;
use super::error::corrupt_file_error;
use super::protobuf::decode_message;
use super::schema::OrcColumn;
use super::stream::read_message;
use crate::format::byte_source::{ByteSource, FileHandle};

pub const MAGIC: &str = "ORC";

/// The user metadata in which this crate's writer stores stripe statistics. They cover only some
/// types, and Hive would take a column without bounds in the standard section to be all NULL.
pub const STRIPE_STATISTICS_KEY: &str = "mapjoin.stripe.statistics";

/// The size of the first read from the end of a file. Most tails fit, and need no second request.
const TAIL_SIZE_HINT_BYTES: u64 = 64 << 10;

/// The columns that wrap each row of a transactional table.
const ACID_COLUMNS: [&str; 6] = [
    "operation",
    "originalTransaction",
    "bucket",
    "rowId",
    "currentTransaction",
    "row",
];

#[derive(Debug)]
pub struct StripeExtent {
    /// The index streams and the data streams.
    pub streams: Range<u64>,
    pub footer: Range<u64>,
    pub row_count: usize,
}

#[derive(Debug)]
pub struct FileTail {
    pub codec: Option<Codec>,
    pub columns: Vec<OrcColumn>,
    /// The decoded type of each of `columns`.
    pub fields: Fields,
    pub stripes: Vec<StripeExtent>,
    /// Indexed by stripe and by column ID. Empty if the file has none.
    pub stripe_statistics: Vec<Vec<ColumnStatistics>>,
    /// The row count of a row group, or 0 if the file has no row index.
    pub row_group_size: usize,
    pub is_java_writer: bool,
    /// Identifies the writer's bug fixes.
    pub writer_version: u32,
    /// Whether days before 1582-10-15 are counted in the Julian calendar.
    pub is_hybrid_calendar: bool,
    /// The dictionary size of each column ID in the first stripe, or 0 if it has no dictionary.
    pub first_dictionary_sizes: Vec<usize>,
}

impl FileTail {
    /// Reads the tail of the listed version of `file` through DataFusion's metadata cache.
    pub async fn load(
        store: &Arc<dyn ObjectStore>,
        file: &ObjectMeta,
        is_local: bool,
        runtime: &RuntimeEnv,
    ) -> Result<Arc<Self>> {
        let cache = runtime.cache_manager.get_file_metadata_cache();
        if let Some(entry) = cache
            .get(&file.location)
            .filter(|entry| entry.meta == *file)
            && let Ok(tail) = (entry.file_metadata as Arc<dyn Any + Send + Sync>).downcast()
        {
            return Ok(tail);
        }
        let handle = FileHandle::open(Arc::clone(store), file, is_local).await?;
        let tail = Arc::new(Self::read(&handle).await?);
        let entry = CachedFileMetadataEntry::new(file.clone(), Arc::clone(&tail) as _);
        cache.put(&file.location, entry);
        Ok(tail)
    }

    async fn read(handle: &FileHandle) -> Result<Self> {
        let suffix_range = handle.size().saturating_sub(TAIL_SIZE_HINT_BYTES)..handle.size();
        let suffix = &handle.fetch(|| Vec::from([suffix_range.clone()])).await?;
        let fetch = |range: Range<u64>| async move {
            match range.start + TAIL_SIZE_HINT_BYTES >= handle.size() {
                true => Ok(suffix.clone()),
                false => handle.fetch(|| Vec::from([range])).await,
            }
        };
        let sections = TailSections::locate(suffix)?;
        let source = fetch(sections.metadata.start..sections.footer.end).await?;
        let mut tail = sections.parse(&source)?;
        if let Some(range) = tail.stripes.first().map(|stripe| stripe.footer.clone()) {
            let source = fetch(range.clone()).await?;
            let footer: StripeFooter = read_message(&source, tail.codec, range, "a stripe footer")?;
            let encodings = footer.columns.iter();
            tail.first_dictionary_sizes = encodings.map(|e| e.dictionary_size() as usize).collect();
        }
        Ok(tail)
    }

    pub fn row_count(&self) -> usize {
        self.stripes.iter().map(|stripe| stripe.row_count).sum()
    }
}

/// The postscript, and the byte ranges of the sections before it.
struct TailSections {
    postscript: PostScript,
    footer: Range<u64>,
    metadata: Range<u64>,
}

impl TailSections {
    /// `source` must have the last 256 bytes of the file.
    fn locate(source: &ByteSource) -> Result<Self> {
        let file_size = source.get_file_size();
        let length = file_size.min(256);
        let suffix = source.read_bytes(file_size - length, length as usize)?;
        let locate = || {
            let (&length, suffix) = suffix.split_last()?;
            let start = suffix.len().checked_sub(length.into())?;
            let postscript: PostScript = decode_message(&suffix[start..])?;
            let footer_end = file_size - 1 - u64::from(length);
            let footer_start = footer_end.checked_sub(postscript.footer_length?)?;
            // Hive 0.11 wrote the magic only at the start of the file.
            let has_magic = postscript.magic.as_ref().is_none_or(|magic| magic == MAGIC);
            has_magic.then_some(Self {
                metadata: footer_start.checked_sub(postscript.metadata_length())?..footer_start,
                footer: footer_start..footer_end,
                postscript,
            })
        };
        match locate() {
            Some(sections) => Ok(sections),
            None => exec_err!("it has no ORC postscript: it is truncated, or not an ORC file"),
        }
    }

    /// `source` must have both sections.
    fn parse(self, source: &ByteSource) -> Result<FileTail> {
        if let Some(version @ 1..) = self.postscript.version.first() {
            return exec_err!("version {version} of the ORC format is not supported");
        }
        let codec = Codec::from_postscript(&self.postscript)?;
        let footer: Footer = read_message(source, codec, self.footer, "its footer")?;
        if (footer.encryption.as_ref()).is_some_and(|encryption| !encryption.variants.is_empty()) {
            return exec_err!("encrypted ORC columns are not supported");
        }
        let columns = OrcColumn::parse_root(&footer.types)?;
        if columns.iter().map(|column| &column.name).eq(ACID_COLUMNS) {
            return exec_err!("the files of transactional (ACID) tables are not supported");
        }
        let stripes = locate_stripes(&footer, self.metadata.start)
            .ok_or_else(|| corrupt_file_error("its stripes do not match its size or row count"))?;
        let mut user_metadata = footer.metadata.iter();
        let metadata = match user_metadata.find(|item| item.name() == STRIPE_STATISTICS_KEY) {
            Some(item) => decode_message::<Metadata>(item.value()),
            // Statistics are optional, and some writers store string bounds that are not UTF-8.
            None => read_message(source, codec, self.metadata, "its statistics").ok(),
        };
        let statistics = metadata.map(|metadata| metadata.stripe_stats);
        let statistics = statistics.filter(|statistics| statistics.len() == stripes.len());
        let is_java_writer = footer.writer() == 0;
        Ok(FileTail {
            codec,
            fields: columns.iter().map(|column| column.to_field(None)).collect(),
            columns,
            stripes,
            stripe_statistics: (statistics.into_iter().flatten())
                .map(|stripe| stripe.col_stats)
                .collect(),
            row_group_size: footer.row_index_stride() as usize,
            is_java_writer,
            writer_version: self.postscript.writer_version(),
            is_hybrid_calendar: match footer.calendar() {
                CalendarKind::UnknownCalendar => is_java_writer,
                calendar => calendar == CalendarKind::JulianGregorian,
            },
            first_dictionary_sizes: Vec::new(),
        })
    }
}

/// Returns `None` unless the stripes end before `content_end` and have the footer's row count.
fn locate_stripes(footer: &Footer, content_end: u64) -> Option<Vec<StripeExtent>> {
    let mut remaining_row_count = footer.number_of_rows();
    let locate = |stripe: &StripeInformation| {
        let index_end = stripe.offset().checked_add(stripe.index_length())?;
        let data_end = index_end.checked_add(stripe.data_length())?;
        let end = data_end.checked_add(stripe.footer_length())?;
        remaining_row_count = remaining_row_count.checked_sub(stripe.number_of_rows())?;
        (end <= content_end).then_some(StripeExtent {
            streams: stripe.offset()..data_end,
            footer: data_end..end,
            row_count: u32::try_from(stripe.number_of_rows()).ok()? as usize,
        })
    };
    let stripes = footer.stripes.iter().map(locate).collect::<Option<_>>()?;
    (remaining_row_count == 0).then_some(stripes)
}

impl FileMetadata for FileTail {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn memory_size(&self) -> usize {
        let statistics_count: usize = self.stripe_statistics.iter().map(Vec::len).sum();
        size_of::<Self>()
            + 2 * self.fields.size()
            + size_of_val(&self.stripes[..])
            + statistics_count * size_of::<ColumnStatistics>()
    }

    fn extra_info(&self) -> HashMap<String, String> {
        HashMap::from_iter([("stripes".into(), self.stripes.len().to_string())])
    }
}
