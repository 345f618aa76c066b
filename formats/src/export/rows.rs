//! What the tables have in common: their cells, and events in time order.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use orbit_analysis::Selection;
use orbit_capture::{Capture, Cell, DynEvent, StackId, TrackInfo, TrackKind};

/// Takes each row of a table.
pub(super) type VisitRow<'a> = dyn FnMut(&[Cell<'_>]) -> io::Result<()> + 'a;

/// The text of a cell that holds text, a name or a stack.
pub(super) fn text_of<'a>(capture: &'a Capture, cell: Cell<'a>) -> Option<Cow<'a, str>> {
    match cell {
        Cell::Text(text) => Some(text.into()),
        Cell::Name(name) => Some(capture.text(name).into()),
        Cell::Stack(stack) => Some(root_first(capture, stack).into()),
        Cell::Unknown | Cell::Integer(_) | Cell::Number(_) => None,
    }
}

fn root_first(capture: &Capture, stack: StackId) -> String {
    let names = capture
        .stack(stack)
        .flat_map(|frame| capture.location_names(frame));
    // A Rust array type has a semicolon of its own.
    let mut names: Vec<String> = names.map(|name| name.replace(';', ",")).collect();
    names.reverse();
    names.join(";")
}

/// The selected events of all tracks of some kinds, by start and then by track.
pub(super) fn selected_events<'a>(
    capture: &'a Capture,
    kinds: impl IntoIterator<Item = TrackKind>,
    selection: &'a Selection,
) -> impl Iterator<Item = (&'a TrackInfo, DynEvent)> {
    let is_selected = |tid: Option<u32>| tid.is_none_or(|tid| selection.has_thread(tid));
    let tracks = kinds.into_iter().flat_map(|kind| capture.tracks_of(kind));
    let mut tracks: Vec<_> = tracks
        .filter(|track| is_selected(track.info().tid()))
        .map(|track| (track.info(), track.dyn_events(&selection.range).peekable()))
        .collect();
    let mut heads: BinaryHeap<_> = (tracks.iter_mut().enumerate())
        .filter_map(|(index, (_, events))| Some(Reverse((events.peek()?.place().0, index))))
        .collect();
    let merged = std::iter::from_fn(move || {
        let Reverse((_, index)) = heads.pop()?;
        let (info, events) = &mut tracks[index];
        let event = events.next()?;
        heads.extend(events.peek().map(|next| Reverse((next.place().0, index))));
        Some((*info, event))
    });
    merged.filter(move |(_, event)| selection.threads.is_none() || is_selected(event.tid()))
}
