//! The guest's devices and users, and ways to run commands there.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use sim_tests::{Talker, Traffic, wait_until};

/// The two RTL cards, and their services.
pub const CARDS: [&str; 2] = ["0000:00:02.0", "0000:00:03.0"];
pub const SERVICES: [&str; 2] = ["@verve-0", "@verve-1"];
/// A card of a later version, and the device that shares its IOMMU group.
pub const LATER_CARD: &str = "0000:00:05.0";
pub const SIBLING: &str = "0000:00:05.1";
/// A card that reads as all ones.
pub const DEAD_CARD: &str = "0000:00:06.0";
/// A device that has nothing to do with any card.
pub const UNRELATED: &str = "0000:00:07.0";

const FABRIC: &str = "/tmp/fabric";

#[derive(Clone, Copy)]
pub enum User {
    Root = 0,
    /// `daemon`, who has been given no card.
    Stranger = 1,
    /// `nobody`, who runs the services and the jobs.
    Owner = 65534,
}

impl User {
    /// A command whose words are separated by spaces.
    pub fn command(self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir("/tmp").uid(self as u32).gid(self as u32);
        command
    }

    /// Returns all that it printed.
    #[track_caller]
    pub fn succeeds(self, line: &str) -> String {
        let (succeeded, output) = self.run(line);
        assert!(succeeded, "`{line}` failed:\n{output}");
        output
    }

    /// Checks that the command fails, and that a line with the cause is followed by one with the fix.
    #[track_caller]
    pub fn is_refused(self, line: &str, cause: &str, fix: &str) {
        let (succeeded, output) = self.run(line);
        assert!(!succeeded, "`{line}` succeeded:\n{output}");
        assert_explains(&output, cause, fix);
    }

    fn run(self, line: &str) -> (bool, String) {
        let done = self.command(line).output().unwrap();
        (
            done.status.success(),
            String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into(),
        )
    }
}

#[track_caller]
pub fn assert_explains(output: &str, cause: &str, fix: &str) {
    let mut lines = output.lines().skip_while(|line| !line.contains(cause));
    let (found, help) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    assert!(
        help.starts_with("help: ") && help.contains(fix),
        "no `{cause}` and `{fix}`:\n{output}"
    );
    println!("    {found}\n    {help}");
}

pub fn write_fabric() {
    fs::write(FABRIC, "\u{feff}# The guest's cards\r\n192.0.2.1\r\n\r\n  192.0.2.2 # second\r\n")
        .unwrap();
}

pub fn bind(device: &str) {
    User::Root.succeeds(&format!("verve bind {device} --user nobody"));
}

pub fn driver_of(device: &str) -> Option<String> {
    let driver = fs::read_link(format!("/sys/bus/pci/devices/{device}/driver")).ok()?;
    Some(driver.file_name()?.to_str()?.into())
}

pub fn node_command(card: &str, node: usize) -> String {
    format!("verve node --fabric {FABRIC} --node {node} --card {card} --mtu 9000")
}

pub fn start_node(node: usize) -> Talker {
    let mut service = Talker::start(&mut User::Owner.command(&node_command(CARDS[node], node)));
    assert!(service.hear().ends_with(SERVICES[node]));
    service
}

pub fn start_traffic(node: usize) -> Traffic {
    Traffic::start(User::Owner.command("traffic"), SERVICES[node])
}

/// A process on each card, streaming to the other.
pub fn start_pair() -> [Traffic; 2] {
    let [mut one, mut other] = [0, 1].map(start_traffic);
    one.exchange_with(&mut other);
    [one, other]
}

pub fn wait_for_free_contexts(node: usize, in_use: usize) {
    let info = format!("verve info --service {}", SERVICES[node]);
    let wanted = format!("contexts in use: {in_use}\n");
    wait_until(&wanted, || User::Owner.succeeds(&info).contains(&wanted).then_some(()));
}

/// How often the kernel has taken a context's MSI-X vector.
pub fn interrupts(node: usize, context: u8) -> u64 {
    let name = format!("vfio-msix[{context}]({})", CARDS[node]);
    let table = fs::read_to_string("/proc/interrupts").unwrap();
    let row = table.lines().find(|row| row.ends_with(&name)).unwrap();
    row.split_whitespace().skip(1).map_while(|count| count.parse::<u64>().ok()).sum()
}
