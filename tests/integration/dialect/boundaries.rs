//! Each entry point and each view keeps its own dialect.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{col, lit};
use datafusion_mapjoin::prelude::*;

use crate::support::{create_datafusion_session, create_session, format_rows, query_rows};

const QUERY: &str = "SELECT 7 / 2 AS q, concat('a', NULL) AS c";
const HIVE_ROW: &str = "3.5|NULL";
const DATAFUSION_ROW: &str = "3|a";

#[tokio::test]
async fn setting_changes_only_hiveql() {
    let ctx = create_session();
    assert_eq!(query_rows(&ctx, QUERY).await, [HIVE_ROW]);
    let batches = ctx.sql(QUERY).await.unwrap().collect().await.unwrap();
    assert_eq!(format_rows(&batches), [DATAFUSION_ROW]);
    let script = format!("SET mapjoin.dialect=datafusion; SELECT '\\'; RESET; {QUERY}");
    assert_eq!(query_rows(&ctx, &script).await, [DATAFUSION_ROW]);
}

#[tokio::test]
async fn dataframe_methods_on_a_hiveql_result_use_datafusion_rules() {
    let result = create_session()
        .hiveql("SELECT 7 AS n, 7 / 2 AS q")
        .await
        .unwrap();
    let result = result.select([col("n") / lit(2), col("q")]).unwrap();
    assert_eq!(format_rows(&result.collect().await.unwrap()), ["3|3.5"]);
}

#[tokio::test]
async fn views_keep_their_dialect() {
    let ctx = create_datafusion_session();
    let script = format!(
        "CREATE VIEW d AS {QUERY}; SET mapjoin.dialect=hive; CREATE VIEW h AS {QUERY};
         SELECT * FROM d, h"
    );
    let expected = [format!("{DATAFUSION_ROW}|{HIVE_ROW}")];
    assert_eq!(query_rows(&ctx, &script).await, expected);
    let script = "SET mapjoin.dialect=datafusion; SELECT * FROM d, h";
    assert_eq!(query_rows(&ctx, script).await, expected);
}

#[tokio::test]
async fn user_function_replaces_hive_function_of_the_same_name() {
    let ctx = create_session();
    let implementation = Arc::new(|_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(42.into())));
    ctx.register_udf(create_udf(
        "split",
        vec![DataType::Utf8],
        DataType::Int32,
        Volatility::Immutable,
        implementation,
    ));
    assert_eq!(query_rows(&ctx, "SELECT split('a')").await, ["42"]);
}

#[tokio::test]
async fn unnamed_columns_are_named_by_their_text() {
    let query = "SELECT 0, 0, k / 2, CAST(k AS STRING) FROM (SELECT 1 AS k) t";
    let result = create_session().hiveql(query).await.unwrap();
    let names = Vec::from_iter(result.schema().fields().iter().map(|field| field.name()));
    assert_eq!(names, ["0", "0:1", "k / 2", "k"]);
}

#[cfg(feature = "cli")]
#[test]
fn shell_reads_the_dialect_from_its_flag_and_environment() {
    use crate::support::{build_shell_command, run_command};
    let directory = tempfile::tempdir().unwrap();
    for (variable, flags, expected) in [
        ("hive", &[][..], "3.5\n"),
        ("datafusion", &[], "3\n"),
        ("hive", &["--dialect", "datafusion"], "3\n"),
    ] {
        let mut command = build_shell_command(directory.path());
        command.env("MAPJOIN_DIALECT", variable).args(flags);
        assert_eq!(
            run_command(command.args(["-S", "-e", "SELECT 7 / 2"])).stdout,
            expected
        );
    }
}
