//! DataFusion's own SQL tests, read from the datafusion-sqllogictest package.
//!
//! Each file runs on a session without the extension and on one with it. A record that passes
//! without the extension must pass with it. Without `ORDER BY`, rows are compared as multisets, or
//! only counted if there is a `LIMIT`. `--nocapture` shows the totals, and each record that fails
//! even without the extension.

use std::path::{Path, PathBuf};
use std::process::Command;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use datafusion_sqllogictest::{DFColumnType, TestContext, convert_batches};
use itertools::Itertools;
use md5::{Digest, Md5};
use sqllogictest::{ExpectedError, QueryExpect, Record, SortMode, StatementExpect};

use crate::support::contains_extension_join;

/// Omits `range_partitioning`, whose fixtures write into the package's source directory.
const FILES: [&str; 29] = [
    "cte",
    "dynamic_filter_pushdown_config",
    "eliminate_outer_join",
    "functional_dependencies",
    "intersection",
    "join_disable_repartition_joins",
    "join_is_not_distinct_from",
    "join_limit_pushdown",
    "join_lists",
    "join_only",
    "joins",
    "lateral_join",
    "negative_zero",
    "nested_loop_join_spill",
    "null_aware_anti_join",
    "predicates",
    "preserve_file_partitioning",
    "projection_pushdown",
    "propagate_empty_relation_outer_join",
    "push_down_filter_outer_joins",
    "push_down_filter_parquet",
    "push_down_topk_through_join",
    "pwmj",
    "same_column_name_cross_join",
    "sort_merge_join",
    "sort_merge_join_spill",
    "subquery",
    "subquery_sort",
    "union",
];

/// Records that pass without the extension and must not pass with it, each with the reason.
const EXCLUDED_RECORDS: [(&str, &str); 7] = [
    (
        "null_aware_anti_join.slt:174",
        "expects the row for which `NULL NOT IN (..) OR NULL NOT IN (..)` is NULL",
    ),
    (
        "functional_dependencies.slt:76",
        "expects two NULLs from DISTINCT",
    ),
    (
        "functional_dependencies.slt:142",
        "expects rows that are not sorted by the second key",
    ),
    (
        "functional_dependencies.slt:183",
        "expects two groups to be one",
    ),
    (
        "functional_dependencies.slt:228",
        "selects a column that a nullable unique key does not determine",
    ),
    (
        "subquery.slt:436",
        "expects another message for a scalar subquery with several rows",
    ),
    (
        "subquery.slt:454",
        "expects another message for a scalar subquery with several rows",
    ),
];

/// Fragments of the errors that DataFusion returns for valid subqueries that it does not support.
/// Records expect these errors, but the extension may run the subquery.
const UNSUPPORTED_SUBQUERY_ERRORS: [&str; 3] = [
    "OuterReferenceColumn",
    "Physical plan does not support logical expression",
    "plan after Analyzer",
];

fn find_test_files_directory() -> PathBuf {
    let run_cargo = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO"));
        command
            .args(arguments)
            .current_dir(env!("CARGO_MANIFEST_DIR"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    // `--filter-platform` is required offline, because other platforms' packages are not
    // downloaded.
    let metadata = run_cargo(&[
        "metadata",
        "--offline",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ]);
    let metadata: serde_json::Value = serde_json::from_slice(&metadata).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|package| package["name"] == "datafusion-sqllogictest");
    Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("test_files")
}

enum Expected {
    Success,
    Error(ExpectedError),
    Rows {
        rows: Vec<String>,
        is_unordered: bool,
    },
}

struct Case {
    location: String,
    sql: String,
    expected: Expected,
}

fn parse_cases(file: &Path) -> Vec<Case> {
    let to_case = |record| {
        let (loc, sql, expected) = match record {
            Record::Statement {
                loc, sql, expected, ..
            } => match expected {
                StatementExpect::Error(error) => (loc, sql, Expected::Error(error)),
                _ => (loc, sql, Expected::Success),
            },
            Record::Query {
                loc, sql, expected, ..
            } => match expected {
                QueryExpect::Error(error) => (loc, sql, Expected::Error(error)),
                QueryExpect::Results {
                    results, sort_mode, ..
                } => {
                    let rows = results.iter().map(|row| row.trim_end().into()).collect();
                    let is_unordered = sort_mode == Some(SortMode::RowSort);
                    (loc, sql, Expected::Rows { rows, is_unordered })
                }
            },
            _ => return None,
        };
        let name = Path::new(loc.file()).file_name().unwrap().display();
        Some(Case {
            location: format!("{name}:{}", loc.line()),
            sql,
            expected,
        })
    };
    let records = sqllogictest::parse_file::<DFColumnType>(file).unwrap();
    records.into_iter().filter_map(to_case).collect()
}

struct QueryResult {
    rows: Vec<String>,
    /// The value count and MD5 hash of the sorted rows, which is how `.slt` files record long
    /// results.
    digest: String,
    is_ordered: bool,
    has_unordered_limit: bool,
    used_extension_join: bool,
}

fn is_ordered(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Sort(_) => true,
        LogicalPlan::Limit(_) | LogicalPlan::Projection(_) => is_ordered(plan.inputs()[0]),
        _ => false,
    }
}

async fn run_query(ctx: &SessionContext, sql: &str) -> Result<QueryResult> {
    let dataframe = ctx.sql(sql).await?;
    let mut has_unordered_limit = false;
    dataframe.logical_plan().apply_with_subqueries(|node| {
        has_unordered_limit |= matches!(node, LogicalPlan::Limit(_)) && !is_ordered(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let plan = dataframe.create_physical_plan().await?;
    let used_extension_join =
        contains_extension_join(&displayable(plan.as_ref()).indent(false).to_string());
    let schema = plan.schema();
    let batches = collect(plan, dataframe.task_ctx().into()).await?;
    let rows = convert_batches(&schema, batches, false)
        .map_err(|error| datafusion::error::DataFusionError::External(error.into()))?;
    let format_row = |row: &Vec<String>| row.join(" ").trim_end().to_owned();
    let values = rows
        .iter()
        .sorted()
        .flatten()
        .map(|value| format!("{value}\n"));
    let values = values.collect_vec();
    let hash = u128::from_be_bytes(Md5::digest(values.concat()).into());
    Ok(QueryResult {
        digest: format!("{} values hashing to {hash:032x}", values.len()),
        rows: rows.iter().map(format_row).collect(),
        is_ordered: is_ordered(dataframe.logical_plan()),
        has_unordered_limit,
        used_extension_join,
    })
}

/// Compares `result` with `expected`. Returns whether one of the extension's joins ran, or a
/// description of the mismatch.
fn check_result(result: Result<QueryResult>, expected: &Expected) -> Result<bool, String> {
    match (result, expected) {
        (Err(error), Expected::Error(expected))
            if expected.is_match(&format!("DataFusion error: {error}"), None) =>
        {
            Ok(false)
        }
        (Err(error), _) => Err(error.to_string()),
        (Ok(result), Expected::Error(expected))
            if UNSUPPORTED_SUBQUERY_ERRORS
                .iter()
                .any(|fragment| expected.to_string().contains(fragment)) =>
        {
            Ok(result.used_extension_join)
        }
        (Ok(result), Expected::Error(expected)) => {
            Err(format!("got {:?}, expected {expected}", result.rows))
        }
        (Ok(result), Expected::Success) => Ok(result.used_extension_join),
        (Ok(result), Expected::Rows { rows, is_unordered }) => {
            let is_match = if *is_unordered && *rows == [result.digest] {
                true
            } else if result.has_unordered_limit {
                result.rows.len() == rows.len()
            } else if result.is_ordered && !is_unordered {
                result.rows == *rows
            } else {
                result.rows.iter().sorted().eq(rows.iter().sorted())
            };
            let mismatch = || format!("got {:?}\nexpected {rows:?}", result.rows);
            is_match
                .then_some(result.used_extension_join)
                .ok_or_else(mismatch)
        }
    }
}

async fn run_cases(name: &Path, cases: &[Case], with_extension: bool) -> Vec<Result<bool, String>> {
    let fixtures = TestContext::try_new_for_test_file(name).await.unwrap();
    let mut ctx = fixtures.session_ctx().clone();
    if with_extension {
        ctx = ctx.with_mapjoin();
    }
    let scratch_directory = tempfile::tempdir().unwrap();
    let mut results = Vec::new();
    for case in cases {
        let sql = (case.sql).replace(
            "test_files/scratch",
            scratch_directory.path().to_str().unwrap(),
        );
        results.push(check_result(run_query(&ctx, &sql).await, &case.expected));
    }
    results
}

#[tokio::test(flavor = "multi_thread")]
async fn extension_passes_every_record_that_datafusion_passes() {
    let directory = find_test_files_directory();
    let (
        mut explain_count,
        mut builtin_failure_count,
        mut excluded_count,
        mut passed_count,
        mut extension_join_count,
    ) = (0, 0, 0, 0, 0);
    let mut failures = Vec::new();
    for name in FILES {
        let name = Path::new(name).with_extension("slt");
        let mut cases = parse_cases(&directory.join(&name));
        let is_explain = |case: &mut Case| {
            let mut lines = case.sql.lines().filter(|line| !line.starts_with("--"));
            lines.join(" ").trim().to_lowercase().starts_with("explain")
        };
        explain_count += cases.extract_if(.., is_explain).count();
        let builtin_results = run_cases(&name, &cases, false).await;
        let extension_results = run_cases(&name, &cases, true).await;
        for (Case { location, sql, .. }, builtin_result, extension_result) in
            itertools::izip!(cases, builtin_results, extension_results)
        {
            match (builtin_result, extension_result) {
                (Err(error), _) => {
                    println!(
                        "{location} fails without the extension: {:.100}",
                        error.replace('\n', " ")
                    );
                    builtin_failure_count += 1;
                }
                _ if EXCLUDED_RECORDS
                    .iter()
                    .any(|(excluded_location, _)| *excluded_location == location) =>
                {
                    excluded_count += 1
                }
                (_, Ok(used_extension_join)) => {
                    passed_count += 1;
                    extension_join_count += usize::from(used_extension_join);
                }
                (_, Err(error)) => failures.push(format!("{location}\n{sql}\n{error:.1500}")),
            }
        }
    }
    println!(
        "{passed_count} records passed, {extension_join_count} of them with an extension join. Skipped: {explain_count} \
         EXPLAINs, {builtin_failure_count} that fail without the extension, {excluded_count} excluded"
    );
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(
        extension_join_count > 400,
        "{extension_join_count} records used an extension join, expected more than 400"
    );
}
