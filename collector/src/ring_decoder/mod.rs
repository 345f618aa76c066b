//! The interface between `rings`, which reads the games' records, and the modules that know what
//! those mean: `vulkan`, `scopes` and `hooks`.

mod clock;

use orbit_capture::{Time, Writer};
use orbit_shared_mem::{Malformed, Record};

pub(crate) use self::clock::CycleClock;
use crate::calls::{Calls, Thread};

/// Turns the records of one ring into events of the capture. It runs while the capture's writer is
/// locked, so it must write through [`Output::writer`]: locking the context's would deadlock.
pub(crate) trait Decoder: Send {
    /// Records are in order only within a thread. An error is counted as a loss.
    fn record(
        &mut self,
        thread: Thread,
        record: Record<'_>,
        out: &mut Output,
    ) -> Result<(), Malformed>;

    /// Records of the thread are missing here. The loss has been reported.
    fn lost(&mut self, _thread: Thread, _out: &mut Output) {}

    /// Called after each round, in which every lane of the ring has been read once.
    fn flush(&mut self, _out: &mut Output) {}

    /// The game is gone, or the recording is over.
    fn finish(&mut self, _out: &mut Output) {}
}

pub(crate) struct Output<'a> {
    pub writer: &'a mut Writer,
    pub calls: &'a mut Calls,
    /// When a round is over, every record that was finished before this time has been decoded.
    pub watermark: Time,
    /// None if the ring's ticks are nanoseconds.
    pub clock: Option<&'a CycleClock>,
}

impl<'a> Output<'a> {
    /// For a decoder's tests and for fuzzing, where ticks are nanoseconds.
    pub(crate) fn new(writer: &'a mut Writer, calls: &'a mut Calls) -> Self {
        Self {
            writer,
            calls,
            watermark: orbit_shared_mem::now_ns(),
            clock: None,
        }
    }

    #[inline]
    pub(crate) fn ns_from_ticks(&self, ticks: u64) -> Time {
        self.clock
            .map_or(ticks, |clock| clock.ns_from_cycles(ticks))
    }
}
