//! The shell as a replacement for `hive`.

use std::fs;

use crate::support::run_shell;

#[test]
fn hive_flags_run_a_job_and_print_tab_separated_rows() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    assert_eq!(
        run_shell(directory, &["-e", "CREATE DATABASE sales"]).status,
        Some(0)
    );
    fs::write(
        directory.join("init.hql"),
        "CREATE TABLE t (k INT) STORED AS PARQUET; INSERT INTO t VALUES (${a})",
    )
    .unwrap();
    let script = "-- report\nSELECT k, ${hiveconf:b}, '${c}', NULL, array('x'), TIMESTAMP '2024-03-01 10:00:00.10' FROM sales.t;
        quit; SELECT missing";
    let flags = "-S -database sales -i init.hql -hivevar a=1 -hiveconf b=2 -d c=x,y -d 1g -e";
    let output = run_shell(directory, &Vec::from_iter(flags.split(' ').chain([script])));
    assert_eq!(
        (output.status, &*output.stdout, &*output.stderr),
        (
            Some(0),
            "1\t2\tx,y\tNULL\t[\"x\"]\t2024-03-01 10:00:00.1\n",
            ""
        )
    );

    let query = "SELECT value AS n FROM range(50)";
    let output = run_shell(
        directory,
        &[
            "-S",
            "--hiveconf",
            "hive.cli.print.header=true",
            "-e",
            query,
        ],
    );
    assert!(
        output.stdout.starts_with("n\n0\n") && output.stdout.ends_with("\n49\n"),
        "{output:?}"
    );
}

#[test]
fn a_failure_prints_one_line_and_ends_the_job() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(
        directory.path().join("init.hql"),
        "SELECT no_such_function(1)",
    )
    .unwrap();
    for (arguments, message) in [
        (&["-i", "init.hql"][..], "init.hql:1"),
        (&["--database", "missing"], "missing"),
        (
            &[
                "-e",
                "SELECT 1 FROM range(2) WHERE rank() OVER (ORDER BY value) = 1",
            ],
            "WINDOW FUNCTION is not supported",
        ),
    ] {
        let output = run_shell(
            directory.path(),
            &[&["-S"], arguments, &["-e", "SELECT 1"]].concat(),
        );
        assert_eq!(
            (
                output.status,
                &*output.stdout,
                output.stderr.lines().count()
            ),
            (Some(1), "", 1),
            "{output:?}"
        );
        assert!(output.stderr.contains(message), "{output:?}");
    }
}
