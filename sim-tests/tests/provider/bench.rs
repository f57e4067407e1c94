//! `verve bench host`. Its figures depend on the machine, so only their presence is tested.

use std::process::Command;

use serde_json::Value;
use sim_tests::built;

fn bench() -> Command {
    let mut verve = Command::new(built("verve"));
    verve.args(["bench", "host", "--starts", "1"]);
    verve
}

#[test]
fn every_mpi_is_timed_alone_and_through_verve() {
    let output = bench().arg("--json").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let names: Vec<String> = serde_json::from_value(report["contenders"].clone()).unwrap();
    let cases = report["cases"].as_array().unwrap();
    assert!(
        ["ping-pong", "stream"].iter().all(|it| cases.iter().any(|case| case["pattern"] == *it))
    );
    for family in ["Open MPI 4", "Open MPI 5", "MPICH 5"] {
        let peer = names.iter().find(|name| name.starts_with(family)).expect(family);
        let verve = format!("Verve under {peer}");
        for case in cases {
            let ratio = &case["speedups"][&verve]["over"][peer];
            for figure in [&case["medians"][peer], &case["medians"][&verve], ratio] {
                assert!(figure.as_f64().is_some_and(|figure| figure > 0.0), "{case}");
            }
        }
    }
}

#[test]
fn a_machine_without_mpi_is_told_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let output =
        bench().env("PATH", empty.path()).env("VERVE_TOOLS", empty.path()).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{complaint}");
    assert!(
        complaint.contains("Open MPI was not found; MPICH was not found\nhelp: "),
        "{complaint}"
    );
}
