//! Turns chunks into a capture, checking each id as it arrives.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;

use super::paged_vec::PagedVec;
use super::pending::PendingEvents;
use super::wine_gaps::WineGaps;
use crate::file::columns::{self, StoredGroup};
use crate::file::{Damaged, DefinitionRun, EventGroup, kind};
use crate::notes::Note;
use crate::rows::{Rows, widen};
use crate::*;

/// When damage has taken definitions away, their ids are filled with empty ones. At most this many
/// are, plus one for each byte of the file, so that a small file cannot demand huge tables.
const MISSING_DEFINITIONS: usize = 1 << 14;
const MOST_MISSING_DEFINITIONS: usize = 1 << 22;

/// A chunk that has been expanded and checked.
enum OpenedChunk<'a> {
    Events(EventKind, Cow<'a, [u8]>, Vec<StoredGroup>),
    Other(Box<Batch>),
}

impl<'a> OpenedChunk<'a> {
    fn new(chunk: &Chunk<'a>) -> Result<Self, Damaged> {
        let Some(kind) = chunk.event_kind() else {
            return Ok(Self::Other(Batch::decode(chunk)?.into()));
        };
        let contents = chunk.contents()?;
        let groups = columns::split(&contents)?;
        Ok(Self::Events(kind, contents, groups))
    }
}

/// Grows a [`Capture`] from the chunks of a file or a live recording.
#[derive(Default)]
pub struct Builder {
    capture: Capture,
    pending: PendingEvents,
    wine_gaps: WineGaps,
    open_calls: Vec<(TrackId, Call)>,
    missing_definitions: usize,
    file_bytes: usize,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn resume(capture: Capture) -> Self {
        Self {
            wine_gaps: WineGaps::after(&capture),
            capture,
            ..Self::default()
        }
    }

    /// Adds whole chunks, as [`Batch::encode`] writes them.
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        let mut whole = 0;
        self.file_bytes += bytes.len();
        for chunk in chunks(bytes) {
            whole += chunk.bytes().len();
            self.add_chunk(&chunk, OpenedChunk::new(&chunk));
            self.capture.closed = chunk.kind() == kind::END;
        }
        self.capture.damaged |= whole != bytes.len();
        self.seal(false);
    }

    /// Expands chunks in parallel, and adds them in order.
    pub(super) fn add_chunks(&mut self, chunks: &[Chunk<'_>]) {
        let opened: Vec<_> = chunks.par_iter().map(OpenedChunk::new).collect();
        for (chunk, opened) in chunks.iter().zip(opened) {
            self.add_chunk(chunk, opened);
        }
        self.seal(false);
    }

    pub(super) fn set_file_state(&mut self, bytes: usize, closed: bool, damaged: bool) {
        self.file_bytes = bytes;
        self.capture.closed = closed;
        self.capture.damaged |= damaged;
    }

    fn add_chunk(&mut self, chunk: &Chunk<'_>, opened: Result<OpenedChunk<'_>, Damaged>) {
        match opened {
            Ok(OpenedChunk::Events(kind, contents, groups)) => {
                for group in groups {
                    if self.holds(group.track, kind) {
                        self.capture.events += group.len;
                        self.pending.add_stored(group, &contents);
                    } else {
                        self.add_group(EventGroup::decode(kind, &group, &contents));
                    }
                }
            }
            Ok(OpenedChunk::Other(batch)) => self.add_batch(*batch),
            Err(Damaged) if chunk.event_kind().is_some() => self.lose(chunk.count(), chunk.range()),
            Err(Damaged) => self.capture.damaged = true,
        }
    }

    fn lose(&mut self, count: usize, during: TimeRange) {
        self.capture.damaged = true;
        Arc::make_mut(&mut self.capture.losses).push(Loss {
            source: LossSource::File,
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
        let most = (MISSING_DEFINITIONS + self.file_bytes).min(MOST_MISSING_DEFINITIONS);
        let fits = self.missing_definitions + skipped <= most;
        if fits {
            self.missing_definitions += skipped;
        }
        fits
    }

    fn define<T: Clone + Default>(
        &mut self,
        run: DefinitionRun<T>,
        table: fn(&mut Capture) -> &mut PagedVec<T>,
    ) {
        let len = table(&mut self.capture).len();
        if self.admits(len, run.first as usize) {
            let table = table(&mut self.capture);
            for (id, value) in (run.first as usize..).zip(run.values) {
                table.set(id, value);
            }
        }
    }

    fn define_stacks(&mut self, run: DefinitionRun<StackNode>) {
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

    fn add_note(&mut self, mut note: Note) {
        secrets::mask_note(&mut note);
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
                self.define(DefinitionRun { first, values }, |capture| {
                    &mut capture.modules
                });
            }
            Note::Symbols { id, status } => {
                Arc::make_mut(&mut capture.symbol_status).insert(id, status);
            }
            Note::Clues { id, clues } => {
                Arc::make_mut(&mut capture.clues).insert(id, Arc::new(clues));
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
            Note::Loss(loss) => Arc::make_mut(&mut capture.losses).push(loss.reclassified()),
            Note::FrameTracks(mut names) => {
                names.truncate(limits::FRAME_TRACKS);
                capture.frame_tracks = names;
            }
            Note::Covers { start, end } => widen(&mut capture.range, start..end.max(start)),
            Note::Excerpt { start, end } => capture.excerpt = Some(start..end.max(start)),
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

    fn holds(&self, track: TrackId, kind: EventKind) -> bool {
        self.capture.track(track).kind().events() == Some(kind)
    }

    fn add_group(&mut self, group: EventGroup) {
        let track = self.capture.track(group.track);
        // A track that is defined, with a kind from a later release, is no sign of damage.
        let is_newer = track.id() != TrackId::NONE && track.kind() == TrackKind::Unknown;
        if self.holds(group.track, group.kind) {
            self.capture.events += group.rows.len;
            self.pending.add(group);
        } else if !is_newer {
            self.lose(group.rows.len, group.rows.extent());
        }
    }

    fn seal(&mut self, all: bool) {
        self.wine_gaps.update(&self.capture);
        let Capture { tracks, range, .. } = &mut self.capture;
        self.pending.seal(all, tracks, range, &self.wine_gaps);
    }

    /// The capture so far, with the calls that are still open.
    pub fn snapshot(&mut self) -> Capture {
        self.seal(true);
        let mut with_open_calls = Self::resume(self.capture.clone());
        for (track, call) in &self.open_calls {
            let mut rows = Rows::default();
            let ending = Ending::Unfinished;
            rows.push(&Call { ending, ..*call });
            with_open_calls.add_group(EventGroup {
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

impl Capture {
    /// This capture with a batch from [`Writer::resume`] applied.
    pub fn amended(&self, batch: Batch) -> Self {
        let mut builder = Builder::resume(self.clone());
        builder.add_batch(batch);
        builder.snapshot()
    }
}
