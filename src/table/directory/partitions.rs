//! The existing names of a table's partition directories, which new files must reuse.
//!
//! A metastore records each partition's path. Rows written to `eventdate=7` instead of an existing
//! `eventDate=07` are invisible to Hive and Spark.

use std::collections::HashMap;

use itertools::Itertools;

use crate::table::definition::Column;
use crate::table::definition::partition::Partition;

#[derive(Debug, Default)]
pub struct PartitionDirectories {
    /// The existing path for each prefix of a [`Partition::name`].
    paths: HashMap<String, String>,
    /// The column name that existing directories use at each level.
    column_names: Vec<String>,
    /// Two existing paths of the same partition, keyed by partition name.
    duplicates: HashMap<String, (String, String)>,
}

impl PartitionDirectories {
    /// `directories` are relative paths. If two denote the same partition, the first is used.
    pub fn new<'a>(columns: &[Column], directories: impl Iterator<Item = &'a str>) -> Self {
        let mut result = Self::default();
        for directory in directories.unique() {
            let levels = directory.split('/').take(columns.len()).collect_vec();
            let Ok(partition) = Partition::parse(&columns[..levels.len()], directory) else {
                continue;
            };
            let names = partition.name.split('/').collect_vec();
            for (depth, level) in levels.iter().enumerate() {
                let (name, path) = (names[..=depth].join("/"), levels[..=depth].join("/"));
                let first_path = result
                    .paths
                    .entry(name.clone())
                    .or_insert_with(|| path.clone());
                if *first_path != path {
                    result.duplicates.insert(name, (first_path.clone(), path));
                }
                if depth == result.column_names.len() {
                    result
                        .column_names
                        .extend(level.split('=').next().map(String::from));
                }
            }
        }
        result
    }

    /// Returns the relative directory for the files of `partition_name`.
    pub fn get_path(&self, partition_name: &str) -> String {
        let levels = partition_name.split('/').collect_vec();
        let find_existing = |depth| Some((depth, self.paths.get(&levels[..depth].join("/"))?));
        let existing = (1..=levels.len()).rev().find_map(find_existing);
        let new_levels = levels
            .iter()
            .enumerate()
            .skip(existing.map_or(0, |(depth, _)| depth));
        let new_levels = new_levels.map(|(depth, level)| {
            match (self.column_names.get(depth), level.split_once('=')) {
                (Some(column), Some((_, value))) => format!("{column}={value}"),
                _ => (*level).to_owned(),
            }
        });
        existing
            .map(|(_, path)| path.clone())
            .into_iter()
            .chain(new_levels)
            .join("/")
    }

    /// Whether every existing directory has the name that this crate would give it.
    pub fn is_canonical(&self) -> bool {
        self.duplicates.is_empty() && self.paths.iter().all(|(name, path)| name == path)
    }

    /// Returns two existing paths of `partition_name`, if it has more than one.
    pub fn get_duplicates(&self, partition_name: &str) -> Option<&(String, String)> {
        self.duplicates.get(partition_name)
    }
}
