//! Lets `tests/fuzz` reach the parsers of the service protocol, which otherwise read only from a socket.

use serde::de::DeserializeOwned;

use super::frames::read_frame;
use super::*;

/// Reads `bytes` as each side of a connection would. Returns whether any message was understood.
pub fn read_frames(bytes: &[u8]) -> bool {
    _ = (Hello::parse(bytes), Token::parse(bytes));
    let requests = messages::<ServiceRequest>(bytes);
    for request in &requests {
        if let ServiceRequest::Record(record) = request {
            _ = (record.subject(), record.duration());
            _ = check_options(&record.options);
        }
    }
    requests.len() + messages::<ClientMessage>(bytes).len() + messages::<ServiceReply>(bytes).len()
        > 0
}

fn messages<M: DeserializeOwned>(mut bytes: &[u8]) -> Vec<M> {
    let frames = std::iter::from_fn(|| read_frame(&mut bytes, 1 << 20).ok());
    let message = |frame| match frame {
        LinkFrame::Message(message) => Some(message),
        LinkFrame::Bytes(..) => None,
    };
    frames.filter_map(message).collect()
}

/// Each message of version 1, twice, in frames.
pub fn example_frames() -> Vec<Vec<u8>> {
    let files = [
        include_str!("fixtures/version-1-requests.jsonl"),
        include_str!("fixtures/version-1-remarks.jsonl"),
        include_str!("fixtures/version-1-replies.jsonl"),
    ];
    let lines = files.into_iter().flat_map(str::lines);
    let framed = lines.map(|line| LinkFrameKind::Message.frame(line.as_bytes()).repeat(2));
    framed.collect()
}
