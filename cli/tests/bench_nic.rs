//! The simulated figures repeat exactly, so they can be held to their targets.

use std::process::Command;

use serde_json::Value;

#[test]
fn the_card_meets_its_simulated_targets() {
    let mut verve = Command::new(env!("CARGO_BIN_EXE_verve"));
    let output = verve.args(["bench", "nic", "--json"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();

    // What the links allow bounds each figure from the other side.
    for (name, allowed) in [
        ("pipeline_cycles", 2.0..=40.0),
        ("pcie_reads", 0.0..=0.0),
        ("messages_per_second", 75e6..=125.1e6),
        ("latency_ns_8", 1500.0..=1700.0),
        ("put_gbps", 95.0..=97.5),
        ("get_gbps", 95.0..=97.5),
        ("tagged_gbps", 95.0..=97.5),
        ("half_bandwidth_bytes", 96.0..=256.0),
        ("small_message_delay_ns", 1.0..=1999.0),
    ] {
        assert!(allowed.contains(&report[name].as_f64().unwrap()), "{name}: {}", report[name]);
        assert_eq!(report["clocks"][name], "simulated");
    }
    for name in ["sim_cycles_per_second", "idle_cpu_percent"] {
        assert!(report[name].is_number());
        assert_eq!(report["clocks"][name], "wall time on this host");
    }
}
