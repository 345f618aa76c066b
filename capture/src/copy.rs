//! Writes a capture, or a range of it, as a new file that defines only what it uses.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::*;

struct Copier<'a> {
    from: &'a Capture,
    to: Writer,
    names: FxHashMap<NameId, NameId>,
    stacks: FxHashMap<StackId, StackId>,
    locations: FxHashMap<LocationId, LocationId>,
}

impl Translate for Copier<'_> {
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

impl Copier<'_> {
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
            frame.function = self.to.function(module, from.text(function.name));
            frame.file = self.name(frame.file);
        }
        if !frames.is_empty() {
            self.to.symbolize(copy, &frames);
        }
        self.locations.insert(id, copy);
        copy
    }

    fn notes(&mut self, range: &TimeRange) {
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
        let touches = |loss: &&Loss| loss.start < range.end && loss.end >= range.start;
        for loss in from.losses().iter().filter(touches) {
            to.loss(loss.clone());
        }
        to.frame_tracks(from.frame_tracks().to_vec());
        let (start, end) = (from.range().start, from.range().end);
        if start.max(range.start) < end.min(range.end) {
            to.covers(start.max(range.start)..end.min(range.end) - 1);
        }
    }

    fn track<E: Event>(
        &mut self,
        track: &Track,
        range: &TimeRange,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let info = track.info();
        let copy = (self.to).track(info.kind, info.pid, info.id, self.from.text(info.name));
        for mut event in track.events_touching::<E>(range) {
            event.translate(self);
            self.to.push(copy, event);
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

/// Writes the events that touch `range` as a whole file. The copy of a torn capture is torn too.
pub fn copy(capture: &Capture, range: &TimeRange, out: &mut dyn Write) -> io::Result<()> {
    let mut copier = Copier {
        from: capture,
        to: Writer::new(),
        names: FxHashMap::default(),
        stacks: FxHashMap::default(),
        locations: FxHashMap::default(),
    };
    out.write_all(&FILE_HEADER)?;
    copier.notes(range);
    for track in capture.tracks() {
        let copy_events = match track.kind().events() {
            Some(EventKind::Present) => Copier::track::<Present>,
            Some(EventKind::Call) => Copier::track::<Call>,
            Some(EventKind::CallArguments) => Copier::track::<CallArguments>,
            Some(EventKind::GpuSpan) => Copier::track::<GpuSpan>,
            Some(EventKind::Sample) => Copier::track::<Sample>,
            Some(EventKind::Slice) => Copier::track::<Slice>,
            Some(EventKind::ThreadState) => Copier::track::<ThreadState>,
            Some(EventKind::GpuJob) => Copier::track::<GpuJob>,
            Some(EventKind::Counter) => Copier::track::<Counter>,
            Some(EventKind::Instant) => Copier::track::<Instant>,
            None => continue,
        };
        copy_events(&mut copier, track, range, out)?;
    }
    copier.flush(out)?;
    let mut end = Vec::new();
    if capture.is_complete() {
        Batch::encode_end(&mut end);
    }
    out.write_all(&end)
}
