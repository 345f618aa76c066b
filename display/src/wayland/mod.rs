//! Asks a Wayland compositor what becomes of each picture that a surface commits.
//!
//! Our objects have an event queue of their own on the game's connection. We never read or flush
//! that connection: the driver does both for each frame, and libwayland sorts our events into our queue.

mod client;

use std::ffi::{CStr, c_int, c_void};
use std::{mem, ptr};

use orbit_shared_mem::Ring;
use orbit_shared_mem::display::{ResultRecord, kind, source};

use self::client::{Argument, Client, Dispatcher, EventQueue, Interface, Proxy, opcode};
use crate::clock::ClockOffset;

/// A compositor disconnects a client that leaves too many events unread, so ask for no more than this.
const MOST_UNANSWERED: usize = 256;
/// The flag of `presented` which says that the picture changed between two refreshes.
const VSYNC: u32 = 1;

/// Whether a native display is a `wl_display`, which begins with the address of its interface.
///
/// # Safety
/// `display` must point to a live object of at least one word.
pub unsafe fn is_wayland_display(display: *mut c_void) -> bool {
    // SAFETY: the caller's promise.
    let first_word = unsafe { display.cast::<*const Interface>().read_unaligned() };
    Client::get().is_some_and(|client| ptr::eq(first_word, client.wl_display_interface))
}

/// What the dispatchers have been told.
#[derive(Default)]
struct Inbox {
    /// The registry's name for `wp_presentation`.
    global: Option<u32>,
    clock: Option<libc::clockid_t>,
    /// Each finished feedback, with the arguments of `presented` unless it was discarded.
    answers: Vec<(Proxy, Option<[u32; 7]>)>,
}

pub(crate) struct PresentationFeedback {
    client: &'static Client,
    display: Proxy,
    surface: Proxy,
    queue: EventQueue,
    /// Until `presentation` is bound.
    registry: Option<Proxy>,
    presentation: Option<Proxy>,
    /// The feedbacks that have no answer yet, with the times of their presents, oldest first.
    unanswered: Vec<(Proxy, u64)>,
    /// Whether the last of them belongs to the latest present.
    asked_latest: bool,
    /// From a `Box`. Dispatchers write to it, and they run only inside [`Self::publish`].
    inbox: *mut Inbox,
}

// SAFETY: libwayland's objects may be used from any thread, and the inbox belongs to this value alone.
unsafe impl Send for PresentationFeedback {}

impl PresentationFeedback {
    /// # Safety
    /// `display` and `surface` must be alive during this call and every call of a method.
    pub(crate) unsafe fn open(display: Proxy, surface: Proxy) -> Option<Self> {
        let client = Client::get()?;
        // SAFETY: the display is alive.
        let queue = non_null(unsafe { (client.wl_display_create_queue)(display) })?;
        let mut feedback = Self {
            client,
            display,
            surface,
            queue,
            registry: None,
            presentation: None,
            unanswered: Vec::new(),
            asked_latest: false,
            inbox: Box::into_raw(Box::default()),
        };
        // An object inherits the queue of the one that made it, so a stand-in for the display makes
        // the registry.
        // SAFETY: the display is alive, and `get_registry` takes only the new object.
        unsafe {
            if let Some(wrapper) = non_null((client.wl_proxy_create_wrapper)(display)) {
                (client.wl_proxy_set_queue)(wrapper, queue);
                let request = (wrapper, opcode::GET_REGISTRY, &mut [Argument::NEW][..]);
                feedback.registry =
                    feedback.create(request, client.wl_registry_interface, on_registry);
                (client.wl_proxy_wrapper_destroy)(wrapper);
            }
        }
        Some(feedback)
    }

    /// Sends a request that makes an object.
    ///
    /// # Safety
    /// The parent must be alive and on our queue, and the arguments must be those of the request.
    unsafe fn create(
        &self,
        (parent, request, arguments): (Proxy, u32, &mut [Argument]),
        interface: &'static Interface,
        dispatcher: Dispatcher,
    ) -> Option<Proxy> {
        let construct = self.client.wl_proxy_marshal_array_constructor_versioned;
        // SAFETY: the caller's promise. Only we dispatch our queue, so no event can come between
        // the two calls.
        unsafe {
            let made = construct(parent, request, arguments.as_mut_ptr(), interface, 1);
            let (made, inbox) = (non_null(made)?, self.inbox.cast());
            (self.client.wl_proxy_add_dispatcher)(made, dispatcher, inbox, ptr::null_mut());
            Some(made)
        }
    }

    /// Forgets one of our objects. libwayland discards any event that still comes for it.
    fn destroy(&self, proxy: Proxy) {
        // SAFETY: each caller has just taken it out of the one field that held it.
        unsafe { (self.client.wl_proxy_destroy)(proxy) };
    }

    /// Asks about the surface's next commit.
    pub(crate) fn request(&mut self, present_ns: u64) {
        let has_room = self.unanswered.len() < MOST_UNANSWERED;
        let made = self.presentation.filter(|_| has_room).and_then(|parent| {
            let object = self.surface;
            let arguments = &mut [Argument { object }, Argument::NEW][..];
            let request = (parent, opcode::FEEDBACK, arguments);
            // SAFETY: `feedback` takes a surface, which is alive, and the new object.
            unsafe { self.create(request, &client::FEEDBACK, on_feedback) }
        });
        self.asked_latest = made.is_some();
        self.unanswered.extend(made.map(|made| (made, present_ns)));
    }

    /// Without a commit, the latest request would be answered with the fate of the next picture.
    pub(crate) fn cancel_latest(&mut self) {
        if mem::take(&mut self.asked_latest)
            && let Some((feedback, _)) = self.unanswered.pop()
        {
            self.destroy(feedback);
        }
    }

    /// Writes a record for each answer that has arrived.
    pub(crate) fn publish(&mut self, ring: &Ring, window: u64) {
        // SAFETY: the display is alive and the queue is ours. Once the call is over, no dispatcher
        // uses the inbox.
        let inbox = unsafe {
            (self.client.wl_display_dispatch_queue_pending)(self.display, self.queue);
            &mut *self.inbox
        };
        if let Some(name) = inbox.global.take() {
            self.bind(name);
        }
        if inbox.answers.is_empty() {
            return;
        }
        let offset = inbox.clock.and_then(ClockOffset::of_clock);
        for (feedback, presented) in inbox.answers.drain(..) {
            let Some(at) = self.unanswered.iter().position(|it| it.0 == feedback) else {
                continue;
            };
            let (_, present_ns) = self.unanswered.remove(at);
            self.destroy(feedback);
            if let Some(offset) = offset {
                let record = ResultRecord {
                    window,
                    present_ns,
                    source: source::WAYLAND,
                    ..presented.map_or_else(Default::default, |it| shown(it, offset))
                };
                ring.write(kind::RESULT, &record, &[]);
            }
        }
    }

    /// Version 1 is asked for because later ones state a refresh period even where it varies.
    fn bind(&mut self, name: u32) {
        let Some(registry) = self.registry.take() else {
            return;
        };
        let text = client::PRESENTATION.name;
        let arguments = &mut [
            Argument { number: name },
            Argument { text },
            Argument { number: 1 },
            Argument::NEW,
        ];
        let request = (registry, opcode::BIND, &mut arguments[..]);
        // SAFETY: `bind` takes a name, an interface's name and version, and the new object.
        self.presentation = unsafe { self.create(request, &client::PRESENTATION, on_clock) };
        self.destroy(registry);
    }

    pub(crate) fn close(self) {
        if let Some(presentation) = self.presentation {
            let send = self.client.wl_proxy_marshal_array;
            // SAFETY: the object is alive, and `destroy` has no arguments.
            unsafe { send(presentation, opcode::DESTROY, [Argument::NEW].as_mut_ptr()) };
        }
        let feedbacks = self.unanswered.iter().map(|(feedback, _)| *feedback);
        for proxy in feedbacks.chain(self.presentation).chain(self.registry) {
            self.destroy(proxy);
        }
        // SAFETY: no object is on the queue any more, so nothing else points to it or to the inbox.
        unsafe {
            (self.client.wl_event_queue_destroy)(self.queue);
            drop(Box::from_raw(self.inbox));
        }
    }
}

fn non_null(pointer: *mut c_void) -> Option<*mut c_void> {
    (!pointer.is_null()).then_some(pointer)
}

/// What the arguments of `presented` say.
fn shown(arguments: [u32; 7], offset: ClockOffset) -> ResultRecord {
    let [
        seconds_high,
        seconds_low,
        ns,
        refresh_ns,
        count_high,
        count_low,
        flags,
    ] = arguments.map(u64::from);
    let time = (seconds_high << 32 | seconds_low).wrapping_mul(1_000_000_000);
    let is_synchronized = flags & u64::from(VSYNC) != 0;
    ResultRecord {
        displayed_ns: offset.monotonic_ns(time.wrapping_add(ns)),
        refresh_ns,
        refresh_count: count_high << 32 | count_low,
        variable_refresh: (is_synchronized && refresh_ns == 0).into(),
        ..ResultRecord::default()
    }
}

unsafe extern "C" fn on_registry(
    inbox: *mut c_void,
    _registry: Proxy,
    event: u32,
    _description: *const c_void,
    arguments: *const Argument,
) -> c_int {
    // SAFETY: the pointer is our inbox, and `global` begins with a name and an interface's name.
    unsafe {
        if event == opcode::GLOBAL
            && CStr::from_ptr((*arguments.add(1)).text) == client::PRESENTATION_NAME
        {
            (*inbox.cast::<Inbox>()).global = Some((*arguments).number);
        }
    }
    0
}

unsafe extern "C" fn on_clock(
    inbox: *mut c_void,
    _presentation: Proxy,
    _event: u32,
    _description: *const c_void,
    arguments: *const Argument,
) -> c_int {
    // SAFETY: the pointer is our inbox, and the interface's only event has one number.
    unsafe { (*inbox.cast::<Inbox>()).clock = Some((*arguments).number as libc::clockid_t) };
    0
}

unsafe extern "C" fn on_feedback(
    inbox: *mut c_void,
    feedback: Proxy,
    event: u32,
    _description: *const c_void,
    arguments: *const Argument,
) -> c_int {
    // SAFETY: it is used only for `presented`, which has seven numbers.
    let number = |index| unsafe { (*arguments.add(index)).number };
    let presented = match event {
        opcode::PRESENTED => Some(std::array::from_fn(number)),
        opcode::DISCARDED => None,
        _ => return 0,
    };
    // SAFETY: the pointer is our inbox.
    let inbox = unsafe { &mut *inbox.cast::<Inbox>() };
    inbox.answers.push((feedback, presented));
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_synchronized_picture_without_a_period_means_variable_refresh() {
        let read = |period, flags| shown([0, 2, 5, period, 1, 7, flags], ClockOffset::default());
        let fixed = read(6_944_444, 7);
        assert_eq!(fixed.displayed_ns, 2_000_000_005);
        assert_eq!(fixed.refresh_count, (1 << 32) + 7);
        let variable = [fixed, read(0, 7), read(0, 0)].map(|it| it.variable_refresh);
        assert_eq!(variable, [0, 1, 0]);
    }
}
