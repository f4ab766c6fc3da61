//! The command line: datafusion-cli's flags, and Hive's.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreMode;
use datafusion_cli::pool_type::PoolType;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;

use crate::hive_flags::translate_hive_flags;

const EXAMPLES: &str = "\
Examples:
  Open the prompt:
    mapjoin

  Join two files:
    mapjoin -c \"SELECT count(*) FROM 'sales.parquet' s JOIN 'stores.csv' t ON s.store = t.id\"

  Declare a directory that Spark bucketed. The table persists in ./warehouse:
    mapjoin -c \"CREATE TABLE orders USING parquet CLUSTERED BY (customer_id)
                SORTED BY (customer_id) INTO 8 BUCKETS LOCATION '/data/orders'\"

  Run a Hive script that uses ${hivevar:day}, with a 2 GiB memory limit:
    mapjoin -m 2g --warehouse /data/warehouse --hivevar day=2024-03-01 -f report.sql";

/// A SQL shell with Hive's map, bucket map and sort-merge-bucket joins, on Apache DataFusion.
#[derive(Debug, Parser)]
#[command(name = "mapjoin", version, after_help = EXAMPLES)]
pub struct Args {
    /// Run these statements, then exit. Stops at the first failure
    #[arg(short, visible_short_alias = 'e', long, num_args = 1..)]
    #[arg(value_name = "SQL", value_parser = NonEmptyStringValueParser::new())]
    pub command: Vec<String>,

    /// Run these scripts, before any --command, then exit
    #[arg(short, long, num_args = 1..)]
    pub file: Vec<PathBuf>,

    /// Run this script first, printing only its results. May be repeated
    #[arg(short, long, value_name = "FILE")]
    pub init: Vec<PathBuf>,

    /// Start in this database
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub database: Option<String>,

    /// Run these scripts before the prompt, instead of ~/.datafusionrc
    #[arg(short, long, num_args = 0.., value_name = "FILE", conflicts_with = "file")]
    pub rc: Option<Vec<PathBuf>>,

    /// Persist every non-TEMPORARY table in this directory or URL
    /// [default: ./warehouse, for Hive and Spark tables only]
    #[arg(long, value_name = "LOCATION", value_parser = NonEmptyStringValueParser::new())]
    pub warehouse: Option<String>,

    #[command(flatten)]
    pub metastore: crate::metastore::MetastoreArgs,

    /// Define ${hivevar:NAME}; also -hivevar, or -d NAME=VALUE
    #[arg(long, visible_alias = "define", value_name = "NAME=VALUE", value_parser = parse_key_value)]
    pub hivevar: Vec<(String, String)>,

    /// Change a setting, or define ${hiveconf:KEY}; also -hiveconf
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_key_value)]
    pub hiveconf: Vec<(String, String)>,

    /// The rules for literals, operators, casts and functions [default: hive]
    #[arg(long, env = "MAPJOIN_DIALECT", value_parser = ["hive", "datafusion"], ignore_case = true)]
    pub dialect: Option<String>,

    /// Working directory
    #[arg(short = 'p', long, value_name = "DIRECTORY")]
    pub data_path: Option<PathBuf>,

    /// Rows per batch
    #[arg(short, long, value_name = "ROWS")]
    pub batch_size: Option<NonZeroUsize>,

    /// Memory limit for queries, such as 512m or 10g; joins and writes spill above it
    /// [default: three quarters of the machine's or container's memory]
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size, global = true)]
    pub memory_limit: Option<usize>,

    /// Memory pool type: greedy or fair
    #[arg(long, value_name = "TYPE", default_value_t = PoolType::Greedy, global = true)]
    pub mem_pool_type: PoolType,

    /// Number of top memory consumers to list in an out-of-memory error
    #[arg(long, value_name = "COUNT", default_value_t = 3)]
    pub top_memory_consumers: usize,

    /// Disk space limit for spill files [default: 100g]
    #[arg(short, long, value_name = "SIZE", value_parser = parse_size, global = true)]
    pub disk_limit: Option<usize>,

    /// Output format
    #[arg(long, value_enum, default_value_t = PrintFormat::Automatic)]
    pub format: PrintFormat,

    /// Maximum number of rows that the table format shows, or inf
    #[arg(long, value_name = "ROWS", default_value = "40")]
    pub maxrows: MaxRows,

    /// Print only results, warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// Like --quiet, but without --format print rows as Hive does: tab-separated, with no header
    /// and no row limit
    #[arg(short = 'S', long)]
    pub silent: bool,

    /// Print each statement to standard error before it runs
    #[arg(short, long)]
    pub verbose: bool,

    /// Highlight SQL at the prompt
    #[arg(long)]
    pub color: bool,

    /// Report object store requests after each statement: disabled, summary or trace
    #[arg(long, value_name = "MODE", default_value_t = InstrumentedObjectStoreMode::Disabled)]
    pub object_store_profiling: InstrumentedObjectStoreMode,

    #[cfg(feature = "distributed")]
    #[command(flatten)]
    pub cluster: crate::cluster::ClusterArgs,
}

impl Args {
    /// Parses the process's arguments, and exits if they are invalid.
    pub fn read() -> Self {
        let mut args = Self::parse_from(translate_hive_flags(std::env::args_os()));
        args.quiet |= args.silent;
        args
    }
    /// Whether statements come from standard input.
    pub fn reads_stdin(&self) -> bool {
        self.command.is_empty() && self.file.is_empty()
    }
}

fn parse_key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match &text[number.len()..] {
        "" | "b" => 0,
        "k" | "kb" => 10,
        "m" | "mb" => 20,
        "g" | "gb" => 30,
        "t" | "tb" => 40,
        _ => return Err("the unit must be k, m, g or t"),
    };
    let number: u64 = number
        .parse()
        .map_err(|_| "expected an integer and a unit, such as 512m or 10g")?;
    let bytes = number
        .checked_mul(1 << shift)
        .and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or("the size in bytes overflows usize")
}
