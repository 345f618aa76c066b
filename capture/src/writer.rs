//! Where collectors and importers put what they find.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::file::{Batch, EventGroup};
use crate::interner::Interner;
use crate::limits::cut;
use crate::notes::Note;
use crate::rows::Rows;
use crate::*;

/// Collects definitions and events until they are taken as a [`Batch`].
///
/// Events may be pushed in any order, though a file is smallest and loads fastest if each track
/// and depth gets them by start time.
#[derive(Default)]
pub struct Writer {
    names: Interner<Name>,
    name_bytes: usize,
    tracks: Interner<TrackInfo>,
    modules: Interner<Module>,
    locations: Interner<Location>,
    stacks: Interner<StackNode>,
    functions: Interner<Function>,
    processes: FxHashMap<u32, Process>,
    threads: FxHashMap<u32, Thread>,
    notices: FxHashSet<Notice>,
    facts: FxHashMap<String, String>,
    /// The names of the calls and markers that define frames.
    frame_names: Vec<String>,
    /// For each track: the type of its events and, for each nesting depth, 1 plus the index of the
    /// batch's group for that depth (0 while the batch has no such group).
    slots: Vec<(Option<EventKind>, Vec<usize>)>,
    open_calls: FxHashMap<TrackId, Vec<Call>>,
    open_calls_changed: bool,
    /// Whether it serves a live recording, whose memory must not grow with its length. An importer
    /// keeps everything.
    is_recording: bool,
    batch: Batch,
}

impl Writer {
    pub fn new() -> Self {
        Self::default()
    }

    /// A writer whose batches amend `capture`: ids carry on where it ended.
    pub fn resume(capture: &Capture) -> Self {
        let slot = |track: &Track| (track.info().kind.events(), Vec::new());
        Self {
            names: Interner::resume(capture.names.iter().cloned()),
            tracks: Interner::resume(capture.tracks.iter().map(|track| *track.info())),
            modules: Interner::resume(capture.modules.iter().cloned()),
            locations: Interner::resume(capture.locations.iter().copied()),
            stacks: Interner::resume(capture.stacks.iter().map(|(node, _)| *node)),
            functions: Interner::resume(capture.functions.iter().copied()),
            slots: capture.tracks.iter().map(|track| slot(track)).collect(),
            ..Self::default()
        }
    }

    pub fn name(&mut self, text: &str) -> NameId {
        self.colored_name(text, None)
    }

    pub fn colored_name(&mut self, text: &str, color: Option<[u8; 4]>) -> NameId {
        let names_frames = self.name_bytes >= limits::ALL_NAME_BYTES
            && self.frame_names.iter().any(|name| text.contains(name));
        self.intern_name(text, color, names_frames)
    }

    fn intern_name(&mut self, text: &str, color: Option<[u8; 4]>, names_frames: bool) -> NameId {
        /// What a name takes in the tables, besides its text.
        const OVERHEAD: usize = 64;
        let mut name = Name {
            text: cut(text).into(),
            color,
        };
        let room = limits::ALL_NAME_BYTES + usize::from(names_frames) * limits::FRAME_NAME_BYTES;
        if self.name_bytes >= room && !self.names.ids.contains_key(&name) {
            let message = "there are too many distinct names, so later ones are not kept; \
                           keep changing numbers out of labels and scope names";
            self.warn("capture", message);
            name.text = "(name not kept)".into();
            name.color = None;
        }
        NameId(self.names.intern(&name, |id| {
            self.name_bytes += name.text.len() + OVERHEAD;
            self.batch.names.push(id, name.clone());
        }))
    }

    /// The track that these identify, defined on first use.
    pub fn track(&mut self, kind: TrackKind, pid: u32, id: u64, name: &str) -> TrackId {
        let name = self.intern_name(name, None, kind == TrackKind::Presents);
        self.named_track(kind, pid, id, name)
    }

    /// As [`Self::track`], for a name that may have a colour.
    pub fn named_track(&mut self, kind: TrackKind, pid: u32, id: u64, name: NameId) -> TrackId {
        self.define_track(TrackInfo {
            kind,
            pid,
            id,
            name,
            frames: None,
        })
    }

    /// A track for the [`Present`]s of a source of frames. `id` tells a process's windows apart.
    pub fn frame_track(&mut self, source: FrameSource, pid: u32, id: u64, name: &str) -> TrackId {
        let name = self.intern_name(name, None, true);
        self.define_track(TrackInfo {
            kind: TrackKind::Presents,
            pid,
            id,
            name,
            frames: Some(source),
        })
    }

    /// Whether a process has a track of frames from this source.
    pub fn has_frame_track(&self, source: FrameSource, pid: u32) -> bool {
        (self.tracks.ids.keys()).any(|info| info.pid == pid && info.frames == Some(source))
    }

    pub(crate) fn define_track(&mut self, info: TrackInfo) -> TrackId {
        let most = match info.tid() {
            _ if info.kind == TrackKind::Presents => limits::TRACKS,
            Some(tid) if tid != info.pid => limits::TRACKS_OF_WORKER_THREADS,
            _ => limits::TRACKS_BESIDES_FRAMES,
        };
        if self.tracks.next as usize >= most && !self.tracks.ids.contains_key(&info) {
            return TrackId::NONE;
        }
        TrackId(self.tracks.intern(&info, |id| {
            self.slots.resize(id as usize, (None, Vec::new()));
            self.slots.push((info.kind.events(), Vec::new()));
            let id = TrackId(id);
            self.batch.notes.push(Note::Track { id, info });
        }))
    }

    /// A track of a kind that belongs to a thread.
    pub fn thread_track(&mut self, kind: TrackKind, pid: u32, tid: u32) -> TrackId {
        self.track(kind, pid, tid.into(), "")
    }

    /// Changes the name that readers see. [`Self::track`] still finds it by its first name.
    pub fn rename_track(&mut self, id: TrackId, name: &str) {
        let name = self.name(name);
        self.batch.notes.push(Note::TrackName { id, name });
    }

    pub fn module(&mut self, module: &Module) -> ModuleId {
        let module = Module {
            path: cut(&module.path).to_owned(),
            build_id: cut(&module.build_id).to_owned(),
            ..*module
        };
        ModuleId(self.modules.intern(&module, |id| {
            let (id, module) = (ModuleId(id), module.clone());
            self.batch.notes.push(Note::Module { id, module });
        }))
    }

    pub fn location(&mut self, module: ModuleId, address: u64) -> LocationId {
        let location = Location { module, address };
        let run = &mut self.batch.locations;
        LocationId(self.locations.intern_into(&location, run))
    }

    /// The stack of these frames, innermost first.
    pub fn stack(&mut self, frames: &[LocationId]) -> StackId {
        if self.is_recording && self.stacks.ids.len() >= limits::REMEMBERED_STACKS {
            self.stacks.forget();
        }
        let kept = &frames[..frames.len().min(limits::STACK_FRAMES)];
        kept.iter().rev().fold(StackId::NONE, |parent, &location| {
            let node = StackNode { parent, location };
            StackId(self.stacks.intern_into(&node, &mut self.batch.stacks))
        })
    }

    pub fn function(&mut self, module: ModuleId, name: &str) -> FunctionId {
        let name = self.name(name);
        let run = &mut self.batch.functions;
        FunctionId(self.functions.intern_into(&Function { module, name }, run))
    }

    /// Names a location, with its innermost inlined frame first. The last statement wins.
    pub fn symbolize(&mut self, location: LocationId, frames: &[SourceFrame]) {
        let kept = &frames[frames.len().saturating_sub(Batch::INLINE_FRAMES)..];
        self.batch.symbols.push((location, kept.to_vec()));
    }

    pub fn symbol_status(&mut self, id: ModuleId, status: SymbolStatus) {
        self.batch.notes.push(Note::Symbols { id, status });
    }

    pub fn function_clues(&mut self, id: FunctionId, clues: FunctionClues) {
        self.batch.notes.push(Note::Clues { id, clues });
    }

    /// Names a process. Once it has been stated as `recorded`, a later call cannot take that back.
    pub fn process(&mut self, pid: u32, name: &str, recorded: bool) {
        let known = self.processes.get(&pid);
        // A source that hears of a process only after its exit cannot read its name any more.
        let name = match (cut(name), known) {
            ("", Some(known)) => &known.name,
            (name, _) => name,
        };
        let recorded = recorded || known.is_some_and(|known| known.recorded);
        if known.is_some_and(|known| known.name == name && known.recorded == recorded) {
            return;
        }
        let process = Process {
            pid,
            name: name.to_owned(),
            recorded,
        };
        self.processes.insert(pid, process.clone());
        self.batch.notes.push(Note::Process(process));
    }

    /// The name last stated for a process.
    pub fn process_name(&self, pid: u32) -> Option<&str> {
        Some(&self.processes.get(&pid)?.name)
    }

    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) {
        let (known, name) = (self.threads.get(&tid), cut(name));
        if known.is_some_and(|known| known.pid == pid && known.name == name) {
            return;
        }
        let name = name.to_owned();
        let thread = Thread { pid, tid, name };
        self.threads.insert(tid, thread.clone());
        self.batch.notes.push(Note::Thread(thread));
    }

    /// States a fact about the capture, such as `gpu` or `driver`. The last value of a key wins.
    pub fn fact(&mut self, key: &str, value: &str) {
        let (key, value) = (cut(key).to_owned(), cut(value).to_owned());
        self.facts.insert(key.clone(), value.clone());
        self.batch.notes.push(Note::Fact { key, value });
    }

    /// The value last stated for a fact, by any source.
    pub fn stated_fact(&self, key: &str) -> Option<&str> {
        self.facts.get(key).map(String::as_str)
    }

    /// Tells the user something, once however often it is repeated.
    pub fn notice(&mut self, level: Level, source: &str, message: &str) {
        let notice = Notice {
            level,
            source: source.to_owned(),
            message: cut(message).to_owned(),
        };
        if self.notices.len() < limits::NOTICES && self.notices.insert(notice.clone()) {
            self.batch.notes.push(Note::Notice(notice));
        }
    }

    pub fn warn(&mut self, source: &str, message: &str) {
        self.notice(Level::Warning, source, message);
    }

    /// Counts missing events. Within a batch, losses with the same source and cause that are near
    /// in time are merged, so that a flood of them stays one note.
    pub fn loss(&mut self, loss: Loss) {
        const NEAR: u64 = 100_000_000;
        let alike = self.batch.losses.iter_mut().rev().take(64).find(|known| {
            (&known.source, &known.cause) == (&loss.source, &loss.cause)
                && (known.tid, known.omitted) == (loss.tid, loss.omitted)
                && loss.start <= known.end.saturating_add(NEAR)
                && known.start <= loss.end.saturating_add(NEAR)
        });
        match alike {
            Some(known) => {
                known.count = known.count.saturating_add(loss.count);
                known.start = known.start.min(loss.start);
                known.end = known.end.max(loss.end);
            }
            None => self.batch.losses.push(loss),
        }
    }

    /// Replaces the list of calls and markers whose starts define frames.
    pub fn frame_tracks(&mut self, names: Vec<String>) {
        if names.len() > limits::FRAME_TRACKS {
            let most = limits::FRAME_TRACKS;
            let message = format!("only the first {most} frame tracks are kept; ask for fewer");
            self.warn("capture", &message);
        }
        let kept = names.iter().take(limits::FRAME_TRACKS);
        self.frame_names = kept.map(|name| cut(name).to_owned()).collect();
        let note = Note::FrameTracks(self.frame_names.clone());
        self.batch.notes.push(note);
    }

    /// States that the recording ran for at least this range, even if nothing happened in it.
    pub fn covers(&mut self, range: TimeRange) {
        let (start, end) = (range.start, range.end);
        self.batch.notes.push(Note::Covers { start, end });
    }

    /// States that the capture stands for `range` only, and that its other events are context.
    pub(crate) fn excerpt(&mut self, range: &TimeRange) {
        let (start, end) = (range.start, range.end);
        self.batch.notes.push(Note::Excerpt { start, end });
    }

    /// Replaces a track's calls that have not ended. Each one's `end` is the last time that it was
    /// known to run. Replace them again when one ends and is pushed.
    pub fn open_calls(&mut self, track: TrackId, calls: Vec<Call>) {
        if calls.is_empty() {
            self.open_calls_changed |= self.open_calls.remove(&track).is_some();
        } else {
            self.open_calls.insert(track, calls);
            self.open_calls_changed = true;
        }
    }

    #[inline]
    pub fn push<E: Event>(&mut self, track: TrackId, event: E) {
        if let Some(rows) = self.rows_for(track, E::KIND, event.place()) {
            rows.push(&event);
        }
    }

    pub(crate) fn push_dyn(&mut self, track: TrackId, event: &DynEvent) {
        if let Some(rows) = self.rows_for(track, event.kind(), event.place()) {
            rows.push_dyn(event);
        }
    }

    /// Where to put one more event. If there is no room for it, it is counted as lost.
    #[inline]
    fn rows_for(
        &mut self,
        track: TrackId,
        kind: EventKind,
        (start, end, depth): (Time, Time, u16),
    ) -> Option<&mut Rows> {
        let is_present = kind == EventKind::Present;
        let room = limits::PENDING_EVENTS + usize::from(is_present) * limits::PENDING_PRESENTS;
        let has_room = self.batch.events < room || !self.is_recording;
        let slots = match self.slots.get_mut(track.index()) {
            Some((holds, slots)) if *holds == Some(kind) && has_room => slots,
            _ => {
                self.refuse(track, kind, has_room, start..end);
                return None;
            }
        };
        let depth = depth.min(limits::DEPTH);
        if slots.len() <= depth.into() {
            slots.resize(usize::from(depth) + 1, 0);
        }
        let slot = &mut slots[usize::from(depth)];
        if *slot == 0 {
            self.batch.groups.push(EventGroup {
                kind,
                track,
                depth,
                rows: Rows::default(),
            });
            *slot = self.batch.groups.len();
        }
        self.batch.events += 1;
        Some(&mut self.batch.groups[*slot - 1].rows)
    }

    #[cold]
    fn refuse(&mut self, track: TrackId, kind: EventKind, has_room: bool, during: TimeRange) {
        debug_assert!(!has_room || track == TrackId::NONE, "the wrong track");
        let too_slow = "the capture could not be written fast enough";
        let (source, cause) = match kind {
            _ if has_room => (LossSource::TrackLimit, Loss::TOO_MANY_TRACKS),
            EventKind::Present => (LossSource::Capture, too_slow),
            _ => (LossSource::Limit, too_slow),
        };
        self.loss(Loss {
            source,
            cause: cause.into(),
            count: 1,
            start: during.start,
            end: during.end,
            ..Loss::default()
        });
    }

    /// The number of events that the next batch would hold.
    pub fn pending_events(&self) -> usize {
        self.batch.events
    }

    /// Everything since the last call. It is quick, so that encoding can happen outside a lock.
    pub fn take(&mut self) -> Batch {
        let mut batch = std::mem::take(&mut self.batch);
        for note in &mut batch.notes {
            secrets::mask_note(note);
        }
        for group in &batch.groups {
            self.slots[group.track.index()].1[usize::from(group.depth)] = 0;
        }
        if std::mem::take(&mut self.open_calls_changed) {
            let open = self.open_calls.iter();
            let open = open.flat_map(|(track, calls)| calls.iter().map(|call| (*track, *call)));
            batch.open_calls = Some(open.take(limits::CHUNK_EVENTS).collect());
        }
        batch
    }

    /// The bytes of a whole file, for a writer from which no batch was taken.
    pub fn into_file(mut self) -> Vec<u8> {
        let mut bytes = FILE_HEADER.to_vec();
        self.take().encode(&mut bytes);
        Batch::encode_end(&mut bytes);
        bytes
    }

    /// What was written, for a writer from which no batch was taken.
    pub fn into_capture(mut self) -> Capture {
        let mut builder = Builder::new();
        builder.add_batch(self.take());
        builder.finish()
    }
}

/// A [`Writer`] that several threads fill. Hold its lock for a run of events, not for slow work.
///
/// If batches are not taken, as when a disk hangs, events past [`limits::PENDING_EVENTS`] are lost.
#[derive(Clone)]
pub struct SharedWriter(Arc<Mutex<Writer>>);

impl Default for SharedWriter {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Writer {
            is_recording: true,
            ..Writer::default()
        })))
    }
}

impl SharedWriter {
    pub fn new() -> Self {
        Self::default()
    }

    /// The lock is not poisoned by a panic, so a source that panics does not cost the capture.
    pub fn lock(&self) -> MutexGuard<'_, Writer> {
        self.0.lock()
    }
}
