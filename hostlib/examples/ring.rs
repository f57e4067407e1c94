//! Passes a greeting around the ring of a job's processes: `verve run -n 4 --nodes 2 ring`.

use anyhow::Result;
use verve::{Job, Source, Tag};

const GREETING: u64 = 7;

fn main() -> Result<()> {
    let job = Job::join()?;
    let port = job.tagged_port()?;
    let outbox = format!("hello from {}", job.capability().location());
    let mut inbox = [0; 64];

    port.scope(|scope| {
        let incoming = scope.recv(Source::Any, Tag::exact(GREETING), &mut inbox)?;
        scope.send(job.vpid_after(job.vpid()), GREETING, outbox.as_bytes())?;
        let message = incoming.wait()?;
        let text = String::from_utf8_lossy(message.bytes());
        println!("VPID {} heard from VPID {}: {text}", job.vpid(), message.source());
        Ok(())
    })?;
    Ok(())
}
