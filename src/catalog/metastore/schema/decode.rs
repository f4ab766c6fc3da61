//! Builds the definition of a table, and the format of each partition, from their records.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

use super::hive_type::{decode_column, format_type};
use super::parameters::{
    COMMENT, INCOMPLETE_CREATE, SPARK_BUCKET_COLUMNS, SPARK_BUCKET_COUNT, SPARK_PARTITION_COLUMNS,
    SPARK_PARTITION_PROVIDER, SPARK_PATH, SPARK_PROVIDER, SPARK_SORT_COLUMNS, get_count,
    get_spark_schema, is_reserved,
};
use super::spark_schema::parse_schema;
use crate::bucket::BucketHash;
use crate::catalog::metastore::rpc::{Parameters, StorageRecord, TableKind, TableRecord};
use crate::table::definition::{Buckets, Column, SortKey, TableDefinition};

/// What a table's record says about its rows.
#[derive(Debug)]
pub struct DecodedTable {
    /// It is validated, and has a location only if the table is external.
    pub definition: TableDefinition,
    pub location: String,
    pub storage: StorageRecord,
    /// The table's own properties, which also apply to a partition with another SerDe.
    table_properties: Parameters,
    /// Whether the partitions are in the metastore. Otherwise they are the directories.
    pub has_registered_partitions: bool,
}

/// Fails if the table's files are governed by transactions or by a storage handler.
pub fn check_no_external_owner(parameters: &Parameters) -> Result<()> {
    for (key, value) in parameters {
        match key.to_lowercase().as_str() {
            "storage_handler" => return plan_err!("the storage handler {value} is not supported"),
            "transactional" if value.eq_ignore_ascii_case("true") => {
                return plan_err!("transactional (ACID) tables are not supported");
            }
            _ => {}
        }
    }
    Ok(())
}

impl DecodedTable {
    pub fn new(record: &TableRecord) -> Result<Self> {
        let parameters = record.get_parameters();
        check_no_external_owner(&parameters)?;
        if parameters.contains_key(INCOMPLETE_CREATE) {
            return plan_err!(
                "its CREATE TABLE ... AS has not completed. Run that statement again, or drop the table"
            );
        }
        let mut storage = record.get_storage();
        let provider = parameters
            .get(SPARK_PROVIDER)
            .filter(|name| !name.eq_ignore_ascii_case("hive"));
        let mut table_properties = parameters.clone();
        table_properties.retain(|key, _| !is_reserved(key));
        if provider.is_some() {
            // Spark takes a data source's options, which are single words, only from the SerDe.
            table_properties.retain(|key, _| key.contains(['.', '_']) || key == "immutable");
            let options = &mut storage.description.serde_properties;
            let path = options
                .extract_if(.., |key, _| key.eq_ignore_ascii_case(SPARK_PATH))
                .last();
            storage.location = path.map(|(_, path)| path).or(storage.location);
            storage.description.provider = provider.cloned();
        }
        let mut properties = table_properties.clone();
        let mut definition =
            TableDefinition::new(storage.description.clone().into_format(&mut properties)?);
        definition.properties = properties;
        definition.comment = parameters.get(COMMENT).cloned();
        definition.columns = decode_columns(record, &parameters, provider.is_some())?;
        match provider {
            Some(_) => set_spark_layout(&mut definition, &parameters)?,
            None => set_hive_layout(&mut definition, record, &storage)?,
        }
        let location = storage
            .location
            .clone()
            .ok_or_else(|| plan_datafusion_err!("it has no location"))?;
        let mut definition = validate_for_reading(definition, &location)?;
        if record.get_kind() != TableKind::External {
            definition.location = None;
        }
        Ok(Self {
            definition,
            location,
            table_properties,
            has_registered_partitions: provider.is_none()
                || parameters
                    .get(SPARK_PARTITION_PROVIDER)
                    .is_some_and(|name| name == "catalog"),
            storage,
        })
    }

    /// Whether both have the same columns, files and layout. Comments and most properties may differ.
    pub fn is_compatible(&self, other: &Self) -> bool {
        let (a, b) = (&self.definition, &other.definition);
        self.storage == other.storage
            && self.has_registered_partitions == other.has_registered_partitions
            && itertools::equal(
                a.columns.iter().map(Column::to_field),
                b.columns.iter().map(Column::to_field),
            )
            && (&a.partitioned_by, &a.buckets, &a.sorted_by)
                == (&b.partitioned_by, &b.buckets, &b.sorted_by)
            && a.to_format_spec().ok() == b.to_format_spec().ok()
            && a.get_declared_hash().ok() == b.get_declared_hash().ok()
    }

    /// Whether a partition with `storage` has the table's SerDe, so that it has the table's format.
    /// Spark ignores the SerDe of a data source table's partition.
    pub fn has_table_serde(&self, storage: &StorageRecord) -> bool {
        self.definition.is_spark_table() || storage.description == self.storage.description
    }

    /// Returns the table's definition with the format of a partition with `storage`.
    pub fn get_partition_definition(&self, storage: &StorageRecord) -> Result<TableDefinition> {
        let mut definition = self.definition.clone();
        if self.has_table_serde(storage) {
            return Ok(definition);
        }
        definition.properties.clone_from(&self.table_properties);
        // As in Hive and Spark, a SerDe property that the partition lacks is the table's.
        let mut description = storage.description.clone();
        for (key, value) in self.storage.description.serde_properties.clone() {
            description.serde_properties.entry(key).or_insert(value);
        }
        definition.format = description.into_format(&mut definition.properties)?;
        validate_for_reading(definition, &self.location)
    }

    /// Whether a partition with `storage` is bucketed like the table. `ALTER TABLE ... CLUSTERED BY`
    /// does not change existing partitions.
    pub fn has_table_buckets(&self, storage: &StorageRecord) -> bool {
        self.definition.is_spark_table()
            || self.definition.buckets.is_none()
            || (storage.bucket_count, &storage.bucket_columns)
                == (self.storage.bucket_count, &self.storage.bucket_columns)
    }
}

/// With a location, a table may have types that its format can only read.
fn validate_for_reading(definition: TableDefinition, location: &str) -> Result<TableDefinition> {
    definition.check_supported_properties()?;
    definition.with_location(location).into_validated()
}

/// Returns Spark's columns, unless Hive has changed the table since Spark stored them.
pub fn decode_columns(
    record: &TableRecord,
    parameters: &Parameters,
    is_data_source: bool,
) -> Result<Vec<Column>> {
    let data_fields = record.get_columns();
    let is_placeholder = data_fields.is_empty()
        || matches!(&data_fields[..], [field] if field.name == "col" && field.type_name == "array<string>");
    let fields = [data_fields, record.get_partition_keys()].concat();
    let Some(schema) = get_spark_schema(parameters)? else {
        return match is_data_source && is_placeholder {
            true => plan_err!("its columns are not in the metastore"),
            false => fields.iter().map(decode_column).collect(),
        };
    };
    let spark_columns = parse_schema(&schema)?;
    if is_data_source || is_placeholder {
        return Ok(spark_columns);
    }
    let hive_columns: Vec<_> = fields.iter().map(decode_column).try_collect()?;
    let to_signature = |column: &Column| {
        format!("{} {}", column.name, format_type(&column.column_type)).to_lowercase()
    };
    let is_current = itertools::equal(
        spark_columns.iter().map(to_signature),
        hive_columns.iter().map(to_signature),
    );
    Ok(if is_current {
        spark_columns
    } else {
        hive_columns
    })
}

fn set_spark_layout(definition: &mut TableDefinition, parameters: &Parameters) -> Result<()> {
    definition.partitioned_by = SPARK_PARTITION_COLUMNS.get_list(parameters)?;
    let count = get_count(parameters, SPARK_BUCKET_COUNT)?;
    if count > 0 {
        let columns = SPARK_BUCKET_COLUMNS.get_list(parameters)?;
        definition.buckets = Some(Buckets { columns, count });
        let sort_columns = SPARK_SORT_COLUMNS.get_list(parameters)?;
        definition.sorted_by = sort_columns
            .iter()
            .map(|name| SortKey::from(name.as_str()))
            .collect();
    }
    Ok(())
}

fn set_hive_layout(
    definition: &mut TableDefinition,
    record: &TableRecord,
    storage: &StorageRecord,
) -> Result<()> {
    let keys = record.get_partition_keys().into_iter();
    definition.partitioned_by = keys.map(|key| key.name).collect();
    if storage.bucket_count > 0 && !storage.bucket_columns.is_empty() {
        definition.buckets = Some(Buckets {
            columns: storage.bucket_columns.clone(),
            count: storage.bucket_count,
        });
        definition.sorted_by.clone_from(&storage.sort_keys);
        // Hive 3 introduced the parameter together with version 2.
        if definition.get_declared_hash()?.is_none() {
            definition.set_bucketing_version(BucketHash::HiveV1);
        }
    }
    Ok(())
}
