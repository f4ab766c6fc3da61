//! Serialization of `TableScanExec`.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::DateTime;
use datafusion::common::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use object_store::ObjectMeta;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::encoded_node::{MessageIndex, NodeDecoder, NodeEncoder, serialization_error};
use super::join::SortOrderProto;
use crate::bucket::Bucketing;
use crate::common::runtime_filter::{RuntimeFilterId, RuntimeFilterTarget};
use crate::format::{FileFormatSpec, SortColumn};
use crate::scan::{
    BucketPartitioning, DataFile, FileSplit, Layout, ScanConfig, StorageDescriptor, TableFiles,
    TableScanExec, TableStatistics,
};

#[derive(Serialize, Deserialize)]
pub struct ScanProto {
    table: TableProto,
    trusted_order_len: usize,
    pruned_bucket_count: usize,
    partitions: Vec<Vec<FileSplit>>,
    bucket_partitioning: Option<BucketPartitioningProto>,
    projection: Vec<usize>,
    dictionary_encoded: Vec<bool>,
    schema: MessageIndex,
    filters: Vec<MessageIndex>,
    dynamic_filters: Vec<MessageIndex>,
    runtime_filters: Vec<(Vec<usize>, RuntimeFilterId)>,
    fetch: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct BucketPartitioningProto {
    group_count: u32,
    split_points: Vec<MessageIndex>,
    run_count: Option<usize>,
    validate_upfront: bool,
}

impl ScanProto {
    pub fn encode(node: &TableScanExec, encoder: &mut NodeEncoder) -> Result<Self> {
        let scan = &node.config;
        let bucket_partitioning = match &scan.bucket_partitioning {
            None => None,
            Some(partitioning) => Some(BucketPartitioningProto {
                group_count: partitioning.group_count,
                split_points: encoder.encode_values(&partitioning.split_points)?,
                run_count: partitioning.run_count,
                validate_upfront: partitioning.validate_upfront,
            }),
        };
        let convert_runtime_filter =
            |filter: &RuntimeFilterTarget| (filter.columns.clone(), filter.handle.id());
        Ok(Self {
            table: TableProto::encode(&scan.table, encoder)?,
            trusted_order_len: scan.trusted_sort_column_count,
            pruned_bucket_count: scan.skipped_bucket_count,
            partitions: scan.partitions.to_vec(),
            bucket_partitioning,
            projection: scan.projection.clone(),
            dictionary_encoded: scan.dictionary_encoded.clone(),
            schema: encoder.encode_schema(&scan.schema)?,
            filters: encoder.encode_exprs(&scan.filters)?,
            dynamic_filters: encoder.encode_exprs(&scan.dynamic_filters)?,
            runtime_filters: scan
                .runtime_filters
                .iter()
                .map(convert_runtime_filter)
                .collect(),
            fetch: scan.fetch,
        })
    }

    pub fn decode(self, decoder: &NodeDecoder) -> Result<TableScanExec> {
        let table = self.table.decode(decoder)?;
        let bucket_partitioning = match self.bucket_partitioning {
            None => None,
            Some(partitioning) => Some(BucketPartitioning {
                group_count: partitioning.group_count,
                split_points: decoder.decode_values(&partitioning.split_points)?,
                run_count: partitioning.run_count,
                validate_upfront: partitioning.validate_upfront,
            }),
        };
        let convert_runtime_filter = |(columns, id)| RuntimeFilterTarget {
            columns,
            handle: decoder.get_runtime_filter_handle(id),
        };
        Ok(TableScanExec::from(ScanConfig {
            trusted_sort_column_count: self.trusted_order_len,
            // Statistics are used only during planning, so they are not serialized.
            table_statistics: Arc::new(TableStatistics::from_file_sizes(&table)),
            skipped_bucket_count: self.pruned_bucket_count,
            partitions: self.partitions.into(),
            bucket_partitioning,
            projection: self.projection,
            dictionary_encoded: self.dictionary_encoded,
            schema: decoder.decode_schema(self.schema)?,
            filters: decoder.decode_exprs(&self.filters, &table.schema)?,
            dynamic_filters: decoder.decode_exprs(&self.dynamic_filters, &table.schema)?,
            runtime_filters: self
                .runtime_filters
                .into_iter()
                .map(convert_runtime_filter)
                .collect(),
            fetch: self.fetch,
            sampled_estimate: None,
            table: Arc::new(table),
        }))
    }
}

#[derive(Serialize, Deserialize)]
struct TableProto {
    name: String,
    store: String,
    schema: MessageIndex,
    partition_column_count: usize,
    format: FileFormatSpec,
    /// The distinct store URLs and formats of `files`.
    storages: Vec<(String, FileFormatSpec)>,
    files: Vec<DataFileProto>,
    layout: Result<LayoutProto, String>,
    order: Vec<(usize, SortOrderProto)>,
}

#[derive(Serialize, Deserialize)]
struct LayoutProto(#[serde(with = "LayoutFields")] Layout);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Layout")]
struct LayoutFields {
    bucketing: Bucketing,
    columns: Vec<usize>,
    trusted: bool,
}

impl TableProto {
    fn encode(table: &TableFiles, encoder: &mut NodeEncoder) -> Result<Self> {
        let mut storages = Vec::new();
        let mut storage_indices = HashMap::new();
        let files = table.files.iter().map(|file| {
            let StorageDescriptor { store, format } = &*file.storage;
            let storage_index = storage_indices
                .entry(Arc::as_ptr(&file.storage))
                .or_insert_with(|| {
                    storages.push((store.to_string(), format.clone()));
                    storages.len() - 1
                });
            DataFileProto::encode(file, *storage_index, encoder)
        });
        let sort = |sort: &SortColumn| (sort.column, SortOrderProto(sort.options));
        Ok(Self {
            files: files.collect::<Result<_>>()?,
            storages,
            name: table.name.clone(),
            store: table.store.to_string(),
            schema: encoder.encode_schema(&table.schema)?,
            partition_column_count: table.partition_column_count,
            format: table.format.clone(),
            layout: table.layout.clone().map(LayoutProto),
            order: table.order.iter().map(sort).collect(),
        })
    }

    fn decode(self, decoder: &NodeDecoder) -> Result<TableFiles> {
        let storages = self.storages.into_iter().map(|(store, format)| {
            let store = ObjectStoreUrl::parse(store)?;
            Ok(Arc::new(StorageDescriptor { store, format }))
        });
        let storages: Vec<_> = storages.collect::<Result<_>>()?;
        let files = self
            .files
            .into_iter()
            .map(|file| file.decode(&storages, decoder));
        let sort = |(column, SortOrderProto(options))| SortColumn { column, options };
        let key = (self.store.clone(), self.name.clone());
        let validation_cache = Arc::clone(
            decoder
                .state
                .validation_caches
                .lock()
                .entry(key)
                .or_default(),
        );
        Ok(TableFiles {
            name: self.name,
            store: ObjectStoreUrl::parse(self.store)?,
            schema: decoder.decode_schema(self.schema)?,
            partition_column_count: self.partition_column_count,
            format: self.format,
            files: files.collect::<Result<_>>()?,
            layout: self.layout.map(|layout| layout.0),
            order: self.order.into_iter().map(sort).collect(),
            validation_cache,
            // Only the client, which commits writes, needs the version.
            snapshot_version: None,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct DataFileProto {
    path: String,
    /// An index into [`TableProto::storages`].
    storage_index: usize,
    /// Seconds and nanoseconds since the Unix epoch.
    last_modified: (i64, u32),
    size: u64,
    e_tag: Option<String>,
    version: Option<String>,
    partition_values: Vec<MessageIndex>,
    bucket: Option<u32>,
    is_validated: bool,
}

impl DataFileProto {
    fn encode(file: &DataFile, storage_index: usize, encoder: &mut NodeEncoder) -> Result<Self> {
        let (meta, last_modified) = (&file.meta, file.meta.last_modified);
        Ok(Self {
            path: meta.location.to_string(),
            storage_index,
            last_modified: (
                last_modified.timestamp(),
                last_modified.timestamp_subsec_nanos(),
            ),
            size: meta.size,
            e_tag: meta.e_tag.clone(),
            version: meta.version.clone(),
            partition_values: encoder.encode_values(&file.partition_values)?,
            bucket: file.bucket,
            is_validated: file.is_validated,
        })
    }

    fn decode(
        self,
        storages: &[Arc<StorageDescriptor>],
        decoder: &NodeDecoder,
    ) -> Result<DataFile> {
        let storage = storages
            .get(self.storage_index)
            .ok_or_else(|| serialization_error("storage_index is out of range"))?;
        let last_modified = DateTime::from_timestamp(self.last_modified.0, self.last_modified.1);
        let meta = ObjectMeta {
            location: Path::parse(self.path).map_err(serialization_error)?,
            last_modified: last_modified
                .ok_or_else(|| serialization_error("last_modified is out of range"))?,
            size: self.size,
            e_tag: self.e_tag,
            version: self.version,
        };
        Ok(DataFile {
            meta,
            partition_values: decoder.decode_values(&self.partition_values)?,
            bucket: self.bucket,
            is_validated: self.is_validated,
            storage: Arc::clone(storage),
            statistics: None,
        })
    }
}
