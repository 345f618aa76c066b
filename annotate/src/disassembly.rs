//! x86 instructions as text, and the jumps between them.

use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, IntelFormatter, MemorySizeOptions,
};
use orbit_symbols::{Arch, Image, Symbols};

use crate::annotation::{Instruction, ListedJump};

/// The instructions in `range`, each with the address that it jumps to.
pub(crate) fn decode(
    image: &Image,
    symbols: &Symbols,
    range: Range<u64>,
) -> Result<Vec<(Instruction, Option<u64>)>, String> {
    if image.arch() == Arch::Arm64 {
        return Err("arm64 code cannot be disassembled".to_owned());
    }
    if range.is_empty() {
        return Ok(Vec::new());
    }
    let code = image
        .read(range.start, range.end - range.start)
        .map_err(|error| format!("{}: {error}", image.path().display()))?;
    let mut formatter = formatter();
    let decoder = Decoder::with_ip(
        image.arch().word() as u32 * 8,
        &code,
        range.start,
        DecoderOptions::NONE,
    );
    let describe = |decoded: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let destination = Some(decoded.near_branch_target()).filter(|&address| address != 0);
        let jump = destination.filter(|_| decoded.flow_control() != FlowControl::Call);
        let target = match decoded.flow_control() {
            _ if jump.is_some_and(|address| range.contains(&address)) => None,
            FlowControl::IndirectCall | FlowControl::IndirectBranch
                if decoded.is_ip_rel_memory_operand() =>
            {
                symbols.slot_target(decoded.ip_rel_memory_address())
            }
            _ => destination.and_then(|address| name_of(symbols, address)),
        };
        if let Some(target) = &target {
            text += &format!(" <{target}>");
        }
        (
            Instruction {
                address: decoded.ip(),
                size: decoded.len() as u8,
                text,
                target,
                ..Instruction::default()
            },
            jump,
        )
    };
    Ok(decoder.into_iter().map(describe).collect())
}

/// Intel syntax, with numbers as `objdump -M intel` writes them.
fn formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    options.set_memory_size_options(MemorySizeOptions::Always);
    options.set_rip_relative_addresses(true);
    formatter
}

fn name_of(symbols: &Symbols, address: u64) -> Option<String> {
    let functions = symbols.functions();
    let (name, start) = match functions
        .containing(address)
        .map(|index| functions.get(index))
    {
        Some(function) => (function.name, function.address),
        None => {
            let mut resolved = symbols.resolve(address);
            (resolved.frames.pop()?.function, resolved.function?.start)
        }
    };
    Some(if address == start {
        name
    } else {
        format!("{name}+{:#x}", address - start)
    })
}

/// The jumps that stay within `instructions`. Short ones get the inner lanes, so that loops nest.
pub(crate) fn jumps(instructions: &[Instruction], destinations: &[Option<u64>]) -> Vec<ListedJump> {
    let index_of = |address: u64| {
        instructions
            .binary_search_by_key(&address, |instruction| instruction.address)
            .ok()
    };
    let jump = |(from, destination): (usize, &Option<u64>)| {
        Some(ListedJump {
            from,
            to: index_of((*destination)?)?,
            lane: 0,
        })
    };
    let mut jumps: Vec<ListedJump> = destinations.iter().enumerate().filter_map(jump).collect();
    jumps.sort_by_key(|jump| jump.from.abs_diff(jump.to));
    // The rows that each lane has taken, as the last row by the first.
    let mut lanes: Vec<std::collections::BTreeMap<usize, usize>> = Vec::new();
    for jump in &mut jumps {
        let (first, last) = (jump.from.min(jump.to), jump.from.max(jump.to));
        let free = lanes.iter().position(|lane| {
            lane.range(..=last)
                .next_back()
                .is_none_or(|(_, &end)| end < first)
        });
        jump.lane = free.unwrap_or(lanes.len().min(MOST_LANES - 1));
        lanes.resize_with(lanes.len().max(jump.lane + 1), Default::default);
        lanes[jump.lane].insert(first, last);
    }
    jumps.sort_by_key(|jump| jump.from);
    jumps
}

/// The jumps of a large `switch` share the outermost.
const MOST_LANES: usize = 16;
