//! Keeps two clients from recording one process, and lets the service stop all its recordings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use orbit_user::{Error, Result};
use parking_lot::Mutex;

use super::client_reader::RecordingHandle;

/// How long a new client waits for a process that another client records. That client may have just
/// exited, and the service needs a moment to notice.
const DISCONNECT_TIME: Duration = Duration::from_secs(3);
/// How long it waits if the other recording is stopping. Removing hooks and finding the last
/// symbols can take this long.
const STOP_TIME: Duration = Duration::from_secs(60);

type ClaimsById = BTreeMap<u64, (Option<u32>, Arc<RecordingHandle>)>;

#[derive(Default)]
pub(super) struct ActiveRecordings {
    all: Mutex<ClaimsById>,
    count: AtomicU64,
}

/// One entry of [`ActiveRecordings`], which is removed when this is dropped.
pub(super) struct RecordingClaim<'a>(&'a ActiveRecordings, u64);

impl ActiveRecordings {
    /// Asks every recording to stop, and returns how many have not ended yet.
    pub(super) fn stop_all(&self) -> usize {
        let all = self.all.lock();
        all.values().for_each(|(_, client)| client.stop());
        all.len()
    }

    /// Registers a recording of `pid`, which is `None` for a program that is yet to be launched. If
    /// another client is recording that process, this waits a while for it to finish.
    pub(super) fn claim(
        &self,
        pid: Option<u32>,
        client: &Arc<RecordingHandle>,
    ) -> Result<RecordingClaim<'_>> {
        let (asked, number) = (Instant::now(), self.count.fetch_add(1, Ordering::Relaxed));
        loop {
            let mut all = self.all.lock();
            let patience = match all.values().find(|(held, _)| pid.is_some() && *held == pid) {
                Some((_, earlier)) if earlier.is_stopping() => STOP_TIME,
                Some(_) => DISCONNECT_TIME,
                None => {
                    all.insert(number, (pid, client.clone()));
                    return Ok(RecordingClaim(self, number));
                }
            };
            drop(all);
            if asked.elapsed() > patience || client.is_stopping() {
                return Err(Error::new(
                    "another client is recording that process; stop it, or wait 20 seconds if its link has just died",
                ));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl RecordingClaim<'_> {
    pub(super) fn set_process(&self, pid: Option<u32>) {
        self.0
            .all
            .lock()
            .entry(self.1)
            .and_modify(|entry| entry.0 = pid);
    }
}

impl Drop for RecordingClaim<'_> {
    fn drop(&mut self) {
        self.0.all.lock().remove(&self.1);
    }
}
