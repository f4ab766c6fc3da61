//! Measures the network bytes of distributed queries, with this crate's joins and with
//! DataFusion's.
//!
//! `cargo bench --features distributed --bench cluster [-- ORDERS [WORKERS]]`
//!
//! Each worker is behind a proxy that counts TCP payload in both directions. The count includes
//! plans, metrics, HTTP/2 framing and traffic between workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::util::pretty::pretty_format_batches;
use datafusion::common::{Result, config_datafusion_err};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_mapjoin::prelude::*;
use datafusion_mapjoin::{Cluster, Security, Worker};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};

const QUERIES: [(&str, &str); 3] = [
    (
        "bucketed join, then aggregate",
        "SELECT priority, count(*), sum(cents) FROM orders o JOIN items i ON o.id = i.order_id
         GROUP BY 1 ORDER BY 1",
    ),
    (
        "map join, then aggregate",
        "SELECT brand, sum(cents) FROM parts p JOIN items i ON p.id = i.part GROUP BY 1 ORDER BY 1",
    ),
    (
        "map join that keeps its small side",
        "SELECT brand, sum(cents) FROM parts p LEFT JOIN items i ON p.id = i.part
         GROUP BY 1 ORDER BY 1",
    ),
];

fn create_tables_sql(order_count: u64) -> String {
    format!(
        "CREATE TABLE orders USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 32 BUCKETS AS
         SELECT value AS id, value * 7919 % 10007 % 5 AS priority FROM range({order_count});
         CREATE TABLE items USING parquet CLUSTERED BY (order_id) SORTED BY (order_id) INTO 32 BUCKETS AS
         SELECT value / 4 AS order_id, value * 48271 % 2147483647 % 19997 AS part,
                value * 69621 % 2147483647 % 100000 AS cents
         FROM range({order_count} * 4);
         CREATE TABLE parts USING parquet AS SELECT value AS id, value % 25 AS brand FROM range(20000)"
    )
}

/// Starts a worker behind a proxy that adds to `byte_counter`, and returns the proxy's address.
async fn start_metered_worker(byte_counter: &Arc<AtomicU64>) -> Result<String> {
    let worker = Worker::default().listen(([127, 0, 0, 1], 0).into()).await?;
    let (worker_address, byte_counter) = (worker.address(), Arc::clone(byte_counter));
    tokio::spawn(worker.serve());
    let proxy = TcpListener::bind("127.0.0.1:0").await?;
    let address = proxy.local_addr()?.to_string();
    tokio::spawn(async move {
        while let Ok((connection, _)) = proxy.accept().await {
            let (downstream, upstream) = (
                connection.into_split(),
                TcpStream::connect(worker_address).await?.into_split(),
            );
            tokio::spawn(forward_bytes(
                downstream.0,
                upstream.1,
                Arc::clone(&byte_counter),
            ));
            tokio::spawn(forward_bytes(
                upstream.0,
                downstream.1,
                Arc::clone(&byte_counter),
            ));
        }
        std::io::Result::Ok(())
    });
    Ok(address)
}

async fn forward_bytes(
    mut reader: OwnedReadHalf,
    mut writer: OwnedWriteHalf,
    byte_counter: Arc<AtomicU64>,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let byte_count @ 1.. = reader.read(&mut buffer).await? {
        byte_counter.fetch_add(byte_count as u64, Ordering::Relaxed);
        writer.write_all(&buffer[..byte_count]).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1).filter(|arg| arg != "--bench");
    let mut parse_next_arg = |default| match args.next() {
        Some(text) => (text.parse()).map_err(|_| {
            config_datafusion_err!("expected an integer for ORDERS or WORKERS, got '{text}'")
        }),
        None => Ok(default),
    };
    let (order_count, worker_count): (u64, u64) = (parse_next_arg(1_000_000)?, parse_next_arg(3)?);

    let warehouse_directory = tempfile::tempdir()?;
    let config = SessionConfig::new().with_target_partitions(2);
    let ctx = SessionContext::new_with_config(config).with_mapjoin();
    let warehouse = warehouse_directory.path().to_string_lossy();
    ctx.use_warehouse(&warehouse, Keep::AllTables).await?;
    ctx.hiveql(&create_tables_sql(order_count)).await?;

    let (byte_counter, mut addresses) = (Arc::default(), Vec::new());
    for _ in 0..worker_count {
        addresses.push(start_metered_worker(&byte_counter).await?);
    }
    ctx.use_cluster(Cluster::new(addresses, Security::default())?);
    ctx.set_hive_option("mapjoin.distributed.bytes_per_task", "1")
        .await?;

    println!(
        "{order_count} orders, {} items, {worker_count} workers",
        order_count * 4
    );
    println!(
        "{:36} {:>12} {:>12} {:>8}",
        "bytes sent", "mapjoin", "built-in", "ratio"
    );
    for (name, query) in QUERIES {
        let measure_query = async |enabled| -> Result<_> {
            ctx.set_hive_option("mapjoin.enabled", enabled).await?;
            byte_counter.store(0, Ordering::Relaxed);
            let rows = ctx.sql(query).await?.collect().await?;
            Ok((
                byte_counter.load(Ordering::Relaxed),
                pretty_format_batches(&rows)?.to_string(),
            ))
        };
        let ((mapjoin_bytes, rows), (builtin_bytes, builtin_rows)) =
            (measure_query("true").await?, measure_query("false").await?);
        assert_eq!(rows, builtin_rows, "{name}");
        let percentage = 100.0 * mapjoin_bytes as f64 / builtin_bytes as f64;
        println!("{name:36} {mapjoin_bytes:>12} {builtin_bytes:>12} {percentage:>7.3}%");
    }
    Ok(())
}
