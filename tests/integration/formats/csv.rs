//! `USING csv`, `OpenCSVSerde` and `USING text`.

use itertools::Itertools;

use super::{LENIENT, assert_read_fails, assert_reads, assert_round_trip, create_file_table};
use crate::support::{assert_fails, query_rows};

const SPARK_CSV: &str = "(a INT, b STRING, c DOUBLE) USING csv";
const OPEN_CSV: &str = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'";

#[tokio::test]
async fn spark_quotes_escapes_and_nulls_are_read() {
    let lines = [
        (r#"1,"a,b",2"#, "1|a,b|2.0"),
        (r#"2,"a\"b\\c\d",NaN"#, r#"2|a"b\c\d|NaN"#),
        (r#"3,"",-Inf"#, "3|NULL|-inf"),
        (r#"4,a"b\c,"1""#, r#"4|a"b\c|1.0"#),
        (r#"5, "a" , 1,extra"#, r#"5| "a" |1.0"#),
        (r#"+6,"a" "#, "6|a|NULL"),
        (",", "NULL|NULL|NULL"),
    ];
    let contents = lines.iter().map(|(line, _)| line).join("\r\n  \r\n");
    assert_reads(
        SPARK_CSV,
        format!("\u{feff}{contents}"),
        &lines.map(|(_, row)| row),
    )
    .await;
}

#[tokio::test]
async fn spark_options_are_applied() {
    for (options, contents, expected) in [
        (
            "header true, sep '||', comment '#'",
            "# note\n\nx||y\n1||a|b\n#2\n",
            "1|a|b|NULL",
        ),
        (
            r#"escape '"', nullValue 'x'"#,
            r#"x,"a""b","x""#,
            r#"NULL|a"b|NULL"#,
        ),
        ("nullValue 'x'", r#"1,"","#, "1||NULL"),
        ("quote ''", r#"1,"a,2"#, r#"1|"a|2.0"#),
        (
            "ignoreLeadingWhiteSpace true, ignoreTrailingWhiteSpace true",
            r#" 1 , " a" ,2"#,
            "1| a|2.0",
        ),
        (
            "multiLine true, header true",
            "a,\"b\r\nb\"\r\n1,\"x\r\ny\",2\r\n",
            "1|x\ny|2.0",
        ),
        ("mode 'PERMISSIVE'", "1.0,a,b", "NULL|a|NULL"),
    ] {
        assert_reads(
            &format!("{SPARK_CSV} OPTIONS ({options})"),
            contents,
            &[expected],
        )
        .await;
    }
    let dates = "(d DATE, t TIMESTAMP) USING csv OPTIONS (dateFormat 'd/MM/yyyy', timestampFormat 'yyyyMMdd hh:mm a XXX')";
    let contents = "1/02/2024,20240201 01:30 PM +02:00\n";
    assert_reads(dates, contents, &["2024-02-01|2024-02-01T11:30:00"]).await;
    assert_read_fails(dates, "1/02/24,", "a date in the format 'd/MM/yyyy'").await;
}

#[tokio::test]
async fn files_that_spark_would_misread_are_errors() {
    for (contents, message) in [
        (
            "1,a,2\n2,\"a\"\"b\",3",
            "line 2: a quoted value contains a quote",
        ),
        ("1,\"a\nb\",2", "multiLine"),
        ("a,b,c\n1,x,2", "the option header"),
        ("1;x;2\n", "separated by ';'"),
        ("1,a,2\n\"x\\\"\",a,2", "line 2: column a contains"),
        ("1,a,2\n 2,a,2", "mapjoin.unreadable.as.null"),
    ] {
        assert_read_fails(SPARK_CSV, contents, message).await;
    }
    assert_read_fails(
        &format!(r"{SPARK_CSV} OPTIONS (lineSep '\n')"),
        "1,a\r\n",
        "lineSep",
    )
    .await;
}

#[tokio::test]
async fn records_that_span_blocks_are_read_once() {
    let contents = (0..30_000)
        .map(|i| format!("{i},\"{}\",1\r\n", "line\r\n".repeat(i % 30)))
        .join("");
    let (ctx, _directory) =
        create_file_table(&format!("{SPARK_CSV} OPTIONS (multiLine true)"), contents).await;
    let totals = query_rows(&ctx, "SELECT count(*), sum(a), sum(length(b)) FROM t").await;
    assert_eq!(totals, ["30000|449985000|2175000"]);
}

#[tokio::test]
async fn open_csv_reads_strings_as_hive_does() {
    let lines = [
        (r#"01,"a,b","""#, "01|a,b|"),
        (r#"2,"a\"b","a""b""#, r#"2|a"b|a"b"#),
        (r#"3,"a"b,a"b"c"#, r#"3|a"b|a"b"c"#),
        (r#"4, "a" ,x"#, r#"4|a" |x"#),
        ("", "NULL|NULL|NULL"),
        (r"5,\N,a\\b,extra", r"5|N|a\b"),
        ("6,", "6||NULL"),
    ];
    let declaration = format!("(a INT, b STRING, c STRING) {OPEN_CSV}");
    let contents = lines.iter().map(|(line, _)| line).join("\n");
    assert_reads(&declaration, &contents, &lines.map(|(_, row)| row)).await;
    assert_read_fails(&declaration, "7,a\"b,x", "line 1: a quote is not closed").await;
    assert_reads(
        &format!("{declaration} {LENIENT}"),
        "7,a\"b,x",
        &["7|NULL|NULL"],
    )
    .await;
    let properties = "WITH SERDEPROPERTIES ('separatorChar'=';', 'quoteChar'='~') \
        TBLPROPERTIES ('skip.header.line.count'='1')";
    assert_reads(
        &format!("{declaration} {properties}"),
        "title\n1;~a;b~;c",
        &["1|a;b|c"],
    )
    .await;

    let (ctx, _directory) = create_file_table(&declaration, &contents).await;
    assert_round_trip(&ctx, OPEN_CSV).await;
    assert_fails(
        &ctx,
        "INSERT INTO t VALUES (NULL, 'b', 'c')",
        "would read as an empty string",
    )
    .await;
}

#[tokio::test]
async fn written_csv_is_read_back_or_refused() {
    let declaration = "(s STRING, d DATE, t TIMESTAMP, n DECIMAL(5,2)) USING json";
    let contents = r##"{"s":" a\\\"b,\t","d":"2024-01-02","t":"2024-01-02T03:04:05.678Z","n":1.5}
        {}
        {"s":"#"}"##;
    let (ctx, _directory) = create_file_table(declaration, contents).await;
    for options in [
        "header true",
        r"sep '\t', comment '#', ignoreLeadingWhiteSpace true",
        r#"escape '"', nullValue 'NA', quoteAll true, lineSep '\r\n'"#,
        "dateFormat 'dd MMM yyyy', timestampFormat 'M/d/yyyy H:mm:ss.SSS'",
    ] {
        assert_round_trip(&ctx, &format!("USING csv OPTIONS ({options})")).await;
    }
    let script = "CREATE TABLE one (a STRING) USING csv; INSERT INTO one VALUES ('a'), (NULL); SELECT * FROM one";
    assert_eq!(query_rows(&ctx, script).await, ["a", "NULL"]);
    assert_fails(&ctx, "INSERT INTO one VALUES ('')", "nullValue").await;
    assert_fails(&ctx, "INSERT INTO one VALUES ('a\nb')", "line break").await;
    let lossy = "CREATE TABLE lossy USING csv OPTIONS (timestampFormat 'yyyy-MM-dd HH:mm') AS SELECT * FROM t";
    assert_fails(&ctx, lossy, "would lose digits").await;
}

#[tokio::test]
async fn spark_text_has_one_row_for_each_line() {
    let (ctx, _directory) = create_file_table("USING text", "value\r\n\n\\N\x01 \"b").await;
    assert_eq!(
        query_rows(&ctx, "SELECT value FROM t").await,
        ["value", "", "\\N\x01 \"b"]
    );
    assert_round_trip(&ctx, "USING text").await;
    assert_fails(&ctx, "INSERT INTO t VALUES (NULL)", "empty line").await;
    assert_fails(
        &ctx,
        "CREATE TABLE two USING text AS SELECT 'a' AS a, 'b' AS b",
        "exactly one column",
    )
    .await;
}
