//! Reads a whole file, frames first.

use std::ops::ControlFlow;

use crate::{Builder, Capture, Chunk, EventKind, ReadError, chunks, file};

/// About how many bytes, once expanded, are read between two reports of progress.
const BYTES_PER_STEP: usize = 4 << 20;

/// A file that is partly read. Its definitions and frames are whole from the first step on.
pub struct LoadProgress<'a> {
    builder: &'a mut Builder,
    /// The share of the events that has been read, from 0 to 1.
    pub share: f32,
}

impl LoadProgress<'_> {
    pub fn snapshot(&mut self) -> Capture {
        self.builder.snapshot()
    }
}

/// Reads the bytes of a capture file, keeping all that is whole.
pub fn read(file: &[u8]) -> Result<Capture, ReadError> {
    read_in_steps(file, |_| ControlFlow::Continue(()))
}

/// Like [`read`], calling `step` as it goes. If `step` breaks, the result is incomplete.
pub fn read_in_steps(
    file: &[u8],
    mut step: impl FnMut(LoadProgress<'_>) -> ControlFlow<()>,
) -> Result<Capture, ReadError> {
    let body = file::body(file)?;
    let all: Vec<Chunk<'_>> = chunks(body).collect();
    let whole: usize = all.iter().map(|chunk| chunk.bytes().len()).sum();
    let mut builder = Builder::new();
    let closed = all.last().is_some_and(Chunk::is_end);
    builder.set_file_state(body.len(), closed, whole != body.len());

    let comes_first =
        |chunk: &Chunk<'_>| (chunk.event_kind()).is_none_or(|kind| kind == EventKind::Present);
    let (first, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(comes_first);
    for chunks in first.chunks(256) {
        builder.add_chunks(chunks);
    }

    let weight = Chunk::expanded_len;
    let total: usize = rest.iter().map(weight).sum();
    let (mut rest, mut done) = (rest.as_slice(), 0);
    while !rest.is_empty() {
        let share = done as f32 / total as f32;
        let builder = &mut builder;
        if step(LoadProgress { builder, share }).is_break() {
            return Ok(builder.snapshot().torn());
        }
        let (mut count, goal) = (0, done + BYTES_PER_STEP);
        while count < rest.len().min(256) && done < goal {
            done += weight(&rest[count]);
            count += 1;
        }
        builder.add_chunks(&rest[..count]);
        rest = &rest[count..];
    }
    Ok(builder.snapshot())
}
