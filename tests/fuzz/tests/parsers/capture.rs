//! Our own file, with checksums that are sound whatever the chunks hold.

use orbit_analysis::frames::{FrameTrack, frame_tracks};
use orbit_analysis::hitches::find;
use orbit_capture::*;
use orbit_fuzz::{Rng, extreme, fuzz, mutate, take_varint, varint};
use orbit_tests::{Run, Sandbox};

const CHUNK_HEADER_BYTES: usize = 44;
const MS: u64 = 1_000_000;

pub(crate) fn forge(kind: u16, body: &[u8]) -> Vec<u8> {
    let mut chunk = [&b"\xf0ORC"[..], &kind.to_le_bytes(), &[0; 22]].concat();
    for word in [body.len() as u32, body.len() as u32, crc32fast::hash(body)] {
        chunk.extend(word.to_le_bytes());
    }
    chunk.extend(crc32fast::hash(&chunk).to_le_bytes());
    [chunk, body.to_vec()].concat()
}

/// Each chunk's kind and expanded contents.
fn bodies(file: &[u8]) -> Vec<(u16, Vec<u8>)> {
    let body = |chunk: Chunk<'_>| {
        let stored = &chunk.bytes()[CHUNK_HEADER_BYTES..];
        let contents = zstd::decode_all(stored).unwrap_or_else(|_| stored.to_vec());
        (u16::from(chunk.bytes()[4]), contents)
    };
    chunks(file).map(body).collect()
}

/// Twelve frames in which thread 1 works, submits and waits for thread 2. In some, one is slow.
#[rustfmt::skip]
fn game() -> Vec<u8> {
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
            let sample = |time, weight| Sample { time, stack, weight, status: StackStatus::Complete, detail: None };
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

#[test]
fn chunks_that_hold_anything() {
    let version_1 = include_bytes!("../../../../capture/tests/fixtures/version-1.orbitcap");
    let seeds = [bodies(version_1), bodies(&game()), bodies(&game())];
    let make = |rng: &mut Rng| {
        let mut bodies = rng.choice(&seeds).unwrap().clone();
        for _ in 0..rng.usize(1..5) {
            let [one, other] = [(); 2].map(|()| rng.usize(..bodies.len()));
            match rng.u8(..16) {
                0 => bodies[one].0 = rng.u16(..43),
                1 => bodies.swap(one, other),
                2 => bodies.push(bodies[one].clone()),
                _ => mutate(&mut bodies[one].1, rng),
            }
        }
        let mut file = FILE_HEADER.to_vec();
        file.extend(bodies.iter().flat_map(|(kind, body)| forge(*kind, body)));
        if rng.u8(..16) == 0 {
            mutate(&mut file, rng);
        }
        file
    };
    fuzz(400, make, |file, rng| {
        (read(file).inspect(|capture| crate::exercise(capture, rng))).is_ok()
    });
}

/// The contents of an event chunk, with about one value in `odds` replaced.
fn with_other_values(mut from: &[u8], odds: u32, rng: &mut Rng) -> Vec<u8> {
    let mut out = Vec::new();
    let mut copy = |from: &mut &[u8], may_change: bool| {
        let value = take_varint(from).unwrap();
        let changes = may_change && rng.u32(..odds) == 0;
        out.extend(varint(if changes { extreme(rng) } else { value }));
        value
    };
    while !from.is_empty() {
        let [_track, _depth, rows, columns] = [(); 4].map(|()| copy(&mut from, false));
        for column in 1..=columns {
            let is_constant = column < columns && copy(&mut from, false) == 0;
            for _ in 0..if is_constant { 1 } else { rows } {
                copy(&mut from, true);
            }
        }
    }
    out
}

#[test]
fn events_that_have_any_values() {
    let (seed, sandbox) = (bodies(&game()), Sandbox::new());
    let make = |rng: &mut Rng| {
        let mut file = FILE_HEADER.to_vec();
        for (kind, body) in &seed {
            let odds = [3, 20, 200, 2000, 2000][rng.usize(..5)];
            file.extend(match *kind >= EventKind::Present as u16 {
                true => forge(*kind, &with_other_values(body, odds, rng)),
                false => forge(*kind, body),
            });
        }
        file
    };
    fuzz(400, make, |file, rng| {
        let capture = read(file).unwrap();
        crate::exercise(&capture, rng);
        if rng.u8(..16) == 0 {
            std::fs::write(sandbox.path("any"), file).unwrap();
            let command = ["report --top-down --waiting", "report --json", "explain"];
            let words = rng.choice(command).unwrap().split(' ');
            let outcome = sandbox.orbit().args(words).arg("any").run();
            assert!(
                !outcome.stderr.contains("panicked") && outcome.code() <= 2,
                "{outcome}"
            );
        }
        // The rounds are worth most while there is still a hitch to explain.
        let has_hitch = |track: &FrameTrack| !find(&track.frames, None).hitches.is_empty();
        frame_tracks(&capture).iter().any(has_hitch)
    });
}
