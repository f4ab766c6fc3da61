//! The plan of each join strategy.

use super::assert_snapshot;
use crate::support::{explain_plan, open_warehouse_session, query_rows};

const TABLES: &str = "
    CREATE TABLE sales USING parquet CLUSTERED BY (customer) SORTED BY (customer) INTO 8 BUCKETS AS
    SELECT value % 5000 AS customer, value % 100 AS item, value % 7 AS store, value AS amount
    FROM generate_series(1, 50000);
    CREATE TABLE customers USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 4 BUCKETS AS
    SELECT value AS id, value % 10 AS segment FROM generate_series(1, 5000);
    CREATE TABLE accounts USING parquet CLUSTERED BY (id) INTO 4 BUCKETS AS
    SELECT value AS id, value * 3 AS balance FROM generate_series(1, 4000);
    CREATE TABLE items USING parquet AS
    SELECT value AS id, concat('brand ', value % 5) AS brand FROM generate_series(0, 99);
    CREATE TABLE stores (id BIGINT, city STRING) STORED AS TEXTFILE;
    INSERT INTO stores SELECT value, concat('city ', value) FROM generate_series(0, 6)";

const QUERIES: [(&str, &str); 10] = [
    (
        "map_join",
        "SELECT amount, brand FROM sales JOIN items ON item = id WHERE brand = 'brand 1'",
    ),
    (
        "map_join_hinted",
        "SELECT /*+ MAPJOIN(sales) */ amount, brand FROM sales JOIN items ON item = id",
    ),
    (
        "map_join_fused",
        "SELECT brand, city, sum(amount) FROM sales JOIN items i ON item = i.id \
         JOIN stores s ON store = s.id GROUP BY brand, city",
    ),
    (
        "map_join_full_outer",
        "SELECT amount, brand FROM sales FULL JOIN items ON item = id AND amount > id",
    ),
    (
        "map_join_null_aware_anti",
        "SELECT amount FROM sales WHERE item NOT IN (SELECT id FROM stores)",
    ),
    (
        "bucket_map_join",
        "SELECT amount, balance FROM sales JOIN accounts ON customer = id",
    ),
    (
        "bucket_map_join_above_map_join",
        "SELECT brand, balance FROM sales JOIN items i ON item = i.id JOIN accounts a ON customer = a.id",
    ),
    (
        "sort_merge_bucket_join",
        "SELECT amount, segment FROM sales LEFT JOIN customers ON customer = id",
    ),
    (
        "sort_merge_bucket_join_grouped",
        "SELECT customer, sum(amount) FROM sales JOIN customers ON customer = id GROUP BY customer",
    ),
    (
        "shuffle_join",
        "SELECT /*+ MERGE(items) */ amount, brand FROM sales JOIN items ON item = id",
    ),
];

#[tokio::test]
async fn strategy_plans_match_snapshots() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(&ctx, "SET mapjoin.dialect=datafusion").await;
    query_rows(&ctx, TABLES).await;
    for (name, query) in QUERIES {
        let text = format!("{query}\n\n{}", explain_plan(&ctx, query).await);
        assert_snapshot(name, &text, directory.path());
    }
}
