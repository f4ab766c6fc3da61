//! The `hive.*` and `mapjoin.*` settings, stored in DataFusion's [`ConfigOptions`].
//!
//! DataFusion's configuration macros ignore any suffix after a known key, and some Hive keys extend
//! others (`hive.optimize.bucketmapjoin.sortedmerge`), so values are stored as strings under their
//! full key.

pub mod restrictions;
pub mod secrets;

use std::any::Any;
use std::collections::BTreeMap;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{Result, config_err};
use serde::{Deserialize, Serialize};

use super::time_zone::parse_zone;

/// The rules by which HiveQL statements parse and evaluate expressions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// Spark's, with `spark.sql.ansi.enabled=false`.
    #[default]
    Hive,
    DataFusion,
}

impl Dialect {
    /// Returns the value of [`DIALECT_KEY`] that selects this dialect.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Hive => "hive",
            Self::DataFusion => "datafusion",
        }
    }
}

pub const DIALECT_KEY: &str = "mapjoin.dialect";

/// The keys that set the session time zone, in order of precedence.
pub const ZONE_KEYS: [&str; 2] = ["spark.sql.session.timezone", "hive.local.time.zone"];

/// Returns the id of the session time zone, if one was set.
pub fn get_session_zone_id(options: &ConfigOptions) -> Option<&str> {
    let zone_id = ZONE_KEYS.iter().find_map(|key| get_raw_value(options, key));
    zone_id.or(options.execution.time_zone.as_deref())
}

/// The effective settings, including defaults.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// Whether this crate's operators are used.
    pub enabled: bool,
    /// Whether a join with no hint may become a map join.
    pub auto_map_join: bool,
    /// Maximum file size, in bytes, of the build side of a map join with no hint.
    pub max_small_table_bytes: Option<u64>,
    /// Whether consecutive map joins on one probe stream are fused into one operator.
    pub fuse_map_joins: bool,
    /// Maximum total size, in bytes, of a fused operator's build sides.
    pub max_fused_bytes: Option<u64>,
    /// Whether bucket map joins are allowed.
    pub bucket_map_join: bool,
    /// Whether sort-merge-bucket joins are allowed.
    pub merge_join: bool,
    /// Whether a join with no hint may become a sort-merge-bucket join.
    pub auto_merge_join: bool,
    /// Whether `MAPJOIN` hints are ignored.
    pub ignore_hints: bool,
    /// Whether a query fails if a requested bucket map join is not possible.
    pub enforce_bucket_map_join: bool,
    /// Whether a query fails if a requested sort-merge-bucket join is not possible.
    pub enforce_merge_join: bool,
    /// Target input file size, in bytes, of one task on a cluster.
    pub bytes_per_task: Option<u64>,
    pub dialect: Dialect,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            auto_map_join: true,
            max_small_table_bytes: None,
            fuse_map_joins: true,
            max_fused_bytes: None,
            bucket_map_join: true,
            merge_join: true,
            auto_merge_join: true,
            ignore_hints: false,
            enforce_bucket_map_join: false,
            enforce_merge_join: false,
            bytes_per_task: None,
            dialect: Dialect::Hive,
        }
    }
}

impl Settings {
    /// Reads the settings of a session.
    pub fn from_config(options: &ConfigOptions) -> Self {
        let mut settings = Self::default();
        for definition in SETTING_DEFINITIONS {
            if let Some(value) = get_raw_value(options, definition.key) {
                // Values were validated when they were set.
                let _ = definition.apply_value(&mut settings, value);
            }
        }
        settings
    }
}

/// Accessor for the [`Settings`] field that a key sets.
enum SettingField {
    Flag(fn(&mut Settings) -> &mut bool),
    Bytes(fn(&mut Settings) -> &mut Option<u64>),
    Dialect,
    Unused,
}

struct SettingDefinition {
    key: &'static str,
    field: SettingField,
    description: &'static str,
}

const SETTING_DEFINITIONS: &[SettingDefinition] = &[
    SettingDefinition {
        key: "hive.auto.convert.join",
        field: SettingField::Flag(|settings| &mut settings.auto_map_join),
        description: "Allows a map join without a hint",
    },
    SettingDefinition {
        key: "hive.auto.convert.join.noconditionaltask",
        field: SettingField::Flag(|settings| &mut settings.fuse_map_joins),
        description: "Fuses map joins on one stream into one operator",
    },
    SettingDefinition {
        key: "hive.auto.convert.join.noconditionaltask.size",
        field: SettingField::Bytes(|settings| &mut settings.max_fused_bytes),
        description: "Maximum total bytes of a fused map join's build sides",
    },
    SettingDefinition {
        key: "hive.auto.convert.sortmerge.join",
        field: SettingField::Flag(|settings| &mut settings.auto_merge_join),
        description: "Allows a sort-merge-bucket join without a hint",
    },
    SettingDefinition {
        key: "hive.enforce.bucketmapjoin",
        field: SettingField::Flag(|settings| &mut settings.enforce_bucket_map_join),
        description: "Fails a query whose requested bucket map join is impossible",
    },
    SettingDefinition {
        key: "hive.enforce.sortmergebucketmapjoin",
        field: SettingField::Flag(|settings| &mut settings.enforce_merge_join),
        description: "Fails a query whose requested sort-merge-bucket join is impossible",
    },
    SettingDefinition {
        key: "hive.ignore.mapjoin.hint",
        field: SettingField::Flag(|settings| &mut settings.ignore_hints),
        description: "Ignores MAPJOIN hints",
    },
    SettingDefinition {
        key: "hive.input.format",
        field: SettingField::Unused,
        description: "Accepted, with no effect",
    },
    SettingDefinition {
        key: "hive.mapjoin.smalltable.filesize",
        field: SettingField::Bytes(|settings| &mut settings.max_small_table_bytes),
        description: "Maximum file bytes of an automatic map join's build side",
    },
    SettingDefinition {
        key: "hive.optimize.bucketmapjoin",
        field: SettingField::Flag(|settings| &mut settings.bucket_map_join),
        description: "Allows bucket map joins",
    },
    SettingDefinition {
        key: "hive.optimize.bucketmapjoin.sortedmerge",
        field: SettingField::Flag(|settings| &mut settings.merge_join),
        description: "Allows sort-merge-bucket joins",
    },
    SettingDefinition {
        key: DIALECT_KEY,
        field: SettingField::Dialect,
        description: "The rules for expressions in HiveQL statements: hive or datafusion",
    },
    SettingDefinition {
        key: "mapjoin.distributed.bytes_per_task",
        field: SettingField::Bytes(|settings| &mut settings.bytes_per_task),
        description: "Target file bytes per task on a cluster",
    },
    SettingDefinition {
        key: "mapjoin.enabled",
        field: SettingField::Flag(|settings| &mut settings.enabled),
        description: "If false, DataFusion's built-in joins are used",
    },
];

impl SettingDefinition {
    fn apply_value(&self, settings: &mut Settings, value: &str) -> Result<()> {
        let key = self.key;
        match self.field {
            SettingField::Flag(field) => match value.to_ascii_lowercase().parse() {
                Ok(flag) => *field(settings) = flag,
                Err(_) => {
                    return config_err!(
                        "invalid value '{value}' for {key}: expected true or false"
                    );
                }
            },
            SettingField::Bytes(field) => match value.parse::<i64>() {
                // A negative size is clamped to 0: as in Hive, no table is below the threshold.
                Ok(bytes) => *field(settings) = Some(bytes.max(0).unsigned_abs()),
                Err(_) => {
                    return config_err!(
                        "invalid value '{value}' for {key}: expected a number of bytes"
                    );
                }
            },
            SettingField::Dialect => {
                let is_named = |dialect: &Dialect| dialect.get_name().eq_ignore_ascii_case(value);
                match [Dialect::Hive, Dialect::DataFusion]
                    .into_iter()
                    .find(is_named)
                {
                    Some(dialect) => settings.dialect = dialect,
                    None => {
                        return config_err!(
                            "invalid value '{value}' for {key}: expected hive or datafusion"
                        );
                    }
                }
            }
            SettingField::Unused => {}
        }
        Ok(())
    }

    fn format_default(&self) -> Option<String> {
        match self.field {
            SettingField::Flag(field) => Some(field(&mut Settings::default()).to_string()),
            SettingField::Dialect => Some(Dialect::default().get_name().to_owned()),
            SettingField::Bytes(_) | SettingField::Unused => None,
        }
    }
}

/// Fails if the lowercase `key` is not a defined setting but is within edit distance 2 of one.
pub fn reject_near_miss(key: &str) -> Result<()> {
    let nearest = SETTING_DEFINITIONS
        .iter()
        .filter(|definition| definition.key.len().abs_diff(key.len()) <= 2)
        .map(|definition| (strsim::osa_distance(definition.key, key), definition.key))
        .min();
    match nearest {
        Some((1..=2, suggestion)) => {
            config_err!("unknown setting {key}; did you mean {suggestion}?")
        }
        _ => Ok(()),
    }
}

/// This crate's two prefixes, followed by the prefixes of other engines' settings that appear in
/// Hive and Spark scripts.
const PREFIXES: [&str; 15] = [
    "hive",
    "mapjoin",
    "mapred",
    "mapreduce",
    "spark",
    "tez",
    "avro",
    "dfs",
    "fs",
    "hadoop",
    "io",
    "orc",
    "parquet",
    "textinputformat",
    "yarn",
];

/// The values set under `PREFIXES[N]`, by full key. DataFusion requires a distinct type per prefix.
#[derive(Debug, Clone, Default)]
struct Namespace<const N: usize>(BTreeMap<String, String>);

impl<const N: usize> ConfigExtension for Namespace<N> {
    const PREFIX: &'static str = PREFIXES[N];
}

impl<const N: usize> ExtensionOptions for Namespace<N> {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let key = format!("{}.{}", Self::PREFIX, key.to_lowercase());
        reject_near_miss(&key)?;
        match SETTING_DEFINITIONS
            .iter()
            .find(|definition| definition.key == key)
        {
            Some(definition) => definition.apply_value(&mut Settings::default(), value)?,
            None if Self::PREFIX == "mapjoin" => return config_err!("unknown setting {key}"),
            None => {}
        }
        if ZONE_KEYS.contains(&key.as_str()) && parse_zone(value).is_err() {
            return config_err!("invalid value '{value}' for {key}: expected a time zone id");
        }
        if let Some(violation) = restrictions::find_setting_violation(&key, value) {
            return config_err!("the setting {key} {violation}");
        }
        self.0.insert(key, value.to_owned());
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let defined_entries = SETTING_DEFINITIONS
            .iter()
            .filter(|definition| get_prefix(definition.key) == Self::PREFIX)
            .map(|definition| ConfigEntry {
                key: definition.key.to_owned(),
                value: self
                    .0
                    .get(definition.key)
                    .cloned()
                    .or(definition.format_default()),
                description: definition.description,
            });
        let other_entries = (self.0.iter())
            .filter(|(key, _)| {
                SETTING_DEFINITIONS
                    .iter()
                    .all(|definition| definition.key != *key)
            })
            .map(|(key, value)| ConfigEntry {
                key: key.clone(),
                value: Some(secrets::redact_value(key, value).to_owned()),
                description: "A setting of Hive, Hadoop or Spark",
            });
        defined_entries.chain(other_entries).collect()
    }
}

/// Calls `$function::<N>($arguments)` for the namespace of every prefix.
macro_rules! for_each_namespace {
    ($function:ident($($argument:expr),*)) => {
        for_each_namespace!($function($($argument),*), 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14)
    };
    ($function:ident $arguments:tt, $($index:literal)*) => {
        $($function::<$index> $arguments;)*
    };
}

/// Registers a namespace in `options` for each of [`PREFIXES`]. Existing values are preserved.
pub fn register_namespaces(options: &mut ConfigOptions) {
    fn register_namespace<const N: usize>(options: &mut ConfigOptions) {
        let mut prefixes = options.extensions.iter().map(|(prefix, _)| prefix);
        if !prefixes.any(|prefix| prefix == PREFIXES[N]) {
            drop(prefixes);
            options.extensions.insert(Namespace::<N>::default());
        }
    }
    for_each_namespace!(register_namespace(options));
}

/// Resets `key` to its default. If `key` is `None`, resets every key under [`PREFIXES`].
pub fn reset_settings(options: &mut ConfigOptions, key: Option<&str>) {
    fn reset_namespace<const N: usize>(options: &mut ConfigOptions, key: Option<&str>) {
        if let Some(namespace) = options.extensions.get_mut::<Namespace<N>>() {
            namespace
                .0
                .retain(|stored_key, _| key.is_some_and(|key| key != stored_key));
        }
    }
    for_each_namespace!(reset_namespace(options, key));
}

/// Whether the lowercase `key` has a prefix that [`register_namespaces`] adds.
pub fn is_extension_key(key: &str) -> bool {
    key.contains('.') && PREFIXES.contains(&get_prefix(key))
}

fn get_prefix(key: &str) -> &str {
    key.split_once('.').map_or(key, |(prefix, _)| prefix)
}

/// Returns the value set for the lowercase `key`, without redacting secrets.
pub fn get_raw_value<'a>(options: &'a ConfigOptions, key: &str) -> Option<&'a str> {
    fn find_in_namespace<'a, const N: usize>(
        options: &'a ConfigOptions,
        key: &str,
        value: &mut Option<&'a str>,
    ) {
        if get_prefix(key) == PREFIXES[N] {
            let namespace = options.extensions.get::<Namespace<N>>();
            *value = namespace
                .and_then(|namespace| namespace.0.get(key))
                .map(String::as_str);
        }
    }
    let mut value = None;
    for_each_namespace!(find_in_namespace(options, key, &mut value));
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply_setting(key: &str, value: &str) -> Result<Settings> {
        let mut options = ConfigOptions::new();
        register_namespaces(&mut options);
        options.set(key, value)?;
        Ok(Settings::from_config(&options))
    }

    #[test]
    fn setting_a_key_does_not_change_its_prefix_key() {
        let expected = Settings {
            merge_join: false,
            ..Settings::default()
        };
        let actual = apply_setting("hive.optimize.bucketmapjoin.SortedMerge", "FALSE");
        assert_eq!(actual.unwrap(), expected);
    }

    #[test]
    fn near_misses_and_bad_values_are_errors() {
        for (key, value, message) in [
            ("hive.auto.covert.jion", "true", "hive.auto.convert.join?"),
            ("hive.auto.convert.join", "yes", "true or false"),
            ("hive.mapjoin.smalltable.filesize", "big", "number of bytes"),
            ("mapjoin.turbo", "true", "unknown setting mapjoin.turbo"),
        ] {
            let error = apply_setting(key, value).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn other_engine_keys_are_accepted_and_ignored() {
        for key in ["hive.enforce.bucketing", "mapreduce.job.reduces", "tez.a"] {
            assert_eq!(apply_setting(key, "false").unwrap(), Settings::default());
        }
    }
}
