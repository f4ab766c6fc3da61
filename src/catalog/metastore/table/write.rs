//! Stages the files of `INSERT` and `CREATE TABLE ... AS`.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use itertools::Itertools;

use super::MetastoreTable;
use super::commit::PartitionChange;
use super::partitions::{StoredPartition, split_values};
use crate::catalog::metastore::journal::Transaction;
use crate::catalog::metastore::rpc::{TableRecord, is_outcome_unknown};
use crate::catalog::metastore::schema::parameters::INCOMPLETE_CREATE;
use crate::table::definition::TableDefinition;
use crate::table::definition::partition::Partition;
use crate::table::directory::data_files::{check_directory_writable, list_visible_files};
use crate::table::layout::resolve_sort_columns;
use crate::table::unset_overwrite_mode::check_overwrite_mode;
use crate::table::write::{Committer, OverwriteMode, WriteInput, WriteTarget, WrittenFile};

#[derive(Debug)]
pub struct InsertCommitter {
    pub table: MetastoreTable,
    pub overwrite_mode: OverwriteMode,
}

#[async_trait]
impl Committer for InsertCommitter {
    fn is_overwrite(&self) -> bool {
        self.overwrite_mode != OverwriteMode::Append
    }

    async fn write_and_commit(
        &self,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        self.table.check_writable().await?;
        let mut transaction = Transaction::new(&self.table.journals, None)?;
        let result = self.run_insert(&mut transaction, input, context).await;
        transaction.close().await;
        result
    }
}

impl InsertCommitter {
    async fn run_insert(
        &self,
        transaction: &mut Transaction,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        let (table, selector) = (&self.table, &self.table.partition_selector);
        let static_partition = selector.to_single_partition(table.partition_columns())?;
        // A partition that the statement names is written in its own format.
        let mut definition = table.definition().clone();
        if let Some(partition) = &static_partition {
            partition.check_name_length()?;
            if let Some(stored) = table
                .find_partitions(|other| other.name == partition.name)
                .await?
                .first()
            {
                definition = table.get_partition_definition(stored)?;
            }
        }
        let files = table
            .stage_files(transaction, &definition, input, Arc::clone(&context))
            .await?;
        let row_count = files.iter().map(|file| file.row_count).sum();

        // As in Hive, a static partition is created or emptied even if it gets no rows.
        let written = files.iter().map(|file| Partition::clone(&file.partition));
        let written = written
            .chain(static_partition)
            .unique_by(|partition| partition.name.clone())
            .collect_vec();
        let written_names: HashSet<_> = written
            .iter()
            .map(|partition| partition.name.clone())
            .collect();
        if self.overwrite_mode == OverwriteMode::Partitions {
            let partitions = table.list_partition_names().await?;
            let kept_names = partitions
                .iter()
                .filter(|(_, partition)| selector.contains(partition))
                .map(|(_, partition)| partition.name.as_str())
                .filter(|name| !written_names.contains(*name))
                .collect_vec();
            check_overwrite_mode(
                table,
                self.overwrite_mode,
                context.session_config(),
                kept_names.into_iter(),
            )?;
        }
        let replaces_selection = self.overwrite_mode == OverwriteMode::AllSelected;
        let is_modified = |partition: &Partition| {
            written_names.contains(&partition.name)
                || replaces_selection && selector.contains(partition)
        };
        let existing = table.find_partitions(is_modified).await?;
        let mut changes = table.plan_changes(existing, written, files)?;
        for change in &mut changes {
            // As in Spark, a static overwrite drops the partitions that it leaves empty.
            change.is_dropped = !written_names.contains(&change.stored.partition.name);
            if !change.staged_paths.is_empty() {
                table.check_partition_storage(&change.stored, &definition)?;
            }
        }
        table
            .commit_changes(
                transaction,
                changes,
                self.is_overwrite(),
                &context.runtime_env(),
            )
            .await?;
        Ok(row_count)
    }
}

/// Publishes the files of a new table, and then creates it.
#[derive(Debug)]
pub struct CreateCommitter {
    pub table: MetastoreTable,
    pub record: TableRecord,
}

#[async_trait]
impl Committer for CreateCommitter {
    fn is_overwrite(&self) -> bool {
        false
    }

    async fn write_and_commit(
        &self,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        self.table.check_writable().await?;
        let mut transaction =
            Transaction::new(&self.table.journals, Some(self.table.name.to_string()))?;
        let result = self.run_create(&mut transaction, input, context).await;
        transaction.close().await;
        result
    }
}

impl CreateCommitter {
    async fn run_create(
        &self,
        transaction: &mut Transaction,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        let (table, client) = (&self.table, &self.table.client);
        let files = table
            .stage_files(transaction, table.definition(), input, context)
            .await?;
        let row_count = files.iter().map(|file| file.row_count).sum();
        let written = files.iter().map(|file| Partition::clone(&file.partition));
        let written = written
            .unique_by(|partition| partition.name.clone())
            .collect();
        let changes = table.plan_changes(Vec::new(), written, files)?;

        let mut new_files = PartitionChange::measure_files(&changes, transaction).await?;
        new_files.entry(table.decoded.location.clone()).or_default();
        transaction.begin(new_files).await?;
        table.check_location_is_empty().await?;
        transaction
            .publish(PartitionChange::list_moves(&changes, |_| true))
            .await?;
        transaction.check_not_aborted().await?;
        table.directory.create_directory().await?;

        let to_record = |PartitionChange { stored, .. }: &PartitionChange| {
            self.record
                .create_partition(&split_values(&stored.partition.name), &stored.location)
        };
        let partitions = changes
            .iter()
            .filter(|_| table.has_partition_records())
            .map(to_record)
            .collect_vec();
        let mut parameters = self.record.get_parameters();
        if !partitions.is_empty() {
            parameters.insert(INCOMPLETE_CREATE.into(), transaction.id.clone());
        }
        let created = client
            .create_table(self.record.clone().with_parameters(&parameters))
            .await;
        if created.as_ref().err().is_none_or(is_outcome_unknown) {
            transaction.keep_files();
        }
        created?;
        if !partitions.is_empty() {
            client.add_partitions(&table.name, &partitions).await?;
            self.mark_complete(&transaction.id).await?;
        }
        transaction.finish_create().await?;
        Ok(row_count)
    }

    async fn mark_complete(&self, write_id: &str) -> Result<()> {
        let (name, client) = (&self.table.name, &self.table.client);
        if let Some(record) = client.get_table(name).await? {
            let mut parameters = record.get_parameters();
            if parameters.remove(INCOMPLETE_CREATE).as_deref() == Some(write_id) {
                return client
                    .alter_table(record.with_parameters(&parameters))
                    .await;
            }
        }
        exec_err!("a concurrent statement dropped or replaced {name} before it was complete")
    }
}

impl MetastoreTable {
    /// Fails if the table's directory contains data.
    pub(in crate::catalog::metastore) async fn check_location_is_empty(&self) -> Result<()> {
        let files = list_visible_files(&self.directory).await?;
        match files.iter().find(|(_, meta)| meta.size > 0) {
            Some((path, _)) => exec_err!(
                "cannot create {}: its location {} already contains {path}",
                self.name,
                self.directory
            ),
            None => Ok(()),
        }
    }

    pub(super) async fn check_writable(&self) -> Result<()> {
        if self.decoded.storage.has_skew_directories {
            return exec_err!(
                "cannot write to {}: SKEWED BY ... STORED AS DIRECTORIES is not supported",
                self.name
            );
        }
        check_directory_writable(&self.name, &self.directory).await
    }

    async fn stage_files(
        &self,
        transaction: &Transaction,
        definition: &TableDefinition,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<Vec<WrittenFile>> {
        definition.check_writable()?;
        let layout = match self.build_layout()? {
            Err(reason) if definition.buckets.is_some() => {
                return exec_err!("{reason}, so it cannot be written");
            }
            layout => layout.ok(),
        };
        let target = WriteTarget {
            definition: definition.clone(),
            format: definition.to_format_spec()?,
            layout,
            order: resolve_sort_columns(definition, input.choose_order(definition)),
            directory: transaction.staging_directory.clone(),
            directories: Default::default(),
            write_id: transaction.id.clone(),
        };
        input.write_to(target, context).await
    }

    /// Returns a change for each of the `existing` partitions, and for each other `written` one.
    fn plan_changes(
        &self,
        existing: Vec<StoredPartition>,
        written: Vec<Partition>,
        files: Vec<WrittenFile>,
    ) -> Result<Vec<PartitionChange>> {
        let existing_names: HashSet<_> = existing
            .iter()
            .map(|stored| stored.partition.name.clone())
            .collect();
        let added = written
            .into_iter()
            .filter(|partition| !existing_names.contains(&partition.name));
        let added = added.map(|partition| self.build_default_partition(partition));
        let mut paths = files
            .into_iter()
            .map(|file| (file.partition.name.clone(), file.path))
            .into_group_map();
        let to_change = |stored: StoredPartition| PartitionChange {
            staged_paths: paths.remove(&stored.partition.name).unwrap_or_default(),
            stored,
            is_dropped: false,
        };
        existing
            .into_iter()
            .map(Ok)
            .chain(added)
            .map_ok(to_change)
            .collect()
    }

    /// Fails unless `stored` declares the format and the buckets of files written with `definition`.
    fn check_partition_storage(
        &self,
        stored: &StoredPartition,
        definition: &TableDefinition,
    ) -> Result<()> {
        let (table, partition) = (&self.name, &stored.partition.name);
        if !self.decoded.has_table_buckets(&stored.storage) {
            return exec_err!(
                "cannot write to the partition {partition}: it is not bucketed like {table}. Drop it first"
            );
        }
        if self.get_partition_definition(stored)?.to_format_spec()?
            != definition.to_format_spec()?
        {
            return exec_err!(
                "cannot write to the partition {partition} of {table} dynamically: it has another format than the \
                 table. Give its values in the PARTITION clause"
            );
        }
        Ok(())
    }
}
