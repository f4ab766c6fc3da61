//! The plans of the 22 TPC-H queries, on plain Parquet files and on bucketed tables.

use std::fs::File;
use std::path::Path;

use arrow::array::RecordBatchReader;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use parquet::arrow::ArrowWriter;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;
use tpchgen_arrow::*;

use super::assert_snapshot;
use crate::support::{explain_plan, open_warehouse_session, query_rows};

const SCALE_FACTOR: f64 = 0.05;

/// The tables that the second set of plans reads in 16 sorted buckets, with their bucket columns.
const BUCKET_COLUMNS: [(&str, &str); 5] = [
    ("lineitem", "l_orderkey"),
    ("orders", "o_orderkey"),
    ("customer", "c_custkey"),
    ("part", "p_partkey"),
    ("partsupp", "ps_partkey"),
];

/// The validation parameters of each query in the TPC-H specification, separated by `|`.
const PARAMETERS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|0.0001",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];

/// Writes the eight tables to `directory` and registers them.
async fn register_tables(ctx: &SessionContext, directory: &Path) {
    let distributions = Distributions::static_default();
    // The default pool of comment text has 300 MB, and takes seconds to generate.
    let text_pool: &TextPool = Box::leak(Box::new(TextPool::new(1 << 20, distributions)));
    macro_rules! create_reader {
        ($reader:ident, $generator:ident $(, $argument:expr)*) => {
            Box::new($reader::new($generator::new_with_distributions_and_text_pool(
                $($argument,)* distributions, text_pool,
            )))
        };
    }
    let scale = SCALE_FACTOR;
    let tables: [(&str, Box<dyn RecordBatchReader>); 8] = [
        ("region", create_reader!(RegionArrow, RegionGenerator)),
        ("nation", create_reader!(NationArrow, NationGenerator)),
        (
            "supplier",
            create_reader!(SupplierArrow, SupplierGenerator, scale, 1, 1),
        ),
        (
            "customer",
            create_reader!(CustomerArrow, CustomerGenerator, scale, 1, 1),
        ),
        (
            "part",
            create_reader!(PartArrow, PartGenerator, scale, 1, 1),
        ),
        (
            "orders",
            create_reader!(OrderArrow, OrderGenerator, scale, 1, 1),
        ),
        (
            "lineitem",
            create_reader!(LineItemArrow, LineItemGenerator, scale, 1, 1),
        ),
        (
            "partsupp",
            Box::new(PartSuppArrow::new(PartSuppGenerator::new_with_text_pool(
                scale, 1, 1, text_pool,
            ))),
        ),
    ];
    for (name, reader) in tables {
        let path = directory.join(format!("{name}.parquet"));
        let file = File::create(&path).unwrap();
        let mut writer = ArrowWriter::try_new(file, reader.schema(), None).unwrap();
        for batch in reader {
            writer.write(&batch.unwrap()).unwrap();
        }
        writer.close().unwrap();
        let options = ParquetReadOptions::new();
        ctx.register_parquet(name, path.to_str().unwrap(), options)
            .await
            .unwrap();
    }
}

/// Returns the statements of query `query_number`, with its parameters substituted.
fn format_query(query_number: usize) -> String {
    let template = tpchgen::q_and_a::queries::query(query_number as i32).unwrap();
    let mut text = template.replace(":s", "").replace("day (3)", "day");
    let parameters: Vec<_> = PARAMETERS[query_number - 1].split('|').collect();
    // In descending order, since `:1` is a prefix of `:10`.
    for (index, value) in parameters.iter().enumerate().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    text
}

/// Compares the plan of each query with the snapshot `{prefix}_q{query_number}`.
async fn assert_query_snapshots(ctx: &SessionContext, prefix: &str, directory: &Path) {
    for query_number in 1..=PARAMETERS.len() {
        let script = format_query(query_number);
        for statement in script
            .split(';')
            .map(str::trim)
            .filter(|text| !text.is_empty())
        {
            if statement.starts_with("select") {
                let name = format!("{prefix}_q{query_number:02}");
                assert_snapshot(&name, &explain_plan(ctx, statement).await, directory);
            } else {
                query_rows(ctx, statement).await;
            }
        }
    }
}

#[tokio::test]
async fn tpch_plans_match_snapshots() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = open_warehouse_session(&directory.path().join("warehouse")).await;
    query_rows(&ctx, "SET mapjoin.dialect=datafusion").await;
    register_tables(&ctx, directory.path()).await;
    assert_query_snapshots(&ctx, "tpch", directory.path()).await;

    for (table, column) in BUCKET_COLUMNS {
        let source = ctx.deregister_table(table).unwrap().unwrap();
        ctx.register_table("source", source).unwrap();
        let layout = format!("CLUSTERED BY ({column}) SORTED BY ({column}) INTO 16 BUCKETS");
        let create = format!("CREATE TABLE {table} USING parquet {layout} AS SELECT * FROM source");
        query_rows(&ctx, &create).await;
        ctx.deregister_table("source").unwrap();
    }
    assert_query_snapshots(&ctx, "tpch_bucketed", directory.path()).await;
}
