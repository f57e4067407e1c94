//! `verve bench nic`: what the RTL achieves under the simulator's profile, through the real driver.
//!
//! To add a figure, write a function that adds it to the [`Report`], and list it in [`SECTIONS`].

mod idle;
mod latency;
mod report;
mod rig;
mod stream;

use std::process::ExitCode;

use anyhow::Result;
use indicatif::ProgressIterator;
use verve_driver::QueueShape;
use verve_model::CardKind;

use self::report::{Clock, Report};
use self::rig::Rig;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
}

const SECTIONS: [fn(&mut Report) -> Result<()>; 5] =
    [pipeline, message_rate, latencies, goodputs, simulator];

const SMALL: usize = 8;
const LARGE: usize = QueueShape::MAX_MESSAGE_BYTES;
const SIZES: [usize; 6] = [SMALL, 48, 64, 256, 1024, LARGE];
const MANY_PEERS: usize = 16;

pub fn main(args: Args) -> Result<ExitCode> {
    let mut report = Report::default();
    SECTIONS.iter().progress().try_for_each(|section| section(&mut report))?;
    if args.json {
        println!("{:#}", report.to_json());
    } else {
        print!("{report}");
    }
    Ok(ExitCode::SUCCESS)
}

fn rig(peers: usize, message_bytes: usize) -> Result<Rig> {
    Rig::new(CardKind::Rtl, peers, message_bytes)
}

fn pipeline(report: &mut Report) -> Result<()> {
    let path = latency::slowest_path(&mut rig(1, SMALL)?)?;
    (report.section("An 8-byte message inside the two cards", Clock::Simulated))
        .count("pipeline_cycles", "cycles in both", path.sending + path.receiving)
        .count("pipeline_send_cycles", "cycles from push to frame", path.sending)
        .count("pipeline_receive_cycles", "cycles from frame to slot", path.receiving)
        .count("pcie_reads", "PCIe reads", path.reads);
    Ok(())
}

fn message_rate(report: &mut Report) -> Result<()> {
    let rate = |peers| stream::run(&mut rig(peers, SMALL)?, 50_000).map(|run| run.rate() as u64);
    let (one, many) = (rate(1)?, rate(MANY_PEERS)?);
    (report.section("8-byte messages per second", Clock::Simulated))
        .count("messages_per_second", "the lower of the two", one.min(many))
        .count("messages_per_second_one_peer", "to one peer", one)
        .count("messages_per_second_many_peers", format!("to {MANY_PEERS} peers in turn"), many);
    Ok(())
}

fn latencies(report: &mut Report) -> Result<()> {
    let section = report.section("Nanoseconds from doorbell to slot", Clock::Simulated);
    for bytes in SIZES {
        let nanoseconds = latency::slowest_path(&mut rig(1, bytes)?)?.whole.as_nanos() as u64;
        section.count(format!("latency_ns_{bytes}"), format!("{bytes} bytes"), nanoseconds);
    }
    Ok(())
}

fn goodputs(report: &mut Report) -> Result<()> {
    let section = report.section("Goodput to one peer, Gb/s", Clock::Simulated);
    for bytes in SIZES {
        let gbps = stream::run(&mut rig(1, bytes)?, 50_000)?.rate() * bytes as f64 * 8e-9;
        section.amount(format!("goodput_gbps_{bytes}"), format!("{bytes} bytes"), gbps);
    }
    Ok(())
}

fn simulator(report: &mut Report) -> Result<()> {
    let speed = |bytes| stream::run(&mut rig(1, bytes)?, 200_000).map(|run| run.speed() as u64);
    let (small, large) = (speed(SMALL)?, speed(LARGE)?);
    (report.section("Cycles simulated per busy card and CPU second", Clock::Wall))
        .count("sim_cycles_per_second", "the lower of the two", small.min(large))
        .count("sim_cycles_per_second_small", format!("streaming {SMALL} bytes"), small)
        .count("sim_cycles_per_second_large", format!("streaming {LARGE} bytes"), large);
    let percent = idle::share_of_a_core()? * 100.0;
    (report.section("An idle simulator of two nodes, with their services", Clock::Wall)).amount(
        "idle_cpu_percent",
        "percent of a core",
        percent,
    );
    Ok(())
}
