//! Turns chunks into a capture, checking each id as it arrives.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::table::Table;
use crate::file::{Damaged, Group, Run, kind};
use crate::notes::Note;
use crate::rows::Rows;
use crate::*;

/// Rows wait until there are this many of them, so that blocks are sealed once.
const WORTH_SEALING: usize = 8192;
/// How many definitions that damage took away may be stood in for.
const MOST_MISSING_DEFINITIONS: usize = 1 << 22;

struct Pending {
    earliest: Time,
    rows: Rows,
}

/// Grows a [`Capture`] from the chunks of a file or a live recording.
#[derive(Default)]
pub struct Builder {
    capture: Capture,
    pending: BTreeMap<TrackId, BTreeMap<u16, Pending>>,
    open_calls: Vec<(TrackId, Call)>,
    missing_definitions: usize,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn resume(capture: Capture) -> Self {
        Self {
            capture,
            ..Self::default()
        }
    }

    /// Adds whole chunks, as [`Batch::encode`] writes them.
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        let mut whole = 0;
        for chunk in chunks(bytes) {
            whole += chunk.bytes().len();
            self.add_decoded(&chunk, Batch::decode(&chunk));
            self.capture.closed = chunk.kind() == kind::END;
        }
        self.capture.damaged |= whole != bytes.len();
        self.seal(false);
    }

    /// Decodes chunks in parallel, and adds them in order.
    pub(super) fn add_chunks(&mut self, chunks: &[Chunk<'_>]) {
        let batches: Vec<_> = chunks.par_iter().map(Batch::decode).collect();
        for (chunk, batch) in chunks.iter().zip(batches) {
            self.add_decoded(chunk, batch);
        }
        self.seal(false);
    }

    pub(super) fn set_file_state(&mut self, closed: bool, damaged: bool) {
        self.capture.closed = closed;
        self.capture.damaged |= damaged;
    }

    fn add_decoded(&mut self, chunk: &Chunk<'_>, batch: Result<Batch, Damaged>) {
        match batch {
            Ok(batch) => self.add_batch(batch),
            Err(Damaged) if chunk.event_kind().is_some() => self.lose(chunk.count(), chunk.range()),
            Err(Damaged) => self.capture.damaged = true,
        }
    }

    fn lose(&mut self, count: usize, during: TimeRange) {
        self.capture.damaged = true;
        Arc::make_mut(&mut self.capture.losses).push(Loss {
            source: "file".into(),
            cause: "part of the file is damaged".into(),
            count: count as u64,
            start: during.start,
            end: during.end,
            ..Loss::default()
        });
    }

    /// Adds a batch without going through its bytes.
    pub fn add_batch(&mut self, batch: Batch) {
        self.define(batch.names, |capture| &mut capture.names);
        self.define(batch.locations, |capture| &mut capture.locations);
        self.define(batch.functions, |capture| &mut capture.functions);
        self.define_stacks(batch.stacks);
        let losses = batch.losses.into_iter().map(Note::Loss);
        for note in batch.notes.into_iter().chain(losses) {
            self.add_note(note);
        }
        for (location, frames) in batch.symbols {
            if location.index() < self.capture.locations.len() {
                (self.capture.symbols).set(location.index(), Some(frames.into()));
            }
        }
        if let Some(calls) = batch.open_calls {
            self.open_calls = calls;
        }
        for group in batch.groups {
            self.add_group(group);
        }
    }

    /// Whether a table of `len` entries may grow to hold `id`.
    fn admits(&mut self, len: usize, id: usize) -> bool {
        let skipped = id.saturating_sub(len);
        self.capture.damaged |= skipped > 0;
        let fits = self.missing_definitions + skipped <= MOST_MISSING_DEFINITIONS;
        if fits {
            self.missing_definitions += skipped;
        }
        fits
    }

    fn define<T: Clone + Default>(
        &mut self,
        run: Run<T>,
        table: fn(&mut Capture) -> &mut Table<T>,
    ) {
        let len = table(&mut self.capture).len();
        if self.admits(len, run.first as usize) {
            let table = table(&mut self.capture);
            for (id, value) in (run.first as usize..).zip(run.values) {
                table.set(id, value);
            }
        }
    }

    fn define_stacks(&mut self, run: Run<StackNode>) {
        let len = self.capture.stacks.len();
        if !self.admits(len, run.first as usize) {
            return;
        }
        // A stack is never redefined, and its parent comes before it, so no walk is endless.
        for (id, mut node) in (run.first as usize..).zip(run.values) {
            let mut callers = self.capture.stacks.get(node.parent.index()).1;
            if node.parent.index() >= id || usize::from(callers) >= limits::STACK_FRAMES {
                (node.parent, callers) = (StackId::NONE, 0);
                self.capture.damaged = true;
            }
            if id >= len {
                self.capture.stacks.set(id, (node, callers + 1));
            }
        }
    }

    fn add_note(&mut self, note: Note) {
        let capture = &mut self.capture;
        match note {
            Note::Track { id, info } => self.define_track(id, info),
            Note::TrackName { id, name } if id.index() < capture.tracks.len() => {
                let mut track = capture.track(id).clone();
                track.info.name = name;
                capture.tracks.set(id.index(), Arc::new(track));
            }
            Note::TrackName { .. } => {}
            Note::Module { id, module } => {
                let (first, values) = (id.0, vec![module]);
                self.define(Run { first, values }, |capture| &mut capture.modules);
            }
            Note::Symbols { id, status } => {
                Arc::make_mut(&mut capture.symbol_status).insert(id, status);
            }
            Note::Process(process) => {
                Arc::make_mut(&mut capture.processes).insert(process.pid, process);
            }
            Note::Thread(thread) => {
                Arc::make_mut(&mut capture.threads).insert(thread.tid, thread);
            }
            Note::Fact { key, value } => {
                Arc::make_mut(&mut capture.facts).insert(key, value);
            }
            Note::Notice(notice) => {
                if capture.notices.len() < limits::NOTICES {
                    Arc::make_mut(&mut capture.notices).push(notice);
                }
            }
            Note::Loss(loss) => Arc::make_mut(&mut capture.losses).push(loss),
            Note::FrameTracks(names) => capture.frame_tracks = names,
            Note::Covers { start, end } => self.cover(start..end.max(start)),
        }
    }

    fn define_track(&mut self, id: TrackId, info: TrackInfo) {
        let len = self.capture.tracks.len();
        if !(len..limits::TRACKS).contains(&id.index()) || !self.admits(len, id.index()) {
            return;
        }
        let mut track = Track::default();
        (track.id, track.info) = (id, info);
        self.capture.tracks.set(id.index(), Arc::new(track));
        if let Some(tid) = info.tid() {
            Arc::make_mut(&mut self.capture.thread_tracks).insert((info.kind, tid), id);
        }
    }

    fn cover(&mut self, more: TimeRange) {
        let range = self.capture.range.get_or_insert(more.clone());
        *range = range.start.min(more.start)..range.end.max(more.end);
    }

    fn add_group(&mut self, group: Group) {
        let rows = group.rows;
        let (earliest, latest) = (0..rows.len).fold((Time::MAX, 0), |(start, end), row| {
            (start.min(rows.start(row)), end.max(rows.end(row)))
        });
        let track = self.capture.track(group.track);
        if track.kind().events() != Some(group.kind) {
            // A track that is defined, with a kind from a later release, is no sign of damage.
            if track.id() == TrackId::NONE || track.kind() != TrackKind::Unknown {
                self.lose(rows.len, earliest..latest);
            }
            return;
        }
        self.cover(earliest..latest);
        self.capture.events += rows.len;
        let depths = self.pending.entry(group.track).or_default();
        let pending = depths.entry(group.depth).or_insert(Pending {
            earliest,
            rows: Rows::default(),
        });
        pending.earliest = pending.earliest.min(earliest);
        pending.rows.append(rows);
    }

    /// Moves pending rows into their tracks: all of them, or those that are worth it.
    fn seal(&mut self, all: bool) {
        let mut work = Vec::new();
        for (id, depths) in &mut self.pending {
            let track = self.capture.track(*id);
            // Late rows also wait until they outnumber those that they would move, which keeps a
            // file in any order from taking quadratic time.
            let is_ready = |depth: &u16, pending: &mut Pending| {
                all || pending.rows.len >= WORTH_SEALING
                    && pending.rows.len >= track.events_after(*depth, pending.earliest)
            };
            let ready: Vec<_> = depths.extract_if(.., is_ready).collect();
            if !ready.is_empty() {
                work.push((*id, ready));
            }
        }
        self.pending.retain(|_, depths| !depths.is_empty());

        // Taking a track out of the table lets it change in place, unless a snapshot shares it.
        let tracks = &mut self.capture.tracks;
        let mut work: Vec<_> = (work.into_iter())
            .map(|(id, ready)| {
                let track = tracks.get(id.index()).clone();
                tracks.set(id.index(), Arc::default());
                (track, ready)
            })
            .collect();
        let insert = |(track, ready): &mut (Arc<Track>, Vec<(u16, Pending)>)| {
            let Some(kind) = track.kind().events() else {
                return;
            };
            for (depth, pending) in ready.drain(..) {
                Arc::make_mut(track).insert(kind, depth, pending.earliest, pending.rows);
            }
        };
        let rows = work.iter().flat_map(|(_, ready)| ready);
        if rows.map(|(_, pending)| pending.rows.len).sum::<usize>() > 8 * WORTH_SEALING {
            work.par_iter_mut().for_each(insert);
        } else {
            work.iter_mut().for_each(insert);
        }
        for (track, _) in work {
            tracks.set(track.id.index(), track);
        }
    }

    /// The capture so far, with the calls that are still open.
    pub fn snapshot(&mut self) -> Capture {
        self.seal(true);
        let mut with_open_calls = Self::resume(self.capture.clone());
        for (track, call) in &self.open_calls {
            let mut rows = Rows::default();
            let ending = Ending::Unfinished;
            rows.push(&Call { ending, ..*call });
            with_open_calls.add_group(Group {
                kind: EventKind::Call,
                track: *track,
                depth: call.depth.min(limits::DEPTH),
                rows,
            });
        }
        with_open_calls.seal(true);
        with_open_calls.capture
    }

    /// The capture, marked as closed cleanly.
    pub fn finish(mut self) -> Capture {
        self.capture.closed = true;
        self.snapshot()
    }
}
