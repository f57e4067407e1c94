//! Holds one context, and streams numbered messages through it for as long as it lives.
//!
//! It sleeps with no time limit whenever it can, so only an interrupt wakes it. It prints its
//! address, and then answers each line of its input with one line:
//!
//! - `send ADDRESS` starts the stream.
//! - `expect N` is answered once N more messages have arrived, whole and in order.
//! - `pause` stops it from reading its queue.
//!
//! When its input closes, it waits for its sends and ends.

use std::os::fd::AsFd;
use std::process::ExitCode;
use std::{env, io};

use anyhow::{Context as _, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use verve_driver::{Context, Destination, FlowId, Posted, QueueShape, SendError};

const QUEUE: u8 = 0;
const MESSAGE_BYTES: usize = 1024;
const IN_FLIGHT: u64 = 8;

struct Traffic {
    context: Context,
    flow: Option<FlowId>,
    sent: u64,
    completed: u64,
    received: u64,
    expected: Option<u64>,
    paused: bool,
    ending: bool,
}

fn message(number: u64) -> Vec<u8> {
    let mut bytes = vec![0; MESSAGE_BYTES];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes
}

impl Traffic {
    fn obey(&mut self) -> Result<()> {
        let mut line = [0; 128];
        let length = rustix::io::read(io::stdin(), &mut line)?;
        match str::from_utf8(&line[..length])?.split_whitespace().collect::<Vec<_>>()[..] {
            [] => self.ending = true,
            ["expect", count] => self.expected = Some(self.received + count.parse::<u64>()?),
            ["pause"] => {
                self.paused = true;
                println!("paused");
            }
            ["send", node, context, key] => {
                let (node, context, key) = (node.parse()?, context.parse()?, key.parse()?);
                self.flow =
                    Some(self.context.flow(Destination { node, context, key, queue: QUEUE })?);
                println!("sending");
            }
            ref other => bail!("{other:?} is no order"),
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<()> {
        while let Some(slot) = self.context.peek(QUEUE).filter(|_| !self.paused) {
            ensure!(slot.to_vec() == message(self.received), "message {} is wrong", self.received);
            slot.release();
            self.received += 1;
        }
        if self.expected.take_if(|expected| *expected <= self.received).is_some() {
            println!("arrived");
        }
        Ok(())
    }

    /// A dead peer does not stop the stream, so that messages go on arriving at its context.
    fn send(&mut self) -> Result<()> {
        while let Some(sent) = self.context.poll_sent() {
            self.completed += 1;
            if sent.result != Err(SendError::NoReceiver) {
                sent.result?;
            }
        }
        while let Some(flow) = self.flow.filter(|_| !self.ending)
            && self.sent - self.completed < IN_FLIGHT
            && self.context.stage(flow, &[&message(self.sent)], self.sent)? == Posted::Yes
        {
            self.sent += 1;
        }
        Ok(())
    }

    /// Returns whether an order waits.
    fn sleep(&mut self) -> Result<bool> {
        let limit = self.context.arm().map(Timespec::try_from).transpose()?;
        let (input, lifeline) = (io::stdin(), self.context.lifeline().context("no service")?);
        let files = [lifeline, self.context.interrupt(), input.as_fd()];
        let mut watched = files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
        poll(&mut watched[..if self.ending { 2 } else { 3 }], limit.as_ref())?;
        self.context.check()?;
        Ok(!watched[2].revents().is_empty())
    }
}

fn main() -> ExitCode {
    sim_tests::exit_with(run())
}

fn run() -> Result<()> {
    let mut context = Context::connect(&env::args().nth(1).context("name a node service")?)?;
    let shape = QueueShape { slots: 512, message_bytes: MESSAGE_BYTES, batched: false };
    context.open_queue(QUEUE, shape)?;
    let own = context.destination(QUEUE);
    println!("{} {} {}", own.node, own.context, own.key);

    let (flow, expected, paused, ending) = Default::default();
    let mut traffic =
        Traffic { context, flow, sent: 0, completed: 0, received: 0, expected, paused, ending };
    while !(traffic.ending && traffic.context.is_quiet()) {
        if traffic.sleep()? {
            traffic.obey()?;
        }
        traffic.receive()?;
        traffic.send()?;
    }
    Ok(())
}
