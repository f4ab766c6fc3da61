//! The statements that declare each format.

use super::assert_reads;
use crate::support::{assert_fails, create_session, open_warehouse_session, query_rows};

#[tokio::test]
async fn definitions_persist_and_show_create_table_reproduces_them() {
    for clauses in [
        "USING orc OPTIONS (compression 'zlib')",
        "STORED AS ORC",
        r"USING csv OPTIONS (sep '\t', header true)",
        "USING json",
        "USING text",
        "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde' WITH SERDEPROPERTIES ('separatorChar'=';')",
        "ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe' STORED AS TEXTFILE",
        "ROW FORMAT DELIMITED COLLECTION ITEMS TERMINATED BY '|'",
    ] {
        let directory = tempfile::tempdir().unwrap();
        let script = format!("CREATE TABLE t (a STRING) {clauses}; INSERT INTO t VALUES ('x;y')");
        query_rows(&open_warehouse_session(directory.path()).await, &script).await;
        let ctx = open_warehouse_session(directory.path()).await;
        assert_eq!(
            query_rows(&ctx, "SELECT * FROM t").await,
            ["x;y"],
            "{clauses}"
        );
        let statement = query_rows(&ctx, "SHOW CREATE TABLE t").await;
        let script = format!("{}; SHOW CREATE TABLE t", statement[0]);
        assert_eq!(query_rows(&create_session(), &script).await, statement);
    }
}

#[tokio::test]
async fn the_statements_that_spark_shows_for_hive_text_tables_are_accepted() {
    let converted = "(a INT, b STRING COLLATE UTF8_BINARY, c ARRAY<INT>) USING text";
    assert_reads(converted, "1\x01x\x012\x023", &["1|x|[2, 3]"]).await;
    let as_serde = "(a INT, c ARRAY<INT>)
        ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
        WITH SERDEPROPERTIES ('colelction.delim' = ';', 'field.delim' = ',', 'serialization.format' = ',')
        STORED AS INPUTFORMAT 'org.apache.hadoop.mapred.TextInputFormat'
        OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'";
    assert_reads(as_serde, "1,2;3", &["1|[2, 3]"]).await;
}

#[tokio::test]
async fn options_that_are_not_applied_are_refused_by_name() {
    let ctx = create_session();
    for (clauses, message) in [
        ("USING csv OPTIONS (encoding 'latin1')", "encoding"),
        ("USING csv OPTIONS (mode 'DROPMALFORMED')", "mode"),
        ("USING csv OPTIONS (dateFormat 'yy-MM-dd')", "dateFormat"),
        ("USING csv OPTIONS (quote ',')", "separator"),
        (
            "USING csv TBLPROPERTIES ('skip.header.line.count'='1')",
            "option header",
        ),
        ("USING json OPTIONS (allowComments true)", "allowComments"),
        ("USING text OPTIONS (wholetext true)", "wholetext"),
        ("USING text OPTIONS (lineSep ';')", "lineSep"),
        (
            "STORED AS JSONFILE TBLPROPERTIES ('mapping.a'='b')",
            "mapping.a",
        ),
        (
            "STORED AS ORC TBLPROPERTIES ('orc.encrypt'='key:a')",
            "orc.encrypt",
        ),
        (
            "ROW FORMAT SERDE 'OpenCSVSerde' STORED AS ORC",
            "OrcInputFormat",
        ),
        ("ROW FORMAT SERDE 'a.RegexSerDe'", "a.RegexSerDe"),
    ] {
        assert_fails(
            &ctx,
            &format!("CREATE TABLE t (a STRING) {clauses}"),
            message,
        )
        .await;
    }
    let same_delimiters = "CREATE TABLE t (a ARRAY<INT>) ROW FORMAT DELIMITED \
        FIELDS TERMINATED BY ',' COLLECTION ITEMS TERMINATED BY ','";
    assert_fails(&ctx, same_delimiters, "COLLECTION ITEMS").await;
}
