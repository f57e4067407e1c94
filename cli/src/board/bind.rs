//! `verve bind` and `verve unbind`.

use std::os::unix::fs::chown;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use verve_driver::vfio::{Machine, PciDevice};

#[derive(clap::Args)]
pub struct Target {
    /// The PCI address of a card, or of a device in its IOMMU group [default: the only card]
    address: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// The user who may open the card
    #[arg(long, value_name = "NAME", env = "SUDO_USER")]
    user: Option<String>,
}

impl Target {
    fn find(&self) -> Result<PciDevice> {
        Ok(match &self.address {
            Some(address) => Machine::this().device(address)?,
            None => Machine::this().card(None)?,
        })
    }
}

pub fn bind(args: &Args) -> Result<ExitCode> {
    let device = args.target.find()?;
    let user = args.user.as_deref().map(|name| user_id(name).map(|id| (name, id))).transpose()?;
    device.bind()?;
    report(&device);
    if let Some((name, id)) = user {
        let group = device.group_file()?;
        chown(&group, Some(id), None).with_context(|| {
            format!("cannot give {} to {name}\nhelp: run this with sudo", group.display())
        })?;
        println!("{} belongs to {name}", group.display());
    }
    if let Err(obstacle) = device.check_siblings() {
        eprintln!("warning: {obstacle}");
    }
    Ok(ExitCode::SUCCESS)
}

pub fn unbind(target: &Target) -> Result<ExitCode> {
    let device = target.find()?;
    device.unbind()?;
    report(&device);
    Ok(ExitCode::SUCCESS)
}

fn report(device: &PciDevice) {
    println!(
        "{} is bound to {}",
        device.address(),
        device.driver().as_deref().unwrap_or("no driver")
    );
}

fn user_id(name: &str) -> Result<u32> {
    let answer = Command::new("id").args(["-u", "--", name]).output().context("cannot run `id`")?;
    let id = String::from_utf8_lossy(&answer.stdout).trim().parse().ok();
    id.with_context(|| format!("there is no user `{name}`\nhelp: give `--user` a login name"))
}
