//! Tests of DDL and DML statements, run from SQL text.

use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;

use crate::support::{
    assert_fails, create_session, explain_plan, open_warehouse_session, query_rows,
    query_sorted_rows,
};

async fn list_tables(ctx: &SessionContext) -> Vec<String> {
    let rows = query_rows(ctx, "SHOW TABLES").await;
    rows.iter()
        .map(|row| row.split('|').nth(2).unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn show_create_table_round_trips() {
    for (original_ddl, expected_ddl) in [
        (
            "CREATE TABLE spark_catalog.default.t (Id INT COMMENT 'it\\'s; ${x}', `a b` DECIMAL(9,2), d DATE)
             USING parquet PARTITIONED BY (d) CLUSTERED BY (id) SORTED BY (id) INTO 4 BUCKETS",
            "CREATE TABLE t (\n  id INT COMMENT 'it\\047s; \\044{x}',\n  `a b` DECIMAL(9,2),\n  d DATE)\nUSING parquet\n\
             PARTITIONED BY (d)\nCLUSTERED BY (id)\nSORTED BY (id)\nINTO 4 BUCKETS",
        ),
        (
            "CREATE TABLE default.t (k VARCHAR(5)) CLUSTERED BY (k) SORTED BY (k DESC) INTO 2 BUCKETS
             ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'
             WITH SERDEPROPERTIES ('serialization.format' = '1') STORED AS
             INPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat'
             OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat'
             TBLPROPERTIES (\"bucketing_version\"=\"1\")",
            "CREATE TABLE t (\n  k VARCHAR(5))\nCLUSTERED BY (k)\nSORTED BY (k DESC)\nINTO 2 BUCKETS\n\
             STORED AS PARQUET\nTBLPROPERTIES (\n  'bucketing_version' = '1')",
        ),
        (
            "create external table t (k string) comment 'c' partitioned by (ds string) row format delimited
             fields terminated by \"\\t\" escaped by '\\\\' lines terminated by '\\n' null defined as ''",
            "CREATE TABLE t (\n  k STRING)\nCOMMENT 'c'\nPARTITIONED BY (ds STRING)\nROW FORMAT DELIMITED \
             FIELDS TERMINATED BY '\\t' ESCAPED BY '\\\\' NULL DEFINED AS ''\nSTORED AS TEXTFILE",
        ),
        (
            "CREATE TABLE t (m MAP<STRING,ARRAY<STRUCT<a:INT,b:ARRAY<BINARY>>>>, n TIMESTAMP_NTZ) STORED AS PARQUET",
            "CREATE TABLE t (\n  m MAP<STRING, ARRAY<STRUCT<`a`: INT, `b`: ARRAY<BINARY>>>>,\n  n TIMESTAMP_NTZ)\n\
             STORED AS PARQUET",
        ),
    ] {
        for ddl in [original_ddl, expected_ddl] {
            assert_eq!(query_rows(&create_session(), &format!("{ddl}; SHOW CREATE TABLE t")).await, [expected_ddl]);
        }
    }
}

#[tokio::test]
async fn invalid_table_definitions_report_the_cause() {
    let ctx = create_session();
    for (clauses, message) in [
        ("(k INT) STORED AS AVRO", "avro is not supported"),
        ("(k INT) USING delta", "delta is not supported"),
        (
            "(k INT) USING parquet STORED AS TEXTFILE",
            "USING parquet cannot be combined with the SerDe",
        ),
        ("(k INT) USING parquet USING parquet", "USING twice"),
        (
            "(k INTEGRAL) USING parquet",
            "Hive or Spark type, found: INTEGRAL",
        ),
        ("(k STRING COLLATE UTF8_LCASE) USING parquet", "UTF8_LCASE"),
        ("(k INT) CLUSTERED BY (j) INTO 2 BUCKETS", "j"),
        ("(k INT) CLUSTERED BY (k) INTO 99999999999 BUCKETS", "100"),
        (
            "(k INT) ROW FORMAT DELIMITED LINES TERMINATED BY ';'",
            "LINES TERMINATED BY",
        ),
    ] {
        assert_fails(&ctx, &format!("CREATE TABLE t {clauses}"), message).await;
    }
    assert_eq!(list_tables(&ctx).await, [""; 0]);
}

#[tokio::test]
async fn unsupported_hive_statements_suggest_alternatives() {
    let ctx = create_session();
    for (statement, message) in [
        (
            "WITH s AS (SELECT 1 AS k) SELECT k FROM s INSERT INTO t SELECT 1",
            "Expected",
        ),
        (
            "ADD JAR /lib/functions.jar",
            "UDFs and scripts are not supported",
        ),
    ] {
        assert_fails(&ctx, statement, message).await;
    }
}

#[tokio::test]
async fn partitions_are_written_listed_and_dropped() {
    let ctx = create_session();
    let script = "CREATE TABLE t (k INT, v STRING) PARTITIONED BY (ds STRING, hr INT) STORED AS PARQUET;
        INSERT INTO t PARTITION (ds='a/b', hr=1) VALUES (1, 'x'), (NULL, 2);
        INSERT INTO TABLE t PARTITION (ds=01, hr) SELECT 3, 'y', -2;
        INSERT INTO t PARTITION (ds=\"c\", hr=3) (v, k) VALUES ('z', 4);
        WITH s AS (SELECT 5 AS k) INSERT OVERWRITE TABLE t PARTITION (ds, hr) SELECT k, 'w', 'c', 3 FROM s;
        ALTER TABLE t ADD IF NOT EXISTS PARTITION (ds='d', hr=0) PARTITION (ds='c', hr=3);
        MSCK REPAIR TABLE t; ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS";
    query_rows(&ctx, script).await;
    let expected_rows = ["1|x|a/b|1", "3|y|01|-2", "5|w|c|3", "NULL|2|a/b|1"];
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM t").await,
        expected_rows
    );
    let expected_partitions = ["ds=01/hr=-2", "ds=a%2Fb/hr=1", "ds=c/hr=3", "ds=d/hr=0"];
    assert_eq!(
        query_sorted_rows(&ctx, "SHOW PARTITIONS t").await,
        expected_partitions
    );

    let script = "ALTER TABLE t DROP IF EXISTS PARTITION (ds='a/b'), PARTITION (ds='none');
        TRUNCATE TABLE t PARTITION (ds='c'); SELECT k FROM t";
    assert_eq!(query_rows(&ctx, script).await, ["3"]);
    assert_fails(
        &ctx,
        "TRUNCATE TABLE t PARTITION (hr > 1)",
        "column = value",
    )
    .await;
    assert_fails(
        &ctx,
        "INSERT INTO t PARTITION (ds=now(), hr=1) VALUES (1, 'x')",
        "constant",
    )
    .await;
}

#[tokio::test]
async fn insert_executes_once_and_explain_does_not_execute() {
    let ctx = create_session();
    query_rows(
        &ctx,
        "CREATE TABLE t (d DECIMAL(30,2)) PARTITIONED BY (p INT) STORED AS PARQUET",
    )
    .await;
    let insert = "INSERT INTO t PARTITION (p=1) VALUES (-12345678901234567890.12), (1.1)";
    assert!(explain_plan(&ctx, insert).await.contains("TableWriteExec"));
    let _never_collected = ctx.hiveql(insert).await.unwrap();
    assert_eq!(
        query_rows(&ctx, "SELECT d FROM t ORDER BY d").await,
        ["-12345678901234567890.12", "1.10"]
    );
    assert_eq!(query_rows(&ctx, insert).await, ["2"]);
    assert_eq!(query_rows(&ctx, "SELECT count(*) FROM t").await, ["4"]);
}

#[tokio::test]
async fn mem_table_supports_overwrite_and_truncate() {
    let ctx = create_session();
    let script = "CREATE TEMPORARY TABLE t (k INT); INSERT INTO t VALUES (1), (2);
        INSERT OVERWRITE TABLE t SELECT k * 10 FROM t; SELECT k FROM t";
    assert_eq!(query_sorted_rows(&ctx, script).await, ["10", "20"]);
    assert_eq!(
        query_rows(&ctx, "TRUNCATE TABLE t; SELECT count(*) FROM t").await,
        ["0"]
    );
    assert_fails(
        &ctx,
        "LOAD DATA LOCAL INPATH 'x' INTO TABLE t",
        "STORED AS TEXTFILE",
    )
    .await;
}

#[tokio::test]
async fn files_are_loaded_checked_compacted_and_described() {
    let ctx = create_session();
    let load = "LOAD DATA LOCAL INPATH 'data/regions.csv'";
    let script = format!(
        "CREATE TABLE t (id INT COMMENT 'key', name STRING) CLUSTERED BY (id) SORTED BY (id) INTO 1 BUCKETS
         ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' TBLPROPERTIES ('skip.header.line.count'='1');
         {load} INTO TABLE t; {load} OVERWRITE INTO TABLE t; {load} INTO TABLE t"
    );
    assert_eq!(query_rows(&ctx, &script).await, ["5"]);
    assert_eq!(query_rows(&ctx, "CHECK TABLE t").await.len(), 2);
    assert_eq!(
        query_rows(&ctx, "ALTER TABLE t COMPACT 'major'; CHECK TABLE t")
            .await
            .len(),
        1
    );
    assert_eq!(
        query_rows(&ctx, "SELECT count(*), sum(id) FROM t").await,
        ["10|30"]
    );
    assert_eq!(
        query_rows(&ctx, "DESCRIBE t").await,
        ["id|INT|key", "name|STRING|"]
    );
    let formatted = query_rows(&ctx, "DESC FORMATTED t").await;
    for expected_row in [
        "Num Buckets|1|",
        "Bucket Columns|id|",
        "skip.header.line.count|1|",
    ] {
        assert!(
            formatted.iter().any(|row| row == expected_row),
            "{formatted:?}"
        );
    }
}

#[tokio::test]
async fn databases_are_separate_table_namespaces() {
    let directory = tempfile::tempdir().unwrap();
    let script = "CREATE DATABASE IF NOT EXISTS Sales COMMENT 'c'; CREATE TABLE t USING parquet AS SELECT 1 AS k;
        USE sales; CREATE TABLE t USING parquet AS SELECT 2 AS k; CREATE TABLE other LIKE t";
    query_rows(&open_warehouse_session(directory.path()).await, script).await;

    let ctx = open_warehouse_session(directory.path()).await;
    assert_eq!(
        query_rows(&ctx, "SHOW DATABASES LIKE 's*|x'").await,
        ["sales"]
    );
    assert_eq!(
        query_rows(&ctx, "SHOW TABLES IN sales 'o*'").await,
        ["datafusion|sales|other|BASE TABLE"]
    );
    assert_eq!(
        query_rows(&ctx, "USE sales; SELECT * FROM t, default.t d").await,
        ["2|1"]
    );
    assert_eq!(
        query_rows(&ctx, "USE default; SELECT * FROM t, sales.t s").await,
        ["1|2"]
    );
    assert_fails(&ctx, "DROP DATABASE sales", "CASCADE").await;
    query_rows(
        &ctx,
        "DROP DATABASE sales CASCADE; DROP DATABASE IF EXISTS sales",
    )
    .await;
    assert_fails(&ctx, "USE sales", "the database sales does not exist").await;
}

const CREATE_ALL_TABLE_KINDS: &str = "
    CREATE TABLE hive (k INT) STORED AS PARQUET;
    CREATE TABLE hive_like LIKE hive;
    CREATE TABLE hive_selected AS SELECT k FROM hive TABLESAMPLE(BUCKET 1 OUT OF 2 ON k);
    CREATE TEMPORARY TABLE temporary_hive (k INT) STORED AS PARQUET;
    CREATE TEMPORARY TABLE temporary_selected AS SELECT k FROM hive;
    CREATE TABLE builtin (k INT);
    CREATE TABLE builtin_like LIKE builtin;
    CREATE TABLE builtin_selected AS SELECT 1 AS k;
    CREATE EXTERNAL TABLE builtin_external STORED AS CSV LOCATION 'data/regions.csv';";

#[tokio::test]
async fn only_hive_tables_persist_by_default() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(&ctx, CREATE_ALL_TABLE_KINDS).await;
    assert_eq!(list_tables(&ctx).await.len(), 9);

    let ctx = open_warehouse_session(directory.path()).await;
    assert_eq!(
        list_tables(&ctx).await,
        ["hive", "hive_like", "hive_selected"]
    );
    query_rows(&ctx, "CREATE TABLE IF NOT EXISTS hive (other INT); DROP TABLE hive_like; DROP TABLE IF EXISTS none").await;
    assert_fails(&ctx, "CREATE TEMPORARY TABLE hive (k INT)", "exists").await;
    assert_eq!(
        list_tables(&open_warehouse_session(directory.path()).await).await,
        ["hive", "hive_selected"]
    );
}

#[tokio::test]
async fn all_tables_policy_persists_builtin_tables() {
    let directory = tempfile::tempdir().unwrap();
    let open_session = || async {
        let ctx = create_session();
        ctx.use_warehouse(directory.path().to_str().unwrap(), Keep::AllTables)
            .await
            .unwrap();
        ctx
    };
    query_rows(
        &open_session().await,
        &format!("{CREATE_ALL_TABLE_KINDS} INSERT INTO builtin VALUES (4)"),
    )
    .await;
    let ctx = open_session().await;
    let expected_tables = [
        "builtin",
        "builtin_external",
        "builtin_like",
        "builtin_selected",
        "hive",
        "hive_like",
        "hive_selected",
    ];
    assert_eq!(list_tables(&ctx).await, expected_tables);
    let query = "SELECT region FROM builtin JOIN builtin_external ON k = region_id";
    assert_eq!(query_rows(&ctx, query).await, ["west"]);
}

#[tokio::test]
async fn credentials_are_not_persisted() {
    let directory = tempfile::tempdir().unwrap();
    let create = "CREATE TABLE t (k INT) USING parquet OPTIONS ('aws.secret_access_key' 'EXAMPLESECRET', 'note' 'kept')";
    query_rows(&open_warehouse_session(directory.path()).await, create).await;
    let output = query_rows(
        &open_warehouse_session(directory.path()).await,
        "SHOW CREATE TABLE t",
    )
    .await;
    assert!(
        output[0].contains("kept") && !output[0].contains("EXAMPLESECRET"),
        "{output:?}"
    );
}
