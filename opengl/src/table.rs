//! Every function that is intercepted. For any other, the game gets the driver's own pointer, so a
//! draw call or a change of state costs what it always did.

use std::ffi::{CStr, c_char};

use orbit_shared_mem::opengl::Operand;

use crate::calls::{self, always, frequent, if_slow, poll_gpu_status};
use crate::contexts::{self, flushing};
use crate::driver::Api::{self, Egl, Glx};
use crate::process::{self, contain};
use crate::stubs::{self, Hook, Invocation, MOST_WORDS};
use crate::surfaces::{self, X11Argument};
use crate::{imports, swap};

/// The machine words of a 64-bit argument.
const WIDE: usize = size_of::<u64>() / size_of::<usize>();
/// How often to look for modules that the game has loaded while it runs.
const FRAMES_BETWEEN_SEARCHES: u32 = 64;

const fn hook(names: &'static [&'static CStr], words: usize, run: fn(&Invocation) -> u64) -> Hook {
    assert!(words <= MOST_WORDS);
    Hook { names, words, run }
}

/// A row has a function's names, the words of its arguments, and what to do. An extension's function
/// may share a row only if it has the same arguments: those of `EXT_direct_state_access` often have
/// one more.
#[rustfmt::skip]
static HOOKS: &[Hook] = &[
    // The window system.
    hook(&[c"glXGetProcAddress", c"glXGetProcAddressARB"], 1, proc_address),
    hook(&[c"eglGetProcAddress"], 1, proc_address),
    hook(&[c"glXSwapBuffers"], 2, |it| present(Glx, it)),
    hook(&[c"glXSwapBuffersMscOML"], 2 + 3 * WIDE, |it| present(Glx, it)),
    hook(&[c"eglSwapBuffers"], 2, |it| present(Egl, it)),
    hook(&[c"eglSwapBuffersWithDamageKHR", c"eglSwapBuffersWithDamageEXT"], 4, |it| present(Egl, it)),
    hook(&[c"glXMakeCurrent"], 3, |it| make_current(Glx, it, it.words[2])),
    hook(&[c"glXMakeContextCurrent", c"glXMakeCurrentReadSGI"], 4, |it| make_current(Glx, it, it.words[3])),
    hook(&[c"eglMakeCurrent"], 4, |it| make_current(Egl, it, it.words[3])),
    hook(&[c"eglReleaseThread"], 0, |it| make_current(Egl, it, 0)),
    hook(&[c"glXCreateContext"], 4, contexts::create),
    hook(&[c"glXCreateNewContext", c"glXCreateContextWithConfigSGIX"], 5, contexts::create),
    hook(&[c"glXCreateContextAttribsARB"], 5, contexts::create),
    hook(&[c"eglCreateContext"], 4, contexts::create),
    hook(&[c"glXDestroyContext"], 2, |it| contexts::destroy(Glx, it)),
    hook(&[c"eglDestroyContext"], 2, |it| contexts::destroy(Egl, it)),
    hook(&[c"glXCreateWindow"], 4, surfaces::create_glx_window),
    hook(&[c"eglGetDisplay"], 1, |it| surfaces::get_display(it, None, it.words[0])),
    hook(&[c"eglGetPlatformDisplay", c"eglGetPlatformDisplayEXT"], 3, |it| surfaces::get_display(it, Some(it.int(0)), it.words[1])),
    hook(&[c"eglCreateWindowSurface"], 4, |it| surfaces::create_surface(it, X11Argument::Id)),
    hook(&[c"eglCreatePlatformWindowSurface", c"eglCreatePlatformWindowSurfaceEXT"], 4, |it| surfaces::create_surface(it, X11Argument::PointerToId)),
    hook(&[c"eglDestroySurface"], 2, surfaces::destroy_surface),
    hook(&[c"eglTerminate"], 1, surfaces::terminate),
    hook(&[c"glXWaitVideoSyncSGI"], 3, plain),
    hook(&[c"glXWaitForMscOML"], 5 + 3 * WIDE, plain),
    hook(&[c"glXWaitForSbcOML"], 5 + WIDE, plain),

    // Compiles. A driver may compile on its own threads, and make the game wait when it first asks.
    hook(&[c"glCompileShader", c"glCompileShaderARB"], 1, |it| always(it, shader(it))),
    hook(&[c"glSpecializeShader", c"glSpecializeShaderARB"], 5, |it| always(it, shader(it))),
    hook(&[c"glLinkProgram", c"glLinkProgramARB"], 1, |it| always(it, program(it))),
    hook(&[c"glValidateProgram", c"glValidateProgramARB"], 1, |it| if_slow(it, program(it))),
    hook(&[c"glProgramBinary", c"glProgramBinaryOES"], 4, |it| always(it, program(it))),
    hook(&[c"glGetProgramBinary", c"glGetProgramBinaryOES"], 5, |it| always(it, program(it))),
    hook(&[c"glCreateShaderProgramv", c"glCreateShaderProgramvEXT"], 3, plain),
    hook(&[c"glProgramStringARB"], 4, plain),
    hook(&[c"glGetShaderiv"], 3, |it| if_slow(it, shader(it))),
    hook(&[c"glGetProgramiv"], 3, |it| if_slow(it, program(it))),
    hook(&[c"glCreateShader"], 1, calls::create_object),
    hook(&[c"glCreateProgram"], 0, calls::create_object),
    hook(&[c"glObjectLabel", c"glObjectLabelKHR"], 4, calls::label),

    // Waits for the GPU, and read-backs.
    hook(&[c"glFlush"], 0, |it| flushing(|| frequent(it, Operand::None))),
    hook(&[c"glFenceSync", c"glFenceSyncAPPLE"], 2, |it| flushing(|| it.forward())),
    hook(&[c"glFinish"], 0, |it| flushing(|| plain(it))),
    hook(&[c"glXWaitGL"], 0, |it| flushing(|| plain(it))),
    hook(&[c"eglWaitClient", c"eglWaitGL"], 0, |it| flushing(|| plain(it))),
    hook(&[c"glClientWaitSync", c"glClientWaitSyncAPPLE"], 2 + WIDE, |it| wait_for_sync(it, 2)),
    hook(&[c"eglClientWaitSync", c"eglClientWaitSyncKHR"], 3 + WIDE, |it| wait_for_sync(it, 3)),
    hook(&[c"glGetSynciv"], 5, poll_gpu_status),
    hook(&[c"glGetQueryObjectiv", c"glGetQueryObjectivARB", c"glGetQueryObjectivEXT"], 3, poll_gpu_status),
    hook(&[c"glGetQueryObjectuiv", c"glGetQueryObjectuivARB", c"glGetQueryObjectuivEXT"], 3, poll_gpu_status),
    hook(&[c"glGetQueryObjecti64v", c"glGetQueryObjecti64vEXT"], 3, poll_gpu_status),
    hook(&[c"glGetQueryObjectui64v", c"glGetQueryObjectui64vEXT"], 3, poll_gpu_status),
    hook(&[c"glReadPixels"], 7, |it| flushing(|| frequent(it, pixels(it, 2)))),
    hook(&[c"glReadnPixels", c"glReadnPixelsARB", c"glReadnPixelsKHR"], 8, |it| flushing(|| frequent(it, pixels(it, 2)))),
    hook(&[c"glGetTexImage"], 5, gpu_wait),
    hook(&[c"glGetTextureImage"], 6, gpu_wait),
    hook(&[c"glGetTextureSubImage"], 12, gpu_wait),
    hook(&[c"glGetCompressedTexImage", c"glGetCompressedTexImageARB"], 3, gpu_wait),
    hook(&[c"glGetBufferSubData", c"glGetBufferSubDataARB"], 4, |it| frequent(it, bytes(it, 2))),
    hook(&[c"glGetNamedBufferSubData", c"glGetNamedBufferSubDataEXT"], 4, |it| frequent(it, bytes(it, 2))),

    // Buffers.
    hook(&[c"glBufferData", c"glBufferDataARB"], 4, |it| frequent(it, bytes(it, 1))),
    hook(&[c"glNamedBufferData", c"glNamedBufferDataEXT"], 4, |it| frequent(it, bytes(it, 1))),
    hook(&[c"glBufferStorage", c"glBufferStorageEXT"], 4, |it| frequent(it, bytes(it, 1))),
    hook(&[c"glNamedBufferStorage", c"glNamedBufferStorageEXT"], 4, |it| frequent(it, bytes(it, 1))),
    hook(&[c"glBufferSubData", c"glBufferSubDataARB"], 4, |it| frequent(it, bytes(it, 2))),
    hook(&[c"glNamedBufferSubData", c"glNamedBufferSubDataEXT"], 4, |it| frequent(it, bytes(it, 2))),
    hook(&[c"glMapBuffer", c"glMapBufferARB", c"glMapBufferOES"], 2, |it| frequent(it, Operand::None)),
    hook(&[c"glMapNamedBuffer", c"glMapNamedBufferEXT"], 2, |it| frequent(it, Operand::None)),
    hook(&[c"glMapBufferRange", c"glMapBufferRangeEXT"], 4, |it| frequent(it, bytes(it, 2))),
    hook(&[c"glMapNamedBufferRange", c"glMapNamedBufferRangeEXT"], 4, |it| frequent(it, bytes(it, 2))),
    hook(&[c"glUnmapBuffer", c"glUnmapBufferARB", c"glUnmapBufferOES"], 1, |it| if_slow(it, Operand::None)),
    hook(&[c"glUnmapNamedBuffer", c"glUnmapNamedBufferEXT"], 1, |it| if_slow(it, Operand::None)),

    // Textures.
    hook(&[c"glTexImage2D"], 9, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glTexImage3D", c"glTexImage3DEXT", c"glTexImage3DOES"], 10, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glTexSubImage2D", c"glTexSubImage2DEXT"], 9, |it| frequent(it, pixels(it, 4))),
    hook(&[c"glTexSubImage3D", c"glTexSubImage3DEXT", c"glTexSubImage3DOES"], 11, |it| frequent(it, pixels(it, 5))),
    hook(&[c"glTextureSubImage2D"], 9, |it| frequent(it, pixels(it, 4))),
    hook(&[c"glTextureSubImage3D"], 11, |it| frequent(it, pixels(it, 5))),
    hook(&[c"glTextureImage2DEXT"], 10, |it| frequent(it, pixels(it, 4))),
    hook(&[c"glTextureSubImage2DEXT"], 10, |it| frequent(it, pixels(it, 5))),
    hook(&[c"glCompressedTexImage2D", c"glCompressedTexImage2DARB"], 8, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glCompressedTexImage3D", c"glCompressedTexImage3DARB"], 9, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glCompressedTexSubImage2D", c"glCompressedTexSubImage2DARB"], 9, |it| frequent(it, pixels(it, 4))),
    hook(&[c"glCompressedTexSubImage3D", c"glCompressedTexSubImage3DARB"], 11, |it| frequent(it, pixels(it, 5))),
    hook(&[c"glCompressedTextureSubImage2D"], 9, |it| frequent(it, pixels(it, 4))),
    hook(&[c"glCompressedTextureSubImage3D"], 11, |it| frequent(it, pixels(it, 5))),
    hook(&[c"glTexStorage2D", c"glTexStorage2DEXT"], 5, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glTexStorage3D", c"glTexStorage3DEXT"], 6, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glTextureStorage2D"], 5, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glTextureStorage3D"], 6, |it| frequent(it, pixels(it, 3))),
    hook(&[c"glGenerateMipmap", c"glGenerateMipmapEXT", c"glGenerateMipmapOES"], 1, |it| frequent(it, Operand::None)),
    hook(&[c"glGenerateTextureMipmap"], 1, |it| frequent(it, Operand::None)),
    hook(&[c"glRenderbufferStorage", c"glRenderbufferStorageEXT"], 4, |it| frequent(it, pixels(it, 2))),
    hook(&[c"glRenderbufferStorageMultisample"], 5, |it| frequent(it, pixels(it, 3))),

    // Groups, and what keeps our timestamps apart from the game's own work.
    hook(&[c"glPushDebugGroup", c"glPushDebugGroupKHR"], 4, contexts::push_group),
    hook(&[c"glPopDebugGroup", c"glPopDebugGroupKHR"], 0, contexts::pop_group),
    hook(&[c"glNewList"], 2, |it| contexts::display_list(it, true)),
    hook(&[c"glEndList"], 0, |it| contexts::display_list(it, false)),
    hook(&[c"glBeginQuery", c"glBeginQueryARB", c"glBeginQueryEXT"], 2, |it| contexts::use_query(it, it.int(1))),
    hook(&[c"glBeginQueryIndexed"], 3, |it| contexts::use_query(it, it.int(2))),
    hook(&[c"glQueryCounter", c"glQueryCounterEXT"], 2, |it| contexts::use_query(it, it.int(0))),
    hook(&[c"glDeleteQueries", c"glDeleteQueriesARB", c"glDeleteQueriesEXT"], 2, contexts::delete_queries),
    hook(&[c"glIsQuery", c"glIsQueryARB", c"glIsQueryEXT"], 1, contexts::is_query),
];

pub(crate) fn find(name: &CStr) -> Option<&'static Hook> {
    HOOKS.iter().find(|hook| hook.names.contains(&name))
}

fn proc_address(call: &Invocation) -> u64 {
    let found = call.forward() as usize;
    let name = call.words[0] as *const c_char;
    let wrapped = contain(|| {
        // SAFETY: the real function has found the name, so it is terminated.
        let name = (found != 0 && !name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
        Some(stubs::wrap(find(name)?, found))
    });
    wrapped.unwrap_or(found) as u64
}

fn redirect_imports() {
    contain(|| {
        imports::redirect(find);
        Some(())
    });
}

fn make_current(api: Api, call: &Invocation, context: usize) -> u64 {
    if context != 0 {
        redirect_imports();
    }
    contexts::make_current(api, call, context)
}

fn present(api: Api, call: &Invocation) -> u64 {
    if process::frame().is_multiple_of(FRAMES_BETWEEN_SEARCHES) {
        redirect_imports();
    }
    swap::swap(api, call)
}

fn wait_for_sync(call: &Invocation, timeout_at: usize) -> u64 {
    match call.words[timeout_at..][..WIDE] == [0; WIDE] {
        true => poll_gpu_status(call),
        false => gpu_wait(call),
    }
}

fn plain(call: &Invocation) -> u64 {
    always(call, Operand::None)
}

fn gpu_wait(call: &Invocation) -> u64 {
    flushing(|| frequent(call, Operand::None))
}

fn shader(call: &Invocation) -> Operand {
    Operand::Shader(call.int(0))
}

fn program(call: &Invocation) -> Operand {
    Operand::Program(call.int(0))
}

fn bytes(call: &Invocation, size_at: usize) -> Operand {
    Operand::Bytes(call.words[size_at] as u64)
}

fn pixels(call: &Invocation, width_at: usize) -> Operand {
    Operand::Pixels(call.int(width_at), call.int(width_at + 1))
}
