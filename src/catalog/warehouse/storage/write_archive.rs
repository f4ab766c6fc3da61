//! Moves old write records out of the manifest, so that its size does not grow with the history.
//!
//! The records go to immutable files under `writes/`. Files of similar size are merged, so a log has
//! a logarithmic number of them. A record only saves validation, so a lost archive changes no row.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::log::{CommitLog, Version};
use crate::catalog::warehouse::manifest_v1::{self, ArchiveReference, WriteRecord};

/// The most recent records stay in the manifest, up to these counts of records and of their files.
const INLINE_RECORD_COUNT: usize = 16;
const INLINE_FILE_COUNT: usize = 256;

/// Older records are archived once they have this many files.
const MIN_ARCHIVE_FILE_COUNT: usize = 64;

const ARCHIVE_DIRECTORY: &str = "writes";

#[derive(Serialize, Deserialize)]
struct Archive {
    writes: Vec<WriteRecord>,
}

impl CommitLog {
    /// Archives the old records of the uncommitted `version`, if there are enough of them.
    pub(super) async fn archive_writes(&self, version: &mut Version) -> Result<()> {
        let manifest = &mut version.manifest;
        let pending = manifest.pending.iter();
        let unpublished: HashSet<_> = pending.flat_map(|p| &p.files_to_publish).collect();
        let recent_writes = manifest.writes.iter().rev().take(INLINE_RECORD_COUNT);
        let inline_file_counts = recent_writes.scan(0, |file_count, write| {
            *file_count += write.files.len();
            (*file_count <= INLINE_FILE_COUNT).then_some(())
        });
        // The record of an unpublished file has no version token yet.
        let record_count = manifest.writes[..manifest.writes.len() - inline_file_counts.count()]
            .iter()
            .take_while(|write| !write.files.keys().any(|path| unpublished.contains(path)))
            .count();
        let mut file_count = count_files(&manifest.writes[..record_count]);
        if file_count < MIN_ARCHIVE_FILE_COUNT {
            return Ok(());
        }
        let mut writes = Vec::from_iter(manifest.writes.drain(..record_count));
        let archives = &mut manifest.archived_writes;
        while let Some(older) = archives.pop_if(|older| older.file_count < 2 * file_count) {
            file_count += older.file_count;
            writes.splice(..0, self.read_archive(&older).await?.unwrap_or_default());
        }
        let name = format!("{}-{}.json", version.number, uuid::Uuid::new_v4().simple());
        let directory = self.metadata_directory.child(ARCHIVE_DIRECTORY)?;
        let bytes = manifest_v1::encode_json(&Archive { writes })?;
        directory.write(&name, bytes).await?;
        archives.push(ArchiveReference { name, file_count });
        Ok(())
    }

    /// Returns the latest version, with its archived records in `writes`.
    pub async fn read_latest_with_archives(&self) -> Result<Arc<Version>> {
        'read: loop {
            let version = self.read_latest_version().await?;
            if version.manifest.archived_writes.is_empty() {
                return Ok(version);
            }
            if let Some(expanded) = version.expanded.get() {
                return Ok(Arc::clone(expanded));
            }
            let mut writes = Vec::new();
            for archive in &version.manifest.archived_writes {
                match self.read_archive(archive).await? {
                    Some(archived_writes) => writes.extend(archived_writes),
                    None if self.read_latest_number().await? != version.number => continue 'read,
                    None => {}
                }
            }
            let mut manifest = version.manifest.clone();
            manifest.archived_writes.clear();
            manifest.writes.splice(..0, writes);
            let expanded = Arc::new(Version::new(version.number, manifest));
            return Ok(Arc::clone(version.expanded.get_or_init(|| expanded)));
        }
    }

    /// Returns `None` if the archive is missing or corrupt.
    async fn read_archive(&self, archive: &ArchiveReference) -> Result<Option<Vec<WriteRecord>>> {
        let directory = self.metadata_directory.child(ARCHIVE_DIRECTORY)?;
        let bytes = directory.read(&archive.name).await?;
        let archive = bytes.and_then(|b| manifest_v1::decode_json::<Archive>(&b, &directory).ok());
        Ok(archive.map(|archive| archive.writes))
    }

    /// Deletes the archives that neither `version` nor a later one can refer to.
    pub(super) async fn remove_unused_archives(&self, version: &Version) -> Result<()> {
        let directory = self.metadata_directory.child(ARCHIVE_DIRECTORY)?;
        for name in directory.list_entries().await?.1 {
            let number = name.split('-').next().and_then(|n| n.parse::<u64>().ok());
            let mut archives = version.manifest.archived_writes.iter();
            if number.is_some_and(|number| number <= version.number)
                && !archives.any(|archive| archive.name == name)
            {
                directory.delete(&name).await?;
            }
        }
        Ok(())
    }
}

fn count_files(writes: &[WriteRecord]) -> usize {
    writes.iter().map(|write| write.files.len()).sum()
}
