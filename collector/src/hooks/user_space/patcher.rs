//! Writes trampolines into one process, and the jumps that lead to them.

use std::collections::BTreeMap;

use std::mem::offset_of;

use std::sync::Arc;
use std::time::{Duration, Instant};

use orbit_process::ProcessDir;
use orbit_shared_mem::hooks::{HookDirectory, ORIGINALS, PREPARE, Trampoline, tag};
use orbit_symbols::MapEntry;
use parking_lot::Mutex;
use zerocopy::{FromZeros, IntoBytes};

use super::relocate::Displaced;
use crate::hook_state::Detours;
use crate::hooks::HookError;
use crate::hooks::code::{ALREADY_PATCHED, JUMP_BYTES, RefusalReason};
use crate::hooks::inject::{self, InjectedLibrary, InjectedWork, RemoteProcess, StoppedThread};

const TRAMPOLINE_BYTES: u64 = size_of::<Trampoline>() as u64;
const ARENA_BYTES: u64 = 64 << 10;
/// A jump reaches 2 GiB; the rest is left for what the displaced instructions refer to.
const REACH: u64 = 1536 << 20;

/// A jump to be written.
pub(super) struct Patch {
    pub site: u64,
    pub tag: u32,
    pub displaced: Displaced,
}

pub(super) struct Patcher {
    library: InjectedLibrary,
    process: RemoteProcess,
    directory_at: u64,
    directory: HookDirectory,
    /// Every trampoline of every arena by its address, the free ones and earlier collectors' too.
    trampolines: BTreeMap<u64, Trampoline>,
    /// The trampoline of each site that we have patched.
    patched: BTreeMap<u64, u64>,
    pub detours: Arc<Mutex<Detours>>,
}

/// A patch whose trampoline is in the process, and which only lacks its jump.
struct PreparedPatch {
    site: u64,
    trampoline: u64,
    /// The address of each instruction that the jump will cut in two or cover, with that of its
    /// copy in the trampoline. A thread that is stopped at one is moved to the copy.
    moves: Vec<(u64, u64)>,
}

impl Patcher {
    /// Loads the library if need be, and takes out the jumps that a dead collector left.
    pub(super) fn attach(pid: u32, library: &[u8]) -> Result<Self, HookError> {
        if ProcessDir::new(pid).has_shadow_stack() {
            return Err(HookError::Unsupported(
                "the process has a shadow stack, which forbids user-space hooks; \
                 collect as root (--sudo), for uprobes"
                    .into(),
            ));
        }
        let library = inject::load_library(pid, library)?;
        let directory_at = library.call_as(InjectedWork::SignalSafe, PREPARE, &[])?;
        if directory_at == 0 {
            return Err(HookError::Load("it could not set up shared memory".into()));
        }
        let process = RemoteProcess::open(pid)?;
        let directory: HookDirectory = process.read(directory_at)?;
        let detours = Detours {
            stubs: directory.stubs,
            originals: process
                .open_memfd(directory.originals_fd, &ORIGINALS.to_string_lossy(), false)
                .ok(),
            trampolines: BTreeMap::new(),
        };
        let mut patcher = Self {
            library,
            process,
            directory_at,
            directory,
            trampolines: BTreeMap::new(),
            patched: BTreeMap::new(),
            detours: Arc::new(Mutex::new(detours)),
        };
        for &arena in directory.arenas.iter().take_while(|&&arena| arena != 0) {
            patcher.read_arena(arena)?;
        }
        let left = patcher
            .trampolines
            .iter()
            .filter(|(_, it)| it.tag != tag::OFF);
        patcher.patched = left
            .map(|(&address, trampoline)| (trampoline.site, address))
            .collect();
        patcher.remove(|_| true)?;
        Ok(patcher)
    }

    fn read_arena(&mut self, arena: u64) -> Result<(), HookError> {
        let mut all = vec![Trampoline::new_zeroed(); (ARENA_BYTES / TRAMPOLINE_BYTES) as usize];
        self.process.read_into(arena, all.as_mut_bytes())?;
        self.trampolines
            .extend((arena..).step_by(size_of::<Trampoline>()).zip(all));
        Ok(())
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.pid
    }

    /// Gives the collector time to find the ring of a library that has only just been loaded.
    pub(super) fn wait_for_reader(&self) -> Result<(), HookError> {
        let deadline = Instant::now() + Duration::from_secs(10);
        let is_heard_at = self.directory_at + offset_of!(HookDirectory, is_heard) as u64;
        while self.process.read::<u64>(is_heard_at)? == 0 {
            if Instant::now() > deadline {
                return Err(HookError::Timeout(
                    "the ring of Orbit's library to be found",
                ));
            }
            std::thread::sleep(Duration::from_millis(20));
            self.library
                .call_as(InjectedWork::SignalSafe, PREPARE, &[])?;
        }
        Ok(())
    }

    /// Tells the process where to wait when it has loaded a library.
    pub(super) fn set_gate(&self, name: &str) -> Result<(), HookError> {
        let address = self.directory_at + offset_of!(HookDirectory, gate) as u64;
        self.process
            .write(address, &[name.as_bytes(), &[0]].concat())
    }

    pub(super) fn has_patched(&self, site: u64) -> bool {
        self.patched.contains_key(&site)
    }

    /// Lets go of the sites whose jumps have vanished with their library.
    pub(super) fn forget_unloaded(&mut self) {
        let gone: Vec<u64> = self
            .patched
            .keys()
            .copied()
            .filter(|&site| !self.is_in_place(site))
            .collect();
        for site in gone {
            let _ = self.switch_off(site);
        }
    }

    fn is_in_place(&self, site: u64) -> bool {
        self.process
            .read(site)
            .is_ok_and(|bytes: [u8; JUMP_BYTES]| bytes == jump(site, self.patched[&site]))
    }

    fn switch_off(&mut self, site: u64) -> Result<(), HookError> {
        let Some(address) = self.patched.remove(&site) else {
            return Ok(());
        };
        self.trampolines
            .entry(address)
            .and_modify(|it| it.tag = tag::OFF);
        self.process.write(
            address + offset_of!(Trampoline, tag) as u64,
            tag::OFF.as_bytes(),
        )
    }

    /// Puts all the patches in during one stop of the process. Returns those refused, by site.
    pub(super) fn install(
        &mut self,
        patches: &[Patch],
    ) -> Result<Vec<(u64, RefusalReason)>, HookError> {
        let (mut ready, mut refused) = (Vec::new(), Vec::new());
        for patch in patches {
            match self.write_trampoline(patch)? {
                Ok(written) => ready.push(written),
                Err(refusal) => refused.push((patch.site, refusal)),
            }
        }
        if ready.is_empty() {
            return Ok(refused);
        }
        inject::as_tracer(|| {
            let threads = inject::stop_all(&self.process)?;
            self.process.check_unchanged()?;
            // Its library may have been unloaded meanwhile.
            ready.retain(|it| {
                self.process.read(it.site).ok() == Some(self.trampolines[&it.trampoline].original)
            });
            // If we die between these two steps, the threads that were moved still run correctly.
            let moves = ready
                .iter()
                .flat_map(|it| it.moves.iter().copied())
                .collect();
            threads
                .iter()
                .try_for_each(|thread| self.move_out(thread, &moves))?;
            for PreparedPatch {
                site, trampoline, ..
            } in &ready
            {
                self.process.write(*site, &jump(*site, *trampoline))?;
                self.patched.insert(*site, *trampoline);
            }
            Ok(refused)
        })
    }

    fn write_trampoline(
        &mut self,
        patch: &Patch,
    ) -> Result<Result<PreparedPatch, RefusalReason>, HookError> {
        let (site, bytes) = (patch.site, &patch.displaced.bytes);
        if self.process.read_up_to(site, bytes.len()) != *bytes {
            return Ok(Err(ALREADY_PATCHED.into()));
        }
        let build = |address: u64| {
            let relocated = patch.displaced.relocate(site, address)?;
            let mut trampoline = Trampoline {
                site,
                entry: self.directory.entry,
                tag: patch.tag,
                ..Trampoline::new_zeroed()
            };
            trampoline.original.copy_from_slice(&bytes[..JUMP_BYTES]);
            trampoline.code[..relocated.code.len()].copy_from_slice(&relocated.code);
            Ok::<_, RefusalReason>((address, trampoline, relocated.origins))
        };
        // An earlier recording's trampoline serves again, so hooking over and over takes no memory.
        let near = || {
            self.trampolines
                .range(site.saturating_sub(REACH)..site.saturating_add(REACH))
        };
        let earlier = near().filter(|(_, old)| old.site == site);
        let earlier = earlier
            .filter_map(|(&address, old)| {
                build(address)
                    .ok()
                    .filter(|(_, new, _)| new.code == old.code)
            })
            .next();
        let free = || {
            near()
                .find(|(_, it)| it.site == 0)
                .map(|(&address, _)| build(address))
        };
        let (address, trampoline, origins) = match earlier.map(Ok).or_else(free) {
            Some(Ok(built)) => built,
            Some(Err(refusal)) => return Ok(Err(refusal)),
            None if self.add_arena(site)? => return self.write_trampoline(patch),
            None => return Ok(Err("no memory is free within a jump's reach of it".into())),
        };
        self.process.write(address, trampoline.as_bytes())?;
        self.trampolines.insert(address, trampoline);

        let code = address + offset_of!(Trampoline, code) as u64;
        let copies = origins
            .iter()
            .map(|&(offset, origin)| (code + offset as u64, origin));
        self.detours.lock().trampolines.extend(copies.clone());
        let moves =
            copies.filter(|&(_, origin)| origin > site && origin < site + JUMP_BYTES as u64);
        Ok(Ok(PreparedPatch {
            site,
            trampoline: address,
            moves: moves.map(|(copy, origin)| (origin, copy)).collect(),
        }))
    }

    fn add_arena(&mut self, site: u64) -> Result<bool, HookError> {
        let Some(index) = self.directory.arenas.iter().position(|&arena| arena == 0) else {
            return Ok(false);
        };
        let process = &self.process;
        let mapped = inject::borrow_thread(process, InjectedWork::SignalSafe, |thread| {
            // Another thread may take a place first.
            let mut places = places_near(&process.maps()?, site).into_iter().take(8);
            Ok(places.find_map(|place| {
                thread
                    .map(place, ARENA_BYTES, libc::PROT_READ | libc::PROT_EXEC)
                    .ok()
            }))
        })?;
        let Some(arena) = mapped else {
            return Ok(false);
        };
        self.directory.arenas[index] = arena;
        let listed_at = self.directory_at + (offset_of!(HookDirectory, arenas) + 8 * index) as u64;
        self.process.write(listed_at, arena.as_bytes())?;
        self.read_arena(arena).map(|()| true)
    }

    /// Moves a thread that is between two displaced instructions into their trampoline, and likewise
    /// one that will go back there when its signal handler returns.
    fn move_out(
        &self,
        thread: &StoppedThread,
        moves: &BTreeMap<u64, u64>,
    ) -> Result<(), HookError> {
        const HANDLER_STACK_BYTES: usize = 256 << 10;
        const USER_CODE_SEGMENT: u16 = 0x33;
        let mut registers = thread.registers()?;
        if let Some(&copy) = moves.get(&registers.rip) {
            registers.rip = copy;
            thread.set_registers(&registers)?;
        }
        // A signal frame holds the instruction pointer, the flags and the code segment in a row.
        let sp = registers.rsp & !7;
        let stack = self.process.read_up_to(sp, HANDLER_STACK_BYTES);
        for (index, words) in stack.as_chunks::<8>().0.windows(3).enumerate() {
            if u64::from_le_bytes(words[2]) as u16 == USER_CODE_SEGMENT
                && let Some(copy) = moves.get(&u64::from_le_bytes(words[0]))
            {
                self.process.write(sp + 8 * index as u64, copy.as_bytes())?;
            }
        }
        Ok(())
    }

    /// Takes out the patches that `is_unwanted` picks by tag. Their trampolines stay, for
    /// the threads that are in them.
    pub(super) fn remove(&mut self, is_unwanted: impl Fn(u32) -> bool) -> Result<(), HookError> {
        let unwanted = self
            .patched
            .iter()
            .filter(|&(_, address)| is_unwanted(self.trampolines[address].tag));
        let sites: Vec<u64> = unwanted.map(|(&site, _)| site).collect();
        if sites.is_empty() {
            return Ok(());
        }
        // If this fails, the tags stay, and tell the next collector which jumps to take out.
        inject::as_tracer(|| {
            let _threads = inject::stop_all(&self.process)?;
            let mut in_place = sites.iter().filter(|&&site| self.is_in_place(site));
            in_place.try_for_each(|site| {
                self.process
                    .write(*site, &self.trampolines[&self.patched[site]].original)
            })
        })?;
        sites.into_iter().try_for_each(|site| self.switch_off(site))
    }
}

fn jump(site: u64, trampoline: u64) -> [u8; JUMP_BYTES] {
    let code = trampoline.wrapping_add(offset_of!(Trampoline, code) as u64);
    let [a, b, c, d] =
        (code.wrapping_sub(site).wrapping_sub(JUMP_BYTES as u64) as u32).to_le_bytes();
    [0xe9, a, b, c, d]
}

/// Free places for an arena, nearest first, that neither the heap nor the stack will grow into.
fn places_near(maps: &[MapEntry], site: u64) -> Vec<u64> {
    const STACK_ROOM: u64 = 64 << 20;
    let (mut places, mut free_from) = (Vec::new(), ARENA_BYTES);
    for entry in maps {
        let free = entry.start.saturating_sub(free_from);
        if entry.path.as_os_str() == "[stack]" {
            places.extend((free > STACK_ROOM).then_some(free_from));
        } else if free >= ARENA_BYTES {
            places.push(entry.start - ARENA_BYTES);
        }
        free_from = free_from.max(entry.end);
    }
    places.retain(|place| place.abs_diff(site) < REACH - ARENA_BYTES);
    places.sort_by_key(|place| place.abs_diff(site));
    places
}
