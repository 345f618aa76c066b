//! A small made-up trace, written in each form of the file.

use std::io::Write;

use orbit_capture::{ALL_TIME, Slice, ThreadState, TrackKind};

use super::*;

const PAGE: usize = 512;
const PAGE_FORMAT: &str = "field: u64 timestamp; offset:0; size:8;\n\
    field: local_t commit; offset:8; size:4;\nfield: char data; offset:12; size:500;";
const SWITCH_FORMAT: &str = "name: sched_switch\nID: 9\nfield:int prev_pid; offset:4; size:4;\n\
    field:char prev_comm[4]; offset:8; size:4;\nfield:int prev_state; offset:12; size:4;\n\
    field:int next_pid; offset:16; size:4;\nfield:char next_comm[4]; offset:20; size:4;";
const OVERFLOWED: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    V6,
    V7(&'static str),
}
const FORMS: [Form; 4] = [
    Form::V6,
    Form::V7("none"),
    Form::V7("zlib"),
    Form::V7("zstd"),
];

/// Two pages, in each of which threads `tid` and `tid + 1` take turns four times, 10 ns apart.
fn cpu_pages(tid: u32, second_page_flags: u32) -> [Vec<u8>; 2] {
    [(1000u64, 0), (1040, second_page_flags)].map(|(time, flags)| {
        let switch = |turn: u32| {
            [
                10 << 5 | 6,
                9,
                tid + turn % 2,
                97,
                1,
                tid + 1 - turn % 2,
                97,
            ]
        };
        let words = [flags | (4 * 28)]
            .into_iter()
            .chain((0..4).flat_map(switch));
        let mut page: Vec<u8> = time.to_le_bytes().into();
        page.extend(words.flat_map(u32::to_le_bytes));
        page.resize(PAGE, 0);
        page
    })
}

fn word(value: usize) -> Vec<u8> {
    (value as u32).to_le_bytes().into()
}

fn long(value: usize) -> Vec<u8> {
    (value as u64).to_le_bytes().into()
}

fn sized(text: &str) -> Vec<u8> {
    [long(text.len()), text.into()].concat()
}

fn option(id: u16, data: &[u8]) -> Vec<u8> {
    [&id.to_le_bytes(), &word(data.len())[..], data].concat()
}

fn pack(algorithm: &str, bytes: &[u8]) -> Vec<u8> {
    let packed = match algorithm {
        "none" => return bytes.to_vec(),
        "zstd" => zstd::bulk::compress(bytes, 1).unwrap(),
        _ => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        }
    };
    [word(packed.len()), word(bytes.len()), packed].concat()
}

fn write(form: Form, cpus: &[[Vec<u8>; 2]], options: &[u8]) -> Vec<u8> {
    let start = |version: &[u8]| [MAGIC, version, &[0, 0, 4], &word(PAGE)].concat();
    let headers = [
        b"header_page\0".into(),
        sized(PAGE_FORMAT),
        b"header_event\0".into(),
        long(0),
    ]
    .concat();
    let systems = [word(1), b"sched\0".into(), word(1), sized(SWITCH_FORMAT)].concat();
    let pad = |file: &mut Vec<u8>| file.resize(file.len().next_multiple_of(PAGE), 0);
    let Form::V7(algorithm) = form else {
        let mut file = [
            start(b"6"),
            headers,
            word(0),
            systems,
            word(0),
            word(0),
            long(0),
        ]
        .concat();
        file.extend(
            [
                &word(cpus.len()),
                &b"options  \0"[..],
                options,
                b"\0\0flyrecord\0",
            ]
            .concat(),
        );
        file.extend(
            (0..cpus.len()).flat_map(|cpu| [long((2 + 2 * cpu) * PAGE), long(2 * PAGE)].concat()),
        );
        file.resize(2 * PAGE, 0);
        return [file, cpus.concat().concat()].concat();
    };

    let is_packed = algorithm != "none";
    let section = |id: u8, flag: bool, body: &[u8]| {
        [
            &[id, 0, flag.into(), 0],
            &word(0)[..],
            &long(body.len()),
            body,
        ]
        .concat()
    };
    let patch =
        |file: &mut Vec<u8>, at: usize, value| file[at..at + 8].copy_from_slice(&long(value));
    let mut file = [start(b"7"), format!("{algorithm}\0v\0").into(), long(0)].concat();
    let first_options_at = file.len() - 8;
    let mut options = [options, &option(8, &word(cpus.len()))].concat();
    for (id, body) in [(16, headers), (18, systems)] {
        options.extend(option(id.into(), &long(file.len())));
        file.extend(section(id, is_packed, &pack(algorithm, &body)));
    }
    let options_at = file.len();
    patch(&mut file, first_options_at, options_at);
    file.extend(section(0, false, &[options, option(0, &long(0))].concat()));

    let data_at = file.len();
    file.extend(section(3, is_packed, &[]));
    let mut buffer = [long(data_at), b"\0\0".into(), word(PAGE), word(cpus.len())].concat();
    for (cpu, pages) in cpus.iter().enumerate() {
        pad(&mut file);
        let data: Vec<u8> = pages
            .iter()
            .flat_map(|page| pack(algorithm, page))
            .collect();
        buffer.extend([word(cpu), long(file.len()), long(data.len())].concat());
        file.extend(if is_packed {
            [word(2), data].concat()
        } else {
            data
        });
    }
    let end = file.len();
    patch(&mut file, data_at + 8, end - data_at - 16);
    patch(&mut file, data_at - 8, end);
    [
        file,
        section(
            0,
            false,
            &[option(3, &buffer), option(0, &long(0))].concat(),
        ),
    ]
    .concat()
}

fn sample(form: Form) -> Vec<u8> {
    write(form, &[cpu_pages(10, 0), cpu_pages(20, 0)], &[])
}

fn events<E: orbit_capture::Event>(capture: &Capture, kind: TrackKind) -> Vec<(u64, E)> {
    let tracks = capture.tracks_of(kind);
    tracks
        .flat_map(|track| track.events(&ALL_TIME).map(|it| (track.info().id, it)))
        .collect()
}

fn slices(capture: &Capture) -> Vec<(u64, Slice)> {
    events(capture, TrackKind::Cpu)
}

#[test]
fn every_form_gives_the_same_slices() {
    let slice = |tid: u32, turn: u32| {
        let start = 1010 + 10 * u64::from(turn);
        Slice {
            start,
            end: start + 10,
            pid: 0,
            tid: tid + 1 - turn % 2,
        }
    };
    let of_cpu = |(cpu, tid)| (0..7).map(move |turn| (cpu, slice(tid, turn)));
    let expected: Vec<_> = [(0, 10), (1, 20)].into_iter().flat_map(of_cpu).collect();
    for form in FORMS {
        let capture = read(&sample(form)).unwrap();
        assert_eq!(
            (slices(&capture), capture.is_complete()),
            (expected.clone(), true),
            "{form:?}"
        );
    }
}

#[test]
fn a_trace_of_other_events_is_refused_with_their_names() {
    let mut file = sample(Form::V6);
    let name = file
        .windows(12)
        .position(|it| it == b"sched_switch")
        .unwrap();
    file[name..name + 12].copy_from_slice(b"i915_request");
    let expected = TraceDatError::OnlyOtherEvents("i915_request (16)".into());
    assert_eq!(read(&file).err(), Some(expected));
}

#[test]
fn an_overflow_is_a_counted_gap() {
    for form in FORMS {
        let capture = read(&write(
            form,
            &[cpu_pages(10, OVERFLOWED), cpu_pages(20, 0)],
            &[],
        ))
        .unwrap();
        let [loss] = capture.losses() else {
            panic!("{form:?}")
        };
        assert_eq!(
            (loss.start, loss.end, slices(&capture).len()),
            (1040, 1050, 13)
        );
    }
}

#[test]
fn options_give_processes_and_move_time() {
    let options = [
        option(8, b"10 7\n11 7\n"),
        option(7, b"-1000\0"),
        option(900, b"?"),
    ]
    .concat();
    for form in FORMS {
        let capture = read(&write(form, &[cpu_pages(10, 0)], &options)).unwrap();
        assert_eq!(
            slices(&capture)[0].1,
            Slice {
                start: 10,
                end: 20,
                pid: 7,
                tid: 11
            }
        );
    }
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let with = |form, from: &[u8], to: &[u8]| {
        let mut file = sample(form);
        let at = file
            .windows(from.len())
            .position(|part| part == from)
            .unwrap();
        file[at..at + to.len()].copy_from_slice(to);
        read(&file).err().unwrap()
    };
    assert_eq!(
        with(Form::V6, b"g6", b"g8"),
        TraceDatError::Version("8".into())
    );
    assert_eq!(
        with(Form::V6, b"g6\0\0", b"g6\0\x01"),
        TraceDatError::BigEndian
    );
    assert_eq!(
        with(Form::V6, b"flyrecord", b"latency  "),
        TraceDatError::Latency
    );
    assert_eq!(
        with(Form::V7("zstd"), b"zstd", b"lzma"),
        TraceDatError::Compression("lzma".into())
    );
    let ticks = write(
        Form::V6,
        &[cpu_pages(10, 0)],
        &option(4, b"local [x86-tsc]\0"),
    );
    assert_eq!(
        read(&ticks).err(),
        Some(TraceDatError::Clock("x86-tsc".into()))
    );
}

#[test]
fn a_cut_file_keeps_what_is_whole_and_invents_nothing() {
    for form in FORMS {
        let file = sample(form);
        let whole = read(&file).unwrap();
        let whole_states = events::<ThreadState>(&whole, TrackKind::ThreadStates);
        let mut most = 0;
        for length in (0..file.len()).step_by(7) {
            let Ok(capture) = read(&file[..length]) else {
                assert_eq!(most, 0, "{form:?} {length}");
                continue;
            };
            assert!(
                !capture.is_complete() && !capture.notices().is_empty(),
                "{form:?} {length}"
            );
            assert!(
                slices(&capture)
                    .iter()
                    .all(|slice| slices(&whole).contains(slice))
            );
            for (tid, state) in events::<ThreadState>(&capture, TrackKind::ThreadStates) {
                let is_part = |(other, it): &(u64, ThreadState)| {
                    (*other, it.state, it.start) == (tid, state.state, state.start)
                        && state.end <= it.end
                };
                assert!(
                    whole_states.iter().any(is_part),
                    "{form:?} {length} {state:?}"
                );
            }
            most = slices(&capture).len();
        }
        assert_eq!(most, 14, "{form:?}");
    }
}

#[test]
fn damage_never_panics_or_multiplies_events() {
    let mut random = fastrand::Rng::with_seed(5);
    for form in FORMS {
        let file = sample(form);
        let used: Vec<usize> = (4..file.len())
            .filter(|&at| file[at - 4..=at] != [0; 5])
            .collect();
        for _ in 0..1500 {
            let mut damaged = file.clone();
            for _ in 0..random.usize(1..4) {
                let bytes = [0, 0xff, 0x80, random.u8(..)];
                damaged[*random.choice(&used).unwrap()] = random.choice(bytes).unwrap();
            }
            assert!(read(&damaged).map_or(0, |capture| capture.event_count()) < 100);
        }
    }
}
