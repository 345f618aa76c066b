//! What a module says about one of its instructions, worked out once.

use std::collections::hash_map::Entry;

use orbit_symbols::Image;
use orbit_symbols::frames::Scratch;
use rustc_hash::FxHashMap;

use crate::maps::{CodeMap, DescribingImage};
use crate::rule::Rule;
use crate::{Arch, StackFrame, idioms, wine};

/// The size of the cache, which comes to about 8 MB. A game's hot code fills only a part of it.
const MOST_SITES: usize = 56_000;

/// How to leave a frame.
pub(crate) enum UnwindStep {
    Rule(Rule),
    Root,
    SignalFrame,
    WineDispatcher,
    Damaged,
    Untabled,
}

pub(crate) struct UnwindSite {
    pub(crate) frame: StackFrame,
    pub(crate) step: UnwindStep,
}

#[derive(Default)]
pub(crate) struct UnwindSiteCache {
    /// By program counter, doubled, plus one if it was interrupted rather than returned to.
    sites: FxHashMap<u64, UnwindSite>,
    thread_starts: FxHashMap<u64, bool>,
    scratch: Scratch,
}

impl UnwindSiteCache {
    /// `None` if `pc` is in no module.
    #[inline]
    pub(crate) fn get(
        &mut self,
        maps: &CodeMap,
        pc: u64,
        interrupted: bool,
    ) -> Option<&UnwindSite> {
        if pc >> 63 != 0 {
            return None;
        }
        match self.sites.entry(pc << 1 | u64::from(interrupted)) {
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(unknown) => {
                Some(unknown.insert(UnwindSite::new(maps, pc, interrupted, &mut self.scratch)?))
            }
        }
    }

    /// Whether the return address `pc` lies in the function with which libc starts a thread or calls `main`.
    pub(crate) fn is_thread_start(&mut self, maps: &CodeMap, pc: u64) -> bool {
        const LONGEST: u64 = 4096;
        let examine = || {
            let region = maps.at(pc)?;
            let image = region.image()?;
            let function = image
                .frames()
                .function(pc.wrapping_sub(region.bias).wrapping_sub(1))?;
            let len = function
                .end
                .checked_sub(function.start)
                .filter(|&len| len <= LONGEST)?;
            Some(idioms::ends_thread(
                image.arch(),
                &image.read(function.start, len).ok()?,
            ))
        };
        *self
            .thread_starts
            .entry(pc)
            .or_insert_with(|| examine() == Some(true))
    }

    pub(crate) fn forget(&mut self, start: u64, end: u64) {
        // A return address may be the one just after the last instruction.
        self.sites
            .retain(|_, site| !(start..=end).contains(&site.frame.pc));
        self.thread_starts
            .retain(|pc, _| !(start..=end).contains(pc));
    }

    /// Forgets the code whose file has the process's own addresses, as a JIT's has.
    pub(crate) fn forget_unrelocated(&mut self) {
        self.sites
            .retain(|_, site| site.frame.address.abs_diff(site.frame.pc) > 1);
    }

    pub(crate) fn trim(&mut self) {
        if self.sites.len() > MOST_SITES {
            self.sites.clear();
            self.thread_starts.clear();
        }
    }
}

impl UnwindSite {
    #[cold]
    fn new(maps: &CodeMap, pc: u64, interrupted: bool, scratch: &mut Scratch) -> Option<Self> {
        let within_call = pc.wrapping_sub(u64::from(!interrupted));
        let DescribingImage {
            image,
            bias,
            module,
        } = maps.described(within_call)?;
        let (address, exact) = (within_call.wrapping_sub(bias), pc.wrapping_sub(bias));
        let step = step(image, address, exact, scratch);
        // Nothing called the code to which a handler or a context returns, so the byte before it is another function's.
        let was_called = match &step {
            UnwindStep::SignalFrame => false,
            UnwindStep::Rule(rule) => !rule.is_signal_frame(),
            UnwindStep::Root => !is_context_start(image, exact),
            _ => true,
        };
        let address = if was_called { address } else { exact };
        Some(Self {
            frame: StackFrame {
                module: Some(module),
                address,
                pc,
            },
            step,
        })
    }
}

fn step(image: &Image, address: u64, exact: u64, scratch: &mut Scratch) -> UnwindStep {
    let arch = image.arch();
    let is_signal_return =
        || idioms::is_signal_return(arch, &image.read(exact, 16).unwrap_or_default());
    match image.frames().row(address, address == exact, scratch) {
        // The vDSO's tables, where it has any, describe only the frame record and lose the interrupted function.
        _ if arch == Arch::Arm64 && image.size() < 1 << 16 && is_signal_return() => {
            UnwindStep::SignalFrame
        }
        _ if wine::is_dispatcher(image, address) => UnwindStep::WineDispatcher,
        Some(Ok(row)) => Rule::new(row, arch).map_or(UnwindStep::Root, UnwindStep::Rule),
        Some(Err(_)) => UnwindStep::Damaged,
        None if is_signal_return() => UnwindStep::SignalFrame,
        None if is_entry_code(image, address)
            || (address != exact && is_context_start(image, exact)) =>
        {
            UnwindStep::Root
        }
        None => UnwindStep::Untabled,
    }
}

/// The dynamic loader's `_start` and `_dl_start_user` have no unwind table.
fn is_entry_code(image: &Image, address: u64) -> bool {
    const LONGEST: u64 = 128;
    let offset = address.wrapping_sub(image.entry());
    let code = || image.read(image.entry(), LONGEST).unwrap_or_default();
    offset < LONGEST
        && !image.is_windows()
        && idioms::start_up_len(image.arch(), &code()).is_some_and(|len| offset < len)
}

/// `makecontext` plants the first byte of a function as the return address of a fiber's entry point.
fn is_context_start(image: &Image, return_address: u64) -> bool {
    let frames = image.frames();
    frames
        .function(return_address)
        .is_some_and(|function| function.start == return_address)
        && frames.function(return_address.wrapping_sub(1)).is_none()
        && (image.read(return_address.wrapping_sub(8), 8))
            .is_ok_and(|code| !idioms::ends_with_call(image.arch(), &code))
}
