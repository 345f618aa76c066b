//! Buffers a launched program's output, so that the program never waits for a slow reader.

use std::collections::VecDeque;

const MOST_BYTES: usize = 32 << 20;

/// What does not fit is left out, and a line says so in its place.
#[derive(Default)]
pub struct OutputSpool {
    bytes: VecDeque<u8>,
    left_out: u64,
}

impl OutputSpool {
    pub fn push(&mut self, bytes: &[u8]) {
        // After an overflow, everything is left out until the buffer has drained, which makes one
        // gap instead of many.
        match self.left_out == 0 && self.bytes.len() + bytes.len() <= MOST_BYTES {
            true => self.bytes.extend(bytes),
            false => self.left_out += bytes.len() as u64,
        }
    }

    /// An upper bound on the bytes that are left to take, including the line about a gap.
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() + if self.left_out > 0 { 100 } else { 0 }
    }

    pub fn take(&mut self, most: usize) -> Vec<u8> {
        if self.left_out > 0 && self.bytes.len() <= most.max(MOST_BYTES / 2) {
            let count = std::mem::take(&mut self.left_out);
            self.bytes.extend(
                format!("\n[orbit: {count} bytes are left out here; they came too fast]\n").bytes(),
            );
        }
        let mut taken = vec![0; most.min(self.bytes.len())];
        // This cannot fail, since `taken` is no longer than the buffer.
        let _ = std::io::Read::read_exact(&mut self.bytes, &mut taken);
        taken
    }
}
