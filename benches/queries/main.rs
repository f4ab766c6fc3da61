//! End-to-end query benchmarks over files, compared with unmodified DataFusion in the same process.
//!
//! `cargo bench --bench queries -- [PATTERN]` writes its tables once, then prints a line for each
//! query whose name contains `PATTERN`. `ROWS` (default 10,000,000) and `SEED` (default 1)
//! configure the tables.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::pretty::pretty_format_batches;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::prelude::*;
use datafusion_mapjoin::prelude::*;
use futures::TryStreamExt;
use itertools::{Itertools, izip};

#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Results up to this many rows are compared row by row; larger ones by their count.
const MAX_COMPARED_ROWS: usize = 100_000;

fn read_env_u64(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| {
        value
            .parse()
            .expect("ROWS and SEED must be unsigned integers")
    })
}

/// Creates the UDF `draw(i, salt, n)`: SplitMix64 of `i`, `salt` and `seed`, modulo `n`.
fn create_draw_udf(seed: u64) -> ScalarUDF {
    let mix = move |(&i, &salt, &n): (&i64, &i64, &i64)| {
        let z = (i as u64 ^ (salt as u64 + 100 * seed) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ z >> 31) % n as u64) as i64
    };
    let invoke = move |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let [i, salt, n] =
            [0, 1, 2].map(|index| arrays[index].as_primitive::<Int64Type>().values());
        Ok(ColumnarValue::Array(Arc::new(
            Int64Array::from_iter_values(izip!(i, salt, n).map(mix)),
        )))
    };
    create_udf(
        "draw",
        vec![DataType::Int64; 3],
        DataType::Int64,
        Volatility::Immutable,
        Arc::new(invoke),
    )
}

async fn create_mapjoin_session(root: &str) -> Result<SessionContext> {
    let ctx = SessionContext::new().with_mapjoin();
    ctx.use_warehouse(&format!("{root}/warehouse"), Keep::HiveTables)
        .await?;
    Ok(ctx)
}

/// Creates a plain DataFusion session, and registers the tables that `query` names over the same
/// files.
async fn create_builtin_session(
    root: &str,
    query: &str,
    mapjoin_ctx: &SessionContext,
) -> Result<SessionContext> {
    let ctx = SessionContext::new();
    for name in query
        .split([' ', ')', ';'])
        .unique()
        .filter(|name| !name.is_empty())
    {
        let directory = format!("{root}/{name}/");
        if name.contains('/') || !Path::new(&directory).is_dir() {
            continue;
        }
        if name.ends_with("_text") {
            let schema = mapjoin_ctx.table_provider(name).await?.schema();
            let options = CsvReadOptions::new()
                .has_header(false)
                .schema(&schema)
                .file_extension("");
            ctx.register_csv(name, directory, options).await?;
        } else {
            ctx.sql(&format!(
                "CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{}'",
                directory.replace('\'', "''")
            ))
            .await?;
        }
    }
    Ok(ctx)
}

/// Returns the minimum time in milliseconds of the last statement of `script`, and a digest of its
/// rows.
async fn time_script(ctx: &SessionContext, script: &str) -> Result<(f64, (usize, Vec<String>))> {
    let mut statements = script.split_terminator(';').collect_vec();
    let query = statements.pop().expect("the script must end with a query");
    for statement in statements {
        ctx.sql(statement).await?;
    }
    let (benchmark_start, mut best_ms, mut run_count) = (Instant::now(), f64::INFINITY, 0);
    loop {
        let (start, mut row_count, mut retained_batches) = (Instant::now(), 0, Vec::new());
        let mut batches = ctx.sql(query).await?.execute_stream().await?;
        while let Some(batch) = batches.try_next().await? {
            row_count += batch.num_rows();
            retained_batches.extend((row_count <= MAX_COMPARED_ROWS).then_some(batch));
        }
        best_ms = best_ms.min(start.elapsed().as_secs_f64() * 1000.0);
        run_count += 1;
        if run_count >= 3 && benchmark_start.elapsed().as_millis() > 300 {
            let table = pretty_format_batches(if row_count <= MAX_COMPARED_ROWS {
                &retained_batches
            } else {
                &[]
            })?
            .to_string();
            return Ok((
                best_ms,
                (
                    row_count,
                    table.lines().map(str::to_owned).sorted().collect(),
                ),
            ));
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let pattern = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with("--"))
        .unwrap_or_default();
    let (row_count, seed) = (read_env_u64("ROWS", 10_000_000), read_env_u64("SEED", 1));
    let root = format!("{}/queries-{row_count}-{seed}", env!("CARGO_TARGET_TMPDIR"));
    let substitute_variables = |script: &str| {
        script
            .replace("${root}", &root.replace('\'', "''"))
            .replace("${rows}", &row_count.to_string())
    };

    let completion_marker = Path::new(&root).join("complete");
    if !completion_marker.exists() {
        if Path::new(&root).exists() {
            std::fs::remove_dir_all(&root)?;
        }
        let ctx = create_mapjoin_session(&root).await?;
        ctx.register_udf(create_draw_udf(seed));
        ctx.hiveql(&substitute_variables(include_str!("tables.sql")))
            .await?
            .collect()
            .await?;
        std::fs::write(completion_marker, "")?;
    }

    println!(
        "{:32}{:>10}{:>12}{:>10}",
        "query", "builtin ms", "mapjoin ms", "speed-up"
    );
    let mut speedups = Vec::new();
    for (title, script) in include_str!("queries.sql")
        .lines()
        .tuples()
        .filter(|(title, _)| title.contains(&pattern))
    {
        let (name, script, mapjoin_ctx) = (
            title.trim_start_matches("-- "),
            substitute_variables(script),
            create_mapjoin_session(&root).await?,
        );
        let (builtin_ms, expected) = time_script(
            &create_builtin_session(&root, &script, &mapjoin_ctx).await?,
            &script,
        )
        .await?;
        let (mapjoin_ms, actual) = time_script(&mapjoin_ctx, &script).await?;
        assert_eq!(actual, expected, "{name}: result differs from DataFusion's");
        println!(
            "{name:32}{builtin_ms:10.2}{mapjoin_ms:12.2}{:10.2}",
            builtin_ms / mapjoin_ms
        );
        speedups.push((name.split('/').next(), builtin_ms / mapjoin_ms));
    }
    for (family, queries) in &speedups
        .iter()
        .chunk_by(|(family, _)| family.unwrap_or_default())
    {
        let log_speedups = queries.map(|(_, speedup)| speedup.ln()).collect_vec();
        println!(
            "{:54}{:10.2}",
            format!("{family}, geometric mean"),
            (log_speedups.iter().sum::<f64>() / log_speedups.len() as f64).exp()
        );
    }
    Ok(())
}
