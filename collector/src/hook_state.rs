//! What the other parts of a recording need to know of hooks. The ring's decoder needs the function
//! behind each record's tag. Sampling needs to undo the changes that hooks make to return
//! addresses, or it could not unwind through a hooked call.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use orbit_shared_mem::hooks::{STUB_BYTES, STUBS, Trampoline, tag};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

/// A function that is being timed.
pub(crate) struct HookedFunction {
    pub tag: u32,
    pub name: String,
    /// It is called too often, and its hook is to come out.
    pub too_hot: AtomicBool,
}

/// A sampled stack, in which the addresses that hooks have replaced are to be put back.
pub(crate) struct StackToRestore<'a> {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub sp: u64,
    pub ip: &'a mut u64,
    /// From `sp` upwards.
    pub stack: &'a mut [u8],
    /// Return addresses that the kernel found by frame pointers.
    pub chain: &'a mut [u64],
}

/// The addresses that user-space hooks have added to one process.
pub(crate) struct Detours {
    pub stubs: u64,
    /// The stubs' return addresses.
    pub originals: Option<File>,
    /// From an instruction of a trampoline to the one of the game that it stands for.
    pub trampolines: BTreeMap<u64, u64>,
}

impl Detours {
    /// Unwinders look up the byte before a return address, which must lie in the hooked function.
    fn original_return(&self, address: u64) -> Option<u64> {
        let original = self.original(address)?;
        let follows_entry = address as usize % size_of::<Trampoline>() == Trampoline::RETURN_OFFSET;
        Some(original.wrapping_add(follows_entry.into()))
    }

    fn original(&self, address: u64) -> Option<u64> {
        let stub = address.wrapping_sub(self.stubs) / STUB_BYTES as u64;
        if stub >= STUBS as u64 {
            return self.trampolines.get(&address).copied();
        }
        let mut original = [0; 8];
        self.originals
            .as_ref()?
            .read_exact_at(&mut original, 8 * stub)
            .ok()?;
        Some(u64::from_le_bytes(original)).filter(|&original| original != 0)
    }
}

/// A return probe overwrites a return address on the stack. By thread and stack address, this lists
/// the original return addresses, each with the time from which it was there.
type Overwritten = BTreeMap<(u32, u64), VecDeque<(u64, u64)>>;

#[derive(Default)]
struct HookTables {
    functions: Vec<Arc<HookedFunction>>,
    detours: FxHashMap<u32, Arc<Mutex<Detours>>>,
    own_code: FxHashMap<u32, Vec<Range<u64>>>,
    overwritten: Overwritten,
    /// The time up to which `overwritten` is complete. `None` unless return probes are in use.
    probes_read_until: Option<u64>,
}

pub(crate) struct HookState {
    /// Random, so that the hooks which a dead collector left behind are not taken for ours.
    first_tag: u32,
    alters_stacks: AtomicBool,
    state: Mutex<HookTables>,
    progress: Condvar,
}

impl Default for HookState {
    fn default() -> Self {
        Self {
            first_tag: tag::FIRST_FUNCTION + (RandomState::new().hash_one(0) as u32 >> 2),
            alters_stacks: AtomicBool::new(false),
            state: Mutex::default(),
            progress: Condvar::new(),
        }
    }
}

impl HookState {
    pub(crate) fn add_function(&self, name: &str) -> Arc<HookedFunction> {
        let functions = &mut self.state.lock().functions;
        let hooked = Arc::new(HookedFunction {
            tag: self.first_tag + functions.len() as u32,
            name: name.to_owned(),
            too_hot: AtomicBool::new(false),
        });
        functions.push(hooked.clone());
        hooked
    }

    pub(crate) fn function(&self, tag: u32) -> Option<Arc<HookedFunction>> {
        let index = tag.checked_sub(self.first_tag)?;
        self.state.lock().functions.get(index as usize).cloned()
    }

    pub(crate) fn set_detours(&self, pid: u32, detours: Arc<Mutex<Detours>>) {
        self.state.lock().detours.insert(pid, detours);
        self.alters_stacks.store(true, Relaxed);
    }

    /// A forked child has its parent's hooks.
    pub(crate) fn inherit(&self, pid: u32, parent: u32) {
        let state = &mut *self.state.lock();
        if let Some(detours) = state.detours.get(&parent).cloned() {
            state.detours.entry(pid).or_insert(detours);
        }
        if let Some(code) = state.own_code.get(&parent).cloned() {
            state.own_code.entry(pid).or_insert(code);
        }
    }

    pub(crate) fn set_own_code(&self, pid: u32, code: Vec<Range<u64>>) {
        self.state.lock().own_code.insert(pid, code);
    }

    /// Where Orbit's libraries lie in a process. Their calls are not the game's.
    pub(crate) fn own_code(&self, pid: u32) -> Vec<Range<u64>> {
        self.state
            .lock()
            .own_code
            .get(&pid)
            .cloned()
            .unwrap_or_default()
    }

    /// Notes the return address of a call that may get a return probe.
    pub(crate) fn note_return_address(&self, tid: u32, slot: u64, time: u64, address: u64) {
        const MOST_SLOTS: usize = 1 << 12;
        const MOST_CHANGES: usize = 1 << 12;
        let overwritten = &mut self.state.lock().overwritten;
        if overwritten.len() >= MOST_SLOTS {
            let mut times: Vec<u64> = overwritten
                .values()
                .filter_map(|changes| Some(changes.back()?.0))
                .collect();
            let median = *times.select_nth_unstable(MOST_SLOTS / 2).1;
            overwritten.retain(|_, changes| changes.back().is_some_and(|last| last.0 > median));
        }
        let changes = overwritten.entry((tid, slot)).or_default();
        if changes.back().is_none_or(|last| last.1 != address) {
            if changes.len() == MOST_CHANGES {
                changes.pop_front();
            }
            changes.push_back((time, address));
        }
    }

    pub(crate) fn set_probes_read_until(&self, time: u64) {
        self.state.lock().probes_read_until = Some(time);
        self.alters_stacks.store(true, Relaxed);
        self.progress.notify_all();
    }

    /// Whether any stack needs [`Self::restore_stack`].
    pub(crate) fn alters_stacks(&self) -> bool {
        self.alters_stacks.load(Relaxed)
    }

    /// Makes a stack look as it would without hooks. Time in a trampoline goes to its function.
    pub(crate) fn restore_stack(&self, mut snapshot: StackToRestore<'_>) {
        let is_behind = |state: &mut HookTables| {
            state
                .probes_read_until
                .is_some_and(|until| until < snapshot.time)
        };
        let (mut state, patience) = (self.state.lock(), Duration::from_millis(200));
        self.progress
            .wait_while_for(&mut state, is_behind, patience);
        undo_return_probes(&state.overwritten, &mut snapshot);
        let Some(detours) = state.detours.get(&snapshot.pid).cloned() else {
            return;
        };
        drop(state);

        let detours = detours.lock();
        // Most words on a stack are numbers below all of our addresses, and comparing is quicker
        // than a look-up.
        let first = detours
            .trampolines
            .keys()
            .next()
            .map_or(detours.stubs, |&at| at.min(detours.stubs));
        for word in snapshot.stack.as_chunks_mut::<8>().0 {
            let address = u64::from_le_bytes(*word);
            if address >= first
                && let Some(original) = detours.original_return(address)
            {
                *word = original.to_le_bytes();
            }
        }
        for address in snapshot.chain {
            *address = detours.original_return(*address).unwrap_or(*address);
        }
        *snapshot.ip = detours.original(*snapshot.ip).unwrap_or(*snapshot.ip);
    }
}

fn undo_return_probes(overwritten: &Overwritten, snapshot: &mut StackToRestore<'_>) {
    let end = snapshot.sp.saturating_add(snapshot.stack.len() as u64);
    for (&(_, slot), changes) in overwritten.range((snapshot.tid, snapshot.sp)..(snapshot.tid, end))
    {
        let Some(word) = snapshot.stack[(slot - snapshot.sp) as usize..].first_chunk_mut::<8>()
        else {
            continue;
        };
        let before = changes.partition_point(|&(since, _)| since <= snapshot.time);
        // The kernel's trampoline is the start of a page.
        if u64::from_le_bytes(*word).is_multiple_of(4096) && before > 0 {
            *word = changes[before - 1].1.to_le_bytes();
        }
    }
}
