//! Infers the columns of a table from its query or its files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;

use crate::common::fields::find_field;
use crate::format::convert::get_list_element;
use crate::format::{FileFormatSpec, FileSchema};
use crate::table::definition::partition::{Partition, split_directory_name};
use crate::table::definition::{Column, ColumnType, TableDefinition};
use crate::table::directory::data_files::list_visible_files;
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};

/// Returns a column for each field of `schema`. An unnamed field becomes `_c<index>`, as in Spark.
pub fn infer_columns_from_schema(schema: &Schema) -> Result<Vec<Column>> {
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        let name = match field.name().is_empty() {
            true => format!("_c{index}"),
            false => field.name().clone(),
        };
        let column_type = ColumnType::from_arrow(field.data_type());
        let column_type =
            column_type.map_err(|error| error.context(format!("the column {name}")))?;
        Ok(Column::new(name, column_type))
    });
    columns.collect()
}

/// Sets the columns of `definition` from the schemas of all files in `directory`, and the partition
/// columns from their paths.
pub async fn infer_columns_from_files(
    definition: &mut TableDefinition,
    directory: &Directory,
    runtime: &RuntimeEnv,
) -> Result<()> {
    let mut files = list_visible_files(directory)
        .await?
        .into_iter()
        .collect_vec();
    files.retain(|(_, meta)| meta.size > 0);
    let no_schema_error = || {
        plan_datafusion_err!(
            "cannot infer the columns: {directory} has no Parquet or ORC file. List the columns explicitly"
        )
    };
    if files.is_empty() {
        return Err(no_schema_error());
    }
    let format = &definition.to_format_spec()?;
    // The newest file determines the order and letter case of its columns.
    files.sort_by_key(|(_, meta)| std::cmp::Reverse(meta.last_modified));
    let schemas = stream::iter(files.clone()).map(|(path, meta)| async move {
        let stored = read_file_schema(format, directory, &meta, runtime).await?;
        Result::<_>::Ok((path, stored.ok_or_else(no_schema_error)?.schema))
    });
    let merge = |merged: Fields, (path, schema): (String, Schema)| async move {
        merge_fields(&merged, schema.fields()).map_err(|error| {
            error.context(format!("cannot infer the columns from {directory}/{path}"))
        })
    };
    let fields = schemas
        .buffered(CONCURRENT_REQUESTS)
        .try_fold(Fields::empty(), merge)
        .await?;
    let mut columns = infer_columns_from_schema(&Schema::new(fields.clone()))?;
    for (column, field) in columns.iter_mut().zip(&fields) {
        if matches!(field.data_type(), DataType::Timestamp(_, None)) {
            column.column_type = ColumnType::TimestampNtz;
        }
    }

    let paths = files.iter().map(|(path, _)| path.as_str()).collect_vec();
    let partition_columns = infer_partition_columns(&paths);
    columns
        .retain(|data_column| Column::find_index(&partition_columns, &data_column.name).is_none());
    let names = partition_columns
        .iter()
        .map(|column| column.name.clone())
        .collect_vec();
    if definition.partitioned_by.is_empty() {
        definition.partitioned_by = names;
    } else if definition.partitioned_by.len() < names.len() {
        return plan_err!(
            "{directory} is partitioned by ({}): list them all in PARTITIONED BY",
            names.join(", ")
        );
    }
    definition.columns = [columns, partition_columns].concat();
    Ok(())
}

/// Returns a column for each `name=value` directory in the first of `paths`.
fn infer_partition_columns(paths: &[&str]) -> Vec<Column> {
    let directories = paths[0]
        .rsplit_once('/')
        .map_or("", |(directories, _)| directories);
    let infer_column = |(depth, (name, _)): (usize, (String, String))| {
        let directories = paths
            .iter()
            .filter_map(|path| path.split('/').nth(depth))
            .unique()
            .collect_vec();
        // A type qualifies only if every directory name round-trips through it, so `007` is not an
        // INT.
        let round_trips = |column: &Column| {
            directories.iter().all(|directory| {
                Partition::parse(std::slice::from_ref(column), directory)
                    .is_ok_and(|partition| partition.name.eq_ignore_ascii_case(directory))
            })
        };
        let types = [ColumnType::Int, ColumnType::BigInt, ColumnType::Date];
        let typed_column = types
            .into_iter()
            .map(|column_type| Column::new(&name, column_type))
            .find(round_trips);
        typed_column.unwrap_or_else(|| Column::new(&name, ColumnType::String))
    };
    directories
        .split('/')
        .map_while(split_directory_name)
        .enumerate()
        .map(infer_column)
        .collect()
}

/// Merges two field lists by case-insensitive name, widening types to represent the values of both.
fn merge_fields(first: &Fields, second: &Fields) -> Result<Fields> {
    if first == second {
        return Ok(first.clone());
    }
    let mut merged = first.to_vec();
    for field in second {
        let Some(index) = find_field(first, field.name())? else {
            merged.push(Arc::clone(field));
            continue;
        };
        merged[index] = merge_field(&merged[index], field)
            .map_err(|error| error.context(format!("column {}", field.name())))?;
    }
    Ok(merged.into())
}

fn merge_field(first: &Field, second: &Field) -> Result<FieldRef> {
    use DataType::*;
    let data_type = match (first.data_type(), second.data_type()) {
        (a, b) if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Struct(a), Struct(b)) => Struct(merge_fields(a, b)?),
        (Map(a, _), Map(b, _))
            if let (Struct(a_pair), Struct(b_pair)) = (a.data_type(), b.data_type()) =>
        {
            let pair = a_pair.iter().zip(b_pair).map(|(a, b)| merge_field(a, b));
            Map(
                Field::new_struct(a.name(), pair.collect::<Result<Fields>>()?, false).into(),
                false,
            )
        }
        (a, b) if let Some((a, b)) = get_list_element(a).zip(get_list_element(b)) => {
            List(merge_field(a, b)?)
        }
        (zoned @ Timestamp(_, Some(_)), Timestamp(..)) | (Timestamp(..), zoned @ Timestamp(..)) => {
            zoned.clone()
        }
        (a, b) => {
            let (a, b) = (ColumnType::from_arrow(a)?, ColumnType::from_arrow(b)?);
            let conflict_error = || {
                plan_datafusion_err!(
                    "the type is {b} in this file and {a} in a newer file. List the columns"
                )
            };
            find_common_type(&a, &b)
                .ok_or_else(conflict_error)?
                .data_type()
        }
    };
    Ok(Arc::new(first.clone().with_data_type(data_type)))
}

/// Returns the narrowest type for the values of `a` and `b`. If that is DOUBLE, the scan rejects
/// values that it would round.
fn find_common_type(a: &ColumnType, b: &ColumnType) -> Option<ColumnType> {
    use ColumnType::*;
    let count_digits = |numeric_type: &ColumnType| match *numeric_type {
        TinyInt => Some((3, 0)),
        SmallInt => Some((5, 0)),
        Int => Some((10, 0)),
        BigInt => Some((19, 0)),
        Decimal(precision, scale) => Some((i16::from(precision) - i16::from(scale), scale)),
        _ => None,
    };
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Float | Double, Float | Double) => Some(Double),
        (Float | Double, exact) | (exact, Float | Double) => count_digits(exact).map(|_| Double),
        (String, Binary) | (Binary, String) => Some(String),
        (Decimal(..), _) | (_, Decimal(..)) => {
            let ((a_digits, a_scale), (b_digits, b_scale)) =
                count_digits(a).zip(count_digits(b))?;
            let scale = a_scale.max(b_scale);
            Some(Decimal(
                (a_digits.max(b_digits) + i16::from(scale)).min(38) as u8,
                scale,
            ))
        }
        _ => Some(
            if count_digits(a)? > count_digits(b)? {
                a
            } else {
                b
            }
            .clone(),
        ),
    }
}

/// Reads the schema stored in `file`, which is in the store of `directory`. Returns `None` if
/// `format` stores none.
pub async fn read_file_schema(
    format: &FileFormatSpec,
    directory: &Directory,
    file: &ObjectMeta,
    runtime: &RuntimeEnv,
) -> Result<Option<FileSchema>> {
    let schema = format
        .read_schema(directory.get_store()?, file, runtime)
        .await;
    let get_path = || directory.with_path(file.location.clone());
    schema.map_err(|error| error.context(format!("cannot read {}", get_path())))
}
