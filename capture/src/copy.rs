//! Writes a capture, or a range of it, as a new file that defines only what it uses.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::*;

struct CaptureCopier<'a> {
    from: &'a Capture,
    to: Writer,
    names: FxHashMap<NameId, NameId>,
    stacks: FxHashMap<StackId, StackId>,
    locations: FxHashMap<LocationId, LocationId>,
    /// The functions whose clues have been copied.
    with_clues: FxHashSet<FunctionId>,
}

impl TranslateIds for CaptureCopier<'_> {
    fn name(&mut self, id: NameId) -> NameId {
        *self.names.entry(id).or_insert_with(|| {
            let name = self.from.name(id);
            self.to.colored_name(&name.text, name.color)
        })
    }

    fn stack(&mut self, id: StackId) -> StackId {
        if let Some(known) = self.stacks.get(&id) {
            return *known;
        }
        let frames = Vec::from_iter(self.from.stack(id).map(|frame| self.location(frame)));
        let copy = self.to.stack(&frames);
        self.stacks.insert(id, copy);
        copy
    }
}

impl CaptureCopier<'_> {
    fn location(&mut self, id: LocationId) -> LocationId {
        if let Some(known) = self.locations.get(&id) {
            return *known;
        }
        let from = self.from;
        let Location { module, address } = from.location(id);
        let module = self.to.module(from.module(module));
        let copy = self.to.location(module, address);
        let mut frames = from.source_frames(id).to_vec();
        for frame in &mut frames {
            let function = from.function(frame.function);
            let module = self.to.module(from.module(function.module));
            let clues = from.function_clues(frame.function);
            frame.function = self.to.function(module, from.text(function.name));
            if let Some(clues) = clues.filter(|_| self.with_clues.insert(frame.function)) {
                self.to.function_clues(frame.function, clues.clone());
            }
            frame.file = self.name(frame.file);
        }
        if !frames.is_empty() {
            self.to.symbolize(copy, &frames);
        }
        self.locations.insert(id, copy);
        copy
    }

    fn notes(&mut self, context: &TimeRange) {
        let (from, to) = (self.from, &mut self.to);
        for (id, module) in from.modules() {
            let copy = to.module(module);
            if let Some(status) = from.symbol_status(id) {
                to.symbol_status(copy, status.clone());
            }
        }
        for process in from.processes() {
            to.process(process.pid, &process.name, process.recorded);
        }
        for thread in from.threads() {
            to.thread(thread.pid, thread.tid, &thread.name);
        }
        for (key, value) in from.facts() {
            to.fact(key, value);
        }
        for notice in from.notices() {
            to.notice(notice.level, &notice.source, &notice.message);
        }
        // A loss anywhere in the run can take frames away, and so decides the later ones' numbers.
        let matters = |loss: &&Loss| loss.touches(context) || loss.affects(TrackKind::Presents);
        for loss in from.losses().iter().filter(matters) {
            to.loss(loss.clone());
        }
        to.frame_tracks(from.frame_tracks().to_vec());
        if !from.range().is_empty() {
            to.covers(from.range().start..from.range().end - 1);
        }
    }

    /// Says how many events before and after `context` are not in the copy.
    fn note_left_out(&mut self, context: &TimeRange) {
        for side in [0..context.start, context.end..Time::MAX] {
            let tracks = self.from.tracks();
            let lanes = tracks
                .filter(|track| track.kind() != TrackKind::Presents)
                .flat_map(Track::lanes);
            let count: usize = lanes.map(|lane| lane.rows_starting_in(&side).len()).sum();
            if !side.is_empty() {
                self.to.loss(Loss {
                    source: LossSource::Excerpt,
                    cause: match side.start {
                        0 => "they came before the range that was exported".into(),
                        _ => "they came after the range that was exported".into(),
                    },
                    count: count as u64,
                    start: side.start,
                    end: side.end - 1,
                    tid: None,
                    omitted: true,
                });
            }
        }
    }

    fn track(&mut self, track: &Track, context: &TimeRange, out: &mut dyn Write) -> io::Result<()> {
        let info = track.info();
        let name = self.from.text(info.name);
        let (copy, range) = match info.frame_source() {
            Some(source) => (
                self.to.frame_track(source, info.pid, info.id, name),
                &ALL_TIME,
            ),
            None => (self.to.track(info.kind, info.pid, info.id, name), context),
        };
        // A counter's value, or the stack of a long wait, still holds when the range begins.
        let holds =
            info.kind == TrackKind::WaitStacks || info.kind.events() == Some(EventKind::Counter);
        let last_before = (range.start.checked_sub(1).filter(|_| holds))
            .and_then(|time| track.last_row_until(None, time));
        let rows = last_before
            .into_iter()
            .chain(track.rows_touching(None, range));
        self.events(copy, rows.map(|(lane, row)| lane.get_dyn(row)), out)
    }

    fn events(
        &mut self,
        track: TrackId,
        events: impl Iterator<Item = DynEvent>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for mut event in events {
            event.translate(self);
            self.to.push_dyn(track, &event);
            if self.to.pending_events() >= limits::CHUNK_EVENTS {
                self.flush(out)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.to.take().encode(&mut bytes);
        out.write_all(&bytes)
    }
}

/// The part of a capture that [`copy_excerpt`] writes.
pub struct Excerpt {
    /// What the copy's statistics and tables will cover.
    pub range: TimeRange,
    /// The events that touch this are copied, and presents whenever they happened.
    pub context: TimeRange,
    /// For each name of [`Capture::frame_tracks`], its process and the start of every frame. The
    /// calls themselves are mostly left out, so these keep the frames and their numbers.
    pub frame_starts: Vec<(String, u32, Vec<Present>)>,
}

/// Writes a capture as a new file. The copy of a torn capture is torn too.
pub fn copy(capture: &Capture, out: &mut dyn Write) -> io::Result<()> {
    write(capture, None, out)
}

/// Writes part of a capture as a file of its own.
pub fn copy_excerpt(capture: &Capture, excerpt: &Excerpt, out: &mut dyn Write) -> io::Result<()> {
    write(capture, Some(excerpt), out)
}

fn write(capture: &Capture, excerpt: Option<&Excerpt>, out: &mut dyn Write) -> io::Result<()> {
    let mut copier = CaptureCopier {
        from: capture,
        to: Writer::new(),
        names: FxHashMap::default(),
        stacks: FxHashMap::default(),
        locations: FxHashMap::default(),
        with_clues: FxHashSet::default(),
    };
    out.write_all(&FILE_HEADER)?;
    let context = excerpt.map_or(&ALL_TIME, |excerpt| &excerpt.context);
    copier.notes(context);
    copier.note_left_out(context);
    if let Some(range) = excerpt.map(|it| &it.range).or(capture.excerpt()) {
        copier.to.excerpt(range);
    }
    for (name, pid, starts) in excerpt.iter().flat_map(|it| &it.frame_starts) {
        let track = copier.to.frame_track(FrameSource::Calls, *pid, 0, name);
        copier.events(track, starts.iter().copied().map(DynEvent::Present), out)?;
    }
    for track in capture.tracks() {
        copier.track(track, context, out)?;
    }
    copier.flush(out)?;
    let mut end = Vec::new();
    if capture.is_complete() {
        Batch::encode_end(&mut end);
    }
    out.write_all(&end)
}
