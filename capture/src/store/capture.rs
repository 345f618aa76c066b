//! A snapshot of everything that was recorded.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::paged_vec::PagedVec;
use crate::*;

/// A capture at one moment. Clones are cheap and share their events.
///
/// An id that the capture does not define, as after damage, reads as the `NONE` of its type.
#[derive(Clone, Default)]
pub struct Capture {
    pub(crate) names: PagedVec<Name>,
    pub(crate) tracks: PagedVec<Arc<Track>>,
    pub(crate) modules: PagedVec<Module>,
    pub(crate) locations: PagedVec<Location>,
    /// With each stack's number of frames.
    pub(crate) stacks: PagedVec<(StackNode, u16)>,
    pub(crate) functions: PagedVec<Function>,
    pub(super) symbols: PagedVec<Option<Arc<[SourceFrame]>>>,
    pub(super) symbol_status: Arc<FxHashMap<ModuleId, SymbolStatus>>,
    pub(super) clues: Arc<FxHashMap<FunctionId, Arc<FunctionClues>>>,
    pub(super) thread_tracks: Arc<FxHashMap<(TrackKind, u32), TrackId>>,
    pub(super) processes: Arc<BTreeMap<u32, Process>>,
    pub(super) threads: Arc<BTreeMap<u32, Thread>>,
    pub(super) facts: Arc<BTreeMap<String, String>>,
    pub(super) notices: Arc<Vec<Notice>>,
    pub(super) losses: Arc<Vec<Loss>>,
    pub(super) frame_tracks: Vec<String>,
    pub(super) range: Option<TimeRange>,
    pub(super) excerpt: Option<TimeRange>,
    pub(super) events: usize,
    pub(super) closed: bool,
    pub(super) damaged: bool,
}

impl Capture {
    /// Whether it was closed cleanly and nothing in its file is damaged.
    pub fn is_complete(&self) -> bool {
        self.closed && !self.damaged
    }

    /// The same capture, marked as cut short: for an import of a truncated file.
    pub fn torn(mut self) -> Self {
        self.damaged = true;
        self
    }

    /// The time that it covers, including its last moment. Empty if it has no events.
    pub fn range(&self) -> TimeRange {
        let events = self.range.as_ref();
        let whole = events.map_or(0..0, |range| range.start..range.end.saturating_add(1));
        self.excerpt.clone().unwrap_or(whole)
    }

    /// If it was exported from a longer capture, the range that was asked for, which is then its
    /// [`Self::range`]. It also holds the whole run's presents and some events around that range.
    /// Those serve to explain a frame, and belong in no statistic or table.
    pub fn excerpt(&self) -> Option<&TimeRange> {
        self.excerpt.as_ref()
    }

    pub fn event_count(&self) -> usize {
        self.events
    }

    /// The tracks that have events, in the order that they were defined.
    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        let tracks = self.tracks.iter().map(|track| &**track);
        tracks.filter(|track| !track.is_empty())
    }

    pub fn tracks_of(&self, kind: TrackKind) -> impl Iterator<Item = &Track> {
        self.tracks().filter(move |track| track.kind() == kind)
    }

    pub fn track(&self, id: TrackId) -> &Track {
        self.tracks.get(id.index())
    }

    pub fn thread_track(&self, kind: TrackKind, tid: u32) -> Option<&Track> {
        Some(self.track(*self.thread_tracks.get(&(kind, tid))?))
    }

    pub fn name(&self, id: NameId) -> &Name {
        self.names.get(id.index())
    }

    pub fn text(&self, id: NameId) -> &str {
        &self.name(id).text
    }

    /// Every name. A text has one id for each colour that it was given.
    pub fn names(&self) -> impl Iterator<Item = (NameId, &Name)> {
        (0..).map(NameId).zip(self.names.iter())
    }

    pub fn module(&self, id: ModuleId) -> &Module {
        self.modules.get(id.index())
    }

    pub fn modules(&self) -> impl Iterator<Item = (ModuleId, &Module)> {
        (0..).map(ModuleId).zip(self.modules.iter()).skip(1)
    }

    /// `None` while nothing has been said about the module's symbols.
    pub fn symbol_status(&self, id: ModuleId) -> Option<&SymbolStatus> {
        self.symbol_status.get(&id)
    }

    pub fn location(&self, id: LocationId) -> Location {
        *self.locations.get(id.index())
    }

    /// Location ids are below this.
    pub fn location_count(&self) -> usize {
        self.locations.len()
    }

    /// A location's inline chain, innermost first. Empty if it has no name.
    pub fn source_frames(&self, id: LocationId) -> &[SourceFrame] {
        self.symbols.get(id.index()).as_deref().unwrap_or(&[])
    }

    /// The names of a location's inline chain, innermost first, or else `module+0x…`.
    pub fn location_names(&self, id: LocationId) -> impl DoubleEndedIterator<Item = Cow<'_, str>> {
        let frames = self.source_frames(id);
        let unnamed = frames.is_empty().then(|| {
            let Location { module, address } = self.location(id);
            format!("{}+{address:#x}", self.module(module).name()).into()
        });
        let named = frames
            .iter()
            .map(|frame| self.function_name(frame.function));
        named.map(Cow::from).chain(unnamed)
    }

    pub fn function(&self, id: FunctionId) -> Function {
        *self.functions.get(id.index())
    }

    pub fn function_name(&self, id: FunctionId) -> &str {
        self.text(self.function(id).name)
    }

    /// For a function without a name, what its instructions tell, if anything.
    pub fn function_clues(&self, id: FunctionId) -> Option<&FunctionClues> {
        self.clues.get(&id).map(|clues| &**clues)
    }

    /// Function ids are below this.
    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn stack_node(&self, id: StackId) -> StackNode {
        self.stacks.get(id.index()).0
    }

    /// Stack ids are below this.
    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    /// A stack's frames, innermost first.
    pub fn stack(&self, mut id: StackId) -> impl Iterator<Item = LocationId> {
        std::iter::from_fn(move || {
            let node = (id != StackId::NONE).then(|| self.stack_node(id))?;
            id = node.parent;
            Some(node.location)
        })
    }

    pub fn process(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.processes.values()
    }

    pub fn thread(&self, tid: u32) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.values()
    }

    pub fn facts(&self) -> &BTreeMap<String, String> {
        &self.facts
    }

    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// The events that were lost, not counting those that were left out on purpose.
    pub fn lost_events(&self) -> u64 {
        let range = self.excerpt().unwrap_or(&ALL_TIME);
        let lost = (self.losses.iter()).filter(|loss| !loss.omitted && loss.touches(range));
        lost.fold(0, |sum, loss| sum.saturating_add(loss.count))
    }

    /// The names of the calls and markers whose starts define frames.
    pub fn frame_tracks(&self) -> &[String] {
        &self.frame_tracks
    }
}
