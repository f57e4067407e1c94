//! `verve bench overlap`: how much of an exchange hides behind computation, by message size.

use std::process::ExitCode;

use anyhow::Result;
use indicatif::{HumanBytes, ProgressIterator};
use serde_json::{Value, json};
use verve_model::CardKind;

use super::nic::exchange::{Exchange, Matcher, Times};

const SIZES: [usize; 7] = [1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20];
const BAR_WIDTH: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object instead of a chart
    #[arg(long)]
    json: bool,

    /// How many nodes take part, each with one rank
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(2..=8))]
    nodes: u8,
}

struct Row {
    bytes: usize,
    card: Times,
    host: Times,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let row = |bytes| {
        let measure =
            |matcher| Exchange::new(CardKind::Rtl, args.nodes.into(), bytes, matcher)?.measure();
        Ok(Row { bytes, card: measure(Matcher::Card)?, host: measure(Matcher::Host)? })
    };
    let rows = SIZES.into_iter().progress().map(row).collect::<Result<Vec<_>>>()?;
    if args.json {
        let sizes = Vec::from_iter(rows.iter().map(to_json));
        println!("{:#}", json!({ "clock": "simulated", "nodes": args.nodes, "sizes": sizes }));
    } else {
        draw(&rows, args.nodes);
    }
    Ok(ExitCode::SUCCESS)
}

fn to_json(row: &Row) -> Value {
    let [card, host] = [&row.card, &row.host].map(|times| {
        json!({
            "overlap": times.overlap(),
            "alone_ns": times.alone.as_nanos() as u64,
            "together_ns": times.together.as_nanos() as u64,
            "alone_gbps": times.gbps(),
        })
    });
    json!({ "bytes": row.bytes, "card": card, "host": host })
}

fn draw(rows: &[Row], nodes: u8) {
    println!("The share of an exchange that computation hides, on {nodes} RTL cards (simulated).");
    println!("Beside each bar is the time that the exchange takes alone.\n");
    println!("{:>10}  {:<38}matched on the host", "message", "matched on the card");
    for Row { bytes, card, host } in rows {
        println!("{:>10}  {}  {}", HumanBytes(*bytes as u64).to_string(), bar(card), bar(host));
    }
}

fn bar(times: &Times) -> String {
    let (overlap, microseconds) = (times.overlap(), times.alone.as_secs_f64() * 1e6);
    let filled = "█".repeat((overlap * BAR_WIDTH as f64).round() as usize);
    format!("{filled:·<BAR_WIDTH$} {overlap:5.2} {microseconds:6.1} µs")
}
