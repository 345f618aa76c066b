//! Writes records as a kernel would.

use std::collections::HashMap;

use orbit_capture::{ALL_TIME, Capture, GpuJob, Slice, State, ThreadState, TrackKind, Writer};
use orbit_tracepoints::{
    TaskIds, TraceInterpreter, TraceSetup, TracepointDecoder, TracepointFormat, TracepointRecord,
};

#[derive(Clone, Copy)]
pub(crate) enum FakeField<'a> {
    Int(u64),
    Text(&'a str),
}
pub(crate) use FakeField::{Int, Text};

pub(crate) const HARD_IRQ: u64 = 0x08;

/// Layouts unlike any kernel's, for tests that are not about layouts: an event and its fields, of
/// which `*` marks the strings.
const PLAIN_EVENTS: [&str; 15] = [
    "sched_switch prev_pid *prev_comm prev_state next_pid *next_comm",
    "sched_waking pid *comm",
    "sched_wakeup pid *comm",
    "sched_wakeup_new pid *comm",
    "hrtimer_expire_entry",
    "hrtimer_expire_exit",
    "amdgpu_cs_ioctl sched_job_id *timeline context seqno",
    "amdgpu_sched_run_job sched_job_id *timeline context seqno",
    "dma_fence_signaled context seqno",
    "drm_sched_job fence *name id",
    "drm_run_job fence *name id",
    "drm_sched_process_job fence",
    "drm_sched_job_queue *name *dev fence_context fence_seqno",
    "drm_sched_job_run *name *dev fence_context fence_seqno",
    "drm_sched_job_done fence_context fence_seqno",
];

pub(crate) fn plain_formats() -> Vec<String> {
    let format = |(id, event): (usize, &&str)| {
        let mut words = event.split(' ');
        let mut text = format!("name: {}\nID: {id}\n", words.next().unwrap());
        text +=
            "field:char common_flags; offset:2; size:1;\nfield:int common_pid; offset:4; size:4;\n";
        for (index, field) in words.enumerate() {
            let offset = 8 + 8 * index;
            text += &match field.strip_prefix('*') {
                Some(name) => format!("field:__data_loc char[] {name}; offset:{offset}; size:4;\n"),
                None => format!("field:u64 {field}; offset:{offset}; size:8;\n"),
            };
        }
        text
    };
    PLAIN_EVENTS.iter().enumerate().map(format).collect()
}

/// Reads the format with none of the crate's code. Values for fields that it lacks are dropped, and
/// fields without a value are filled with ones.
pub(crate) fn encode(format: &str, values: &[(&str, FakeField<'_>)]) -> Vec<u8> {
    let number = |text: &str, key: &str| -> usize {
        let digits = text.split_once(key).unwrap().1.trim_start();
        digits.split([';', '\n']).next().unwrap().parse().unwrap()
    };
    let fields = format.lines().filter(|line| line.contains("field:"));
    let place = |line| (number(line, "offset:"), number(line, "size:"));
    let length = fields
        .clone()
        .map(place)
        .map(|(offset, size)| offset + size)
        .max()
        .unwrap();
    let mut record = vec![0xff; length];
    record[..2].copy_from_slice(&(number(format, "ID:") as u16).to_le_bytes());
    record[2] = 0;
    for line in fields {
        let declaration = line.split(';').next().unwrap();
        let name = declaration
            .rsplit(' ')
            .next()
            .unwrap()
            .split('[')
            .next()
            .unwrap();
        let Some(&(_, value)) = values.iter().find(|value| value.0 == name) else {
            continue;
        };
        let (offset, size) = place(line);
        let bytes = match value {
            Int(value) => value.to_le_bytes()[..size].to_vec(),
            Text(text) if line.contains("__data_loc") => {
                let word = ((text.len() + 1) << 16 | record.len()) as u32;
                record.extend(text.bytes().chain([0]));
                word.to_le_bytes().to_vec()
            }
            Text(_) if declaration.contains('*') => 0xffff_8880_0000_1000u64.to_le_bytes().to_vec(),
            Text(text) => text.bytes().chain([0]).collect(),
        };
        record.resize(record.len().max(offset + bytes.len()), 0);
        record[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    record
}

pub(crate) struct FakeKernel {
    formats: HashMap<String, String>,
    pub kernel: TraceInterpreter,
    pub out: Writer,
    /// What perf would say of a task.
    pub ids: fn(u32) -> Option<TaskIds>,
}

impl FakeKernel {
    pub(crate) fn new(formats: Vec<String>, release: &str, setup: &TraceSetup<'_>) -> Self {
        let mut decoder = TracepointDecoder::new(release);
        let mut add = |text: String| {
            let format = TracepointFormat::parse(&text).unwrap();
            decoder.add(&format).unwrap();
            (format.name, text)
        };
        Self {
            formats: formats.into_iter().map(&mut add).collect(),
            kernel: TraceInterpreter::new(decoder, setup),
            out: Writer::new(),
            // Thread 12 belongs to process 10.
            ids: |tid| {
                (tid != 0).then_some(TaskIds {
                    pid: tid / 10 * 10,
                    tid,
                })
            },
        }
    }

    pub(crate) fn file() -> Self {
        Self::new(
            plain_formats(),
            "",
            &TraceSetup {
                thread_states: true,
                ..TraceSetup::default()
            },
        )
    }

    /// Follows process 10 from time 0.
    pub(crate) fn live() -> Self {
        let (watched_since, followed) = (Some(0), Some(&[10][..]));
        let setup = TraceSetup {
            watched_since,
            followed,
            thread_states: true,
            ..TraceSetup::default()
        };
        Self::new(plain_formats(), "", &setup)
    }

    pub(crate) fn has(&self, event: &str) -> bool {
        self.formats.contains_key(event)
    }

    pub(crate) fn raw(&mut self, time: u64, cpu: u32, task: u32, bytes: &[u8]) {
        let record = TracepointRecord {
            time,
            cpu,
            bytes,
            current: (self.ids)(task),
        };
        self.kernel.record(&record, &mut self.out);
    }

    pub(crate) fn emit(
        &mut self,
        (time, cpu, task): (u64, u32, u32),
        event: &str,
        values: &[(&str, FakeField<'_>)],
    ) {
        let values = [values, &[("common_pid", Int(task.into()))]].concat();
        self.raw(time, cpu, task, &encode(&self.formats[event], &values));
    }

    pub(crate) fn switch(&mut self, time: u64, cpu: u32, prev: u32, state: u64, next: u32) {
        let (prev_comm, next_comm) = (format!("t{prev}"), format!("t{next}"));
        let values = [
            ("prev_pid", Int(prev.into())),
            ("prev_comm", Text(&prev_comm)),
            ("prev_state", Int(state)),
            ("next_pid", Int(next.into())),
            ("next_comm", Text(&next_comm)),
        ];
        self.emit((time, cpu, prev), "sched_switch", &values);
    }

    pub(crate) fn wake(&mut self, at: (u64, u32, u32), event: &str, task: u32, flags: u64) {
        let values = [
            ("pid", Int(task.into())),
            ("comm", Text("t")),
            ("common_flags", Int(flags)),
        ];
        self.emit(at, event, &values);
    }

    /// One event of a job, with the fields of every family of events.
    pub(crate) fn job(&mut self, time: u64, task: u32, event: &str, job: Job<'_>) {
        let values = [
            ("timeline", Text(job.ring)),
            ("name", Text(job.ring)),
            ("dev", Text(job.device)),
            ("driver", Text("drm_sched")),
            ("context", Int(job.context)),
            ("fence_context", Int(job.context)),
            ("seqno", Int(job.seqno)),
            ("fence_seqno", Int(job.seqno)),
            ("sched_job_id", Int(job.seqno + 1000)),
            ("id", Int(job.seqno + 1000)),
            ("fence", Int(job.address)),
        ];
        self.emit((time, 0, task), event, &values);
    }

    /// Thread 11 submits.
    pub(crate) fn whole_job(&mut self, family: Family, job: Job<'_>, times: [u64; 3]) {
        for ((event, time), task) in family.into_iter().zip(times).zip([11, 70, 0]) {
            self.job(time, task, event, job);
        }
    }

    pub(crate) fn finish(mut self, time: u64) -> Capture {
        self.kernel.finish(time, &mut self.out);
        self.out.into_capture()
    }
}

pub(crate) type Family = [&'static str; 3];
pub(crate) const AMDGPU: Family = [
    "amdgpu_cs_ioctl",
    "amdgpu_sched_run_job",
    "dma_fence_signaled",
];
pub(crate) const OLD: Family = ["drm_sched_job", "drm_run_job", "drm_sched_process_job"];
pub(crate) const NEW: Family = [
    "drm_sched_job_queue",
    "drm_sched_job_run",
    "drm_sched_job_done",
];

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub ring: &'a str,
    pub device: &'a str,
    pub context: u64,
    pub seqno: u64,
    pub address: u64,
}

pub(crate) fn job(seqno: u64) -> Job<'static> {
    let address = 0xffff_8880_0000_0000 + 256 * seqno;
    Job {
        ring: "gfx",
        device: "0000:03:00.0",
        context: 41,
        seqno,
        address,
    }
}

/// Each job's timeline and its four times.
pub(crate) fn jobs(capture: &Capture) -> Vec<(&str, [u64; 4])> {
    let of_track = capture.tracks_of(TrackKind::GpuJobs).flat_map(|track| {
        track.events(&ALL_TIME).map(|job: GpuJob| {
            let times = [job.submitted, job.scheduled, job.started, job.finished];
            (capture.text(track.info().name), times.map(Option::unwrap))
        })
    });
    of_track.collect()
}

pub(crate) fn thread_states(capture: &Capture, tid: u32) -> Vec<ThreadState> {
    let track = capture.thread_track(TrackKind::ThreadStates, tid);
    let mut states: Vec<ThreadState> = track.iter().flat_map(|it| it.events(&ALL_TIME)).collect();
    states.sort_by_key(|state| (state.start, state.end));
    states
}

pub(crate) fn states(capture: &Capture, tid: u32) -> Vec<(State, u64, u64)> {
    thread_states(capture, tid)
        .iter()
        .map(|it| (it.state, it.start, it.end))
        .collect()
}

/// Each slice of a core: its thread, start and end.
pub(crate) fn slices(capture: &Capture, cpu: u64) -> Vec<(u32, u64, u64)> {
    let tracks = capture
        .tracks_of(TrackKind::Cpu)
        .filter(|track| track.info().id == cpu);
    let slices = tracks.flat_map(|track| track.events::<Slice>(&ALL_TIME));
    slices
        .map(|slice| (slice.tid, slice.start, slice.end))
        .collect()
}
