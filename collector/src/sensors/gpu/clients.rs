//! What a process uses of a GPU, from the `fdinfo` of its descriptors. The kernel describes the
//! format in `drm-usage-stats.rst`. NVIDIA's own driver gives none of this.

use std::collections::BTreeMap;
use std::fs;

use orbit_process::ProcessDir;

/// The engines that draw and compute, under the names of amdgpu, i915 and xe.
const ENGINES: [&str; 5] = ["gfx", "compute", "render", "rcs", "ccs"];
/// The same drivers' names for video memory.
const VIDEO_MEMORY: [&str; 3] = ["vram", "local0", "vram0"];

/// The numbers of a process's descriptors that lead to a GPU.
pub(in crate::sensors) struct GpuDescriptors {
    process: ProcessDir,
    numbers: Vec<String>,
}

impl GpuDescriptors {
    pub(in crate::sensors) fn of(pid: u32) -> Self {
        let process = ProcessDir::new(pid);
        let links = process.descriptors().into_iter().flatten();
        let to_gpus =
            links.filter(|it| fs::read_link(it).is_ok_and(|it| it.starts_with("/dev/dri")));
        let numbers = to_gpus.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        Self {
            process,
            numbers: numbers.collect(),
        }
    }

    /// What the process uses of the GPU at `address`.
    pub(in crate::sensors) fn read(&self, address: &str) -> GpuUse {
        let read = |number| fs::read_to_string(self.process.path("fdinfo").join(number)).ok();
        GpuUse::parse(self.numbers.iter().filter_map(read), address)
    }
}

/// Sums over a process's clients of one GPU. `None` where the driver does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::sensors) struct GpuUse {
    /// The work of the engines: nanoseconds or, if `elapsed_cycles` is given, cycles.
    work: Option<u64>,
    elapsed_cycles: Option<u64>,
    pub(super) video_memory: Option<u64>,
    pub(super) evicted: Option<u64>,
    /// In any kind of memory.
    pub(super) resident: u64,
}

impl GpuUse {
    fn parse(files: impl Iterator<Item = String>, address: &str) -> Self {
        let files = Vec::from_iter(files);
        // Descriptors are often duplicated, and each client counts once.
        let clients = BTreeMap::from_iter(files.iter().filter_map(|text| {
            let lines = text.lines().filter_map(|line| line.split_once(':'));
            let fields = BTreeMap::from_iter(lines.map(|(key, value)| (key, value.trim())));
            let id = *fields.get("drm-client-id")?;
            (fields.get("drm-pdev") == Some(&address)).then_some((id, fields))
        }));
        let mut sum = Self::default();
        let add = |sum: &mut Option<u64>, more: Option<u64>| {
            *sum = more
                .map(|more| more.saturating_add(sum.unwrap_or(0)))
                .or(*sum);
        };
        for fields in clients.values() {
            let field = |start: &str, end: &str| quantity(fields.get(&*format!("{start}{end}"))?);
            for engine in ENGINES {
                add(
                    &mut sum.work,
                    field("drm-engine-", engine).or(field("drm-cycles-", engine)),
                );
                sum.elapsed_cycles = sum.elapsed_cycles.max(field("drm-total-cycles-", engine));
            }
            // Older kernels have only `drm-memory-`, and later ones have both.
            let resident = |region| field("drm-resident-", region).or(field("drm-memory-", region));
            add(
                &mut sum.video_memory,
                VIDEO_MEMORY.into_iter().find_map(resident),
            );
            add(&mut sum.evicted, field("amd-evicted-vram", ""));
            let regions = VIDEO_MEMORY.into_iter().chain(["gtt", "system", "system0"]);
            sum.resident = regions
                .filter_map(resident)
                .fold(sum.resident, u64::saturating_add);
        }
        sum
    }

    /// The time that the GPU has worked since `earlier`, which was `elapsed` nanoseconds ago.
    pub(in crate::sensors) fn busy_since(&self, earlier: &Self, elapsed: u64) -> Option<u64> {
        // The count may briefly step back.
        let work = self.work?.saturating_sub(earlier.work?);
        let busy = match self.elapsed_cycles.zip(earlier.elapsed_cycles) {
            Some((now, then)) if now > then => {
                (work as f64 / (now - then) as f64 * elapsed as f64) as u64
            }
            Some(_) => return None,
            None => work,
        };
        // Several engines can work at once.
        Some(busy.min(elapsed))
    }
}

/// Such as `12 ns` or `40 KiB`.
fn quantity(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    let factor = match unit {
        "" | "ns" => 1,
        "KiB" | "kB" => 1 << 10,
        "MiB" => 1 << 20,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(clients: &[(u32, &str, &str)]) -> GpuUse {
        let text = |(id, address, rest): &(u32, &str, &str)| {
            format!("pos:\t0\ndrm-client-id:\t{id}\ndrm-pdev:\t{address}\n{rest}\n")
        };
        GpuUse::parse(clients.iter().map(text), "0000:03:00.0")
    }

    #[test]
    fn each_client_of_the_card_counts_once() {
        let fields = "drm-memory-vram:\t2048 KiB\ndrm-resident-vram:\t2 MiB\n\
                      amd-evicted-vram:\t4 KiB\ndrm-engine-gfx:\t500 ns";
        let (ours, other) = ("0000:03:00.0", "0000:04:00.0");
        let used = parse(&[
            (1, ours, fields),
            (1, ours, fields),
            (2, ours, fields),
            (3, other, fields),
        ]);
        assert_eq!(
            (used.video_memory, used.evicted),
            (Some(4 << 20), Some(8192))
        );
        let earlier = parse(&[(1, ours, "drm-engine-gfx:\t400 ns")]);
        assert_eq!(used.busy_since(&earlier, 1000), Some(600));
        assert_eq!(earlier.busy_since(&used, 1000), Some(0));
        assert_eq!(earlier.evicted, None);
    }

    #[test]
    fn xe_counts_cycles() {
        let at = |busy, all| {
            let fields = format!("drm-cycles-rcs:\t{busy}\ndrm-total-cycles-rcs:\t{all}");
            parse(&[(1, "0000:03:00.0", &fields)])
        };
        assert_eq!(at(150, 1200).busy_since(&at(100, 1000), 8000), Some(2000));
    }
}
