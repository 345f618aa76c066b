//! Opens the CSV logs of PresentMon 1.x and 2.x, and so of CapFrameX, OCAT and FrameView, also after a
//! spreadsheet has saved them. Each row is a frame, and each swapchain becomes a frame track.

mod clock;
mod error;
mod table;
#[cfg(test)]
mod tests;

use encoding_rs::UTF_8;
use orbit_analysis::units::counted;
use orbit_capture::{
    Capture, DisplayResult, FrameSource, LoggedFrame, Present, Time, TrackId, TrackKind, Writer,
};
use rustc_hash::FxHashMap;

use self::clock::LogClock;
use self::error::PresentMonError;
use self::table::{Fate, LogRow, LogTable};

const SOURCE: &str = "import";

pub(crate) fn recognizes(start: &[u8]) -> bool {
    LogTable::find(&UTF_8.decode(start).0).is_some()
}

/// A log that ends in the middle of a row gives a torn capture of the rows before it.
pub(crate) fn read(file: &[u8]) -> Result<Capture, PresentMonError> {
    let text = UTF_8.decode(file).0;
    let table = LogTable::find(&text).ok_or(PresentMonError::NoHeader)?;
    let mut out = Writer::new();
    out.fact("imported-from", "PresentMon");
    for (key, value) in table.facts() {
        out.fact(key, value);
    }

    let mut places: FxHashMap<String, usize> = FxHashMap::default();
    let (mut tracks, mut swapchains) = (Vec::new(), Vec::<Vec<LogRow>>::new());
    let mut generated = 0;
    let is_whole = table.for_each_row(|key, row| {
        let place = *places.entry(key.join("\0")).or_insert_with(|| {
            tracks.push(SwapchainTracks::define(
                key[0],
                key[1],
                tracks.len(),
                &mut out,
            ));
            swapchains.push(Vec::new());
            tracks.len() - 1
        });
        generated += u64::from(row.is_generated);
        // The first present of a swapchain has none before it, and so ends no frame.
        if !row.is_generated && row.duration > 0 {
            swapchains[place].push(row);
        }
    })?;

    let clock = LogClock::fit(&mut swapchains, table.ends_at_return);
    let mut gaps = 0;
    for (tracks, rows) in tracks.iter().zip(&swapchains) {
        gaps += tracks.write(rows, &clock, table.ends_at_return, &mut out);
    }
    if generated > 0 {
        let frames = counted(generated, "frame");
        let message = format!(
            "the log has {frames} that the driver generated; Orbit's figures are of the game's own"
        );
        out.warn(SOURCE, &message);
    }
    if gaps > 0 {
        let places = counted(gaps, "place");
        let message = format!(
            "frames are missing from the log in {places}, so its statistics are of the rest; log \
             without `--exclude_dropped`"
        );
        out.warn(SOURCE, &message);
    }
    if is_whole {
        return Ok(out.into_capture());
    }
    let message = "the log is cut short in its last row, which is left out";
    out.warn(SOURCE, message);
    Ok(out.into_capture().torn())
}

struct SwapchainTracks {
    presents: TrackId,
    results: TrackId,
    logged: TrackId,
}

impl SwapchainTracks {
    fn define(application: &str, process: &str, place: usize, out: &mut Writer) -> Self {
        let name = match application {
            "" => "PresentMon",
            name => name,
        };
        let (pid, id) = (process.parse().unwrap_or(0), place as u64);
        if pid != 0 {
            out.process(pid, name, true);
        }
        Self {
            presents: out.frame_track(FrameSource::Log, pid, id, name),
            results: out.track(TrackKind::DisplayResults, pid, id, name),
            logged: out.track(TrackKind::LoggedFrames, pid, id, name),
        }
    }

    /// Returns in how many places rows are missing.
    fn write(
        &self,
        rows: &[LogRow],
        clock: &LogClock,
        ends_at_return: bool,
        out: &mut Writer,
    ) -> u64 {
        let (mut time, mut gaps): (Time, _) = (0, 0);
        for (index, row) in rows.iter().enumerate() {
            let start = match index.checked_sub(1) {
                None => Some(clock.start_of(row)),
                Some(before) => clock
                    .gap_between(&rows[before..=index])
                    .inspect(|_| gaps += 1)
                    .map(|gap| time.saturating_add(gap)),
            };
            if let Some(start) = start {
                time = start;
                let present = Present {
                    time,
                    after_gap: true,
                    ..Present::default()
                };
                out.push(self.presents, present);
            }
            time = time.saturating_add(row.duration);
            self.write_frame(row, time, ends_at_return, out);
        }
        gaps
    }

    fn write_frame(&self, row: &LogRow, time: Time, ends_at_return: bool, out: &mut Writer) {
        let present = Present {
            time,
            blocked: row.in_present.filter(|_| !ends_at_return),
            ..Present::default()
        };
        out.push(self.presents, present);
        let logged = LoggedFrame {
            time,
            in_present: row.in_present.filter(|_| ends_at_return),
            gpu_busy: row.gpu_busy,
            on_screen: row.on_screen,
            display_latency: row.latency,
            animation_error: row.animation_error,
        };
        out.push(self.logged, logged);
        let displayed = match row.fate {
            Fate::Unknown => return,
            Fate::Dropped => 0,
            Fate::Displayed(after_end) => time.saturating_add_signed(after_end),
        };
        let result = DisplayResult {
            time,
            displayed,
            ..DisplayResult::default()
        };
        out.push(self.results, result);
    }
}
