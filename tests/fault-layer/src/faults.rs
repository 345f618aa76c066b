//! The faults that a test has asked for.

use std::str::FromStr;
use std::sync::LazyLock;

pub(crate) static FAULTS: LazyLock<RequestedFaults> =
    LazyLock::new(|| RequestedFaults::parse(&std::env::var("ORBIT_FAULTS").unwrap_or_default()));

/// A query pool of this size belongs to the test program. It never fails and counts real
/// nanoseconds, so that the program's own timestamps stay the truth.
pub(crate) const TRUTH_POOL_SIZE: u32 = 16_381;

/// Each field is set by its name with hyphens, as in `many-queues,valid-bits=36`.
#[derive(Default)]
pub(crate) struct RequestedFaults {
    /// Four queue families: two graphics queues, compute, transfer, and graphics without timestamps.
    pub(crate) many_queues: bool,
    /// Queues can be created as protected, and only `vkGetDeviceQueue2` finds those.
    pub(crate) protected_queues: bool,
    pub(crate) valid_bits: Option<u32>,
    /// Nanoseconds per tick.
    pub(crate) period: Option<f32>,
    /// The counter passes zero this long after the device was created.
    pub(crate) wrap_ms: Option<u64>,
    /// The counter runs faster than its period says.
    pub(crate) drift_ppm: Option<f64>,
    /// Query results are ahead of calibrated timestamps by this much.
    pub(crate) shift_ms: Option<u64>,
    pub(crate) no_calibration: bool,
    /// Calibration is offered against `CLOCK_MONOTONIC_RAW` alone.
    pub(crate) raw_clock_only: bool,
    /// Every calibration but the first reports a deviation of 5 ms.
    pub(crate) poor_calibration: bool,
    /// The functions for labels and object names are missing.
    pub(crate) no_debug: bool,
    /// `VK_EXT_debug_marker` is offered.
    pub(crate) debug_marker: bool,
    /// Creating a query pool fails after this many.
    pub(crate) query_pools: Option<u32>,
    /// Query resets are dropped, which is a mistake for a validation layer below to find.
    pub(crate) drop_resets: bool,
    /// `VK_EXT_present_timing` is offered, with a clock of its own.
    pub(crate) present_timing: bool,
    /// Its queue holds this many results, whatever size is asked for.
    pub(crate) timing_queue_size: Option<u32>,
    /// No result ever leaves that queue.
    pub(crate) stuck_timing_results: bool,
    pub(crate) variable_refresh: bool,
    /// `VK_GOOGLE_display_timing` is offered.
    pub(crate) google_display_timing: bool,
    pub(crate) slow_present_ms: Option<u64>,
    pub(crate) slow_allocation_ms: Option<u64>,
    /// Only every Nth present or allocation is slow.
    pub(crate) slow_every: Option<u32>,
}

impl RequestedFaults {
    /// Panics on a mistake, so that a test cannot pass without the fault that it names.
    fn parse(list: &str) -> Self {
        let mut faults = Self::default();
        for fault in list.split(',').filter(|fault| !fault.is_empty()) {
            match fault.split_once('=').unwrap_or((fault, "")) {
                ("many-queues", "") => faults.many_queues = true,
                ("protected-queues", "") => faults.protected_queues = true,
                ("valid-bits", value) => faults.valid_bits = number(value),
                ("period", value) => faults.period = number(value),
                ("wrap-ms", value) => faults.wrap_ms = number(value),
                ("drift-ppm", value) => faults.drift_ppm = number(value),
                ("shift-ms", value) => faults.shift_ms = number(value),
                ("no-calibration", "") => faults.no_calibration = true,
                ("raw-clock-only", "") => faults.raw_clock_only = true,
                ("poor-calibration", "") => faults.poor_calibration = true,
                ("no-debug", "") => faults.no_debug = true,
                ("debug-marker", "") => faults.debug_marker = true,
                ("query-pools", value) => faults.query_pools = number(value),
                ("drop-resets", "") => faults.drop_resets = true,
                ("present-timing", "") => faults.present_timing = true,
                ("timing-queue-size", value) => faults.timing_queue_size = number(value),
                ("stuck-timing-results", "") => faults.stuck_timing_results = true,
                ("variable-refresh", "") => faults.variable_refresh = true,
                ("google-display-timing", "") => faults.google_display_timing = true,
                ("slow-present-ms", value) => faults.slow_present_ms = number(value),
                ("slow-allocation-ms", value) => faults.slow_allocation_ms = number(value),
                ("slow-every", value) => faults.slow_every = number(value),
                _ => panic!("ORBIT_FAULTS names an unknown fault: {fault}"),
            }
        }
        faults
    }

    pub(crate) fn changes_ticks(&self) -> bool {
        self.valid_bits.is_some()
            || self.period.is_some()
            || self.wrap_ms.is_some()
            || self.drift_ppm.is_some()
            || self.shift_ms.is_some()
    }
}

fn number<T: FromStr>(text: &str) -> Option<T> {
    let number = text.parse().ok();
    assert!(number.is_some(), "ORBIT_FAULTS has a bad number: {text:?}");
    number
}
