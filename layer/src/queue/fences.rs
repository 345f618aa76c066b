//! The layer's own fences, for work that the game is not seen to wait for.

use std::collections::VecDeque;

use ash::vk;

use crate::device::LayerDevice;

#[derive(Default)]
pub(super) struct Fences {
    /// With the submit that each follows, oldest first.
    pending: VecDeque<(u64, vk::Fence)>,
    spare: Vec<vk::Fence>,
}

impl Fences {
    /// An unsignalled fence, unless none would ever signal.
    pub(super) fn take(&mut self, device: &LayerDevice) -> Option<vk::Fence> {
        if device.is_lost() {
            return None;
        }
        // SAFETY: the device is live.
        let create = || unsafe { device.vk.create_fence(&Default::default(), None) }.ok();
        self.spare.pop().or_else(create)
    }

    /// Takes a fence back, with the submit that will signal it if it was submitted.
    pub(super) fn put_back(&mut self, fence: vk::Fence, submit: Option<u64>) {
        match submit {
            Some(submit) => self.pending.push_back((submit, fence)),
            None => self.spare.push(fence),
        }
    }

    /// The latest submit that has a fence on its way.
    pub(super) fn latest(&self) -> u64 {
        self.pending.back().map_or(0, |it| it.0)
    }

    /// The latest submit that has just been found done, or 0.
    pub(super) fn poll(&mut self, device: &LayerDevice) -> u64 {
        let mut done = 0;
        while let Some(&(submit, fence)) = self.pending.front() {
            // SAFETY: the fence is the layer's own, and is reset only once it has signalled.
            let recycled = unsafe {
                match device.vk.get_fence_status(fence) {
                    Ok(true) => device.vk.reset_fences(&[fence]),
                    Ok(false) => break,
                    Err(error) => Err(error),
                }
            };
            if let Err(error) = recycled {
                device.check(error);
                break;
            }
            done = submit;
            self.pending.pop_front();
            self.spare.push(fence);
        }
        done
    }

    /// # Safety
    /// The queue must be idle.
    pub(super) unsafe fn destroy(&mut self, device: &LayerDevice) {
        for fence in self
            .spare
            .drain(..)
            .chain(self.pending.drain(..).map(|it| it.1))
        {
            // SAFETY: the caller's promise.
            unsafe { device.vk.destroy_fence(fence, None) };
        }
    }
}
