//! The steps of one write that only its own writer performs.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use datafusion::common::{Result, exec_err};
use futures::{StreamExt, TryStreamExt, stream};
use log::warn;
use object_store::path::Path;

use super::directory::{FilesByLocation, Journal, JournalDirectory, Outcome};
use crate::common::tasks::{spawn_blocking, spawn_detached};
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};
use crate::table::write::generate_write_id;

/// How long a writer waits for another journal in its directories before it aborts that write.
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(5);

/// A write in progress. It is rolled back if it is dropped.
pub struct Transaction {
    pub id: String,
    pub staging_directory: Directory,
    journals: JournalDirectory,
    journal: Journal,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Uncommitted,
    /// The commit was attempted, so only the stored outcome can say whether it took effect.
    MayBeCommitted,
    Closed,
}

impl Transaction {
    /// Performs no I/O. `created_table` is the table that the write creates, if any.
    pub fn new(journals: &JournalDirectory, created_table: Option<String>) -> Result<Self> {
        let id = generate_write_id();
        Ok(Self {
            staging_directory: journals.get_staging_directory(&id)?,
            id,
            journals: journals.clone(),
            journal: Journal {
                created_table,
                ..Journal::default()
            },
            state: State::Uncommitted,
        })
    }

    /// Records `new_files`, once no other write modifies their locations.
    pub async fn begin(&mut self, new_files: FilesByLocation) -> Result<()> {
        let paths = self.journals.resolve_paths(&new_files)?;
        self.journal.new_files = new_files;
        loop {
            self.journals
                .wait_for_writes(&paths, self.journal.created_table.as_deref())
                .await?;
            self.journals.write_journal(&self.id, &self.journal).await?;
            // Of two writers that got here together, at least one sees the other.
            let overlapping = self.journals.find_overlapping(&paths).await?;
            if overlapping.iter().all(|(id, _)| *id == self.id) {
                return Ok(());
            }
            self.journals.delete_journal(&self.id).await?;
            sleep_with_jitter().await?;
        }
    }

    /// Moves each staged file, given by its relative path, into its directory.
    pub async fn publish(&self, files: Vec<(String, Directory)>) -> Result<()> {
        let publish_file = |(path, directory): (String, Directory)| async move {
            let name = path.rsplit('/').next().unwrap_or(&path);
            self.staging_directory
                .move_file(&path, &directory, name)
                .await?;
            directory.sync_directories([name].into_iter()).await
        };
        // A move that is cancelled could complete after the rollback, so all of them are awaited.
        let moves = stream::iter(files)
            .map(publish_file)
            .buffer_unordered(CONCURRENT_REQUESTS);
        stream::iter(moves.collect::<Vec<_>>().await)
            .try_collect()
            .await
    }

    /// Makes the published files part of the table, and deletes `replaced_files`.
    pub async fn commit(&mut self, replaced_files: FilesByLocation) -> Result<()> {
        self.state = State::MayBeCommitted;
        let outcome = Outcome::Committed { replaced_files };
        let Outcome::Committed { replaced_files } =
            self.journals.decide_outcome(&self.id, outcome).await?
        else {
            self.state = State::Uncommitted;
            return report_abort();
        };
        self.state = State::Closed;
        self.journals.finish(&self.id, &replaced_files).await.map_err(|error| {
            error.context("the write is committed, but other engines may read the replaced files until the next write deletes them")
        })
    }

    /// Fails if another writer has aborted this write.
    pub async fn check_not_aborted(&self) -> Result<()> {
        let is_aborted = self.journals.read_outcome(&self.id).await?.is_some();
        if is_aborted { report_abort() } else { Ok(()) }
    }

    /// Keeps the published files and the journal, for a table that may have been created.
    pub fn keep_files(&mut self) {
        self.state = State::Closed;
    }

    /// Ends a write whose table has been created.
    pub async fn finish_create(&mut self) -> Result<()> {
        self.keep_files();
        self.journals
            .finish(&self.id, &FilesByLocation::new())
            .await
    }

    /// Rolls the write back, unless it is committed. The next writer recovers from a failure.
    pub async fn close(mut self) {
        self.take_cleanup().await;
    }

    fn take_cleanup(&mut self) -> impl Future<Output = ()> + use<> {
        let (id, journals) = (self.id.clone(), self.journals.clone());
        let (journal, staging_directory) = (
            std::mem::take(&mut self.journal),
            self.staging_directory.clone(),
        );
        let state = std::mem::replace(&mut self.state, State::Closed);
        async move {
            let result = match state {
                State::Closed => Ok(()),
                State::MayBeCommitted => journals.recover(&id, &journal).await,
                // No other process knows of a write that has not begun.
                State::Uncommitted if journal.new_files.is_empty() => {
                    staging_directory.delete_all().await
                }
                State::Uncommitted => match journals.roll_back(&id, &journal).await {
                    Ok(()) => journals.delete_outcome(&id).await,
                    error => error,
                },
            };
            if let Err(error) = result {
                warn!("failed to delete the files of a failed write: {error}");
            }
            // Spark refuses to create a table in a directory that has any entry.
            if journal.created_table.is_some() {
                journals.remove_if_unused().await.ok();
            }
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.state != State::Closed {
            spawn_detached(self.take_cleanup());
        }
    }
}

impl JournalDirectory {
    /// Deletes the files that an interrupted `CREATE TABLE ... AS` of `table` left in `directory`.
    /// The table must not exist.
    pub async fn recover_create(&self, directory: &Directory, table: &str) -> Result<()> {
        self.wait_for_writes(&HashSet::from([directory.path.clone()]), Some(table))
            .await
    }

    /// Returns once no journal modifies any of `paths`.
    async fn wait_for_writes(
        &self,
        paths: &HashSet<Path>,
        created_table: Option<&str>,
    ) -> Result<()> {
        let mut first_seen_times = HashMap::new();
        loop {
            let overlapping = self.find_overlapping(paths).await?;
            if overlapping.is_empty() {
                return Ok(());
            }
            for (id, journal) in overlapping {
                let first_seen = *first_seen_times
                    .entry(id.clone())
                    .or_insert_with(Instant::now);
                if first_seen.elapsed() < JOURNAL_TIMEOUT {
                    continue;
                }
                match journal.created_table.as_deref() {
                    // That table may exist, so its files must remain.
                    Some(table) if Some(table) != created_table => {
                        self.finish(&id, &FilesByLocation::new()).await?
                    }
                    _ => self.recover(&id, &journal).await?,
                }
            }
            sleep_with_jitter().await?;
        }
    }

    async fn find_overlapping(&self, paths: &HashSet<Path>) -> Result<Vec<(String, Journal)>> {
        let mut overlapping = Vec::new();
        for (id, journal) in self.read_journals(&self.list().await?).await? {
            if !self.resolve_paths(&journal.new_files)?.is_disjoint(paths) {
                overlapping.push((id, journal));
            }
        }
        Ok(overlapping)
    }

    fn resolve_paths(&self, files: &FilesByLocation) -> Result<HashSet<Path>> {
        let resolve = |location: &String| Ok(self.locations.to_directory(location)?.path);
        files.keys().map(resolve).collect()
    }
}

fn report_abort() -> Result<()> {
    exec_err!(
        "a concurrent write to the same partitions aborted this one, which changed no rows. Run the statement again"
    )
}

/// Sleeps for 10 to 73 ms on a blocking thread, because the caller's runtime may have no timer.
async fn sleep_with_jitter() -> Result<()> {
    let jitter_ms = u64::from(uuid::Uuid::new_v4().as_bytes()[0] % 64);
    spawn_blocking(move || {
        std::thread::sleep(Duration::from_millis(10 + jitter_ms));
        Ok(())
    })
    .await
}
