//! Medians and speed-ups, as tables or as JSON.

use std::{collections::BTreeMap, fmt};

use indicatif::BinaryBytes;
use serde::Serialize;

use super::{Case, Contender, Pattern, mpi::HOW_TO_INSTALL};

#[derive(Serialize)]
pub struct Report {
    /// What kind of figures these are.
    clock: &'static str,
    optimized: bool,
    rounds: usize,
    contenders: Vec<String>,
    cases: Vec<CaseReport>,
    missing: Vec<String>,
}

#[derive(Serialize)]
struct CaseReport {
    #[serde(skip)]
    case: Case,
    pattern: String,
    bytes: usize,
    unit: &'static str,
    /// By contender.
    medians: BTreeMap<String, f64>,
    /// By contender that uses Verve.
    speedups: BTreeMap<String, Speedups>,
}

/// Each is the median over the rounds of the peer's time divided by Verve's.
#[derive(Serialize)]
struct Speedups {
    over_fastest: f64,
    over: BTreeMap<String, f64>,
}

impl Pattern {
    fn heading(self) -> &'static str {
        match self {
            Pattern::PingPong => "Latency one way, µs",
            Pattern::Stream => "Messages per second, millions",
        }
    }

    /// A time per message in the unit of the heading, and that unit's name in JSON.
    fn figure(self, seconds: f64) -> (f64, &'static str) {
        match self {
            Pattern::PingPong => (seconds * 1e6, "microseconds"),
            Pattern::Stream => (1e-6 / seconds, "million_messages_per_second"),
        }
    }
}

impl Report {
    pub fn new(cases: &[Case], contenders: &[Contender], missing: Vec<String>) -> Report {
        let cases = cases.iter().enumerate();
        Report {
            clock: "wall time on this host",
            optimized: !cfg!(debug_assertions),
            rounds: contenders[0].times[0].len(),
            contenders: contenders.iter().map(|contender| contender.name.clone()).collect(),
            cases: cases.map(|(index, &case)| CaseReport::new(case, index, contenders)).collect(),
            missing,
        }
    }

    /// A row for each contender that `cell` has figures for, and a column for each case.
    fn table(
        &self,
        out: &mut fmt::Formatter<'_>,
        heading: &str,
        cases: &[CaseReport],
        cell: impl Fn(&CaseReport, &str) -> Option<String>,
    ) -> fmt::Result {
        let sizes = cases.iter().map(|case| BinaryBytes(case.bytes as u64).to_string());
        row(out, heading, sizes.map(|size| size.replace(".00", "")))?;
        for name in &self.contenders {
            if let Some(cells) =
                cases.iter().map(|case| cell(case, name)).collect::<Option<Vec<_>>>()
            {
                row(out, &format!("  {name}"), cells)?;
            }
        }
        writeln!(out)
    }
}

impl CaseReport {
    fn new(case: Case, index: usize, contenders: &[Contender]) -> CaseReport {
        let figure =
            |one: &Contender| case.pattern.figure(median(one.times[index].iter().copied()));
        let (verves, peers): (Vec<_>, Vec<_>) =
            contenders.iter().partition(|one| one.through_verve);
        let speedups = |verve: &Contender| {
            let over = peers.iter().map(|peer| {
                let pairs = peer.times[index].iter().zip(&verve.times[index]);
                (peer.name.clone(), median(pairs.map(|(theirs, ours)| theirs / ours)))
            });
            let over: BTreeMap<_, _> = over.collect();
            Speedups { over_fastest: over.values().copied().fold(f64::INFINITY, f64::min), over }
        };
        CaseReport {
            case,
            pattern: case.pattern.to_string(),
            bytes: case.bytes,
            unit: figure(&contenders[0]).1,
            medians: contenders.iter().map(|one| (one.name.clone(), figure(one).0)).collect(),
            speedups: verves.iter().map(|verve| (verve.name.clone(), speedups(verve))).collect(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "Two ranks on one node, {}: medians of {} rounds.\n",
            self.clock, self.rounds
        )?;
        for cases in self.cases.chunk_by(|one, next| one.case.pattern == next.case.pattern) {
            self.table(out, cases[0].case.pattern.heading(), cases, |case, name| {
                Some(format!("{:.3}", case.medians[name]))
            })?;
            self.table(out, "Speed-up over the fastest MPI", cases, |case, name| {
                Some(format!("{:.2}x", case.speedups.get(name)?.over_fastest))
            })?;
        }
        if !self.optimized {
            writeln!(out, "This is a debug build, which is slow. Measure with `make build`.")?;
        }
        for missing in &self.missing {
            writeln!(out, "missing: {missing}")?;
        }
        if !self.missing.is_empty() {
            writeln!(out, "help: {HOW_TO_INSTALL}")?;
        }
        Ok(())
    }
}

fn row(
    out: &mut fmt::Formatter<'_>,
    name: &str,
    cells: impl IntoIterator<Item = String>,
) -> fmt::Result {
    write!(out, "{name:<32}")?;
    cells.into_iter().try_for_each(|cell| write!(out, "{cell:>10}"))?;
    writeln!(out)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contender(name: &str, through_verve: bool, times: [f64; 3]) -> Contender {
        Contender { name: name.into(), through_verve, times: vec![times.to_vec()] }
    }

    #[test]
    fn a_speed_up_pairs_rounds_and_is_against_the_fastest_peer() {
        let contenders = [
            contender("fast", false, [2.0, 3.0, 8.0]),
            contender("slow", false, [9.0, 9.0, 9.0]),
            contender("verve", true, [1.0, 6.0, 4.0]),
        ];
        let case = Case { pattern: Pattern::Stream, bytes: 4096 };
        let report = Report::new(&[case], &contenders, Vec::new());
        let CaseReport { medians, speedups, .. } = &report.cases[0];
        assert_eq!(medians["verve"], 0.25e-6);
        assert_eq!(speedups["verve"].over["slow"], 2.25);
        // The medians alone would give 0.75.
        assert_eq!(speedups["verve"].over_fastest, 2.0);
        assert_eq!(speedups.len(), 1);
        assert!(report.to_string().contains("4 KiB\n  verve                              2.00x\n"));
    }
}
