//! Random bucketed tables and their rows.

use std::fs;
use std::path::Path;

use chrono::{Days, NaiveDate};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::prelude::*;

use crate::support::query_rows;

/// Every value is an integer, which its [`Kind`] maps to a SQL value, preserving the order.
pub type Value = Option<i64>;
pub type Row = Vec<Value>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Number,
    /// Integers that are too sparse for a directly indexed join table.
    Sparse,
    Text,
    Date,
    Decimal,
    Double,
}

impl Kind {
    /// Formats `value` as it appears in a query result.
    pub fn format_value(self, value: Value) -> String {
        let Some(n) = value else {
            return "NULL".to_owned();
        };
        match self {
            Self::Number => n.to_string(),
            Self::Sparse => ((n - 5) * 1_000_003).to_string(),
            Self::Text => format!("{n:03}{}", "-long".repeat(n as usize % 4)),
            Self::Date => {
                let first = NaiveDate::from_ymd_opt(1969, 12, 25).unwrap();
                (first + Days::new(n as u64)).to_string()
            }
            Self::Decimal => format!("{n}.25"),
            Self::Double => format!("{n}.5"),
        }
    }

    pub fn format_literal(self, value: Value) -> String {
        let text = self.format_value(value);
        match self {
            _ if value.is_none() => text,
            Self::Number | Self::Sparse | Self::Double => text,
            Self::Text => format!("'{text}'"),
            Self::Date => format!("DATE '{text}'"),
            Self::Decimal => format!("CAST('{text}' AS DECIMAL(9,2))"),
        }
    }

    fn to_sql_type(self, is_bigint: bool) -> &'static str {
        match self {
            Self::Number | Self::Sparse if is_bigint => "BIGINT",
            Self::Number | Self::Sparse => "INT",
            Self::Text => "STRING",
            Self::Date => "DATE",
            Self::Decimal => "DECIMAL(9,2)",
            Self::Double => "DOUBLE",
        }
    }
}

/// The key, a second key, two value columns, and the partition column of partitioned tables.
pub const COLUMNS: [&str; 5] = ["k", "j", "v", "s", "p"];

pub struct Table {
    pub name: String,
    pub declaration: String,
    pub kinds: [Kind; 5],
    pub rows: Vec<Row>,
}

/// Layout options that most tables of one seed share, so that most of their joins are
/// bucket-aligned.
#[derive(Clone)]
struct LayoutOptions {
    is_bigint: bool,
    hash_version: u8,
    bucket_columns: &'static str,
    direction: &'static str,
}

impl LayoutOptions {
    fn random(rng: &mut StdRng) -> Self {
        Self {
            is_bigint: rng.random(),
            hash_version: rng.random_range(0..3),
            bucket_columns: ["k", "k", "k", "k", "k, j", "j, k"].choose(rng).unwrap(),
            direction: ["", "", " DESC"].choose(rng).unwrap(),
        }
    }

    /// Generates the format and bucketing clauses of a `CREATE TABLE` statement.
    fn generate_clauses(&self, rng: &mut StdRng) -> String {
        let sort_columns = self.bucket_columns.split(", ");
        let sort_keys = sort_columns
            .map(|column| format!("{column}{}", self.direction))
            .join(", ");
        let sorted_by = match rng.random_range(0..8) {
            0 | 1 => String::new(),
            2 => format!("SORTED BY ({sort_keys}, v)"),
            _ => format!("SORTED BY ({sort_keys})"),
        };
        let bucket_count = [1, 2, 3, 4, 4, 6, 8, 8, 12].choose(rng).unwrap();
        let buckets = match rng.random_ratio(1, 8) {
            true => String::new(),
            false => format!(
                "CLUSTERED BY ({}) {sorted_by} INTO {bucket_count} BUCKETS",
                self.bucket_columns
            ),
        };
        let format = ["PARQUET", "PARQUET", "TEXTFILE"].choose(rng).unwrap();
        match self.hash_version {
            0 => format!("USING parquet {buckets}"),
            version => format!(
                "{buckets} STORED AS {format} TBLPROPERTIES ('bucketing_version'='{version}')"
            ),
        }
    }
}

/// Creates four random tables in `ctx`, whose warehouse must be `directory/warehouse`.
pub async fn create_random_tables(
    ctx: &SessionContext,
    directory: &Path,
    rng: &mut StdRng,
) -> Vec<Table> {
    use Kind::{Date, Decimal, Double, Number, Sparse, Text};
    let key_kind = *[Number, Number, Sparse, Text, Text, Date, Decimal, Double]
        .choose(rng)
        .unwrap();
    let (common_options, key_count) = (
        LayoutOptions::random(rng),
        *[6, 25, 80].choose(rng).unwrap(),
    );
    let mut tables = Vec::new();
    for table_index in 0..4 {
        let layout_options = match rng.random_ratio(1, 8) {
            true => LayoutOptions::random(rng),
            false => common_options.clone(),
        };
        let key_type = key_kind.to_sql_type(layout_options.is_bigint);
        let columns = match rng.random_ratio(1, 4) {
            true => format!("(k {key_type}, j INT, v INT, s STRING) PARTITIONED BY (p INT)"),
            false => format!("(k {key_type}, j INT, v INT, s STRING, p INT)"),
        };
        let table = Table {
            name: format!("t{table_index}"),
            declaration: format!("{columns} {}", layout_options.generate_clauses(rng)),
            kinds: [key_kind, Number, Number, Text, Number],
            rows: generate_rows(key_count, rng),
        };
        table.create_and_insert(ctx, directory, rng).await;
        tables.push(table);
    }
    tables
}

fn generate_rows(key_count: i64, rng: &mut StdRng) -> Vec<Row> {
    let row_count = *[0, 1, 8, 30, 30, 60, 60, 120, 120].choose(rng).unwrap();
    let null_probability = *[0.0, 0.0, 0.1, 0.3].choose(rng).unwrap();
    let (is_skewed, is_unique) = (rng.random_ratio(1, 4), rng.random_ratio(1, 4));
    let generate_row = |row_index| {
        let key = match rng.random_range(0..key_count) {
            _ if is_unique => row_index,
            _ if is_skewed && rng.random_ratio(1, 3) => 3,
            random_key => random_key,
        };
        let [j, v, s, p] = [3, 20, 10, 3].map(|value_count| rng.random_range(0..value_count));
        let or_null = |value| (!rng.random_bool(null_probability)).then_some(value);
        [key, j, v, s, p].map(or_null).to_vec()
    };
    let mut rows: Vec<Row> = (0..row_count).map(generate_row).collect();
    rows.shuffle(rng);
    rows
}

impl Table {
    async fn create_and_insert(&self, ctx: &SessionContext, directory: &Path, rng: &mut StdRng) {
        // The files of an external table are not yet validated, so the first read validates them.
        let is_external = rng.random_ratio(1, 3) && !self.rows.is_empty();
        let (name, declaration) = (&self.name, &self.declaration);
        let (modifier, target_table) = match is_external {
            true => ("", format!("{name}_source")),
            false => ("TEMPORARY", name.clone()),
        };
        query_rows(
            ctx,
            &format!("CREATE {modifier} TABLE {target_table} {declaration}"),
        )
        .await;
        let insert_count = *[1, 1, 2, 3].choose(rng).unwrap();
        for batch in self
            .rows
            .chunks(self.rows.len().div_ceil(insert_count).max(1))
        {
            let format_tuple = |row: &Row| {
                let values = self.kinds.iter().zip(row);
                format!(
                    "({})",
                    values
                        .map(|(kind, value)| kind.format_literal(*value))
                        .join(", ")
                )
            };
            let values = batch.iter().map(format_tuple).join(", ");
            query_rows(ctx, &format!("INSERT INTO {target_table} VALUES {values}")).await;
        }
        if is_external {
            let location = directory.join(name);
            copy_directory(&directory.join("warehouse").join(target_table), &location);
            let location = location.display();
            let create =
                format!("CREATE EXTERNAL TABLE {name} {declaration} LOCATION '{location}'");
            query_rows(ctx, &create).await;
        }
    }
}

fn copy_directory(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_directory(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}
