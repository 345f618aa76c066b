//! Several inputs in one, for a parser that reads several files or records. They are divided by a
//! marker rather than by lengths, so that a fuzzer can make one longer without spoiling the rest.

const MARKER: &[u8] = b"\xfePART\xfe";

pub(super) fn join(parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    Vec::from_iter(parts).join(MARKER)
}

pub(super) fn split(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memmem::find_iter(input, MARKER).chain([input.len()]);
    ends.scan(0, |start, end| {
        Some(&input[std::mem::replace(start, end + MARKER.len())..end])
    })
}
