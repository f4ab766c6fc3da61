//! `with_mapjoin` enables the joins in a DataFusion session. SQL and DataFrame code is unchanged.
//!
//! Run it from the repository's root: `cargo run --example quickstart`.

use datafusion::error::Result;
use datafusion::prelude::*;
use datafusion_mapjoin::prelude::*;

#[tokio::main]
pub async fn main() -> Result<()> {
    let ctx = SessionContext::new().with_mapjoin();
    ctx.register_csv("orders", "data/orders.csv", CsvReadOptions::new())
        .await?;
    ctx.register_csv("customers", "data/customers.csv", CsvReadOptions::new())
        .await?;

    let sql = "SELECT region_id, sum(cents) AS cents
               FROM orders JOIN customers USING (customer_id)
               GROUP BY region_id ORDER BY region_id";
    ctx.sql(sql).await?.show().await?;

    // `build_side` overrides the planner's choice of build side.
    let customers = ctx.table("customers").await?.build_side();
    let on = ["customer_id"];
    let joined = ctx
        .table("orders")
        .await?
        .join(customers, JoinType::Inner, &on, &on, None)?;
    joined.explain(false, false)?.show().await
}
