//! Starts and stops the sources of one recording.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use orbit_capture::{SharedWriter, Time, Writer, secrets};
use orbit_process::{ProcessDir, machine};
use orbit_shared_mem::now_ns;
use orbit_symbols::peer::Client;

use crate::rings::Handover;
use crate::{Context, Options, StartError, Target, Worker, hooks, kernel, memory, rings, sampling};

/// The running sources. Dropping it stops them, and waits for their last events.
pub struct Session {
    context: Context,
    started: Time,
    /// The CPU time that our process had used by then.
    cpu_ns_before: u64,
    hooks: Option<Worker>,
    others: Vec<Worker>,
    rings: Option<Worker>,
}

impl Session {
    /// `instrument` is the bytes of the library that hooks and `Orbit.h` need in the game.
    pub fn start(
        target: Target,
        options: Options,
        handover: Option<Handover>,
        client: Option<Arc<dyn Client>>,
        instrument: &'static [u8],
    ) -> Result<Self, StartError> {
        let mut session = Self {
            context: Context::new(target, options, instrument),
            started: now_ns(),
            cpu_ns_before: own_cpu_ns(),
            hooks: None,
            others: Vec::new(),
            rings: None,
        };
        session.context.search.client = client;
        let context = &session.context;
        describe_machine(&mut context.writer.lock());
        let frame_tracks = context.options.frame_tracks.clone();
        context.writer.lock().frame_tracks(frame_tracks);
        session.rings = rings::start(context, handover)?;
        session.hooks = hooks::start(context)?;
        // Sampling comes last: if locked memory is short, its rings are the ones that can shrink.
        for start in [kernel::start, memory::start, sampling::start] {
            session.others.extend(start(context)?);
        }
        session.others.extend(crate::sensors::start(context)?);
        match target {
            Target::Held(_) => session.started = now_ns(),
            Target::Running(pid) => {
                session.describe_target(&secrets::command_line(ProcessDir::new(pid).arguments()))
            }
        }
        Ok(session)
    }

    /// Notes the target's name and command. A held target has neither until it is released.
    pub fn describe_target(&self, command: &str) {
        let pid = self.context.target.pid();
        let name = ProcessDir::new(pid).name().unwrap_or_default();
        let mut writer = self.context.writer.lock();
        if !name.is_empty() {
            writer.process(pid, &name, true);
        }
        writer.fact("command", command);
    }

    pub fn writer(&self) -> SharedWriter {
        self.context.writer.clone()
    }

    /// The target and the descendants seen so far, including those that have exited.
    pub fn processes(&self) -> BTreeSet<u32> {
        self.context.processes()
    }

    /// Notes that the recording has lasted until now, and returns that time.
    pub fn mark_time(&self) -> Time {
        let now = now_ns();
        self.context.writer.lock().covers(self.started..now);
        now
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Hooks write to a ring, so they go before it.
        self.hooks = None;
        let lasted = self.mark_time() - self.started;
        let cost = own_cpu_ns().saturating_sub(self.cpu_ns_before) as f64 / lasted.max(1) as f64;
        let cost = format!("{:.1}% of a core", 100.0 * cost);
        self.context.writer.lock().fact("orbit-cpu", &cost);
        let rest = self.others.iter_mut().chain(&mut self.rings);
        rest.for_each(Worker::request_stop);
    }
}

fn own_cpu_ns() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn describe_machine(writer: &mut Writer) {
    let sysctl = |name| machine::sysctl::<String>(name).unwrap_or_default();
    let since_1970 = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let facts = [
        ("id", sysctl("kernel.random.uuid")),
        ("orbit", env!("CARGO_PKG_VERSION").to_owned()),
        ("started-unix-seconds", since_1970.as_secs().to_string()),
        ("kernel", sysctl("kernel.osrelease")),
        ("cpu", machine::cpu_model().unwrap_or_default()),
        ("cores", machine::online_cpus().len().to_string()),
    ];
    for (key, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        writer.fact(key, value);
    }
}
