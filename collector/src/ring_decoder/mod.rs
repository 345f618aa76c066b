//! The interface between `rings`, which reads the games' records, and the modules that know what
//! those mean: `vulkan`, `scopes` and `hooks`.

mod clock;

use orbit_capture::{Time, Writer};
use orbit_shared_mem::{MalformedRecord, RingRecord};

pub(crate) use self::clock::CycleClock;
use crate::calls::{CallNester, GameThread};
use crate::pace::FramePace;

/// Turns the records of one ring into events of the capture. It runs while the capture's writer is
/// locked, so it must write through [`DecoderOutput::writer`]: locking the context's would deadlock.
pub(crate) trait RingDecoder: Send {
    /// Records are in order only within a thread. An error is counted as a loss.
    fn record(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord>;

    /// Records of the thread are missing here. The loss has been reported.
    fn lost(&mut self, _thread: GameThread, _out: &mut DecoderOutput) {}

    /// Called after each round, in which every lane of the ring has been read once.
    fn flush(&mut self, _out: &mut DecoderOutput) {}

    /// The game is gone, or the recording is over.
    fn finish(&mut self, _out: &mut DecoderOutput) {}
}

pub(crate) struct DecoderOutput<'a> {
    pub writer: &'a mut Writer,
    pub calls: &'a mut CallNester,
    /// When a round is over, every record that was finished before this time has been decoded.
    pub watermark: Time,
    /// None if the ring's ticks are nanoseconds.
    pub clock: Option<&'a CycleClock>,
    /// To be told of each present. `None` in tests.
    pub pace: Option<&'a FramePace>,
}

impl<'a> DecoderOutput<'a> {
    /// For a decoder's tests and for fuzzing, where ticks are nanoseconds.
    pub(crate) fn new(writer: &'a mut Writer, calls: &'a mut CallNester) -> Self {
        Self {
            writer,
            calls,
            watermark: orbit_shared_mem::now_ns(),
            clock: None,
            pace: None,
        }
    }

    /// Reports a present to `window` that returned at `time`, so that the next can be awaited.
    pub(crate) fn presented(&self, GameThread { pid, tid }: GameThread, window: u64, time: Time) {
        if let Some(pace) = self.pace {
            pace.presented(orbit_process::ThreadDir { pid, tid }, window, time);
        }
    }

    #[inline]
    pub(crate) fn ns_from_ticks(&self, ticks: u64) -> Time {
        self.clock
            .map_or(ticks, |clock| clock.ns_from_cycles(ticks))
    }
}
