//! Ways to submit, and what to submit to.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use ash::khr;
use ash::vk::{self, CommandBufferUsageFlags as Usage};
use orbit_samples::{DeviceNeeds, monotonic_ns, vulkan};

use crate::commands::LoggingCommandBuffer;
use crate::device::CaseDevice;
use crate::queue::LoggingQueue;
use crate::setup::{CaseSetup, WITH_LABELS};

const ALL_COMMANDS: [vk::PipelineStageFlags; 1] = [vk::PipelineStageFlags::ALL_COMMANDS];

/// No batch, empty batches, batches joined by a semaphore, and a device group's masks.
pub(super) fn batches(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let [a, b, c] = ["first", "second", "third"].map(|name| queue.labelled(name));
        let all = [&a?, &b?, &c?];
        let (handles, empty) = (
            LoggingCommandBuffer::handles(&all),
            vk::SubmitInfo::default(),
        );
        queue.submit_batches(&[], &[])?;
        queue.submit_batches(&[], &[empty])?;

        let link = [queue.rig.objects().semaphore()?];
        let waiting = empty
            .wait_semaphores(&link)
            .wait_dst_stage_mask(&ALL_COMMANDS);
        let batches = [
            empty,
            empty
                .command_buffers(&handles[..1])
                .signal_semaphores(&link),
            empty,
            waiting.command_buffers(&handles[1..]),
            empty,
        ];
        queue.submit_batches(&all, &batches)?;
        queue.wait()?;

        let grouped = queue.labelled("grouped")?;
        let mut masks = vk::DeviceGroupSubmitInfo::default().command_buffer_device_masks(&[1]);
        let handles = [grouped.handle];
        queue.submit_batches(
            &[&grouped],
            &[empty.command_buffers(&handles).push_next(&mut masks)],
        )
    })
}

/// Through the core name and through the extension's.
pub(super) fn submit2(setup: &CaseSetup) -> Result<()> {
    let needs = DeviceNeeds {
        extensions: &[khr::synchronization2::NAME],
        ..Default::default()
    };
    setup.on_device(WITH_LABELS, needs, |rig| {
        rig.on_queue("main", |queue| {
            let extension = khr::synchronization2::Device::new(&rig.device.instance, &rig.device);
            let [a, b, c] = ["first", "second", "third"].map(|name| queue.labelled(name));
            let all = [&a?, &b?, &c?];
            let infos =
                all.map(|c| vk::CommandBufferSubmitInfo::default().command_buffer(c.handle));
            let link = [vk::SemaphoreSubmitInfo::default()
                .semaphore(rig.objects().semaphore()?)
                .stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)];
            let empty = vk::SubmitInfo2::default();
            let batches = [
                empty
                    .command_buffer_infos(&infos[..2])
                    .signal_semaphore_infos(&link),
                empty,
                empty
                    .command_buffer_infos(&infos[2..])
                    .wait_semaphore_infos(&link),
            ];
            let (handle, fence) = (queue.handle, queue.fence()?);
            queue.submit_by(&all, || {
                vulkan!(rig.device.queue_submit2(handle, &batches, fence))
            })?;
            queue.wait()?;
            queue.submit_by(&all, || {
                vulkan!(extension.queue_submit2(handle, &batches, vk::Fence::null()))
            })
        })
    })
}

pub(super) fn timeline_semaphore(rig: &CaseDevice) -> Result<vk::Semaphore> {
    let mut kind =
        vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
    let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
    rig.objects()
        .keep(vulkan!(rig.device.create_semaphore(&info, None)))
}

/// A layer that waits for the queue, or that holds a lock while the game waits, hangs here.
pub(super) fn wait_before_signal(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let (device, timeline) = (&queue.rig.device, [timeline_semaphore(queue.rig)?]);
        let [a, b, c] = ["free", "held", "behind"].map(|name| queue.labelled(name));
        let (free, held, behind) = (a?, b?, c?);
        for round in 0..3 {
            let (awaited, signalled) = ([2 * round + 1], [2 * round + 2]);
            let mut values = vk::TimelineSemaphoreSubmitInfo::default()
                .wait_semaphore_values(&awaited)
                .signal_semaphore_values(&signalled);
            let handles = [held.handle];
            let batch = vk::SubmitInfo::default()
                .wait_semaphores(&timeline)
                .wait_dst_stage_mask(&ALL_COMMANDS)
                .command_buffers(&handles)
                .signal_semaphores(&timeline);
            queue.submit(&[&free])?;
            queue.submit_batches(&[&held], &[batch.push_next(&mut values)])?;
            queue.submit(&[&behind])?;

            let signal_ns = thread::scope(|scope| {
                let signaller = scope.spawn(|| {
                    thread::sleep(Duration::from_millis(30));
                    let info = vk::SemaphoreSignalInfo::default().semaphore(timeline[0]);
                    let now = monotonic_ns();
                    vulkan!(device.signal_semaphore(&info.value(awaited[0]))).map(|()| now)
                });
                let info = vk::SemaphoreWaitInfo::default().semaphores(&timeline);
                vulkan!(device.wait_semaphores(&info.values(&signalled), u64::MAX))?;
                signaller.join().expect("the signaller does not panic")
            })?;
            queue.were_held_until(2, signal_ns);
            queue.wait()?;
        }
        Ok(())
    })
}

/// Four threads record at once, each from its own pool, and take turns at the queue.
pub(super) fn threads(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let mut buffers = Vec::new();
        for index in 0..4 {
            queue.pool = queue.rig.objects().command_pool(0)?;
            buffers.push((index, queue.primary(&format!("thread {index}"))?));
        }
        let queue = &Mutex::new(queue);
        in_parallel(buffers, |(index, mut buffer)| {
            for _ in 0..20 {
                buffer.record(Usage::ONE_TIME_SUBMIT, |c| {
                    c.begin(&format!("outer {index}"))
                        .section(&format!("inner {index}"))
                        .end()
                })?;
                let mut queue = queue.lock().expect("no thread has panicked");
                queue.submit_and_wait(&[&buffer])?;
            }
            Ok(())
        })
    })
}

pub(super) fn in_parallel<T: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (items
            .into_iter()
            .map(|item| scope.spawn(move || work(item))))
        .collect();
        (threads.into_iter()).try_for_each(|thread| thread.join().expect("no thread panics"))
    })
}

const MANY_QUEUES: [(u32, u32, &str); 5] = [
    (0, 0, "graphics"),
    (0, 1, "second graphics"),
    (1, 0, "compute"),
    (2, 0, "transfer"),
    (3, 0, "no timestamps"),
];

fn on_many_queues(
    setup: &CaseSetup,
    case: impl FnOnce(Vec<LoggingQueue>) -> Result<()>,
) -> Result<()> {
    let needs = DeviceNeeds {
        queue_counts: &[2, 1, 1, 1],
        ..Default::default()
    };
    setup.on_device(WITH_LABELS, needs, |rig| {
        let queues = MANY_QUEUES.map(|(family, index, name)| rig.queue(family, index, name));
        case(queues.into_iter().collect::<Result<_>>()?)
    })
}

/// A thread for each of the fault layer's queues.
pub(super) fn families(setup: &CaseSetup) -> Result<()> {
    on_many_queues(setup, |queues| {
        in_parallel(
            queues.into_iter().zip(MANY_QUEUES),
            |(mut queue, (_, _, name))| {
                let buffer = queue.labelled(&format!("on {name}"))?;
                (0..5).try_for_each(|_| queue.submit_and_wait(&[&buffer]))?;
                queue.log_spans()
            },
        )
    })
}

pub(super) fn simultaneous_on_two(setup: &CaseSetup) -> Result<()> {
    on_many_queues(setup, |mut queues| {
        let mut shared = queues[0].primary("shared")?;
        // Nothing orders the two queues, so the buffer may write to nothing.
        shared.can_stamp = false;
        shared.record(Usage::SIMULTANEOUS_USE, |c| {
            c.begin("shared label").stamp().end()
        })?;
        for _ in 0..3 {
            (queues[..2].iter_mut()).try_for_each(|queue| queue.submit(&[&shared]))?;
            (queues[..2].iter_mut()).try_for_each(LoggingQueue::wait)?;
        }
        queues.iter_mut().try_for_each(LoggingQueue::log_spans)
    })
}

/// A queue that only `vkGetDeviceQueue2` finds, with ordinary work and with protected work.
pub(super) fn protected(setup: &CaseSetup) -> Result<()> {
    let mut feature = vk::PhysicalDeviceProtectedMemoryFeatures::default().protected_memory(true);
    let needs = DeviceNeeds {
        features: Some((&raw mut feature).cast_const().cast()),
        queue_flags: vk::DeviceQueueCreateFlags::PROTECTED,
        ..Default::default()
    };
    setup.on_device(WITH_LABELS, needs, |rig| {
        let info = vk::DeviceQueueInfo2::default().flags(needs.queue_flags);
        let handle = vulkan!(rig.device.get_device_queue2(&info));
        ensure!(
            handle != vk::Queue::null(),
            "this case needs the fault layer"
        );
        let mut queue = LoggingQueue::new(rig, handle, 0, "flagged")?;
        let ordinary = queue.labelled("ordinary")?;

        let info =
            vk::CommandPoolCreateInfo::default().flags(vk::CommandPoolCreateFlags::PROTECTED);
        queue.pool = (rig.objects()).keep(vulkan!(rig.device.create_command_pool(&info, None)))?;
        queue.can_stamp = false;
        let secret = queue.recorded("protected", |c| c.begin("protected label").stamp().end())?;
        let (handles, mut protection) = ([secret.handle], vk::ProtectedSubmitInfo::default());
        protection.protected_submit = vk::TRUE;
        let batch = vk::SubmitInfo::default()
            .command_buffers(&handles)
            .push_next(&mut protection);
        for _ in 0..2 {
            queue.submit_batches(&[&secret], &[batch])?;
            queue.submit_and_wait(&[&ordinary])?;
        }
        queue.log_spans()
    })
}

/// Writes a buffer twice with no barrier between, for synchronization validation to find.
pub(super) fn hazard(setup: &CaseSetup) -> Result<()> {
    setup.on_queue(|queue| {
        let scratch = queue.scratch.handle;
        let buffer = queue.recorded("hazard", |c| {
            c.repeat(2, |c| {
                c.raw(|device, commands| {
                    vulkan!(device.cmd_fill_buffer(commands, scratch, 0, 64, 0))
                })
            })
        })?;
        queue.submit(&[&buffer])
    })
}
