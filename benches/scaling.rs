//! Shows how the time of a write grows at ten times the appends, columns, partitions and files.
//!
//! Linear growth is a ratio of about 10. `cargo bench --bench scaling -- 1000` sets the smaller size.

use std::time::Instant;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;

const DEFAULT_SIZE: usize = 500;

/// Returns the untimed setup script and the timed script for a size.
type Workload = fn(usize) -> (String, String);

const WORKLOADS: [(&str, Workload); 7] = [
    ("appends", |size| {
        let setup = "CREATE TABLE t (k INT) USING parquet CLUSTERED BY (k) INTO 4 BUCKETS";
        (
            setup.into(),
            repeat_statement(size, |k| format!("INSERT INTO t VALUES ({k})")),
        )
    }),
    ("appends to new partitions", |size| {
        let setup = "CREATE TABLE t (k INT, p INT) USING parquet PARTITIONED BY (p)";
        (
            setup.into(),
            repeat_statement(size, |p| format!("INSERT INTO t VALUES (1, {p})")),
        )
    }),
    ("columns", |size| (String::new(), format_wide_table(size))),
    ("columns, copied", |size| {
        (
            format_wide_table(size),
            "CREATE TABLE u USING parquet AS SELECT * FROM t".into(),
        )
    }),
    ("partitions", |size| {
        (String::new(), format_table(size, "PARTITIONED BY (k)"))
    }),
    ("files", |size| {
        (
            String::new(),
            format_table(size, &format!("CLUSTERED BY (k) INTO {size} BUCKETS")),
        )
    }),
    ("files, read", |size| {
        (
            format_table(size, "PARTITIONED BY (k)"),
            "SELECT sum(v) FROM t".into(),
        )
    }),
];

fn repeat_statement(count: usize, format_statement: fn(usize) -> String) -> String {
    (0..count).map(format_statement).join(";\n")
}

fn format_wide_table(column_count: usize) -> String {
    let mut columns = (0..column_count).map(|index| format!("value + {index} AS c{index}"));
    format!(
        "CREATE TABLE t USING parquet AS SELECT {} FROM range(10)",
        columns.join(", ")
    )
}

fn format_table(row_count: usize, layout: &str) -> String {
    format!(
        "CREATE TABLE t USING parquet {layout} AS SELECT value AS v, value AS k FROM range({row_count})"
    )
}

async fn measure_seconds((setup, script): (String, String)) -> Result<f64> {
    let (directory, ctx) = (tempfile::tempdir()?, SessionContext::new().with_mapjoin());
    ctx.use_warehouse(&directory.path().to_string_lossy(), Keep::HiveTables)
        .await?;
    ctx.hiveql(&setup).await?;
    let start = Instant::now();
    ctx.hiveql(&script).await?.collect().await?;
    Ok(start.elapsed().as_secs_f64())
}

#[tokio::main]
async fn main() -> Result<()> {
    let size = std::env::args().find_map(|argument| argument.parse().ok());
    let size = size.unwrap_or(DEFAULT_SIZE);
    println!(
        "{:26} {size:>9} {:>9} {:>6}",
        "seconds for",
        10 * size,
        "ratio"
    );
    for (name, workload) in WORKLOADS {
        let small = measure_seconds(workload(size)).await?;
        let large = measure_seconds(workload(10 * size)).await?;
        println!("{name:26} {small:9.3} {large:9.3} {:6.1}", large / small);
    }
    Ok(())
}
