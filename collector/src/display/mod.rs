//! When presents reached the screen, for the windows of one ring, whichever library wrote it.
//!
//! The game's own records bring the results of Wayland and of the driver. For an X11 window they only
//! name it: `x11` then listens to the X server, and `matching` finds the present of each event.

mod authority;
mod matching;
mod x11;

use orbit_capture::{
    DISPLAY_TIMES_FACT, DISPLAY_TIMES_UNKNOWN, DisplayResult, DisplaySource, Time, TrackKind,
    Writer,
};
use orbit_shared_mem::display::{ResultRecord, WindowRecord, kind, source, system};
use orbit_shared_mem::vulkan::read_text;
use orbit_shared_mem::{MalformedRecord, RingRecord, now_ns};
use rustc_hash::FxHashMap;

use self::matching::PresentMatcher;
use self::x11::{ListenerEvent, PresentListener, XServer};

const MAX_WINDOWS: usize = 4096;
/// Each listener takes a thread and a connection. Beyond this many, the one whose window has gone
/// longest without a present makes room.
const MAX_LISTENERS: usize = 4;
/// The results that one window may have waiting for its first present to be written.
const MAX_WAITING: usize = 4096;
/// gamescope reports the time at which it expects a picture to show.
const FURTHEST_AHEAD_NS: u64 = 1_000_000_000;
/// A window that has presented for this long with no result is not going to get any.
const PATIENCE_NS: u64 = 1_000_000_000;

#[derive(Default)]
struct WatchedWindow {
    /// One of [`system`].
    system: u32,
    /// The process, id and name of its presents' track.
    track: Option<(u32, u64, String)>,
    /// The times of its first and its latest present.
    presents: Option<(Time, Time)>,
    x11: Option<(PresentListener, PresentMatcher)>,
    /// Why the X server cannot be listened to.
    failure: Option<String>,
    results: Vec<DisplayResult>,
}

#[derive(Default)]
pub(crate) struct DisplayDecoder {
    windows: FxHashMap<u64, WatchedWindow>,
    /// The windows that [`Self::settle`] has to look at.
    busy: Vec<u64>,
    has_results: bool,
    has_given_reason: bool,
}

impl DisplayDecoder {
    /// Takes a record of one of [`kind`].
    pub(crate) fn add(&mut self, record: RingRecord<'_>, pid: u32) -> Result<(), MalformedRecord> {
        if record.kind == kind::WINDOW {
            let (window, texts) = record.parse()?;
            return self.watch(window, texts, pid);
        }
        let (record, _) = record.parse::<ResultRecord>()?;
        let source = match record.source {
            source::WAYLAND => DisplaySource::Wayland,
            source::PRESENT_TIMING => DisplaySource::PresentTiming,
            source::GOOGLE_TIMING => DisplaySource::GoogleTiming,
            _ => return Err(MalformedRecord),
        };
        let known = |value| (value != 0).then_some(value);
        let result = DisplayResult {
            time: record.present_ns,
            displayed: record.displayed_ns,
            source,
            refresh: known(record.refresh_ns),
            variable_refresh: record.variable_refresh != 0,
            refresh_count: known(record.refresh_count),
            latest_possible: false,
        };
        if let Some(window) = self.window(record.window)
            && window.results.len() < MAX_WAITING
        {
            window.results.push(result);
        }
        Ok(())
    }

    /// The window of this id, which is now busy.
    fn window(&mut self, id: u64) -> Option<&mut WatchedWindow> {
        if self.windows.len() >= MAX_WINDOWS && !self.windows.contains_key(&id) {
            return None;
        }
        if !self.busy.contains(&id) {
            self.busy.push(id);
        }
        Some(self.windows.entry(id).or_default())
    }

    fn watch(
        &mut self,
        record: WindowRecord,
        mut texts: &[u8],
        pid: u32,
    ) -> Result<(), MalformedRecord> {
        let Some(window) = self.window(record.window) else {
            return Ok(());
        };
        window.system = record.system;
        if record.system != system::X11 {
            return Ok(());
        }
        if window.x11.is_none() {
            let mut text = || read_text(&mut texts).ok_or(MalformedRecord);
            let server = XServer::named(pid, text()?, text()?);
            match server.and_then(|server| PresentListener::start(server, record.x11_window)) {
                Ok(listener) => window.x11 = Some((listener, PresentMatcher::default())),
                Err(reason) => window.failure = Some(reason),
            }
        }
        if let Some((_, matcher)) = &mut window.x11 {
            matcher.swapchain_created(record.created_ns);
        }
        let others = (self.windows.iter_mut()).filter(|(id, _)| **id != record.window);
        let listening = Vec::from_iter(others.map(|(_, it)| it).filter(|it| it.x11.is_some()));
        if listening.len() >= MAX_LISTENERS {
            let latest_present = |it: &&mut WatchedWindow| it.presents.map(|(_, latest)| latest);
            (listening.into_iter().min_by_key(latest_present)).map(|it| it.x11.take());
        }
        Ok(())
    }

    /// A window's results go on a track with the process, id and name of its presents' track.
    pub(crate) fn name_window(&mut self, window: u64, (pid, id): (u32, u64), name: String) {
        if let Some(window) = self.window(window) {
            window.track = Some((pid, id, name));
        }
    }

    /// Takes each present of a window, in order. `number` is as in its record.
    pub(crate) fn presented(&mut self, window: u64, number: u32, time: Time) {
        let Some(window) = self.window(window) else {
            return;
        };
        window.presents = Some((window.presents.map_or(time, |(first, _)| first), time));
        if let Some((_, matcher)) = &mut window.x11 {
            matcher.presented(number, time);
        }
    }

    /// Writes what has become known. To be called once after each round.
    pub(crate) fn settle(&mut self, writer: &mut Writer) {
        self.write(false, writer);
    }

    pub(crate) fn finish(&mut self, writer: &mut Writer) {
        self.busy = self.windows.keys().copied().collect();
        self.write(true, writer);
    }

    fn write(&mut self, is_last: bool, writer: &mut Writer) {
        let now = now_ns();
        self.busy.retain(|id| {
            let Some(window) = self.windows.get_mut(id) else {
                return false;
            };
            window.hear_x11(if is_last { Time::MAX } else { now });
            let (Some((pid, id, name)), Some((first, latest))) = (&window.track, window.presents)
            else {
                return window.x11.is_some();
            };
            // An earlier recorder may have asked about a present. A time that cannot be true comes
            // from a driver with another clock than it states, and leaves the frame unknown.
            let is_possible = |it: &DisplayResult| {
                let after_present = it.time..now + FURTHEST_AHEAD_NS;
                (first..now).contains(&it.time)
                    && (it.displayed == 0 || after_present.contains(&it.displayed))
            };
            for result in window.results.drain(..).filter(is_possible) {
                let track = writer.track(TrackKind::DisplayResults, *pid, *id, name);
                writer.push(track, result);
                if !std::mem::replace(&mut self.has_results, true) {
                    writer.fact(DISPLAY_TIMES_FACT, result.source.label());
                }
            }
            let has_waited = is_last || latest.saturating_sub(first) > PATIENCE_NS;
            if has_waited && !self.has_results && !self.has_given_reason {
                self.has_given_reason = true;
                let reason = format!("{DISPLAY_TIMES_UNKNOWN}{}", window.why_unknown());
                writer.fact(DISPLAY_TIMES_FACT, &reason);
            }
            window.x11.is_some()
        });
    }
}

impl WatchedWindow {
    fn hear_x11(&mut self, now: Time) {
        let Some((listener, matcher)) = &mut self.x11 else {
            return;
        };
        for event in listener.events() {
            match event {
                ListenerEvent::Listening(since) => matcher.listening_since(since),
                ListenerEvent::Completed(completion) => matcher.completed(completion),
                ListenerEvent::Failed(reason) => self.failure = Some(reason),
            }
        }
        matcher.settle(now, &mut self.results);
    }

    fn why_unknown(&self) -> &str {
        self.failure.as_deref().unwrap_or(match self.system {
            system::X11 => {
                "the driver does not use X11's Present extension, and reports no times itself; \
                 running the game on Wayland or in gamescope gives them"
            }
            system::WAYLAND => "the compositor gives no presentation feedback (wp_presentation)",
            _ => {
                "the window is neither X11's nor Wayland's, and the driver reports no times itself"
            }
        })
    }
}
