//! Turns the ring's records of user-space hooks into calls.

use std::ops::Range;
use std::sync::Arc;

use orbit_capture::{Loss, LossSource, Time};
use orbit_process::ProcessDir;
use orbit_shared_mem::hooks::{self as protocol, tag};
use orbit_shared_mem::{Malformed, Record};
use rustc_hash::FxHashMap;

use crate::Context;
use crate::calls::Ending;
use crate::calls::Thread;
use crate::hook_state::Shared;
use crate::hooks::heat::{self, Timed};
use crate::hooks::nesting::{Open, Stacks};
use crate::ring_decoder::{Decoder, Output};

/// The decoder of one process's hook records.
pub(crate) fn decoder(context: &Context, pid: u32) -> Box<dyn Decoder> {
    if let Some(parent) = ProcessDir::new(pid).parent() {
        context.hooks.inherit(pid, parent);
    }
    Box::new(HookDecoder {
        shared: context.hooks.clone(),
        pid,
        own_code: context.hooks.own_code(pid),
        functions: FxHashMap::default(),
        stacks: Stacks::new(),
        without_stub: 0,
        too_deep: 0,
        reported_until: 0,
    })
}

struct HookDecoder {
    shared: Arc<Shared>,
    pid: u32,
    own_code: Vec<Range<u64>>,
    functions: FxHashMap<u32, Timed>,
    stacks: Stacks<()>,
    without_stub: u64,
    too_deep: u64,
    reported_until: Time,
}

impl HookDecoder {
    fn enter(
        &mut self,
        thread: Thread,
        record: Record<'_>,
        out: &mut Output,
    ) -> Result<(), Malformed> {
        let ([ticks, slot, caller], _) = record.parse::<[u64; 3]>()?;
        let tag = record.tag & !tag::IN_LIBC;
        if !self.functions.contains_key(&tag) {
            // The tag is from a hook that a killed recorder left behind, and which we are about to
            // remove.
            let Some(hooked) = self.shared.function(tag) else {
                return Ok(());
            };
            self.functions
                .insert(tag, Timed::new(hooked, &heat::USER_SPACE, out.writer));
        }
        let time = out.ns_from_ticks(ticks);
        let is_tail = record.kind == protocol::TAIL_ENTER;
        // After a tail call, the return address is one of our stubs whoever made the call.
        let is_ours = !is_tail && self.own_code.iter().any(|code| code.contains(&caller));
        if let Some(function) = self.functions.get_mut(&tag)
            && !is_ours
            && function.admit(time)
        {
            let kept = self.stacks.of(thread).enter(
                Open { slot, data: () },
                is_tail,
                function.name,
                time,
                out.calls,
            );
            self.too_deep += u64::from(!kept);
        }
        Ok(())
    }
}

impl Decoder for HookDecoder {
    fn record(
        &mut self,
        thread: Thread,
        record: Record<'_>,
        out: &mut Output,
    ) -> Result<(), Malformed> {
        match record.kind {
            protocol::ENTER | protocol::TAIL_ENTER => self.enter(thread, record, out)?,
            protocol::RETURN => {
                let ([ticks, slot], _) = record.parse::<[u64; 2]>()?;
                self.stacks.of(thread).leave(
                    slot,
                    Ending::Returned(None),
                    out.ns_from_ticks(ticks),
                    out.calls,
                );
            }
            protocol::LANDING => {
                let ([ticks, from, to], _) = record.parse::<[u64; 3]>()?;
                self.stacks
                    .of(thread)
                    .land(from, to, out.ns_from_ticks(ticks), out.calls);
            }
            protocol::UNTIMED => self.without_stub += 1,
            _ => return Err(Malformed),
        }
        Ok(())
    }

    /// If a call's entry record is dropped, the game does not swap its return address, so no return
    /// is recorded either. Only calls that were already open can lose their returns.
    fn lost(&mut self, thread: Thread, _: &mut Output) {
        self.stacks.of(thread).doubt();
        self.functions.values_mut().for_each(Timed::note_loss);
    }

    fn flush(&mut self, out: &mut Output) {
        self.own_code = self.shared.own_code(self.pid);
        self.functions
            .values_mut()
            .for_each(|function| function.report(false, out.writer));
        let start = std::mem::replace(&mut self.reported_until, out.watermark);
        for (count, cause) in [
            (
                &mut self.without_stub,
                "hooked functions were called from too many places",
            ),
            (&mut self.too_deep, crate::hooks::TOO_DEEP),
        ] {
            if *count > 0 {
                let (count, end) = (std::mem::take(count), out.watermark);
                let start = if start == 0 { end } else { start };
                out.writer.loss(Loss {
                    source: LossSource::Hooks,
                    cause: cause.into(),
                    count,
                    start,
                    end,
                    ..Loss::default()
                });
            }
        }
    }

    fn finish(&mut self, out: &mut Output) {
        self.functions
            .values_mut()
            .for_each(|function| function.report(true, out.writer));
    }
}
