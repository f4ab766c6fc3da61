//! Tests of the `mapjoin` binary.

use std::fs::{self, File};
use std::path::Path;

use tempfile::tempdir;

use crate::support::{ShellOutput, build_shell_command, run_command, run_shell};

fn run_with_csv_output(directory: &Path, arguments: &[&str]) -> ShellOutput {
    run_shell(directory, &[&["-q", "--format", "csv"], arguments].concat())
}

fn run_with_stdin(directory: &Path, arguments: &[&str], input: &str) -> ShellOutput {
    let path = directory.join("input");
    fs::write(&path, input).unwrap();
    run_command(
        build_shell_command(directory)
            .args(arguments)
            .stdin(File::open(path).unwrap()),
    )
}

#[test]
fn output_format_matches_datafusion_cli() {
    let directory = tempdir().unwrap();
    let output = run_shell(
        directory.path(),
        &[
            "--maxrows",
            "2",
            "-c",
            "SET a=1",
            "SELECT NULL AS n FROM range(3)",
        ],
    );
    let lines: Vec<_> = output
        .stdout
        .lines()
        .skip(1)
        .filter(|line| !line.starts_with("Elapsed "))
        .collect();
    let table =
        "+------+\n| n    |\n+------+\n| NULL |\n| NULL |\n| .    |\n| .    |\n| .    |\n+------+";
    let expected = format!(
        "0 row(s) fetched. \n\n{table}\n3 row(s) fetched. (First 2 displayed. Use --maxrows to adjust)\n"
    );
    assert_eq!(lines.join("\n"), expected);
    assert_eq!((output.status, output.stderr.as_str()), (Some(0), ""));
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[test]
fn csv_output_is_complete_under_low_memory_limit() {
    let directory = tempdir().unwrap();
    let query = "SELECT repeat('x', 999) AS s FROM range(20000)";
    let output = run_with_csv_output(directory.path(), &["-m", "1m", "-b", "100", "-c", query]);
    assert_eq!(
        (output.stdout.len(), output.stderr.as_str()),
        (2 + 20_000 * 1000, "")
    );
}

#[test]
fn script_stops_at_first_error_and_reports_line_number() {
    let directory = tempdir().unwrap();
    fs::write(
        directory.path().join("job.sql"),
        "SELECT 1 AS a;\r\n-- next\r\nSELECT *\r\nFROM missing;\r\nSELECT 2;",
    )
    .unwrap();
    let output = run_with_csv_output(directory.path(), &["-f", "job.sql", "-c", "SELECT 3"]);
    assert_eq!((output.status, output.stdout.as_str()), (Some(1), "a\n1\n"));
    assert!(
        output.stderr.starts_with("Error: job.sql:3: ") && output.stderr.contains("missing"),
        "{output:?}"
    );
}

#[test]
fn repl_continues_after_error() {
    let directory = tempdir().unwrap();
    fs::write(
        directory.path().join("table.sql"),
        "CREATE TEMPORARY TABLE t (k INT) USING parquet",
    )
    .unwrap();
    let input = "\\pset format csv\nSELEC 1;\n\\i table.sql\nSELECT ';'\n  AS a; -- it's\n\\nope\n\\d t\n\\q\nSELECT 9;\n";
    let output = run_with_stdin(directory.path(), &["-q"], input);
    assert_eq!(
        output.stdout,
        "Output format is Csv.\na\n;\ncolumn_name,data_type,comment\nk,INT,\n"
    );
    assert_eq!(
        (output.status, output.stderr.matches("Error: ").count()),
        (Some(0), 2),
        "{output:?}"
    );
}

#[test]
fn shell_command_is_recognized_only_between_statements() {
    let directory = tempdir().unwrap();
    let input = "SELECT 1 AS\nexit;\nexit\nSELECT 2;\n";
    let output = run_with_stdin(directory.path(), &["-q", "--format", "csv"], input);
    assert_eq!((&*output.stdout, &*output.stderr), ("exit\n1\n", ""));
}

#[cfg(unix)]
#[test]
fn broken_pipe_exits_with_141_and_no_message() {
    let directory = tempdir().unwrap();
    for format in ["csv", "tsv", "table", "json", "nd-json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let arguments = [
            "-q",
            "--format",
            format,
            "-e",
            "SELECT * FROM range(100000)",
        ];
        let mut command = build_shell_command(directory.path());
        let output = run_command(command.args(arguments).stdout(writer));
        assert_eq!(
            (output.status, &*output.stderr),
            (Some(141), ""),
            "{format}"
        );
    }
}

#[test]
fn inapplicable_store_option_is_rejected() {
    let directory = tempdir().unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let s3_options = format!(
        "'aws.access_key_id' 'id', 'aws.secret_access_key' 'key', 'aws.region' 'test', 'aws.endpoint' '{endpoint}'"
    );
    for (location, extra_options, message) in [
        ("s3a://bucket", "", "HTTP is not allowed"),
        (
            "s3://bucket",
            ", 'GCP.service_account_key' 'key'",
            "gcp.service_account_key does not apply to s3://",
        ),
        (&endpoint, "", "aws.access_key_id does not apply to http://"),
    ] {
        let statement = format!(
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{location}/t.csv' OPTIONS ({s3_options}{extra_options})"
        );
        let output = run_with_csv_output(directory.path(), &["-c", &statement]);
        assert!(
            output.status == Some(1) && output.stderr.contains(message),
            "{output:?}"
        );
    }
}

#[test]
fn external_table_reads_stdin() {
    let directory = tempdir().unwrap();
    let script =
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '/dev/stdin'; SELECT sum(k) AS s FROM t";
    assert_eq!(
        run_with_stdin(
            directory.path(),
            &["-q", "--format", "csv", "-c", script],
            "k\n1\n2\n"
        )
        .stdout,
        "s\n3\n"
    );
}

#[test]
fn flags_set_variables_and_settings() {
    let directory = tempdir().unwrap();
    let flags = [
        "--hivevar",
        "a=x;y",
        "--hiveconf",
        "my.day=1",
        "--hiveconf",
        "hive.auto.convert.join=false",
    ];
    let query = "SELECT '${hivevar:a} ${hiveconf:my.day} ${hiveconf:hive.auto.convert.join}' AS s";
    assert_eq!(
        run_with_csv_output(directory.path(), &[&flags[..], &["-c", query]].concat()).stdout,
        "s\nx;y 1 false\n"
    );
    let misspelled_output = run_with_csv_output(
        directory.path(),
        &["--hiveconf", "mapjoin.enable=false", "-c", "SELECT 1"],
    );
    assert!(
        misspelled_output.status == Some(1)
            && misspelled_output.stderr.contains("mapjoin.enabled?"),
        "{misspelled_output:?}"
    );
}

#[test]
fn stderr_reports_table_persistence_and_unmatched_hints() {
    let directory = tempdir().unwrap();
    let script = "CREATE TABLE gone (k INT); CREATE TABLE kept USING parquet AS SELECT 1 AS k;
        SELECT /*+ MAPJOIN(nobody) STREAMTABLE(kept) */ * FROM kept";
    let output = run_shell(directory.path(), &["-c", script]);
    let stderr_lines: Vec<_> = output.stderr.lines().collect();
    let expected = [
        "Note: table gone is not persisted",
        "Note: created a warehouse",
        "Warning: ignoring hint MAPJOIN(nobody)",
    ];
    assert!(
        stderr_lines.len() == 3
            && stderr_lines
                .iter()
                .zip(expected)
                .all(|(line, prefix)| line.starts_with(prefix)),
        "{output:?}"
    );
    assert_eq!(
        run_with_csv_output(directory.path(), &["-c", "SELECT * FROM kept"]).stdout,
        "k\n1\n"
    );

    let run_in_named_warehouse =
        |sql| run_with_csv_output(directory.path(), &["--warehouse", "elsewhere", "-c", sql]);
    run_in_named_warehouse("CREATE TABLE plain AS SELECT 2 AS k");
    assert_eq!(
        run_in_named_warehouse("SELECT * FROM plain").stdout,
        "k\n2\n"
    );
}

#[test]
fn not_null_warning_is_printed_only_for_hive_tables() {
    let directory = tempdir().unwrap();
    for (location, expected_count) in [("data/", 1), ("file.parquet", 0)] {
        let script = format!(
            "COPY (SELECT 1 AS k) TO '{location}' STORED AS PARQUET;
            CREATE EXTERNAL TABLE t (k BIGINT NOT NULL) STORED AS PARQUET LOCATION '{location}'"
        );
        let output = run_with_csv_output(directory.path(), &["-c", &script]);
        let warning_count = output.stderr.matches("k is not enforced").count();
        assert_eq!(
            (output.status, warning_count),
            (Some(0), expected_count),
            "{output:?}"
        );
    }
}

#[test]
fn memory_limit_has_a_finite_default() {
    let directory = tempdir().unwrap();
    let show_arguments = ["-c", "SHOW datafusion.runtime.memory_limit"];
    assert!(
        run_with_csv_output(
            directory.path(),
            &[&["-m", "64MB"], &show_arguments[..]].concat()
        )
        .stdout
        .ends_with(",64M\n")
    );
    let limit = run_with_csv_output(directory.path(), &show_arguments).stdout;
    assert!(
        limit
            .rsplit(',')
            .next()
            .unwrap()
            .starts_with(|c: char| c.is_ascii_digit()),
        "{limit}"
    );
}

#[test]
fn existing_files_in_spill_directory_are_preserved() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("mine"), "").unwrap();
    let set_statement = format!(
        "SET datafusion.runtime.temp_directory='{}'",
        directory.path().display()
    );
    assert_eq!(
        run_with_csv_output(directory.path(), &["-c", &set_statement]).status,
        Some(0)
    );
    let remaining_files: Vec<_> = fs::read_dir(directory.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(remaining_files, ["mine"]);
}

#[cfg(unix)]
#[test]
fn sigint_cancels_query_and_removes_spill_files() {
    use std::process::{Command, Stdio};

    let directory = tempdir().unwrap();
    let list_entries = |directory: &Path| {
        fs::read_dir(directory)
            .into_iter()
            .flatten()
            .flatten()
            .collect::<Vec<_>>()
    };
    let endless_query =
        "SELECT count(*) FROM range(1000000000000) a JOIN range(1000000000000) b USING (value)";
    let mut command = build_shell_command(directory.path());
    command
        .env("TMPDIR", directory.path())
        .args(["-q", "-m", "64m", "-c", endless_query]);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    while list_entries(directory.path())
        .iter()
        .all(|spill_directory| list_entries(&spill_directory.path()).is_empty())
    {
        assert!(
            child.try_wait().unwrap().is_none(),
            "the shell exited before it created a spill file"
        );
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    Command::new("sh")
        .args(["-c", &format!("kill -INT {}", child.id())])
        .status()
        .unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(list_entries(directory.path()).len(), 0);
}

#[test]
fn table_can_have_the_name_of_an_unreadable_directory() {
    let directory = tempdir().unwrap();
    std::fs::create_dir(directory.path().join("orders")).unwrap();
    std::fs::write(directory.path().join("orders/notes.json"), "{").unwrap();
    let script = "CREATE TABLE orders AS SELECT 7 AS k; SELECT k FROM orders";
    let output = run_with_csv_output(directory.path(), &["-c", script]);
    assert!(output.stdout.contains("k\n7\n"), "{output:?}");
    let output = run_with_csv_output(directory.path(), &["-c", "SELECT * FROM 'orders/'"]);
    assert!(output.stderr.contains("Not valid JSON"), "{output:?}");
}
