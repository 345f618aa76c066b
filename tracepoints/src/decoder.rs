//! Turns raw records into [`KernelEvent`]s, with each field found by name in the kernel's format.

use rustc_hash::FxHashMap;

use crate::event::{Comm, JobKey, JobQueue, KernelEvent, Task};
use crate::format::{FormatError, TracepointField, TracepointFormat};
use crate::prev_state::StateTable;

/// `TRACE_FLAG_HARDIRQ`, `TRACE_FLAG_SOFTIRQ` and `TRACE_FLAG_NMI` in `common_flags`.
const INTERRUPT_FLAGS: u8 = 0x08 | 0x10 | 0x40;

/// Whether a record was written by an interrupt, so that its task had no part in it.
pub(crate) fn in_interrupt(record: &[u8]) -> bool {
    // The common header has never changed, and must be read before a format can be chosen.
    record
        .get(2)
        .is_some_and(|flags| flags & INTERRUPT_FLAGS != 0)
}

/// The task that was on the core when a record was written.
pub(crate) fn current_task(record: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*record.get(4..)?.first_chunk()?))
}

/// A record is shorter than its format says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ShortRecord;

struct TaskFields {
    id: TracepointField,
    comm: TracepointField,
}

impl TaskFields {
    fn new(format: &TracepointFormat, prefix: &str) -> Result<Self, FormatError> {
        Ok(Self {
            id: format.int_field(&format!("{prefix}pid"))?,
            comm: format.text_field(&format!("{prefix}comm"))?,
        })
    }

    #[inline]
    fn read(&self, record: &[u8]) -> Option<Task> {
        Some(Task {
            id: self.id.int(record)? as u32,
            comm: Comm::new(self.comm.padded_text(record)?),
        })
    }
}

enum KeyFields {
    Fence {
        context: TracepointField,
        seqno: TracepointField,
    },
    Address(TracepointField),
}

impl KeyFields {
    fn fence(format: &TracepointFormat, prefix: &str) -> Result<Self, FormatError> {
        Ok(Self::Fence {
            context: format.int_field(&format!("{prefix}context"))?,
            seqno: format.int_field(&format!("{prefix}seqno"))?,
        })
    }

    fn address(format: &TracepointFormat) -> Result<Self, FormatError> {
        format.int_field("fence").map(Self::Address)
    }

    fn read(&self, record: &[u8]) -> Option<JobKey> {
        Some(match self {
            Self::Fence { context, seqno } => JobKey::Fence {
                context: context.int(record)? as u32,
                seqno: seqno.int(record)? as u32,
            },
            Self::Address(address) => JobKey::Address(address.int(record)?),
        })
    }
}

struct JobFields {
    key: KeyFields,
    queue: TracepointField,
    device: Option<TracepointField>,
    number: Option<TracepointField>,
}

impl JobFields {
    fn amdgpu(format: &TracepointFormat) -> Result<Self, FormatError> {
        Ok(Self {
            key: KeyFields::fence(format, "")?,
            queue: format.text_field("timeline")?,
            device: None,
            number: format.int_field("sched_job_id").ok(),
        })
    }

    fn scheduler(format: &TracepointFormat, key: KeyFields) -> Result<Self, FormatError> {
        Ok(Self {
            key,
            queue: format.field("name")?,
            device: format.text_field("dev").ok(),
            number: format.int_field("id").ok(),
        })
    }

    fn queue<'a>(&self, record: &'a [u8]) -> Option<JobQueue<'a>> {
        let name = self.queue.text(record);
        let name_address = match name {
            None if self.queue.is_text() => return None,
            None => Some(self.queue.int(record)?),
            Some(_) => None,
        };
        Some(JobQueue {
            name,
            name_address,
            device: self.device.and_then(|field| field.text(record)),
        })
    }
}

enum TracepointLayout {
    Switch {
        prev: TaskFields,
        state: TracepointField,
        table: StateTable,
        next: TaskFields,
    },
    Waking(TaskFields),
    Woken(TaskFields),
    Created(TaskFields),
    Timer {
        running: bool,
    },
    JobQueued(JobFields),
    JobRun(JobFields),
    JobDone(KeyFields),
    Vblank {
        crtc: TracepointField,
        sequence: TracepointField,
        time_and_precise: Option<(TracepointField, TracepointField)>,
    },
    Marker(TracepointField),
}

impl TracepointLayout {
    /// Events are told by name alone: no two systems share one of these.
    fn new(format: &TracepointFormat, release: &str) -> Result<Option<Self>, FormatError> {
        let old_job = || JobFields::scheduler(format, KeyFields::address(format)?);
        let new_job = || JobFields::scheduler(format, KeyFields::fence(format, "fence_")?);
        Ok(Some(match format.name.as_str() {
            "sched_switch" => Self::Switch {
                prev: TaskFields::new(format, "prev_")?,
                state: format.int_field("prev_state")?,
                table: StateTable::new(format, release),
                next: TaskFields::new(format, "next_")?,
            },
            "sched_waking" => Self::Waking(TaskFields::new(format, "")?),
            "sched_wakeup" => Self::Woken(TaskFields::new(format, "")?),
            "sched_wakeup_new" => Self::Created(TaskFields::new(format, "")?),
            "hrtimer_expire_entry" => Self::Timer { running: true },
            "hrtimer_expire_exit" => Self::Timer { running: false },
            "amdgpu_cs_ioctl" => Self::JobQueued(JobFields::amdgpu(format)?),
            "amdgpu_sched_run_job" => Self::JobRun(JobFields::amdgpu(format)?),
            "dma_fence_signaled" | "fence_signaled" => Self::JobDone(KeyFields::fence(format, "")?),
            "drm_sched_job" => Self::JobQueued(old_job()?),
            "drm_run_job" => Self::JobRun(old_job()?),
            "drm_sched_process_job" => Self::JobDone(KeyFields::address(format)?),
            "drm_sched_job_queue" => Self::JobQueued(new_job()?),
            "drm_sched_job_run" => Self::JobRun(new_job()?),
            "drm_sched_job_done" => Self::JobDone(KeyFields::fence(format, "fence_")?),
            "drm_vblank_event" => Self::Vblank {
                crtc: format.int_field("crtc")?,
                sequence: format.int_field("seq")?,
                time_and_precise: (format.int_field("time").ok())
                    .zip(format.int_field("high_prec").ok()),
            },
            "print" => Self::Marker(format.text_field("buf")?),
            _ => return Ok(None),
        }))
    }

    #[inline]
    fn read<'a>(&self, record: &'a [u8]) -> Option<KernelEvent<'a>> {
        Some(match self {
            Self::Switch {
                prev,
                state,
                table,
                next,
            } => KernelEvent::Switch {
                prev: prev.read(record)?,
                prev_state: table.decode(state.int(record)?),
                next: next.read(record)?,
            },
            Self::Waking(task) => KernelEvent::Waking {
                task: task.read(record)?,
            },
            Self::Woken(task) => KernelEvent::Woken {
                task: task.read(record)?,
            },
            Self::Created(task) => KernelEvent::Created {
                task: task.read(record)?,
            },
            &Self::Timer { running } => KernelEvent::Timer { running },
            Self::JobQueued(job) => KernelEvent::JobQueued {
                key: job.key.read(record)?,
                queue: job.queue(record)?,
                number: job.number.and_then(|field| field.int(record)),
            },
            Self::JobRun(job) => KernelEvent::JobRun {
                key: job.key.read(record)?,
                queue: job.queue(record)?,
            },
            Self::JobDone(key) => KernelEvent::JobDone {
                key: key.read(record)?,
            },
            Self::Vblank {
                crtc,
                sequence,
                time_and_precise,
            } => KernelEvent::Vblank {
                crtc: crtc.int(record)? as u32,
                sequence: sequence.int(record)? as u32,
                precise_time: match time_and_precise {
                    Some((time, precise)) if precise.int(record)? != 0 => Some(time.int(record)?),
                    _ => None,
                },
            },
            Self::Marker(text) => KernelEvent::Marker {
                text: text.text(record)?.trim_ascii_end(),
            },
        })
    }
}

/// Decodes the records of one kernel.
pub struct TracepointDecoder {
    release: String,
    layouts: FxHashMap<u16, TracepointLayout>,
}

impl TracepointDecoder {
    /// `release` is the kernel's, as `uname -r` prints it, or empty if it is not known.
    pub fn new(release: &str) -> Self {
        Self {
            release: release.to_owned(),
            layouts: FxHashMap::default(),
        }
    }

    /// Learns an event's layout. Returns whether it is one that has a meaning here.
    pub fn add(&mut self, format: &TracepointFormat) -> Result<bool, FormatError> {
        let Some(layout) = TracepointLayout::new(format, &self.release)? else {
            return Ok(false);
        };
        self.layouts.insert(format.id, layout);
        Ok(true)
    }

    /// `None` for an event that was not added.
    #[inline]
    pub(crate) fn decode<'a>(
        &self,
        record: &'a [u8],
    ) -> Result<Option<KernelEvent<'a>>, ShortRecord> {
        let id = u16::from_le_bytes(*record.first_chunk().ok_or(ShortRecord)?);
        self.layouts
            .get(&id)
            .map(|layout| layout.read(record).ok_or(ShortRecord))
            .transpose()
    }
}
