//! The game's contexts, and which of them is current on each thread.

use std::cell::RefCell;
use std::slice;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use orbit_shared_mem::opengl::Operand;

use crate::calls::{self, debug_text};
use crate::driver::{Api, QueryFunctions, Renderer, WindowSystem};
use crate::process::{self, contain, lock};
use crate::stubs::Invocation;
use crate::timestamps::Timestamps;

pub(crate) struct Context {
    handle: usize,
    system: WindowSystem,
    pub(crate) renderer: Option<Renderer>,
    /// Only the thread on which the context is current takes the lock.
    timestamps: Mutex<Option<Timestamps>>,
}

static CONTEXTS: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());

thread_local! {
    static CURRENT: RefCell<Option<Arc<Context>>> = const { RefCell::new(None) };
}

impl Context {
    /// Describes the context that is current.
    fn new(handle: usize, system: WindowSystem) -> Self {
        static NUMBER: AtomicU16 = AtomicU16::new(0);
        let renderer = Renderer::of(&system);
        // Over Vulkan, the layer's timestamps are the better ones.
        let timed = renderer.as_ref().filter(|it| !it.runs_on_vulkan());
        let timestamps = timed.and_then(|renderer| {
            let (functions, is_tiled) =
                (QueryFunctions::of(&system, renderer)?, renderer.is_tiled());
            Some(Timestamps::new(
                functions,
                NUMBER.fetch_add(1, Relaxed),
                is_tiled,
            ))
        });
        Self {
            handle,
            system,
            renderer,
            timestamps: Mutex::new(timestamps),
        }
    }

    /// `None` if the context has no timestamps.
    pub(crate) fn time<R>(&self, work: impl FnOnce(&mut Timestamps) -> R) -> Option<R> {
        self.timestamps.try_lock().ok()?.as_mut().map(work)
    }
}

/// The context that this thread was last seen to make current.
pub(crate) fn current() -> Option<Arc<Context>> {
    CURRENT.try_with(|it| it.borrow().clone()).ok()?
}

/// As [`current`], but asks the window system. Closing a display takes a context away unseen.
fn confirmed(api: Api) -> Option<Arc<Context>> {
    current().filter(|it| it.system.api == api && it.system.current_context() == it.handle)
}

/// Makes [`current`] agree with the window system that `call` is part of.
fn adopt(api: Api, call: &Invocation) -> Option<Arc<Context>> {
    let system = WindowSystem::of(api, call.target);
    let handle = system.map_or(0, |it| it.current_context());
    let context = system.filter(|_| handle != 0).map(|system| {
        process::create_ring();
        let known = lock(&CONTEXTS)
            .iter()
            .find(|it| it.handle == handle)
            .cloned();
        known.unwrap_or_else(|| {
            let context = Arc::new(Context::new(handle, system));
            lock(&CONTEXTS).push(context.clone());
            context
        })
    });
    set_current(api, context)
}

fn set_current(api: Api, context: Option<Arc<Context>>) -> Option<Arc<Context>> {
    // Releasing a context through EGL leaves one of GLX alone, and the other way round.
    if context.is_some() || current().is_some_and(|it| it.system.api == api) {
        CURRENT.try_with(|it| it.replace(context.clone())).ok()?;
    }
    context
}

/// The context of a swap.
pub(crate) fn swapping(api: Api, call: &Invocation) -> Option<Arc<Context>> {
    confirmed(api).or_else(|| {
        // The game changes its context where we cannot see it, so a timestamp could go astray.
        let context = adopt(api, call)?;
        *lock(&context.timestamps) = None;
        Some(context)
    })
}

/// Works on the timestamps of the current context, if it has any.
pub(crate) fn time<R>(work: impl FnOnce(&mut Timestamps) -> R) -> Option<R> {
    contain(|| {
        CURRENT
            .try_with(|it| it.borrow().as_ref()?.time(work))
            .ok()?
    })
}

/// Ends the batch of a context that the game is about to leave, and reads what results it has.
fn leave(api: Api, is_left: impl FnOnce(usize) -> bool) {
    contain(|| {
        current().filter(|it| is_left(it.handle))?;
        confirmed(api)?.time(|timestamps| {
            timestamps.end_batch();
            timestamps.collect();
        })
    });
}

/// A call that makes `handle` the thread's context, or with 0 releases that.
pub(crate) fn make_current(api: Api, call: &Invocation, handle: usize) -> u64 {
    leave(api, |current| current != handle);
    let result = call.forward();
    contain(|| {
        let context = match (result as u32 != 0, api) {
            (true, _) if handle == 0 => set_current(api, None),
            // Asking would reset the error that the game is about to read.
            (false, Api::Egl) => None,
            _ => adopt(api, call),
        };
        context?.time(Timestamps::begin_batch)
    });
    result
}

fn forget(handle: usize) {
    contain(|| {
        lock(&CONTEXTS).retain(|it| it.handle != handle);
        Some(())
    });
}

/// A new context may have the address of one that went away with its display.
pub(crate) fn create(call: &Invocation) -> u64 {
    let handle = call.forward();
    forget(handle as usize);
    handle
}

/// `glXDestroyContext` or `eglDestroyContext`. A current context lives on until it is released.
pub(crate) fn destroy(api: Api, call: &Invocation) -> u64 {
    let handle = call.words[1];
    leave(api, |current| current == handle);
    forget(handle);
    calls::always(call, Operand::None)
}

/// Makes a call that may send the context's commands to the GPU.
pub(crate) fn flushing(call: impl FnOnce() -> u64) -> u64 {
    time(Timestamps::before_flush);
    let result = call();
    time(Timestamps::after_flush);
    result
}

/// `glPushDebugGroup(source, id, length, message)`.
pub(crate) fn push_group(call: &Invocation) -> u64 {
    const THIRD_PARTY_AND_APPLICATION: [u32; 2] = [0x8249, 0x824A];
    let result = call.forward();
    if THIRD_PARTY_AND_APPLICATION.contains(&call.int(0)) {
        // SAFETY: these are the message's length and text.
        time(|it| it.push_group(unsafe { debug_text(call.int(2), call.words[3]) }));
    }
    result
}

pub(crate) fn pop_group(call: &Invocation) -> u64 {
    time(Timestamps::pop_group);
    call.forward()
}

/// `glNewList` or `glEndList`.
pub(crate) fn display_list(call: &Invocation, begins: bool) -> u64 {
    time(|it| it.is_in_display_list = begins);
    call.forward()
}

/// A call that begins the query with this name.
pub(crate) fn use_query(call: &Invocation, query: u32) -> u64 {
    time(|it| it.yield_name(query));
    call.forward()
}

/// `glDeleteQueries(count, names)`.
pub(crate) fn delete_queries(call: &Invocation) -> u64 {
    let (count, names) = (call.int(0) as i32, call.words[1] as *const u32);
    if count > 0 && !names.is_null() && names.is_aligned() {
        // SAFETY: the array has that many names.
        let names = unsafe { slice::from_raw_parts(names, count as usize) };
        time(|it| names.iter().for_each(|name| it.yield_name(*name)));
    }
    call.forward()
}

/// `glIsQuery(name)`. To the game, ours do not exist.
pub(crate) fn is_query(call: &Invocation) -> u64 {
    let result = call.forward();
    match time(|it| it.owns(call.int(0))) {
        Some(true) => 0,
        _ => result,
    }
}
