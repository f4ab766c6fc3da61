//! Tables in directories that other engines also use: no file may be lost or misread.

mod deleting;
mod properties;
mod reading;
mod rewriting;
mod secrets;
mod snapshot_isolation;
mod text;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::prelude::SessionContext;
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tempfile::{TempDir, tempdir};

use crate::support::{
    assert_fails, create_session, open_warehouse_session, query_rows, query_sorted_rows,
};

/// A session with a warehouse in `$ROOT/warehouse`. `$ROOT` in a statement expands to the path of a
/// new temporary directory.
struct Fixture {
    root: TempDir,
    ctx: SessionContext,
}

impl Fixture {
    async fn new() -> Self {
        let root = tempdir().unwrap();
        let ctx = open_warehouse_session(&root.path().join("warehouse")).await;
        Self { root, ctx }
    }

    fn expand_root(&self, script: &str) -> String {
        script.replace("$ROOT", self.root.path().to_str().unwrap())
    }

    /// Returns the absolute path of `relative_path`, and creates its parent directory.
    fn create_path(&self, relative_path: &str) -> PathBuf {
        let path = self.root.path().join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write_file(&self, relative_path: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.create_path(relative_path), contents).unwrap();
    }

    /// Writes the result of `query`, with its Arrow types, as a Parquet file.
    async fn write_parquet(&self, relative_path: &str, query: &str) {
        let batches = create_session()
            .sql(query)
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        let file = File::create(self.create_path(relative_path)).unwrap();
        let mut writer = ArrowWriter::try_new(file, batches[0].schema(), None).unwrap();
        for batch in &batches {
            writer.write(batch).unwrap();
        }
        writer.close().unwrap();
    }

    /// Writes a Parquet file with one INT96 leaf column. `values` are pairs of days since 1970 and
    /// nanoseconds of the day, and `footer` is the key-value metadata.
    fn write_int96(
        &self,
        relative_path: &str,
        fields: &str,
        values: &[(i32, u64)],
        footer: &[(&str, &str)],
    ) {
        let schema = parse_message_type(&format!("message hive_schema {{ {fields} }}")).unwrap();
        let footer = footer
            .iter()
            .map(|&(key, value)| KeyValue::new(key.into(), value.to_owned()));
        let properties = WriterProperties::builder().set_key_value_metadata(Some(footer.collect()));
        let file = File::create(self.create_path(relative_path)).unwrap();
        let mut writer =
            SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))
                .unwrap();
        let encode = |&(day, nanos): &(i32, u64)| {
            Int96::from(vec![
                nanos as u32,
                (nanos >> 32) as u32,
                (day + 2_440_588) as u32,
            ])
        };
        let mut row_group = writer.next_row_group().unwrap();
        let mut column = row_group.next_column().unwrap().unwrap();
        let values = Vec::from_iter(values.iter().map(encode));
        column
            .typed::<Int96Type>()
            .write_batch(&values, None, None)
            .unwrap();
        column.close().unwrap();
        row_group.close().unwrap();
        writer.close().unwrap();
    }

    /// Runs `script` and returns the sorted rows of its last statement.
    async fn query_rows(&self, script: &str) -> Vec<String> {
        query_sorted_rows(&self.ctx, &self.expand_root(script)).await
    }

    async fn run_script(&self, script: &str) {
        query_rows(&self.ctx, &self.expand_root(script)).await;
    }

    async fn assert_fails(&self, script: &str, message: &str) {
        assert_fails(&self.ctx, &self.expand_root(script), message).await;
    }

    /// Asserts that `script` fails with `message` and does not modify the files in `directory`.
    async fn assert_fails_without_changes(&self, script: &str, message: &str, directory: &str) {
        let original_files = self.read_files(directory);
        self.assert_fails(script, message).await;
        assert_eq!(self.read_files(directory), original_files, "{script}");
    }

    /// Returns the contents of every file under `directory` by relative path, excluding the commit
    /// logs in `_mapjoin`.
    fn read_files(&self, directory: &str) -> BTreeMap<String, Vec<u8>> {
        fn collect_files(path: &Path, relative_path: &str, files: &mut BTreeMap<String, Vec<u8>>) {
            for entry in path.read_dir().into_iter().flatten().map(Result::unwrap) {
                let name = format!("{relative_path}{}", entry.file_name().display());
                if entry.path().is_file() {
                    files.insert(name, fs::read(entry.path()).unwrap());
                } else if entry.file_name() != "_mapjoin" {
                    collect_files(&entry.path(), &format!("{name}/"), files);
                }
            }
        }
        let mut files = BTreeMap::new();
        collect_files(&self.root.path().join(directory), "", &mut files);
        files
    }

    /// Lists the subdirectories of `directory` that contain files.
    fn list_directories(&self, directory: &str) -> Vec<String> {
        let paths = self.read_files(directory).into_keys();
        let mut parents =
            Vec::from_iter(paths.filter_map(|path| Some(path.rsplit_once('/')?.0.to_owned())));
        parents.dedup();
        parents
    }
}
