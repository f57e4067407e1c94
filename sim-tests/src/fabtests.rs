//! libfabric's own tests, run over Verve's provider.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use crate::mpi::tools;
use crate::{Fabric, Finished, Run, built};

/// A server and its client, as the two ranks of a job. They swap addresses over a loopback socket.
const PAIR: &str = r#"
    if [ "$VERVE_RANK" = 0 ]; then exec "$@" -p verve -E="$PORT" -O 127.0.0.1; fi
    until ss --listening --tcp --no-header "sport = $PORT" | grep -q .; do sleep 0.05; done
    exec "$@" -p verve -E="$PORT" 127.0.0.1
"#;

/// Runs a test that has a server and a client, and checks that it passed on that fabric's path.
pub fn pair(fabric: Fabric, test: &str) -> Finished {
    static PORT: AtomicU16 = AtomicU16::new(20000);
    let port = PORT.fetch_add(1, Ordering::Relaxed).to_string();
    let finished = run(Run::new(2, fabric).env("PORT", port).args(["sh", "-c", PAIR, "sh"]), test);
    finished.assert_passed();
    finished
}

/// Runs a test that is one process, and checks that some of it passed and none failed.
pub fn unit(test: &str) {
    let finished = run(Run::new(1, Fabric::SharedMemory), &format!("{test} -p verve"));
    assert!(finished.stdout.contains("PASS"), "{test}: {finished}");
}

fn run(run: Run, test: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    symlink(built("libverve_fi.so"), folder.path().join("libverve-fi.so")).unwrap();
    let mut words = test.split(' ');
    let program = tools().join("fabtests/bin").join(words.next().unwrap());
    let run = run.env("FI_PROVIDER_PATH", folder.path()).env("FI_PROVIDER", "verve");
    let finished = run.arg(program).args(words).patience(Duration::from_secs(1800)).finish();
    assert!(finished.status.success(), "{test}: {finished}");
    finished
}
