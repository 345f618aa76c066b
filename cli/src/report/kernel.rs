//! The report's summaries of GPU jobs, scheduling, thread states and counters.

use std::io::{self, Write};

use orbit_analysis::kernel::{self, CounterSummary, GpuTimeline, ProcessShare, ThreadTimes};
use orbit_analysis::stats::Sorted;
use orbit_analysis::units::{self, count, counted, duration, printable};
use orbit_capture::{State, Value as Number, Wakeup};
use serde_json::{Map, Value, json};

use super::{ReportRequest, members};
use crate::text::{TextTable, duration_or_unknown};

/// Lists of processes are context for the rest, so they are shorter than the other lists.
const MOST_PROCESSES: usize = 8;

pub(super) fn json(request: &ReportRequest) -> Map<String, Value> {
    let ReportRequest {
        capture, selection, ..
    } = request;
    let scheduling = kernel::scheduling(capture, selection);
    let cores = scheduling.cores.iter();
    let cores = cores.map(|it| json!({ "cpu": it.cpu, "slices": it.slices, "busy_ns": it.busy }));
    members(json!({
        "jobs": Vec::from_iter(kernel::timelines(capture, selection).iter().map(timeline_json)),
        "scheduling": {
            "cores": Vec::from_iter(cores),
            "processes": shares_json(&scheduling.processes, "slices", "cpu_ns"),
        },
        "thread_states": Vec::from_iter(kernel::thread_states(capture, selection).iter().map(thread_json)),
        "counters": Vec::from_iter(kernel::counters(capture, selection).iter().map(counter_json)),
    }))
}

fn total(durations: &Sorted) -> u64 {
    durations
        .values()
        .iter()
        .fold(0, |total, value| total.saturating_add(*value))
}

fn timeline_json(timeline: &GpuTimeline) -> Value {
    let stage = |durations: &Sorted| {
        json!({
            "total_ns": total(durations),
            "min_ns": durations.values().first(),
            "p50_ns": durations.median(),
            "p99_ns": durations.percentile(99),
            "max_ns": durations.values().last(),
        })
    };
    json!({
        "timeline": timeline.name,
        "jobs": timeline.jobs,
        "busy_ns": timeline.busy,
        "software_queue": stage(&timeline.software_queue),
        "hardware_queue": stage(&timeline.hardware_queue),
        "execution": stage(&timeline.execution),
        "processes": shares_json(&timeline.processes, "jobs", "execution_ns"),
    })
}

fn shares_json(shares: &[ProcessShare], count: &str, time: &str) -> Value {
    let share = |it: &ProcessShare| json!({ "pid": it.pid, "tid": it.tid, "name": it.name, count: it.count, time: it.time });
    shares.iter().map(share).collect()
}

fn thread_json(thread: &ThreadTimes) -> Value {
    let states = thread
        .states
        .iter()
        .map(|(state, time)| (format!("{}_ns", state.label()), *time));
    let wakeups = thread
        .wakeups
        .iter()
        .map(|(cause, count)| (cause.label(), *count));
    json!({
        "pid": Some(thread.pid).filter(|&pid| pid != 0),
        "tid": thread.tid,
        "name": thread.name,
        "states": Value::from_iter(states),
        "made_runnable_by": Value::from_iter(wakeups),
        "main_waker_tid": thread.main_waker.map(|(tid, _)| tid),
    })
}

fn counter_json(counter: &CounterSummary) -> Value {
    let number = |number| match number {
        Number::Unsigned(value) => json!(value),
        Number::Signed(value) => json!(value),
        Number::Float(value) => json!(value),
    };
    json!({
        "name": counter.name,
        "values": counter.count,
        "min": number(counter.least),
        "max": number(counter.greatest),
        "last": number(counter.last),
    })
}

pub(super) fn text(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    jobs(request, out)?;
    scheduling(request, out)?;
    thread_states(request, out)?;
    counters(request, out)
}

fn jobs(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    for timeline in kernel::timelines(request.capture, &request.selection)
        .iter()
        .take(request.limit)
    {
        let (name, jobs) = (printable(&timeline.name), counted(timeline.jobs, "job"));
        writeln!(
            out,
            "\nGPU timeline {name}: {jobs}, busy for {}",
            duration(timeline.busy)
        )?;
        let mut table = TextTable::new(&["<stage", "total", "median", "p99", "max"]);
        for (stage, durations) in [
            ("software queue", &timeline.software_queue),
            ("hardware queue", &timeline.hardware_queue),
            ("execution", &timeline.execution),
        ] {
            let figures =
                [50, 99, 100].map(|percent| duration_or_unknown(durations.percentile(percent)));
            table.row(
                [stage.to_owned(), duration(total(durations))]
                    .into_iter()
                    .chain(figures),
            );
        }
        table.write(out)?;
        shares(
            &timeline.processes,
            ["execution", "jobs"],
            request.limit,
            out,
        )?;
    }
    Ok(())
}

fn shares(
    shares: &[ProcessShare],
    [time, number]: [&str; 2],
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let limit = limit.min(MOST_PROCESSES);
    let mut table = TextTable::new(&[time, number, "<process"]);
    for share in shares.iter().take(limit) {
        let id = match (share.pid, share.tid) {
            (Some(pid), _) => pid.to_string(),
            (None, Some(tid)) => format!("thread {tid}"),
            (None, None) => "unknown".to_owned(),
        };
        let name = format!("{} ({id})", share.name);
        table.row([
            &duration(share.time),
            &count(share.count),
            name.trim_start(),
        ]);
    }
    table.write(out)?;
    more(shares.len(), limit, out)
}

fn more(length: usize, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    match length.saturating_sub(limit) {
        0 => Ok(()),
        left => writeln!(out, "  and {} more", count(left as u64)),
    }
}

fn scheduling(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let kernel::Scheduling { cores, processes } =
        kernel::scheduling(request.capture, &request.selection);
    if cores.is_empty() {
        return Ok(());
    }
    let slices = counted(cores.iter().map(|core| core.slices).sum(), "slice");
    writeln!(
        out,
        "\nScheduling: {slices} on {}",
        counted(cores.len() as u64, "core")
    )?;
    shares(&processes, ["CPU time", "slices"], request.limit, out)
}

fn thread_states(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let threads = kernel::thread_states(request.capture, &request.selection);
    if threads.is_empty() {
        return Ok(());
    }
    let shown = &threads[..threads.len().min(request.limit)];
    let occurs = |state: &&State| shown.iter().any(|thread| thread.time_in(**state) > 0);
    let states: Vec<State> = State::ALL.iter().filter(occurs).copied().collect();
    let has_wakers = shown.iter().any(|thread| thread.main_waker.is_some());
    let name_of = |tid| {
        let name = request
            .capture
            .thread(tid)
            .map_or("", |thread| &thread.name);
        format!("{name} ({tid})").trim_start().to_owned()
    };

    writeln!(out, "\nThread states")?;
    let headings = states
        .iter()
        .map(|state| state.label())
        .chain(["preemptions", "<thread"]);
    let mut table = TextTable::new(&Vec::from_iter(
        headings.chain(has_wakers.then_some("<mostly woken by")),
    ));
    for thread in shown {
        let times = states.iter().map(|state| {
            thread
                .states
                .get(state)
                .map_or("-".to_owned(), |it| duration(*it))
        });
        let preemptions = count(thread.wakeups.get(&Wakeup::Preempted).copied().unwrap_or(0));
        let waker = thread.main_waker.map(|(tid, _)| name_of(tid));
        table.row(times.chain([preemptions, name_of(thread.tid)]).chain(waker));
    }
    table.write(out)?;
    more(threads.len(), request.limit, out)
}

fn counters(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let counters = kernel::counters(request.capture, &request.selection);
    if counters.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nCounters")?;
    let mut table = TextTable::new(&["min", "max", "last", "values", "<name"]);
    for counter in counters.iter().take(request.limit) {
        let figures = [counter.least, counter.greatest, counter.last].map(|number| match number {
            Number::Unsigned(bytes) if counter.is_bytes => units::bytes(bytes),
            Number::Unsigned(value) => count(value),
            Number::Signed(value) => value.to_string(),
            Number::Float(value) if value == 0.0 || (0.01..1e9).contains(&value.abs()) => {
                format!("{value:.3}")
            }
            Number::Float(value) => format!("{value:.3e}"),
        });
        table.row(
            figures
                .into_iter()
                .chain([count(counter.count), counter.name.clone()]),
        );
    }
    table.write(out)?;
    more(counters.len(), request.limit, out)
}
