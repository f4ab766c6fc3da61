//! Builds the description of a table's files that a scan uses: bucket hash, buckets and sort order.

use std::collections::HashMap;
use std::sync::Arc;

use super::Table;
use crate::bucket::BucketHash;
use crate::catalog::warehouse::manifest_v1::WriteLayout;
use crate::catalog::warehouse::storage::snapshot::{ListedFile, Snapshot};
use crate::common::fields::is_char;
use crate::format::version::get_version_token;
use crate::scan::{DataFile, Layout, SnapshotVersion, TableFiles};
use crate::table::layout;

impl Table {
    /// Describes `files` with the layout that the definition declares under `bucket_hash`. The sort
    /// order is the declared one, or a longer one that the manifest records for all files.
    pub(super) fn build_table_files(
        &self,
        snapshot: &Snapshot,
        files: &[&ListedFile],
        bucket_hash: Option<BucketHash>,
    ) -> TableFiles {
        let manifest = &snapshot.version.manifest;
        let has_same_layout = manifest.write_layout
            == Some(WriteLayout::from_definition(&self.definition, bucket_hash));
        let mut write_records = HashMap::new();
        for write in manifest.writes.iter().filter(|_| has_same_layout) {
            write_records.extend(
                write
                    .files
                    .iter()
                    .map(|(path, version_token)| (path, (&write.sorted_by[..], version_token))),
            );
        }
        let find_write_record = |file: &ListedFile| write_records.get(file.path.as_ref()?).copied();
        let files = || files.iter().filter(|file| file.has_rows());

        let orders =
            files().map(|file| find_write_record(file).map_or(&[][..], |(order, _)| order));
        let common_order =
            orders.reduce(|a, b| &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]);
        let declared_order = &self.definition.sorted_by[..];
        let order = common_order
            .filter(|common_order| common_order.starts_with(declared_order))
            .unwrap_or(declared_order);

        // Warehouse format 1 allows a file to be sorted on the padded form of a CHAR value.
        let sort_columns = layout::resolve_sort_columns(&self.definition, order);
        let sorts_on_char = sort_columns
            .iter()
            .any(|key| is_char(self.schema.field(key.column)));

        let layout = self.build_layout(bucket_hash);
        let to_data_file = |file: &&ListedFile| DataFile {
            meta: file.meta.clone(),
            storage: Arc::clone(&self.storage),
            statistics: None,
            partition_values: file.partition.values.clone(),
            bucket: file.bucket.filter(|_| layout.is_ok()),
            is_validated: find_write_record(file).is_some_and(|(sorted_by, version_token)| {
                *version_token == Some(get_version_token(&file.meta))
                    && sorted_by.starts_with(order)
                    && !sorts_on_char
            }),
        };
        TableFiles {
            name: self.name.to_string(),
            store: self.storage.store.clone(),
            schema: Arc::clone(&self.schema),
            partition_column_count: self.partition_columns().len(),
            format: self.storage.format.clone(),
            files: files().map(to_data_file).collect(),
            layout,
            order: sort_columns,
            validation_cache: Arc::clone(&self.state.validation_cache),
            snapshot_version: Some(SnapshotVersion {
                table_id: self.state.table_id.clone(),
                number: snapshot.version.number,
            }),
        }
    }

    pub(super) fn build_layout(&self, bucket_hash: Option<BucketHash>) -> Result<Layout, String> {
        layout::build_layout(&self.name, self.bucket_spec.as_ref(), bucket_hash)
    }

    pub(super) fn format_repair_hint(&self) -> String {
        format!(
            "Correct the declaration, or rewrite the files with ALTER TABLE {} COMPACT",
            self.name
        )
    }
}
