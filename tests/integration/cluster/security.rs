//! TLS and the shared secret, with certificates that `openssl` makes for the occasion.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{SPREAD, addresses, three_workers, with_tables};
use crate::support::{rows, shell};

fn openssl(folder: &Path, arguments: &str) {
    let output = Command::new("openssl")
        .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(' '))
        .args(arguments.split(' '))
        .current_dir(folder)
        .output()
        .expect("this test needs openssl");
    assert!(output.status.success(), "{output:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_demand_tls_and_the_secret() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    openssl(folder, "-subj /CN=ours -keyout ca.key -out ca.pem");
    openssl(folder, "-subj /CN=theirs -keyout other.key -out other.pem");
    openssl(
        folder,
        "-subj /CN=worker -CA ca.pem -CAkey ca.key -keyout worker.key -out worker.pem \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    fs::write(folder.join("secret"), "the secret of this test\n").unwrap();
    fs::write(folder.join("wrong"), "the secret of this tesT\n").unwrap();
    let flags = "--tls-cert worker.pem --tls-key worker.key --tls-ca ca.pem --secret-file secret";
    let workers = three_workers(folder, &Vec::from_iter(flags.split(' ')));
    let (first, all) = (&workers[0].address, addresses(&workers));

    // The broadcast has workers call one another too.
    let query = "SELECT sum(v) FROM big b JOIN small s ON b.k = s.k";
    let expected = &rows(&with_tables(folder).await, query).await[0];
    let run = |flags: &str| {
        let mut arguments = vec!["--workers", &all, "--hiveconf", SPREAD];
        arguments.extend(flags.split(' ').chain(["-c", query]));
        shell(folder, &arguments)
    };
    let admitted = run("--tls-ca ca.pem --secret-file secret");
    assert!(admitted.stdout.contains(expected), "{admitted:?}");

    for (flags, why) in [
        (
            "--tls-ca ca.pem --secret-file wrong",
            "the secret is wrong or missing",
        ),
        ("--tls-ca ca.pem", "the secret is wrong or missing"),
        (
            "--tls-ca other.pem --secret-file secret",
            "invalid peer certificate",
        ),
        ("--secret-file secret", ""),
    ] {
        let refused = run(flags);
        let message = format!("worker {first} cannot be reached: {why}");
        assert_eq!(refused.status, Some(1), "{refused:?}");
        assert!(refused.stderr.contains(&message), "{refused:?}");
    }
}

#[test]
fn a_worker_listens_on_loopback_by_default() {
    let folder = tempfile::tempdir().unwrap();
    let help = shell(folder.path(), &["worker", "--help"]).stdout;
    assert!(help.contains("[default: 127.0.0.1:7171]"), "{help}");
}
