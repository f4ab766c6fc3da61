//! Converts between the locations that a metastore records and the directories that this process
//! accesses.
//!
//! A location is a Hadoop path: a URL whose path is not percent-encoded.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::execution::object_store::ObjectStoreRegistry;
use object_store::path::Path;

use crate::table::directory::Directory;

/// The schemes of Hadoop's file systems, for which there is no client.
const HADOOP_SCHEMES: [&str; 4] = ["hdfs", "viewfs", "webhdfs", "swebhdfs"];

#[derive(Debug)]
pub struct LocationMap {
    /// Each normalized location prefix, with the directory that replaces it.
    mappings: Vec<(String, Directory)>,
    store_registry: Arc<dyn ObjectStoreRegistry>,
}

impl LocationMap {
    pub fn new(
        mappings: &[(String, String)],
        store_registry: &Arc<dyn ObjectStoreRegistry>,
    ) -> Result<Self> {
        let parse_mapping = |(prefix, target): &(String, String)| {
            let (root, path) = split_location(prefix);
            if target.is_empty() || root == "file:" && !path.starts_with('/') {
                return plan_err!(
                    "the location mapping '{prefix}={target}' must map a URL prefix to a directory or a URL"
                );
            }
            Ok((
                normalize_location(prefix),
                Directory::parse(target, store_registry)?,
            ))
        };
        Ok(Self {
            mappings: mappings.iter().map(parse_mapping).collect::<Result<_>>()?,
            store_registry: Arc::clone(store_registry),
        })
    }

    /// Returns the directory for `location`. The longest prefix of whole segments is mapped.
    pub fn to_directory(&self, location: &str) -> Result<Directory> {
        let normalized = normalize_location(location);
        let matches = self.mappings.iter().filter_map(|(prefix, target)| {
            let suffix = normalized.strip_prefix(prefix)?;
            (suffix.is_empty() || suffix.starts_with('/')).then_some((suffix, target))
        });
        if let Some((suffix, target)) = matches.min_by_key(|(suffix, _)| suffix.len()) {
            return self.parse_child(target, suffix);
        }
        let (root, path) = split_location(&normalized);
        if is_hadoop_location(&root) {
            return plan_err!(
                "cannot open {location}: there is no client for HDFS. Map {root} to a mounted path or an \
                 object store with --map-location or MetastoreOptions::with_location_mapping"
            );
        }
        let root = if root == "file:" { "/" } else { &root };
        self.parse_child(&Directory::parse(root, &self.store_registry)?, path)
    }

    fn parse_child(&self, parent: &Directory, path: &str) -> Result<Directory> {
        let child = parent.with_path(
            parent
                .path
                .parts()
                .chain(Path::parse(path)?.parts())
                .collect(),
        );
        match child.to_local_path() {
            // Parsing a local path resolves its symbolic links.
            Some(local_path) => {
                Directory::parse(&local_path.to_string_lossy(), &self.store_registry)
            }
            None => Ok(child),
        }
    }

    /// Returns the location to record for a statement's `LOCATION`.
    ///
    /// A mapped directory is recorded under its prefix, which other engines can open. As in Hive, a
    /// path without a scheme is in HDFS if `parent_location` is.
    pub fn to_location(&self, text: &str, parent_location: &str) -> Result<String> {
        if is_hadoop_location(text) {
            return Ok(normalize_location(text));
        }
        let directory = Directory::parse(text, &self.store_registry)?;
        let mappings = self
            .mappings
            .iter()
            .filter(|(_, target)| target.contains(&directory));
        let (root, path) = match mappings.max_by_key(|(_, target)| target.path.as_ref().len()) {
            Some((prefix, target)) => (
                prefix.clone(),
                &directory.path.as_ref()[target.path.as_ref().len()..],
            ),
            None if text.starts_with('/') && is_hadoop_location(parent_location) => {
                (split_location(parent_location).0, text)
            }
            None => (directory.store_url.to_string(), directory.path.as_ref()),
        };
        Ok(join_location(&root, path))
    }
}

pub fn join_location(parent: &str, relative_path: &str) -> String {
    let (root, path) = split_location(parent);
    normalize_location(&format!(
        "{root}/{}",
        format!("{path}/{relative_path}").trim_start_matches('/')
    ))
}

fn is_hadoop_location(location: &str) -> bool {
    location
        .split_once(':')
        .is_some_and(|(scheme, _)| HADOOP_SCHEMES.contains(&scheme))
}

/// Removes empty path segments, and spells a local path as Hadoop does: `file:/path`.
fn normalize_location(location: &str) -> String {
    let (root, path) = split_location(location);
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    segments.fold(root, |parent, segment| parent + "/" + segment)
}

/// Returns the scheme with the authority, and the path.
fn split_location(location: &str) -> (String, &str) {
    let Some((scheme, rest)) = location
        .split_once(':')
        .filter(|(scheme, _)| !scheme.contains('/'))
    else {
        return ("file:".into(), location);
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    match (scheme.to_lowercase(), authority) {
        (scheme, "") => (format!("{scheme}:"), path),
        (scheme, _) => (format!("{scheme}://{authority}"), path),
    }
}
