//! Shares out the memory that the kernel lets an ordinary user lock for perf's rings.
//!
//! That is 516 KiB for each hardware thread, plus `ulimit -l`, usually 8 MiB, for the whole
//! process. With 32 threads it comes to 772 KiB each. A ring is a power of two and one more page,
//! so sources that each took what they liked, in turn, would leave the samples 256 KiB of that.

use orbit_process::machine;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// The sizes in KiB of the two small rings, in the order of [`RingSizes`]' fields, from what they
/// would like to the least that serves.
const SMALL_RINGS: [[usize; 2]; 6] = [
    [256, 128],
    [256, 64],
    [128, 64],
    [128, 32],
    [64, 16],
    [32, 16],
];

/// The bytes that each source's ring may take on each hardware thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingSizes {
    /// For the context switches that become thread states. Each takes 64 bytes.
    pub thread_states: usize,
    /// For new threads and mappings.
    pub changes: usize,
    /// The most for samples, which get the largest ring that leaves room for the others.
    pub samples: usize,
}

impl RingSizes {
    pub(crate) fn for_this_user() -> Self {
        Self::within(lockable_per_cpu().unwrap_or(usize::MAX))
    }

    fn within(lockable: usize) -> Self {
        let small_rings = SMALL_RINGS.map(|sizes| sizes.map(|kib| kib << 10));
        let least = small_rings[SMALL_RINGS.len() - 1];
        let room = lockable.saturating_sub(3 * rustix::param::page_size());
        let for_samples = room.saturating_sub(least.iter().sum());
        let samples = 1 << for_samples.max(1).ilog2();
        let fits = |sizes: &[usize; 2]| sizes.iter().sum::<usize>() + samples <= room;
        let [thread_states, changes] = small_rings.into_iter().find(fits).unwrap_or(least);
        Self {
            thread_states,
            changes,
            samples,
        }
    }
}

/// `None` if there is no limit. The user's other programs may have taken some of it, which shows
/// only when a ring is refused.
fn lockable_per_cpu() -> Option<usize> {
    let is_exempt = capabilities(None)
        .is_ok_and(|it| it.effective.contains(CapabilitySet::IPC_LOCK))
        || machine::sysctl("kernel.perf_event_paranoid") == Some(-1);
    let of_process = getrlimit(Resource::Memlock)
        .current
        .filter(|_| !is_exempt)?;
    let kib_per_cpu: usize = machine::sysctl("kernel.perf_event_mlock_kb").unwrap_or(516);
    Some((kib_per_cpu << 10).saturating_add(of_process as usize / machine::online_cpus().len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn desktops_keep_half_a_mebibyte_for_samples_and_everything_fits() {
        let page = rustix::param::page_size();
        for cpus in [2, 8, 12, 16, 24, 32, 64] {
            let lockable = (512 << 10) + page + (8 << 20) / cpus;
            let sizes = RingSizes::within(lockable);
            let sum = sizes.samples + sizes.thread_states + sizes.changes;
            assert!(sizes.samples >= 512 << 10, "{cpus}: {sizes:?}");
            assert!(sum + 3 * page <= lockable, "{cpus}: {sizes:?}");
        }
    }
}
