//! Usage: `datafusion-orc-peer RUN_COUNT SQL [TABLE=DIRECTORY]...`
//!
//! Prints the seconds of the fastest run, and then the rows as CSV.

use std::error::Error;
use std::time::Instant;

use datafusion::arrow::csv::WriterBuilder;
use datafusion::prelude::SessionContext;
use datafusion_orc::{OrcReadOptions, SessionContextOrcExt};

/// The allocator of the mapjoin shell.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [run_count, sql, tables @ ..] = &arguments[..] else {
        return Err("expected RUN_COUNT SQL [TABLE=DIRECTORY]...".into());
    };
    let ctx = SessionContext::new();
    for table in tables {
        let (name, directory) = table.split_once('=').ok_or("expected TABLE=DIRECTORY")?;
        ctx.register_orc(name, directory, OrcReadOptions::default())
            .await?;
    }
    let (mut min_seconds, mut batches) = (f64::INFINITY, Vec::new());
    for _ in 0..run_count.parse::<usize>()? {
        let start = Instant::now();
        batches = ctx.sql(sql).await?.collect().await?;
        min_seconds = min_seconds.min(start.elapsed().as_secs_f64());
    }
    println!("{min_seconds}");
    let mut writer = WriterBuilder::new()
        .with_header(false)
        .build(std::io::stdout());
    for batch in &batches {
        writer.write(batch)?;
    }
    Ok(())
}
