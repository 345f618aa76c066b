//! Turns the ring's records of user-space hooks into calls.

use std::ops::Range;
use std::sync::Arc;

use orbit_capture::{Loss, LossSource, Time};
use orbit_process::ProcessDir;
use orbit_shared_mem::hooks::{self as protocol, tag};
use orbit_shared_mem::{MalformedRecord, RingRecord};
use rustc_hash::FxHashMap;

use crate::Context;
use crate::calls::CallEnd;
use crate::calls::GameThread;
use crate::hook_state::HookState;
use crate::hooks::heat::{self, CallRateMeter};
use crate::hooks::nesting::{HookStacks, OpenHookCall};
use crate::ring_decoder::{DecoderOutput, RingDecoder};

/// The decoder of one process's hook records.
pub(crate) fn decoder(context: &Context, pid: u32) -> Box<dyn RingDecoder> {
    if let Some(parent) = ProcessDir::new(pid).parent() {
        context.hooks.inherit(pid, parent);
    }
    Box::new(HookDecoder {
        shared: context.hooks.clone(),
        pid,
        own_code: context.hooks.own_code(pid),
        functions: FxHashMap::default(),
        stacks: HookStacks::new(),
        without_stub: 0,
        too_deep: 0,
        reported_until: 0,
    })
}

struct HookDecoder {
    shared: Arc<HookState>,
    pid: u32,
    own_code: Vec<Range<u64>>,
    functions: FxHashMap<u32, CallRateMeter>,
    stacks: HookStacks<()>,
    without_stub: u64,
    too_deep: u64,
    reported_until: Time,
}

impl HookDecoder {
    fn enter(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        let ([ticks, slot, caller], _) = record.parse::<[u64; 3]>()?;
        let tag = record.tag & !tag::IN_LIBC;
        if !self.functions.contains_key(&tag) {
            // The tag is from a hook that a killed recorder left behind, and which we are about to
            // remove.
            let Some(hooked) = self.shared.function(tag) else {
                return Ok(());
            };
            self.functions.insert(
                tag,
                CallRateMeter::new(hooked, &heat::USER_SPACE, out.writer),
            );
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
                OpenHookCall { slot, data: () },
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

impl RingDecoder for HookDecoder {
    fn record(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        match record.kind {
            protocol::ENTER | protocol::TAIL_ENTER => self.enter(thread, record, out)?,
            protocol::RETURN => {
                let ([ticks, slot], _) = record.parse::<[u64; 2]>()?;
                self.stacks.of(thread).leave(
                    slot,
                    CallEnd::Returned(None),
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
            _ => return Err(MalformedRecord),
        }
        Ok(())
    }

    /// If a call's entry record is dropped, the game does not swap its return address, so no return
    /// is recorded either. Only calls that were already open can lose their returns.
    fn lost(&mut self, thread: GameThread, _: &mut DecoderOutput) {
        self.stacks.of(thread).doubt();
        self.functions
            .values_mut()
            .for_each(CallRateMeter::note_loss);
    }

    fn flush(&mut self, out: &mut DecoderOutput) {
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

    fn finish(&mut self, out: &mut DecoderOutput) {
        self.functions
            .values_mut()
            .for_each(|function| function.report(true, out.writer));
    }
}
