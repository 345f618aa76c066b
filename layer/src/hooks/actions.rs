//! Commands that do work outside a render pass.
//!
//! A command buffer may start between the halves of a suspended render pass, where no timestamp
//! is allowed. Its first such command shows that it does not. Only that fact matters, so one hook
//! serves all commands with the same parameters, and is named after them: `w` for a 32-bit word,
//! `l` for a 64-bit one or a non-dispatchable handle, `p` for a pointer.

use ash::vk;

use crate::ffi::Opaque as P;
use crate::registry::record;

type W = u32;
type L = u64;

macro_rules! actions {
    ($($hook:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub(super) unsafe extern "system" fn $hook<const C: usize>(
            handle: vk::CommandBuffer,
            $($argument: $type),*
        ) {
            // SAFETY: the game is recording this buffer.
            let device = unsafe { record(handle, |recorder| recorder.act()) };
            down!(device, C(handle, $($argument),*))
        }
    )*};
}

actions! {
    l(a: L);
    ll(a: L, b: L);
    lllllllllllwww(a: L, b: L, c: L, d: L, e: L, f: L, g: L, h: L, i: L, j: L, k: L, l: W, m: W, n: W);
    lllp(a: L, b: L, c: L, d: P);
    lllw(a: L, b: L, c: L, d: W);
    lllww(a: L, b: L, c: L, d: W, e: W);
    llw(a: L, b: L, c: W);
    llwp(a: L, b: L, c: W, d: P);
    llwwp(a: L, b: L, c: W, d: W, e: P);
    lp(a: L, b: P);
    lw(a: L, b: W);
    lwlwp(a: L, b: W, c: L, d: W, e: P);
    lwlwwp(a: L, b: W, c: L, d: W, e: W, f: P);
    lwlwwpw(a: L, b: W, c: L, d: W, e: W, f: P, g: W);
    lwpwp(a: L, b: W, c: P, d: W, e: P);
    lww(a: L, b: W, c: W);
    lwwlllw(a: L, b: W, c: W, d: L, e: L, f: L, g: W);
    lwwlwp(a: L, b: W, c: W, d: L, e: W, f: P);
    lwwpww(a: L, b: W, c: W, d: P, e: W, f: W);
    p(a: P);
    pllwllll(a: P, b: L, c: L, d: W, e: L, f: L, g: L, h: L);
    pp(a: P, b: P);
    ppppl(a: P, b: P, c: P, d: P, e: L);
    ppppwww(a: P, b: P, c: P, d: P, e: W, f: W, g: W);
    pwlp(a: P, b: W, c: L, d: P);
    pww(a: P, b: W, c: W);
    wl(a: W, b: L);
    wlw(a: W, b: L, c: W);
    wp(a: W, b: P);
    wpp(a: W, b: P, c: P);
    wpppp(a: W, b: P, c: P, d: P, e: P);
    wpwlw(a: W, b: P, c: W, d: L, e: W);
    wpwwwpwpwp(a: W, b: P, c: W, d: W, e: W, f: P, g: W, h: P, i: W, j: P);
    www(a: W, b: W, c: W);
    wwwwpwpwp(a: W, b: W, c: W, d: W, e: P, f: W, g: P, h: W, i: P);
    wwwwww(a: W, b: W, c: W, d: W, e: W, f: W);
}
