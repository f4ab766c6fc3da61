//! The flags that open a Hive metastore.

use clap::builder::NonEmptyStringValueParser;
use datafusion_mapjoin::MetastoreOptions;

#[derive(Debug, clap::Args)]
pub struct MetastoreArgs {
    /// Read and write the tables of this Hive metastore, such as thrift://host:9083
    #[arg(long = "metastore", value_name = "URI", value_parser = NonEmptyStringValueParser::new())]
    pub uri: Option<String>,

    /// Access the metastore's locations that start with PREFIX in TARGET, such as
    /// hdfs://namenode:8020=/mnt/hdfs
    #[arg(long, value_name = "PREFIX=TARGET", requires = "uri", value_parser = parse_mapping)]
    map_location: Vec<(String, String)>,
}

impl MetastoreArgs {
    pub fn to_options(&self) -> Option<MetastoreOptions> {
        let options = MetastoreOptions::new(self.uri.as_ref()?);
        let mappings = self.map_location.iter();
        Some(mappings.fold(options, |options, (prefix, target)| {
            options.with_location_mapping(prefix, target)
        }))
    }
}

fn parse_mapping(text: &str) -> Result<(String, String), &'static str> {
    let (prefix, target) = text.split_once('=').ok_or("expected PREFIX=TARGET")?;
    Ok((prefix.to_owned(), target.to_owned()))
}
