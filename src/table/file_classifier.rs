//! Decides which files in a table's directory a statement may delete.
//!
//! A scan reads every visible file and fails on one that does not belong to the table. A deleting
//! statement does not scan the files, so it relies on the checks in this module.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, exec_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;

use crate::format::{InputFile, is_engine_file_name};
use crate::table::definition::name::TableName;
use crate::table::definition::{Column, TableDefinition};
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};

/// Files in a table's directory, keyed by relative path.
#[derive(Default)]
pub struct FileClassification {
    /// The table's data files, with their sizes.
    pub owned: BTreeMap<String, u64>,
    /// The other non-empty files, each with the reason why it must not be deleted.
    pub foreign: BTreeMap<String, String>,
}

/// Distinguishes a table's data files from unrelated files in its directory.
pub struct FileClassifier<'a> {
    pub directory: &'a Directory,
    pub definition: &'a TableDefinition,
    /// The files that are known to belong to the table.
    pub written_paths: HashSet<&'a str>,
    pub runtime: &'a RuntimeEnv,
}

impl FileClassifier<'_> {
    pub async fn classify(&self, files: Vec<(String, ObjectMeta)>) -> Result<FileClassification> {
        let mut directory_reasons = HashMap::new();
        let (mut classification, mut unclassified) = (FileClassification::default(), Vec::new());
        for (path, meta) in files {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
            let reason = (directory_reasons.entry(parent.to_owned()))
                .or_insert_with(|| self.check_directory(parent));
            match reason {
                _ if meta.size == 0 && (reason.is_some() || !is_engine_file_name(name)) => {}
                Some(reason) => _ = classification.foreign.insert(path, reason.clone()),
                None if meta.size == 0 || self.written_paths.contains(path.as_str()) => {
                    classification.owned.insert(path, meta.size);
                }
                None => unclassified.push((path, meta)),
            }
        }
        let fields = self
            .definition
            .split_columns()
            .0
            .iter()
            .map(Column::to_field);
        let table_schema = &Arc::new(Schema::new(fields.collect_vec()));
        let checks = stream::iter(unclassified).map(|(path, meta)| async move {
            let file = InputFile {
                runtime: self.runtime,
                store: self.directory.get_store()?,
                is_local: self.directory.to_local_path().is_some(),
                meta: &meta,
                table_schema,
                stored_column_count: table_schema.fields().len(),
            };
            let reason = self
                .definition
                .to_format_spec()?
                .find_foreign_reason(&file)
                .await?;
            Result::<_>::Ok((path, meta.size, reason))
        });
        let checked: Vec<_> = checks
            .buffer_unordered(CONCURRENT_REQUESTS)
            .try_collect()
            .await?;
        for (path, size, reason) in checked {
            match reason {
                Some(reason) => _ = classification.foreign.insert(path, reason),
                None => _ = classification.owned.insert(path, size),
            }
        }
        Ok(classification)
    }

    /// Returns the sizes of `files` by path. Fails if one is not a data file of the table `name`.
    pub async fn check_deletable(
        &self,
        name: &TableName,
        files: Vec<(String, ObjectMeta)>,
    ) -> Result<BTreeMap<String, u64>> {
        let classification = self.classify(files).await?;
        match classification.foreign.first_key_value() {
            Some((path, reason)) => exec_err!(
                "the statement would delete {}/{path}, which is not a data file of {}: {reason}. \
                 Move it out of the table's directory",
                self.directory,
                name
            ),
            None => Ok(classification.owned),
        }
    }

    /// Returns the reason why files directly in the subdirectory `parent` must not be deleted, if
    /// any.
    fn check_directory(&self, parent: &str) -> Option<String> {
        if let Some(link) = self.directory.find_symbolic_link(parent) {
            return Some(format!("it is behind the symbolic link {}", link.display()));
        }
        let names = parent.split('/').filter(|name| !name.is_empty());
        let mut extra_names = names.skip(self.definition.partitioned_by.len());
        // Hive writes the branches of a UNION ALL into subdirectories.
        let name = extra_names
            .find(|name| !name.starts_with("HIVE_UNION_SUBDIR_") && !name.starts_with("-ext-"))?;
        Some(format!(
            "it is in the subdirectory {name}, which is not a partition"
        ))
    }
}
