//! The log of a directory that Spark's Structured Streaming writes.
//!
//! A failed task attempt leaves its files next to the committed ones, and only this log
//! distinguishes them.

use std::collections::BTreeMap;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{CONCURRENT_REQUESTS, Directory};

pub const SINK_LOG_DIRECTORY: &str = "_spark_metadata";

#[derive(Deserialize)]
struct LogEntry {
    /// The file's absolute URI at the time of writing. The directory may have moved since.
    path: String,
    action: String,
}

/// Returns the `files` that the sink log lists. `log_names` are the file names in the log
/// directory.
pub async fn retain_committed(
    table_directory: &Directory,
    log_names: &[String],
    files: BTreeMap<String, ObjectMeta>,
) -> Result<BTreeMap<String, ObjectMeta>> {
    let parse_name = |name: &String| {
        let batch_id: u64 = name.trim_end_matches(".compact").parse().ok()?;
        Some((batch_id, format!("{SINK_LOG_DIRECTORY}/{name}")))
    };
    let mut logs = log_names
        .iter()
        .filter_map(parse_name)
        .sorted()
        .collect_vec();
    // A compacted batch repeats the entries of all batches before it.
    let last_compacted = logs
        .iter()
        .rposition(|(_, path)| path.ends_with(".compact"));
    logs.drain(..last_compacted.unwrap_or(0));
    let reads = stream::iter(logs).map(|(_, path)| read_entries(table_directory, path));
    let batches: Vec<_> = reads.buffered(CONCURRENT_REQUESTS).try_collect().await?;

    let mut committed = BTreeMap::new();
    for entry in batches
        .into_iter()
        .flatten()
        .filter(|entry| entry.action == "add")
    {
        let uri = percent_decode_str(&entry.path).decode_utf8_lossy();
        let mut suffixes = uri.match_indices('/').map(|(index, _)| &uri[index + 1..]);
        match suffixes.find_map(|suffix| files.get_key_value(suffix)) {
            Some((path, meta)) => committed.insert(path.clone(), meta.clone()),
            None => {
                return exec_err!(
                    "{table_directory}/{SINK_LOG_DIRECTORY} lists {uri}, which is missing"
                );
            }
        };
    }
    Ok(committed)
}

async fn read_entries(table_directory: &Directory, path: String) -> Result<Vec<LogEntry>> {
    let bytes = table_directory.read(&path).await?.unwrap_or_default();
    let Some(entries) = bytes.strip_prefix(b"v1") else {
        return exec_err!(
            "{table_directory}/{path} is not version 1 of a Structured Streaming log"
        );
    };
    let entries = serde_json::Deserializer::from_slice(entries).into_iter();
    (entries.try_collect())
        .map_err(|error| exec_datafusion_err!("{table_directory}/{path} is corrupt: {error}"))
}
