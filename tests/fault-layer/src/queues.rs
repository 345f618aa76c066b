//! Any number of queues, all of which feed the driver's only one.

use ash::vk::{self, Handle};

use crate::arguments::{Allocator, array};
use crate::display;
use crate::faults::FAULTS;
use crate::state::{FaultyDevice, device_of, lock};

pub(crate) extern "system" fn get(
    device: vk::Device,
    family: u32,
    index: u32,
    output: &mut vk::Queue,
) {
    let info = vk::DeviceQueueInfo2::default().queue_family_index(family);
    get2(device, &info.queue_index(index), output);
}

pub(crate) extern "system" fn get2(
    device: vk::Device,
    info: &vk::DeviceQueueInfo2,
    output: &mut vk::Queue,
) {
    let (device, wanted) = (
        device_of(device),
        (info.queue_family_index, info.queue_index, info.flags),
    );
    let mut offered = device.queues.offered.iter();
    let queue = offered.find(|queue| (queue.family, queue.index, queue.flags) == wanted);
    *output = vk::Queue::from_raw(queue.map_or(0, |queue| &raw const *queue as u64));
}

pub(crate) extern "system" fn create_command_pool(
    device: vk::Device,
    info: &vk::CommandPoolCreateInfo,
    allocator: Allocator,
    output: *mut vk::CommandPool,
) -> vk::Result {
    let create = device_of(device).next.fp_v1_0().create_command_pool;
    let flags = info.flags & !vk::CommandPoolCreateFlags::PROTECTED;
    trust!(create(
        device,
        &info.queue_family_index(0).flags(flags),
        allocator,
        output
    ))
}

pub(crate) extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    let device = device_of(queue);
    let commands = (array(batches, count).iter())
        .flat_map(|batch| array(batch.p_command_buffers, batch.command_buffer_count));
    run(&device, commands.copied(), |real| {
        trust!((device.next.fp_v1_0().queue_submit)(
            real, count, batches, fence
        ))
    })
}

pub(crate) extern "system" fn submit2(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo2,
    fence: vk::Fence,
) -> vk::Result {
    let device = device_of(queue);
    let submit: vk::PFN_vkQueueSubmit2 =
        device.function(&[c"vkQueueSubmit2", c"vkQueueSubmit2KHR"]);
    let infos = (array(batches, count).iter()).flat_map(|batch| {
        array(
            batch.p_command_buffer_infos,
            batch.command_buffer_info_count,
        )
    });
    run(&device, infos.map(|info| info.command_buffer), |real| {
        trust!(submit(real, count, batches, fence))
    })
}

fn run(
    device: &FaultyDevice,
    commands: impl Iterator<Item = vk::CommandBuffer>,
    submit: impl FnOnce(vk::Queue) -> vk::Result,
) -> vk::Result {
    if let Some(error) = device.failures.for_submit() {
        return error;
    }
    let real = lock(&device.queues.real);
    let result = submit(*real);
    if result == vk::Result::SUCCESS && FAULTS.changes_ticks() {
        // Copied timestamps must be converted before anyone can learn that they are there.
        trust!(device.next.queue_wait_idle(*real)).expect("lavapipe finishes its work");
        lock(&device.clock).convert_copies(commands);
    }
    result
}

pub(crate) extern "system" fn present(queue: vk::Queue, info: &vk::PresentInfoKHR) -> vk::Result {
    let device = device_of(queue);
    let present: vk::PFN_vkQueuePresentKHR = device.function(&[c"vkQueuePresentKHR"]);
    device.failures.presents.apply(FAULTS.slow_present_ms);
    let info = match display::is_faked().then(|| display::present(info)) {
        Some(Ok(passed_on)) => passed_on,
        // A present that is refused still waits for its semaphores.
        Some(Err(error)) => {
            let semaphores = array(info.p_wait_semaphores, info.wait_semaphore_count);
            let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; semaphores.len()];
            let wait = vk::SubmitInfo::default()
                .wait_semaphores(semaphores)
                .wait_dst_stage_mask(&stages);
            let _ = submit(queue, 1, &wait, vk::Fence::null());
            return error;
        }
        None => *info,
    };
    let real = lock(&device.queues.real);
    device.failures.unless_lost(trust!(present(*real, &info)))
}

pub(crate) extern "system" fn wait_idle(queue: vk::Queue) -> vk::Result {
    wait_device_idle(device_of(queue).next.handle())
}

pub(crate) extern "system" fn wait_device_idle(device: vk::Device) -> vk::Result {
    let device = device_of(device);
    let real = lock(&device.queues.real);
    let result = trust!((device.next.fp_v1_0().queue_wait_idle)(*real));
    device.failures.unless_lost(result)
}
