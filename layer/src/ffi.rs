//! Reading what the game passes, and passing it on.

use std::ffi::{CStr, c_char, c_void};
use std::{iter, slice};

use ash::vk;
use orbit_shared_mem::vulkan::MAX_TEXT;

/// `VkAllocationCallbacks`, or any other pointer that the layer only hands on.
pub(crate) type Opaque = *const c_void;

/// More than the number of hooked functions. `hooks::commands` checks that it is.
pub(crate) const MOST_HOOKS: usize = 256;

/// The next layer's version of each hooked function, at that function's place in `hooks::commands`.
pub(crate) type NextFunctions = [vk::PFN_vkVoidFunction; MOST_HOOKS];

/// Calls the next layer's version of the hook numbered `$command`, with arguments of the hook's
/// own types. Where the next layer has none, it does nothing and succeeds.
macro_rules! down {
    (@infer $argument:expr) => { _ };
    ($device:expr, $command:ident($($argument:expr),*)) => {
        down!($device, $command($($argument),*) -> ())
    };
    ($device:expr, $command:ident($($argument:expr),*) -> $result:ty) => {
        match $device.next[$command] {
            // SAFETY: the pointer was resolved under this hook's name, so it has this hook's
            // signature, and the arguments are the game's own or equivalent to them.
            Some(next) => unsafe {
                #[allow(clippy::missing_transmute_annotations)]
                let next: unsafe extern "system" fn($(down!(@infer $argument)),*) -> $result =
                    std::mem::transmute(next);
                next($($argument),*)
            },
            None => <$result>::default(),
        }
    };
}

/// An array of the game's. Vulkan allows any pointer when the count is 0.
///
/// # Safety
/// A non-null `items` with a non-zero `count` must point to that many items for `'a`.
pub(crate) unsafe fn array<'a, T>(items: *const T, count: u32) -> &'a [T] {
    if items.is_null() || count == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(items, count as usize) }
}

/// The start of a label or object name; empty for a null one.
///
/// # Safety
/// A non-null `text` must be NUL-terminated and live for `'a`.
#[inline]
pub(crate) unsafe fn text<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: `strnlen` stops at the terminator, so the slice lies inside the string.
    unsafe { slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_TEXT)) }
}

/// A `pNext` chain.
#[derive(Clone, Copy)]
pub(crate) struct NextChain<'a>(Option<&'a vk::BaseInStructure<'a>>);

impl<'a> NextChain<'a> {
    /// # Safety
    /// `next` must be null or a valid chain for `'a`.
    pub(crate) unsafe fn new(next: Opaque) -> Self {
        // SAFETY: every structure of a chain starts like `BaseInStructure`.
        Self(unsafe { next.cast::<vk::BaseInStructure>().as_ref() })
    }

    /// Each structure's type and address.
    pub(crate) fn nodes(self) -> impl Iterator<Item = (vk::StructureType, Opaque)> {
        // SAFETY: the chain is valid, so each link is null or another structure.
        iter::successors(self.0, |node| unsafe { node.p_next.as_ref() })
            .map(|node| (node.s_type, std::ptr::from_ref(node).cast()))
    }

    pub(crate) fn find<T: vk::TaggedStructure>(self) -> Option<&'a T> {
        let (_, node) = self.nodes().find(|(tag, _)| *tag == T::STRUCTURE_TYPE)?;
        // SAFETY: the tag says that the structure is a `T`.
        Some(unsafe { &*node.cast() })
    }
}

/// The extensions named in a create info, to which the layer may add.
pub(crate) struct Extensions(pub(crate) Vec<*const c_char>);

impl Extensions {
    /// # Safety
    /// `names` must hold `count` C strings that outlive the result.
    pub(crate) unsafe fn new(names: *const *const c_char, count: u32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { array(names, count) }.to_vec())
    }

    pub(crate) fn has(&self, wanted: &CStr) -> bool {
        // SAFETY: each entry is a live C string.
        let is_wanted = |&name| unsafe { CStr::from_ptr(name) } == wanted;
        self.0.iter().any(is_wanted)
    }

    /// Returns whether the game had not asked for it.
    pub(crate) fn add(&mut self, name: &'static CStr) -> bool {
        let missing = !self.has(name);
        if missing {
            self.0.push(name.as_ptr());
        }
        missing
    }
}
