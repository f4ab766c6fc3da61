//! `USING json` and `JsonSerDe`.

use itertools::Itertools;

use super::{LENIENT, assert_read_fails, assert_reads, assert_round_trip, create_file_table};
use crate::support::assert_fails;

const SPARK_JSON: &str = "(a INT, b STRING, c ARRAY<INT>, d DOUBLE) USING json";
const JSON_SERDE: &str = "ROW FORMAT SERDE 'org.apache.hive.hcatalog.data.JsonSerDe'";

#[tokio::test]
async fn spark_values_are_read() {
    let lines = [
        (
            r#"{"d":1.5,"a":1,"b":"x\u00e9\"","c":[1,null],"other":{}}"#,
            "1|xé\"|[1, NULL]|1.5",
        ),
        (r#" {"A":2,"b":1.50,"d":"NaN"} "#, "2|1.50|NULL|NaN"),
        (
            r#"{"a":3,"a":4,"A":5,"b":{"k": [1, 2]},"c":[]}"#,
            r#"4|{"k": [1, 2]}|[]|NULL"#,
        ),
        (r#"[{"a":"","b":"","d":-Infinity}]"#, "NULL||NULL|-inf"),
        ("{}", "NULL|NULL|NULL|NULL"),
    ];
    let contents = lines.iter().map(|(line, _)| line).join("\r\n\r\n");
    assert_reads(SPARK_JSON, contents, &lines.map(|(_, row)| row)).await;
    let multi_line = "(a INT, t TIMESTAMP) USING json OPTIONS (multiLine true)";
    let expected = ["1|NULL", "NULL|1970-01-01T00:01:00"];
    assert_reads(multi_line, "[\n{\"a\":\n1},\n{\"t\": 60}\n]\n", &expected).await;
}

#[tokio::test]
async fn unreadable_values_are_errors_unless_the_table_asks_for_null() {
    for (line, message, lenient_row) in [
        (
            r#"{"a":"3","d":1}"#,
            "line 2: column a contains",
            "NULL|NULL|NULL|1.0",
        ),
        (
            r#"{"a":1.5,"c":7,"b":true}"#,
            "line 2: column",
            "NULL|true|NULL|NULL",
        ),
        (r#"{"a":1,"#, "multiLine", "NULL|NULL|NULL|NULL"),
        (
            "null",
            "line 2: the JSON is not valid",
            "NULL|NULL|NULL|NULL",
        ),
    ] {
        let contents = format!("{{\"a\":0}}\n{line}");
        assert_read_fails(SPARK_JSON, &contents, message).await;
        let expected = ["0|NULL|NULL|NULL", lenient_row];
        assert_reads(&format!("{SPARK_JSON} {LENIENT}"), &contents, &expected).await;
    }
    for (line, message) in [("{'a':7}", "single quotes"), ("{} {}", "text follows")] {
        assert_read_fails(&format!("{SPARK_JSON} {LENIENT}"), line, message).await;
    }
}

#[tokio::test]
async fn nested_values_round_trip_and_compaction_loses_no_key() {
    let columns =
        "(n INT, m MAP<INT,ARRAY<STRING>>, s STRUCT<at: TIMESTAMP, x: FLOAT, bytes: BINARY>)";
    let contents = r#"{"N":"1","m":{"2":["a\nb",null],"3":null},"s":{"AT":"2024-01-02 03:04:05.5","x":"Infinity","bytes":"YWI="}}
        {"_col0":2,"m":{},"s":{},"undeclared":1}"#;
    let declaration = format!("{columns} {JSON_SERDE}");
    let expected = [
        "1|{2: [a\nb, NULL], 3: NULL}|{at: 2024-01-02T03:04:05.500, x: inf, bytes: 6162}",
        "2|{}|{at: NULL, x: NULL, bytes: NULL}",
    ];
    assert_reads(&declaration, contents, &expected).await;
    let (ctx, _directory) = create_file_table(&declaration, contents).await;
    for clauses in [
        "STORED AS JSONFILE",
        "USING json",
        "USING json OPTIONS (multiLine true)",
    ] {
        assert_round_trip(&ctx, clauses).await;
    }
    assert_fails(&ctx, "ALTER TABLE t COMPACT", "line 2: an object has a key").await;
}
