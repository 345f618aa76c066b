//! All the frame tracks of a capture, and the choice of one among them.

use std::cmp::Reverse;
use std::fmt;

use orbit_capture::Capture;
use rustc_hash::{FxHashMap, FxHashSet};

use super::named::{named_track, tracks_of_starts};
use super::track::FrameTrack;
use super::windows::window_tracks;
use crate::selection::Selection;
use crate::units::{counted, printable};

/// The tracks that the user named, then those of windows, the longest first. No two share a name.
pub fn frame_tracks(capture: &Capture) -> Vec<FrameTrack> {
    let stored = tracks_of_starts(capture).map(|track| capture.text(track.info().name));
    let asked_for = capture.frame_tracks().iter().map(String::as_str);
    let mut seen = FxHashSet::default();
    let names = asked_for.chain(stored).filter(|name| seen.insert(*name));
    let names = names.take(orbit_capture::limits::FRAME_TRACKS);
    let mut tracks = Vec::from_iter(names.filter_map(|name| named_track(capture, name)));

    let mut windows = window_tracks(capture);
    // A log of PresentMon's also has the frames of Windows' compositor, which nobody came to see.
    let is_compositor = |track: &FrameTrack| track.name.eq_ignore_ascii_case("dwm.exe");
    windows.sort_by_key(|track| (is_compositor(track), Reverse(track.frames.len())));
    tracks.append(&mut windows);

    let mut uses: FxHashMap<String, usize> = FxHashMap::default();
    for track in &mut tracks {
        let uses = uses.entry(track.name.clone()).or_default();
        *uses += 1;
        if *uses > 1 {
            track.name = format!("{} ({uses})", track.name);
        }
    }
    tracks
}

/// The track for a command that takes only one.
#[derive(Clone, Debug, Default)]
pub struct ChosenTrack {
    /// Empty if the capture has no frames.
    pub track: FrameTrack,
    /// A sentence that names the other tracks with frames in the selection. The command must show it.
    pub left_out: Option<String>,
}

/// The selection names a frame track that the capture does not have.
#[derive(Debug)]
pub struct NoSuchTrack {
    name: String,
    known: Vec<String>,
}

impl fmt::Display for NoSuchTrack {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = counted(self.known.len() as u64, "track");
        let name = &self.name;
        write!(
            out,
            "there is no frame track `{name}`; the capture has {count}"
        )?;
        (self.known.iter()).try_for_each(|name| write!(out, "\n  {}", printable(name)))
    }
}

impl std::error::Error for NoSuchTrack {}

/// The track that the selection names, or else the first that has frames in its range.
pub fn choose_track(capture: &Capture, selection: &Selection) -> Result<ChosenTrack, NoSuchTrack> {
    const MOST_NAMED: usize = 8;
    let mut tracks = frame_tracks(capture);
    let frames = |track: &FrameTrack| track.numbers_in(&selection.range).len() as u64;
    let index = match &selection.frame_track {
        Some(name) => {
            (tracks.iter().position(|it| it.name == *name)).ok_or_else(|| NoSuchTrack {
                name: name.clone(),
                known: tracks.iter().map(|track| track.name.clone()).collect(),
            })?
        }
        None if tracks.is_empty() => return Ok(ChosenTrack::default()),
        None => tracks.iter().position(|it| frames(it) > 0).unwrap_or(0),
    };
    let track = tracks.remove(index);

    tracks.retain(|other| frames(other) > 0);
    let describe = |it: &FrameTrack| {
        format!(
            "`{}` ({})",
            printable(&it.name),
            counted(frames(it), "frame")
        )
    };
    let mut others = Vec::from_iter(tracks.iter().take(MOST_NAMED).map(describe));
    if tracks.len() > MOST_NAMED {
        others.push(format!("and {} more", tracks.len() - MOST_NAMED));
    }
    let left_out = (!others.is_empty()).then(|| {
        let (name, others) = (printable(&track.name), others.join(", "));
        format!(
            "this covers the frame track `{name}` and leaves out {others}; --track chooses another"
        )
    });
    Ok(ChosenTrack { track, left_out })
}
