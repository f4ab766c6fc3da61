//! Credentials are neither stored nor printed.

use datafusion_mapjoin::Script;

use super::Fixture;

const SECRET: &str = "EXAMPLESECRET";

#[tokio::test]
async fn secrets_are_omitted_from_manifests_and_output() {
    let fixture = Fixture::new().await;
    let script = format!(
        "SET datafusion.catalog.information_schema=true;
         SET spark.hadoop.fs.s3a.secret.key={SECRET}; SET fs.azure.account.key.shop={SECRET}; SET hivevar:db_password={SECRET};
         CREATE TABLE t (k INT) ROW FORMAT SERDE 'LazySimpleSerDe' WITH SERDEPROPERTIES ('jdbc.password'='{SECRET}')
         TBLPROPERTIES ('fs.s3a.secret.key'='${{hiveconf:spark.hadoop.fs.s3a.secret.key}}', 'source'='mysql://etl:{SECRET}@db/x', 'owner'='sales')"
    );
    assert!(Script::holds_secret(&script));
    fixture.run_script(&script).await;
    for statement in [
        "SET",
        "SET -v",
        "SET spark.hadoop.fs.s3a.secret.key",
        "SET hivevar:db_password",
        "SHOW ALL",
        "SHOW CREATE TABLE t",
        "DESCRIBE FORMATTED t",
    ] {
        let output = fixture.query_rows(statement).await.concat();
        assert!(
            !output.contains(SECRET) && (output.contains("redacted") || output.contains("sales")),
            "{output}"
        );
    }
    for (path, contents) in fixture.read_files("warehouse") {
        assert!(
            !String::from_utf8_lossy(&contents).contains(SECRET),
            "{path}"
        );
    }
    let substituted = fixture
        .query_rows("SELECT '${hiveconf:fs.azure.account.key.shop}'")
        .await;
    assert_eq!(substituted, [SECRET]);
}
