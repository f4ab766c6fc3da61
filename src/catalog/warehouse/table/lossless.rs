//! Checks that `COMPACT` can rewrite a file without changing its stored values.
//!
//! The scan rejects a value that its declared type would round. The other losses are detectable
//! from its schema: columns that the scan does not read, and types that the writer would change.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, exec_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Table;
use crate::format::FileSchema;
use crate::format::convert::get_list_element;
use crate::scan::DataFile;
use crate::scan::format_file_path;
use crate::table::definition::{Column, ColumnType};
use crate::table::directory::CONCURRENT_REQUESTS;
use crate::table::infer::read_file_schema;

impl Table {
    pub(super) async fn check_lossless_rewrite(
        &self,
        files: &[DataFile],
        runtime: &RuntimeEnv,
    ) -> Result<()> {
        let check = |file: DataFile| async move {
            match self.find_loss_in_file(&file, runtime).await? {
                Some(loss) => {
                    exec_err!(
                        "cannot rewrite {}: {} {loss}",
                        self.name,
                        format_file_path(&file)
                    )
                }
                None => Ok(()),
            }
        };
        let checks = stream::iter(files.to_vec()).map(check);
        checks
            .buffer_unordered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    async fn find_loss_in_file(
        &self,
        file: &DataFile,
        runtime: &RuntimeEnv,
    ) -> Result<Option<String>> {
        let (format, directory) = (&file.storage.format, &self.data_log.data_directory);
        let schema = match read_file_schema(format, directory, &file.meta, runtime).await? {
            Some(FileSchema {
                schema,
                rewrite_loss: None,
            }) => schema,
            stored => return Ok(stored.and_then(|stored| stored.rewrite_loss)),
        };
        let columns = self.definition.split_columns().0;
        let mut fields = schema.fields().to_vec();
        if format.matches_file_by_position(&schema) {
            for (field, column) in fields.iter_mut().zip(columns) {
                *field = field.as_ref().clone().with_name(&column.name).into();
            }
        }
        let declared = columns.iter().map(
            |Column {
                 name, column_type, ..
             }| (name, column_type),
        );
        Ok(find_loss_in_fields(&fields, &declared.collect_vec(), ""))
    }
}

/// `prefix` is the path of the enclosing struct, with a trailing dot, or empty at the top level.
fn find_loss_in_fields(
    stored: &[FieldRef],
    declared: &[(&String, &ColumnType)],
    prefix: &str,
) -> Option<String> {
    let mut unmatched: std::collections::HashMap<_, _> = declared
        .iter()
        .map(|(name, column_type)| (name.to_lowercase(), column_type))
        .collect();
    stored.iter().find_map(|field| {
        let path = format!("{prefix}{}", field.name());
        match unmatched.remove(&field.name().to_lowercase()) {
            Some(column_type) => find_loss_in_type(field.data_type(), column_type, &path),
            None => Some(format!(
                "has the column {path}, which the table does not store and rewriting would lose"
            )),
        }
    })
}

fn find_loss_in_type(stored: &DataType, declared: &ColumnType, path: &str) -> Option<String> {
    let is_same_kind = match (stored, declared) {
        (DataType::Dictionary(_, values), _) => return find_loss_in_type(values, declared, path),
        (DataType::Struct(stored), ColumnType::Struct(fields)) => {
            let fields = fields.iter().map(|(name, field_type)| (name, field_type));
            return find_loss_in_fields(stored, &fields.collect_vec(), &format!("{path}."));
        }
        (DataType::Map(entry, _), ColumnType::Map(key, value))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let mut pairs = pair.iter().zip([key, value]);
            return pairs.find_map(|(field, declared)| {
                find_loss_in_type(field.data_type(), declared, path)
            });
        }
        (_, ColumnType::Array(declared)) if let Some(element) = get_list_element(stored) => {
            return find_loss_in_type(element.data_type(), declared, path);
        }
        (DataType::Null, _) => true,
        (DataType::Timestamp(_, zone), ColumnType::Timestamp) => zone.is_some(),
        (DataType::Timestamp(_, zone), ColumnType::TimestampNtz) => zone.is_none(),
        _ => match (
            ColumnType::from_arrow(stored).map(|stored| stored.data_type()),
            declared.data_type(),
        ) {
            (Ok(DataType::BinaryView), DataType::Utf8View) => true,
            (Ok(stored), declared) => {
                stored == declared || stored.is_numeric() && declared.is_numeric()
            }
            (Err(_), _) => false,
        },
    };
    (!is_same_kind).then(|| {
        format!("stores the column {path} as {stored}, and rewriting would change it to {declared}")
    })
}
