//! A device behind one chain of layers, and the work that is timed on it.

use std::ffi::CStr;
use std::sync::Barrier;
use std::{mem, thread};

use anyhow::Result;
use ash::{khr, vk};
use orbit_samples::{
    Attachment, DebugLabel, DeviceNeeds, GraphicsPipeline, InstanceNeeds, MappedBuffer, ObjectList,
    RenderTarget, SampleDevice, SampleInstance, VulkanLoader, shader, thread_cpu_ns, vulkan,
};

pub(crate) const THREADS: usize = 4;
const DRAWS: u32 = 2000;
const MARKERS_PER_THREAD: u32 = 1000;

const SUBMITS: u32 = 10;
const BUFFERS_PER_SUBMIT: u32 = 10;
const MARKERS: [&CStr; 10] = [
    c"Depth prepass",
    c"Shadow cascade 0",
    c"Shadow cascade 1",
    c"G-buffer: opaque",
    c"G-buffer: foliage",
    c"Ambient occlusion",
    c"Deferred lighting",
    c"Transparent objects",
    c"Temporal anti-aliasing",
    c"User interface",
];
const STAMPS_PER_BUFFER: u32 = 2 * (MARKERS.len() as u32 + 1);
const STAMPS_PER_SUBMIT: u32 = BUFFERS_PER_SUBMIT * STAMPS_PER_BUFFER;

pub(crate) struct TimedDevice {
    device: SampleDevice,
    objects: ObjectList,
    queue: vk::Queue,
    fence: vk::Fence,
    frame_pool: vk::CommandPool,
    frame_buffers: Vec<vk::CommandBuffer>,
    /// Each from a pool of its own. They are recorded and never submitted.
    thread_buffers: Vec<vk::CommandBuffer>,
    target: RenderTarget,
    pipeline: vk::Pipeline,
    /// The queries and the place of their results, if the program takes timestamps itself.
    timestamps: Option<(vk::QueryPool, MappedBuffer)>,
}

impl TimedDevice {
    pub(crate) fn create(
        loader: &VulkanLoader,
        layers: &[&CStr],
        takes_timestamps: bool,
    ) -> Result<Self> {
        let needs = InstanceNeeds {
            minor_version: 3,
            has_window: true,
            has_labels: true,
            layers,
            ..Default::default()
        };
        let instance = SampleInstance::create(loader, c"orbit-call-cost", needs)?;
        let needs = DeviceNeeds {
            extensions: &[khr::swapchain::NAME],
            ..Default::default()
        };
        let device = SampleDevice::create(&instance, needs)?;
        let mut objects = ObjectList::new(&device);

        let depth = Attachment {
            format: vk::Format::D16_UNORM,
            final_layout: vk::ImageLayout::GENERAL,
        };
        let size = vk::Extent2D::default().width(16).height(16);
        let (pass, image) = (
            objects.render_pass(&[depth], &[0])?,
            objects.image(depth.format, size, 1)?,
        );
        let layout = objects.keep(vulkan!(
            device.create_pipeline_layout(&Default::default(), None)
        ))?;
        let stamps = SUBMITS * STAMPS_PER_SUBMIT;
        let results = objects.buffer(8 * u64::from(stamps), vk::BufferUsageFlags::TRANSFER_DST)?;
        let frame_pool = objects.command_pool(0)?;
        let allocate = |pool| device.command_buffer(pool, vk::CommandBufferLevel::PRIMARY);
        Ok(Self {
            queue: vulkan!(device.get_device_queue(0, 0)),
            fence: objects.fence(Default::default())?,
            frame_pool,
            frame_buffers: (0..SUBMITS * BUFFERS_PER_SUBMIT)
                .map(|_| allocate(frame_pool))
                .collect::<Result<_>>()?,
            thread_buffers: (0..THREADS)
                .map(|_| allocate(objects.command_pool(0)?))
                .collect::<Result<_>>()?,
            target: objects.target(pass, &[image], size)?,
            pipeline: objects.graphics_pipeline(&GraphicsPipeline {
                name: "idle",
                pass,
                layout,
                vertex_shader: shader!("screen.vert"),
                fragment_shader: shader!("idle.frag"),
                draws_bodies: false,
                has_color: false,
            })?,
            timestamps: takes_timestamps.then_some((objects.timestamp_pool(stamps)?, results)),
            objects,
            device,
        })
    }

    /// The time to record one draw.
    pub(crate) fn draws(&self) -> Result<f64> {
        let (device, commands) = (&self.device, self.thread_buffers[0]);
        self.begin(commands)?;
        self.target
            .begin(device, commands, vk::SubpassContents::INLINE);
        self.target.set_viewport(device, commands);
        vulkan!(device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::GRAPHICS, self.pipeline));
        let start_ns = thread_cpu_ns();
        for _ in 0..DRAWS {
            vulkan!(device.cmd_draw(commands, 4, 1, 0, 0));
        }
        let spent_ns = thread_cpu_ns() - start_ns;
        vulkan!(device.cmd_end_render_pass(commands));
        vulkan!(device.end_command_buffer(commands))?;
        vulkan!(device.reset_command_buffer(commands, Default::default()))?;
        Ok(spent_ns as f64 / f64::from(DRAWS))
    }

    /// The time to reset, record, submit and wait for 10 submits, 100 buffers and 1,000 markers.
    pub(crate) fn frame(&self) -> Result<u64> {
        let (device, start_ns) = (&self.device, thread_cpu_ns());
        vulkan!(device.reset_command_pool(self.frame_pool, Default::default()))?;
        for (index, &commands) in (0..).zip(&self.frame_buffers) {
            self.record(commands, index)?;
        }
        for (number, buffers) in (1..).zip(self.frame_buffers.chunks(BUFFERS_PER_SUBMIT as usize)) {
            let batches = [vk::SubmitInfo::default().command_buffers(buffers)];
            let fence = if number == SUBMITS {
                self.fence
            } else {
                vk::Fence::null()
            };
            vulkan!(device.queue_submit(self.queue, &batches, fence))?;
        }
        vulkan!(device.wait_for_fences(&[self.fence], true, u64::MAX))?;
        vulkan!(device.reset_fences(&[self.fence]))?;
        Ok(thread_cpu_ns() - start_ns)
    }

    fn record(&self, commands: vk::CommandBuffer, index: u32) -> Result<()> {
        let (device, first) = (&self.device, index * STAMPS_PER_BUFFER);
        self.begin(commands)?;
        if let Some((pool, _)) = self
            .timestamps
            .filter(|_| first.is_multiple_of(STAMPS_PER_SUBMIT))
        {
            vulkan!(device.cmd_reset_query_pool(commands, pool, first, STAMPS_PER_SUBMIT));
        }
        self.stamp(commands, first);
        for (query, name) in (first + 1..).step_by(2).zip(MARKERS) {
            self.marker(commands, name, query);
        }
        let end = first + STAMPS_PER_BUFFER;
        self.stamp(commands, end - 1);
        if let Some((pool, results)) = self
            .timestamps
            .filter(|_| end.is_multiple_of(STAMPS_PER_SUBMIT))
        {
            let (count, first) = (STAMPS_PER_SUBMIT, end - STAMPS_PER_SUBMIT);
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            let (buffer, offset) = (results.handle, 8 * u64::from(first));
            vulkan!(device.cmd_copy_query_pool_results(
                commands, pool, first, count, buffer, offset, 8, flags
            ));
        }
        Ok(vulkan!(device.end_command_buffer(commands))?)
    }

    /// The time to record one marker while this many threads do, and how often those slept.
    pub(crate) fn markers(&self, threads: usize) -> Result<(f64, i64)> {
        let start = &Barrier::new(threads);
        let record = |commands| {
            self.begin(commands)?;
            start.wait();
            let (sleeps, start_ns) = (voluntary_switches(), thread_cpu_ns());
            for (query, name) in (0..2 * MARKERS_PER_THREAD)
                .step_by(2)
                .zip(MARKERS.iter().cycle())
            {
                self.marker(commands, name, query);
            }
            let spent = (thread_cpu_ns() - start_ns, voluntary_switches() - sleeps);
            vulkan!(self.device.end_command_buffer(commands))?;
            vulkan!(
                self.device
                    .reset_command_buffer(commands, Default::default())
            )?;
            anyhow::Ok(spent)
        };
        let spent: Result<Vec<_>> = thread::scope(|scope| {
            let buffers = self.thread_buffers[..threads].iter();
            let threads: Vec<_> = buffers
                .map(|&commands| scope.spawn(move || record(commands)))
                .collect();
            (threads
                .into_iter()
                .map(|thread| thread.join().expect("no thread panics")))
            .collect()
        });
        let (times, sleeps): (Vec<u64>, Vec<i64>) = spent?.into_iter().unzip();
        let markers = f64::from(MARKERS_PER_THREAD) * threads as f64;
        Ok((
            times.iter().sum::<u64>() as f64 / markers,
            sleeps.iter().sum(),
        ))
    }

    fn begin(&self, commands: vk::CommandBuffer) -> Result<()> {
        let once = vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT;
        let info = vk::CommandBufferBeginInfo::default().flags(once);
        Ok(vulkan!(self.device.begin_command_buffer(commands, &info))?)
    }

    fn marker(&self, commands: vk::CommandBuffer, name: &CStr, first_query: u32) {
        let _label = DebugLabel::begin(&self.device, commands, name, 0x0072b2);
        self.stamp(commands, first_query);
        self.stamp(commands, first_query + 1);
    }

    fn stamp(&self, commands: vk::CommandBuffer, query: u32) {
        if let Some((pool, _)) = self.timestamps {
            let bottom = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
            vulkan!(
                self.device
                    .cmd_write_timestamp(commands, bottom, pool, query)
            );
        }
    }

    pub(crate) fn destroy(mut self) {
        self.objects.destroy();
        let instance = self.device.instance.clone();
        self.device.destroy();
        instance.destroy();
    }
}

fn voluntary_switches() -> i64 {
    // SAFETY: all zeroes are a valid `rusage`.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: `usage` is valid for writing.
    unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) };
    usage.ru_nvcsw
}
