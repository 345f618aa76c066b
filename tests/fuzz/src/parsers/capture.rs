//! Our own capture file.

use orbit_capture::*;

use super::commands::exercise;
use super::parts::{join, split};

pub const VERSION_1: &[u8] =
    include_bytes!("../../../../capture/tests/fixtures/version-1.orbitcap");

const CHUNK_HEADER_BYTES: usize = 44;
const MS: u64 = 1_000_000;

/// A chunk with sound checksums, whatever it holds.
pub fn forge(kind: u16, body: &[u8]) -> Vec<u8> {
    let mut chunk = [&b"\xf0ORC"[..], &kind.to_le_bytes(), &[0; 22]].concat();
    for word in [body.len() as u32, body.len() as u32, crc32fast::hash(body)] {
        chunk.extend(word.to_le_bytes());
    }
    chunk.extend(crc32fast::hash(&chunk).to_le_bytes());
    [chunk, body.to_vec()].concat()
}

/// Each chunk's kind and expanded contents.
pub fn bodies(file: &[u8]) -> Vec<(u16, Vec<u8>)> {
    let body = |chunk: Chunk<'_>| {
        let stored = &chunk.bytes()[CHUNK_HEADER_BYTES..];
        let contents = zstd::decode_all(stored).unwrap_or_else(|_| stored.to_vec());
        (u16::from(chunk.bytes()[4]), contents)
    };
    chunks(file).map(body).collect()
}

/// Twelve frames in which thread 1 works, submits and waits for thread 2. In some, one is slow.
#[rustfmt::skip]
pub fn game() -> Vec<u8> {
    let mut out = Writer::new();
    out.process(1, "game", true);
    out.frame_tracks(vec!["tick".into()]);
    let module = out.module(&Module { path: "/bin/game".into(), ..Module::default() });
    let [main, work, load] = [(1, "main"), (2, "work"), (3, "load")].map(|(address, name)| {
        let (location, function) = (out.location(module, address), out.function(module, name));
        out.symbolize(location, &[SourceFrame { function, ..SourceFrame::default() }]);
        location
    });
    let stacks = [work, load].map(|leaf| out.stack(&[leaf, main]));
    let [tick, submit, wait, pass] = ["tick", "vkQueueSubmit", "vkWaitForFences", "pass"].map(|it| out.name(it));
    let [window, buffers, markers, jobs, core, counter] = [
        TrackKind::Presents, TrackKind::GpuCommandBuffers, TrackKind::GpuMarkers,
        TrackKind::GpuJobs, TrackKind::Cpu, TrackKind::Counter,
    ].map(|kind| out.track(kind, 1, 0, "game"));
    let mut start = 1000 * MS;
    for link in 1..=14 {
        let slow = |frame| if link == frame { 14 * MS } else { 2 * MS };
        let worked = start + slow(3);
        let (woken, end) = (worked + slow(7), worked + slow(7) + slow(11));
        out.push(window, Present { time: start, tid: 1, blocked: Some(1000), after_gap: false });
        out.push(counter, Counter { time: start, value: Value::Float(link as f64) });
        for (tid, ran) in [(1, start..worked), (2, worked..woken)] {
            out.thread(1, tid, "thread");
            let [states, samples, waits, faults] =
                [TrackKind::ThreadStates, TrackKind::Samples, TrackKind::WaitStacks, TrackKind::PageFaults]
                    .map(|kind| out.thread_track(kind, 1, tid));
            let state = |state, start, end| ThreadState { start, end, state, cpu: Some(0), ..ThreadState::default() };
            let (wakeup, waker) = (Wakeup::Thread, Some(3 - tid));
            out.push(states, ThreadState { wakeup, waker, ..state(State::Runnable, ran.start, ran.start + 9) });
            out.push(states, state(State::Running, ran.start + 9, ran.end));
            out.push(states, state(State::Sleeping, ran.end, end));
            out.push(core, Slice { start: ran.start, end: ran.end, pid: 1, tid });
            let stack = stacks[usize::from(ran.end - ran.start > 2 * MS)];
            let sample = |time, weight| Sample { time, stack, weight, status: StackStatus::Complete, detail: None, is_spinning: false };
            ran.clone().step_by(2 * MS as usize).for_each(|time| out.push(samples, sample(time, 2 * MS)));
            out.push(waits, sample(ran.end, 0));
            out.push(faults, sample(ran.start, 251));
        }
        let calls = out.thread_track(TrackKind::Calls, 1, 1);
        out.push(calls, Call { start, end, name: tick, ..Call::default() });
        for (name, start, end) in [(submit, start + 10, start + 90), (wait, woken, end)] {
            out.push(calls, Call { start, end, depth: 1, name, link, source: CallSource::Vulkan, ..Call::default() });
        }
        let span = GpuSpan { start: woken, end, name: pass, precision: Precision::Exact, submit: link, submit_time: start + 10, tid: 1, ..GpuSpan::default() };
        out.push(buffers, GpuSpan { kind: GpuSpanKind::CommandBuffer, ..span });
        out.push(markers, GpuSpan { kind: GpuSpanKind::Marker, ..span });
        let [submitted, scheduled, started, finished] = [start + 20, worked, woken, end].map(Some);
        let (pid, tid) = (Some(1), Some(1));
        out.push(jobs, GpuJob { start: start + 20, end, context: 1, seqno: link, pid, tid, submitted, scheduled, started, finished });
        start = end;
    }
    out.into_file()
}

/// The input is a whole file, or else parts that each hold a chunk's kind and contents. Damage to a
/// whole file seldom gets past the checksums.
pub fn parse(input: &[u8]) -> bool {
    let forged = || {
        let parts = split(input).filter_map(<[u8]>::split_first);
        let chunks = parts.flat_map(|(kind, body)| forge((*kind).into(), body));
        FILE_HEADER.iter().copied().chain(chunks).collect()
    };
    let is_file = input.starts_with(&FILE_HEADER[..4]);
    let file = if is_file { input.to_vec() } else { forged() };
    read(&file).inspect(exercise).is_ok()
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let in_parts = |file: &[u8]| {
        let bodies = bodies(file).into_iter();
        join(bodies.map(|(kind, body)| [vec![kind as u8], body].concat()))
    };
    vec![in_parts(VERSION_1), in_parts(&game()), VERSION_1.to_vec()]
}
