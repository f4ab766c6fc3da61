//! A table in a metastore.

mod alter;
mod commit;
mod filter;
mod partitions;
mod provider;
mod scan;
pub(super) mod violations;
pub(super) mod write;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, exec_err};
use object_store::path::Path;
use parking_lot::Mutex;

use super::journal::JournalDirectory;
use super::locations::LocationMap;
use super::rpc::{Client, TableRecord};
use super::schema::DecodedTable;
use crate::scan::ValidationCache;
use crate::table::definition::name::TableName;
use crate::table::definition::partition::PartitionSelector;
use crate::table::definition::{Column, TableDefinition};
use crate::table::directory::Directory;

/// One definition of a table. Its partitions and files are listed again for each scan.
#[derive(Clone, Debug)]
pub struct MetastoreTable {
    name: TableName,
    decoded: Arc<DecodedTable>,
    schema: SchemaRef,
    pub(super) directory: Directory,
    pub(super) journals: JournalDirectory,
    pub(super) validation_cache: Arc<ValidationCache>,
    client: Client,
    locations: Arc<LocationMap>,
    /// The partitions that a write is restricted to.
    partition_selector: PartitionSelector,
    /// The files that the statement's scans of this table found, by directory.
    scanned_files: Arc<Mutex<HashMap<Path, HashSet<Path>>>>,
}

impl MetastoreTable {
    /// Performs no I/O.
    pub(super) fn new(
        record: &TableRecord,
        client: &Client,
        locations: &Arc<LocationMap>,
    ) -> Result<Self> {
        let decoded = DecodedTable::new(record)?;
        let directory = locations.to_directory(&decoded.location)?;
        let fields = Vec::from_iter(decoded.definition.columns.iter().map(Column::to_field));
        Ok(Self {
            name: record.get_name(),
            decoded: Arc::new(decoded),
            schema: Arc::new(Schema::new(fields)),
            journals: JournalDirectory::new(&directory, locations)?,
            directory,
            validation_cache: Arc::default(),
            client: client.clone(),
            locations: Arc::clone(locations),
            partition_selector: PartitionSelector::default(),
            scanned_files: Arc::default(),
        })
    }

    pub(super) fn definition(&self) -> &TableDefinition {
        &self.decoded.definition
    }

    fn partition_columns(&self) -> &[Column] {
        self.definition().split_columns().1
    }

    /// Reads the table's current record. Fails if it no longer describes the same rows.
    async fn load_record(&self) -> Result<TableRecord> {
        match self.client.get_table(&self.name).await? {
            Some(record)
                if DecodedTable::new(&record)
                    .is_ok_and(|current| current.is_compatible(&self.decoded)) =>
            {
                Ok(record)
            }
            _ => exec_err!(
                "the table {} has been dropped or altered. Run the statement again",
                self.name
            ),
        }
    }
}
