//! Input beyond a limit is cut, counted or refused, at little cost.

use std::fs::{self, File};

use orbit_capture::*;
use orbit_files::Settings;
use orbit_files::presets::Preset;
use orbit_formats::{google_orbit, trace_dat};
use orbit_fuzz::parsers::capture::forge;
use orbit_fuzz::parsers::google_orbit::ProtobufField::{Bytes, Message, Number};
use orbit_fuzz::parsers::tracing::{VERSION_6, VERSION_7_ZSTD};
use orbit_fuzz::{varint, within_caps};
use orbit_user::Dirs;

fn through_file(writer: Writer) -> Capture {
    let capture = read(&writer.into_file()).unwrap();
    assert!(capture.is_complete());
    capture
}

fn says(capture: &Capture, words: &str) -> bool {
    (capture.notices().iter()).any(|notice| notice.message.contains(words))
}

#[test]
fn every_text_is_cut_between_characters() {
    within_caps(|| {
        let (mut out, text) = (Writer::new(), "€".repeat(1 << 20));
        let name = out.name(&text);
        let path = text.clone();
        let module = out.module(&Module {
            path,
            ..Module::default()
        });
        out.process(1, &text, true);
        out.thread(1, 1, &text);
        out.fact("key", &text);
        out.warn("test", &text);
        out.frame_tracks(vec![text]);
        let capture = through_file(out);
        for kept in [
            capture.text(name),
            &capture.module(module).path,
            &capture.process(1).unwrap().name,
            &capture.thread(1).unwrap().name,
            &capture.facts()["key"],
            &capture.notices()[0].message,
            &capture.frame_tracks()[0],
        ] {
            assert_eq!(kept, "€".repeat(limits::NAME_BYTES / 3));
        }
    });
}

#[test]
fn deep_spans_deep_stacks_and_many_notices_are_cut() {
    within_caps(|| {
        let mut out = Writer::new();
        let track = out.thread_track(TrackKind::Calls, 1, 1);
        out.push(
            track,
            Call {
                depth: u16::MAX,
                ..Call::default()
            },
        );
        let frames =
            Vec::from_iter((0..10_000).map(|address| out.location(ModuleId::NONE, address)));
        let stack = out.stack(&frames);
        out.frame_tracks(vec!["tick".into(); 1000]);
        (0..2000).for_each(|number| out.warn("test", &number.to_string()));
        let capture = through_file(out);
        assert_eq!(capture.track(track).lanes()[0].depth(), limits::DEPTH);
        assert_eq!(
            Vec::from_iter(capture.stack(stack)),
            frames[..limits::STACK_FRAMES]
        );
        assert_eq!(capture.notices().len(), limits::NOTICES);
        assert_eq!(capture.frame_tracks().len(), limits::FRAME_TRACKS);
        assert!(says(&capture, "first 256 frame tracks"));
    });
}

#[test]
fn the_events_of_too_many_tracks_are_counted() {
    within_caps(|| {
        let mut out = Writer::new();
        let tids = 1..limits::TRACKS_OF_WORKER_THREADS as u32 + 5;
        let tracks = Vec::from_iter(tids.map(|tid| out.thread_track(TrackKind::Calls, 1, tid)));
        for track in tracks.iter().rev().take(7) {
            out.push(*track, Call::default());
        }
        let capture = out.into_capture();
        assert_eq!((capture.event_count(), capture.lost_events()), (2, 5));
    });
}

#[test]
fn a_recorder_whose_disk_hangs_counts_what_it_cannot_hold() {
    within_caps(|| {
        let writer = SharedWriter::new();
        let mut out = writer.lock();
        let track = out.track(TrackKind::Instants, 1, 0, "");
        (0..limits::PENDING_EVENTS + 9).for_each(|_| out.push(track, Instant::default()));
        assert_eq!(out.pending_events(), limits::PENDING_EVENTS);
        assert_eq!(out.take().losses()[0].count, 9);
    });
}

#[test]
fn a_recorder_that_has_forgotten_its_stacks_defines_them_again() {
    within_caps(|| {
        let writer = SharedWriter::new();
        let mut out = writer.lock();
        let frames = Vec::from_iter((0..1000).map(|address| out.location(ModuleId::NONE, address)));
        let first = out.stack(&frames);
        assert_eq!(out.stack(&frames), first);
        let mut other = frames.clone();
        for _ in 0..limits::REMEMBERED_STACKS / 1000 {
            other.rotate_left(1);
            out.stack(&other);
        }
        let again = out.stack(&frames);
        let mut builder = Builder::new();
        builder.add_batch(out.take());
        let capture = builder.finish();
        assert!(again != first && capture.is_complete());
        assert!(
            [first, again]
                .iter()
                .all(|id| Vec::from_iter(capture.stack(*id)) == frames)
        );
    });
}

#[test]
fn a_chunk_beyond_its_limits_is_damaged() {
    within_caps(|| {
        let mut out = Writer::new();
        out.track(TrackKind::Instants, 1, 0, "");
        let file = out.into_file();
        let with = |chunk: Vec<u8>| read(&[&file[..], &chunk, &forge(1, &[])].concat()).unwrap();
        let group = |depth: u64, rows: usize, columns: u64| {
            let head = [1, depth, rows as u64, columns].map(varint).concat();
            let zeros = vec![0; 2 * (columns as usize - 1) + rows];
            with(forge(EventKind::Instant as u16, &[head, zeros].concat()))
        };
        let largest = group(limits::DEPTH.into(), limits::CHUNK_EVENTS, 64);
        assert!(largest.is_complete() && largest.event_count() == limits::CHUNK_EVENTS);

        // Zeros compress far more than 256 times.
        let zeros = vec![0; 8 << 20];
        let mut bomb = forge(2, &zstd::bulk::compress(&zeros, 1).unwrap());
        bomb[6] = 1;
        bomb[32..36].copy_from_slice(&(zeros.len() as u32).to_le_bytes());
        let crc = crc32fast::hash(&bomb[..40]);
        bomb[40..44].copy_from_slice(&crc.to_le_bytes());
        for capture in [
            group(1024, 1, 2),
            group(0, limits::CHUNK_EVENTS + 1, 2),
            group(0, 1, 65),
            with(bomb),
            with(forge(
                2,
                br#"{"module":{"id":4000000,"module":{"path":"far"}}}"#,
            )),
        ] {
            assert!(!capture.is_complete() && capture.event_count() == 0);
            assert_eq!(capture.modules().count(), 0);
        }
    });
}

#[test]
fn a_long_text_of_googles_file_is_not_paid_for_at_each_use() {
    within_caps(|| {
        let function = Message(5, vec![Number(3, 7), Bytes(5, vec![b'x'; 3 << 20])]);
        let started = Message(24, vec![Message(5, vec![function])]);
        let file = orbit_fuzz::parsers::google_orbit::file(&[started], &[7; 100_000]);
        let capture = google_orbit::read(&file).unwrap();
        assert!(says(&capture, "first 256 frame tracks"));

        let too_long = Message(18, vec![Bytes(2, vec![b'x'; 4 << 20])]);
        let events = [Message(24, vec![]), too_long, Message(27, vec![])];
        let capture =
            google_orbit::read(&orbit_fuzz::parsers::google_orbit::file(&events, &[])).unwrap();
        assert!(!capture.is_complete());
    });
}

#[test]
fn a_trace_with_too_many_cpus_or_instances_is_refused() {
    within_caps(|| {
        let options = VERSION_6.windows(10).position(|it| it == b"options  \0");
        let (head, rest) = VERSION_6.split_at(options.unwrap() + 10);
        let refusal = |file: &[u8]| trace_dat::read(file).err().unwrap().to_string();
        let instance = [&[3, 0, 8, 0, 0, 0][..], &[0; 8]].concat();
        assert!(refusal(&[head, &instance.repeat(257), rest].concat()).contains("options"));

        let mut file = VERSION_6.to_vec();
        file[head.len() - 14..][..4].copy_from_slice(&8193u32.to_le_bytes());
        assert!(refusal(&file).contains("CPU count"));
    });
}

#[test]
fn sections_that_expand_too_far_are_not_expanded() {
    within_caps(|| {
        // Each is the names of threads, and is a byte shorter than it says.
        let names = vec![b'\n'; 30 << 20];
        let packed = zstd::bulk::compress(&names, 1).unwrap();
        let sizes = [packed.len(), names.len() + 1].map(|size| (size as u32).to_le_bytes());
        drop(names);
        let length = (8 + packed.len() as u64).to_le_bytes();
        let section = [
            &[21, 0, 1, 0, 0, 0, 0, 0],
            &length,
            &sizes.concat()[..],
            &packed,
        ]
        .concat();
        let start = VERSION_7_ZSTD.windows(7).position(|it| it == b"zstd\0v\0");
        let head = &VERSION_7_ZSTD[..start.unwrap() + 7];
        assert!(trace_dat::read(&[head, &[0; 8], &section.repeat(3000)].concat()).is_err());
    });
}

#[test]
fn huge_or_deep_presets_and_settings_are_refused() {
    within_caps(|| {
        let home = tempfile::tempdir().unwrap();
        let dirs = Dirs::under(home.path());
        Settings::default().save(&dirs).unwrap();
        let path = dirs.config.join("orbit/settings.json");
        let refusals = || {
            let preset = Preset::load(&path).unwrap_err().to_string();
            [preset, Settings::load(&dirs).unwrap_err().to_string()]
        };
        File::create(&path).unwrap().set_len(1 << 40).unwrap();
        assert!(
            refusals()
                .iter()
                .all(|it| it.contains("larger than 16 MiB"))
        );
        fs::write(&path, "modules {".repeat(100_000)).unwrap();
        assert!(refusals()[0].contains("nest too deep"));
        fs::write(&path, r#"{"a":"#.repeat(100_000)).unwrap();
        assert!(refusals()[1].contains("recursion limit"));
    });
}
