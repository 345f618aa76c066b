//! Counts the samples of a selection against a listing.

use std::collections::BTreeMap;

use orbit_analysis::Selection;
use orbit_analysis::own_code::is_library_source;
use orbit_capture::{Capture, LocationId, Sample, StackId, TrackKind};
use rustc_hash::FxHashMap;

use crate::annotation::{AnnotatedLine, Annotation, Instruction};
use crate::listing::{FunctionListing, from_capture};

/// The instruction and the lines that a sample at one location counts for, as indices.
#[derive(Default)]
struct SampleHit {
    instruction: Option<usize>,
    line: Option<usize>,
    inlined_at: Vec<usize>,
    /// The innermost of those lines that is not a library's.
    own_line: Option<usize>,
}

#[derive(Default)]
struct LineCounts {
    indices: BTreeMap<(String, u32), usize>,
    lines: Vec<AnnotatedLine>,
}

impl LineCounts {
    fn index(&mut self, file: &Option<String>, line: u32) -> Option<usize> {
        let file = file.clone().filter(|_| line != 0)?;
        Some(
            *self.indices.entry((file.clone(), line)).or_insert_with(|| {
                self.lines.push(AnnotatedLine {
                    file,
                    line,
                    ..AnnotatedLine::default()
                });
                self.lines.len() - 1
            }),
        )
    }

    fn hit(&mut self, instruction: &Instruction, index: Option<usize>) -> SampleHit {
        let line = self.index(&instruction.file, instruction.line);
        let inlined_at = instruction
            .inlined
            .iter()
            .filter_map(|call| self.index(&call.call_file, call.call_line));
        let inlined_at = Vec::from_iter(inlined_at);
        let mut outwards = line.iter().chain(&inlined_at).copied();
        let own_line = outwards.find(|&index| !is_library_source(&self.lines[index].file));
        SampleHit {
            instruction: index,
            line,
            own_line: own_line.or(line),
            inlined_at,
        }
    }
}

impl FunctionListing {
    pub fn annotate(&self, capture: &Capture, selection: &Selection) -> Annotation {
        let mut lines = LineCounts::default();
        let mut instructions = self.instructions.clone();
        for instruction in &instructions {
            lines.hit(instruction, None);
        }
        let mut hits: FxHashMap<LocationId, Option<SampleHit>> = FxHashMap::default();
        let (mut samples, mut total_samples) = (0, 0);
        for (stack, count) in stacks(capture, selection) {
            total_samples += count;
            // Sets, since a function that recurses has the same call on the stack many times.
            let (mut on_stack, mut own_lines, mut inlining_lines) =
                (Vec::new(), Vec::new(), Vec::new());
            let (mut is_in_function, mut innermost_own) = (false, None);
            // A sample in a system call has the kernel's frame on top, and the time is the calling instruction's own.
            let locations = capture
                .stack(stack)
                .skip_while(|&id| capture.module(capture.location(id).module).path == "[kernel]");
            for (depth, id) in locations
                .enumerate()
                .filter(|(_, id)| capture.location(*id).module == self.target.module)
            {
                let Some(hit) = hits
                    .entry(id)
                    .or_insert_with(|| self.hit(capture, id, &mut lines))
                else {
                    continue;
                };
                is_in_function = true;
                innermost_own = innermost_own.or(hit.own_line);
                on_stack.extend(hit.instruction);
                own_lines.extend(hit.line);
                inlining_lines.extend(&hit.inlined_at);
                if depth == 0 {
                    hit.instruction
                        .inspect(|&index| instructions[index].exclusive += count);
                    hit.line
                        .inspect(|&index| lines.lines[index].exclusive += count);
                }
            }
            samples += count * u64::from(is_in_function);
            innermost_own.inspect(|&index: &usize| lines.lines[index].own_samples += count);
            distinct(on_stack).for_each(|index| instructions[index].samples += count);
            distinct(own_lines).for_each(|index| lines.lines[index].samples += count);
            distinct(inlining_lines).for_each(|index| lines.lines[index].inlined_samples += count);
        }
        let order: FxHashMap<&str, usize> =
            self.files.iter().map(|file| &*file.path).zip(0..).collect();
        let mut lines = lines.lines;
        lines.sort_by_key(|line| (order.get(&*line.file).copied(), line.line));
        Annotation {
            function: self.target.name.clone(),
            module: capture.module(self.target.module).name().to_owned(),
            samples,
            total_samples,
            lines,
            instructions,
            jumps: self.jumps.clone(),
            files: self.files.clone(),
            warnings: self.warnings.clone(),
        }
    }

    fn hit(&self, capture: &Capture, id: LocationId, lines: &mut LineCounts) -> Option<SampleHit> {
        // A caller's address is the last byte of its call.
        let address = capture.location(id).address;
        let index = self
            .instructions
            .partition_point(|instruction| instruction.address <= address)
            .checked_sub(1);
        match index.filter(|&index| {
            address - self.instructions[index].address < self.instructions[index].size.into()
        }) {
            Some(index) => Some(lines.hit(&self.instructions[index], Some(index))),
            None => Some(lines.hit(
                &from_capture(capture, id, &self.target.name)?.instruction,
                None,
            )),
        }
    }
}

fn stacks(capture: &Capture, selection: &Selection) -> FxHashMap<StackId, u64> {
    let tracks = capture.tracks_of(TrackKind::Samples);
    let mut counts = FxHashMap::default();
    for track in tracks.filter(|track| {
        track
            .info()
            .tid()
            .is_some_and(|tid| selection.has_thread(tid))
    }) {
        track
            .events::<Sample>(&selection.range)
            .for_each(|sample| *counts.entry(sample.stack).or_default() += 1);
    }
    counts
}

fn distinct(mut indices: Vec<usize>) -> impl Iterator<Item = usize> {
    indices.sort_unstable();
    indices.dedup();
    indices.into_iter()
}
