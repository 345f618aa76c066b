use std::os::unix::ffi::OsStringExt;

use orbit_launch::Launch;
use orbit_recorder::RecordingSubject;
use serde::de::DeserializeOwned;

use super::frames::{MOST_FROM_CLIENT, read_frame};
use super::*;

/// Every message of version 1, as `docs/protocol.md` gives it.
const REQUESTS: &str = include_str!("fixtures/version-1-requests.jsonl");
const REMARKS: &str = include_str!("fixtures/version-1-remarks.jsonl");
const REPLIES: &str = include_str!("fixtures/version-1-replies.jsonl");

fn read<M: DeserializeOwned>(bytes: &[u8]) -> Result<LinkFrame<M>, LinkError> {
    read_frame(&mut &*bytes, MOST_FROM_CLIENT)
}

/// Whether `whole` says all that `part` does.
fn includes(whole: &serde_json::Value, part: &serde_json::Value) -> bool {
    match part.as_object() {
        Some(fields) => fields
            .iter()
            .all(|(key, value)| includes(&whole[key], value)),
        None => whole == part,
    }
}

fn assert_understood<M: DeserializeOwned + serde::Serialize>(lines: &str) {
    for line in lines.lines() {
        let Ok(LinkFrame::<M>::Message(message)) =
            read(&LinkFrameKind::Message.frame(line.as_bytes()))
        else {
            panic!("{line} is not understood");
        };
        let again = serde_json::to_value(message).unwrap();
        assert!(
            includes(&again, &line.parse().unwrap()),
            "{line} became {again}"
        );
    }
}

#[test]
fn the_messages_of_version_1_keep_their_meaning() {
    assert_understood::<ServiceRequest>(REQUESTS);
    assert_understood::<ClientMessage>(REMARKS);
    assert_understood::<ServiceReply>(REPLIES);
}

#[test]
fn a_later_release_may_add_replies_and_fields() {
    let message = |json: &str| read::<ServiceReply>(&LinkFrameKind::Message.frame(json.as_bytes()));
    assert!(matches!(
        message(r#"{"type":"later","x":1}"#),
        Ok(LinkFrame::Message(ServiceReply::Unknown))
    ));
    assert!(matches!(
        message(r#"{"type":"started","pid":7,"later":[]}"#),
        Ok(LinkFrame::Message(ServiceReply::Started { pid: 7 }))
    ));
}

#[test]
fn arguments_that_are_not_utf8_arrive_unchanged() {
    let launch = Launch {
        program: "game".into(),
        whole_environment: true,
        inheritance: Some(orbit_launch::Inheritance::ours().clone()),
        arguments: vec![std::ffi::OsString::from_vec(vec![0xff, b'a']), "é".into()],
        directory: Some("/my games".into()),
        environment: vec![("A".into(), "b=c".into())],
    };
    let record = RecordParameters {
        launch: Some(launch.clone().into()),
        ..RecordParameters::default()
    };
    let arrived: RecordParameters =
        serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
    assert!(matches!(arrived.subject(), Some(RecordingSubject::Launch(same)) if same == launch));
}

#[test]
fn a_frame_is_refused_by_its_header_alone() {
    let broken = |bytes: &[u8]| read::<ServiceRequest>(bytes).err().unwrap();
    assert_eq!(
        broken(b"M\xff\xff\xff\xff"),
        LinkError::Oversized(u32::MAX as usize, MOST_FROM_CLIENT)
    );
    assert_eq!(broken(b"GET / HTTP/1.1"), LinkError::Junk);
    assert_eq!(broken(b"H\0\0\0\0M\x09\0\0\0{}"), LinkError::Closed);
    let nested = format!(r#"{{"type":"record","x":{}}}"#, "[".repeat(1 << 20));
    assert!(matches!(
        broken(&LinkFrameKind::Message.frame(nested.as_bytes())),
        LinkError::Message(_)
    ));
}

#[test]
fn damaged_frames_are_refused_or_read_and_never_panic() {
    let rounds = std::env::var("ORBIT_FUZZ_ROUNDS").map_or(3000, |it| it.parse().unwrap());
    let lines = Vec::from_iter(
        [REQUESTS, REMARKS, REPLIES]
            .iter()
            .flat_map(|it| it.lines()),
    );
    let pieces = [
        "-1",
        "1e999",
        "18446744073709551615",
        "null",
        "[]",
        "{}",
        "\"\"",
        "0",
    ];
    let mut rng = fastrand::Rng::with_seed(9);
    let mut understood = 0;
    for _ in 0..rounds {
        let mut json = lines[rng.usize(..lines.len())].as_bytes().to_vec();
        let values = Vec::from_iter((1..json.len()).filter(|&at| json[at - 1] == b':'));
        let start = values[rng.usize(..values.len())];
        let length = json[start..]
            .iter()
            .position(|byte| b",}".contains(byte))
            .unwrap_or(0);
        json.splice(
            start..start + length,
            pieces[rng.usize(..pieces.len())].bytes(),
        );
        let mut frame = LinkFrameKind::Message.frame(&json);
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..frame.len());
            frame[at] = rng.u8(..);
        }
        if let Ok(LinkFrame::Message(ServiceRequest::Record(record))) = read(&frame) {
            let _ = (
                record.subject(),
                record.duration(),
                check_options(&record.options),
            );
        }
        let results = [
            read::<ServiceRequest>(&frame).is_ok(),
            read::<ClientMessage>(&frame).is_ok(),
            read::<ServiceReply>(&frame).is_ok(),
        ];
        understood += usize::from(results.contains(&true));
        assert!(Hello::parse(&frame).is_none() && Token::parse(&frame).is_none());
    }
    assert!(understood > 0 && understood < rounds);
}

#[test]
fn a_token_survives_any_editor() {
    let token = Token::fresh().unwrap();
    let text = token.to_string();
    let utf16 = format!("\u{feff}{text}\r\n");
    for saved in [
        format!("{text}\n").into_bytes(),
        format!("\u{feff}\r\n  {} \r\n\r\n", text.to_uppercase()).into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert!(Token::parse(&saved).unwrap().matches(&token));
    }
    assert!(Token::parse(&text.as_bytes()[1..]).is_none());
    assert!(!Token::fresh().unwrap().matches(&token));
}
