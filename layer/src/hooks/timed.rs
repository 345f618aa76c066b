//! The macro for hooks that have nothing to do but time their call.

/// Declares hooks that only time their call. After the arrow come its name and its amount.
macro_rules! timed_hooks {
    ($($hook:ident($handle:ident: $owner:ty $(, $argument:ident: $type:ty)*)
        => $function:ident, $amount:expr;)*) => {$(
        pub(super) unsafe extern "system" fn $hook<const C: usize>(
            $handle: $owner,
            $($argument: $type),*
        ) -> vk::Result {
            // SAFETY: the handle is live.
            let device = unsafe { DeviceState::of($handle) };
            CallTimer::start(device, VulkanFunction::$function, $amount as u64)
                .time(|| down!(device, C($handle $(, $argument)*) -> vk::Result))
        }
    )*};
}
pub(super) use timed_hooks;
