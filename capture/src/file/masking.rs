//! Masks the credentials in chunks that an older release has encoded.

use std::borrow::Cow;

use super::chunk::{self, Chunk, chunks, kind};
use crate::notes::Note;
use crate::secrets::mask_note;

/// A file, or some of its chunks, with each chunk that holds a credential written anew. Every other byte
/// stays as it is. The result is borrowed if there is no credential.
pub fn mask_chunks(bytes: &[u8]) -> Cow<'_, [u8]> {
    let (mut masked, mut copied) = (Vec::new(), 0);
    for chunk in chunks(bytes).filter(|chunk| chunk.kind() == kind::NOTES) {
        if let Some(lines) = masked_lines(&chunk) {
            let start = chunk.bytes().as_ptr().addr() - bytes.as_ptr().addr();
            masked.extend_from_slice(&bytes[copied..start]);
            chunk::write(&mut masked, kind::NOTES, 0..0, chunk.count(), &lines);
            copied = start + chunk.bytes().len();
        }
    }
    if masked.is_empty() {
        return bytes.into();
    }
    masked.extend_from_slice(&bytes[copied..]);
    masked.into()
}

/// The contents of a chunk of notes, if masking changes them. A later release's notes are left alone.
fn masked_lines(chunk: &Chunk<'_>) -> Option<Vec<u8>> {
    let masked = |line: &[u8]| {
        let mut note: Note = serde_json::from_slice(line).ok()?;
        mask_note(&mut note).then(|| serde_json::to_vec(&note).ok())?
    };
    let contents = chunk.contents().ok()?;
    let lines = contents.split(|byte| *byte == b'\n');
    let lines = Vec::from_iter(lines.map(|line| masked(line).unwrap_or_else(|| line.to_vec())));
    Some(lines.join(&b'\n')).filter(|joined| *joined != *contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FILE_HEADER, Writer, read};

    #[test]
    fn credentials_are_masked_when_written_when_read_and_in_stored_chunks() {
        let mut writer = Writer::new();
        writer.fact("command", "game --token abc");
        writer.warn("symbols", "https://me:abc@host did not answer");
        let written = writer.into_file();
        assert!(matches!(mask_chunks(&written), Cow::Borrowed(_)));

        let mut older = FILE_HEADER.to_vec();
        let notes =
            "{\"later\":1}\n{\"fact\":{\"key\":\"command\",\"value\":\"game --token abc\"}}\n";
        chunk::write(&mut older, kind::NOTES, 0..0, 2, notes.as_bytes());
        chunk::write(&mut older, kind::END, 0..0, 0, &[]);
        let masked = mask_chunks(&older);
        let contents = chunks(&masked).next().unwrap().contents().unwrap();
        assert_eq!(contents, notes.replace("abc", "[masked]").as_bytes());
        for file in [&written[..], &older, &masked] {
            let capture = read(file).unwrap();
            assert_eq!(capture.facts()["command"], "game --token [masked]");
            assert!(capture.is_complete());
        }
    }
}
