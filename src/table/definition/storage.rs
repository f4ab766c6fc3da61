//! Converts between a [`Format`] and the way that `CREATE TABLE` and a metastore describe it.

use std::collections::BTreeMap;
use std::mem::discriminant;

use datafusion::common::{Result, plan_err};

use super::Format;

/// The SerDe properties that the fields of [`Format::Text`] represent, or that have one valid value.
const TEXT_PROPERTIES: [&str; 5] = [
    "escape.delim",
    "field.delim",
    "line.delim",
    "serialization.format",
    "serialization.null.format",
];

const TEXT_INPUT_FORMAT: &str = "org.apache.hadoop.mapred.TextInputFormat";
const TEXT_OUTPUT_FORMAT: &str = "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat";

/// The names of one of Hive's formats.
struct HiveFormat {
    format: Format,
    /// The names that may follow `STORED AS`.
    names: &'static [&'static str],
    serde: &'static str,
    input_format: &'static str,
    output_format: &'static str,
}

/// The first entry is the default. An input format alone selects the first entry that has it.
static HIVE_FORMATS: [HiveFormat; 5] = [
    HiveFormat {
        format: Format::Text {
            delimiter: '\x01',
            escape: None,
            null: String::new(),
        },
        names: &["textfile"],
        serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
        input_format: TEXT_INPUT_FORMAT,
        output_format: TEXT_OUTPUT_FORMAT,
    },
    HiveFormat {
        format: Format::HiveParquet,
        names: &["parquet", "parquetfile"],
        serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
        input_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
        output_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    },
    HiveFormat {
        format: Format::HiveOrc,
        names: &["orc", "orcfile"],
        serde: "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
        input_format: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
        output_format: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    },
    HiveFormat {
        format: Format::HiveCsv,
        names: &[],
        serde: "org.apache.hadoop.hive.serde2.OpenCSVSerde",
        input_format: TEXT_INPUT_FORMAT,
        output_format: TEXT_OUTPUT_FORMAT,
    },
    HiveFormat {
        format: Format::HiveJson,
        names: &["jsonfile"],
        serde: "org.apache.hive.hcatalog.data.JsonSerDe",
        input_format: TEXT_INPUT_FORMAT,
        output_format: TEXT_OUTPUT_FORMAT,
    },
];

/// Spark's data sources, each with the Hive format whose classes Spark records for it.
static SPARK_PROVIDERS: [(&str, Format, Option<Format>); 5] = [
    ("parquet", Format::SparkParquet, Some(Format::HiveParquet)),
    ("orc", Format::SparkOrc, Some(Format::HiveOrc)),
    ("csv", Format::SparkCsv, None),
    ("json", Format::SparkJson, None),
    ("text", Format::SparkText, None),
];

/// How the files of a table or a partition are stored, in the terms of Hive and Spark.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageDescription {
    /// Spark's data source: `USING`, or `spark.sql.sources.provider`. Unless it is `hive`, the
    /// classes are placeholders and are ignored.
    pub provider: Option<String>,
    /// The SerDe class.
    pub serde: Option<String>,
    /// The input format class.
    pub input_format: Option<String>,
    /// The output format class. It does not affect reading.
    pub output_format: Option<String>,
    /// The SerDe properties, or the options of the data source.
    pub serde_properties: BTreeMap<String, String>,
}

impl StorageDescription {
    /// Applies `STORED AS name`. As in Hive, an explicit SerDe takes precedence.
    pub fn set_stored_as(&mut self, name: &str) -> Result<()> {
        let lowercase_name = name.to_lowercase();
        let mut formats = HIVE_FORMATS.iter();
        let Some(hive) = formats.find(|hive| hive.names.contains(&lowercase_name.as_str())) else {
            return reject_format(name);
        };
        self.set_missing_classes(hive);
        Ok(())
    }

    fn set_missing_classes(&mut self, hive: &HiveFormat) {
        self.serde.get_or_insert_with(|| hive.serde.into());
        self.input_format
            .get_or_insert_with(|| hive.input_format.into());
        self.output_format
            .get_or_insert_with(|| hive.output_format.into());
    }

    /// Returns the format, and adds the SerDe properties that it does not represent to the table's
    /// `properties`. Fails on an unsupported class or provider, and names it.
    pub fn into_format(self, properties: &mut BTreeMap<String, String>) -> Result<Format> {
        let format = match self.provider.as_deref() {
            Some(provider) if !provider.eq_ignore_ascii_case("hive") => find_provider(provider)?,
            _ => match &self.find_hive_format()?.format {
                Format::Text { .. } => self.build_text_format(properties)?,
                format => format.clone(),
            },
        };
        // A table property takes precedence in Hive, and an option in Spark.
        for (key, value) in self.serde_properties {
            if !TEXT_PROPERTIES.contains(&key.as_str()) {
                if format.get_provider().is_some() {
                    properties.retain(|name, _| !name.eq_ignore_ascii_case(&key));
                }
                properties.entry(key).or_insert(value);
            }
        }
        Ok(format)
    }

    fn find_hive_format(&self) -> Result<&'static HiveFormat> {
        let find_class = |class: &Option<String>, get_class: fn(&HiveFormat) -> &str| {
            let Some(class) = class.as_deref() else {
                return Ok(None);
            };
            let is_match = |hive: &&HiveFormat| {
                get_simple_name(get_class(hive)).eq_ignore_ascii_case(get_simple_name(class))
            };
            (HIVE_FORMATS.iter().find(is_match))
                .map_or_else(|| reject_format(class), |hive| Ok(Some(hive)))
        };
        let by_input_format = find_class(&self.input_format, |hive| hive.input_format)?;
        let by_serde = find_class(&self.serde, |hive| hive.serde)?;
        match (by_serde, by_input_format) {
            (Some(a), Some(b)) if a.input_format != b.input_format => plan_err!(
                "the table is declared both with the SerDe {} and with the input format {}",
                get_simple_name(a.serde),
                get_simple_name(b.input_format)
            ),
            _ => Ok(by_serde.or(by_input_format).unwrap_or(&HIVE_FORMATS[0])),
        }
    }

    fn build_text_format(&self, properties: &BTreeMap<String, String>) -> Result<Format> {
        // Hive's SerDe reads table properties as well as SerDe properties.
        let get_property = |key| properties.get(key).or(self.serde_properties.get(key));
        let get_char_property = |key| get_property(key).and_then(|text| parse_delimiter(text));
        if get_property("line.delim")
            .is_some_and(|line_delimiter| !matches!(line_delimiter.as_str(), "\n" | "\r\n" | "10"))
        {
            return plan_err!("LINES TERMINATED BY supports only '\\n', as in Hive");
        }
        Ok(Format::Text {
            delimiter: get_char_property("field.delim")
                .or(get_char_property("serialization.format"))
                .unwrap_or('\x01'),
            escape: get_property("escape.delim").map(|text| parse_delimiter(text).unwrap_or('\\')),
            null: get_property("serialization.null.format")
                .map_or(r"\N", |null| null)
                .to_owned(),
        })
    }
}

impl Format {
    /// Returns the name that follows `USING`, or `None` for one of Hive's formats.
    pub(crate) fn get_provider(&self) -> Option<&'static str> {
        let mut providers = SPARK_PROVIDERS.iter();
        providers.find_map(|(name, format, _)| (format == self).then_some(*name))
    }

    /// Returns the description from which [`StorageDescription::into_format`] restores this format.
    /// A data source that Hive cannot read has no classes.
    pub(crate) fn to_storage_description(&self) -> StorageDescription {
        let spark = SPARK_PROVIDERS.iter().find(|(_, format, _)| format == self);
        let mut description = StorageDescription {
            provider: spark.map(|(name, ..)| name.to_string()),
            ..StorageDescription::default()
        };
        let hive_format = spark.map_or(Some(self), |(.., hive_format)| hive_format.as_ref());
        let is_match =
            |hive: &&HiveFormat| hive_format.map(discriminant) == Some(discriminant(&hive.format));
        if let Some(hive) = HIVE_FORMATS.iter().find(is_match) {
            description.set_missing_classes(hive);
        }
        if let Self::Text {
            delimiter,
            escape,
            null,
        } = self
        {
            let properties = [
                ("field.delim", Some(format_delimiter(*delimiter))),
                ("escape.delim", escape.map(format_delimiter)),
                ("serialization.null.format", Some(null.clone())),
            ];
            let properties = properties.into_iter();
            (description.serde_properties)
                .extend(properties.filter_map(|(key, value)| Some((key.into(), value?))));
        }
        description
    }
}

/// Finds a data source by its short name or its class.
fn find_provider(provider: &str) -> Result<Format> {
    let lowercase_provider = provider.to_lowercase();
    let name = match lowercase_provider.strip_prefix("org.apache.spark.sql.") {
        Some(class) => get_simple_name(class).trim_end_matches("fileformat"),
        None if lowercase_provider == "com.databricks.spark.csv" => "csv",
        None => &lowercase_provider,
    };
    let mut providers = SPARK_PROVIDERS.iter();
    match providers.find(|(short_name, ..)| *short_name == name) {
        Some((_, format, _)) => Ok(format.clone()),
        None => reject_format(provider),
    }
}

fn get_simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// As in Hive, parses numeric `text` as a signed byte value, and otherwise returns its first
/// character.
pub(super) fn parse_delimiter(text: &str) -> Option<char> {
    let byte = text.parse::<i8>().ok().map(i8::cast_unsigned);
    byte.map(char::from).or(text.chars().next())
}

/// The inverse of [`parse_delimiter`]. A digit would be parsed as a byte value, so it is written as
/// its own byte value.
pub fn format_delimiter(delimiter: char) -> String {
    match delimiter.is_ascii_digit() {
        true => u32::from(delimiter).to_string(),
        false => delimiter.to_string(),
    }
}

fn reject_format<T>(format: &str) -> Result<T> {
    plan_err!(
        "the format {format} is not supported: use USING parquet, orc, csv, json or text, STORED AS \
         PARQUET, ORC, TEXTFILE or JSONFILE, or the SerDe OpenCSVSerde or JsonSerDe"
    )
}
