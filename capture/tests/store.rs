//! What is written comes back, in any order of arrival, and summaries agree with the events.

use orbit_capture::*;

fn random_calls(rng: &mut fastrand::Rng, count: usize, overlap: bool) -> Vec<Call> {
    let mut time = 1 << 40;
    let call = |link| {
        time += rng.u64(1..300);
        let longest = if rng.u8(..) == 0 { 100_000 } else { 200 };
        let (start, end) = (time, time + rng.u64(..longest));
        if !overlap {
            time = end;
        }
        Call {
            start,
            end,
            depth: if overlap { rng.u16(..3) } else { 0 },
            link,
            result: rng.bool().then(|| rng.u64(..)),
            ..Call::default()
        }
    };
    (0..count as u64).map(call).collect()
}

fn capture_of(calls: &[Call]) -> (Capture, TrackId) {
    let mut writer = Writer::new();
    let track = writer.thread_track(TrackKind::Calls, 1, 1);
    calls.iter().for_each(|call| writer.push(track, *call));
    (read(&writer.into_file()).unwrap(), track)
}

#[test]
fn late_and_overlapping_events_come_back_in_order_and_snapshots_stay_as_they_were() {
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let calls = random_calls(&mut rng, 12_000, seed % 2 == 0);
        let mut arrivals = calls.clone();
        for run in arrivals.chunks_mut([1, 50, 5000, 12_000][seed as usize / 2]) {
            rng.shuffle(run);
        }
        let (mut writer, mut builder) = (Writer::new(), Builder::new());
        let track = writer.thread_track(TrackKind::Calls, 1, 1);
        let mut snapshots = Vec::new();
        for (index, call) in arrivals.iter().enumerate() {
            writer.push(track, *call);
            if rng.u16(..900) == 0 || index + 1 == arrivals.len() {
                let mut bytes = Vec::new();
                writer.take().encode(&mut bytes);
                builder.add_bytes(&bytes);
                snapshots.push((index + 1, builder.snapshot()));
            }
        }
        for (count, snapshot) in snapshots {
            let mut expected = arrivals[..count].to_vec();
            expected.sort_by_key(|call| call.start);
            let track = snapshot.track(track);
            assert!(
                track.events::<Call>(&ALL_TIME).eq(expected.iter().copied()),
                "seed {seed}"
            );

            let middle = expected[count / 2].start;
            let range = middle..middle + 5000;
            expected.retain(|call| {
                call.start < range.end && (call.end > middle || call.start >= middle)
            });
            assert!(
                track.events_touching::<Call>(&range).eq(expected),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn buckets_cover_each_event_once_and_name_the_longest() {
    let mut rng = fastrand::Rng::with_seed(1);
    let calls = random_calls(&mut rng, 70_000, false);
    let (capture, track) = capture_of(&calls);
    let [lane] = capture.track(track).lanes() else {
        panic!("calls that do not overlap need one lane");
    };
    for _ in 0..60 {
        let start = rng.u64(capture.range());
        let range = start..start + (1 << rng.u32(4..27));
        let pixels = 1 << rng.u32(0..11);
        let resolution = (range.end - range.start) / pixels;
        let rows = lane.rows_touching(&range);
        let (mut next, mut buckets) = (rows.start, 0);
        lane.summarize(&range, resolution, |bucket| {
            let within = &calls[bucket.rows.clone()];
            assert_eq!(bucket.rows.start, next);
            assert_eq!(
                (bucket.start, bucket.end),
                (within[0].start, within[within.len() - 1].end)
            );
            assert!(within.len() == 1 || bucket.end - bucket.start <= resolution);
            assert_eq!(lane.peak::<Call>(bucket.peak), calls[bucket.peak]);
            assert_eq!(
                Some(calls[bucket.peak].duration()),
                within.iter().map(Call::duration).max()
            );
            (next, buckets) = (bucket.rows.end, buckets + 1);
        });
        assert_eq!(next, rows.end);
        assert!(
            buckets <= 2 * pixels + 3,
            "{buckets} buckets for {pixels} pixels"
        );
    }
}

#[test]
fn a_counter_bucket_names_its_extremes() {
    let mut writer = Writer::new();
    let track = writer.track(TrackKind::Counter, 1, 0, "speed");
    for time in 0..5000 {
        let value = match time {
            1234 => Value::Float(-7.5),
            4321 => Value::Unsigned(u64::MAX),
            _ => Value::Signed(time as i64 % 9 - 4),
        };
        writer.push(track, Counter { time, value });
    }
    let capture = writer.into_capture();
    let mut buckets = Vec::new();
    capture.track(track).lanes()[0].summarize(&ALL_TIME, 1 << 20, |bucket| {
        buckets.push((bucket.trough, bucket.peak))
    });
    assert_eq!(buckets, [(1234, 4321)]);
}

#[test]
fn more_overlap_than_lanes_loses_nothing() {
    let calls = Vec::from_iter((0..1000).map(|start| Call {
        start,
        end: 5000 - start,
        ..Call::default()
    }));
    let (capture, track) = capture_of(&calls);
    let track = capture.track(track);
    assert_eq!(track.lanes().len(), 128);
    assert_eq!(track.events_touching::<Call>(&(4500..4501)).count(), 500);
}

#[test]
fn an_open_call_shows_until_it_ends() {
    let (mut writer, mut builder) = (Writer::new(), Builder::new());
    let track = writer.thread_track(TrackKind::Calls, 1, 1);
    let mut endings = |writer: &mut Writer| {
        let mut bytes = Vec::new();
        writer.take().encode(&mut bytes);
        builder.add_bytes(&bytes);
        let capture = builder.snapshot();
        Vec::from_iter(
            capture
                .track(track)
                .events::<Call>(&ALL_TIME)
                .map(|call| (call.end, call.ending)),
        )
    };
    let call = Call {
        start: 5,
        end: 9,
        ..Call::default()
    };
    writer.open_calls(track, vec![call]);
    assert_eq!(endings(&mut writer), [(9, Ending::Unfinished)]);
    assert_eq!(endings(&mut writer), [(9, Ending::Unfinished)]);
    writer.open_calls(track, Vec::new());
    writer.push(track, Call { end: 20, ..call });
    assert_eq!(endings(&mut writer), [(20, Ending::Returned)]);
}

#[test]
fn a_process_keeps_its_name_when_a_later_source_knows_none() {
    let mut writer = Writer::new();
    writer.process(7, "rings", false);
    writer.process(7, "", true);
    let capture = writer.into_capture();
    let process = capture.process(7).unwrap();
    assert_eq!((&*process.name, process.recorded), ("rings", true));
}
