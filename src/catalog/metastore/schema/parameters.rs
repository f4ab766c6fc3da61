//! The parameters of tables and partitions that Hive, Spark and this crate reserve.

use datafusion::common::{Result, plan_datafusion_err};
use itertools::Itertools;

use crate::catalog::metastore::rpc::Parameters;

pub const COMMENT: &str = "comment";
pub const EXTERNAL: &str = "EXTERNAL";
pub const SPARK_PREFIX: &str = "spark.sql.";
pub const SPARK_PROVIDER: &str = "spark.sql.sources.provider";
pub const SPARK_SCHEMA: &str = "spark.sql.sources.schema";
pub const SPARK_BUCKET_COUNT: &str = "spark.sql.sources.schema.numBuckets";

/// It is `catalog` if a data source table's partitions are in the metastore.
pub const SPARK_PARTITION_PROVIDER: &str = "spark.sql.partitionProvider";

/// The SerDe property with the location of a data source table.
pub const SPARK_PATH: &str = "path";

/// Set until `CREATE TABLE ... AS` has added all partitions.
pub const INCOMPLETE_CREATE: &str = "mapjoin.incomplete.create";

/// The length of the longest value that every metastore schema can store.
const MAX_VALUE_LENGTH: usize = 4000;

const STATISTICS_KEYS: [&str; 6] = [
    "COLUMN_STATS_ACCURATE",
    "numFiles",
    "numFilesErasureCoded",
    "numRows",
    "rawDataSize",
    "totalSize",
];

fn is_statistic(key: &str) -> bool {
    STATISTICS_KEYS.contains(&key)
        || key.starts_with("spark.sql.statistics.")
        || key.starts_with("impala_intermediate_stats")
}

/// Returns `parameters` without statistics, or `None` if it has none.
pub fn remove_statistics(mut parameters: Parameters) -> Option<Parameters> {
    let removed_count = parameters
        .extract_if(.., |key, _| is_statistic(key))
        .count();
    (removed_count > 0).then_some(parameters)
}

/// Whether an engine maintains the parameter `key`, so that it is not one of `TBLPROPERTIES`.
pub fn is_reserved(key: &str) -> bool {
    is_statistic(key)
        || key.starts_with(SPARK_PREFIX)
        || key.eq_ignore_ascii_case(EXTERNAL)
        || [COMMENT, INCOMPLETE_CREATE, "transient_lastDdlTime"].contains(&key)
}

pub fn get_required<'a>(parameters: &'a Parameters, key: &str) -> Result<&'a str> {
    let value = parameters.get(key).map(String::as_str);
    value.ok_or_else(|| plan_datafusion_err!("the parameter {key} is missing"))
}

pub fn get_count(parameters: &Parameters, key: &str) -> Result<u32> {
    let text = parameters.get(key).map_or("0", String::as_str);
    text.parse()
        .map_err(|_| plan_datafusion_err!("the parameter {key} must be a count, not '{text}'"))
}

/// A list that Spark stores as a count and one numbered parameter per element.
pub struct ListKeys {
    pub count_key: &'static str,
    pub element_prefix: &'static str,
}

pub const SPARK_SCHEMA_PARTS: ListKeys = ListKeys {
    count_key: "spark.sql.sources.schema.numParts",
    element_prefix: "spark.sql.sources.schema.part.",
};

pub const SPARK_PARTITION_COLUMNS: ListKeys = ListKeys {
    count_key: "spark.sql.sources.schema.numPartCols",
    element_prefix: "spark.sql.sources.schema.partCol.",
};

pub const SPARK_BUCKET_COLUMNS: ListKeys = ListKeys {
    count_key: "spark.sql.sources.schema.numBucketCols",
    element_prefix: "spark.sql.sources.schema.bucketCol.",
};

pub const SPARK_SORT_COLUMNS: ListKeys = ListKeys {
    count_key: "spark.sql.sources.schema.numSortCols",
    element_prefix: "spark.sql.sources.schema.sortCol.",
};

impl ListKeys {
    pub fn get_list(&self, parameters: &Parameters) -> Result<Vec<String>> {
        let get_element = |index| {
            get_required(parameters, &format!("{}{index}", self.element_prefix)).map(String::from)
        };
        (0..get_count(parameters, self.count_key)?)
            .map(get_element)
            .collect()
    }

    pub fn set_list(&self, parameters: &mut Parameters, elements: Vec<String>) {
        if !elements.is_empty() {
            parameters.insert(self.count_key.into(), elements.len().to_string());
        }
        for (index, element) in elements.into_iter().enumerate() {
            parameters.insert(format!("{}{index}", self.element_prefix), element);
        }
    }
}

/// Returns Spark's JSON schema, which is split into parts if it is long.
pub fn get_spark_schema(parameters: &Parameters) -> Result<Option<String>> {
    Ok(match parameters.get(SPARK_SCHEMA) {
        Some(schema) => Some(schema.clone()),
        None => Some(SPARK_SCHEMA_PARTS.get_list(parameters)?.concat())
            .filter(|schema| !schema.is_empty()),
    })
}

/// Stores `schema` in parts, which is the form that every version of Spark reads.
pub fn set_spark_schema(parameters: &mut Parameters, schema: &str) {
    // A character has at most four bytes.
    let chunks = schema.chars().chunks(MAX_VALUE_LENGTH / 4);
    SPARK_SCHEMA_PARTS.set_list(
        parameters,
        chunks.into_iter().map(String::from_iter).collect(),
    );
}
