//! Unreachable servers, and writes that fail between their files and their metadata.

use std::io::{Read, Write};
use std::path::Path;

use datafusion_mapjoin::prelude::*;

use super::mock::{Fault, MockMetastore, serve_connections};
use crate::support::{assert_fails, create_session, query_rows, query_sorted_rows};

const CREATE_TABLE: &str =
    "CREATE TABLE t (id INT) PARTITIONED BY (p INT); INSERT INTO t VALUES (1, 1)";

/// Each statement that writes an existing and a new partition, and the rows that it results in.
const WRITES: [(&str, &[&str]); 2] = [
    (
        "INSERT INTO t VALUES (2, 1), (3, 2)",
        &["1|1", "2|1", "3|2"],
    ),
    (
        "INSERT OVERWRITE TABLE t SELECT id + 1, p FROM t UNION ALL SELECT 3, 2",
        &["2|1", "3|2"],
    ),
];

fn copy_directory(source: &Path, target: &Path) {
    std::fs::create_dir_all(target).unwrap();
    for entry in source.read_dir().unwrap().flatten() {
        match entry.path().is_dir() {
            true => copy_directory(&entry.path(), &target.join(entry.file_name())),
            false => _ = std::fs::copy(entry.path(), target.join(entry.file_name())).unwrap(),
        }
    }
}

#[tokio::test]
async fn connection_errors_name_the_server() {
    let reply_with = |reply: &'static [u8]| {
        serve_connections(move |mut socket| {
            let _ = socket.read(&mut [0; 1024]);
            let _ = socket.write_all(reply);
        })
    };
    let unbound_socket = tokio::net::TcpSocket::new_v4().unwrap();
    unbound_socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed_uri = format!("thrift://{}", unbound_socket.local_addr().unwrap());
    for (uri, message) in [
        (closed_uri.clone(), "cannot connect"),
        (
            reply_with(b"\x04\0\0\0\x13Invalid status -128"),
            "requires Kerberos",
        ),
        (
            reply_with(b"HTTP/1.1 400 Bad Request\r\n\r\n"),
            "binary protocol",
        ),
        (reply_with(b""), "closed the connection"),
        ("127.0.0.1:9083".into(), "thrift://host:port"),
    ] {
        let error = create_session()
            .use_metastore(&uri)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(&uri) && error.contains(message), "{error}");
    }
    let metastore = MockMetastore::start();
    create_session()
        .use_metastore(&format!("{closed_uri},{}", metastore.uri))
        .await
        .unwrap();
}

#[tokio::test]
async fn rerun_completes_an_insert_whose_metadata_update_failed() {
    for (statement, expected) in WRITES {
        for (method, fault) in [
            ("alter_table_with_environment_context", Fault::Reject),
            ("add_partitions_req", Fault::Disconnect),
            ("add_partitions_req", Fault::DisconnectAfterApplying),
        ] {
            let metastore = MockMetastore::start();
            let ctx = metastore.open_session().await;
            query_rows(&ctx, CREATE_TABLE).await;
            metastore.add_parameters("t", &[("numRows", "1")]);
            metastore.lock().faults.insert(method, fault);
            assert_fails(&ctx, statement, &metastore.uri).await;
            assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, ["1|1"]);
            query_rows(&ctx, statement).await;
            assert_eq!(query_sorted_rows(&ctx, "SELECT * FROM t").await, expected);
        }
    }
}

#[tokio::test]
async fn rerun_completes_an_insert_whose_process_was_killed() {
    let check_write = async |(statement, expected): (&str, &[&str])| {
        let metastore = MockMetastore::start();
        let ctx = metastore.open_session().await;
        query_rows(&ctx, CREATE_TABLE).await;
        // Restoring this copy leaves the files as they were when the new partition was added.
        let (directory, copy) = (metastore.get_path("t"), metastore.get_path("copy"));
        let paths = (directory.clone(), copy.clone());
        let fault = Fault::Observe(Box::new(move || copy_directory(&paths.0, &paths.1)));
        metastore.lock().faults.insert("add_partitions_req", fault);
        query_rows(&ctx, statement).await;
        std::fs::remove_dir_all(&directory).unwrap();
        std::fs::rename(copy, &directory).unwrap();
        assert_eq!(directory.join("p=2").read_dir().unwrap().count(), 1);

        assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, ["1|1"]);
        query_rows(&ctx, statement).await;
        assert_eq!(query_sorted_rows(&ctx, "SELECT * FROM t").await, expected);
        assert_eq!(directory.join("p=2").read_dir().unwrap().count(), 1);
    };
    futures::future::join_all(WRITES.map(check_write)).await;
}

#[tokio::test]
async fn rerun_completes_a_create_table_as() {
    const STATEMENT: &str = "CREATE TABLE IF NOT EXISTS t STORED AS PARQUET PARTITIONED BY (p) AS SELECT 1 AS id, 2 AS p";
    let check_fault = async |(method, fault): (&'static str, Fault)| {
        let metastore = MockMetastore::start();
        let ctx = metastore.open_session().await;
        metastore.lock().faults.insert(method, fault);
        assert_fails(&ctx, STATEMENT, method).await;
        assert_fails(&ctx, "SELECT * FROM t", "table").await;
        query_rows(&ctx, STATEMENT).await;
        assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, ["1|2"]);
    };
    let faults = [
        ("create_table", Fault::Reject),
        ("create_table", Fault::Disconnect),
        ("create_table", Fault::DisconnectAfterApplying),
        ("add_partitions_req", Fault::Disconnect),
        ("alter_table_with_environment_context", Fault::Reject),
    ];
    futures::future::join_all(faults.map(check_fault)).await;
}
