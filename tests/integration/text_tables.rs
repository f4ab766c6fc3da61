//! Hive's delimited text format, including files from other engines, editors and spreadsheets.

use std::io::Write;

use datafusion::common::Result;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use itertools::Itertools;

use crate::support::{
    assert_fails, create_session, explain_plan, get_shared_directory, list_join_operators,
    query_rows, query_sorted_rows, try_query_rows,
};
use crate::warehouse::get_file_statuses;

const CSV_DECLARATION: &str =
    "(id INT, name STRING, price DECIMAL(5,2)) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','";

/// Runs `query` on a table `t` whose only file is called `name` and contains `contents`.
async fn query_file(
    declaration: &str,
    name: &str,
    contents: impl AsRef<[u8]>,
    query: &str,
) -> Result<Vec<String>> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), contents).unwrap();
    let (clauses, properties) = declaration.split_at(
        declaration
            .find("TBLPROPERTIES")
            .unwrap_or(declaration.len()),
    );
    let location = directory.path().display();
    try_query_rows(
        &create_session(),
        &format!("CREATE TABLE t {clauses} LOCATION '{location}' {properties}; {query}"),
    )
    .await
}

async fn read_all_rows(declaration: &str, contents: impl AsRef<[u8]>) -> Result<Vec<String>> {
    query_file(declaration, "file.txt", contents, "SELECT * FROM t").await
}

#[tokio::test]
async fn nulls_missing_fields_and_extra_fields_are_parsed() {
    let actual = read_all_rows(
        CSV_DECLARATION,
        "1,a,1.005,extra\n\\N,\\N,\\N\n,,\n 4 \n5, b ",
    )
    .await
    .unwrap();
    assert_eq!(
        actual,
        [
            "1|a|1.01",
            "NULL|NULL|NULL",
            "NULL||NULL",
            "4|NULL|NULL",
            "5| b |NULL"
        ]
    );
    let actual = read_all_rows(
        CSV_DECLARATION,
        "10.00,a,1.2505E+01\n0.,b,0E-10\n-3,c,-5e-1",
    )
    .await
    .unwrap();
    assert_eq!(actual, ["10|a|12.51", "0|b|0.00", "-3|c|-0.50"]);
    let default_declaration = "(b BOOLEAN, d DATE, x DOUBLE, at TIMESTAMP) STORED AS TEXTFILE";
    let actual = read_all_rows(
        default_declaration,
        "TRUE\x012024-1-5\x01-Infinity\x019999-12-31 23:59:59.5\n",
    )
    .await;
    assert_eq!(
        actual.unwrap(),
        ["true|2024-01-05|-inf|9999-12-31T23:59:59.500"]
    );
}

#[tokio::test]
async fn bom_line_endings_and_blank_lines_are_accepted() {
    let with_header = format!("{CSV_DECLARATION} TBLPROPERTIES ('skip.header.line.count'='1')");
    for (declaration, contents) in [
        (CSV_DECLARATION, "1,a,2\r\n2,b,3\r\n"),
        (CSV_DECLARATION, "1,a,2\r2,b,3\r"),
        (CSV_DECLARATION, "\u{feff}1,a,2\n2,b,3"),
        (CSV_DECLARATION, "\n\n1,a,2\r\n\r\n  \n2,b,3\n\n"),
        (
            &with_header,
            "\u{feff}\r\nid,name,price\r\n\r\n1,a,2\r\n2,b,3\r\n",
        ),
    ] {
        assert_eq!(
            read_all_rows(declaration, contents).await.unwrap(),
            ["1|a|2.00", "2|b|3.00"],
            "{contents:?}"
        );
    }
}

#[tokio::test]
async fn malformed_text_is_an_error_with_diagnosis() {
    let string_declaration = "(a STRING, b STRING) STORED AS TEXTFILE";
    let cases: [(_, &[u8], _); _] = [
        (
            CSV_DECLARATION,
            b"1,a,2\r\n\r\n2x,b,3\r\n",
            "file.txt, line 3: column id contains \"2x\"",
        ),
        (
            CSV_DECLARATION,
            b"1,a,2\n2,b,1000\n",
            "line 2: column price contains \"1000\", which is not a DECIMAL(5,2)",
        ),
        (
            CSV_DECLARATION,
            b"1;a;2,5\n2;b;3\n",
            "separated by ';', not ','",
        ),
        (
            string_declaration,
            b"a\tb\n",
            r"separated by '\t', not '\001'",
        ),
        (
            string_declaration,
            b"A\x01b\nx\x01y\n",
            "line 1: the line is a header",
        ),
        (
            CSV_DECLARATION,
            b"1,a,2\n1.5,b,3",
            "column id contains \"1.5\"",
        ),
        (CSV_DECLARATION, b"1,a,2\n1,b,9E+99", "column price"),
        (
            string_declaration,
            b"\"x\"\x01\"y\"\n",
            "every field is in quotes",
        ),
        (
            CSV_DECLARATION,
            b"No.,Who,Cost\n1,a,2\n",
            "skip.header.line.count",
        ),
        (
            CSV_DECLARATION,
            b"1,a,2\n2,\"Smith, 5\",3\n",
            "line 2: a quoted field",
        ),
        (
            CSV_DECLARATION,
            b"1,a,2\n2,caf\xe9,3\n",
            "line 2: the text is not UTF-8",
        ),
    ];
    for (declaration, contents, message) in cases {
        let error = read_all_rows(declaration, contents)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(message), "{error}");
    }
    let count = query_file(
        CSV_DECLARATION,
        "f",
        "No.,Who,Cost\n1,a,2\n",
        "SELECT count(*) FROM t",
    )
    .await;
    assert!(count.is_err(), "{count:?}");
}

#[tokio::test]
async fn large_and_compressed_files_return_each_row_once() {
    let text = (0..30_000)
        .map(|i| format!("{i},{}\r\n", "x".repeat(i % 700)))
        .join("");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    zlib.write_all(text.as_bytes()).unwrap();
    let totals_query = "SELECT count(*), sum(id) FROM t";
    for (name, bytes) in [
        ("f.gz", gzip.finish().unwrap()),
        ("f.deflate", zlib.finish().unwrap()),
    ] {
        assert_eq!(
            query_file(CSV_DECLARATION, name, &bytes, totals_query)
                .await
                .unwrap(),
            ["30000|449985000"]
        );
        let truncation_error = query_file(
            CSV_DECLARATION,
            name,
            &bytes[..bytes.len() / 2],
            totals_query,
        )
        .await
        .unwrap_err();
        assert!(
            truncation_error.to_string().contains(name),
            "{truncation_error}"
        );
    }
    assert_eq!(
        query_file(CSV_DECLARATION, "f", &text, totals_query)
            .await
            .unwrap(),
        ["30000|449985000"]
    );
    let error = query_file(CSV_DECLARATION, "f", text + "x\r\n", totals_query)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("line 30001"), "{error}");
}

#[tokio::test]
async fn written_value_round_trips_or_is_rejected() {
    let ctx = create_session();
    let values = [
        "s",
        "",
        " ",
        "a,b",
        "\\",
        "\\N",
        "a\nb",
        "a\rb",
        "\"a",
        "\u{feff}a",
        "a;b",
        "é",
        "\"a\"",
    ];
    for (clauses, rejected_values) in [
        ("", vec!["a,b", "\\N", "a\nb", "a\rb", "\u{feff}a"]),
        (r"ESCAPED BY '\\'", vec!["\u{feff}a"]),
        (
            "TBLPROPERTIES ('skip.header.line.count'='2')",
            vec!["a,b", "\\N", "a\nb", "a\rb", "\u{feff}a"],
        ),
    ] {
        query_rows(&ctx, &format!("CREATE OR REPLACE TABLE t (s STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' {clauses}")).await;
        for value in values {
            let insert = ctx
                .sql(&format!("INSERT OVERWRITE t VALUES ('{value}'), (NULL)"))
                .await;
            let write_result = insert.unwrap().collect().await;
            assert_eq!(
                write_result.is_err(),
                rejected_values.contains(&value),
                "{value:?} {clauses}"
            );
            if write_result.is_ok() {
                assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, [value, "NULL"]);
            }
        }
    }
    assert_fails(
        &ctx,
        "INSERT INTO t VALUES ('a,b')",
        "column s contains \"a,b\"",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs the shared files from Hive's tests"]
async fn shared_hive_files_validate_and_join_correctly() {
    let ctx = create_session();
    let format_create_table = |name: &str, key_type: &str, layout: &str, directory: &str| {
        let location = get_shared_directory().join("hive-data").join(directory);
        format!(
            "CREATE TABLE {name} (key {key_type}, value STRING) CLUSTERED BY (key) {layout} BUCKETS LOCATION '{}'",
            location.display()
        )
    };
    for statement in [
        format_create_table(
            "big",
            "STRING",
            "SORTED BY (key) INTO 4",
            "auto_sortmerge_join/big",
        ),
        format_create_table(
            "small",
            "STRING",
            "SORTED BY (key) INTO 4",
            "auto_sortmerge_join/small",
        ),
        format_create_table("ints", "INT", "INTO 2", "bucketed_files"),
        format_create_table("misdeclared", "INT", "INTO 4", "bmj")
            + " TBLPROPERTIES ('bucketing_version'='2')",
    ] {
        query_rows(&ctx, &statement).await;
    }
    assert_eq!(get_file_statuses(&ctx, "big").await, ["ok"; 4]);
    assert_eq!(get_file_statuses(&ctx, "ints").await, ["ok"; 2]);
    assert_eq!(
        get_file_statuses(&ctx, "misdeclared").await,
        ["misplaced"; 4]
    );
    let sorted_join = "SELECT * FROM big JOIN small USING (key)";
    query_rows(&ctx, "SET hive.auto.convert.join=false").await;
    assert_eq!(
        list_join_operators(&explain_plan(&ctx, sorted_join).await),
        ["SortMergeBucketJoinExec"]
    );
    for join in [
        sorted_join,
        "SELECT * FROM misdeclared a JOIN misdeclared b USING (key)",
    ] {
        let actual = query_sorted_rows(&ctx, &format!("SET mapjoin.enabled=true; {join}")).await;
        assert!(!actual.is_empty());
        assert_eq!(
            actual,
            query_sorted_rows(&ctx, &format!("SET mapjoin.enabled=false; {join}")).await
        );
    }
}
