//! What a live simulator costs while the processes on it do nothing.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{io, process, thread};

use anyhow::Result;
use verve_driver::sim::Simulator;
use verve_driver::{Card, CardConfig, Context, NodeService};
use verve_model::{CardKind, Cluster, Server};

use super::rig::cpu_time;

const NODES: u16 = 2;
const REST: Duration = Duration::from_secs(1);

pub fn share_of_a_core() -> Result<f64> {
    let name = format!("@verve-bench-{}-{:x}", process::id(), fastrand::u64(..));
    let server = Server::bind(Cluster::new(&[CardKind::Rtl; NODES as usize], 0), &name)?;
    let (stopped, stop) = io::pipe()?;
    let serving = thread::spawn(move || server.serve(stopped.as_fd()));
    let share = rest_on(&name);
    drop(stop);
    serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    share
}

fn rest_on(simulator: &str) -> Result<f64> {
    let start_node = |node| {
        let device = Simulator::connect(simulator, node)?.into();
        let card = Card::bring_up(device, CardConfig::simulated(node, NODES))?;
        let name = format!("{simulator}-{node}");
        let service = NodeService::bind(card, &name)?.spawn()?;
        Ok((Context::connect(&name)?, service))
    };
    let _nodes = (0..NODES).map(start_node).collect::<Result<Vec<_>>>()?;
    let (used, began) = (cpu_time(), Instant::now());
    thread::sleep(REST);
    Ok((cpu_time() - used).div_duration_f64(began.elapsed()))
}
