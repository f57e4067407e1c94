//! Counts the primes below a million, and gathers the counts in a queue: `verve run -n 4 primes`.

use anyhow::Result;
use verve::{Job, Vpid};

const LIMIT: u64 = 1_000_000;
const ROOT: Vpid = Vpid(0);

fn is_prime(number: u64) -> bool {
    (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn main() -> Result<()> {
    let job = Job::join()?;
    let queue = job.queue()?;
    let mut counts = queue.receiver(job.size(), size_of::<u64>())?;

    let share = (2..LIMIT).skip(job.vpid().index()).step_by(job.size());
    let count = share.filter(|&number| is_prime(number)).count() as u64;
    let mut to_root = queue.sender(ROOT)?;
    to_root.send(&count.to_le_bytes())?;
    to_root.flush()?;

    if job.vpid() == ROOT {
        let mut total = 0;
        for _ in job.vpids() {
            total += u64::from_le_bytes(counts.wait()?.bytes.try_into()?);
        }
        println!("{total} primes below {LIMIT}");
    }
    Ok(())
}
