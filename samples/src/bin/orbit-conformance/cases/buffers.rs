//! The lives of command buffers.

use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;
use ash::vk::{self, CommandBufferUsageFlags as Usage};
use orbit_samples::{shader, vulkan};

use crate::commands::LoggingCommandBuffer;
use crate::queue::LoggingQueue;
use crate::setup::CaseSetup;

/// Three rounds of two buffers, one of them with nested labels and recorded afresh each time.
pub(super) fn ordinary_frames(queue: &mut LoggingQueue) -> Result<()> {
    let (mut first, second) = (queue.primary("first")?, queue.labelled("second")?);
    for _ in 0..3 {
        first.record(Usage::ONE_TIME_SUBMIT, |c| {
            c.work().begin("outer").work().section("inner").insert();
            c.work().section("sibling").work().end().work()
        })?;
        queue.submit_and_wait(&[&first, &second])?;
    }
    Ok(())
}

pub(super) fn plain(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(ordinary_frames)
}

/// Runs long enough for a counter to wrap and for clocks to drift apart.
pub(super) fn steady(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let (buffer, started) = (queue.labelled("steady")?, Instant::now());
        while started.elapsed() < Duration::from_millis(1200) {
            queue.submit_and_wait(&[&buffer])?;
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    })
}

pub(super) fn reuse(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let child = queue.secondary("child")?;
        let child = child.recorded(Usage::empty(), |c| c.begin("in child").stamp().end())?;
        let parent = queue.recorded("parent", |c| {
            c.begin("in parent").stamp().execute(&[&child]).end()
        })?;
        (0..1000).try_for_each(|_| queue.submit_and_wait(&[&parent]))
    })
}

/// Records its buffers at the start. For each line of input, submits them five times.
pub(super) fn on_request(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let old = queue.labelled("old")?;
        let mut fresh = queue.primary("fresh")?;
        println!("ready");
        for line in io::stdin().lines() {
            for _ in 0..5 {
                fresh.record(Usage::ONE_TIME_SUBMIT, |c| c.section("fresh label"))?;
                queue.submit_and_wait(&[&old, &fresh])?;
            }
            queue.log_spans()?;
            println!("done {}", line?);
        }
        Ok(())
    })
}

/// The same buffer twice in a batch, twice in a submit, and in two pending submits. Its own
/// timestamps are overwritten, so other buffers take them between its runs.
pub(super) fn simultaneous(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let shared = queue.primary("shared")?;
        let shared = shared.recorded(Usage::SIMULTANEOUS_USE, |c| c.section("shared label"))?;
        let probes = ["probe 0", "probe 1", "probe 2"]
            .map(|name| queue.recorded(name, LoggingCommandBuffer::work));
        let [before, between, after] = probes;
        let all = [&before?, &shared, &between?, &shared, &after?];

        queue.submit_and_wait(&all)?;

        let handles = LoggingCommandBuffer::handles(&all);
        let halves = [&handles[..2], &handles[2..]];
        queue.submit_batches(
            &all,
            &halves.map(|half| vk::SubmitInfo::default().command_buffers(half)),
        )?;
        queue.wait()?;

        queue.submit(&all[..2])?;
        queue.submit(&all[2..])
    })
}

pub(super) fn secondaries(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let left = queue
            .secondary("left")?
            .recorded(Usage::empty(), |c| c.work().section("left label"))?;
        let right = queue.secondary("right")?.recorded(Usage::empty(), |c| {
            c.begin("right label")
                .work()
                .section("innermost")
                .end()
                .work()
        })?;
        let both = queue.recorded("both", |c| {
            c.work()
                .begin("around")
                .work()
                .execute(&[&left, &right])
                .work()
                .end()
        })?;
        queue.submit_and_wait(&[&both])?;
        queue.submit_and_wait(&[&both])?;

        // A second parent takes a child over; then the child goes before the parent does.
        let other = queue.recorded("other", |c| c.execute(&[&right]).work())?;
        queue.submit_and_wait(&[&other])?;
        for buffer in [right, other, both, left] {
            vulkan!(
                queue
                    .rig
                    .device
                    .free_command_buffers(queue.pool, &[buffer.handle])
            );
        }
        queue.submit(&[&queue.labelled("afterwards")?])
    })
}

pub(super) fn simultaneous_secondary(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let twice = queue.secondary("twice")?;
        let twice = twice.recorded(Usage::SIMULTANEOUS_USE, |c| c.section("twice label"))?;
        let parent = queue.recorded("parent", |c| {
            c.begin("around").work().execute(&[&twice]).work();
            c.execute(&[&twice]).work().end()
        })?;
        (0..2).try_for_each(|_| queue.submit_and_wait(&[&parent]))
    })
}

/// Ends a recording in every way there is, right after its fence.
pub(super) fn pools(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let device = &queue.rig.device;
        let release = vk::CommandPoolResetFlags::RELEASE_RESOURCES;
        for round in 0..3 {
            let flags = vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER;
            let info = vk::CommandPoolCreateInfo::default().flags(flags);
            let pool = vulkan!(device.create_command_pool(&info, None))?;
            queue.pool = pool;
            let mut buffer = queue.primary(&format!("round {round}"))?;
            let handle = buffer.handle;
            let mut run = |label: &str| {
                buffer.record(Usage::empty(), |c| c.section(label))?;
                queue.submit_and_wait(&[&buffer])
            };
            run("new")?;
            run("after an implicit reset")?;
            vulkan!(device.reset_command_buffer(handle, Default::default()))?;
            run("after a buffer reset")?;
            vulkan!(device.reset_command_pool(pool, release))?;
            run("after a pool reset")?;

            buffer.record(Usage::empty(), |c| c.begin("never submitted").work())?;
            buffer.record(Usage::empty(), |c| c.section("across a trim"))?;
            vulkan!(device.trim_command_pool(pool, Default::default()));
            queue.submit_and_wait(&[&buffer])?;

            // The driver hands the freed handle out again.
            vulkan!(device.free_command_buffers(pool, &[handle]));
            queue.submit_and_wait(&[&queue.labelled(&format!("successor {round}"))?])?;
            vulkan!(device.destroy_command_pool(pool, None));
        }
        Ok(())
    })
}

/// Dispatches without a fence, and never presents.
pub(super) fn compute(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let (rig, handle) = (queue.rig, queue.handle);
        let module = rig.objects().shader(shader!("idle.comp"))?;
        let pipeline = super::calls::compute_pipeline(rig, module)?;
        let buffer = queue.recorded("compute", |c| {
            c.work().begin("dispatch").stamp().raw(|device, commands| {
                vulkan!(device.cmd_bind_pipeline(
                    commands,
                    vk::PipelineBindPoint::COMPUTE,
                    pipeline
                ));
                vulkan!(device.cmd_dispatch(commands, 256, 64, 1));
            });
            c.stamp().end().work()
        })?;
        let handles = [buffer.handle];
        let batches = [vk::SubmitInfo::default().command_buffers(&handles)];
        for _ in 0..5 {
            let no_fence = vk::Fence::null();
            queue.submit_by(&[&buffer], || {
                vulkan!(rig.device.queue_submit(handle, &batches, no_fence))
            })?;
            queue.wait()?;
        }
        Ok(())
    })
}
