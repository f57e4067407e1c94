//! The figures, as a table or as JSON.

use std::fmt;

use indicatif::HumanCount;
use serde_json::{Map, Value, json};
use verve_model::profile;
use verve_spec::limits::CLOCK_MHZ;

/// What kind of time a figure was taken in.
#[derive(Clone, Copy)]
pub enum Clock {
    Simulated,
    Wall,
}

impl Clock {
    fn label(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::Wall => "wall time on this host",
        }
    }
}

#[derive(Default)]
pub struct Report {
    sections: Vec<Section>,
}

pub struct Section {
    title: &'static str,
    clock: Clock,
    figures: Vec<Figure>,
}

struct Figure {
    /// Its key in JSON.
    name: String,
    value: Value,
    /// Its row in the table.
    label: String,
    text: String,
}

impl Section {
    pub fn count(&mut self, name: impl ToString, label: impl ToString, value: u64) -> &mut Self {
        self.add(name, label, value.into(), HumanCount(value).to_string())
    }

    pub fn amount(&mut self, name: impl ToString, label: impl ToString, value: f64) -> &mut Self {
        self.add(name, label, value.into(), format!("{value:.2}"))
    }

    fn add(
        &mut self,
        name: impl ToString,
        label: impl ToString,
        value: Value,
        text: String,
    ) -> &mut Self {
        self.figures.push(Figure { name: name.to_string(), value, label: label.to_string(), text });
        self
    }
}

impl Report {
    pub fn section(&mut self, title: &'static str, clock: Clock) -> &mut Section {
        self.sections.push_mut(Section { title, clock, figures: Vec::new() })
    }

    /// Each figure under its name, and under `clocks` the kind of time that each was taken in.
    pub fn to_json(&self) -> Value {
        let (mut values, mut clocks) = (Map::new(), Map::new());
        for section in &self.sections {
            for figure in &section.figures {
                values.insert(figure.name.clone(), figure.value.clone());
                clocks.insert(figure.name.clone(), section.clock.label().into());
            }
        }
        values.insert("clocks".into(), clocks.into());
        values.insert(
            "profile".into(),
            json!({
                "clock_mhz": CLOCK_MHZ,
                "pcie_mbps": profile::PCIE_MBPS,
                "pcie_delay_ns": profile::PCIE_DELAY_NS,
                "ethernet_mbps": profile::ETHERNET_MBPS,
                "hop_delay_ns": profile::HOP_DELAY_NS,
                "mapping_call_ns": profile::MAPPING_CALL_NS,
                "mapping_page_ns": profile::MAPPING_PAGE_NS,
            }),
        );
        values.into()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "The RTL at {CLOCK_MHZ} MHz, with {} ns across PCIe and {} ns across the switch.\n\
             Hosts take no time, but for {} ns and {} ns a page to pin or unpin memory.",
            profile::PCIE_DELAY_NS,
            profile::HOP_DELAY_NS,
            profile::MAPPING_CALL_NS,
            profile::MAPPING_PAGE_NS
        )?;
        for section in &self.sections {
            writeln!(out, "\n{} ({})", section.title, section.clock.label())?;
            for Figure { label, text, .. } in &section.figures {
                writeln!(out, "  {label:<28}{text:>12}")?;
            }
        }
        Ok(())
    }
}
