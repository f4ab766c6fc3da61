//! Hive and Spark settings that affect query results, and their supported values.
//!
//! Any other value is rejected. Settings that only tune performance or only make a statement fail
//! in those engines are not listed.

use crate::common::time_zone::is_utc;

/// The values that a setting or table property may have.
#[derive(Clone, Copy)]
pub enum AllowedValues {
    /// One of these values, compared case-insensitively. An empty list means that the key is
    /// unsupported.
    Values(&'static [&'static str]),
    Utc,
    Any,
}

use AllowedValues::{Any, Utc, Values};

pub const FALSE: AllowedValues = Values(&["false"]);
pub const TRUE: AllowedValues = Values(&["true"]);
pub const NONE: AllowedValues = Values(&[]);

/// Spark's rebase modes in which a file without a calendar marker is read without rebasing, or is
/// rejected.
pub const NOT_LEGACY: AllowedValues = Values(&["corrected", "exception", "false"]);

/// Allowed values by lowercase key. A key that ends in a dot is a prefix. The first match applies.
pub type Restrictions = [(&'static str, AllowedValues)];

const SETTING_RESTRICTIONS: &Restrictions = &[
    ("hive.default.fileformat", Values(&["textfile"])),
    (
        "hive.default.fileformat.managed",
        Values(&["none", "textfile"]),
    ),
    ("hive.default.nulls.last", Values(&["true", "false"])),
    (
        "hive.exec.default.partition.name",
        Values(&["__hive_default_partition__"]),
    ),
    ("hive.groupby.orderby.position.alias", TRUE),
    ("hive.groupby.position.alias", TRUE),
    ("hive.int.timestamp.conversion.in.seconds", FALSE),
    ("hive.lazysimple.decode_binary_as_base64", TRUE),
    ("hive.mapred.supports.subdirectories", TRUE),
    ("hive.orderby.position.alias", TRUE),
    ("hive.parquet.date.proleptic.gregorian.default", TRUE),
    (
        "hive.support.quoted.identifiers",
        Values(&["column", "standard"]),
    ),
    ("hive.variable.substitute", TRUE),
    ("mapred.input.dir.recursive", TRUE),
    ("mapred.input.pathfilter.class", NONE),
    ("mapreduce.input.fileinputformat.input.dir.recursive", TRUE),
    ("mapreduce.input.linerecordreader.line.maxlength", NONE),
    ("mapreduce.input.pathfilter.class", NONE),
    ("orc.force.positional.evolution", FALSE),
    ("orc.proleptic.gregorian.default", FALSE),
    ("orc.schema.evolution.case.sensitive", FALSE),
    ("orc.skip.corrupt.data", FALSE),
    ("parquet.column.index.access", FALSE),
    ("parquet.crypto.", NONE),
    ("parquet.encryption.", NONE),
    ("spark.sql.ansi.enabled", FALSE),
    ("spark.sql.casesensitive", FALSE),
    ("spark.sql.charasvarchar", FALSE),
    ("spark.sql.decimaloperations.allowprecisionloss", TRUE),
    ("spark.sql.files.ignorecorruptfiles", FALSE),
    ("spark.sql.files.ignoremissingfiles", FALSE),
    ("spark.sql.function.concatbinaryasstring", FALSE),
    ("spark.sql.groupbyaliases", TRUE),
    ("spark.sql.groupbyordinal", TRUE),
    (
        "spark.sql.legacy.allowcreatingmanagedtableusingnonemptylocation",
        Any,
    ),
    ("spark.sql.legacy.allownonemptylocationinctas", Any),
    ("spark.sql.legacy.createhivetablebydefault", Any),
    ("spark.sql.legacy.", NOT_LEGACY),
    ("spark.sql.mapkeydeduppolicy", Values(&["exception"])),
    ("spark.sql.orderbyordinal", TRUE),
    ("spark.sql.parquet.binaryasstring", FALSE),
    ("spark.sql.parquet.datetimerebasemodeinread", NOT_LEGACY),
    ("spark.sql.parquet.fieldid.read.enabled", FALSE),
    ("spark.sql.parquet.int96astimestamp", TRUE),
    ("spark.sql.parquet.int96rebasemodeinread", NOT_LEGACY),
    ("spark.sql.parquet.int96timestampconversion", FALSE),
    ("spark.sql.parser.quotedregexcolumnnames", FALSE),
    ("spark.sql.readsidecharpadding", TRUE),
    ("spark.sql.sources.default", Values(&["parquet"])),
    (
        "spark.sql.sources.partitioncolumntypeinference.enabled",
        TRUE,
    ),
    (
        "spark.sql.sources.partitionoverwritemode",
        Values(&["static", "dynamic"]),
    ),
    ("spark.sql.storeassignmentpolicy", Values(&["ansi"])),
    ("spark.sql.timestamptype", Values(&["timestamp_ltz"])),
    ("spark.sql.variable.substitute", TRUE),
    ("textinputformat.record.delimiter", Values(&["\n", r"\n"])),
];

/// Returns the reason that `value` is not allowed for the lowercase setting `key`, if any.
pub fn find_setting_violation(key: &str, value: &str) -> Option<String> {
    // Spark strips these prefixes and forwards the settings to Hadoop and Hive.
    let unprefixed = key.strip_prefix("spark.hadoop.");
    let unprefixed = unprefixed.or(key
        .strip_prefix("spark.")
        .filter(|key| key.starts_with("hive.")));
    find_violation(SETTING_RESTRICTIONS, unprefixed.unwrap_or(key), value)
}

/// Returns an error message suffix if `restrictions` do not allow `value` for `key`.
pub fn find_violation(restrictions: &Restrictions, key: &str, value: &str) -> Option<String> {
    let key = key.to_lowercase();
    let matches_key =
        |pattern: &str| pattern == key || pattern.ends_with('.') && key.starts_with(pattern);
    let (_, allowed) = restrictions
        .iter()
        .find(|(pattern, _)| matches_key(pattern))?;
    let matches_value = |candidate: &&str| candidate.eq_ignore_ascii_case(value.trim_matches(' '));
    let expected = match *allowed {
        Any => return None,
        Utc if is_utc(value) => return None,
        Values(values) if values.iter().any(matches_value) => return None,
        Values([]) => return Some("changes rows in Hive or Spark, and is not supported".into()),
        Values(values) => values.join(" or ").escape_debug().to_string(),
        Utc => "UTC".into(),
    };
    Some(format!(
        "changes rows in Hive or Spark, and is supported only as {expected}"
    ))
}
