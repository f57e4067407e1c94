//! The SystemVerilog package.

use std::fmt::{Display, Formatter, Result};

use heck::{ToShoutySnakeCase, ToSnakeCase};

use super::{NOTICE, SECTIONS};
use crate::define::{Field, Item, Shape, Variant};

pub struct Package;

impl Display for Package {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "// {NOTICE}\n")?;
        writeln!(
            out,
            "// The whole contract is here, including the parts that only the host uses."
        )?;
        writeln!(out, "/* verilator lint_off UNUSEDPARAM */")?;
        writeln!(out, "// Fields keep the contract's names, though C++ also has a `queue`.")?;
        writeln!(out, "/* verilator lint_off SYMRSVDWORD */\npackage verve_spec_pkg;")?;
        for section in SECTIONS {
            writeln!(out, "\n  // ---- {} ----", section.title)?;
            for item in section.items() {
                writeln!(out, "\n  //{}", item.doc)?;
                declare(out, item, section.prefix)?;
            }
        }
        writeln!(
            out,
            "\nendpackage\n/* verilator lint_on SYMRSVDWORD */\n/* verilator lint_on UNUSEDPARAM */"
        )
    }
}

fn declare(out: &mut Formatter, item: &Item, prefix: &str) -> Result {
    let name = item.name;
    match item.shape {
        Shape::Constant { value } => constant(out, name, value),
        Shape::Choice { bits, variants } => enumeration(out, name, bits, variants),
        Shape::Layout { bits, fields } => structure(out, name, bits, fields),
        Shape::Register { offset, count, stride, .. } => {
            writeln!(out, "  localparam int unsigned {prefix}{name} = 'h{offset:x};")?;
            if count > 1 {
                constant(out, &format!("{prefix}{name}_COUNT"), count as u64)?;
                constant(out, &format!("{prefix}{name}_STRIDE"), stride)?;
            }
            Ok(())
        }
    }
}

fn constant(out: &mut Formatter, name: &str, value: u64) -> Result {
    match value {
        0..=4500 => writeln!(out, "  localparam int unsigned {name} = {value};"),
        4501..=0xffff_ffff => writeln!(out, "  localparam int unsigned {name} = 'h{value:x};"),
        _ => writeln!(out, "  localparam logic [63:0] {name} = 64'h{value:x};"),
    }
}

fn enumeration(out: &mut Formatter, name: &str, bits: u32, variants: &[Variant]) -> Result {
    writeln!(out, "  typedef enum logic [{}:0] {{", bits - 1)?;
    for (position, variant) in variants.iter().enumerate() {
        let label = format!("{name}{}", variant.name).to_shouty_snake_case();
        let comma = if position + 1 < variants.len() { "," } else { "" };
        writeln!(out, "    {label} = {bits}'d{}{comma}  //{}", variant.value, variant.doc)?;
    }
    writeln!(out, "  }} {}_e;", name.to_snake_case())
}

fn structure(out: &mut Formatter, name: &str, bits: u32, fields: &[Field]) -> Result {
    writeln!(out, "  typedef struct packed {{")?;
    let mut above = bits;
    for field in fields.iter().rev() {
        if field.end < above {
            writeln!(out, "    {} reserved_{};", vector(above - field.end), field.end)?;
        }
        let is_choice = field.kind.starts_with(char::is_uppercase);
        let kind = if is_choice {
            format!("{}_e", field.kind.to_snake_case())
        } else {
            vector(field.end - field.start)
        };
        // `context` is a keyword of SystemVerilog.
        let label = if field.name == "context" { "ctx" } else { field.name };
        writeln!(out, "    {kind} {label};  //{}", field.doc)?;
        above = field.start;
    }
    if above > 0 {
        writeln!(out, "    {} reserved_0;", vector(above))?;
    }
    writeln!(out, "  }} {}_t;", name.to_snake_case())
}

fn vector(bits: u32) -> String {
    if bits == 1 { "logic".into() } else { format!("logic [{}:0]", bits - 1) }
}
