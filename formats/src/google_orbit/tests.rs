//! What the real captures at hand do not hold. These bytes are written from the field numbers,
//! without the message definitions.

use orbit_capture::*;

use super::{GoogleOrbitError, read, recognizes, u64_at};

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn ints(fields: &[(u64, u64)]) -> Vec<u8> {
    fields
        .iter()
        .flat_map(|&(tag, value)| [varint(tag << 3), varint(value)].concat())
        .collect()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u64), bytes].concat()
}

fn nested(tag: u64, parts: &[&[u8]]) -> Vec<u8> {
    [varint(tag << 3 | 2), sized(&parts.concat())].concat()
}

fn packed_name(first_tag: u64, name: &str) -> Vec<u8> {
    let word = |(index, chunk): (usize, &[u8])| {
        let mut bytes = [&varint((first_tag + index.min(8) as u64) << 3 | 1), chunk].concat();
        bytes.resize(9, 0);
        bytes
    };
    name.as_bytes()
        .chunks(8)
        .enumerate()
        .flat_map(word)
        .collect()
}

/// Process 10 has one hooked function, `draw`, which the user made a frame track.
fn file(events: &[Vec<u8>]) -> Vec<u8> {
    let draw = nested(5, &[&ints(&[(3, 7)]), &nested(5, &[b"draw()"])]);
    let started = nested(
        24,
        &[
            &ints(&[(1, 10)]),
            &nested(2, &[b"/opt/game"]),
            &nested(5, &[&draw]),
        ],
    );
    let all = [&[started], events, &[nested(27, &[])]].concat();
    let section: Vec<u8> = all.iter().flat_map(|event| sized(event)).collect();
    let list_at = 24 + section.len() as u64;
    let words = |words: &[u64]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<_>>()
    };
    let user_data = sized(&nested(1, &[&nested(2, &[&[7]])]));
    let list = words(&[1, 1, list_at + 32, user_data.len() as u64]);
    [
        b"ORBT\x01\0\0\0".to_vec(),
        words(&[24, list_at]),
        section,
        list,
        user_data,
    ]
    .concat()
}

fn all<E: orbit_capture::Event>(capture: &Capture, kind: TrackKind) -> Vec<E> {
    capture
        .tracks_of(kind)
        .flat_map(|track| track.events(&ALL_TIME))
        .collect()
}

fn gpu_events() -> Vec<Vec<u8>> {
    let string = |key, text: &[u8]| nested(18, &[&ints(&[(1, key)]), &nested(2, &[text])]);
    let call = nested(1, &[&ints(&[(1, 11), (2, 90), (3, 110), (4, 10)])]);
    let buffer = nested(2, &[&nested(1, &[&ints(&[(1, 5000), (2, 5300)])])]);
    let begin = nested(1, &[&call, &ints(&[(2, 5100)])]);
    let marker = nested(3, &[&begin, &ints(&[(2, 5250), (3, 2)])]);
    let cut_marker = nested(3, &[&ints(&[(2, 5290), (3, 2)])]);
    let job = [
        (1, 10),
        (2, 11),
        (3, 41),
        (4, 9),
        (6, 100),
        (7, 150),
        (8, 200),
        (9, 600),
        (10, 1),
    ];
    vec![
        string(1, b"gfx"),
        string(2, b"shadows"),
        nested(4, &[&call, &buffer, &marker, &cut_marker]),
        nested(3, &[&ints(&job)]),
    ]
}

#[test]
fn gpu_work_is_placed_at_its_job() {
    let capture = read(&file(&gpu_events())).unwrap();
    let [job] = all::<GpuJob>(&capture, TrackKind::GpuJobs)[..] else {
        panic!()
    };
    let times = [job.submitted, job.scheduled, job.started, job.finished];
    assert_eq!(
        (times.map(Option::unwrap), job.context, job.seqno),
        ([100, 150, 200, 600], 41, 9)
    );
    let spans = [TrackKind::GpuCommandBuffers, TrackKind::GpuMarkers].map(|kind| {
        let [span] = all::<GpuSpan>(&capture, kind)[..] else {
            panic!()
        };
        (capture.text(span.name), span.start, span.end)
    });
    assert_eq!(spans, [("command buffer", 200, 500), ("shadows", 300, 450)]);
    assert_eq!(
        orbit_analysis::kernel::Links::new(&capture).jobs_of(1)[0].job,
        job
    );
    assert_eq!((capture.losses()[0].count, capture.lost_events()), (1, 0));
}

#[test]
fn scopes_nest_with_hooked_calls_and_keep_long_names() {
    let long = "a name that is longer than the sixty-four bytes of its eight words, by far";
    let start = |time, name| {
        nested(
            10,
            &[&ints(&[(1, 10), (2, 11), (3, time)]), &packed_name(4, name)],
        )
    };
    let stop = |time| nested(11, &[&ints(&[(1, 10), (2, 11), (3, time)])]);
    let hooked = nested(2, &[&ints(&[(1, 10), (2, 11), (3, 7), (5, 40), (9, 20)])]);
    let events = [
        stop(5),
        start(10, long),
        start(25, "inner"),
        stop(30),
        hooked,
        stop(50),
        start(60, "open"),
    ];
    let capture = read(&file(&events)).unwrap();
    let calls = all::<Call>(&capture, TrackKind::Calls);
    let found: Vec<_> = calls
        .iter()
        .map(|it| (capture.text(it.name), it.depth, it.start, it.end))
        .collect();
    assert_eq!(
        found,
        [
            (long, 0, 10, 50),
            ("draw()", 1, 20, 40),
            ("inner", 2, 25, 30),
            ("open", 0, 60, 60)
        ]
    );
    assert_eq!(
        (calls[3].ending, capture.frame_tracks()),
        (Ending::Unfinished, &["draw()".to_owned()][..])
    );
}

#[test]
fn values_and_memory_become_counters() {
    let value =
        |tag, value: u64, name| nested(tag, &[&ints(&[(3, 5), (4, value)]), &packed_name(5, name)]);
    let system = nested(
        2,
        &[&ints(&[(2, 100), (3, 10), (5, 2), (6, 30), (7, u64::MAX)])],
    );
    let events = [
        value(43, -3i64 as u64, "int"),
        value(46, u64::MAX, "big"),
        nested(31, &[&ints(&[(1, 9)]), &system]),
    ];
    let capture = read(&file(&events)).unwrap();
    let counters = orbit_analysis::kernel::counters(&capture, &Default::default());
    let found: Vec<_> = counters.iter().map(|it| (&*it.name, it.last)).collect();
    let used = ("system memory/used", Value::Unsigned(58 * 1024));
    assert_eq!(
        found[..3],
        [
            ("int", Value::Signed(-3)),
            ("big", Value::Unsigned(u64::MAX)),
            used
        ]
    );
    assert_eq!(
        found.len(),
        6,
        "faults that Orbit could not read have no track"
    );
}

#[test]
fn other_formats_are_refused_by_name() {
    let older = b"\x06\0\0\0\x0a\x041.59\x7e\x94\x02\0";
    assert!(recognizes(older));
    assert!(
        read(older)
            .err()
            .unwrap()
            .to_string()
            .contains("older format of Google's Orbit (version 1.59")
    );
    let mut newer = file(&[]);
    newer[4] = 2;
    assert_eq!(read(&newer).err(), Some(GoogleOrbitError::Version(2)));
}

#[test]
fn a_cut_or_damaged_file_keeps_what_is_whole() {
    let whole = file(&gpu_events());
    let events_end = u64_at(&whole, 16).unwrap() as usize;
    let mut most = 0;
    for length in 0..whole.len() {
        let Ok(capture) = read(&whole[..length]) else {
            continue;
        };
        assert_eq!(capture.is_complete(), length >= events_end, "{length}");
        assert!(capture.event_count() >= most);
        most = capture.event_count();
    }
    assert_eq!(most, 4);

    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..2000 {
        let mut damaged = whole.clone();
        for _ in 0..3 {
            damaged[random.usize(..whole.len())] = random.u8(..);
        }
        assert!(read(&damaged).map_or(0, |capture| capture.event_count()) <= whole.len());
    }
}
