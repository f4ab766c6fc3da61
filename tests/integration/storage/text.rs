//! Text files are read as Hive reads them.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use super::Fixture;

async fn compress_text(codec: FileCompressionType, text: &'static str) -> Vec<u8> {
    let chunks = codec.convert_to_compress_stream(stream::iter([Ok(Bytes::from(text))]).boxed());
    chunks
        .unwrap()
        .try_collect::<Vec<_>>()
        .await
        .unwrap()
        .concat()
}

#[tokio::test]
async fn every_stream_of_a_compressed_file_is_read() {
    for (extension, name) in [
        ("gz", "gzip"),
        ("bz2", "bzip2"),
        ("xz", "xz"),
        ("zst", "zstd"),
    ] {
        let (fixture, codec) = (Fixture::new().await, name.parse().unwrap());
        let bytes = [
            compress_text(codec, "1\n2\n").await,
            compress_text(codec, "3\n").await,
        ]
        .concat();
        fixture.write_file(&format!("data/a.{extension}"), &bytes);
        let script =
            "CREATE TABLE t (k INT) STORED AS TEXTFILE LOCATION '$ROOT/data'; SELECT * FROM t";
        assert_eq!(fixture.query_rows(script).await, ["1", "2", "3"]);

        let store = Arc::new(InMemory::new());
        store
            .put(&format!("a.csv.{extension}").into(), bytes.clone().into())
            .await
            .unwrap();
        fixture
            .ctx
            .register_object_store(&"mock://bucket".parse().unwrap(), store);
        let script = format!(
            "CREATE EXTERNAL TABLE c (k INT) STORED AS CSV LOCATION 'mock://bucket/a.csv.{extension}'
             OPTIONS ('format.compression' '{name}', 'format.has_header' 'false'); SELECT * FROM c"
        );
        assert_eq!(fixture.query_rows(&script).await, ["1", "2", "3"]);

        fixture.write_file(&format!("data/a.{extension}"), &bytes[..bytes.len() - 4]);
        fixture
            .assert_fails("SELECT * FROM t", &format!("a.{extension}"))
            .await;
    }
}

#[tokio::test]
async fn empty_lines_of_a_one_column_table_are_rows() {
    for (declaration, text, expected) in [
        (
            "(v STRING) STORED AS TEXTFILE",
            "\na\n\nb",
            &["", "", "a", "b"][..],
        ),
        (
            "(v STRING) STORED AS TEXTFILE",
            "a\r\n\r\nb\r\n",
            &["", "a", "b"],
        ),
        (
            "(v STRING) TBLPROPERTIES ('skip.header.line.count'='1')",
            "v\r\n\r\na\r\n",
            &["", "a"],
        ),
        (
            "(v INT) ROW FORMAT DELIMITED NULL DEFINED AS ''",
            "1\n\n",
            &["1", "NULL"],
        ),
        ("(v INT) STORED AS TEXTFILE", "1\n\n", &["1"]),
    ] {
        let fixture = Fixture::new().await;
        fixture.write_file("data/a", text);
        let script = format!("CREATE TABLE t {declaration} LOCATION '$ROOT/data'; SELECT * FROM t");
        assert_eq!(fixture.query_rows(&script).await, expected, "{text:?}");
    }
}

#[tokio::test]
async fn crlf_across_a_block_or_split_boundary_is_one_line_break() {
    // Each pair of lines has 5 bytes, so prefix lengths 1 to 5 put a boundary at every offset in
    // the pair.
    for prefix_length in 1..=5 {
        let fixture = Fixture::new().await;
        fixture.write_file(
            "data/a",
            "x".repeat(prefix_length) + &"a\r\n\r\n".repeat(2_000_000),
        );
        let script = "CREATE TABLE t (v STRING) STORED AS TEXTFILE LOCATION '$ROOT/data'; SELECT count(*) FROM t";
        assert_eq!(fixture.query_rows(script).await, ["4000000"]);
    }
}

#[tokio::test]
async fn escaped_line_breaks_are_read() {
    for (delimiter, text, expected) in
        [(",", r"a\nb\rc\\n\,", "a\nb\rc\\n,"), ("n", r"a\nb", "anb")]
    {
        let fixture = Fixture::new().await;
        fixture.write_file("data/a", text);
        let script = format!(
            r"CREATE TABLE t (v STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY '{delimiter}' ESCAPED BY '\\' LOCATION '$ROOT/data'; SELECT * FROM t"
        );
        assert_eq!(fixture.query_rows(&script).await, [expected]);
    }
}

#[tokio::test]
async fn missing_trailing_column_is_not_reported_as_wrong_delimiter() {
    for delimiter in ["\x01", "|"] {
        let fixture = Fixture::new().await;
        fixture.write_file("data/a", format!("1{delimiter}[a,b,c]\n"));
        let script = format!(
            "CREATE TABLE t (k INT, list STRING, added STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY '{delimiter}' LOCATION '$ROOT/data'; SELECT * FROM t"
        );
        assert_eq!(fixture.query_rows(&script).await, ["1|[a,b,c]|NULL"]);
    }
}

#[tokio::test]
async fn time_precision_beyond_column_type_is_an_error() {
    for (column_type, text) in [
        ("TIMESTAMP", "2024-01-01 00:00:00.123456789"),
        ("DATE", "2024-01-01 10:00:00"),
    ] {
        let fixture = Fixture::new().await;
        fixture.write_file("data/a", text);
        let script = format!(
            "CREATE TABLE t (v {column_type}) STORED AS TEXTFILE LOCATION '$ROOT/data'; SELECT * FROM t"
        );
        fixture
            .assert_fails(&script, "data/a, line 1: column v")
            .await;
    }
}
