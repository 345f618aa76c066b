//! Why a thread is in the kernel. That becomes the innermost frame of its stack, such as
//! `sys_futex`. The kernel's own addresses are secret, and never reach the capture.

use std::fs::File;
use std::io::{BufRead, BufReader};

use orbit_process::machine;

use super::system_calls::SystemCall;

/// The entry code, its dispatchers and the system call itself lie within this many frames.
const OUTER_FRAMES: usize = 5;

const UNKNOWN: &str = "[kernel]";
const PAGE_FAULT: &str = "[page fault]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum KernelEntry {
    /// Return addresses, outermost last, with zeros before them if there are fewer.
    Frames([u64; OUTER_FRAMES]),
    Call(SystemCall),
    PageFault,
    Unknown,
}

impl KernelEntry {
    /// `None` for a sample in user code.
    pub(super) fn of_chain(innermost_first: impl Iterator<Item = u64>) -> Option<Self> {
        let mut frames = [0; OUTER_FRAMES];
        for (index, address) in innermost_first.enumerate() {
            frames.rotate_left(1);
            // The program counter is rounded, or each instruction would be an entry of its own.
            frames[OUTER_FRAMES - 1] = if index == 0 {
                address | 0xf
            } else {
                address - 1
            };
        }
        (frames != [0; OUTER_FRAMES]).then_some(Self::Frames(frames))
    }
}

/// Names the reason for which the kernel was entered, from `/proc/kallsyms`.
#[derive(Default)]
pub(super) struct KernelNames {
    /// By address: the start of each system call's or page fault's entry function, with its name,
    /// and the end of each, with `None`. It is read on first use.
    functions: Option<Vec<(u64, Option<Box<str>>)>>,
}

impl KernelNames {
    pub(super) fn name(&mut self, entry: KernelEntry) -> String {
        let name = match entry {
            KernelEntry::Call(call) => Some(system_call_name(call)),
            KernelEntry::PageFault => Some(PAGE_FAULT.into()),
            KernelEntry::Unknown => None,
            KernelEntry::Frames(frames) => frames.iter().rev().find_map(|&it| self.function(it)),
        };
        name.unwrap_or_else(|| UNKNOWN.into())
    }

    fn function(&mut self, address: u64) -> Option<String> {
        let functions = self.functions.get_or_insert_with(|| {
            File::open(machine::path("kallsyms"))
                .map_or_else(|_| Vec::new(), |it| read(BufReader::new(it)))
        });
        let index = functions.partition_point(|(start, _)| *start <= address);
        Some(functions[..index].last()?.1.as_deref()?.to_owned())
    }
}

/// The kernel's own symbols come first and in order. Formatting each line costs it a microsecond,
/// so reading stops at the end of the code.
fn read(mut kallsyms: impl BufRead) -> Vec<(u64, Option<Box<str>>)> {
    let mut functions = Vec::<(u64, Option<_>)>::new();
    let mut line = String::new();
    while kallsyms.read_line(&mut line).is_ok_and(|len| len > 0) {
        let mut words = line.split_ascii_whitespace();
        let address = words.next().and_then(|it| u64::from_str_radix(it, 16).ok());
        if let (Some(address @ 1..), Some(symbol)) = (address, words.nth(1)) {
            let meaning = meaning_of(symbol);
            let ends_one = (functions.last()).is_some_and(|it| it.1.is_some() && it.0 < address);
            if meaning.is_some() || ends_one {
                functions.push((address, meaning));
            }
            if symbol == "_etext" {
                break;
            }
        }
        line.clear();
    }
    functions
}

fn meaning_of(symbol: &str) -> Option<Box<str>> {
    const SYSTEM_CALLS: [&str; 7] = [
        "__x64_sys_",
        "__arm64_sys_",
        "__ia32_sys_",
        "__ia32_compat_sys_",
        "__se_sys_",
        "__do_sys_",
        "ksys_",
    ];
    let symbol = symbol.split('.').next()?;
    if matches!(
        symbol,
        "asm_exc_page_fault" | "page_fault" | "el0_da" | "el0_ia"
    ) {
        return Some(PAGE_FAULT.into());
    }
    let call = SYSTEM_CALLS.iter().find_map(|it| symbol.strip_prefix(it))?;
    Some(format!("sys_{}", call.trim_end_matches("_pgoff")).into())
}

fn system_call_name(call: SystemCall) -> String {
    match call.name() {
        Some(name) => format!("sys_{name}"),
        None => format!("sys_{}", call.number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outermost_telling_frame_names_the_entry() {
        let kallsyms = "1000 T asm_exc_page_fault\n1100 T do_syscall_64\n2000 T __x64_sys_read\n\
                        2000 T an_alias\n2100 t vfs_read\n3000 T _etext\n";
        let mut names = KernelNames {
            functions: Some(read(kallsyms.as_bytes())),
        };
        let mut name =
            |chain: &[u64]| names.name(KernelEntry::of_chain(chain.iter().copied()).unwrap());
        assert_eq!(name(&[0x1010, 0x2110, 0x2010, 0x1110]), "sys_read");
        assert_eq!(name(&[0x2110, 0x1010]), PAGE_FAULT);
        assert_eq!(name(&[0x2110, 0x1110]), UNKNOWN);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        assert!(read(&b"0000000000000000 T __x64_sys_read\n"[..]).is_empty());
    }
}
