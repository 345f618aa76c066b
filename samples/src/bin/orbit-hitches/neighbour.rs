//! Another process, which takes the game's core when asked to.
//!
//! An ordinary user cannot raise a priority, so it wins by numbers: a dozen threads share the core
//! with one of the game's.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;
use std::time::Duration;
use std::{env, fs, mem, thread};

use anyhow::{Context, Result, ensure};
use orbit_samples::monotonic_ns;

pub(crate) const NAME: &str = "backup-daemon";
const THREADS: usize = 12;

pub(crate) struct Neighbour(Child);

impl Neighbour {
    pub(crate) fn start() -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        Ok(Self(
            command.arg("--neighbour").stdin(Stdio::piped()).spawn()?,
        ))
    }

    /// Keeps the calling thread runnable, but mostly without a core.
    pub(crate) fn crowd(&self, length: Duration) -> Result<()> {
        let usual = pin_to_first_core()?;
        let until_ns = monotonic_ns() + length.as_nanos() as u64;
        let mut requests = self.0.stdin.as_ref().context("the neighbour has ended")?;
        requests.write_all(format!("{until_ns}\n").as_bytes())?;
        while monotonic_ns() < until_ns {
            thread::yield_now();
        }
        set_cores(&usual)
    }
}

impl Drop for Neighbour {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// The neighbour's `main`: for each line of input, spins until the time that it gives.
pub(crate) fn serve() -> Result<()> {
    fs::write("/proc/self/comm", NAME)?;
    pin_to_first_core()?;
    let threads = [(); THREADS].map(|()| {
        let (sender, deadlines) = channel();
        thread::spawn(move || {
            for until_ns in deadlines {
                while monotonic_ns() < until_ns {}
            }
        });
        sender
    });
    for line in io::stdin().lines() {
        let until_ns: u64 = line?.parse()?;
        threads
            .iter()
            .try_for_each(|thread| thread.send(until_ns))?;
    }
    Ok(())
}

/// Returns the cores that the calling thread had.
fn pin_to_first_core() -> Result<libc::cpu_set_t> {
    // SAFETY: all zeroes are the empty set.
    let (mut usual, mut only): (libc::cpu_set_t, libc::cpu_set_t) = unsafe { mem::zeroed() };
    // SAFETY: `usual` is valid for writing, and has this size.
    ensure!(unsafe { libc::sched_getaffinity(0, size_of_val(&usual), &mut usual) } == 0);
    // SAFETY: every index is below the set's size.
    let first =
        (0..libc::CPU_SETSIZE as usize).find(|&core| unsafe { libc::CPU_ISSET(core, &usual) });
    // SAFETY: so is this one.
    unsafe { libc::CPU_SET(first.context("no core")?, &mut only) };
    set_cores(&only)?;
    Ok(usual)
}

fn set_cores(cores: &libc::cpu_set_t) -> Result<()> {
    // SAFETY: `cores` is valid for reading, and has this size.
    ensure!(unsafe { libc::sched_setaffinity(0, size_of_val(cores), cores) } == 0);
    Ok(())
}
