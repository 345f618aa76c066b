//! The symbols that the dynamic loader sees.
//!
//! They are few, since each hides every other definition of its name in the process: `dlsym`, and
//! those functions of GLX and EGL that a game calls before [`imports`] can have run.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use libc::{RTLD_DEFAULT, RTLD_NEXT};

use crate::loader::{self, Handle, Library};
use crate::process::contain;
use crate::stubs::{self, Hook};
use crate::{imports, table};

/// The body of an exported function. It asks `$route(first, second, caller, &mut answer)` where to
/// go, and *jumps* there with the game's arguments and return address, which is how glibc tells what
/// `RTLD_NEXT` means. If the route is 0, it returns `answer`.
#[cfg(target_arch = "x86_64")]
macro_rules! follow {
    ($route:path) => {
        naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "and rsp, -16",
            "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push 0; push 0",
            "mov rdx, [rbp + 8]",
            "mov rcx, rsp",
            "call {route}",
            "mov r11, rax",
            "pop rax; pop r9; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
            "leave",
            ".cfi_def_cfa rsp, 8",
            ".cfi_restore rbp",
            "test r11, r11",
            "jz 2f",
            "jmp r11",
            "2: ret",
            ".cfi_endproc",
            route = sym $route,
        )
    };
}

#[cfg(target_arch = "x86")]
macro_rules! follow {
    ($route:path) => {
        naked_asm!(
            ".cfi_startproc",
            "push ebp",
            ".cfi_def_cfa_offset 8",
            ".cfi_offset ebp, -8",
            "mov ebp, esp",
            ".cfi_def_cfa_register ebp",
            "push 0",
            "mov eax, esp",
            "and esp, -16",
            "push eax; push dword ptr [ebp + 4]; push dword ptr [ebp + 12]; push dword ptr [ebp + 8]",
            "call {route}",
            "mov ecx, eax",
            "mov eax, [ebp - 4]",
            "leave",
            ".cfi_def_cfa esp, 4",
            ".cfi_restore ebp",
            "test ecx, ecx",
            "jz 2f",
            "jmp ecx",
            "2: ret",
            ".cfi_endproc",
            route = sym $route,
        )
    };
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    follow!(route_dlsym)
}

/// For a name that is not OpenGL's, this allocates nothing and, after the first time, calls nothing.
unsafe extern "C" fn route_dlsym(
    handle: Handle,
    name: *const c_char,
    caller: usize,
    answer: &mut usize,
) -> usize {
    let begins_with = |start: &[u8]| {
        // SAFETY: the name is terminated, and the comparison stops at the first difference.
        (start.iter().zip(0..)).all(|(byte, at)| unsafe { *name.add(at) } as u8 == *byte)
    };
    let may_be_hooked = !name.is_null() && (begins_with(b"gl") || begins_with(b"egl"));
    let own_answer = || {
        // SAFETY: the name is terminated.
        let name = unsafe { CStr::from_ptr(name) };
        answer_lookup(table::find(name)?, handle, name, caller)
    };
    match may_be_hooked.then(|| contain(own_answer)).flatten() {
        Some(address) => *answer = address,
        None => return loader::next_dlsym(),
    }
    0
}

/// What `dlsym` returns for a function that has a hook. `None` leaves the answer to the next `dlsym`.
fn answer_lookup(hook: &'static Hook, handle: Handle, name: &CStr, caller: usize) -> Option<usize> {
    if handle == RTLD_NEXT {
        // Only the executable comes before us, and would find our export where there is no OpenGL.
        let finds_only_ours = loader::is_exported(name)
            && loader::is_in_executable(caller)
            && loader::look_up_aloud(RTLD_NEXT, name).is_none();
        return finds_only_ours.then_some(0);
    }
    let mut found = loader::look_up_with(loader::next_dlsym(), handle, name)?;
    if let Some(stub) = stubs::existing(hook, found) {
        return Some(stub);
    }
    if !stubs::is_stub(found) && loader::is_in_this_library(found) {
        // Without our export, the search would have gone on: first through the global libraries, and
        // then through those of the caller.
        let own_scope = || Library::holding(caller).filter(|_| handle == RTLD_DEFAULT);
        let hidden = loader::look_up(RTLD_NEXT, name).or_else(|| own_scope()?.function(name));
        match hidden.or_else(|| loader::look_up_aloud(RTLD_NEXT, name)) {
            Some(hidden) => found = hidden,
            None => return Some(0),
        }
    }
    Some(match loader::is_foreign_function(found) {
        true => stubs::wrap(hook, found),
        false => found,
    })
}

/// Where a call of one of our exports goes on to. It is 0 if the process has no such function.
fn route_export(name: &CStr, global: &AtomicUsize) -> usize {
    if let known @ 1.. = global.load(Acquire) {
        return known;
    }
    let wrap = |target| contain(|| Some(stubs::wrap(table::find(name)?, target))).unwrap_or(target);
    if let Some(next) = loader::look_up(RTLD_NEXT, name) {
        global.store(wrap(loader::pin(next)), Release);
        return global.load(Acquire);
    }
    // The caller is a plug-in or a JNI library, with an OpenGL that only it can see. Once its imports
    // are redirected, it calls this export no more.
    let own = contain(|| {
        imports::redirect(table::find);
        imports::latest_stub(table::find(name)?)
    });
    (own.or_else(|| loader::system_function(name).map(wrap))).unwrap_or(0)
}

macro_rules! export {
    ($($function:ident)*) => {
        $(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $function() {
                follow!($function::route)
            }

            mod $function {
                use super::*;

                pub(super) extern "C" fn route() -> usize {
                    static GLOBAL: AtomicUsize = AtomicUsize::new(0);
                    let name = concat!(stringify!($function), "\0").as_bytes();
                    route_export(CStr::from_bytes_with_nul(name).unwrap_or_default(), &GLOBAL)
                }
            }
        )*
    };
}

export! {
    glXGetProcAddress glXGetProcAddressARB glXMakeCurrent glXMakeContextCurrent glXSwapBuffers
    glXCreateWindow eglGetProcAddress eglMakeCurrent eglSwapBuffers
    eglGetDisplay eglGetPlatformDisplay eglCreateWindowSurface eglCreatePlatformWindowSurface
}
