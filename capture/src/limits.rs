//! What a capture can hold. Writers keep within these limits, and readers refuse beyond them.

/// Longer names are cut, as is any other text.
pub const NAME_BYTES: usize = 16 << 10;
/// Once names take this much memory, new ones are replaced by a placeholder.
pub const ALL_NAME_BYTES: usize = 256 << 20;
/// Past that, the names of frame tracks, and of the calls that define frames, still have this much.
pub const FRAME_NAME_BYTES: usize = 1 << 20;
/// Once there are this many tracks, further ones are refused and their events are counted as lost.
/// Only tracks of frames can use all of them.
pub const TRACKS: usize = 200_000;
/// The limit for GPU queues, cores, counters, and the main thread of a process.
pub const TRACKS_BESIDES_FRAMES: usize = TRACKS - 5_000;
/// The limit for other threads. A loader that starts 100,000 short threads reaches it, and must
/// leave room for the game that follows.
pub const TRACKS_OF_WORKER_THREADS: usize = TRACKS - 20_000;
/// Spans nested deeper are stored at this depth.
pub const DEPTH: u16 = 1023;
/// Deeper stacks lose their outermost frames.
pub const STACK_FRAMES: usize = 4096;
/// Further names of calls and markers that define frames are left out.
pub const FRAME_TRACKS: usize = 256;
/// Further notices are dropped.
pub const NOTICES: usize = 1000;
/// The most events in one chunk.
pub const CHUNK_EVENTS: usize = 1 << 18;
/// The most bytes in one chunk, before or after compression.
pub const CHUNK_BYTES: usize = 64 << 20;
/// The most events that wait in a recorder's memory to be written.
pub const PENDING_EVENTS: usize = 16 << 20;
/// Past that, this many presents still have room: over an hour's worth at 240 FPS.
pub const PENDING_PRESENTS: usize = 1 << 20;
/// The most nodes of stacks that a recorder remembers. Then it forgets them, and defines again
/// those that recur.
pub const REMEMBERED_STACKS: usize = 450_000;

/// As much of a text as a capture keeps.
pub fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(NAME_BYTES)]
}
