//! The arguments that choose a file, and a part of it.

use std::path::{Path, PathBuf};

use anyhow::bail;
use orbit_analysis::caveats::caveats;
use orbit_analysis::frames::{choose_track, named_track};
use orbit_analysis::{Selection, units};
use orbit_capture::{Capture, Time, Writer};
use orbit_files::Document;

use crate::text::say;

#[derive(Clone, Copy, Debug)]
enum TimeArgument {
    AfterStart(u64),
    Timestamp(Time),
}

fn parse_moment(text: &str) -> Result<TimeArgument, String> {
    match text.trim().parse() {
        // No capture lasts that many seconds, and no machine records in its first second.
        Ok(timestamp @ 1_000_000_000..) => Ok(TimeArgument::Timestamp(timestamp)),
        _ => {
            units::parse_duration(text).map(|time| TimeArgument::AfterStart(time.as_nanos() as u64))
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct CaptureArgs {
    /// A capture, a .orbit file of Google's Orbit, a trace.dat, or a log of MangoHud or PresentMon
    pub(crate) file: PathBuf,
    #[command(flatten)]
    part: SelectionArgs,
}

#[derive(clap::Args)]
pub(crate) struct SelectionArgs {
    /// Leave out what starts earlier: a time since the capture began (1.5s), or a timestamp from a
    /// table
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    from: Option<TimeArgument>,
    /// Leave out what starts at this time or later
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    to: Option<TimeArgument>,
    /// Only this thread, by id or name (repeatable)
    #[arg(long, value_name = "THREAD")]
    thread: Vec<String>,
    /// Take frames from the starts of this hooked function, scope or GPU marker (repeatable)
    #[arg(long, value_name = "NAME")]
    frame_track: Vec<String>,
    /// Only this frame track, by the name that `orbit report` gives it
    #[arg(long, value_name = "NAME")]
    track: Option<String>,
}

impl CaptureArgs {
    pub(crate) fn open(&self) -> anyhow::Result<(Capture, Selection)> {
        self.part.open(&self.file)
    }

    /// Like [`Self::open`], for a command whose output has no place for the file's caveats.
    pub(crate) fn open_and_warn(&self) -> anyhow::Result<(Capture, Selection)> {
        let (capture, selection) = self.open()?;
        for caveat in caveats(&capture, &selection.range) {
            say(format_args!("warning: {caveat}"));
        }
        Ok((capture, selection))
    }
}

impl SelectionArgs {
    pub(crate) fn open(&self, file: &Path) -> anyhow::Result<(Capture, Selection)> {
        let capture = self.add_frame_tracks(Document::open(file)?.capture)?;
        let selection = self.select(&capture)?;
        Ok((capture, selection))
    }

    fn add_frame_tracks(&self, capture: Capture) -> anyhow::Result<Capture> {
        if self.frame_track.is_empty() {
            return Ok(capture);
        }
        let mut names = Vec::new();
        for name in self.frame_track.iter().chain(capture.frame_tracks()) {
            if self.frame_track.contains(name) && named_track(&capture, name).is_none() {
                bail!(
                    "no hooked function, scope or marker is called `{name}`; `orbit report` lists those that there are"
                );
            }
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        let mut writer = Writer::new();
        writer.frame_tracks(names);
        Ok(capture.amended(writer.take()))
    }

    fn select(&self, capture: &Capture) -> anyhow::Result<Selection> {
        let whole = capture.range();
        let time = |moment| match moment {
            TimeArgument::AfterStart(ns) => whole.start.saturating_add(ns),
            TimeArgument::Timestamp(time) => time,
        };
        let range = self.from.map_or(0, time)..self.to.map_or(Time::MAX, time);
        if range.is_empty() {
            bail!("--from must be earlier than --to");
        }
        if !whole.is_empty() && (range.start >= whole.end || range.end <= whole.start) {
            let length = units::duration(whole.end - whole.start);
            bail!("--from and --to choose a time outside the capture, which lasts {length}");
        }
        let mut threads = Vec::new();
        for wanted in &self.thread {
            threads.extend(threads_called(capture, wanted)?);
        }
        let threads = (!threads.is_empty()).then_some(threads);
        let selection = Selection {
            range,
            threads,
            frame_track: self.track.clone(),
        };
        if self.track.is_some() {
            choose_track(capture, &selection)?;
        }
        Ok(selection.within(capture))
    }
}

fn threads_called(capture: &Capture, wanted: &str) -> anyhow::Result<Vec<u32>> {
    let mut tids: Vec<u32> = capture
        .tracks()
        .filter_map(|track| track.info().tid())
        .collect();
    tids.sort_unstable();
    tids.dedup();
    let name = |tid: u32| capture.thread(tid).map_or("", |thread| &thread.name);
    let is_wanted =
        |tid: &u32| wanted.parse() == Ok(*tid) || name(*tid).eq_ignore_ascii_case(wanted);
    let found: Vec<u32> = tids.iter().copied().filter(is_wanted).collect();
    if found.is_empty() {
        let some = tids
            .iter()
            .take(20)
            .map(|tid| format!("\n  {tid} {}", units::printable(name(*tid))));
        bail!(
            "there is no thread `{wanted}`; the capture has {}{}",
            units::counted(tids.len() as u64, "thread"),
            String::from_iter(some)
        );
    }
    Ok(found)
}
