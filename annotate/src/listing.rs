//! The part of an annotation that no selection changes: instructions, lines and source text.

use std::collections::BTreeMap;
use std::path::Path;

use orbit_capture::{Capture, LocationId};
use orbit_symbols::{PathMapping, ResolvedFrame, Search, Symbols};
use orbit_user::{Error, Result};

use crate::annotation::{Inlined, Instruction, ListedJump, SourceFile};
use crate::disassembly;
use crate::source::{self, CompiledText};
use crate::symbols::{has_file, recorded};
use crate::target::TargetFunction;

const LARGEST_CODE: u64 = 8 << 20;

#[derive(Clone, Default)]
pub struct ListingOptions {
    pub search: Search,
    /// Tried in order; the first that matches a path wins.
    pub mappings: Vec<PathMapping>,
}

/// A function's code and source. Loading it reads debug information; annotating it is quick.
#[derive(Clone, Debug)]
pub struct FunctionListing {
    pub(crate) target: TargetFunction,
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) jumps: Vec<ListedJump>,
    pub(crate) files: Vec<SourceFile>,
    pub(crate) warnings: Vec<String>,
}

impl FunctionListing {
    pub fn load(
        capture: &Capture,
        target: &TargetFunction,
        options: &ListingOptions,
    ) -> Result<Self> {
        let module = capture.module(target.module);
        let sampled: Vec<_> = (1..capture.location_count() as u32)
            .map(LocationId)
            .filter(|&id| capture.location(id).module == target.module)
            .filter_map(|id| from_capture(capture, id, &target.name))
            .collect();
        let symbols = has_file(module).then(|| Symbols::find(&recorded(module), &options.search));
        let mut listing = Self {
            target: target.clone(),
            instructions: Vec::new(),
            jumps: Vec::new(),
            files: Vec::new(),
            warnings: Vec::new(),
        };
        let problem = match &symbols {
            Some(symbols) => listing.disassemble(symbols, &sampled).err(),
            None => Some(format!(
                "{} is not a file, so its instructions are gone",
                module.name()
            )),
        };
        let instructions = || {
            listing
                .instructions
                .iter()
                .chain(sampled.iter().map(|sampled| &sampled.instruction))
        };
        let has_lines = instructions().any(|instruction| instruction.line != 0);
        match problem {
            Some(problem) if !has_lines => return Err(Error::new(format!("cannot annotate {}: {problem}", target.name))),
            Some(problem) => listing.warnings.push(format!("no disassembly: {problem}")),
            None if !has_lines => listing.warnings.push(format!(
                "{} has no line information; build it with -g, or add the folder of its debug file with --symbols",
                module.name()
            )),
            None => {}
        }
        listing
            .warnings
            .extend(symbols.iter().flat_map(|symbols| symbols.report().warnings));

        let sampled = sampled.iter().map(|sampled| &sampled.instruction);
        let instructions = listing.instructions.iter().chain(sampled);
        let texts = compiled_texts(instructions, symbols.as_ref(), capture).into_iter();
        let files = texts.map(|(path, text)| source::read(path, &options.mappings, text));
        listing.files = files.collect();
        Ok(listing)
    }

    fn disassemble(&mut self, symbols: &Symbols, sampled: &[SampledCode]) -> Result<(), String> {
        let Some(image) = symbols.image() else {
            let places = String::from_iter(
                symbols
                    .report()
                    .tried
                    .iter()
                    .map(|attempt| format!("\n  {attempt}")),
            );
            return Err(format!(
                "the binary that was recorded is not here; add its folder with --symbols. Tried:{places}"
            ));
        };
        // The function's own copies, and each sampled function that it was inlined into.
        let own = symbols
            .functions()
            .find(&self.target.name)
            .into_iter()
            .filter(|function| function.name == self.target.name);
        let own =
            own.map(|function| function.address..function.address.saturating_add(function.size));
        let mut hosts: BTreeMap<u64, (u64, bool)> =
            own.map(|range| (range.start, (range.end, true))).collect();
        for SampledCode {
            instruction,
            is_inlined,
        } in sampled
        {
            let function = symbols.resolve(instruction.address).function;
            if let Some(range) = function {
                hosts.entry(range.start).or_insert((range.end, !is_inlined));
            }
        }
        if hosts.iter().fold(0u64, |sum, (start, (end, _))| {
            sum.saturating_add(end.saturating_sub(*start))
        }) > LARGEST_CODE
        {
            return Err("its code is larger than 8 MiB".to_owned());
        }
        let mut targets = Vec::new();
        let mut done = 0;
        for (start, (end, is_whole)) in hosts {
            let range = start.max(done)..end;
            done = done.max(end);
            for (mut instruction, jump) in disassembly::decode(image, symbols, range)? {
                let frames = symbols.resolve(instruction.address).frames;
                let depth = if is_whole {
                    Some(frames.len() - 1)
                } else {
                    frames
                        .iter()
                        .rposition(|frame| frame.function == self.target.name)
                };
                if let Some(depth) = depth {
                    place(&mut instruction, &frames[..=depth]);
                    self.instructions.push(instruction);
                    targets.push(jump);
                }
            }
        }
        self.jumps = disassembly::jumps(&self.instructions, &targets);
        if self.instructions.is_empty() {
            Err(format!(
                "{} does not tell where its code is",
                image.path().display()
            ))
        } else {
            Ok(())
        }
    }
}

/// The source files that `instructions` came from, the function's own first.
fn compiled_texts<'a>(
    instructions: impl Iterator<Item = &'a Instruction>,
    symbols: Option<&Symbols>,
    capture: &Capture,
) -> Vec<(&'a str, CompiledText)> {
    // The binary may be gone, or be a copy that is newer than the build. It existed by the time it
    // was recorded, though.
    let recorded = capture.facts().get("started-unix-seconds");
    let recorded = recorded.and_then(|seconds| seconds.parse().ok());
    let linked = symbols.and_then(|symbols| symbols.image()?.modified());
    let compiled_by = recorded.into_iter().chain(linked).min();

    let (mut texts, mut indices) = (Vec::<(&str, CompiledText)>::new(), BTreeMap::new());
    for instruction in instructions {
        let calls = instruction.inlined.iter().rev();
        let calls = calls.map(|inlined| (&inlined.call_file, inlined.call_line));
        for (path, line) in calls.chain([(&instruction.file, instruction.line)]) {
            let Some(path) = path else { continue };
            let index = *indices.entry(path).or_insert_with(|| {
                // Each compilation unit lists the checksums of its own files only.
                let sums = symbols.map(|symbols| symbols.source_checksums(instruction.address));
                let mut sums = sums.into_iter().flatten();
                let own = sums.find(|(known, _)| known == Path::new(path));
                let text = CompiledText {
                    checksum: own.map(|(_, sum)| sum),
                    compiled_by,
                    last_line: 0,
                };
                texts.push((path, text));
                texts.len() - 1
            });
            let last_line = &mut texts[index].1.last_line;
            *last_line = line.max(*last_line);
        }
    }
    texts
}

/// Gives an instruction its place. `frames` run from the innermost function to the annotated one.
fn place(instruction: &mut Instruction, frames: &[ResolvedFrame]) {
    let innermost = &frames[0];
    (instruction.file, instruction.line, instruction.column) =
        (innermost.file.clone(), innermost.line, innermost.column);
    let inlined = |[callee, caller]: &[ResolvedFrame; 2]| Inlined {
        function: callee.function.clone(),
        call_file: caller.file.clone(),
        call_line: caller.line,
    };
    instruction.inlined = frames.array_windows().map(inlined).collect();
}

/// What the capture itself knows of a location, if that lies in the function `name`.
pub(crate) fn from_capture(capture: &Capture, id: LocationId, name: &str) -> Option<SampledCode> {
    let stored = capture.source_frames(id);
    let depth = stored
        .iter()
        .rposition(|frame| capture.function_name(frame.function) == name)?;
    let frame = |frame: &orbit_capture::SourceFrame| ResolvedFrame {
        function: capture.function_name(frame.function).to_owned(),
        file: Some(capture.text(frame.file).to_owned()).filter(|file| !file.is_empty()),
        line: frame.line,
        column: frame.column,
    };
    let mut instruction = Instruction {
        address: capture.location(id).address,
        ..Instruction::default()
    };
    place(
        &mut instruction,
        &Vec::from_iter(stored[..=depth].iter().map(frame)),
    );
    Some(SampledCode {
        instruction,
        is_inlined: depth + 1 < stored.len(),
    })
}

/// A place in the function that is on some sample's stack.
pub(crate) struct SampledCode {
    /// Without its text and size.
    pub(crate) instruction: Instruction,
    is_inlined: bool,
}
