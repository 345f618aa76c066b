//! Listens, as a second client of the game's X server, for the completion of a window's presents.
//!
//! The game names the server, and is not trusted. So only a local display's socket is used, inside the
//! game's root and with its user's rights, and everything that can block has a thread of its own.

use std::ffi::OsStr;
use std::io::{IoSlice, Read};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use crossbeam_channel::{Receiver, Sender};
use orbit_capture::Time;
use orbit_shared_mem::now_ns;
use orbit_symbols::Access;
use parking_lot::Mutex;
use x11rb::connection::{Connection, RequestConnection};
use x11rb::protocol::randr::{ConnectionExt as _, ModeFlag};
use x11rb::protocol::xproto::{ConnectionExt as _, GE_GENERIC_EVENT};
use x11rb::rust_connection::{DefaultStream, RustConnection};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::authority::{COOKIE_NAME, cookie};
use super::matching::Completion;

/// Far more than arrive between two rounds of the collector.
const MOST_QUEUED: usize = 1 << 14;
const LARGEST_AUTHORITY: u64 = 1 << 20;
/// A window may move to another monitor, so its refresh period is read again this often.
const REFRESH_VALID_NS: u64 = 2_000_000_000;

// The little that is needed of the Present extension. x11rb's own module would bring three others.
const SELECT_INPUT: u8 = 3;
const COMPLETE_NOTIFY: u16 = 1;
const COMPLETE_NOTIFY_MASK: u32 = 2;
const KIND_PIXMAP: u8 = 0;
const MODE_SKIP: u8 = 2;

#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct SelectInput {
    extension: u8,
    request: u8,
    words: u16,
    event_id: u32,
    window: u32,
    mask: u32,
}

#[derive(FromBytes)]
#[repr(C)]
struct CompleteNotify {
    response: u8,
    extension: u8,
    _sequence_and_length: [u8; 6],
    event: u16,
    kind: u8,
    mode: u8,
    _event_id_and_window: [u32; 2],
    serial: u32,
    microseconds: u64,
    refresh_count: u64,
}

type Failure = Box<dyn std::error::Error>;

pub(super) struct XServer {
    access: Access,
    display: u16,
    authority: PathBuf,
}

impl XServer {
    /// The server that a process knows by this `DISPLAY`. The error is a reason for the user.
    pub(super) fn named(pid: u32, display: &[u8], authority: &[u8]) -> Result<Self, String> {
        let name = String::from_utf8_lossy(display);
        let local = (name.strip_prefix(':')).or(name.strip_prefix("unix:"));
        let display = local.and_then(|it| it.split('.').next()?.parse().ok());
        Ok(Self {
            display: display.ok_or("the game's DISPLAY names no X server on this machine")?,
            access: Access::of_process(pid).map_err(unreachable_because)?,
            authority: OsStr::from_bytes(authority).into(),
        })
    }

    fn connect(&self, socket: UnixStream) -> Result<RustConnection, Failure> {
        let mut file = Vec::new();
        // A server may well admit the user without a cookie.
        if let Ok(opened) = self.access.open(&self.authority) {
            opened.take(LARGEST_AUTHORITY).read_to_end(&mut file)?;
        }
        let machine = rustix::system::uname();
        let cookie = cookie(&file, machine.nodename().to_bytes(), self.display);
        let (name, data) = cookie.map(|it| (COOKIE_NAME, it)).unwrap_or_default();
        let (stream, _) = DefaultStream::from_unix_stream(socket)?;
        let connection =
            RustConnection::connect_to_stream_with_auth_info(stream, 0, name.into(), data.into());
        Ok(connection?)
    }
}

fn unreachable_because(error: impl std::fmt::Display) -> String {
    format!("the recorder cannot listen to the game's X server ({error})")
}

pub(super) enum ListenerEvent {
    /// No completion from this time on is missed.
    Listening(Time),
    Completed(Completion),
    /// With a reason for the user.
    Failed(String),
}

/// Dropping it ends its thread, without waiting for that.
pub(super) struct PresentListener {
    events: Receiver<ListenerEvent>,
    _socket: Arc<Mutex<Option<ShutDownOnDrop>>>,
}

/// Wakes the thread that reads the same socket.
struct ShutDownOnDrop(UnixStream);

impl Drop for ShutDownOnDrop {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl PresentListener {
    pub(super) fn start(server: XServer, window: u32) -> Result<Self, String> {
        let (sender, events) = crossbeam_channel::bounded(MOST_QUEUED);
        let socket = Arc::default();
        let slot = Arc::downgrade(&socket);
        let run = move || {
            if let Err(error) = listen(&server, window, &slot, &sender) {
                let _ = sender.send(ListenerEvent::Failed(unreachable_because(error)));
            }
        };
        let thread = std::thread::Builder::new().name("orbit-x11".into());
        thread.spawn(run).map_err(unreachable_because)?;
        Ok(Self {
            events,
            _socket: socket,
        })
    }

    /// What has arrived since the last call.
    pub(super) fn events(&self) -> impl Iterator<Item = ListenerEvent> {
        self.events.try_iter().take(MOST_QUEUED)
    }
}

fn listen(
    server: &XServer,
    window: u32,
    slot: &Weak<Mutex<Option<ShutDownOnDrop>>>,
    events: &Sender<ListenerEvent>,
) -> Result<(), Failure> {
    let path = format!("/tmp/.X11-unix/X{}", server.display);
    let socket = server.access.connect(Path::new(&path))?;
    *slot.upgrade().ok_or("stopped")?.lock() = Some(ShutDownOnDrop(socket.try_clone()?));
    let connection = server.connect(socket)?;

    let present = connection.extension_information("Present")?;
    let extension = present.ok_or("it has no Present extension")?.major_opcode;
    let select = SelectInput {
        extension,
        request: SELECT_INPUT,
        words: (size_of::<SelectInput>() / 4) as u16,
        event_id: connection.generate_id()?,
        window,
        mask: COMPLETE_NOTIFY_MASK,
    };
    let request = [IoSlice::new(select.as_bytes())];
    (connection.send_request_without_reply(&request, Vec::new())?).check()?;
    events.send(ListenerEvent::Listening(now_ns()))?;

    // Xwayland counts the pictures that it has passed on, not the display's refreshes.
    let counts_refreshes = connection.extension_information("XWAYLAND")?.is_none();
    let (mut refresh, mut refresh_read) = (None, 0);
    // The end of the connection, as when the server exits with the game, is no failure.
    while let Ok(bytes) = connection.wait_for_raw_event() {
        let Ok((event, _)) = CompleteNotify::read_from_prefix(&bytes) else {
            continue;
        };
        let identity = (event.response, event.extension, event.event, event.kind);
        if identity != (GE_GENERIC_EVENT, extension, COMPLETE_NOTIFY, KIND_PIXMAP) {
            continue;
        }
        let received = now_ns();
        if received - refresh_read > REFRESH_VALID_NS {
            (refresh, refresh_read) = (refresh_period(&connection, window), received);
        }
        let time = event.microseconds.saturating_mul(1000);
        events.send(ListenerEvent::Completed(Completion {
            serial: event.serial,
            displayed: (event.mode != MODE_SKIP).then_some(time),
            received,
            refresh,
            refresh_count: counts_refreshes.then_some(event.refresh_count),
        }))?;
    }
    Ok(())
}

/// Of the monitor that has the middle of the window. These requests make the server probe nothing.
fn refresh_period(connection: &RustConnection, window: u32) -> Option<u64> {
    let shape = connection.get_geometry(window).ok()?.reply().ok()?;
    let [x, y] = [shape.width, shape.height].map(|size| (size / 2) as i16);
    let middle = connection.translate_coordinates(window, shape.root, x, y);
    let middle = middle.ok()?.reply().ok()?;
    let screen = connection.randr_get_screen_resources_current(shape.root);
    let screen = screen.ok()?.reply().ok()?;
    let mut monitors = screen.crtcs.iter().filter_map(|&crtc| {
        let asked = connection.randr_get_crtc_info(crtc, screen.config_timestamp);
        asked.ok()?.reply().ok()
    });
    let holds = |point: i16, start: i16, size: u16| {
        (0..i32::from(size)).contains(&(i32::from(point) - i32::from(start)))
    };
    let monitor = monitors
        .find(|it| holds(middle.dst_x, it.x, it.width) && holds(middle.dst_y, it.y, it.height))?;
    let mode = screen.modes.iter().find(|mode| mode.id == monitor.mode)?;
    let is_plain = !(mode.mode_flags).intersects(ModeFlag::INTERLACE | ModeFlag::DOUBLE_SCAN);
    let dots = u64::from(mode.htotal) * u64::from(mode.vtotal);
    let period = (dots * 1_000_000_000).checked_div(mode.dot_clock.into());
    period.filter(|&period| is_plain && period > 0)
}
