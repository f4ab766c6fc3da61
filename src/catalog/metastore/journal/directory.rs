//! The journals of one table, and the steps that any writer may perform on them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::metastore::locations::LocationMap;
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};

const DIRECTORY_NAME: &str = "_mapjoin_writes";
const JOURNAL_SUFFIX: &str = ".journal";
const OUTCOME_SUFFIX: &str = ".outcome";

/// Every write replaces this file, so that a reader detects one that began and finished during its
/// listing.
const LATEST_WRITE_FILE: &str = "_latest";

/// File sizes by relative path, for each of the metastore's locations.
pub type FilesByLocation = BTreeMap<String, BTreeMap<String, u64>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Journal {
    /// Has an entry for every location that the write modifies, even one that gets no file.
    pub new_files: FilesByLocation,
    /// The table of a `CREATE TABLE ... AS`. Its existence is the commit, so there is no outcome.
    pub created_table: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Aborted,
    Committed { replaced_files: FilesByLocation },
}

/// The files that are in a table's directories, but not in the table.
pub struct ExcludedFiles(HashMap<Path, u64>);

impl ExcludedFiles {
    /// Compares sizes, because another engine may have reused a file name.
    pub fn contains(&self, file: &ObjectMeta) -> bool {
        self.0.get(&file.location) == Some(&file.size)
    }
}

/// A listing of the journals. It changes with every step of a write that changes the table's files.
#[derive(PartialEq)]
pub struct JournalListing(BTreeMap<String, ObjectMeta>);

#[derive(Clone, Debug)]
pub struct JournalDirectory {
    directory: Directory,
    pub(super) locations: Arc<LocationMap>,
}

impl JournalDirectory {
    pub fn new(table_directory: &Directory, locations: &Arc<LocationMap>) -> Result<Self> {
        Ok(Self {
            directory: table_directory.child(DIRECTORY_NAME)?,
            locations: Arc::clone(locations),
        })
    }

    pub async fn list(&self) -> Result<JournalListing> {
        Ok(JournalListing(self.directory.list_children().await?.1))
    }

    pub async fn read_excluded_files(&self, listing: &JournalListing) -> Result<ExcludedFiles> {
        let mut excluded = HashMap::new();
        for (id, journal) in self.read_journals(listing).await? {
            let files = match self.read_outcome(&id).await? {
                Some(Outcome::Committed { replaced_files }) => replaced_files,
                None if journal.created_table.is_some() => continue,
                _ => journal.new_files,
            };
            for (location, sizes) in files {
                let directory = self.locations.to_directory(&location)?;
                for (path, size) in sizes {
                    excluded.insert(directory.join_path(&path)?, size);
                }
            }
        }
        Ok(ExcludedFiles(excluded))
    }

    pub(super) fn get_staging_directory(&self, id: &str) -> Result<Directory> {
        self.directory.child(id)
    }

    /// Returns each journal of `listing` that still exists, with its ID.
    pub(super) async fn read_journals(
        &self,
        listing: &JournalListing,
    ) -> Result<Vec<(String, Journal)>> {
        let mut journals = Vec::new();
        for name in listing.0.keys() {
            if let Some(id) = name.strip_suffix(JOURNAL_SUFFIX)
                && let Some(journal) = self.read_json(name).await?
            {
                journals.push((id.to_owned(), journal));
            }
        }
        Ok(journals)
    }

    pub(super) async fn write_journal(&self, id: &str, journal: &Journal) -> Result<()> {
        let name = format!("{id}{JOURNAL_SUFFIX}");
        self.directory.write(&name, encode_json(journal)?).await?;
        self.sync_file(&name).await
    }

    pub(super) async fn has_journal(&self, id: &str) -> Result<bool> {
        Ok(self
            .directory
            .head(&format!("{id}{JOURNAL_SUFFIX}"))
            .await?
            .is_some())
    }

    pub(super) async fn delete_journal(&self, id: &str) -> Result<()> {
        self.directory.write(LATEST_WRITE_FILE, id.into()).await?;
        self.directory
            .delete(&format!("{id}{JOURNAL_SUFFIX}"))
            .await
    }

    pub(super) async fn read_outcome(&self, id: &str) -> Result<Option<Outcome>> {
        self.read_json(&format!("{id}{OUTCOME_SUFFIX}")).await
    }

    /// Stores `outcome` unless the write `id` has one, and returns the stored one.
    pub(super) async fn decide_outcome(&self, id: &str, outcome: Outcome) -> Result<Outcome> {
        let (name, bytes) = (format!("{id}{OUTCOME_SUFFIX}"), encode_json(&outcome)?);
        let (store, path) = (
            self.directory.get_store()?,
            self.directory.join_path(&name)?,
        );
        if store
            .put_opts(&path, bytes.clone().into(), PutMode::Create.into())
            .await
            .is_err()
        {
            if let Some(stored) = self.read_outcome(id).await? {
                return Ok(stored);
            }
            // A mounted HDFS has no hard links, which an exclusive create requires.
            self.directory.write(&name, bytes).await?;
        }
        self.sync_file(&name).await?;
        Ok(outcome)
    }

    pub(super) async fn delete_outcome(&self, id: &str) -> Result<()> {
        self.directory
            .delete(&format!("{id}{OUTCOME_SUFFIX}"))
            .await
    }

    /// Aborts the write `id` unless it is committed, and finishes it.
    pub(super) async fn recover(&self, id: &str, journal: &Journal) -> Result<()> {
        let outcome = self.decide_outcome(id, Outcome::Aborted).await?;
        // Without its journal, the write had finished before this outcome was created.
        if !self.has_journal(id).await? {
            return Ok(());
        }
        match outcome {
            // The outcome remains, in case the writer is still running.
            Outcome::Aborted => self.roll_back(id, journal).await,
            Outcome::Committed { replaced_files } => self.finish(id, &replaced_files).await,
        }
    }

    /// Deletes the staged files first, so that a running writer cannot publish more of them.
    pub(super) async fn roll_back(&self, id: &str, journal: &Journal) -> Result<()> {
        self.get_staging_directory(id)?.delete_all().await?;
        self.delete_files(&journal.new_files).await?;
        self.delete_journal(id).await
    }

    pub(super) async fn finish(&self, id: &str, replaced_files: &FilesByLocation) -> Result<()> {
        self.delete_files(replaced_files).await?;
        self.get_staging_directory(id)?.delete_all().await?;
        self.delete_journal(id).await?;
        self.delete_outcome(id).await
    }

    /// Removes this directory if it has no journals, outcomes or staged files.
    pub(super) async fn remove_if_unused(&self) -> Result<()> {
        if self
            .directory
            .list()
            .await?
            .keys()
            .all(|name| name == LATEST_WRITE_FILE)
        {
            self.directory.delete(LATEST_WRITE_FILE).await?;
            self.directory.remove_links_and_empty_directories().await?;
        }
        Ok(())
    }

    async fn delete_files(&self, files: &FilesByLocation) -> Result<()> {
        let delete = |(location, sizes): (String, BTreeMap<String, u64>)| async move {
            let directory = self.locations.to_directory(&location)?;
            directory
                .delete_data_files(Vec::from_iter(sizes.clone()))
                .await?;
            directory
                .sync_directories(sizes.keys().map(String::as_str))
                .await
        };
        let deletes = stream::iter(files.clone()).map(delete);
        deletes
            .buffer_unordered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    async fn sync_file(&self, name: &str) -> Result<()> {
        self.directory.sync_file(name).await?;
        self.directory.sync_directories([name].into_iter()).await
    }

    async fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self
            .directory
            .read(name)
            .await?
            .map(|bytes| serde_json::from_slice(&bytes));
        (parsed.transpose())
            .map_err(|error| exec_datafusion_err!("{}/{name} is corrupt: {error}", self.directory))
    }
}

fn encode_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|error| exec_datafusion_err!("cannot encode a journal: {error}"))
}
