//! The recordings under way, and the process that each one holds.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use orbit_user::{Error, Result};

use super::client_reader::RecordingHandle;

/// For the service to hear that the earlier client has gone.
const NOTICE: Duration = Duration::from_secs(3);
/// For an earlier recording to end, once it has been told to.
const HANDOVER: Duration = Duration::from_secs(60);

type ClaimsById = BTreeMap<u64, (Option<u32>, Arc<RecordingHandle>)>;

#[derive(Default)]
pub(super) struct ActiveRecordings {
    all: Mutex<ClaimsById>,
    count: AtomicU64,
}

/// One of them, for as long as this lives.
pub(super) struct RecordingClaim<'a>(&'a ActiveRecordings, u64);

impl ActiveRecordings {
    fn all(&self) -> MutexGuard<'_, ClaimsById> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many there still are.
    pub(super) fn stop_all(&self) -> usize {
        let all = self.all();
        all.values().for_each(|(_, client)| client.stop());
        all.len()
    }

    /// Waits for a recording of the same process that is ending.
    pub(super) fn claim(
        &self,
        pid: Option<u32>,
        client: &Arc<RecordingHandle>,
    ) -> Result<RecordingClaim<'_>> {
        let (asked, number) = (Instant::now(), self.count.fetch_add(1, Ordering::Relaxed));
        loop {
            let mut all = self.all();
            let patience = match all.values().find(|(held, _)| pid.is_some() && *held == pid) {
                Some((_, earlier)) if earlier.is_stopping() => HANDOVER,
                Some(_) => NOTICE,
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
    pub(super) fn hold(&self, pid: Option<u32>) {
        self.0.all().entry(self.1).and_modify(|entry| entry.0 = pid);
    }
}

impl Drop for RecordingClaim<'_> {
    fn drop(&mut self) {
        self.0.all().remove(&self.1);
    }
}
