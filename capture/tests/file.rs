//! Files that are cut, damaged, forged, or from another release.

use orbit_capture::*;

const BATCHES: u64 = 6;

/// Each batch has 50 presents and 50 samples of a stack of its own.
fn file() -> Vec<u8> {
    let mut bytes = FILE_HEADER.to_vec();
    let mut writer = Writer::new();
    let window = writer.track(TrackKind::Presents, 1, 0, "game");
    let samples = writer.thread_track(TrackKind::Samples, 1, 1);
    let module = writer.module(&Module {
        path: "/bin/game".into(),
        ..Module::default()
    });
    for batch in 0..BATCHES {
        let location = writer.location(module, batch);
        let function = writer.function(module, &format!("f{batch}"));
        writer.symbolize(
            location,
            &[SourceFrame {
                function,
                ..SourceFrame::default()
            }],
        );
        let root = writer.location(module, 0x1000);
        let stack = writer.stack(&[location, root]);
        for time in batch * 50..batch * 50 + 50 {
            writer.push(
                window,
                Present {
                    time,
                    ..Present::default()
                },
            );
            writer.push(
                samples,
                Sample {
                    time,
                    stack,
                    ..Sample::default()
                },
            );
        }
        writer.take().encode(&mut bytes);
    }
    Batch::encode_end(&mut bytes);
    bytes
}

fn stacks(capture: &Capture) -> Vec<(Time, String)> {
    let tracks = capture.tracks_of(TrackKind::Samples);
    let describe = |sample: Sample| {
        let names = capture
            .stack(sample.stack)
            .flat_map(|frame| capture.location_names(frame));
        (sample.time, Vec::from_iter(names).join(" < "))
    };
    tracks
        .flat_map(|track| track.events(&ALL_TIME))
        .map(describe)
        .collect()
}

/// A chunk with sound checksums, whatever it holds.
fn forge(kind: u16, body: &[u8]) -> Vec<u8> {
    let mut chunk = [&b"\xf0ORC"[..], &kind.to_le_bytes(), &[0; 22]].concat();
    for word in [body.len() as u32, body.len() as u32, crc32fast::hash(body)] {
        chunk.extend(word.to_le_bytes());
    }
    chunk.extend(crc32fast::hash(&chunk).to_le_bytes());
    [chunk, body.to_vec()].concat()
}

#[test]
fn a_cut_at_any_byte_keeps_what_came_before() {
    let bytes = file();
    let whole = read(&bytes).unwrap();
    assert!(whole.is_complete());
    assert_eq!(stacks(&whole)[299], (299, "f5 < game+0x1000".to_owned()));
    let mut most = 0;
    for len in FILE_HEADER.len()..bytes.len() {
        let capture = read(&bytes[..len]).unwrap();
        assert!(!capture.is_complete() && capture.event_count() >= most);
        assert!(stacks(&whole).starts_with(&stacks(&capture)));
        most = capture.event_count();
    }
    assert_eq!(most, whole.event_count());
}

#[test]
fn a_flipped_bit_is_noticed_and_never_gives_a_wrong_name() {
    let bytes = file();
    for at in FILE_HEADER.len()..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        let capture = read(&damaged).unwrap();
        assert!(!capture.is_complete(), "byte {at}");
        for (time, stack) in stacks(&capture)
            .into_iter()
            .filter(|(_, stack)| stack.starts_with('f'))
        {
            assert!(stack.starts_with(&format!("f{}", time / 50)), "byte {at}");
        }
    }
}

#[test]
fn the_events_of_a_damaged_chunk_count_as_lost() {
    let mut bytes = file();
    let chunk = chunks(&bytes).find(|chunk| chunk.event_kind() == Some(EventKind::Sample));
    let last_byte = chunk.unwrap().bytes().as_ptr_range().end.addr() - bytes.as_ptr().addr() - 1;
    bytes[last_byte] ^= 0xff;
    let capture = read(&bytes).unwrap();
    assert_eq!((capture.event_count(), capture.lost_events()), (550, 50));
}

#[test]
fn what_a_later_release_adds_is_skipped_and_a_later_version_is_refused() {
    let mut bytes = file();
    bytes.extend(forge(999, b"anything"));
    bytes.extend(forge(
        2,
        b"{\"novelty\":1}\n{\"fact\":{\"key\":\"k\",\"value\":\"v\",\"more\":2}}\n",
    ));
    Batch::encode_end(&mut bytes);
    let capture = read(&bytes).unwrap();
    assert!(capture.is_complete());
    assert_eq!((capture.event_count(), &*capture.facts()["k"]), (600, "v"));

    bytes[12] = 2;
    assert_eq!(read(&bytes).err(), Some(ReadError::TooNew(2)));
    bytes.remove(9);
    assert_eq!(read(&bytes).err(), Some(ReadError::TextMode));
}

#[test]
fn a_copy_of_a_range_has_its_names_and_no_others() {
    let whole = read(&file()).unwrap();
    let mut bytes = Vec::new();
    let excerpt = Excerpt {
        range: 100..150,
        context: 100..150,
        frame_starts: Vec::new(),
    };
    copy_excerpt(&whole, &excerpt, &mut bytes).unwrap();
    let part = read(&bytes).unwrap();
    assert_eq!(stacks(&part), stacks(&whole)[100..150]);
    assert_eq!(
        (part.range(), part.function_count(), part.is_complete()),
        (100..150, 2, true)
    );
}

#[test]
fn an_amendment_carries_on_the_ids_and_the_last_one_wins() {
    let mut bytes = file();
    let mut writer = Writer::resume(&read(&bytes).unwrap());
    let location = writer.location(ModuleId(1), 0x1000);
    let function = writer.function(ModuleId(1), "main");
    writer.symbolize(
        location,
        &[SourceFrame {
            function,
            ..SourceFrame::default()
        }],
    );
    writer.take().encode(&mut bytes);
    assert_eq!(stacks(&read(&bytes).unwrap())[0].1, "f0 < main");
}
