//! The tables of the manual.

use std::fmt::{Display, Formatter, Result};

use super::{NOTICE, SECTIONS};
use crate::define::{Item, Shape};

pub struct Manual;

impl Display for Manual {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "<!-- {NOTICE} -->\n\n# Registers and layouts\n")?;
        writeln!(
            out,
            "[The card's contract](card.md) says how these are used. Words are little-endian, except in"
        )?;
        writeln!(out, "the Ethernet, IP and UDP headers. Bits that no field names are zero.")?;
        for section in SECTIONS {
            writeln!(out, "\n## {}", section.title)?;
            for group in section.groups {
                for (position, item) in group.iter().enumerate() {
                    describe(out, item, position == 0)?;
                }
            }
        }
        Ok(())
    }
}

/// A choice or layout gets a table of its own. Constants and registers share one with their group.
fn describe(out: &mut Formatter, item: &Item, first: bool) -> Result {
    let Item { name, doc, .. } = item;
    match item.shape {
        Shape::Constant { value } => {
            if first {
                table(out, &["constant", "value", "meaning"])?;
            }
            let value = if value > 4500 { format!("{value:#x}") } else { value.to_string() };
            writeln!(out, "| `{name}` | {value} |{doc} |")
        }
        Shape::Register { offset, count, stride, access, layout } => {
            if first {
                table(out, &["register", "offset", "access", "holds", "meaning"])?;
            }
            let array =
                if count > 1 { format!(" + {stride} i, i < {count}") } else { String::new() };
            writeln!(out, "| `{name}` | {offset:#06x}{array} | {access} | `{layout}` |{doc} |")
        }
        Shape::Choice { variants, .. } => {
            writeln!(out, "\n### `{name}`\n\n{}", doc.trim_start())?;
            table(out, &["value", "name", "meaning"])?;
            variants
                .iter()
                .try_for_each(|it| writeln!(out, "| {} | `{}` |{} |", it.value, it.name, it.doc))
        }
        Shape::Layout { bits, fields } => {
            writeln!(out, "\n### `{name}` ({bits} bits)\n\n{}", doc.trim_start())?;
            table(out, &["bits", "field", "meaning"])?;
            fields.iter().try_for_each(|it| {
                writeln!(out, "| {}:{} | `{}` |{} |", it.end - 1, it.start, it.name, it.doc)
            })
        }
    }
}

fn table(out: &mut Formatter, columns: &[&str]) -> Result {
    writeln!(out, "\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))
}
