//! Tells samples of a thread that only spins from samples of one that works.
//!
//! A thread that spins until another is done looks as busy as the one that it waits for, and its
//! function's name need not say so. Its instructions and registers do.

use orbit_capture::LocationId;
use orbit_symbols::{Access, Arch};
use orbit_unwind::Registers;

/// The encoding of x86's `pause`, which exists for spin loops and takes most of their time.
const PAUSE: [u8; 2] = [0xf3, 0x90];
/// The game's code is read only where this many samples have landed. A spin puts all of its samples
/// on a few instructions, and most other addresses are sampled once.
const SAMPLES_BEFORE_READING: u8 = 2;

#[derive(Clone, Copy)]
enum CodeAtAddress {
    /// Not read yet, with the number of samples so far.
    Unread(u8),
    Pause,
    Other,
}

/// Remembers which sampled addresses are beside a `pause`.
#[derive(Default)]
pub(super) struct SpinDetector {
    /// By location id.
    code: Vec<CodeAtAddress>,
}

impl SpinDetector {
    /// Whether a sample at `location` is of a spin. `previous` holds the registers of the thread's
    /// last sample, and is given this one's.
    pub(super) fn is_spinning(
        &mut self,
        location: LocationId,
        registers: &Registers,
        previous: &mut Option<Registers>,
        game: &Access,
    ) -> bool {
        // Work moves some counter or pointer within a millisecond. A loop that reloads a flag does not.
        let stands_still =
            (previous.replace(registers.clone())).is_some_and(|it| it.equals_except_pc(registers));
        stands_still || self.is_beside_pause(location, registers, game)
    }

    fn is_beside_pause(
        &mut self,
        location: LocationId,
        registers: &Registers,
        game: &Access,
    ) -> bool {
        if self.code.len() <= location.index() {
            self.code
                .resize(location.index() + 1, CodeAtAddress::Unread(0));
        }
        let code = &mut self.code[location.index()];
        *code = match *code {
            CodeAtAddress::Unread(samples) if samples + 1 < SAMPLES_BEFORE_READING => {
                CodeAtAddress::Unread(samples + 1)
            }
            CodeAtAddress::Unread(_) if registers.arch() != Arch::Arm64 => {
                // The interrupt arrives either just before the instruction or just after it.
                let mut bytes = [0; 4];
                game.read_memory(registers.pc().wrapping_sub(2), &mut bytes);
                match bytes.starts_with(&PAUSE) || bytes.ends_with(&PAUSE) {
                    true => CodeAtAddress::Pause,
                    false => CodeAtAddress::Other,
                }
            }
            known => known,
        };
        matches!(code, CodeAtAddress::Pause)
    }
}
