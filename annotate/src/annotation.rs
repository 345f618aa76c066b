//! A function's source and disassembly, with the samples that fell on each line and instruction.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

/// A sample counts once for each instruction and line that is on its stack, so a call carries its callee's samples.
#[derive(Clone, Debug, Serialize)]
pub struct Annotation {
    pub function: String,
    pub module: String,
    /// Samples of the selection with the function on their stack.
    pub samples: u64,
    /// All samples of the selection.
    pub total_samples: u64,
    /// By file, then by line.
    pub lines: Vec<AnnotatedLine>,
    /// By address. Empty if the binary was not found.
    pub instructions: Vec<Instruction>,
    pub jumps: Vec<ListedJump>,
    /// The function's own file first.
    pub files: Vec<SourceFile>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct AnnotatedLine {
    pub file: String,
    pub line: u32,
    /// In this line's own instructions, and in what they call.
    pub samples: u64,
    /// In its own instructions alone.
    pub exclusive: u64,
    /// In code that was inlined here, and that belongs to other lines.
    pub inlined_samples: u64,
    /// With this as the innermost of the game's own lines: library code that was inlined here counts.
    #[serde(skip)]
    pub own_samples: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Instruction {
    /// As `objdump` shows it.
    pub address: u64,
    pub size: u8,
    pub text: String,
    /// Its own file and line, which for inlined code are not the function's.
    pub file: Option<String>,
    /// 0 if it belongs to no line.
    pub line: u32,
    pub column: u32,
    pub samples: u64,
    pub exclusive: u64,
    /// How it came into the function, innermost first.
    pub inlined: Vec<Inlined>,
    /// The other function that it calls or jumps to.
    pub target: Option<String>,
}

/// An inlined function, and where it was called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Inlined {
    pub function: String,
    pub call_file: Option<String>,
    pub call_line: u32,
}

/// A jump between two instructions, by their indices. Jumps that overlap have different lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct ListedJump {
    pub from: usize,
    pub to: usize,
    /// 0 is nearest to the text.
    pub lane: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceFile {
    /// As the debug information has it.
    pub path: String,
    /// Where it was read.
    pub found: Option<PathBuf>,
    #[serde(skip)]
    pub lines: Arc<[String]>,
    /// Why it is missing, or may not be the text that was compiled.
    pub warning: Option<String>,
}

/// A line of a function, or of one that was inlined into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InlineLevel<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
}

impl Annotation {
    /// The hottest of the game's own lines, rather than one of a library that was inlined into it.
    pub fn hottest_line(&self) -> Option<&AnnotatedLine> {
        let sampled = self.lines.iter().filter(|line| line.own_samples > 0);
        sampled.max_by_key(|line| line.own_samples)
    }

    /// The hottest line of the code that was inlined at a line.
    pub fn step_into(&self, file: &str, line: u32) -> Option<InlineLevel<'_>> {
        self.hottest_step(|[inner, outer]| {
            ((outer.file, outer.line) == (file, line)).then_some(inner)
        })
    }

    /// The hottest of the lines at which a line was inlined.
    pub fn step_out_of(&self, file: &str, line: u32) -> Option<InlineLevel<'_>> {
        self.hottest_step(|[inner, outer]| {
            ((inner.file, inner.line) == (file, line)).then_some(outer)
        })
    }

    /// `choose` sees each inlined line with the line that called it.
    fn hottest_step<'a>(
        &'a self,
        choose: impl Fn([InlineLevel<'a>; 2]) -> Option<InlineLevel<'a>>,
    ) -> Option<InlineLevel<'a>> {
        let mut heat: BTreeMap<InlineLevel<'a>, u64> = BTreeMap::new();
        for instruction in self.instructions.iter().filter(|it| !it.inlined.is_empty()) {
            let calls = instruction.inlined.iter();
            let places = calls.clone().map(|it| (&it.call_file, it.call_line));
            let places = [(&instruction.file, instruction.line)]
                .into_iter()
                .chain(places);
            let functions = calls.map(|it| &it.function).chain([&self.function]);
            let levels =
                Vec::from_iter(
                    places
                        .zip(functions)
                        .map(|((file, line), function)| InlineLevel {
                            function,
                            file: file.as_deref().unwrap_or_default(),
                            line,
                        }),
                );
            for chosen in levels
                .array_windows()
                .filter_map(|pair| choose(*pair))
                .filter(|it| it.line != 0)
            {
                *heat.entry(chosen).or_default() += instruction.samples;
            }
        }
        heat.into_iter()
            .rev()
            .max_by_key(|(_, samples)| *samples)
            .map(|(level, _)| level)
    }

    /// The text of a line, if its file was found.
    pub fn source_line(&self, file: &str, line: u32) -> Option<&str> {
        let file = self.files.iter().find(|known| known.path == file)?;
        file.lines
            .get((line as usize).checked_sub(1)?)
            .map(String::as_str)
    }
}
