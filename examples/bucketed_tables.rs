//! Buckets a table with the builder and another with HiveQL, then joins them by bucket.
//!
//! Run it from the repository's root: `cargo run --example bucketed_tables`.

use datafusion::error::Result;
use datafusion::prelude::*;
use datafusion_mapjoin::prelude::*;
use datafusion_mapjoin::{TableDefinition, Warehouse};

#[tokio::main]
pub async fn main() -> Result<()> {
    let warehouse_directory = tempfile::tempdir()?;
    let ctx = SessionContext::new().with_mapjoin();
    ctx.use_warehouse(
        &warehouse_directory.path().to_string_lossy(),
        Keep::HiveTables,
    )
    .await?;

    let orders = ctx
        .read_csv("data/orders.csv", CsvReadOptions::new())
        .await?;
    let layout = TableDefinition::spark()
        .clustered_by(["customer_id"], 8)
        .sorted_by(["customer_id"]);
    Warehouse::write(orders, "orders", layout).await?;

    ctx.register_csv("customers_csv", "data/customers.csv", CsvReadOptions::new())
        .await?;
    ctx.hiveql(
        "CREATE TABLE customers USING parquet
         CLUSTERED BY (customer_id) SORTED BY (customer_id) INTO 4 BUCKETS
         AS SELECT * FROM customers_csv",
    )
    .await?;

    let sql =
        "SELECT plan, sum(cents) FROM orders JOIN customers USING (customer_id) GROUP BY plan";
    let totals = ctx.sql(sql).await?;
    totals.clone().explain(false, false)?.show().await?;
    totals.show().await
}
