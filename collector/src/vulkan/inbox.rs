//! Joins parts into messages, and puts each queue's messages back in order.

use orbit_shared_mem::MalformedRecord;
use orbit_shared_mem::vulkan::{MAX_MESSAGE, MessagePart};
use rustc_hash::FxHashMap;

/// The most that is held at once. A real game stays far below it.
const MAX_BYTES: usize = 256 << 20;
/// What a message costs besides its bytes.
const OVERHEAD: usize = 64;

pub(super) struct WorkMessage {
    pub(super) queue: u32,
    pub(super) sequence: u32,
    pub(super) bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct MessageAssembler {
    /// By thread: one thread sends all parts of a message, one after another.
    partial: FxHashMap<u32, WorkMessage>,
    whole: Vec<WorkMessage>,
    /// For each queue, the sequence number of the latest message that had arrived by the previous
    /// round. Messages with lower numbers were written before it, so this round has read them all,
    /// whichever thread's lane they were in.
    settled: FxHashMap<u32, u32>,
    bytes: usize,
}

impl MessageAssembler {
    pub(super) fn add(
        &mut self,
        tid: u32,
        part: MessagePart,
        piece: &[u8],
    ) -> Result<(), MalformedRecord> {
        let MessagePart {
            queue, sequence, ..
        } = part;
        let earlier = self.take_partial(tid);
        let mut message = earlier.filter(|_| part.offset > 0).unwrap_or(WorkMessage {
            queue,
            sequence,
            bytes: Vec::new(),
        });
        let len = message.bytes.len() + piece.len();
        let continues = (message.queue, message.sequence) == (queue, sequence)
            && message.bytes.len() == part.offset as usize;
        if !continues || len > MAX_MESSAGE.min(part.message_len as usize) || self.bytes > MAX_BYTES
        {
            return Err(MalformedRecord);
        }
        message.bytes.extend_from_slice(piece);
        self.bytes += len + OVERHEAD;
        if len == part.message_len as usize {
            self.whole.push(message);
        } else {
            self.partial.insert(tid, message);
        }
        Ok(())
    }

    pub(super) fn forget(&mut self, tid: u32) {
        self.take_partial(tid);
    }

    fn take_partial(&mut self, tid: u32) -> Option<WorkMessage> {
        let message = self.partial.remove(&tid)?;
        self.bytes -= message.bytes.len() + OVERHEAD;
        Some(message)
    }

    /// To be called once after each round.
    pub(super) fn take_settled(&mut self) -> Vec<WorkMessage> {
        self.whole
            .sort_by_key(|message| (message.queue, message.sequence));
        let is_settled = |message: &mut WorkMessage| {
            self.settled
                .get(&message.queue)
                .is_some_and(|&until| message.sequence <= until)
        };
        let settled: Vec<_> = self.whole.extract_if(.., is_settled).collect();
        self.bytes -= settled
            .iter()
            .map(|it| it.bytes.len() + OVERHEAD)
            .sum::<usize>();
        self.settled.clear();
        self.settled
            .extend(self.whole.iter().map(|it| (it.queue, it.sequence)));
        settled
    }
}
