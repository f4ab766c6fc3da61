//! Tables and a warehouse on a SeaweedFS server that the test starts on loopback and stops.
//!
//! Every process gets explicit credentials, a region and the endpoint in an otherwise empty
//! environment, so that it does not look them up elsewhere.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{
    ChildGuard, FORCE_DISTRIBUTION_SETTING, build_worker_command, find_unused_ports,
    join_addresses, parse_numbers_after, start_worker,
};
use crate::support::{ShellOutput, build_shell_command, run_command};

const ACCESS_KEY_ID: &str = "test-key";
const SECRET_ACCESS_KEY: &str = "test-secret";

struct S3Server {
    endpoint: String,
    _server: ChildGuard,
}

impl S3Server {
    /// Starts `$MAPJOIN_WEED` (default `weed`) with one bucket named `data`.
    fn start(directory: &Path) -> Self {
        let build_weed_command = || {
            let mut command =
                Command::new(std::env::var_os("MAPJOIN_WEED").unwrap_or("weed".into()));
            command
                .env_clear()
                .envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
            command.current_dir(directory).stdout(Stdio::null());
            command
        };
        let identity = format!(
            r#"{{"identities": [{{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
                "credentials": [{{"accessKey": "{ACCESS_KEY_ID}", "secretKey": "{SECRET_ACCESS_KEY}"}}]}}]}}"#
        );
        fs::write(directory.join("s3.json"), identity).unwrap();
        let ports: [u16; 8] = find_unused_ports();
        let mut server = build_weed_command();
        server.args([
            "server",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ]);
        server.args(["-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
        server.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        server.args([
            "-master.peers=none",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=32",
        ]);
        for (service, ports) in ["master", "volume", "filer", "s3"]
            .iter()
            .zip(ports.chunks(2))
        {
            server.arg(format!("-{service}.port={}", ports[0]));
            server.arg(format!("-{service}.port.grpc={}", ports[1]));
        }
        let log = fs::File::create(directory.join("weed.log")).unwrap();
        let server = ChildGuard(
            server
                .stderr(log)
                .spawn()
                .expect("this test needs SeaweedFS"),
        );

        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(("127.0.0.1", ports[6])).is_err() {
            let log = || fs::read_to_string(directory.join("weed.log")).unwrap();
            assert!(Instant::now() < deadline, "{}", log());
            std::thread::sleep(Duration::from_millis(200));
        }
        let mut admin = build_weed_command()
            .args([
                "shell",
                &format!("-master=127.0.0.1:{}.{}", ports[0], ports[1]),
            ])
            .arg(format!("-filer=127.0.0.1:{}.{}", ports[4], ports[5]))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        writeln!(admin.stdin.take().unwrap(), "s3.bucket.create -name data").unwrap();
        assert!(admin.wait().unwrap().success());
        Self {
            endpoint: format!("http://127.0.0.1:{}", ports[6]),
            _server: server,
        }
    }

    fn configure_credentials(&self, mut command: Command, secret: &str) -> Command {
        command.env_clear().envs([
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", secret),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ENDPOINT", &self.endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        command
    }
}

fn expect_success(output: ShellOutput) -> String {
    assert_eq!(output.status, Some(0), "{output:?}");
    output.stdout
}

#[test]
#[ignore = "needs SeaweedFS"]
fn s3_stores_tables_and_warehouse() {
    let [storage_directory, working_directory] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (s3, working_directory) = (
        S3Server::start(storage_directory.path()),
        working_directory.path(),
    );
    let run_script = |secret, flags: &[&str], script: &str| {
        let mut command = s3.configure_credentials(build_shell_command(working_directory), secret);
        run_command(
            command
                .args(["-q", "--format", "csv"])
                .args(flags)
                .args(["-c", script]),
        )
    };
    let start_workers = |secret| {
        [(); 3].map(|()| {
            start_worker(&mut s3.configure_credentials(
                build_worker_command(working_directory, "127.0.0.1:0"),
                secret,
            ))
        })
    };

    // Each statement runs in a new process, so all state is read from the object store.
    let warehouse = ["--warehouse", "s3://data/warehouse"];
    for statement in [
        "CREATE TABLE a USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS
         AS SELECT value AS k, value * 2 AS v FROM generate_series(1, 3000)",
        "CREATE TABLE b (k BIGINT) CLUSTERED BY (k) INTO 4 BUCKETS STORED AS TEXTFILE",
        "INSERT INTO b VALUES (7)",
        "INSERT OVERWRITE TABLE b SELECT value FROM generate_series(1, 99)",
        "INSERT INTO b VALUES (100)",
        "ALTER TABLE b COMPACT",
    ] {
        expect_success(run_script(SECRET_ACCESS_KEY, &warehouse, statement));
    }
    let query = "SELECT sum(v) AS total FROM a JOIN b ON a.k = b.k";
    assert_eq!(
        expect_success(run_script(SECRET_ACCESS_KEY, &warehouse, query)),
        "total\n10100\n"
    );

    let script = "CREATE TABLE h (k BIGINT) STORED AS PARQUET LOCATION 's3a://data/hadoop/';
                  INSERT INTO h VALUES (7); SELECT k FROM h";
    assert!(expect_success(run_script(SECRET_ACCESS_KEY, &warehouse, script)).ends_with("k\n7\n"));

    // Workers open the store with the credentials in their own environment.
    let authorized_workers = start_workers(SECRET_ACCESS_KEY);
    let worker_addresses = join_addresses(&authorized_workers);
    let flags = [
        &warehouse[..],
        &[
            "--workers",
            &worker_addresses,
            "--hiveconf",
            FORCE_DISTRIBUTION_SETTING,
        ],
    ]
    .concat();
    assert_eq!(
        expect_success(run_script(SECRET_ACCESS_KEY, &flags, query)),
        "total\n10100\n"
    );
    let script = "CREATE TABLE c USING parquet CLUSTERED BY (k) INTO 2 BUCKETS
                  AS SELECT x.k FROM a x JOIN a y ON x.k = y.k";
    expect_success(run_script(SECRET_ACCESS_KEY, &flags, script));
    let sum_output = run_script(
        SECRET_ACCESS_KEY,
        &warehouse,
        "SELECT sum(k) AS total FROM c",
    );
    assert_eq!(expect_success(sum_output), "total\n4501500\n");
    expect_success(run_script(SECRET_ACCESS_KEY, &warehouse, "DROP TABLE c"));
    assert_eq!(
        run_script(SECRET_ACCESS_KEY, &warehouse, "SELECT * FROM c").status,
        Some(1)
    );
    assert!(!working_directory.join("warehouse").exists());

    // Workers use a table's `OPTIONS` instead if it has them, but only for that client's queries.
    let unauthorized_workers = start_workers("wrong");
    let worker_addresses = join_addresses(&unauthorized_workers);
    let flags = [
        "--workers",
        &worker_addresses,
        "--hiveconf",
        FORCE_DISTRIBUTION_SETTING,
    ];
    let script = format!(
        "CREATE EXTERNAL TABLE t (k BIGINT, v BIGINT) CLUSTERED BY (k) INTO 4 BUCKETS
         STORED AS PARQUET LOCATION 's3://data/elsewhere/'
         OPTIONS ('aws.access_key_id' '{ACCESS_KEY_ID}', 'aws.secret_access_key' '{SECRET_ACCESS_KEY}',
                  'aws.region' 'us-east-1', 'aws.endpoint' '{}', 'aws.allow_http' 'true');
         INSERT INTO t SELECT value AS k, value AS v FROM generate_series(1, 1000);
         EXPLAIN ANALYZE SELECT sum(x.v) FROM t x JOIN t y ON x.k = y.k",
        s3.endpoint
    );
    let rows_read = parse_numbers_after(
        "rows_read=",
        &expect_success(run_script("wrong", &flags, &script)),
    );
    assert_eq!((rows_read.len(), rows_read.iter().sum()), (3, 2000));
    let rejected = run_script(SECRET_ACCESS_KEY, &[&flags[..], &warehouse].concat(), query);
    assert!(
        rejected.stderr.contains("worker 127.0.0.1:"),
        "{rejected:?}"
    );
    assert!(rejected.stderr.contains("403"), "{rejected:?}");
}
