//! The Vulkan calls of the game's threads.

use orbit_capture::{CallSource, NameId, Time, Writer};
use orbit_shared_mem::MalformedRecord;
use orbit_shared_mem::vulkan::{CallRecord, VulkanFunction};
use rustc_hash::{FxHashMap, FxHashSet};

use super::game::LayerProcess;
use crate::calls::CallInfo;
use crate::calls::GameThread;
use crate::ring_decoder::DecoderOutput;

const MAX_CACHED: usize = 1 << 12;

#[derive(Default)]
pub(super) struct VulkanCalls {
    /// The name and the detail for a function and an amount.
    texts: FxHashMap<(VulkanFunction, u64), (NameId, NameId)>,
    entered: EnteredCalls,
}

/// The threads that are inside a call. One that can block is reported as it starts and as it ends,
/// and any other only as it ends.
#[derive(Default)]
pub(crate) struct EnteredCalls(FxHashSet<GameThread>);

impl EnteredCalls {
    /// `end` is `None` for a call that has only started.
    pub(crate) fn add(
        &mut self,
        thread: GameThread,
        span: CallInfo,
        start: Time,
        end: Option<Time>,
        out: &mut DecoderOutput,
    ) {
        match end {
            None => {
                // The last call never returned: the thread left it by a jump, or its id is reused.
                if !self.0.insert(thread) {
                    out.calls.abandon(thread, span.source);
                }
                out.calls.begin(thread, span, start);
            }
            Some(end) if self.0.remove(&thread) => out.calls.end_as(thread, span, end),
            Some(end) => out.calls.complete(thread, span, start, end),
        }
    }

    pub(crate) fn forget(&mut self, thread: GameThread) {
        self.0.remove(&thread);
    }
}

impl VulkanCalls {
    pub(super) fn add(
        &mut self,
        thread: GameThread,
        call: &CallRecord,
        entered: bool,
        game: &mut LayerProcess,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        let function = VulkanFunction::from_number(call.function).ok_or(MalformedRecord)?;
        game.check(
            call.start_ns,
            if entered { call.start_ns } else { call.end_ns },
        )?;
        let (name, detail) = self.texts(function, call.amount, out.writer);
        let span = CallInfo {
            link: game.link(call.submit),
            detail,
            result: (!entered).then_some(i64::from(call.result) as u64),
            ..CallInfo::new(CallSource::Vulkan, name)
        };
        let end = (!entered).then_some(call.end_ns);
        self.entered.add(thread, span, call.start_ns, end, out);
        Ok(())
    }

    pub(super) fn forget(&mut self, thread: GameThread) {
        self.entered.forget(thread);
    }

    fn texts(
        &mut self,
        function: VulkanFunction,
        amount: u64,
        writer: &mut Writer,
    ) -> (NameId, NameId) {
        if self.texts.len() == MAX_CACHED {
            self.texts.clear();
        }
        *self.texts.entry((function, amount)).or_insert_with(|| {
            let name = writer.name(&format!("vk{function:?}"));
            (name, writer.name(&detail(function, amount)))
        })
    }
}

fn detail(function: VulkanFunction, amount: u64) -> String {
    use VulkanFunction::*;
    let (one, several) = match function {
        _ if amount == 0 => return String::new(),
        AllocateMemory | FreeMemory | MapMemory | MapMemory2 | CreateShaderModule
        | CreatePipelineCache => return size(amount),
        QueueSubmit | QueueSubmit2 => ("command buffer", "command buffers"),
        QueueBindSparse => ("batch", "batches"),
        QueuePresentKHR => ("swapchain", "swapchains"),
        WaitForFences => ("fence", "fences"),
        WaitSemaphores => ("semaphore", "semaphores"),
        GetQueryPoolResults => ("query", "queries"),
        CreateGraphicsPipelines
        | CreateComputePipelines
        | CreateRayTracingPipelinesKHR
        | CreateRayTracingPipelinesNV => ("pipeline", "pipelines"),
        CreateShadersEXT => ("shader", "shaders"),
        MergePipelineCaches => ("cache", "caches"),
        _ => return String::new(),
    };
    format!("{amount} {}", if amount == 1 { one } else { several })
}

/// Rounded, so that a game that streams does not make a new name for each allocation.
pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..10_240 => format!("{bytes} B"),
        10_240..10_485_760 => format!("{:.0} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.0} MiB", bytes as f64 / 1_048_576.0),
    }
}
