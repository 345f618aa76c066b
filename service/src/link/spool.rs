//! A program's output on its way to somebody who may be slow.

use std::collections::VecDeque;

const MOST_BYTES: usize = 32 << 20;

/// What does not fit is left out, and a line says so in its place.
#[derive(Default)]
pub struct Spool {
    bytes: VecDeque<u8>,
    left_out: u64,
}

impl Spool {
    pub fn push(&mut self, bytes: &[u8]) {
        // Once it is full, it leaves one gap instead of many.
        match self.left_out == 0 && self.bytes.len() + bytes.len() <= MOST_BYTES {
            true => self.bytes.extend(bytes),
            false => self.left_out += bytes.len() as u64,
        }
    }

    /// At least as many bytes as there are to take.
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
        // It has that many.
        let _ = std::io::Read::read_exact(&mut self.bytes, &mut taken);
        taken
    }
}
