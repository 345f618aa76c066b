//! What a list of captures says of each. It is cached, since it takes reading the whole file.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use orbit_analysis::Selection;
use orbit_analysis::explain::Explainer;
use orbit_analysis::frames::choose_track;
use orbit_capture::ALL_TIME;
use orbit_user::Dirs;
use orbit_user::output::{OwnFile, make_folder_for, write_file};
use serde::{Deserialize, Serialize};

use crate::Document;
use crate::library::RecentCapture;

/// A larger file is not read only to be listed.
const MOST_BYTES: u64 = 1 << 30;
/// Of a larger one, only the frames are read.
const MOST_BYTES_READ_WHOLE: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaptureSummary {
    /// Empty if the capture does not say.
    pub game: String,
    pub started: SystemTime,
    /// From its first frame to its last. `None` if it has no frames.
    pub length_ns: Option<u64>,
    pub hitches: usize,
    /// False if the hitches were counted by frame times alone, which can miss a few.
    pub is_exact: bool,
}

impl CaptureSummary {
    /// `None` if the file cannot be read.
    fn read(file: &RecentCapture) -> Option<Self> {
        let is_exact = file.bytes <= MOST_BYTES_READ_WHOLE;
        let after_frames = if is_exact {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        };
        let open = || Document::open_in_steps(&file.path, |_| after_frames).ok();
        let capture = (file.bytes <= MOST_BYTES).then(open)??.capture;
        let track = choose_track(&capture, &Selection::all()).ok()?.track;
        let (numbers, frames) = (track.numbers_in(&ALL_TIME), track.frames_in(&ALL_TIME));
        let explainer = Explainer::new(&capture, &track, None);
        let seconds = capture
            .facts()
            .get("started-unix-seconds")
            .and_then(|it| it.parse().ok());
        let started =
            seconds.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(it)));
        let recorded = capture
            .processes()
            .find(|it| it.recorded)
            .map(|it| it.name.clone());
        Some(Self {
            game: Some(track.name.clone())
                .filter(|it| !it.is_empty())
                .or(recorded)
                .unwrap_or_default(),
            started: started.unwrap_or(file.modified),
            length_ns: frames
                .first()
                .zip(frames.last())
                .map(|(first, last)| last.end - first.start),
            is_exact,
            hitches: explainer
                .hitch_frames()
                .iter()
                .filter(|it| numbers.contains(it))
                .count(),
        })
    }
}

/// A summary for each of `files`. Those of other files leave the cache.
pub fn of(dirs: &Dirs, files: &[RecentCapture]) -> Vec<Option<CaptureSummary>> {
    type Entry = ((PathBuf, u64, SystemTime), Option<CaptureSummary>);
    let cache = dirs.cache.join("orbit/capture-summaries.json");
    let stored = std::fs::read(&cache).unwrap_or_default();
    let known: Vec<Entry> = serde_json::from_slice(&stored).unwrap_or_default();
    let entries = Vec::from_iter(files.iter().map(|file| {
        let identity = (file.path.clone(), file.bytes, file.modified);
        let cached = known.iter().find(|it| it.0 == identity).cloned();
        cached.unwrap_or_else(|| (identity, CaptureSummary::read(file)))
    }));
    if entries != known && !entries.is_empty() {
        // Without the cache the list only takes longer.
        let write = |out: &mut dyn std::io::Write| Ok(serde_json::to_writer(out, &entries)?);
        let _ = make_folder_for(&cache).and_then(|()| write_file(&cache, &OwnFile, write));
    }
    entries.into_iter().map(|(_, summary)| summary).collect()
}
