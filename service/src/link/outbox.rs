//! The writing half of a connection: a queue and a thread, so that a slow link holds nobody up.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use orbit_user::{Result, spawn};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::frames::LinkFrameKind;
use super::socket::{SILENCE, Socket};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// [`LinkOutbox::wait_for_room`] returns once at most this many bytes are queued.
const ROOM: usize = 1 << 20;

#[derive(Default)]
struct SendQueue {
    /// Each frame with the time at which it was queued. While a frame is being written, its emptied
    /// entry stays in front, so that its age still counts.
    frames: VecDeque<(Instant, Vec<u8>)>,
    bytes: usize,
    is_closed: bool,
}

#[derive(Default)]
struct SharedSendQueue {
    queue: Mutex<SendQueue>,
    changed: Condvar,
}

impl SharedSendQueue {
    fn close(&self) {
        *self.queue.lock() = SendQueue {
            is_closed: true,
            ..SendQueue::default()
        };
        self.changed.notify_all();
    }

    fn write_until_closed(&self, mut socket: &Socket) -> io::Result<()> {
        loop {
            let is_idle = |queue: &mut SendQueue| queue.frames.is_empty() && !queue.is_closed;
            let mut queue = self.queue.lock();
            self.changed.wait_while_for(&mut queue, is_idle, HEARTBEAT);
            if queue.is_closed {
                return Ok(());
            }
            let next = queue
                .frames
                .front_mut()
                .map(|(_, frame)| std::mem::take(frame));
            drop(queue);
            let Some(frame) = next else {
                socket.write_all(&LinkFrameKind::Heartbeat.frame(&[]))?;
                continue;
            };
            socket.write_all(&frame)?;
            let mut queue = self.queue.lock();
            queue.frames.pop_front();
            queue.bytes = queue.bytes.saturating_sub(frame.len());
            self.changed.notify_all();
        }
    }
}

/// Dropping it cuts the connection. What is sent after the link has failed goes nowhere; the reading
/// half reports that failure.
pub struct LinkOutbox {
    shared: Arc<SharedSendQueue>,
    socket: Socket,
}

impl LinkOutbox {
    pub(crate) fn new(socket: &Socket) -> Result<Self> {
        let shared = Arc::new(SharedSendQueue::default());
        let (ours, stream) = (shared.clone(), socket.clone());
        spawn("orbit send", move || {
            if ours.write_until_closed(&stream).is_err() && !ours.queue.lock().is_closed {
                ours.close();
                stream.cut();
            }
        })?;
        let socket = socket.clone();
        Ok(Self { shared, socket })
    }

    pub fn send(&self, message: &impl Serialize) {
        let json = serde_json::to_vec(message).expect("messages are plain data");
        self.send_bytes(LinkFrameKind::Message, &json);
    }

    pub fn send_bytes(&self, kind: LinkFrameKind, body: &[u8]) {
        let frame = kind.frame(body);
        let mut queue = self.shared.queue.lock();
        if !queue.is_closed {
            queue.bytes += frame.len();
            queue.frames.push_back((Instant::now(), frame));
            self.shared.changed.notify_all();
        }
    }

    /// How long the oldest unsent frame has waited, and the size of them all.
    pub fn backlog(&self) -> (Duration, usize) {
        let queue = self.shared.queue.lock();
        let age = queue.frames.front().map(|(queued, _)| queued.elapsed());
        (age.unwrap_or_default(), queue.bytes)
    }

    /// Waits until little is queued. False if the link has failed.
    pub fn wait_for_room(&self) -> bool {
        self.wait_for_at_most(ROOM)
    }

    /// Waits until all that is queued has been sent, or the link has failed.
    pub fn flush(&self) {
        self.wait_for_at_most(0);
    }

    fn wait_for_at_most(&self, bytes: usize) -> bool {
        let mut queue = self.shared.queue.lock();
        (self.shared.changed).wait_while(&mut queue, |queue| queue.bytes > bytes);
        !queue.is_closed
    }

    /// Sends what is queued, and then the end of the stream.
    pub fn finish(&self) {
        self.flush();
        self.shared.close();
        self.socket.end_writing();
    }

    /// Ends the connection at once.
    pub fn cut(&self) {
        self.shared.close();
        self.socket.cut();
    }

    /// Like [`Self::finish`], and then waits for the peer to hang up. It is for a connection whose
    /// inbox nobody reads any more: see [`Socket::linger`].
    pub fn finish_and_linger(&self) {
        self.finish();
        self.socket.linger(SILENCE);
    }
}

impl Drop for LinkOutbox {
    fn drop(&mut self) {
        self.cut();
    }
}

/// Sends what is written to it as `File` frames, and waits whenever the link is behind.
pub(crate) struct FileFrames<'a>(pub(crate) &'a LinkOutbox);

impl Write for FileFrames<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_bytes(LinkFrameKind::File, bytes);
        let is_alive = self.0.wait_for_room();
        is_alive
            .then_some(bytes.len())
            .ok_or(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
