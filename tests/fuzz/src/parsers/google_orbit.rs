//! Google's `.orbit`. Its protobuf messages are held as trees of fields.

use std::collections::BTreeMap;

use orbit_tests::test_data;

use crate::mutate::{take_varint, varint};

#[derive(Clone)]
pub enum ProtobufField {
    Number(u64, u64),
    Message(u64, Vec<ProtobufField>),
    Bytes(u64, Vec<u8>),
    /// Its key and its four or eight bytes.
    Fixed(u64, Vec<u8>),
}
use ProtobufField::*;

fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_varint(bytes)?;
    bytes.split_off(..len as usize)
}

/// Whatever can be read as a message is taken for one.
fn parse(mut bytes: &[u8]) -> Option<Vec<ProtobufField>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = take_varint(&mut bytes)?;
        fields.push(match (key >> 3, key & 7) {
            (tag @ 1.., 0) => Number(tag, take_varint(&mut bytes)?),
            (1.., 1) => Fixed(key, bytes.split_off(..8)?.to_vec()),
            (1.., 5) => Fixed(key, bytes.split_off(..4)?.to_vec()),
            (tag @ 1.., 2) => {
                let inner = take_sized(&mut bytes)?;
                parse(inner).map_or(Bytes(tag, inner.to_vec()), |fields| Message(tag, fields))
            }
            _ => return None,
        });
    }
    Some(fields)
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u64), bytes].concat()
}

fn encode(field: &ProtobufField) -> Vec<u8> {
    let (key, value) = match field {
        Number(tag, value) => (tag << 3, varint(*value)),
        Message(tag, fields) => (
            tag << 3 | 2,
            sized(&Vec::from_iter(fields.iter().flat_map(encode))),
        ),
        Bytes(tag, bytes) => (tag << 3 | 2, sized(bytes)),
        Fixed(key, bytes) => (*key, bytes.clone()),
    };
    [varint(key), value].concat()
}

/// A file of these events, with these ids of functions as its frame tracks.
pub fn file(events: &[ProtobufField], frame_tracks: &[u8]) -> Vec<u8> {
    let section = Vec::from_iter(events.iter().flat_map(|event| sized(&encode(event))));
    let user_data = sized(&encode(&Message(1, vec![Bytes(2, frame_tracks.to_vec())])));
    let list_at = 24 + section.len() as u64;
    let header = [24, list_at].map(u64::to_le_bytes).concat();
    let list = [1, 1, list_at + 32, user_data.len() as u64].map(u64::to_le_bytes);
    [
        b"ORBT\x01\0\0\0".to_vec(),
        header,
        section,
        list.concat(),
        user_data,
    ]
    .concat()
}

/// The first few events of each kind, with their lists cut short.
fn few_events(file: &[u8]) -> Vec<ProtobufField> {
    let (mut section, mut seen) = (&file[24..], BTreeMap::new());
    let events = std::iter::from_fn(|| parse(take_sized(&mut section)?)?.pop());
    let keep = |event| {
        let Message(tag, mut fields) = event else {
            return None;
        };
        let count = seen.entry(tag).or_insert(0);
        *count += 1;
        fields.truncate(16);
        (*count <= 4).then_some(Message(tag, fields))
    };
    events.filter_map(keep).collect()
}

/// Memory, presents and GPU work, which the real capture lacks.
fn other_events() -> Vec<ProtobufField> {
    let numbers = |tag, values: &[u64]| {
        Message(
            tag,
            (1..)
                .zip(values)
                .map(|(tag, it)| Number(tag, *it))
                .collect(),
        )
    };
    let call = numbers(1, &[11, 90, 110, 10]);
    let buffers = Message(
        2,
        vec![numbers(1, &[5000, 5300]), numbers(1, &[5300, 5400])],
    );
    let begin = Message(1, vec![call.clone(), Number(2, 5100)]);
    let marker = Message(3, vec![begin, Number(2, 5250), Number(3, 2), Number(4, 1)]);
    let system = numbers(2, &[9, 100, 10, 5, 2, 30, 7, 1]);
    vec![
        Message(4, vec![call, buffers, marker]),
        numbers(3, &[10, 11, 41, 9, 0, 100, 150, 200, 600, 1]),
        Message(31, vec![Number(1, 9), system]),
    ]
}

/// Some events of each kind. `None` without the real capture in `ORBIT_TEST_DATA`.
pub fn events() -> Option<Vec<ProtobufField>> {
    let real = test_data()?.join("google-orbit/OrbitTest_capture.orbit");
    let mut events = few_events(&std::fs::read(real).unwrap());
    events.splice(1..1, other_events());
    Some(events)
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    Vec::from_iter(events().map(|events| file(&events, &[0, 1, 2])))
}
