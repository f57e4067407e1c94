//! Processes that run beside a test and talk in lines.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};

use crate::run::PATIENCE;
use crate::wait_until;

/// A process with its three streams piped. Dropping it kills it.
pub struct Talker {
    child: Child,
    lines: Receiver<String>,
}

impl Talker {
    /// Starts it.
    pub fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Self { child, lines }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes it a line.
    pub fn say(&mut self, line: &str) {
        // If it has ended, `hear` says why.
        let _ = self.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes());
    }

    /// Waits for its next line.
    #[track_caller]
    pub fn hear(&mut self) -> String {
        let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
            self.kill();
            panic!("a process ended or fell silent: {:?}", self.wait());
        };
        line
    }

    /// Waits for its end. Returns that, and its standard error.
    pub fn wait(&mut self) -> (ExitStatus, String) {
        let status = wait_until("a process ended", || self.child.try_wait().unwrap());
        let mut errors = String::new();
        self.child.stderr.as_mut().unwrap().read_to_string(&mut errors).unwrap();
        (status, errors)
    }

    /// Kills it, if it still runs.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Asks a server to stop, and checks that it ends well.
    #[track_caller]
    pub fn terminate(&mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.finish();
    }

    /// Closes its input, and checks that it ends well.
    #[track_caller]
    pub fn finish(&mut self) {
        self.child.stdin = None;
        let (status, errors) = self.wait();
        assert!(status.success(), "{status}: {errors}");
    }
}

impl Drop for Talker {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A running `traffic` program.
pub struct Traffic {
    /// Its process.
    pub process: Talker,
    /// Its node, context and key.
    pub address: String,
}

impl Traffic {
    /// Starts `program` on the card of `service`.
    #[track_caller]
    pub fn start(mut program: Command, service: &str) -> Self {
        let mut process = Talker::start(program.arg(service));
        Self { address: process.hear(), process }
    }

    /// The number of its context.
    pub fn context(&self) -> u8 {
        self.address.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Has it stream to `address` from now on.
    #[track_caller]
    pub fn send_to(&mut self, address: &str) {
        self.order(&format!("send {address}"));
    }

    /// Has the two stream to each other, and waits until both streams flow.
    #[track_caller]
    pub fn exchange_with(&mut self, other: &mut Self) {
        self.send_to(&other.address);
        other.send_to(&self.address);
        self.expect_more();
        other.expect_more();
    }

    /// Waits until more messages have reached it than can have been on their way.
    #[track_caller]
    pub fn expect_more(&mut self) {
        self.order("expect 20");
    }

    /// Gives an order, and waits for the answer.
    #[track_caller]
    pub fn order(&mut self, order: &str) {
        self.process.say(order);
        self.process.hear();
    }
}
