//! A logical device, and all that the layer keeps for it.

mod clock;
mod creation;
pub(crate) mod objects;
pub(crate) mod queries;

use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ash::vk::{self, Handle};
use orbit_shared_mem::vulkan::{self as records, Untimed, kind};
use orbit_shared_mem::{Ring, now_ns};

pub(crate) use self::creation::create;
use self::queries::{Queries, Range};
use crate::calls::memory::{self, Allocations};
use crate::calls::swapchains::Swapchains;
use crate::calls::waits::Signals;
use crate::ffi::Opaque;
use crate::instance::Instance;
use crate::loader::{SetLoaderData, dispatch_key};
use crate::queue::{Identity, Queue};
use crate::recording::{Buffer, Pool};
use crate::table::Table;
use crate::{commands, process};

static DEVICES: Table<Box<Device>, 16> = Table::new();
static QUEUES: Table<&Device, 16> = Table::new();

pub(crate) struct Device {
    /// The next layer's functions: for the layer's own calls, and for each hook.
    pub(crate) vk: ash::Device,
    pub(crate) next: commands::Next,
    pub(crate) resolver: vk::PFN_vkGetDeviceProcAddr,
    /// Functions of extensions that only the layer enabled.
    pub(crate) hidden: Vec<&'static CStr>,
    pub(crate) set_loader_data: Option<SetLoaderData>,
    pub(crate) reset_queries: Option<vk::PFN_vkResetQueryPool>,
    pub(crate) instance: &'static Instance,
    pub(crate) enabled: Enabled,
    pub(crate) gpu: Gpu,
    pub(crate) clock: Option<clock::Clock>,
    families: Vec<Family>,
    forks: u32,

    pub(crate) queues: Vec<Queue>,
    pub(crate) queries: Queries,
    pub(crate) pools: Table<Pool, 256>,
    /// For each multiview render pass, the view masks of its subpasses.
    pub(crate) view_masks: Table<Vec<u32>, 64>,
    pub(crate) objects: Mutex<objects::Objects>,
    pub(crate) signals: Mutex<Signals>,
    pub(crate) swapchains: Mutex<Swapchains>,
    pub(crate) allocations: Mutex<Allocations>,
    /// The reader that has been told about this device.
    introduced_to: AtomicU32,
    lost: AtomicBool,
}

/// What the game switched on.
pub(crate) struct Enabled {
    pub(crate) dynamic_rendering: bool,
    pub(crate) debug_marker: bool,
}

pub(crate) struct Gpu {
    pub(crate) ns_per_tick: f32,
    pub(crate) memory: vk::PhysicalDeviceMemoryProperties,
    /// Lavapipe takes a timestamp only when its next one flushes the draws that follow it.
    pub(crate) stamps_late: bool,
    api_version: u32,
    /// Its name and its driver's, as texts of a record.
    texts: Vec<u8>,
}

/// What can be timed on a queue family.
#[derive(Clone, Copy)]
pub(crate) struct Family {
    pub(crate) valid_bits: u32,
    /// Whether its commands can reset queries and copy their results. If not, the host does.
    pub(crate) copies: bool,
    pub(crate) buffers_untimed: Option<Untimed>,
    pub(crate) labels_untimed: Option<Untimed>,
    /// How many queues the game created.
    pub(crate) queues: u32,
}

impl Device {
    /// # Safety
    /// `handle` must be a live device, queue or command buffer.
    #[inline]
    pub(crate) unsafe fn of(handle: impl Handle) -> &'static Self {
        let handle = handle.as_raw();
        // SAFETY: the state lives until the device is destroyed, and so as long as the handle.
        unsafe {
            match DEVICES.get(dispatch_key(vk::Device::from_raw(handle))) {
                Some(device) => device.as_ref(),
                None => Self::of_stray(handle),
            }
        }
    }

    /// A layer above this one may use queues and buffers that it never made dispatchable.
    ///
    /// # Safety
    /// `handle` must be a live queue or command buffer.
    #[cold]
    unsafe fn of_stray(handle: u64) -> &'static Self {
        // SAFETY: the caller's promise.
        let device = unsafe {
            let of_buffer = Buffer::of(Handle::from_raw(handle)).map(|buffer| buffer.device);
            of_buffer.or_else(|| Some(*QUEUES.get(handle)?.as_ref()))
        };
        device.expect("every queue and command buffer has come through the layer")
    }

    /// Notes the handle of the queue with this family, these flags and this index.
    pub(crate) fn remember_queue(&'static self, identity: Identity, handle: vk::Queue) {
        let queue = self.queues.iter().find(|queue| queue.identity == identity);
        if !handle.is_null() && queue.is_some_and(|queue| queue.set_handle(handle)) {
            QUEUES.insert(handle.as_raw(), self);
        }
    }

    /// Runs the layer's own work. Gives `None` after a fault in it, and in a forked child, where
    /// the threads that held this device's locks are gone.
    #[inline]
    pub(crate) fn guard<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        if self.is_inherited() {
            return None;
        }
        process::contain(work)
    }

    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.forks != process::forks()
    }

    pub(crate) fn on_success(&self, result: vk::Result, work: impl FnOnce()) -> vk::Result {
        if result == vk::Result::SUCCESS {
            self.guard(work);
        }
        result
    }

    /// The ring, if somebody is reading it. A new reader first learns about the device.
    #[inline]
    pub(crate) fn listener(&self) -> Option<&'static Ring> {
        let ring = process::listener().filter(|_| !self.is_inherited())?;
        if self.introduced_to.load(Relaxed) != ring.generation() {
            self.introduce(ring);
        }
        Some(ring)
    }

    #[cold]
    fn introduce(&self, ring: &Ring) {
        self.introduced_to.store(ring.generation(), Relaxed);
        let api_version = self.gpu.api_version;
        ring.write_reserved(
            kind::DEVICE,
            &records::Device { api_version },
            &self.gpu.texts,
        );
        memory::publish(ring);
    }

    /// Notes a result that says that the device is lost.
    pub(crate) fn check(&self, result: vk::Result) {
        if result == vk::Result::ERROR_DEVICE_LOST
            && !self.lost.swap(true, Relaxed)
            && let Some(ring) = self.listener()
        {
            ring.write_reserved(kind::DEVICE_LOST, &now_ns(), &[]);
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    pub(crate) fn family(&self, index: u32) -> Family {
        self.families
            .get(index as usize)
            .copied()
            .unwrap_or(Family {
                valid_bits: 0,
                copies: false,
                buffers_untimed: Some(Untimed::NoTimestamps),
                labels_untimed: Some(Untimed::NoTimestamps),
                queues: 0,
            })
    }

    pub(crate) fn queue(&self, handle: vk::Queue) -> Option<&Queue> {
        self.queues.iter().find(|queue| queue.handle() == handle)
    }

    /// Publishes whatever work has finished. It never waits.
    pub(crate) fn collect(&self) {
        self.queues.iter().for_each(|queue| queue.try_collect(self));
    }

    /// All stamps wait for the work before them, so that a span never includes its predecessor's.
    ///
    /// # Safety
    /// `buffer` must be recording where a timestamp is allowed, and run only after a reset.
    #[inline]
    pub(crate) unsafe fn write_timestamp(&self, buffer: vk::CommandBuffer, query: Range) {
        let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
        // SAFETY: the caller's promise.
        unsafe {
            self.vk
                .cmd_write_timestamp(buffer, stage, query.pool, query.first)
        };
    }
}

pub(crate) unsafe extern "system" fn destroy<const C: usize>(
    handle: vk::Device,
    allocator: Opaque,
) {
    if handle.is_null() {
        return;
    }
    // SAFETY: the game has finished with the device.
    let Some(device) = (unsafe { DEVICES.remove(dispatch_key(handle)) }) else {
        return;
    };
    // SAFETY: the game's work is done and no other thread uses the device or its queues.
    device.guard(|| unsafe {
        device
            .queues
            .iter()
            .for_each(|queue| queue.shut_down(&device));
        device.queries.destroy(&device.vk);
        memory::release_all(&device);
    });
    for queue in &device.queues {
        // SAFETY: the queues end with their device.
        unsafe { QUEUES.remove(queue.handle().as_raw()) };
    }
    // The driver may reuse the addresses of the game's command buffers, so forget them first.
    struct Remains {
        next: commands::Next,
    }
    let remains = Remains { next: device.next };
    if device.is_inherited() {
        std::mem::forget(device);
    } else {
        process::contain(|| drop(device));
    }
    down!(remains, C(handle, allocator));
}
