//! Partition values, partition directory names, and partition selection.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{
    DFSchema, Result, ScalarValue, exec_datafusion_err, exec_err, plan_datafusion_err, plan_err,
};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::{Column, ColumnType};
use crate::format::convert::convert_exactly;
use crate::format::text::make_formatter;
use crate::kernel::select::gather::to_selection_mask;

/// A `PARTITION` clause: each column name with its static value, or `None` for a dynamic partition
/// column.
pub type PartitionSpec = [(String, Option<ScalarValue>)];

/// The directory name value for NULL and for the empty string.
const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The file name limit of common file systems.
const MAX_DIRECTORY_NAME_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    /// The canonical relative path, such as `day=2024-01-31/hour=7`. Another engine's `hour=07` is
    /// the same partition. Empty for an unpartitioned table.
    pub name: String,
    pub values: Vec<ScalarValue>,
}

impl Partition {
    pub fn new(columns: &[Column], values: Vec<ScalarValue>) -> Result<Self> {
        let directory_names = columns
            .iter()
            .zip(&values)
            .map(|(column, value)| format_directory_name(column, value));
        Ok(Self {
            name: directory_names.collect::<Result<Vec<_>>>()?.join("/"),
            values,
        })
    }

    /// Parses the leading `column=value` segments of `path`, one for each of `columns`.
    pub fn parse(columns: &[Column], path: &str) -> Result<Self, String> {
        let mut directory_names = path.split('/');
        let values = columns.iter().map(
            |Column {
                 name, column_type, ..
             }| {
                let text = match directory_names.next().and_then(split_directory_name) {
                    Some((column, text)) if column.to_lowercase() == name.to_lowercase() => text,
                    _ => return Err(format!("it is not in a directory named {name}=<value>")),
                };
                let is_blank = matches!(column_type, ColumnType::Char(_))
                    && text.bytes().all(|byte| byte == b' ');
                let raw_value = Some(&text)
                    .filter(|text| *text != DEFAULT_PARTITION && !text.is_empty() && !is_blank);
                let raw_value: ArrayRef = Arc::new(StringViewArray::from_iter([raw_value]));
                let value = convert_exactly(&raw_value, &column_type.to_field(name, false));
                (value.and_then(|value| ScalarValue::try_from_array(&value, 0))).map_err(|_| {
                    format!("'{text}' is not a valid {column_type} value for column {name}")
                })
            },
        );
        Self::new(columns, values.try_collect()?).map_err(|error| error.message().into())
    }

    /// Fails if a segment of `name` exceeds [`MAX_DIRECTORY_NAME_BYTES`].
    pub fn check_name_length(&self) -> Result<()> {
        match self
            .name
            .split('/')
            .find(|directory_name| directory_name.len() > MAX_DIRECTORY_NAME_BYTES)
        {
            Some(directory_name) => exec_err!(
                "the partition directory name {directory_name:.60}... is over {MAX_DIRECTORY_NAME_BYTES} bytes long"
            ),
            None => Ok(()),
        }
    }
}

/// Splits `column=value` and percent-decodes both parts.
pub fn split_directory_name(directory_name: &str) -> Option<(String, String)> {
    let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let (column, value) = directory_name.split_once('=')?;
    Some((decode(column)?, decode(value)?))
}

fn format_directory_name(column: &Column, value: &ScalarValue) -> Result<String> {
    let (array, mut text) = (value.to_array()?, String::new());
    if array.is_valid(0) {
        make_formatter(&array)?(0, &mut text)?;
    }
    let text = if text.is_empty() {
        DEFAULT_PARTITION
    } else {
        &text
    };
    Ok(format!(
        "{}={}",
        escape_path_segment(&column.name),
        escape_path_segment(text)
    ))
}

/// Percent-encodes `text` as Hive does. Non-ASCII characters are not escaped.
fn escape_path_segment(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        if c.is_ascii_control() || r##""#%'*/:=?[\]^{"##.contains(c) {
            let _ = write!(escaped, "%{:02X}", c as u8);
        } else {
            escaped.push(c);
        }
        escaped
    })
}

/// Selects the partitions that have the given values in some of their columns.
#[derive(Clone, Debug, Default)]
pub struct PartitionSelector {
    /// The required value, if any, of each partition column. An empty vector selects all
    /// partitions.
    pub values: Vec<Option<ScalarValue>>,
}

impl PartitionSelector {
    pub fn new(table: &str, columns: &[Column], spec: &PartitionSpec) -> Result<Self> {
        let mut values = vec![None; columns.len()];
        if let Some(name) = spec
            .iter()
            .map(|(name, _)| name.to_lowercase())
            .duplicates()
            .next()
        {
            return plan_err!("PARTITION lists the column {name} more than once");
        }
        for (name, value) in spec {
            let index = Column::find_index(columns, name).ok_or_else(|| {
                plan_datafusion_err!("{name} is not a partition column of {table}")
            })?;
            values[index] = value
                .as_ref()
                .map(|value| normalize_value(value, &columns[index]))
                .transpose()?;
        }
        Ok(Self { values })
    }

    pub fn contains(&self, partition: &Partition) -> bool {
        let mut pairs = self.values.iter().zip(&partition.values);
        pairs.all(|(selected, value)| selected.as_ref().is_none_or(|selected| selected == value))
    }

    /// Returns the selected partition if every column has a value.
    pub fn to_single_partition(&self, columns: &[Column]) -> Result<Option<Partition>> {
        let values: Vec<_> = self.values.iter().flatten().cloned().collect();
        (values.len() == columns.len())
            .then(|| Partition::new(columns, values))
            .transpose()
    }
}

/// Converts `value` to the type of `column` by a round trip through its directory name.
fn normalize_value(value: &ScalarValue, column: &Column) -> Result<ScalarValue> {
    let partition = Partition::parse(
        std::slice::from_ref(column),
        &format_directory_name(column, value)?,
    );
    Ok(partition
        .map_err(|reason| exec_datafusion_err!("PARTITION: {reason}"))?
        .values
        .remove(0))
}

/// Whether `filter` can be evaluated from the values of the partition `columns` alone.
pub fn is_partition_filter(columns: &[Column], filter: &Expr) -> bool {
    let referenced = filter.column_refs();
    !referenced.is_empty()
        && !filter.is_volatile()
        && referenced
            .iter()
            .all(|referenced| columns.iter().any(|column| column.name == referenced.name))
        && matches!(
            filter.exists(|part| Ok(matches!(part, Expr::ScalarSubquery(_)))),
            Ok(false)
        )
}

/// Returns, for each of `partitions`, whether it satisfies all `filters`.
pub fn prune_partitions(
    session: &dyn Session,
    columns: &[Column],
    partitions: &[&Partition],
    filters: &[Expr],
) -> Result<Vec<bool>> {
    let filter = filters.iter().cloned().reduce(Expr::and);
    let Some(filter) = filter.filter(|_| !partitions.is_empty()) else {
        return Ok(vec![true; partitions.len()]);
    };
    let schema = Arc::new(Schema::new(
        columns.iter().map(Column::to_field).collect_vec(),
    ));
    let build_array = |column_index: usize| {
        ScalarValue::iter_to_array(partitions.iter().map(|p| p.values[column_index].clone()))
    };
    let batch = RecordBatch::try_new(
        Arc::clone(&schema),
        (0..columns.len()).map(build_array).try_collect()?,
    )?;
    let filter = session.create_physical_expr(filter, &DFSchema::try_from(schema)?)?;
    let mask = filter.evaluate(&batch)?.into_array(partitions.len())?;
    Ok(to_selection_mask(mask.as_boolean()).iter().collect())
}
