//! Extracts the object store locations and options that a statement references.

use std::collections::BTreeMap;

use datafusion::common::config::ConfigOptions;
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::sqlparser::ast::Value;

use super::parse::Command;
use crate::common::config::get_raw_value;

/// A location that a statement references, with the options for its object store.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StoreAccess {
    /// A path or URL.
    pub location: String,
    /// The `aws.*` and `gcp.*` options. They are never written to the warehouse.
    pub options: BTreeMap<String, String>,
}

pub(super) fn is_store_option(key: &str) -> bool {
    let prefix = key.split_once('.').map_or("", |(prefix, _)| prefix);
    prefix.eq_ignore_ascii_case("aws") || prefix.eq_ignore_ascii_case("gcp")
}

/// Maps Hadoop S3A settings to the equivalent datafusion-cli options.
const S3A_OPTIONS: [(&str, &str); 5] = [
    ("fs.s3a.access.key", "aws.access_key_id"),
    ("fs.s3a.secret.key", "aws.secret_access_key"),
    ("fs.s3a.session.token", "aws.session_token"),
    ("fs.s3a.endpoint", "aws.endpoint"),
    ("fs.s3a.endpoint.region", "aws.region"),
];

/// Adds `aws.*` options derived from the `fs.s3a.*` properties in `options`, falling back to the
/// session settings in `config`.
fn add_s3a_options(options: &mut BTreeMap<String, String>, config: &ConfigOptions) {
    for (key, option) in S3A_OPTIONS {
        let get_session_setting =
            || get_raw_value(config, key).or(get_raw_value(config, &format!("spark.hadoop.{key}")));
        let Some(mut value) = options
            .get(key)
            .cloned()
            .or_else(|| get_session_setting().map(String::from))
        else {
            continue;
        };
        if option == "aws.endpoint" {
            if !value.contains("://") {
                value.insert_str(0, "https://");
            }
            options
                .entry("aws.allow_http".into())
                .or_insert(value.starts_with("http:").to_string());
        }
        options.entry(option.into()).or_insert(value);
    }
}

pub(super) fn collect_store_accesses(
    command: &Command,
    config: &ConfigOptions,
) -> Vec<StoreAccess> {
    let (locations, mut options): (&[String], BTreeMap<_, _>) = match command {
        Command::MultiInsert(branches) => {
            return branches
                .iter()
                .flat_map(|branch| collect_store_accesses(branch, config))
                .collect();
        }
        Command::CreateTable(create)
        | Command::CreateExternalParquet(create, _)
        | Command::InsertDirectory(create) => {
            let table = &create.definition;
            (table.location.as_slice(), table.properties.clone())
        }
        Command::Sql(sql) => match sql.as_ref() {
            Sql::CreateExternalTable(create) => (&create.locations, to_string_map(&create.options)),
            Sql::CopyTo(copy) => (
                std::slice::from_ref(&copy.target),
                to_string_map(&copy.options),
            ),
            _ => return Vec::new(),
        },
        _ => return Vec::new(),
    };
    if locations.iter().any(|location| {
        ["s3:", "s3a:", "s3n:"]
            .iter()
            .any(|scheme| location.starts_with(scheme))
    }) {
        add_s3a_options(&mut options, config);
    }
    options.retain(|key, _| is_store_option(key));
    let to_store_access = |location: &String| StoreAccess {
        location: location.clone(),
        options: options.clone(),
    };
    locations.iter().map(to_store_access).collect()
}

fn to_string_map(options: &[(String, Value)]) -> BTreeMap<String, String> {
    let to_text = |value: &Value| value.clone().into_string().unwrap_or(value.to_string());
    let pairs = options
        .iter()
        .map(|(key, value)| (key.to_lowercase(), to_text(value)));
    pairs.collect()
}
