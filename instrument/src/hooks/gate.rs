//! Makes a thread that has just mapped new code wait until the collector has hooked that code, so
//! that no call is missed. If the collector has exited, connecting fails and the thread goes on at
//! once.

use std::ffi::CStr;
use std::io::{ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use orbit_shared_mem::hooks::{GATE_STARTED, GATE_VARIABLE};

use super::{DIRECTORY, WriterActivity, keeping_errno, stubs};

/// How long a thread waits without a sign of life. A running collector sends a byte each second.
/// After one timeout it is taken for stopped, and no thread waits for it again.
const PATIENCE: Duration = Duration::from_secs(5);

type GateName = [u8; 64];

pub(super) fn wait_at_start() {
    // SAFETY: the name is a C string, and the value is copied before the game's code runs again.
    let value = unsafe {
        libc::getenv(GATE_VARIABLE.as_ptr())
            .as_ref()
            .map(|text| CStr::from_ptr(text))
    };
    let Some(value) = value else { return };
    let mut name: GateName = [0; _];
    name.iter_mut()
        .zip(value.to_bytes())
        .for_each(|(to, from)| *to = *from);
    set_name(name);
    stubs::thread_state().during(WriterActivity::InLibc, || wait(GATE_STARTED));
}

pub(super) fn wait(reason: u8) {
    // SAFETY: any bytes are valid. A torn name reaches no socket.
    let name = unsafe { (&raw const (*DIRECTORY.0.get()).gate).read_volatile() };
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    if name.is_empty() {
        return;
    }
    let asked = keeping_errno(|| uncancellable(|| ask(name, reason)));
    if asked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        set_name([0; _]);
    }
}

/// `dlopen` is no cancellation point, and must not become one.
fn uncancellable<T>(work: impl FnOnce() -> T) -> T {
    const DISABLE: libc::c_int = 1;
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: libc::c_int, before: &mut libc::c_int)
        -> libc::c_int;
    }
    let mut before = 0;
    pthread_setcancelstate(DISABLE, &mut before);
    let result = work();
    pthread_setcancelstate(before, &mut 0);
    result
}

fn set_name(name: GateName) {
    // SAFETY: any bytes are valid, and readers copy them.
    unsafe { (&raw mut (*DIRECTORY.0.get()).gate).write_volatile(name) };
}

fn ask(name: &[u8], reason: u8) -> std::io::Result<()> {
    let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    // SAFETY: it reads one byte from `reason`. A plain write would raise SIGPIPE in the game if the
    // collector died just now.
    unsafe {
        libc::send(
            stream.as_raw_fd(),
            (&raw const reason).cast(),
            1,
            libc::MSG_NOSIGNAL,
        )
    };
    loop {
        match stream.read(&mut [0]) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}
