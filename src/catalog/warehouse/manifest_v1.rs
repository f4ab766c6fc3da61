//! Version 1 of the stored format, which `docs/tables.md` describes.
//!
//! Serialized field and variant names are part of the format and must not change. Public types
//! are stored through the copies in `definition_v1`, so they can change independently.

use super::definition_v1;
use super::view_v1::ViewMetadata;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::TableType;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bucket::BucketHash;
use crate::table::definition::listing_table::ListingTableDefinition;
use crate::table::definition::{Buckets, Column, Format, SortKey, TableDefinition};

/// Incremented whenever an older release would misread what a newer one writes.
const FORMAT_VERSION: u32 = 1;

/// One version of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// `None` after the table is dropped, and in the data log of an external table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<TableEntry>,
    /// The layout that all `writes` used.
    #[serde(rename = "written_as", skip_serializing_if = "Option::is_none")]
    pub write_layout: Option<WriteLayout>,
    /// The files that hold the records before `writes`, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub archived_writes: Vec<ArchiveReference>,
    /// Set while an append need not list the data directory.
    #[serde(rename = "checked", skip_serializing_if = "Option::is_none")]
    pub directory_check: Option<DirectoryCheck>,
    /// The writes that still have files in the table.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<WriteRecord>,
    /// Committed changes that may not have been applied to the data directory yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending: Option<PendingChanges>,
    /// Identifies a `CREATE TABLE ... LOCATION ... AS` that has committed its files but not yet its
    /// definition. A rerun of that statement may overwrite the files.
    #[serde(rename = "creating", skip_serializing_if = "Option::is_none")]
    pub create_marker: Option<String>,
    /// Lets a writer recognize its own commit, even after another writer has rewritten the
    /// manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_id: Option<String>,
}

impl Manifest {
    /// Whether one of `writes` created the file at `path`.
    pub fn contains_written_file(&self, path: &str) -> bool {
        self.writes
            .iter()
            .any(|write| write.files.contains_key(path))
    }

    /// Returns the paths of the files that `writes` created.
    pub fn written_paths(&self) -> impl Iterator<Item = &str> {
        self.writes
            .iter()
            .flat_map(|write| write.files.keys().map(String::as_str))
    }

    /// Sets the version token of each written file that `version_tokens` has a path of.
    pub fn set_version_tokens(&mut self, version_tokens: &HashMap<String, Option<String>>) {
        for (path, token) in self.writes.iter_mut().flat_map(|write| &mut write.files) {
            if let Some(published_token) = version_tokens.get(path) {
                token.clone_from(published_token);
            }
        }
    }

    /// Sets the layout of later writes. Discards the write records if they have another.
    pub fn set_write_layout(&mut self, write_layout: Option<WriteLayout>) {
        if self.write_layout != write_layout {
            self.writes.clear();
            self.archived_writes.clear();
        }
        self.write_layout = write_layout;
    }

    /// Returns the next manifest, with `files_to_delete` removed from `writes` and pending
    /// deletion.
    pub fn with_files_deleted(&self, files_to_delete: BTreeMap<String, u64>) -> Self {
        let mut next = Self {
            pending: None,
            create_marker: None,
            directory_check: None,
            ..self.clone()
        };
        for write in &mut next.writes {
            write
                .files
                .retain(|path, _| !files_to_delete.contains_key(path));
        }
        next.writes.retain(|write| !write.files.is_empty());
        next.pending = (!files_to_delete.is_empty()).then(|| PendingChanges {
            files_to_delete,
            ..Default::default()
        });
        next
    }
}

/// The catalog entry of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableEntry {
    Declared(TableMetadata),
    #[serde(rename = "stock")]
    Listing(ListingTableDefinition),
    View(ViewMetadata),
    /// The old name in a rename that is committed and not yet complete.
    RenamedTo(RenameLink),
    /// The new name in a rename that is not yet complete.
    RenamedFrom(RenameReservation),
}

/// Refers from one log of a rename to the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenameLink {
    /// The same in both logs.
    pub id: String,
    pub database: String,
    pub table: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenameReservation {
    pub source: RenameLink,
    /// The rename is committed if the version after this one in the source's log is its
    /// [`TableEntry::RenamedTo`].
    pub source_version: u64,
    /// The manifest that then replaces this reservation.
    pub manifest: Box<Manifest>,
}

impl TableEntry {
    /// Returns `None` for a step of a rename.
    pub fn get_table_type(&self) -> Option<TableType> {
        match self {
            Self::Declared(_) | Self::Listing(_) => Some(TableType::Base),
            Self::View(_) => Some(TableType::View),
            Self::RenamedTo(_) | Self::RenamedFrom(_) => None,
        }
    }
    /// Whether the warehouse owns the table's data files.
    pub fn is_managed(&self) -> bool {
        matches!(self, Self::Declared(metadata) if metadata.definition.location.is_none())
    }
}

/// The metadata of a table declared with Hive's or Spark's clauses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableMetadata {
    /// Distinguishes the table from an earlier one with the same name.
    pub id: String,
    #[serde(with = "definition_v1")]
    pub definition: TableDefinition,
    /// Partitions that exist even without files, each with its custom location, if any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partitions: BTreeMap<String, Option<String>>,
    /// Files of an external table that `DROP PARTITION` excluded without deleting them.
    #[serde(
        rename = "forgotten",
        default,
        skip_serializing_if = "BTreeSet::is_empty"
    )]
    pub excluded_files: BTreeSet<String>,
}

/// The parts of a definition that determine which file a row is written to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteLayout {
    #[serde(with = "definition_v1")]
    pub format: Format,
    #[serde(with = "definition_v1")]
    pub columns: Vec<Column>,
    #[serde(default, with = "definition_v1")]
    pub buckets: Option<Buckets>,
    #[serde(rename = "scheme", default, with = "definition_v1")]
    pub bucket_hash: Option<BucketHash>,
}

impl WriteLayout {
    pub fn from_definition(definition: &TableDefinition, bucket_hash: Option<BucketHash>) -> Self {
        let TableDefinition {
            format,
            columns,
            buckets,
            ..
        } = definition.clone();
        Self {
            format,
            columns,
            buckets,
            bucket_hash,
        }
    }
}

/// The files of one write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteRecord {
    /// The sort order of each file.
    #[serde(with = "definition_v1")]
    pub sorted_by: Vec<SortKey>,
    /// Each file's path, and its version token once it is published. A different token means that
    /// another writer replaced the file.
    pub files: BTreeMap<String, Option<String>>,
    /// The number of the version that added these files, if it changed nothing else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub appended_in: Option<u64>,
}

/// A file of older write records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArchiveReference {
    pub name: String,
    /// The number of data files in its records.
    pub file_count: usize,
}

/// States that an append checked the data directory against `write_layout`, and that only appends
/// have been committed since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DirectoryCheck {
    pub partitioned_by: Vec<String>,
    /// The version token of a local data directory after the last append.
    pub directory_version: Option<String>,
}

/// The renames and deletions that bring a data directory up to a committed version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingChanges {
    /// The name of the directory under `staged/` that contains `files_to_publish`.
    #[serde(rename = "staged")]
    pub staging_name: String,
    #[serde(rename = "publish")]
    pub files_to_publish: Vec<String>,
    /// The size of each file, by path.
    #[serde(rename = "retire")]
    pub files_to_delete: BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

/// A marker file, which contains only the format version.
#[derive(Serialize, Deserialize)]
pub struct Marker {}

pub fn encode_json(content: &impl Serialize) -> Result<Vec<u8>> {
    let stored = Versioned {
        format_version: FORMAT_VERSION,
        content,
    };
    serde_json::to_vec_pretty(&stored).map_err(|error| exec_datafusion_err!("{error}"))
}

pub fn decode_json<T: DeserializeOwned>(bytes: &[u8], file: &dyn Display) -> Result<T> {
    match parse_versioned(bytes) {
        Ok(content) => Ok(content),
        Err(DecodeError::Corrupt(error)) => exec_err!("{file} is corrupt: {error}"),
        Err(DecodeError::UnsupportedVersion(version)) => exec_err!(
            "{file} has format version {version}, and this release reads only version \
             {FORMAT_VERSION}"
        ),
    }
}

/// Whether `bytes` cannot be parsed as a manifest. An unsupported format version does not count as
/// corruption.
pub fn is_corrupt(bytes: &[u8]) -> bool {
    matches!(
        parse_versioned::<Manifest>(bytes),
        Err(DecodeError::Corrupt(_))
    )
}

enum DecodeError {
    Corrupt(serde_json::Error),
    UnsupportedVersion(u32),
}

fn parse_versioned<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    #[derive(Deserialize)]
    struct Header {
        format_version: u32,
    }
    let header: Header = serde_json::from_slice(bytes).map_err(DecodeError::Corrupt)?;
    if header.format_version != FORMAT_VERSION {
        return Err(DecodeError::UnsupportedVersion(header.format_version));
    }
    serde_json::from_slice(bytes).map_err(DecodeError::Corrupt)
}
