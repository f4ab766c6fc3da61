//! Arrays, maps and structs in Hive's text format, and NULL in place of unreadable values.

use itertools::Itertools;

use super::{LENIENT, assert_read_fails, assert_reads, assert_round_trip, create_file_table};
use crate::support::assert_fails;

const DELIMITED: &str = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' \
    COLLECTION ITEMS TERMINATED BY ';' MAP KEYS TERMINATED BY ':'";

#[tokio::test]
async fn nested_values_are_read_as_hive_does() {
    let columns =
        "(b ARRAY<STRING>, c MAP<STRING,STRING>, d STRUCT<x:STRING,y:INT>, e ARRAY<ARRAY<INT>>)";
    let lines = [
        (
            "a;b,k:1;j:2,x;3,1:2;3",
            "[a, b]|{k: 1, j: 2}|{x: x, y: 3}|[[1, 2], [3]]",
        ),
        (",,,", "[]|{}|{x: , y: NULL}|[]"),
        (r"\N,\N,\N,\N", "NULL|NULL|NULL|NULL"),
        (
            r"\N;,k;k:2;j:\N;\N:4;:5,x,;",
            "[NULL, ]|{k: NULL, j: NULL, : 5}|{x: x, y: NULL}|[[], []]",
        ),
        (
            r";,k:1:2,x;3;4,\N;1",
            "[, ]|{k: 1:2}|{x: x, y: 3}|[NULL, [1]]",
        ),
        ("a", "[a]|NULL|NULL|NULL"),
    ];
    let declaration = format!("{columns} {DELIMITED}");
    let contents = lines.iter().map(|(line, _)| line).join("\n");
    assert_reads(&declaration, &contents, &lines.map(|(_, row)| row)).await;

    let (ctx, _directory) = create_file_table(&declaration, &contents).await;
    assert_round_trip(&ctx, "STORED AS TEXTFILE").await;
    let escaped = DELIMITED.replace("BY ','", "BY ',' ESCAPED BY '~'");
    assert_round_trip(&ctx, &escaped).await;
    assert_fails(
        &ctx,
        &format!("CREATE TABLE c {DELIMITED} AS SELECT * FROM t"),
        "ESCAPED BY",
    )
    .await;
    assert_fails(
        &ctx,
        "ALTER TABLE t COMPACT",
        "which rewriting it would lose",
    )
    .await;
    let ambiguous = "CREATE TABLE e STORED AS TEXTFILE AS SELECT make_array('') AS a";
    assert_fails(&ctx, ambiguous, "only element").await;
}

#[tokio::test]
async fn deeper_levels_use_control_characters() {
    let declaration = "(m MAP<INT,ARRAY<STRUCT<a:INT,b:STRING>>>) STORED AS TEXTFILE";
    let expected = ["{1: [{a: 2, b: x}, {a: 3, b: y}], 4: []}", "{}"];
    assert_reads(declaration, "1\x032\x05x\x043\x05y\x024\x03\n\n", &expected).await;
}

#[tokio::test]
async fn unreadable_values_are_null_only_on_request() {
    let declaration = format!("(i INT, d DATE, n DECIMAL(3,1), m MAP<INT,BOOLEAN>) {DELIMITED}");
    let contents = "1,2024-01-02,1,1:true\n2.9,not a date at all,1000,x:true;2:maybe\n";
    assert_read_fails(&declaration, contents, "mapjoin.unreadable.as.null").await;
    let lenient = format!("{declaration} {LENIENT}");
    assert_reads(
        &lenient,
        contents,
        &["1|2024-01-02|1.0|{1: true}", "2|NULL|NULL|{2: NULL}"],
    )
    .await;
    let (ctx, _directory) = create_file_table(&lenient, contents).await;
    assert_fails(&ctx, "ALTER TABLE t COMPACT", "line 2").await;
}
