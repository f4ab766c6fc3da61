//! Cost-based join ordering: the chosen order, and the rows of reordered plans.

use std::path::Path;

use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::prelude::*;

use crate::support::{create_session, explain_plan, query_rows, query_sorted_rows};

/// A star schema in Parquet files. `days` covers ten times as many days as `sales` refers to.
async fn create_star_schema(directory: &Path) -> SessionContext {
    let ctx = create_session();
    for (name, columns, row_count) in [
        (
            "sales",
            "value % 1000 + 4001 AS day, value * 7 % 20000 + 1 AS customer, value % 500 + 1 AS item",
            200_000,
        ),
        (
            "stock",
            "value % 500 + 1 AS item, value AS quantity",
            50_000,
        ),
        ("customers", "value AS id, value % 50 + 1 AS city", 20_000),
        (
            "days",
            "value AS id, concat('year ', (value - 1) DIV 500) AS year",
            10_000,
        ),
        ("items", "value AS id, concat('item ', value) AS name", 500),
        ("cities", "value AS id, concat('city ', value) AS name", 50),
    ] {
        let path = directory.join(format!("{name}.parquet"));
        let script = format!(
            "COPY (SELECT {columns} FROM generate_series(1, {row_count})) TO '{0}';
             CREATE EXTERNAL TABLE {name} STORED AS PARQUET LOCATION '{0}'",
            path.display()
        );
        query_rows(&ctx, &script).await;
    }
    ctx
}

/// Extracts the values of the `EXPLAIN` field `name`, in plan order.
fn list_field_values<'a>(plan: &'a str, name: &str) -> Vec<&'a str> {
    let values = plan.split(name).skip(1);
    values
        .map(|value| value.split([',', ';', '\n']).next().unwrap())
        .collect()
}

#[tokio::test]
async fn written_order_does_not_cause_a_large_intermediate_result() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = create_star_schema(directory.path()).await;
    for tables in ["sales", "stock", "items", "customers", "cities"]
        .into_iter()
        .permutations(5)
        .step_by(7)
    {
        let query = format!(
            "SELECT count(*), sum(quantity) FROM {} WHERE sales.item = stock.item AND stock.item = items.id \
             AND customer = customers.id AND city = cities.id AND items.name = 'item 2' AND cities.name = 'city 9'",
            tables.join(", ")
        );
        let plan = explain_plan(&ctx, &query).await;
        // The result has 40,000 rows, and `sales` joined with `stock` has 20 million.
        let estimates = list_field_values(&plan, "estimated_rows=");
        assert_eq!(estimates.len(), 4, "{plan}");
        assert!(
            estimates
                .iter()
                .all(|count| count.parse::<usize>().unwrap() <= 40_000),
            "{plan}"
        );
        assert_eq!(query_rows(&ctx, &query).await, ["40000|990040000"]);
    }
}

#[tokio::test]
async fn filter_on_a_small_table_is_evaluated() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = create_star_schema(directory.path()).await;
    for (year, expected) in [(8, "100000"), (2, "1")] {
        let query = format!(
            "SELECT name FROM sales JOIN items ON item = items.id JOIN days ON day = days.id WHERE year = 'year {year}'"
        );
        let plan = explain_plan(&ctx, &query).await;
        assert!(
            list_field_values(&plan, "estimated_rows=").contains(&expected),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn hints_and_the_setting_keep_the_written_order() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = create_star_schema(directory.path()).await;
    let from = "FROM sales JOIN stock USING (item) JOIN items ON item = id WHERE name = 'item 2'";
    let hinted = explain_plan(
        &ctx,
        &format!("SELECT /*+ MAPJOIN(stock) */ day, quantity {from}"),
    )
    .await;
    assert!(
        list_field_values(&hinted, "build=").contains(&"stock"),
        "{hinted}"
    );
    query_rows(&ctx, "SET datafusion.optimizer.join_reordering = false").await;
    let plan = explain_plan(&ctx, &format!("SELECT day, quantity {from}")).await;
    assert_eq!(list_field_values(&plan, "build="), ["sales+stock", "sales"]);
}

/// Generates a chain of joins of random types. Each joins the next table with an earlier one whose
/// columns are still visible.
fn generate_query(generator: &mut StdRng, table_count: usize) -> String {
    let mut visible = vec![0];
    let mut from = format!("t{} a0", generator.random_range(0..4));
    for alias in 1..table_count {
        let join = *[
            "JOIN",
            "JOIN",
            "JOIN",
            "LEFT JOIN",
            "LEFT SEMI JOIN",
            "LEFT ANTI JOIN",
        ]
        .choose(generator)
        .unwrap();
        let mut choose_column = |aliases: &[usize]| {
            format!(
                "a{}.{}",
                aliases.choose(generator).unwrap(),
                ["k", "k", "v"].choose(generator).unwrap()
            )
        };
        let key = format!("{} = {}", choose_column(&visible), choose_column(&[alias]));
        let (left, other, right) = (
            choose_column(&visible),
            choose_column(&visible),
            choose_column(&[alias]),
        );
        let extra = match generator.random_range(0..10) {
            0 => format!(" AND {left} = {right}"),
            1 => format!(" AND {left} + {other} = {right}"),
            2 => format!(" AND {left} <= {right}"),
            3 => format!(" AND coalesce({left}, 0) < 5"),
            _ => String::new(),
        };
        from += &format!(
            " {join} t{} a{alias} ON {key}{extra}",
            generator.random_range(0..4)
        );
        visible.extend((!join.contains("SEMI") && !join.contains("ANTI")).then_some(alias));
    }
    let columns = visible
        .iter()
        .map(|alias| format!("a{alias}.v AS v{alias}"))
        .join(", ");
    format!("SELECT {columns} FROM {from}")
}

#[tokio::test]
async fn reordered_joins_return_the_rows_of_the_written_order() {
    let mut generator = StdRng::seed_from_u64(7);
    let (reordering, written) = (create_session(), create_session());
    query_rows(&written, "SET datafusion.optimizer.join_reordering = false").await;
    for (table, row_count) in [3, 8, 14, 24].into_iter().enumerate() {
        let mut generate_value = || match generator.random_range(0..16) {
            0 => "NULL".to_owned(),
            value => value.to_string(),
        };
        let rows = (0..row_count)
            .map(|row| format!("({}, {})", generate_value(), row % 9))
            .join(", ");
        let create = format!("CREATE TABLE t{table} (k BIGINT, v BIGINT) AS VALUES {rows}");
        query_rows(&reordering, &create).await;
        query_rows(&written, &create).await;
    }
    let mut non_empty_count = 0;
    for table_count in [3, 4, 5, 6, 7, 13].into_iter().cycle().take(120) {
        let query = generate_query(&mut generator, table_count);
        let expected = query_sorted_rows(&written, &query).await;
        assert_eq!(
            query_sorted_rows(&reordering, &query).await,
            expected,
            "{query}"
        );
        non_empty_count += usize::from(!expected.is_empty());
    }
    assert!(non_empty_count > 30, "{non_empty_count}");
}
