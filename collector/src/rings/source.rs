//! One attached ring.

use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};

use orbit_capture::{Level, Loss, Time};
use orbit_process::ProcessDir;
use orbit_shared_mem::{
    LaneEvent, OpenError, ReadFrom, RingKind, RingReader, RingSetting, RingSettings, VERSION,
    now_ns,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::find::FoundRing;
use super::kinds::{self, loss_source};
use super::threads::ThreadIds;
use crate::calls::GameThread;
use crate::ring_decoder::{DecoderOutput, RingDecoder};
use crate::{Context, Options, Target};

pub(super) fn settings(options: &Options) -> RingSettings {
    let mut settings = RingSettings::default();
    settings.set(RingSetting::MarkerDepth, options.marker_depth);
    settings
}

pub(super) struct AttachedRing {
    pub reader: RingReader,
    pub pid: u32,
    pub inode: u64,
    pub last_alive: Time,
    /// None on kernels before 5.3, or if the process had gone already.
    process: Option<OwnedFd>,
    has_offered_timers: bool,
    delivery: RecordDispatcher,
}

/// Passes a ring's records to its decoder, with the thread ids translated to ours, and reports its
/// losses.
struct RecordDispatcher {
    context: Context,
    kind: RingKind,
    pid: u32,
    ids: ThreadIds,
    /// Made when the first thread appears: many rings belong to processes that never write.
    decoder: Option<Box<dyn RingDecoder>>,
    /// The last thread that was translated, by the game's id.
    recent: Option<(u32, GameThread)>,
    began: Time,
    previous_round: Time,
}

impl AttachedRing {
    /// The error is a message for the user.
    pub(super) fn attach(found: &FoundRing, context: &Context) -> Result<Self, String> {
        let FoundRing { pid, inode, .. } = *found;
        let explain = |error| explain(&error, pid);
        let ring = RingReader::describe(found.file.as_fd()).map_err(explain)?;
        let began = now_ns();
        let start = if matches!(context.target, Target::Held(_)) {
            ReadFrom::Launch
        } else {
            ReadFrom::Now
        };
        let reader = RingReader::open(found.file.as_fd(), start, &settings(&context.options))
            .map_err(explain)?;
        if ring.missed_handover && start == ReadFrom::Launch {
            let message = "the program could not connect to the recorder, probably from a sandbox \
                           that has no network and hides Orbit's cache folder; it was found through \
                           /proc instead, which can miss a process that runs only for a moment";
            context.notice(Level::Info, loss_source(ring.kind).label(), message);
        }
        let process =
            Pid::from_raw(pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let delivery = RecordDispatcher {
            context: context.clone(),
            kind: ring.kind,
            pid,
            ids: ThreadIds::new(pid, ring.pid),
            decoder: None,
            recent: None,
            began,
            previous_round: began,
        };
        Ok(Self {
            reader,
            pid,
            inode,
            last_alive: 0,
            process,
            has_offered_timers: false,
            delivery,
        })
    }

    /// Tells a game what the other sources want of it at present.
    pub(super) fn steer(&mut self, times_gpu: bool) {
        let context = &self.delivery.context;
        if !kinds::marks_game(self.reader.kind()) {
            return;
        }
        if context.stack_timers.is_wanted()
            && !std::mem::replace(&mut self.has_offered_timers, true)
            && let Ok(timers) = self.reader.stack_timers()
        {
            context.stack_timers.offer(self.pid, timers);
        }
        let mut settings = settings(&context.options);
        settings.set(
            RingSetting::StackTimer,
            self.has_offered_timers.then_some(1),
        );
        settings.set(RingSetting::GpuTimingPaused, (!times_gpu).then_some(1));
        self.reader.apply(&settings);
    }

    pub(super) fn is_contained(&self) -> bool {
        self.delivery.ids.is_contained()
    }

    pub(super) fn has_exited(&self) -> bool {
        match &self.process {
            Some(process) => {
                poll(
                    &mut [PollFd::new(process, PollFlags::IN)],
                    Some(&Timespec::default()),
                ) == Ok(1)
            }
            None => !ProcessDir::new(self.pid).exists(),
        }
    }

    /// Whether the process, which has since made `newer`, has left this ring behind by running
    /// another program.
    pub(super) fn was_replaced_by(&self, newer: &Self) -> bool {
        if self.pid != newer.pid {
            return false;
        }
        match ProcessDir::new(self.pid).read("maps").unwrap_or_default() {
            gone if gone.is_empty() => self.reader.kind() == newer.reader.kind(),
            maps => !String::from_utf8_lossy(&maps).contains(&format!(" {} ", self.inode)),
        }
    }

    /// Returns how full the fullest lane was, from 0 to 1.
    pub(super) fn drain(&mut self, out: &mut DecoderOutput) -> f32 {
        let delivery = &mut self.delivery;
        let fill = self
            .reader
            .drain(|tid, event| delivery.deliver(tid, event, out));
        if let Some(decoder) = &mut delivery.decoder {
            decoder.flush(out);
        }
        delivery.previous_round = out.watermark;
        fill
    }

    pub(super) fn finish(&mut self, out: &mut DecoderOutput) {
        if let Some(mut decoder) = self.delivery.decoder.take() {
            decoder.finish(out);
        }
    }
}

impl RecordDispatcher {
    #[inline]
    fn deliver(&mut self, tid: u32, event: LaneEvent<'_>, out: &mut DecoderOutput) {
        let LaneEvent::Record(record) = event else {
            return self.deliver_rare(tid, event, out);
        };
        let thread = self.thread(tid);
        if let Some(decoder) = &mut self.decoder
            && decoder.record(thread, record, out).is_err()
        {
            self.lose(
                Some(thread),
                "they were malformed",
                1,
                self.previous_round..out.watermark,
                out,
            );
        }
    }

    #[cold]
    fn deliver_rare(&mut self, tid: u32, event: LaneEvent<'_>, out: &mut DecoderOutput) {
        let thread = (tid != 0).then(|| self.thread(tid));
        match (event, thread) {
            (LaneEvent::ThreadStart { name }, Some(thread)) => self.introduce(thread, name, out),
            (LaneEvent::ThreadEnd, Some(thread)) => {
                out.calls.thread_exited(thread, now_ns());
                self.ids.forget(tid);
                self.recent = None;
            }
            (LaneEvent::Dropped { count, during_ns }, _) => {
                let cause = match thread {
                    Some(_) => "the game's ring was full",
                    None => "the game's ring had no room for their thread",
                };
                // Only a ring that was written over claims to have dropped records long before.
                let start = during_ns.start.max(self.began.min(self.previous_round));
                self.lose(thread, cause, count, start..during_ns.end.max(start), out);
            }
            (LaneEvent::Damaged, _) => {
                let message = "the game wrote over Orbit's ring, so more events are missing than \
                               could be counted; look for a stray pointer in the game";
                out.writer.warn(loss_source(self.kind).label(), message);
                let during = self.previous_round..out.watermark;
                self.lose(thread, "the game wrote over its ring", 1, during, out);
            }
            _ => {}
        }
    }

    #[inline]
    fn thread(&mut self, tid: u32) -> GameThread {
        match self.recent {
            Some((recent, thread)) if recent == tid => thread,
            _ => {
                self.recent
                    .insert((
                        tid,
                        GameThread {
                            pid: self.pid,
                            tid: self.ids.translate(tid),
                        },
                    ))
                    .1
            }
        }
    }

    fn introduce(
        &mut self,
        GameThread { pid, tid }: GameThread,
        first_name: &[u8],
        out: &mut DecoderOutput,
    ) {
        let process = ProcessDir::new(pid);
        let name = process
            .thread(tid)
            .name()
            .unwrap_or_else(|| String::from_utf8_lossy(first_name).into());
        out.writer.thread(pid, tid, &name);
        if ThreadIds::is_invented(tid) {
            let message = "some threads in the game's container exited before their ids outside it \
                           could be read, so their calls are on tracks apart from their samples";
            out.writer
                .notice(Level::Info, loss_source(self.kind).label(), message);
        }
        if self.decoder.is_none() {
            out.writer
                .process(pid, &process.program_name().unwrap_or(name), true);
            self.decoder = Some(kinds::decoder(self.kind, &self.context, pid));
        }
    }

    #[cold]
    fn lose(
        &mut self,
        thread: Option<GameThread>,
        cause: &str,
        count: u64,
        during: Range<Time>,
        out: &mut DecoderOutput,
    ) {
        out.writer.loss(Loss {
            source: loss_source(self.kind),
            cause: cause.into(),
            count,
            start: during.start.min(during.end),
            end: during.end,
            tid: thread.map(|thread| thread.tid),
            ..Loss::default()
        });
        if let (Some(decoder), Some(thread)) = (&mut self.decoder, thread) {
            decoder.lost(thread, out);
        }
    }
}

fn explain(error: &OpenError, pid: u32) -> String {
    match error {
        OpenError::Taken { reader_pid } => format!(
            "process {pid} is already being recorded, by process {reader_pid}; \
             stop that recording first"
        ),
        OpenError::Version(version) => format!(
            "process {pid} has loaded a library from another version of Orbit (ring version \
             {version}, not {VERSION}); run `orbit install` and start the game again"
        ),
        OpenError::NotARing => {
            format!("the ring of process {pid} is damaged; start the game again")
        }
        OpenError::System(error) => format!(
            "cannot map the ring of process {pid}: {error}; \
             raise any limit on address space (`ulimit -v`) or threads (`ulimit -u`)"
        ),
    }
}
