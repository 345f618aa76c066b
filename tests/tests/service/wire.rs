//! A client written from `docs/protocol.md` alone.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use orbit_tests::TestService;
use serde_json::Value;

pub(crate) struct Wire(pub(crate) TcpStream);

pub(crate) fn token_of(service: &TestService) -> Vec<u8> {
    let text = std::fs::read_to_string(&service.token_file).unwrap();
    Vec::from_iter((0..32).map(|at| u8::from_str_radix(&text[2 * at..][..2], 16).unwrap()))
}

pub(crate) fn hello(version: u32, token: &[u8]) -> Vec<u8> {
    [b"ORBITSERVICE", &version.to_le_bytes()[..], token].concat()
}

pub(crate) fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32).to_le_bytes(), body].concat()
}

impl Drop for Wire {
    fn drop(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

impl Wire {
    /// Connects and sends these bytes.
    pub(crate) fn raw(service: &TestService, bytes: &[u8]) -> Self {
        let mut stream = TcpStream::connect(("127.0.0.1", service.port)).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        stream.write_all(bytes).unwrap();
        Self(stream)
    }

    pub(crate) fn admitted(service: &TestService) -> Self {
        let mut wire = Self::raw(service, &hello(1, &token_of(service)));
        assert_eq!(wire.message()["type"], "welcome");
        wire
    }

    pub(crate) fn request(service: &TestService, request: &Value) -> Self {
        let mut wire = Self::admitted(service);
        wire.send(request);
        let mut heart = wire.0.try_clone().unwrap();
        std::thread::spawn(move || {
            while heart.write_all(&frame(b'H', b"")).is_ok() {
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        wire
    }

    fn send(&mut self, message: &Value) {
        self.0
            .write_all(&frame(b'M', message.to_string().as_bytes()))
            .unwrap();
    }

    /// The next frame other than a heartbeat; `None` at the end.
    pub(crate) fn frame(&mut self) -> Option<(u8, Vec<u8>)> {
        loop {
            let mut header = [0; 5];
            self.0.read_exact(&mut header).ok()?;
            let [kind, length @ ..] = header;
            let mut body = vec![0; u32::from_le_bytes(length) as usize];
            self.0.read_exact(&mut body).ok()?;
            if kind != b'H' {
                return Some((kind, body));
            }
        }
    }

    #[track_caller]
    pub(crate) fn message(&mut self) -> Value {
        let (kind, body) = self.frame().expect("a reply");
        assert_eq!(kind, b'M');
        serde_json::from_slice(&body).unwrap()
    }

    /// The refusal, which must be all that comes.
    #[track_caller]
    pub(crate) fn refusal(mut self) -> String {
        let reply = self.message();
        assert_eq!(reply["type"], "refused", "{reply}");
        assert_eq!(self.frame(), None);
        reply["message"].as_str().unwrap().to_owned()
    }
}
