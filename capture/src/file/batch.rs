//! What a writer gathered between two flushes, and its conversion to and from chunks.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::StoredGroup;
use super::{Chunk, Damaged, chunk, columns, kind};
use crate::notes::Note;
use crate::rows::{Rows, widen};
use crate::*;

/// Events of one track and depth.
pub(crate) struct EventGroup {
    pub(crate) kind: EventKind,
    pub(crate) track: TrackId,
    pub(crate) depth: u16,
    pub(crate) rows: Rows,
}

impl EventGroup {
    pub(crate) fn decode(kind: EventKind, stored: &StoredGroup, contents: &[u8]) -> Self {
        let mut rows = Rows::default();
        columns::decode(kind, &contents[stored.place.clone()], &mut rows, stored.len);
        Self {
            kind,
            track: stored.track,
            depth: stored.depth,
            rows,
        }
    }

    fn get<E: Event>(&self, row: usize) -> E {
        let mut values = self.rows.columns.iter().map(|column| column.get(row));
        E::read_row(self.depth, &mut || values.next().unwrap_or(0))
    }
}

/// Definitions with consecutive ids.
pub(crate) struct DefinitionRun<T> {
    pub(crate) first: u32,
    pub(crate) values: Vec<T>,
}

impl<T> Default for DefinitionRun<T> {
    fn default() -> Self {
        let values = Vec::new();
        Self { first: 0, values }
    }
}

impl<T> DefinitionRun<T> {
    pub(crate) fn push(&mut self, id: u32, value: T) {
        if self.values.is_empty() {
            self.first = id;
        }
        self.values.push(value);
    }
}

/// With names and inline chains at their limits, this many still fit in a chunk.
const DEFINITIONS_PER_CHUNK: usize = 2048;

impl<T: Serialize + DeserializeOwned> DefinitionRun<T> {
    fn encode(&self, out: &mut Vec<u8>, kind: u16) {
        let firsts = (self.first..).step_by(DEFINITIONS_PER_CHUNK);
        for (first, values) in firsts.zip(self.values.chunks(DEFINITIONS_PER_CHUNK)) {
            write_postcard(out, kind, values.len(), &(first, values));
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let (first, values) = postcard::from_bytes(bytes).map_err(|_| Damaged)?;
        Ok(Self { first, values })
    }
}

fn write_postcard(out: &mut Vec<u8>, kind: u16, count: usize, value: &impl Serialize) {
    let raw = postcard::to_stdvec(value).expect("plain data serializes into a vector");
    chunk::write(out, kind, 0..0, count, &raw);
}

/// Definitions and events that were written together.
#[derive(Default)]
pub struct Batch {
    pub(crate) names: DefinitionRun<Name>,
    pub(crate) notes: Vec<Note>,
    pub(crate) losses: Vec<Loss>,
    pub(crate) locations: DefinitionRun<Location>,
    pub(crate) stacks: DefinitionRun<StackNode>,
    pub(crate) functions: DefinitionRun<Function>,
    pub(crate) symbols: Vec<(LocationId, Vec<SourceFrame>)>,
    pub(crate) groups: Vec<EventGroup>,
    pub(crate) open_calls: Option<Vec<(TrackId, Call)>>,
    pub(crate) events: usize,
}

impl Batch {
    pub(crate) const INLINE_FRAMES: usize = 1024;

    /// The number of its events of some kinds.
    pub fn count(&self, wanted: impl Fn(EventKind) -> bool) -> u64 {
        let groups = self.groups.iter().filter(|group| wanted(group.kind));
        groups.map(|group| group.rows.len as u64).sum()
    }

    /// Its events of one type, in no particular order.
    pub fn events<E: Event>(&self) -> impl Iterator<Item = (TrackId, E)> {
        let groups = self.groups.iter().filter(|group| group.kind == E::KIND);
        groups.flat_map(|group| (0..group.rows.len).map(|row| (group.track, group.get(row))))
    }

    /// The names that it defines.
    pub fn names(&self) -> impl Iterator<Item = (NameId, &Name)> {
        (self.names.first..).map(NameId).zip(&self.names.values)
    }

    /// The tracks that it defines.
    pub fn tracks(&self) -> impl Iterator<Item = (TrackId, TrackInfo)> {
        self.notes.iter().filter_map(|note| match note {
            Note::Track { id, info } => Some((*id, *info)),
            _ => None,
        })
    }

    /// The value that it gives a fact, if it sets that fact.
    pub fn fact(&self, wanted: &str) -> Option<&str> {
        self.notes.iter().rev().find_map(|note| match note {
            Note::Fact { key, value } if key == wanted => Some(value.as_str()),
            _ => None,
        })
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.notes.iter().filter_map(|note| match note {
            Note::Notice(notice) => Some(notice),
            _ => None,
        })
    }

    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// Appends its chunks, with definitions before the events that use them.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.names.encode(out, kind::NAMES);
        self.encode_notes(out);
        self.locations.encode(out, kind::LOCATIONS);
        self.stacks.encode(out, kind::STACKS);
        self.functions.encode(out, kind::FUNCTIONS);
        for symbols in self.symbols.chunks(DEFINITIONS_PER_CHUNK) {
            write_postcard(out, kind::SYMBOLS, symbols.len(), &symbols);
        }
        // Before the events: if the file is torn here, a call is missing rather than there twice.
        if let Some(calls) = &self.open_calls {
            let mut raw = Vec::new();
            for (track, call) in calls {
                let mut rows = Rows::default();
                rows.push(call);
                columns::encode(&mut raw, *track, call.depth.min(limits::DEPTH), &rows);
            }
            chunk::write(out, kind::OPEN_CALLS, 0..0, calls.len(), &raw);
        }
        for kind in EventKind::ALL {
            self.encode_events(out, kind);
        }
    }

    /// Appends the chunk that marks a clean close.
    pub fn encode_end(out: &mut Vec<u8>) {
        chunk::write(out, kind::END, 0..0, 0, &[]);
    }

    fn encode_notes(&self, out: &mut Vec<u8>) {
        let losses: Vec<Note> = self.losses.iter().cloned().map(Note::Loss).collect();
        for notes in [&self.notes, &losses] {
            for notes in notes.chunks(256) {
                let mut raw = Vec::new();
                for note in notes {
                    serde_json::to_writer(&mut raw, note).expect("notes serialize into a vector");
                    raw.push(b'\n');
                }
                chunk::write(out, kind::NOTES, 0..0, notes.len(), &raw);
            }
        }
    }

    fn encode_events(&self, out: &mut Vec<u8>, kind: EventKind) {
        const PIECE: usize = limits::CHUNK_EVENTS / 2;
        let mut open = OpenChunk::default();
        for group in self.groups.iter().filter(|group| group.kind == kind) {
            let len = group.rows.len;
            for first in (0..len).step_by(PIECE) {
                let piece;
                let rows = if len <= PIECE {
                    &group.rows
                } else {
                    piece = group.rows.select(first..len.min(first + PIECE));
                    &piece
                };
                open.add(group, rows);
                if open.count >= PIECE {
                    std::mem::take(&mut open).write(out, kind);
                }
            }
        }
        open.write(out, kind);
    }

    /// What a chunk without events holds. A kind that this release does not know gives nothing.
    pub(crate) fn decode(chunk: &Chunk<'_>) -> Result<Self, Damaged> {
        let mut batch = Self::default();
        match chunk.kind() {
            kind::NAMES => batch.names = DefinitionRun::decode(&chunk.contents()?)?,
            kind::LOCATIONS => batch.locations = DefinitionRun::decode(&chunk.contents()?)?,
            kind::STACKS => batch.stacks = DefinitionRun::decode(&chunk.contents()?)?,
            kind::FUNCTIONS => batch.functions = DefinitionRun::decode(&chunk.contents()?)?,
            kind::SYMBOLS => {
                batch.symbols = postcard::from_bytes(&chunk.contents()?).map_err(|_| Damaged)?;
            }
            kind::NOTES => {
                let contents = chunk.contents()?;
                let lines = contents.split(|byte| *byte == b'\n');
                // A note from a later release is skipped.
                let known = lines.filter_map(|line| serde_json::from_slice(line).ok());
                batch.notes = known.collect();
            }
            kind::OPEN_CALLS => {
                let contents = chunk.contents()?;
                let call = |stored| {
                    let group = EventGroup::decode(EventKind::Call, &stored, &contents);
                    (group.track, group.get(0))
                };
                batch.open_calls = Some(columns::split(&contents)?.into_iter().map(call).collect());
            }
            _ => {}
        }
        Ok(batch)
    }
}

#[derive(Default)]
struct OpenChunk {
    raw: Vec<u8>,
    count: usize,
    range: Option<TimeRange>,
}

impl OpenChunk {
    fn add(&mut self, group: &EventGroup, rows: &Rows) {
        columns::encode(&mut self.raw, group.track, group.depth, rows);
        self.count += rows.len;
        widen(&mut self.range, rows.extent());
    }

    fn write(self, out: &mut Vec<u8>, kind: EventKind) {
        if let Some(range) = self.range {
            chunk::write(out, kind as u16, range, self.count, &self.raw);
        }
    }
}
