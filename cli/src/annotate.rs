//! `orbit annotate`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use orbit_analysis::units::{counted, printable};
use orbit_annotate::{
    AnnotatedLine, Annotation, FunctionListing, Instruction, ListingOptions, PathMapping,
};
use orbit_launch::GameId;

use crate::input::CaptureArgs;
use crate::symbols::{SymbolLocations, settings};
use crate::text::{print, print_json, say};

/// Lines shown around each one that has code.
const CONTEXT: u32 = 2;

#[derive(clap::Args)]
pub(crate) struct AnnotateArgs {
    #[command(flatten)]
    input: CaptureArgs,
    /// Its name, with or without namespace and parameters; MODULE!NAME picks one of several
    function: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Read the sources that were compiled under FROM from TO (repeatable; the first match wins)
    #[arg(long, value_name = "FROM=TO")]
    source_map: Vec<PathMapping>,
    #[command(flatten)]
    locations: SymbolLocations,
}

pub(crate) fn run(args: AnnotateArgs) -> anyhow::Result<()> {
    let (capture, selection) = args.input.open_and_warn()?;
    let game = GameId::of_capture(&capture, &args.input.file);
    let mappings = [args.source_map, settings().source_mappings_for(&game)].concat();
    let options = ListingOptions {
        search: args.locations.search()?,
        mappings,
    };
    let target = orbit_annotate::find(&capture, &args.function, &options.search)?;
    let annotation =
        FunctionListing::load(&capture, &target, &options)?.annotate(&capture, &selection);
    for warning in annotation
        .warnings
        .iter()
        .chain(annotation.files.iter().flat_map(|file| &file.warning))
    {
        say(format_args!("warning: {warning}"));
    }
    if args.json {
        print_json(&annotation)
    } else {
        print(|out| ListingPage(&annotation).write(out))
    }
}

struct ListingPage<'a>(&'a Annotation);

fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn place(file: &Option<String>, line: u32) -> String {
    let name = file
        .as_deref()
        .and_then(|file| file.rsplit(['/', '\\']).next())
        .unwrap_or("?");
    if line == 0 {
        format!("{name}, no line")
    } else {
        format!("{name}:{line}")
    }
}

impl ListingPage<'_> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Annotation {
            function,
            module,
            samples,
            total_samples,
            ..
        } = self.0;
        let (count, share) = (counted(*samples, "sample"), share(*samples, *total_samples));
        writeln!(
            out,
            "{} in {}: {count}, {share} of all",
            printable(function),
            printable(module)
        )?;
        if let Some(AnnotatedLine { file, line, .. }) = self.0.hottest_line() {
            writeln!(out, "Hottest line: {}:{line}", printable(file))?;
        }
        for lines in self.0.lines.chunk_by(|a, b| a.file == b.file) {
            self.write_source(lines, out)?;
        }
        if self.0.instructions.is_empty() {
            Ok(())
        } else {
            self.write_instructions(out)
        }
    }

    /// A count with its shares of the function and of all samples. Cold rows stay blank.
    fn heat(&self, samples: u64) -> String {
        match samples {
            0 => " ".repeat(26),
            _ => format!(
                "{samples:>9} {:>8} {:>7}",
                share(samples, self.0.samples),
                share(samples, self.0.total_samples)
            ),
        }
    }

    fn text(&self, file: &str, line: u32) -> Option<String> {
        Some(printable(&self.0.source_line(file, line)?.replace('\t', "    ")).into_owned())
    }

    fn write_source(&self, lines: &[AnnotatedLine], out: &mut dyn Write) -> io::Result<()> {
        let file = &lines[0].file;
        writeln!(out, "\n{}", printable(file))?;
        // The page may be saved or piped without the warnings, and the text would then pass for right.
        let shown = self.0.files.iter().find(|it| it.path == *file);
        if let Some(doubt) = shown.and_then(|it| it.found.as_ref().and(it.warning.as_ref())) {
            writeln!(out, "warning: {}", printable(doubt))?;
        }
        writeln!(out, "  samples function     all  inlined   line")?;
        let around = lines
            .iter()
            .flat_map(|line| line.line.saturating_sub(CONTEXT)..=line.line.saturating_add(CONTEXT));
        let mut rows: BTreeMap<u32, (u64, u64)> = around
            .filter(|&number| self.0.source_line(file, number).is_some())
            .map(|number| (number, (0, 0)))
            .collect();
        rows.extend(
            lines
                .iter()
                .map(|line| (line.line, (line.samples, line.inlined_samples))),
        );
        let mut previous = None;
        for (number, (samples, inlined)) in rows {
            if previous
                .replace(number)
                .is_some_and(|previous| previous + 1 < number)
            {
                writeln!(out, "{:>42}", "...")?;
            }
            let inlined = if inlined == 0 {
                String::new()
            } else {
                inlined.to_string()
            };
            let row = format!(
                "{} {inlined:>8} {number:>6}  {}",
                self.heat(samples),
                self.text(file, number).unwrap_or_default()
            );
            writeln!(out, "{}", row.trim_end())?;
        }
        Ok(())
    }

    fn write_instructions(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\nDisassembly\n  samples function     all   address")?;
        let mut previous: Option<&Instruction> = None;
        for (instruction, arrows) in self.0.instructions.iter().zip(self.arrows()) {
            let origin = |at: &Instruction| (at.file.clone(), at.line, at.inlined.clone());
            if instruction.file.is_some()
                && previous.is_none_or(|previous| origin(previous) != origin(instruction))
            {
                writeln!(
                    out,
                    "{:36}  {}  {}",
                    "",
                    arrows.above,
                    self.origin(instruction)
                )?;
            }
            let (heat, text) = (self.heat(instruction.samples), printable(&instruction.text));
            writeln!(
                out,
                "{heat} {:>9x}  {}    {text}",
                instruction.address, arrows.beside
            )?;
            previous = Some(instruction);
        }
        Ok(())
    }

    fn origin(&self, instruction: &Instruction) -> String {
        let mut origin = place(&instruction.file, instruction.line);
        for call in &instruction.inlined {
            origin += &format!(
                " < {} at {}",
                call.function,
                place(&call.call_file, call.call_line)
            );
        }
        let text = instruction
            .file
            .as_ref()
            .and_then(|file| self.text(file, instruction.line));
        format!(
            "{}{}",
            printable(&origin),
            text.map(|text| format!(" | {}", text.trim()))
                .unwrap_or_default()
        )
    }

    fn arrows(&self) -> Vec<JumpArrows> {
        let width = self
            .0
            .jumps
            .iter()
            .map(|jump| jump.lane + 2)
            .max()
            .unwrap_or(0);
        let mut beside = vec![vec![' '; width]; self.0.instructions.len()];
        let mut above = beside.clone();
        let mut jumps = self.0.jumps.clone();
        // Outer lanes first, so that their horizontal strokes pass behind the inner ones.
        jumps.sort_by_key(|jump| std::cmp::Reverse(jump.lane));
        for jump in jumps {
            let (first, last, column) = (
                jump.from.min(jump.to),
                jump.from.max(jump.to),
                width - 2 - jump.lane,
            );
            for row in first + 1..=last {
                (above[row][column], beside[row][column]) = ('│', '│');
            }
            for (row, corner) in [(first, '╭'), (last, '╰')] {
                beside[row][column] = corner;
                beside[row][column + 1..]
                    .iter_mut()
                    .filter(|cell| **cell == ' ')
                    .for_each(|cell| *cell = '─');
            }
            beside[jump.to][width - 1] = '>';
        }
        let row = |(above, beside)| JumpArrows {
            above: String::from_iter::<Vec<char>>(above),
            beside: String::from_iter::<Vec<char>>(beside),
        };
        above.into_iter().zip(beside).map(row).collect()
    }
}

/// The jumps that pass an instruction, and those that pass the source line above it.
struct JumpArrows {
    above: String,
    beside: String,
}
