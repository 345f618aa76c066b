//! Java methods: their names, their source files and their lines.

use std::ops::Range;

use super::structs::{CompressedStream, VmStructs};
use crate::ResolvedFrame;

pub(super) struct JavaMethod {
    /// Such as `com.example.World.update`.
    name: String,
    /// From the root of the sources, such as `com/example/World.java`.
    file: Option<String>,
    pub(super) bytecodes: Range<u64>,
    /// The index of a bytecode, and the line that begins there.
    lines: Vec<(u32, u32)>,
}

impl JavaMethod {
    pub(super) fn read(vm: &VmStructs, address: u64) -> Option<Self> {
        let constants = vm.pointer(address, "Method::_constMethod")?;
        let pool = vm.pointer(constants, "ConstMethod::_constants")?;
        let class = vm.pointer(pool, "ConstantPool::_pool_holder")?;
        let pooled = |index: u64| {
            let entries = pool.wrapping_add(vm.place("ConstantPool")?);
            // The lowest bit of an entry is a mark of the JVM's own.
            symbol(vm, vm.word(entries.wrapping_add(8 * index))? & !1)
        };
        let class_name = symbol(vm, vm.pointer(class, "Klass::_name")?)?;
        let name = pooled(vm.short(constants, "ConstMethod::_name_index")?)?;
        let file = (vm.short(pool, "ConstantPool::_source_file_name_index"))
            .or_else(|| vm.short(class, "InstanceKlass::_source_file_name_index"))
            .filter(|index| *index != 0)
            .and_then(pooled);
        let package = &class_name[..class_name.rfind('/').map_or(0, |at| at + 1)];
        // A lambda's class has its address in its name, which would differ between runs.
        let class_name = class_name.split("+0x").next().unwrap_or(&class_name);

        let start = constants.checked_add(vm.place("ConstMethod")?)?;
        let end = start.checked_add(vm.short(constants, "ConstMethod::_code_size")?)?;
        Some(Self {
            name: format!("{}.{name}", class_name.replace('/', ".")),
            file: file.map(|file| format!("{package}{file}")),
            bytecodes: start..end,
            lines: read_lines(vm, constants, end).unwrap_or_default(),
        })
    }

    /// The method, at the line of the bytecode with this index.
    pub(super) fn frame(&self, index: Option<u32>) -> ResolvedFrame {
        let before = (self.lines.iter()).filter(|(start, _)| Some(*start) <= index);
        let line = before.max_by_key(|(start, _)| *start);
        ResolvedFrame {
            function: self.name.clone(),
            file: self.file.as_deref().map(Into::into),
            line: line.map_or(0, |(_, line)| *line),
            column: 0,
        }
    }
}

/// `None` unless it is text, so that a stray pointer is not taken for a method.
fn symbol(vm: &VmStructs, address: u64) -> Option<String> {
    const LONGEST: u64 = 1024;
    let len = vm.short(address, "Symbol::_length")?;
    let bytes = vm.bytes(vm.address_of(address, "Symbol::_body")?, len.min(LONGEST))?;
    let text = String::from_utf8(bytes).ok();
    text.filter(|it| !it.is_empty() && !it.contains(char::is_control))
}

/// The table of lines follows the bytecodes. An entry is the difference from the one before: mostly
/// one byte, with five bits for the index and three for the line.
fn read_lines(vm: &VmStructs, constants: u64, table: u64) -> Option<Vec<(u32, u32)>> {
    const HAS_LINES: u64 = 1;
    const END: u8 = 0;
    const LONG_ENTRY: u8 = 0xff;
    let flags = (vm.short(constants, "ConstMethod::_flags"))
        .or_else(|| vm.short(constants, "ConstMethod::_flags._flags"))?;
    let words = vm.int(constants, "ConstMethod::_constMethod_size")?;
    let len = constants.checked_add(8 * words)?.checked_sub(table)?;
    let bytes = vm.bytes(table, len).filter(|_| flags & HAS_LINES != 0)?;
    let mut stream = CompressedStream::new(&bytes, vm.version());
    let (mut lines, mut index, mut line) = (Vec::new(), 0u32, 0u32);
    loop {
        let (index_step, line_step) = match *stream.bytes.split_off_first()? {
            END => return Some(lines),
            LONG_ENTRY => (stream.signed()?, stream.signed()?),
            both => ((both >> 3).into(), (both & 7).into()),
        };
        index = index.checked_add_signed(index_step)?;
        line = line.checked_add_signed(line_step)?;
        lines.push((index, line));
    }
}
