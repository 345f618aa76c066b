//! The positions through which one writer and one reader share a lane. All of the ring's memory
//! ordering for records is here, generic over the atomic so that `loom` can check it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u64 {
        AtomicU64::load(self, order)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        AtomicU64::store(self, value, order);
    }
}

/// Byte positions in a lane, which only grow. Each side also keeps a private copy of its own
/// position, and checks the other side's before using it, since the shared memory may have been
/// written over.
#[repr(C)]
pub(crate) struct Cursors<W> {
    /// The writer has finished everything before this.
    head: W,
    /// The writer found the lane empty and jumped to here, the start of a lap.
    floor: W,
    _writer_cache_line: [u64; 6],
    /// The reader has copied everything before this.
    tail: W,
    _reader_cache_line: [u64; 7],
}

impl<W: Word> Cursors<W> {
    #[inline(always)]
    pub(crate) fn publish(&self, head: u64) {
        self.head.store(head, Ordering::Release);
    }

    /// How many bytes from `head` on the writer may fill.
    pub(crate) fn room(&self, head: u64, floor: u64, capacity: u64) -> u64 {
        let tail = self.tail.load(Ordering::Acquire).max(floor);
        head.checked_sub(tail)
            .map_or(0, |used| capacity.saturating_sub(used))
    }

    /// Skips to `floor`, which is allowed only while the lane is empty. The next
    /// [`publish`](Self::publish) makes it known.
    pub(crate) fn jump(&self, floor: u64) {
        self.floor.store(floor, Ordering::Relaxed);
    }

    /// The bytes that the reader has yet to copy. If the cursors are impossible, the error is the
    /// position from which to carry on.
    pub(crate) fn unread(&self, tail: u64, capacity: u64) -> Result<Range<u64>, u64> {
        let head = self.head.load(Ordering::Acquire);
        let floor = self.floor.load(Ordering::Relaxed);
        let start = if floor <= head { floor.max(tail) } else { tail };
        match head.checked_sub(start) {
            Some(used) if used <= capacity && (head | start).is_multiple_of(8) => Ok(start..head),
            _ => Err(head),
        }
    }

    pub(crate) fn head(&self) -> u64 {
        self.head.load(Ordering::Acquire)
    }

    pub(crate) fn release(&self, tail: u64) {
        self.tail.store(tail, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU64;

    use super::*;

    impl Word for AtomicU64 {
        fn load(&self, order: Ordering) -> u64 {
            AtomicU64::load(self, order)
        }

        fn store(&self, value: u64, order: Ordering) {
            AtomicU64::store(self, value, order);
        }
    }

    const CAPACITY: u64 = 16;

    /// A lane of two one-word records. Loom fails the test if a slot is read and written unordered.
    struct Model {
        cursors: Cursors<AtomicU64>,
        slots: [UnsafeCell<u64>; 2],
    }

    // SAFETY: the cursors order every access to the slots, which is what loom verifies.
    unsafe impl Sync for Model {}

    impl Model {
        fn new() -> Self {
            let cursors = Cursors {
                head: AtomicU64::new(0),
                floor: AtomicU64::new(0),
                _writer_cache_line: [0; 6],
                tail: AtomicU64::new(0),
                _reader_cache_line: [0; 7],
            };
            Self {
                cursors,
                slots: [UnsafeCell::new(0), UnsafeCell::new(0)],
            }
        }

        fn slot(&self, position: u64) -> &UnsafeCell<u64> {
            &self.slots[(position % CAPACITY / 8) as usize]
        }

        fn write_all(&self, may_jump: bool) -> Vec<u64> {
            let (mut head, mut floor, mut written) = (0_u64, 0, Vec::new());
            for value in 1..=4 {
                let room = self.cursors.room(head, floor, CAPACITY);
                if may_jump && room == CAPACITY && head % CAPACITY != 0 {
                    head = head.next_multiple_of(CAPACITY);
                    floor = head;
                    self.cursors.jump(floor);
                }
                if room > 0 {
                    // SAFETY: loom checks that nobody else is using the slot.
                    self.slot(head).with_mut(|slot| unsafe { *slot = value });
                    head += 8;
                    self.cursors.publish(head);
                    written.push(value);
                }
            }
            written
        }

        fn drain(&self, tail: &mut u64, read: &mut Vec<u64>) {
            let unread = self
                .cursors
                .unread(*tail, CAPACITY)
                .expect("the cursors make sense");
            for position in unread.clone().step_by(8) {
                // SAFETY: loom checks that nobody is writing to the slot.
                read.push(self.slot(position).with(|slot| unsafe { *slot }));
            }
            *tail = unread.end;
            self.cursors.release(*tail);
        }
    }

    #[test]
    fn every_interleaving_reads_exactly_what_was_written() {
        for may_jump in [false, true] {
            loom::model(move || {
                let lane = Arc::new(Model::new());
                let shared = Arc::clone(&lane);
                let writer = loom::thread::spawn(move || shared.write_all(may_jump));
                let (mut tail, mut read) = (0, Vec::new());
                lane.drain(&mut tail, &mut read);
                lane.drain(&mut tail, &mut read);
                let written = writer.join().unwrap();
                lane.drain(&mut tail, &mut read);
                assert_eq!(read, written);
            });
        }
    }
}
