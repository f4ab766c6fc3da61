//! Decides which files in a directory Hive and Spark treat as a table's data files.

use std::collections::BTreeMap;

use datafusion::common::{Result, exec_err};
use object_store::ObjectMeta;

use super::Directory;
use super::streaming_sink::{SINK_LOG_DIRECTORY, retain_committed};
use crate::table::definition::name::TableName;

/// The file that marks a directory as a warehouse.
pub const WAREHOUSE_MARKER: &str = "_mapjoin.json";

/// Lists the data files in `directory`, keyed by relative path.
pub async fn list_visible_files(directory: &Directory) -> Result<BTreeMap<String, ObjectMeta>> {
    retain_visible_files(directory, directory.list_excluding(None).await?).await
}

/// Removes the hidden and uncommitted files from a `listing` of `directory`. Fails if it shows that
/// the directory is not a plain table.
pub async fn retain_visible_files(
    directory: &Directory,
    listing: BTreeMap<String, ObjectMeta>,
) -> Result<BTreeMap<String, ObjectMeta>> {
    let (mut files, mut sink_log) = (BTreeMap::new(), Vec::new());
    for (path, meta) in listing {
        match path.rsplit_once('/').unwrap_or(("", &path)) {
            (_, WAREHOUSE_MARKER) => {
                return exec_err!(
                    "the location {directory} contains files of the warehouse marked by {path}"
                );
            }
            ("metadata", name) if name.ends_with(".metadata.json") => {
                return exec_err!(
                    "{directory} is an Iceberg table, which is not supported: it has the file {path}"
                );
            }
            (SINK_LOG_DIRECTORY, name) => sink_log.push(name.to_owned()),
            _ => {}
        }
        let mut parent_names = path.split('/').rev().skip(1);
        if let Some((name, format_name)) =
            parent_names.find_map(|name| Some((name, detect_transactional_format(name)?)))
        {
            return exec_err!(
                "{directory} is a {format_name} table, which is not supported: it has the directory {name}, and \
                 only its own engine can determine which rows are current"
            );
        }
        if !is_hidden(&path) {
            files.insert(path, meta);
        }
    }
    match sink_log.is_empty() {
        true => Ok(files),
        false => retain_committed(directory, &sink_log, files).await,
    }
}

fn is_hidden(path: &str) -> bool {
    let (parent_names, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_hidden_directory = |directory_name: &str| {
        directory_name.starts_with(['_', '.']) && !directory_name.contains('=')
    };
    parent_names.split('/').any(is_hidden_directory)
        || name.is_empty()
        || name.starts_with(['_', '.'])
        || name.ends_with("._COPYING_")
        || name.ends_with("_$folder$")
}

fn detect_transactional_format(directory_name: &str) -> Option<&'static str> {
    let has_numbered_prefix = |prefix| {
        directory_name
            .strip_prefix(prefix)
            .is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    if !directory_name.contains('=')
        && ["base_", "delta_", "delete_delta_"]
            .into_iter()
            .any(has_numbered_prefix)
    {
        return Some("transactional (ACID) Hive");
    }
    [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")]
        .into_iter()
        .find_map(|(name, format_name)| (name == directory_name).then_some(format_name))
}

/// Fails unless `location` is an existing directory. In an object store, a directory exists if it
/// contains a file.
pub async fn check_directory_exists(location: &Directory) -> Result<()> {
    match location.to_local_path() {
        Some(local_path) if local_path.is_dir() => Ok(()),
        Some(file) if file.exists() => {
            exec_err!("the location {location} is a file, expected a directory")
        }
        None if !location.list().await?.is_empty() => Ok(()),
        _ => exec_err!("the location {location} does not exist"),
    }
}

/// Returns the root of the warehouse that contains `directory`, if any.
pub async fn find_warehouse(directory: &Directory) -> Option<Directory> {
    for depth in 0..directory.path.parts().count() {
        let ancestor = directory.with_path(directory.path.parts().take(depth).collect());
        // Errors are ignored, because credentials may deny access above the directory's prefix.
        if let Ok(Some(_)) = ancestor.head(WAREHOUSE_MARKER).await {
            return Some(ancestor);
        }
    }
    None
}

/// Fails if `directory`, a location of the table `name`, belongs to a warehouse or a streaming sink.
pub async fn check_directory_writable(name: &TableName, directory: &Directory) -> Result<()> {
    if let Some(root) = find_warehouse(directory).await {
        return exec_err!("cannot write to {name}: its location is inside the warehouse {root}");
    }
    if !directory
        .child(SINK_LOG_DIRECTORY)?
        .list_entries()
        .await?
        .1
        .is_empty()
    {
        return exec_err!(
            "cannot write to {name}: {directory} has a {SINK_LOG_DIRECTORY} log, which only \
                 Spark's Structured Streaming updates"
        );
    }
    Ok(())
}
