//! The class of a sample or of a wait at the end of a chain, from what happened at that moment.
//!
//! A Vulkan call is only context. Time inside it is the call's if the driver spent it on the call's
//! purpose, and not if an overlay ran there, or the driver compiled.

use std::rc::Rc;

use orbit_capture::{Call, Capture, NameId, Time};
use orbit_symbols::RuntimeWork;

use super::critical_path::{Hop, hops};
use super::timeline::calls_at;
use super::verdict::Dependency;
use super::waits::{Wait, WaitEnd};
use crate::call_stack::{CallStack, Polling, Step};
use crate::code::CodeOrigin;
use crate::system_calls::KernelReason;
use crate::vulkan::Purpose;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum ActivityClass {
    Running,
    /// Running, where neither a sample nor a scope shows the code.
    Unsampled,
    PageFault,
    Sleep,
    /// Waiting for a device or an outsider, or in the kernel's file code.
    Io,
    /// Waiting for a lock or a signal of a process that was not recorded.
    OutsideLock,
    /// Waiting for something that the capture does not show.
    Blocked,
    Stopped,
    /// Ready to run while another program had the core.
    Preempted,
    Compile,
    DeviceMemory,
    Swapchain,
    Gpu,
    /// Collecting garbage, or held still for that.
    Gc,
    /// A managed runtime prepares code for its first use.
    Jit,
}

impl ActivityClass {
    fn of_runtime(work: RuntimeWork) -> Self {
        match work {
            RuntimeWork::Collection | RuntimeWork::Suspension => Self::Gc,
            RuntimeWork::Compilation | RuntimeWork::ClassLoading => Self::Jit,
        }
    }
}

#[derive(Clone, Copy)]
struct VulkanCall {
    name: NameId,
    purpose: Purpose,
    /// Whether this thread made it, rather than a thread that waits for this one.
    is_own: bool,
}

/// The calls and scopes that enclose a moment of one thread.
pub(super) struct CallContext {
    /// Outermost first.
    scopes: Vec<Step>,
    vulkan: Option<VulkanCall>,
    holds_core: bool,
}

impl CallContext {
    pub(super) fn at(capture: &Capture, tid: u32, chain: &Option<Rc<Hop>>, time: Time) -> Self {
        let calls = |tid| calls_at(capture, tid, time);
        let vulkan_call = |call: &Call, is_own| {
            let (name, purpose) = (call.name, Purpose::of(capture, call)?);
            Some(VulkanCall {
                name,
                purpose,
                is_own,
            })
        };
        let own = Vec::from_iter(calls(tid));
        // A driver's threads work for the call of the thread that waits for them.
        let waiting = hops(chain).take_while(|hop| hop.dependency != Dependency::Preempted);
        let mut inherited =
            waiting.filter_map(|hop| calls(hop.tid).find_map(|it| vulkan_call(&it, false)));
        let scopes = own.iter().filter(|call| !call.source.is_graphics());
        Self {
            scopes: scopes.map(|call| Step::Scope(call.name)).collect(),
            // Under zink, a Vulkan call inside an OpenGL call tells more exactly what it waits for.
            vulkan: (own.iter().rev().find_map(|it| vulkan_call(it, true)))
                .or_else(|| inherited.next()),
            holds_core: chain
                .as_ref()
                .is_some_and(|it| it.dependency == Dependency::Preempted),
        }
    }

    /// The Vulkan call for which the graphics stack was working, if it was the one at work.
    fn call_served(&self, stack: Option<&CallStack>) -> Option<VulkanCall> {
        let call = self.vulkan?;
        let is_others_work = stack.is_some_and(|stack| match call.is_own {
            // Code below a Vulkan call that is no driver is a layer, even if we do not know its name.
            true => matches!(stack.owner(), Some(CodeOrigin::Game | CodeOrigin::Overlay)),
            false => stack.has(CodeOrigin::Game) || stack.has(CodeOrigin::Overlay),
        });
        (!is_others_work).then_some(call)
    }

    fn class_in_call(&self, stack: Option<&CallStack>) -> Option<ActivityClass> {
        if stack.is_some_and(CallStack::is_compiling) {
            return Some(ActivityClass::Compile);
        }
        match self.call_served(stack)?.purpose {
            Purpose::Compile => Some(ActivityClass::Compile),
            Purpose::Memory => Some(ActivityClass::DeviceMemory),
            Purpose::WaitForGpu => Some(ActivityClass::Gpu),
            Purpose::Swapchain => Some(ActivityClass::Swapchain),
            Purpose::Submit | Purpose::Other => None,
        }
    }

    pub(super) fn class_of_sample(
        &self,
        stack: &CallStack,
        spin: Option<Polling>,
    ) -> ActivityClass {
        if let Some(work) = stack.runtime {
            return ActivityClass::of_runtime(work);
        }
        let is_called = [
            CodeOrigin::Game,
            CodeOrigin::Translator,
            CodeOrigin::Driver,
            CodeOrigin::OrbitLayer,
        ];
        let is_software_gpu = !self.holds_core
            && self.vulkan.is_none_or(|call| !call.is_own)
            && (stack.has(CodeOrigin::SoftwareGpu)
                || self.vulkan.is_some() && stack.has(CodeOrigin::Generated))
            && !is_called.iter().any(|origin| stack.has(*origin));
        match (self.class_in_call(Some(stack)), stack.kernel) {
            // A map or an upload of OpenGL waits for the GPU if that still uses the memory.
            (Some(ActivityClass::Swapchain | ActivityClass::DeviceMemory) | None, _)
                if is_software_gpu =>
            {
                ActivityClass::Gpu
            }
            (Some(class), _) => class,
            _ if spin == Some(Polling::Gpu) => ActivityClass::Gpu,
            (_, Some(KernelReason::PageFault)) => ActivityClass::PageFault,
            (_, Some(KernelReason::File | KernelReason::Transfer)) => ActivityClass::Io,
            _ => ActivityClass::Running,
        }
    }

    /// The class of a wait that no thread of the game ended, and whether that is only assumed.
    pub(super) fn class_of_wait(&self, wait: &Wait) -> (ActivityClass, bool) {
        use {ActivityClass as Class, KernelReason as Reason};
        let stack = wait.stack.as_deref();
        if wait.end == WaitEnd::Runtime {
            let work = stack.and_then(|it| it.runtime);
            return (work.map_or(Class::Gc, Class::of_runtime), false);
        }
        let is_unseen = matches!(wait.end, WaitEnd::Unknown | WaitEnd::Never);
        if let Some(class) = self.class_in_call(stack) {
            // Without the waker, a driver thread may as well have compiled, or had no core.
            return (
                class,
                is_unseen && matches!(class, Class::Gpu | Class::Swapchain),
            );
        }
        let is_in_driver = stack
            .and_then(CallStack::owner)
            .is_some_and(|it| it.is_graphics());
        let is_in_submit = self
            .call_served(stack)
            .is_some_and(|it| it.purpose == Purpose::Submit);
        match (wait.end, wait.reason()) {
            (_, Some(Reason::PageFault)) => (Class::PageFault, false),
            (WaitEnd::Timer, _) | (_, Some(Reason::Sleep)) => (Class::Sleep, false),
            // amdgpu blocks inside a submit until an earlier job is done.
            (_, Some(Reason::Device)) if is_in_driver || is_in_submit => (Class::Gpu, true),
            // A driver's own threads talk to the display server.
            (_, Some(Reason::Poll)) if is_in_driver => (Class::Swapchain, true),
            (_, Some(Reason::File)) => (Class::Io, false),
            (WaitEnd::Thread(_), Some(Reason::Synchronize)) => (Class::OutsideLock, false),
            (_, Some(Reason::Synchronize)) => (Class::Blocked, true),
            (WaitEnd::Thread(_) | WaitEnd::Interrupt, reason) => {
                (Class::Io, reason.is_none() && !wait.is_uninterruptible)
            }
            (_, Some(Reason::Transfer)) => (Class::Io, !wait.is_uninterruptible),
            // No thread of the game was found to have ended it, which leaves another program.
            (WaitEnd::Unknown, Some(Reason::Poll)) => (Class::Io, true),
            _ if wait.is_uninterruptible => (Class::Io, true),
            _ => (Class::Blocked, true),
        }
    }

    /// The class of a moment that no sample shows, and whether that is only assumed. `None` if
    /// nothing at all is known.
    pub(super) fn class_without_samples(&self, is_running: bool) -> Option<(ActivityClass, bool)> {
        match self.class_in_call(None) {
            Some(class) => Some((
                class,
                matches!(class, ActivityClass::Gpu | ActivityClass::Swapchain),
            )),
            None if !self.scopes.is_empty() => Some((ActivityClass::Running, !is_running)),
            None => is_running.then_some((ActivityClass::Unsampled, true)),
        }
    }

    /// What tells an activity from others of its class. Inside a Vulkan call that is the call, since
    /// the functions of a driver mean nothing to the game's developer.
    pub(super) fn path(&self, class: ActivityClass, stack: Option<&CallStack>) -> Vec<Step> {
        let call = |is_wanted: fn(Purpose) -> bool| {
            let call = self.vulkan.filter(|call| is_wanted(call.purpose));
            Vec::from_iter(call.map(|call| Step::VulkanCall(call.name)))
        };
        match class {
            ActivityClass::Compile => call(|purpose| purpose == Purpose::Compile),
            ActivityClass::DeviceMemory | ActivityClass::Swapchain => call(|_| true),
            ActivityClass::Gpu | ActivityClass::Gc => Vec::new(),
            // Nor do those of a runtime's compiler.
            ActivityClass::Jit => {
                let steps = stack
                    .iter()
                    .flat_map(|it| &it.steps)
                    .filter(|it| it.is_game_code());
                self.scopes.iter().chain(steps).copied().collect()
            }
            _ => [&self.scopes[..], stack.map_or(&[][..], |it| &it.steps)].concat(),
        }
    }
}
