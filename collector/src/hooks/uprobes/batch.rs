//! A set of probes in the kernel, and the perf events that read them.
//!
//! The probes are defined through tracefs, where any number can share one tracepoint. Perf's own
//! uprobe events would each take a descriptor for every thread and core, a grace period to close,
//! and cannot be inherited by a new thread.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use iced_x86::{ConditionCode, Register};
use orbit_process::{ProcessDir, own_descriptor_path};
use orbit_shared_mem::now_ns;
use zerocopy::FromBytes;

use super::sites::{ExitProbe, ModuleProbes, ProbeSite};
use crate::hooks::HookError;
use crate::kernel::Tracefs;
use crate::perf::{PerfBuffer, PerfError, PerfEvent, PerfEventKind, PerfSession, PerfTarget};

const GROUP_PREFIX: &str = "orbit_";
/// For the rings of all cores together.
const BUFFER_BYTES: usize = 32 << 20;

/// What follows the common fields in the record of an ordinary probe.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub(super) struct ProbeHit {
    pub ip: u64,
    pub site: u64,
    pub sp: u64,
    /// The return value, the flags or the new stack pointer, as the site needs.
    pub value: u64,
    pub stack_top: u64,
    pub arguments: [u64; 6],
}

/// The same for a return probe.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub(super) struct ReturnProbeHit {
    _addresses: [u64; 2],
    pub sp: u64,
    pub value: u64,
}

pub(super) struct ProbeBatch {
    pub sites: Arc<[ProbeSite]>,
    /// From when all its events are on. Before that, an entry could lack its return.
    pub since: u64,
    /// Its first event gives [`ProbeHit`]s, and any second one [`ReturnProbeHit`]s.
    pub session: PerfSession,
    /// Last, since a definition cannot be removed while it is in use.
    pub definitions: ProbeDefinitions,
}

pub(super) fn open_tracefs() -> Result<(Tracefs, File), HookError> {
    let tracefs = Tracefs::open()
        .map_err(|error| HookError::Uprobes(format!("{error}; {}", error.remedy())))?;
    let list = tracefs.uprobe_events().map_err(|error| {
        HookError::Uprobes(match error.kind() {
            io::ErrorKind::NotFound => {
                "this kernel was built without them; use one with CONFIG_UPROBE_EVENTS=y".into()
            }
            _ => format!("tracefs cannot be written ({error}); collect as root (--sudo)"),
        })
    })?;
    Ok((tracefs, list))
}

/// Removes the definitions that killed collectors have left, which were doing nothing. The kernel
/// refuses to remove one that is in use.
pub(super) fn remove_stale(mut list: &File) {
    let mut text = Vec::new();
    let _ = list.read_to_end(&mut text);
    let text = String::from_utf8_lossy(&text);
    let mut names: Vec<&str> = text
        .lines()
        .filter_map(|line| line.split(' ').next()?.get(2..))
        .collect();
    names.dedup();
    for name in names {
        let owner = name
            .strip_prefix(GROUP_PREFIX)
            .and_then(|rest| rest.split_once('_')?.0.parse::<u32>().ok());
        if owner.is_some_and(|pid| !ProcessDir::new(pid).exists()) {
            let _ = list.write_all(format!("-:{name}\n").as_bytes());
        }
    }
}

/// Our lines of the machine's list of uprobes, which are removed when this is dropped.
pub(super) struct ProbeDefinitions {
    list: File,
    group: String,
}

impl ProbeDefinitions {
    fn add(&mut self, kind: char, line: &str) -> Result<(), HookError> {
        let written = self
            .list
            .write_all(format!("{kind}:{}/{kind} {line}\n", self.group).as_bytes());
        written.map_err(|error| {
            HookError::Uprobes(format!(
                "the kernel refused a probe ({error}); use Linux 5.4 or newer"
            ))
        })
    }
}

impl Drop for ProbeDefinitions {
    fn drop(&mut self) {
        for kind in ['p', 'r'] {
            // A thread that is exiting holds its inherited event a moment longer.
            for _ in 0..100 {
                match self
                    .list
                    .write_all(format!("-:{}/{kind}\n", self.group).as_bytes())
                {
                    Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                        std::thread::sleep(std::time::Duration::from_millis(10));
                    }
                    _ => break,
                }
            }
        }
    }
}

impl ProbeBatch {
    /// `None` if the plans have no probes.
    pub(super) fn open<'a>(
        plans: impl Iterator<Item = &'a ModuleProbes>,
        target: PerfTarget,
    ) -> Result<Option<Self>, HookError> {
        static BATCHES: AtomicU32 = AtomicU32::new(0);
        let (tracefs, list) = open_tracefs()?;
        // The time tells us from a process of the same number in another PID namespace.
        let serial = BATCHES.fetch_add(1, Ordering::Relaxed);
        let group = format!(
            "{GROUP_PREFIX}{}_{serial}_{:x}",
            std::process::id(),
            now_ns()
        );
        let mut definitions = ProbeDefinitions { list, group };
        let mut sites = Vec::new();
        for plan in plans {
            // The descriptor names the very file that is mapped, wherever that is and whatever its name.
            let Some(file) = plan.image.file().map(own_descriptor_path) else {
                continue;
            };
            for (address, site) in plan.sites() {
                let Some(offset) = plan.image.file_offset(address) else {
                    continue;
                };
                let place = format!("{}:{offset:#x}", file.display());
                if site.has_return_probe {
                    definitions.add('r', &format!("{place} sp=%sp value=%ax"))?;
                }
                if site.has_probe() {
                    definitions.add('p', &format!("{place} {}", fetches(sites.len(), &site)))?;
                }
                sites.push(site);
            }
        }
        if sites.is_empty() {
            return Ok(None);
        }
        let has_returns = sites.iter().any(|site| site.has_return_probe);
        let event = |kind| {
            let format = tracefs
                .format(&definitions.group, kind)
                .map_err(|error| HookError::Uprobes(error.to_string()))?;
            Ok(PerfEvent::new(PerfEventKind::Tracepoint(format.id.into())))
        };
        let events = ["p", "r"]
            .into_iter()
            .take(1 + usize::from(has_returns))
            .map(event)
            .collect::<Result<_, HookError>>()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let bytes = (BUFFER_BYTES / cores).max(2 << 20);
        let session = PerfSession::open(target, &[PerfBuffer { bytes, events }]).map_err(
            |error| match error {
                PerfError::Gone(_) => HookError::Gone,
                error => HookError::Uprobes(format!("{error}; {}", error.remedy())),
            },
        )?;
        Ok(Some(Self {
            sites: sites.into(),
            since: now_ns(),
            session,
            definitions,
        }))
    }
}

/// The fields of [`ProbeHit`] after `ip`, which the kernel adds.
fn fetches(index: usize, site: &ProbeSite) -> String {
    let value = match site.exit {
        Some(ExitProbe::Landing(Register::R8)) => "r8",
        Some(ExitProbe::Landing(_)) => "cx",
        Some(ExitProbe::Departure(condition)) if condition != ConditionCode::None => "flags",
        _ => "ax",
    };
    let mut line = format!("site=\\{index} sp=%sp value=%{value} top=$stack0");
    for register in ["di", "si", "dx", "cx", "r8", "r9"] {
        let _ = write!(line, " {register}=%{register}");
    }
    line
}
