//! From what a queue ran to the rows that a capture must hold.

use std::collections::HashMap;

use orbit_samples::thread_id;
use serde::Serialize;

/// The first four are spelled as in the `origin` column of the `gpu` table.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ExpectedKind {
    CommandBuffer,
    Marker,
    RenderPass,
    QueueLabel,
    Call,
    Present,
}

/// One thing that a queue does.
#[derive(Clone)]
pub(crate) enum QueueStep {
    /// A timestamp of the program's own that has not been read, by its query.
    Stamp(u32),
    /// The time of such a timestamp, once it has been read.
    Time(u64),
    Open(ExpectedKind, String),
    Close(ExpectedKind),
}

#[derive(Clone, Copy)]
pub(crate) struct LoggedSubmit {
    pub(crate) tid: i32,
    pub(crate) entry_ns: u64,
    pub(crate) return_ns: u64,
    /// The work cannot have begun before this time.
    pub(crate) ready_ns: u64,
    /// The work was known to be finished by this time.
    pub(crate) done_ns: u64,
}

/// A row of the log. A span's call is the submit that began it.
#[derive(Serialize)]
pub(crate) struct ExpectedRow {
    kind: ExpectedKind,
    name: String,
    queue: String,
    depth: usize,
    tid: i32,
    call_entry_ns: u64,
    call_return_ns: u64,
    start_min_ns: u64,
    start_max_ns: u64,
    end_min_ns: u64,
    end_max_ns: u64,
    /// When the submit that holds the span's end was known to be finished.
    done_ns: u64,
}

impl ExpectedRow {
    /// A call that this thread made between these times.
    pub(crate) fn call(kind: ExpectedKind, name: &str, entry_ns: u64, return_ns: u64) -> Self {
        Self {
            kind,
            name: name.into(),
            queue: String::new(),
            depth: 0,
            tid: thread_id(),
            call_entry_ns: entry_ns,
            call_return_ns: return_ns,
            start_min_ns: entry_ns,
            start_max_ns: return_ns,
            end_min_ns: entry_ns,
            end_max_ns: return_ns,
            done_ns: return_ns,
        }
    }
}

/// The spans of a queue's steps, each step with the index of its submit. A surplus end is ignored,
/// and so is a span that never ends.
pub(crate) fn spans(
    queue: &str,
    steps: &[(QueueStep, usize)],
    submits: &[LoggedSubmit],
) -> Vec<ExpectedRow> {
    let earliest = nearest_times(steps.iter(), 0);
    let mut latest = nearest_times(steps.iter().rev(), u64::MAX);
    latest.reverse();

    let mut open: HashMap<ExpectedKind, Vec<ExpectedRow>> = HashMap::new();
    let mut rows = Vec::new();
    for (index, (step, submit)) in steps.iter().enumerate() {
        let submit = submits[*submit];
        let min_ns = earliest[index].max(submit.ready_ns);
        let max_ns = latest[index].min(submit.done_ns);
        match step {
            QueueStep::Open(kind, name) => {
                // Queue labels enclose the markers of command buffers.
                let enclosing = open
                    .get(&ExpectedKind::QueueLabel)
                    .filter(|_| *kind == ExpectedKind::Marker);
                let base_depth = enclosing.map_or(0, Vec::len);
                let stack = open.entry(*kind).or_default();
                stack.push(ExpectedRow {
                    queue: queue.into(),
                    depth: base_depth + stack.len(),
                    tid: submit.tid,
                    start_min_ns: min_ns,
                    start_max_ns: max_ns,
                    ..ExpectedRow::call(*kind, name, submit.entry_ns, submit.return_ns)
                });
            }
            QueueStep::Close(kind) => {
                rows.extend(open.entry(*kind).or_default().pop().map(|row| ExpectedRow {
                    end_min_ns: min_ns,
                    end_max_ns: max_ns,
                    done_ns: submit.done_ns,
                    ..row
                }))
            }
            QueueStep::Stamp(_) | QueueStep::Time(_) => {}
        }
    }
    rows
}

/// For each step, the last known time up to it.
fn nearest_times<'a>(
    steps: impl Iterator<Item = &'a (QueueStep, usize)>,
    mut last: u64,
) -> Vec<u64> {
    let times = steps.map(|(step, _)| {
        if let QueueStep::Time(time) = step {
            last = *time;
        }
        last
    });
    times.collect()
}
