//! Finds a table's partitions.

use datafusion::catalog::Session;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::Expr;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::MetastoreTable;
use super::filter::translate_filters;
use crate::catalog::metastore::locations::join_location;
use crate::catalog::metastore::rpc::{PartitionRecord, StorageRecord};
use crate::table::definition::TableDefinition;
use crate::table::definition::partition::{Partition, prune_partitions, split_directory_name};
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};

/// A partition with its storage. An unpartitioned table has one, without values.
#[derive(Clone, Debug)]
pub struct StoredPartition {
    pub partition: Partition,
    pub location: String,
    pub directory: Directory,
    pub storage: StorageRecord,
    /// `None` unless the partition is in the metastore.
    pub record: Option<PartitionRecord>,
}

/// A partition, and its name as the metastore or its directory spells it.
pub type NamedPartition = (String, Partition);

impl MetastoreTable {
    /// Returns exactly the partitions that satisfy `filters`.
    pub(super) async fn select_partitions(
        &self,
        session: &dyn Session,
        filters: &[Expr],
    ) -> Result<Vec<StoredPartition>> {
        let columns = self.partition_columns();
        if self.decoded.has_registered_partitions
            && let Some(filter) = translate_filters(columns, filters)
            && let Some(records) = self
                .client
                .get_partitions_by_filter(&self.name, &filter)
                .await?
        {
            let candidates: Vec<_> = records
                .into_iter()
                .map(|record| Ok((self.parse_values(&record)?, record)))
                .collect::<Result<_>>()?;
            let partitions = candidates
                .iter()
                .map(|(partition, _)| partition)
                .collect_vec();
            let is_selected = prune_partitions(session, columns, &partitions, filters)?;
            let selected = candidates
                .into_iter()
                .zip(is_selected)
                .filter(|(_, is_selected)| *is_selected);
            return selected
                .map(|((_, record), _)| self.decode_partition(record))
                .collect();
        }
        let mut names = self.list_partition_names().await?;
        let partitions = names.iter().map(|(_, partition)| partition).collect_vec();
        let mut is_selected = prune_partitions(session, columns, &partitions, filters)?.into_iter();
        names.retain(|_| is_selected.next() == Some(true));
        self.load_partitions(names).await
    }

    /// Returns the partitions for which `is_selected` is true.
    pub(super) async fn find_partitions(
        &self,
        is_selected: impl Fn(&Partition) -> bool,
    ) -> Result<Vec<StoredPartition>> {
        let mut names = self.list_partition_names().await?;
        names.retain(|(_, partition)| is_selected(partition));
        self.load_partitions(names).await
    }

    pub(super) async fn list_partition_names(&self) -> Result<Vec<NamedPartition>> {
        if !self.has_partition_records() {
            return self.list_partition_directories().await;
        }
        let names = self.client.list_partition_names(&self.name).await?;
        names
            .into_iter()
            .map(|name| self.parse_name(name))
            .collect()
    }

    /// Returns the partitions that have a directory in the table's location.
    pub(super) async fn list_partition_directories(&self) -> Result<Vec<NamedPartition>> {
        let mut paths = vec![String::new()];
        for index in 0..self.partition_columns().len() {
            let list_children = |parent: String| async move {
                let column_name = self.partition_columns()[index].name.to_lowercase();
                let (mut names, _) = self
                    .directory
                    .child(parent.trim_start_matches('/'))?
                    .list_entries()
                    .await?;
                names.retain(|name| {
                    split_directory_name(name)
                        .is_some_and(|(column, _)| column.to_lowercase() == column_name)
                });
                Result::<_>::Ok(Vec::from_iter(
                    names.iter().map(|name| format!("{parent}/{name}")),
                ))
            };
            paths = stream::iter(paths)
                .map(list_children)
                .buffered(CONCURRENT_REQUESTS)
                .try_concat()
                .await?;
        }
        paths
            .into_iter()
            .sorted()
            .map(|path| self.parse_name(path.trim_start_matches('/').into()))
            .collect()
    }

    pub(super) fn has_partition_records(&self) -> bool {
        self.decoded.has_registered_partitions && !self.partition_columns().is_empty()
    }

    pub(super) async fn load_partitions(
        &self,
        names: Vec<NamedPartition>,
    ) -> Result<Vec<StoredPartition>> {
        if !self.has_partition_records() {
            let to_stored =
                |(path, partition): NamedPartition| self.build_partition_at(partition, &path);
            return names.into_iter().map(to_stored).collect();
        }
        let names = Vec::from_iter(names.into_iter().map(|(name, _)| name));
        let records = self
            .client
            .get_partitions_by_names(&self.name, &names)
            .await?;
        records
            .into_iter()
            .map(|record| self.decode_partition(record))
            .collect()
    }

    /// Returns `partition` in the directory that Hive or Spark would choose for it.
    pub(super) fn build_default_partition(&self, partition: Partition) -> Result<StoredPartition> {
        let mut columns = self.partition_columns().to_vec();
        if !self.definition().is_spark_table() {
            columns
                .iter_mut()
                .for_each(|column| column.name = column.name.to_lowercase());
        }
        let path = Partition::new(&columns, partition.values.clone())?.name;
        self.build_partition_at(partition, &path)
    }

    fn build_partition_at(
        &self,
        partition: Partition,
        relative_path: &str,
    ) -> Result<StoredPartition> {
        let location = join_location(&self.decoded.location, relative_path);
        Ok(StoredPartition {
            partition,
            directory: self.locations.to_directory(&location)?,
            location,
            storage: self.decoded.storage.clone(),
            record: None,
        })
    }

    /// Returns the table's definition with the format of `stored`.
    pub(super) fn get_partition_definition(
        &self,
        stored: &StoredPartition,
    ) -> Result<TableDefinition> {
        let definition = self.decoded.get_partition_definition(&stored.storage);
        definition.map_err(|error| {
            error.context(format!(
                "the partition {} of {}",
                stored.partition.name, self.name
            ))
        })
    }

    fn decode_partition(&self, record: PartitionRecord) -> Result<StoredPartition> {
        let (partition, storage) = (self.parse_values(&record)?, record.get_storage());
        let location = storage.location.clone().ok_or_else(|| {
            exec_datafusion_err!(
                "the partition {} of {} has no location",
                partition.name,
                self.name
            )
        })?;
        Ok(StoredPartition {
            partition,
            directory: self.locations.to_directory(&location)?,
            location,
            storage,
            record: Some(record),
        })
    }

    fn parse_values(&self, record: &PartitionRecord) -> Result<Partition> {
        let escape = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let pairs = self.partition_columns().iter().zip(record.get_values());
        let name = pairs
            .map(|(column, value)| format!("{}={}", escape(&column.name), escape(&value)))
            .join("/");
        Ok(self.parse_name(name)?.1)
    }

    fn parse_name(&self, name: String) -> Result<NamedPartition> {
        match Partition::parse(self.partition_columns(), &name) {
            Ok(partition) => Ok((name, partition)),
            Err(reason) => Err(exec_datafusion_err!(
                "the partition {name} of {} is invalid: {reason}",
                self.name
            )),
        }
    }
}

/// Returns the values in a partition's `name`, as the metastore stores them.
pub fn split_values(name: &str) -> Vec<String> {
    let pairs = name.split('/').filter_map(split_directory_name);
    pairs.map(|(_, value)| value).collect()
}
