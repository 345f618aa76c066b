//! The function pointers that the game gets in place of the real ones.
//!
//! One name can stand for several functions at once: libGL's, libGLX's, an overlay's and ANGLE's. So
//! each pair of a hook and a real function gets a stub of its own, and a call always reaches the
//! function that the game asked for.
//!
//! Every intercepted function takes only integers and pointers, so all are handled alike, as a list
//! of machine words.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

/// Enough for every hook to have a dozen real functions.
const STUBS: usize = 2048;
const STUB_BYTES: usize = 10;
/// The arguments of `glGetTextureSubImage`.
pub(crate) const MOST_WORDS: usize = 12;
const WORDS_IN_REGISTERS: usize = if usize::BITS == 64 { 6 } else { 0 };

/// A function that is intercepted.
pub(crate) struct Hook {
    /// Its name, and those of extensions' functions with the same arguments.
    pub(crate) names: &'static [&'static CStr],
    /// How many machine words its arguments take.
    pub(crate) words: usize,
    /// Calls [`Invocation::forward`] once, and returns its result.
    pub(crate) run: fn(&Invocation) -> u64,
}

/// One call by the game.
pub(crate) struct Invocation {
    pub(crate) hook: &'static Hook,
    /// The address of the real function.
    pub(crate) target: usize,
    pub(crate) words: [usize; MOST_WORDS],
}

impl Invocation {
    /// A 32-bit argument. The rest of its word is undefined.
    pub(crate) fn int(&self, index: usize) -> u32 {
        self.words[index] as u32
    }

    /// Calls the real function. The result is the content of the result registers, of which only as
    /// many bits have a meaning as the function returns.
    #[inline]
    pub(crate) fn forward(&self) -> u64 {
        type W = usize;
        type Target = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W) -> u64;
        let [a, b, c, d, e, f, g, h, i, j, k, l] = self.words;
        // SAFETY: the arguments are the game's own. On both architectures the caller removes the
        // arguments from the stack, so a function may be given more than it takes.
        unsafe { mem::transmute::<usize, Target>(self.target)(a, b, c, d, e, f, g, h, i, j, k, l) }
    }
}

static ASSIGNED: [OnceLock<(&Hook, usize)>; STUBS] = [const { OnceLock::new() }; STUBS];
static STUBS_TAKEN: AtomicUsize = AtomicUsize::new(0);

fn address_of(stub: usize) -> usize {
    all_stubs as *const () as usize + stub * STUB_BYTES
}

pub(crate) fn is_stub(address: usize) -> bool {
    (address_of(0)..address_of(STUBS)).contains(&address)
}

/// The stub that [`wrap`] has given out for a function.
pub(crate) fn existing(hook: &'static Hook, target: usize) -> Option<usize> {
    let is_wanted =
        |&(other, its_target): &(&Hook, _)| ptr::eq(hook, other) && its_target == target;
    let mut taken = ASSIGNED.iter().take(STUBS_TAKEN.load(Relaxed));
    (taken.position(|it| it.get().is_some_and(is_wanted))).map(address_of)
}

/// A function that runs `hook` around `target`; or `target` itself, if no stub is left.
pub(crate) fn wrap(hook: &'static Hook, target: usize) -> usize {
    let assign = || {
        let next = |taken| (taken < STUBS).then_some(taken + 1);
        let stub = STUBS_TAKEN.fetch_update(Relaxed, Relaxed, next).ok()?;
        ASSIGNED[stub].set((hook, target)).ok()?;
        Some(address_of(stub))
    };
    match is_stub(target) {
        true => target,
        false => existing(hook, target).or_else(assign).unwrap_or(target),
    }
}

thread_local! {
    /// The place on the stack of the hook that is running, or 0.
    static RUNNING: Cell<usize> = const { Cell::new(0) };
}

/// # Safety
/// `stub` must have been given out, and the pointers must lead to its caller's arguments.
unsafe extern "C-unwind" fn dispatch(
    stub: usize,
    registers: *const usize,
    stack: *const usize,
) -> u64 {
    let Some(&(hook, target)) = ASSIGNED.get(stub).and_then(OnceLock::get) else {
        return 0;
    };
    let mut words = [0; MOST_WORDS];
    for (index, word) in words.iter_mut().enumerate().take(hook.words) {
        let place = match index.checked_sub(WORDS_IN_REGISTERS) {
            Some(on_stack) => stack.wrapping_add(on_stack),
            None => registers.wrapping_add(index),
        };
        // SAFETY: the caller has passed this many words.
        *word = unsafe { place.read() };
    }
    let call = Invocation {
        hook,
        target,
        words,
    };
    // A call from within another is an overlay's or a driver's, and often the same swap on its way
    // down. A place on the stack, unlike a flag, is put right by a later call if the game has left
    // a hook by `longjmp` or an exception.
    if RUNNING.get() > stack as usize {
        return call.forward();
    }
    RUNNING.set(stack as usize);
    let result = (hook.run)(&call);
    RUNNING.set(0);
    result
}

/// Each stub is `mov eax, NUMBER; jmp enter`, spelt in bytes so that all have one length.
#[unsafe(naked)]
unsafe extern "C" fn all_stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lorbit_stub, 0",
        ".rept {stubs}",
        ".byte 0xb8",
        ".long .Lorbit_stub",
        ".byte 0xe9",
        ".long {enter} - . - 4",
        ".set .Lorbit_stub, .Lorbit_stub + 1",
        ".endr",
        ".cfi_endproc",
        stubs = const STUBS,
        enter = sym enter,
    )
}

/// Calls [`dispatch`] for the stub whose number is in `eax`.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "and rsp, -16",
        "push r9; push r8; push rcx; push rdx; push rsi; push rdi",
        "mov edi, eax",
        "mov rsi, rsp",
        "lea rdx, [rbp + 16]",
        "call {dispatch}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        dispatch = sym dispatch,
    )
}

/// Calls [`dispatch`] for the stub whose number is in `eax`. Old 32-bit games align the stack to only
/// 4 bytes.
#[cfg(target_arch = "x86")]
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "push ebp",
        ".cfi_def_cfa_offset 8",
        ".cfi_offset ebp, -8",
        "mov ebp, esp",
        ".cfi_def_cfa_register ebp",
        "and esp, -16",
        "lea ecx, [ebp + 8]",
        "push 0; push ecx; push 0; push eax",
        "call {dispatch}",
        "leave",
        ".cfi_def_cfa esp, 4",
        ".cfi_restore ebp",
        "ret",
        ".cfi_endproc",
        dispatch = sym dispatch,
    )
}
