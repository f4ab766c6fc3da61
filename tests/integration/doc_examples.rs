//! Runs the SQL in the documentation, the demo and the examples.
//!
//! A SQL comment that names a join operator asserts that the statement on the next line uses it. A
//! result table after a SQL block is the expected output of the block's last statement.

use std::fs::read_to_string;
use std::path::Path;

use arrow::util::pretty::pretty_format_batches;
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::Script;
use itertools::Itertools;

use crate::support::{
    assert_fails, create_session, explain_plan, format_rows, get_shared_directory,
    list_join_operators, open_warehouse_session, query_rows,
};

#[path = "../../examples/bucketed_tables.rs"]
mod bucketed_tables;
#[path = "../../examples/quickstart.rs"]
mod quickstart;

async fn open_session(warehouse: &Path) -> SessionContext {
    open_warehouse_session(warehouse).await.enable_url_table()
}

/// The result of one statement of a script.
struct StatementResult {
    operator: Option<String>,
    rows: Vec<String>,
    formatted_table: String,
}

async fn run_and_check_plans(ctx: &SessionContext, text: &str) -> Vec<StatementResult> {
    let (mut script, mut results) = (Script::new(text), Vec::new());
    while let Some(statement) = script.next_statement(ctx).unwrap() {
        let previous_line = text
            .lines()
            .take(statement.position().line() as usize - 1)
            .last();
        let comment = previous_line
            .and_then(|line| line.strip_prefix("--"))
            .unwrap_or("");
        let mut words = comment.split(|c: char| !c.is_alphanumeric());
        let operator = words.find(|word| word.ends_with("JoinExec"));
        if let Some(operator) = operator {
            let plan = explain_plan(ctx, statement.text().trim_start_matches("EXPLAIN")).await;
            assert_eq!(
                list_join_operators(&plan),
                [operator],
                "{}\n{plan}",
                statement.text()
            );
        }
        let sql = statement.text().to_owned();
        let result = async { statement.run(ctx).await?.collect().await };
        let batches = result
            .await
            .unwrap_or_else(|error| panic!("{error}\n{sql}"));
        results.push(StatementResult {
            operator: operator.map(str::to_owned),
            rows: format_rows(&batches),
            formatted_table: pretty_format_batches(&batches).unwrap().to_string(),
        });
    }
    results
}

async fn run_page(ctx: &SessionContext, page: &str) -> Vec<StatementResult> {
    let mut results = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(sql) = block.strip_prefix("sql\n") {
            results.extend(run_and_check_plans(ctx, sql).await);
        } else if let Some(table) = block
            .strip_prefix("text\n")
            .filter(|text| text.starts_with('+'))
        {
            assert_eq!(results.last().unwrap().formatted_table, table.trim_end());
        }
    }
    assert!(!results.is_empty());
    results
}

fn list_operators(results: &[StatementResult]) -> Vec<&str> {
    results
        .iter()
        .filter_map(|result| result.operator.as_deref())
        .dedup()
        .collect()
}

const JOIN_OPERATORS: [&str; 3] = [
    "MapJoinExec",
    "BucketMapJoinExec",
    "SortMergeBucketJoinExec",
];

#[tokio::test]
async fn walkthrough_uses_every_join_operator_and_is_repeatable() {
    let (directory, page) = (
        tempfile::tempdir().unwrap(),
        read_to_string("docs/walkthrough.md").unwrap(),
    );
    for _ in 0..2 {
        assert_eq!(
            list_operators(&run_page(&open_session(directory.path()).await, &page).await),
            JOIN_OPERATORS
        );
    }
}

#[tokio::test]
async fn demo_uses_every_join_operator_and_creates_no_files() {
    let (directory, demo) = (
        tempfile::tempdir().unwrap(),
        read_to_string("data/demo.sql").unwrap(),
    );
    let results = run_and_check_plans(&open_session(directory.path()).await, &demo).await;
    assert_eq!(list_operators(&results), JOIN_OPERATORS);
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[cfg(feature = "cli")]
#[test]
fn first_readme_example_runs_outside_repository() {
    let (directory, page) = (
        tempfile::tempdir().unwrap(),
        read_to_string("README.md").unwrap(),
    );
    let (_, rest) = page.split_once("mapjoin -c \"").unwrap();
    let (script, _) = rest.split_once('"').unwrap();
    let output =
        crate::support::run_shell(directory.path(), &["-q", "--format", "csv", "-c", script]);
    assert!(
        output
            .stdout
            .ends_with("plan,count(*)\n0,150000\n1,150000\n"),
        "{output:?}"
    );
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn reference_page_examples_run() {
    let data_directory = tempfile::tempdir().unwrap();
    let location = format!("'{}'", data_directory.path().display());
    let create_spark_table = format!(
        "CREATE TABLE t USING parquet CLUSTERED BY (customer_id) SORTED BY (customer_id) INTO 8 BUCKETS
         LOCATION {location} AS SELECT * FROM 'data/orders.csv'"
    );
    query_rows(&create_session().enable_url_table(), &create_spark_table).await;
    for name in ["statements", "settings", "migrating", "dialect"] {
        let page = read_to_string(format!("docs/{name}.md")).unwrap();
        let directory = tempfile::tempdir().unwrap();
        run_page(
            &open_session(directory.path()).await,
            &page.replace("'/data/orders'", &location),
        )
        .await;
    }
}

#[tokio::test]
async fn documented_spark_expression_differences_are_accurate() {
    let (ctx, page) = (
        create_session(),
        read_to_string("docs/migrating.md").unwrap(),
    );
    let (_, section) = page.split_once("## Expressions").unwrap();
    let table = section
        .lines()
        .filter_map(|line| line.strip_prefix("| `"))
        .collect_vec();
    assert!(table.len() > 3);
    for row in table {
        let cells = row
            .split(" | ")
            .map(|cell| cell.trim_matches(['`', ' ', '|']));
        let (query, message, replacement) = cells.collect_tuple().unwrap();
        assert_fails(&ctx, query, message).await;
        query_rows(&ctx, replacement).await;
    }
}

#[tokio::test]
async fn every_setting_is_documented_with_its_default() {
    let page = read_to_string("docs/settings.md").unwrap();
    let settings_query =
        "SELECT name, coalesce('`' || value || '`', 'none') FROM information_schema.df_settings
        WHERE name NOT LIKE 'datafusion.%'";
    let settings = query_rows(
        &create_session(),
        &format!("SET datafusion.catalog.information_schema=true; {settings_query}"),
    )
    .await;
    assert!(settings.len() > 10);
    for setting in settings {
        assert!(
            page.contains(&format!("| `{} |", setting.replace('|', "` | "))),
            "{setting}"
        );
    }
}

#[test]
fn example_programs_run() {
    quickstart::main().unwrap();
    bucketed_tables::main().unwrap();
}

#[tokio::test]
#[ignore = "needs the shared directory"]
async fn shared_tutorial_runs_twice_through_the_library() {
    let (directory, tutorial) = (
        tempfile::tempdir().unwrap(),
        read_to_string(get_shared_directory().join("tutorial.sql")).unwrap(),
    );
    for _ in 0..2 {
        let results =
            run_and_check_plans(&open_warehouse_session(directory.path()).await, &tutorial).await;
        assert_eq!(list_operators(&results), JOIN_OPERATORS);
        let join_results = results
            .iter()
            .filter(|result| result.operator.is_some())
            .collect_vec();
        assert_eq!(join_results[0].rows, ["8326"]);
        assert_eq!(
            join_results[1..]
                .iter()
                .map(|result| result.rows.len())
                .collect_vec(),
            [203; 3]
        );
    }
}

#[cfg(feature = "cli")]
#[test]
#[ignore = "needs the shared directory"]
fn shared_tutorial_runs_from_file_and_from_stdin() {
    use crate::support::{build_shell_command, run_command};

    let (directory, tutorial) = (
        tempfile::tempdir().unwrap(),
        get_shared_directory().join("tutorial.sql"),
    );
    let from_file = run_command(
        build_shell_command(directory.path())
            .arg("-f")
            .arg(&tutorial),
    );
    let from_stdin = run_command(
        build_shell_command(directory.path()).stdin(std::fs::File::open(&tutorial).unwrap()),
    );
    for output in [from_file, from_stdin] {
        assert!(
            output.status == Some(0) && !output.stderr.contains("Error"),
            "{output:?}"
        );
        assert!(output.stdout.contains("| 8326 "), "{output:?}");
        assert_eq!(output.stdout.matches("\n203 row(s) fetched").count(), 3);
    }
}
