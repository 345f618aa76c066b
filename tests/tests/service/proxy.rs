//! A link to a service that can be slowed down and cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Default)]
struct State {
    streams: Mutex<Vec<TcpStream>>,
    is_cut: AtomicBool,
    is_slow: AtomicBool,
    is_dead: AtomicBool,
}

pub(crate) struct Proxy {
    pub(crate) port: u16,
    state: Arc<State>,
}

impl Proxy {
    pub(crate) fn to(service_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, state) = (
            listener.local_addr().unwrap().port(),
            Arc::new(State::default()),
        );
        let shared = state.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut streams = shared.streams.lock().unwrap();
                if shared.is_cut.load(Ordering::SeqCst) {
                    return;
                }
                let far = TcpStream::connect(("127.0.0.1", service_port)).unwrap();
                rustix::net::sockopt::set_socket_recv_buffer_size(&far, 64 << 10).unwrap();
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, state) = (
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                        shared.clone(),
                    );
                    thread::spawn(move || pass(from, to, &state));
                }
                streams.extend([near, far]);
            }
        });
        Self { port, state }
    }

    /// About 4 KB a second.
    pub(crate) fn set_slow(&self, is_slow: bool) {
        self.state.is_slow.store(is_slow, Ordering::SeqCst);
    }

    /// Nothing passes from now on, and neither end is told: a cable that was pulled.
    pub(crate) fn fall_silent(&self) {
        self.state.is_dead.store(true, Ordering::SeqCst);
    }
}

/// Both ends see their connections close, wherever a frame has got to.
impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_cut.store(true, Ordering::SeqCst);
        for stream in self.state.streams.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, state: &State) {
    let mut buffer = [0; 400];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !state.is_dead.load(Ordering::SeqCst) && to.write_all(&buffer[..count]).is_err() {
            break;
        } else if state.is_slow.load(Ordering::SeqCst) {
            thread::sleep(Duration::from_millis(100));
        }
    }
    if !state.is_dead.load(Ordering::SeqCst) {
        let _ = to.shutdown(Shutdown::Write);
    }
}
