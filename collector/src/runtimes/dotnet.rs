//! Asks a running .NET 8 or later for a perf map, through the socket that it offers to profilers.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use orbit_process::ProcessDir;
use orbit_symbols::Access;

/// The runtime answers once it has written the names of all its methods.
const PATIENCE: Duration = Duration::from_secs(3);

const MAGIC: &[u8; 14] = b"DOTNET_IPC_V1\0";
/// The magic, the size of the message, its command in two bytes, and two that are reserved.
const HEADER: usize = 20;
const ENABLE_PERF_MAP: [u8; 2] = [0x04, 0x05];
const DISABLE_PERF_MAP: [u8; 2] = [0x04, 0x06];
const OK: [u8; 2] = [0xff, 0x00];
const MAP_ONLY: u32 = 3;

/// While this lives, the runtime writes a perf map.
pub(super) struct PerfMapSwitch {
    pid: u32,
    access: Access,
    socket: PathBuf,
}

impl PerfMapSwitch {
    pub(super) fn turn_on(pid: u32, access: &Access) -> Option<Self> {
        let process = ProcessDir::new(pid);
        let environment = process.environment().ok()?.into_iter();
        let mut folders = environment.filter(|(name, value)| name == "TMPDIR" && !value.is_empty());
        let folder = PathBuf::from(folders.next().map_or("/tmp".into(), |(_, it)| it));
        let own_pid = *process.status()?.nstgid?.last()?;
        let started = process.identity()?.start_ticks();
        let socket = folder.join(format!("dotnet-diagnostic-{own_pid}-{started}-socket"));
        let payload = MAP_ONLY.to_le_bytes();
        request(connect(pid, access, &socket)?, ENABLE_PERF_MAP, &payload)?;
        Some(Self {
            pid,
            access: access.clone(),
            socket,
        })
    }
}

impl Drop for PerfMapSwitch {
    fn drop(&mut self) {
        if let Some(stream) = connect(self.pid, &self.access, &self.socket) {
            request(stream, DISABLE_PERF_MAP, &[]);
        }
    }
}

/// The game chooses what lies at that path, so nothing is sent unless the game itself listens there.
fn connect(pid: u32, access: &Access, socket: &std::path::Path) -> Option<UnixStream> {
    let stream = access.connect(socket).ok()?;
    let peer = rustix::net::sockopt::socket_peercred(&stream).ok()?;
    (peer.pid.as_raw_nonzero().get() as u32 == pid).then_some(stream)
}

fn request(mut stream: UnixStream, command: [u8; 2], payload: &[u8]) -> Option<()> {
    let size = (HEADER + payload.len()) as u16;
    let message = [&MAGIC[..], &size.to_le_bytes(), &command, &[0; 2], payload].concat();
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    stream.write_all(&message).ok()?;
    let mut answer = [0; HEADER];
    stream.read_exact(&mut answer).ok()?;
    (answer[16..18] == OK).then_some(())
}
