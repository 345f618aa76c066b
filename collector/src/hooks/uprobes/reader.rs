//! Turns the hits of probes into calls, on a thread of its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use orbit_capture::{Level, Loss, LossSource, Time};
use orbit_shared_mem::now_ns;
use rustc_hash::FxHashMap;
use zerocopy::FromBytes;

use super::batch::{ProbeBatch, ProbeHit, ReturnProbeHit};
use super::sites::{self, EntryProbe, ExitProbe, ProbeSite};
use crate::calls::{CallEnd, CallFeed, GameThread};
use crate::hooks::heat::{self, CallRateMeter};
use crate::hooks::nesting::{HookStacks, OpenHookCall};
use crate::hooks::{SOURCE, TOO_DEEP};
use crate::perf::{PerfData, PerfRecord};
use crate::{Context, Stop};

const PERIOD: Duration = Duration::from_millis(10);
/// The bytes of a tracepoint's record that are the same for all.
const COMMON_FIELDS: usize = 8;

pub(super) enum ProbeReaderCommand {
    /// A batch is about to be opened. It will record events before it reaches the reader, so the
    /// reader must not move its watermark until `Set` or `Resume` arrives.
    Hold,
    /// Replaces the batch of this number, if there is one.
    Set(usize, Option<Box<ProbeBatch>>),
    /// The batch announced by `Hold` could not be opened.
    Resume,
}

struct ProbeEvent {
    time: Time,
    thread: GameThread,
    what: ProbeEventKind,
}

enum ProbeEventKind {
    Hit(ProbeHit, BatchInfo),
    Returned(ReturnProbeHit),
    Lost { count: u64, until: Time },
}

/// A batch of probes whose perf events are being read.
struct OpenBatch {
    label: BatchInfo,
    batch: Box<ProbeBatch>,
}

/// What is needed to interpret a batch's hits, which may be handled after the batch has been
/// closed.
#[derive(Clone)]
struct BatchInfo {
    number: usize,
    serial: u64,
    since: Time,
    sites: Arc<[ProbeSite]>,
}

/// What is remembered of an open call.
#[derive(Clone, Copy)]
struct ProbedCall {
    tag: u32,
    calls_tail: bool,
    /// Its caller has a probe after the call.
    is_awaited: bool,
}

pub(super) fn run(
    context: &Context,
    stop: &Stop,
    feed: CallFeed,
    commands: &Receiver<ProbeReaderCommand>,
) {
    let mut reader = ProbeReader {
        context,
        feed,
        stacks: HookStacks::new(),
        functions: FxHashMap::default(),
        own_code: FxHashMap::default(),
        newest: FxHashMap::default(),
        too_deep: 0,
    };
    let (mut sources, mut steps) = (Vec::<OpenBatch>::new(), Vec::new());
    let (mut watermark, mut serial, mut is_held) = (0, 0, false);
    loop {
        let is_last = stop.sleep(PERIOD);
        let now = now_ns();
        for command in commands.try_iter() {
            is_held = matches!(command, ProbeReaderCommand::Hold);
            let ProbeReaderCommand::Set(number, batch) = command else {
                continue;
            };
            sources
                .extract_if(.., |source| source.label.number == number)
                .for_each(|source| source.finish(&mut steps));
            serial += 1;
            sources.extend(batch.map(|batch| OpenBatch {
                label: BatchInfo {
                    number,
                    serial,
                    since: batch.since,
                    sites: batch.sites.clone(),
                },
                batch,
            }));
        }
        let drain = |OpenBatch { label, batch }: &mut OpenBatch| {
            batch
                .session
                .drain(|record| steps.extend(label.step(&record)))
        };
        let reached = sources.iter_mut().map(drain).fold(now, Time::min);
        if is_last {
            // Closing switches the events off one by one, so records after this moment are
            // incomplete and are left out.
            sources
                .drain(..)
                .for_each(|source| source.finish(&mut steps));
            watermark = now;
        } else if !is_held {
            watermark = reached.max(watermark);
        }
        steps.sort_by_key(|step: &ProbeEvent| step.time);
        let due = steps.partition_point(|step| step.time <= watermark);
        steps.drain(..due).for_each(|step| reader.apply(step));
        reader.end_round(watermark, is_last);
        if is_last {
            return;
        }
    }
}

impl OpenBatch {
    fn finish(self, steps: &mut Vec<ProbeEvent>) {
        let ProbeBatch {
            session,
            definitions,
            ..
        } = *self.batch;
        session.finish(|record| steps.extend(self.label.step(&record)));
        drop(definitions);
    }
}

impl BatchInfo {
    fn step(&self, record: &PerfRecord<'_>) -> Option<ProbeEvent> {
        let thread = GameThread {
            pid: record.pid,
            tid: record.tid,
        };
        let what = match record.data {
            PerfData::Lost { count, since } => {
                return Some(ProbeEvent {
                    time: since,
                    thread,
                    what: ProbeEventKind::Lost {
                        count,
                        until: record.time,
                    },
                });
            }
            PerfData::Sample(ref sample) if record.time >= self.since => {
                let fields = sample.raw.get(COMMON_FIELDS..)?;
                match sample.event {
                    0 => ProbeEventKind::Hit(
                        ProbeHit::read_from_prefix(fields).ok()?.0,
                        self.clone(),
                    ),
                    _ => ProbeEventKind::Returned(ReturnProbeHit::read_from_prefix(fields).ok()?.0),
                }
            }
            _ => return None,
        };
        Some(ProbeEvent {
            time: record.time,
            thread,
            what,
        })
    }
}

struct ProbeReader<'a> {
    context: &'a Context,
    feed: CallFeed,
    stacks: HookStacks<ProbedCall>,
    functions: FxHashMap<u32, CallRateMeter>,
    /// By process; read anew each round.
    own_code: FxHashMap<u32, Vec<Range<u64>>>,
    /// For each thread and batch number, the newest batch that it has hit. A batch and its
    /// replacement are both open for a moment, and the kernel serves the newer one first.
    newest: FxHashMap<(u32, usize), u64>,
    too_deep: u64,
}

impl ProbeReader<'_> {
    fn apply(&mut self, ProbeEvent { time, thread, what }: ProbeEvent) {
        match what {
            ProbeEventKind::Hit(
                hit,
                BatchInfo {
                    number,
                    serial,
                    sites,
                    ..
                },
            ) => {
                let newest = self.newest.entry((thread.tid, number)).or_default();
                *newest = serial.max(*newest);
                if let Some(site) = sites.get(hit.site as usize).filter(|_| *newest == serial) {
                    self.hit(thread, time, site, &hit);
                }
            }
            ProbeEventKind::Returned(ReturnProbeHit { sp, value, .. }) => {
                self.stacks.of(thread).leave(
                    sp.wrapping_sub(8),
                    CallEnd::Returned(Some(value)),
                    time,
                    &mut self.feed,
                );
            }
            ProbeEventKind::Lost { count, until } => {
                // Which thread's they were is not known, and a lost return would join two calls.
                self.stacks.abandon(&mut self.feed);
                self.functions
                    .values_mut()
                    .for_each(CallRateMeter::note_loss);
                self.lose("the kernel's buffer was full", count, time..until);
            }
        }
    }

    fn hit(&mut self, thread: GameThread, time: Time, site: &ProbeSite, hit: &ProbeHit) {
        if site.follows_call {
            let has_flags = matches!(site.exit, Some(ExitProbe::Departure(_)));
            let ending = CallEnd::Returned((!has_flags).then_some(hit.value));
            self.stacks
                .of(thread)
                .leave(hit.sp.wrapping_sub(8), ending, time, &mut self.feed);
        }
        if let Some(entry) = &site.entry {
            self.enter(thread, time, entry, hit);
        }
        let stack = self.stacks.of(thread);
        match site.exit {
            Some(ExitProbe::Return) => stack.leave(
                hit.sp,
                CallEnd::Returned(Some(hit.value)),
                time,
                &mut self.feed,
            ),
            Some(ExitProbe::Landing(_)) => stack.land(hit.sp, hit.value, time, &mut self.feed),
            Some(ExitProbe::Departure(condition)) if sites::holds(condition, hit.value) => {
                if let Some(&ProbedCall {
                    tag,
                    is_awaited: false,
                    ..
                }) = stack.holder(hit.sp)
                {
                    stack.leave(hit.sp, CallEnd::Unknown, time, &mut self.feed);
                    self.warn_of_departure(tag);
                }
            }
            _ => {}
        }
    }

    fn enter(&mut self, thread: GameThread, time: Time, entry: &EntryProbe, hit: &ProbeHit) {
        let (context, tag) = (self.context, entry.hooked.tag);
        // After a tail call from under a return probe, the kernel's trampoline is there already.
        if entry.is_overwritten && !hit.stack_top.is_multiple_of(4096) {
            context
                .hooks
                .note_return_address(thread.tid, hit.sp, time, hit.stack_top);
        }
        let stack = self.stacks.of(thread);
        let holder = stack.holder(hit.sp).copied();
        let own_code = self
            .own_code
            .entry(thread.pid)
            .or_insert_with(|| context.hooks.own_code(thread.pid));
        if own_code.iter().any(|code| code.contains(&hit.stack_top))
            || entry.loops_to_entry && holder.is_some_and(|holder| holder.tag == tag)
        {
            return;
        }
        let new = || {
            CallRateMeter::new(
                entry.hooked.clone(),
                &heat::UPROBES,
                &mut context.writer.lock(),
            )
        };
        let function = self.functions.entry(tag).or_insert_with(new);
        if !function.admit(time) {
            return;
        }
        let jumper = holder.filter(|holder| holder.calls_tail && holder.tag != tag);
        let is_awaited = jumper.is_some_and(|jumper| jumper.is_awaited)
            || entry
                .probed_callers
                .contains(&hit.stack_top.wrapping_sub(hit.ip));
        let call = OpenHookCall {
            slot: hit.sp,
            data: ProbedCall {
                tag,
                calls_tail: entry.calls_tail,
                is_awaited,
            },
        };
        if stack.enter(call, jumper.is_some(), function.name, time, &mut self.feed) {
            self.feed.arguments(thread, time, hit.arguments);
        } else {
            self.too_deep += 1;
        }
    }

    fn warn_of_departure(&self, tag: u32) {
        let Some(function) = self.functions.get(&tag) else {
            return;
        };
        let message = format!(
            "`{}` ends by jumping to code that may throw or switch stacks, where the kernel's return \
             probes are not safe, so such calls are shown as unfinished at the jump; \
             a user-space hook times them whole, where the function can have one",
            function.hooked.name
        );
        self.context.notice(Level::Warning, SOURCE, &message);
    }

    fn lose(&self, cause: &str, count: u64, Range { start, end }: Range<Time>) {
        let loss = Loss {
            source: LossSource::Hooks,
            cause: cause.into(),
            count,
            start,
            end,
            ..Loss::default()
        };
        self.context.writer.lock().loss(loss);
    }

    fn end_round(&mut self, watermark: Time, is_last: bool) {
        if self.too_deep > 0 {
            let count = std::mem::take(&mut self.too_deep);
            self.lose(TOO_DEEP, count, watermark..watermark);
        }
        let mut writer = self.context.writer.lock();
        self.functions
            .values_mut()
            .for_each(|function| function.report(is_last, &mut writer));
        drop(writer);
        self.own_code.clear();
        if self.newest.len() > 1 << 16 {
            self.newest.clear();
        }
        self.context
            .hooks
            .set_probes_read_until(if is_last { Time::MAX } else { watermark });
        self.feed.advance(watermark);
    }
}
