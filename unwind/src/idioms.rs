//! Short sequences of instructions that say what code is when its tables do not.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

use crate::{Arch, Registers, StackSample, StopReason};

/// Whether `code` begins with the `rt_sigreturn` call to which a signal handler returns.
pub(crate) fn is_signal_return(arch: Arch, code: &[u8]) -> bool {
    match arch {
        Arch::X86_64 => code.starts_with(&[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05]),
        Arch::X86 => code.starts_with(&[0xb8, 173, 0, 0, 0, 0xcd, 0x80]),
        Arch::Arm64 => code.starts_with(&[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4]),
    }
}

/// Restores the registers that the kernel saved on the stack when it delivered a signal.
pub(crate) fn leave_signal_frame(
    registers: &mut Registers,
    sample: &StackSample<'_>,
) -> Result<(), StopReason> {
    const X86_64_ORDER: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
    // Two words that are not registers lie before `eip`.
    const X86_ORDER: [u16; 11] = [7, 6, 5, 4, 3, 2, 1, 0, u16::MAX, u16::MAX, 8];
    let arm64_order: [u16; 33] = std::array::from_fn(|register| register as u16);
    let arch = registers.arch();
    // How far above the stack pointer `struct sigcontext` has its first general register.
    let (offset, order): (u64, &[u16]) = match arch {
        Arch::X86_64 => (40, &X86_64_ORDER),
        Arch::X86 => (12 + 128 + 20 + 16, &X86_ORDER),
        Arch::Arm64 => (128 + 176 + 8, &arm64_order),
    };
    let first = registers.need(registers.roles.sp)?.wrapping_add(offset);
    let mut interrupted = Registers::new(arch);
    for (&register, index) in order.iter().zip(0..) {
        interrupted.set(
            register,
            Some(sample.word(first.wrapping_add(index * arch.word()))?),
        );
    }
    *registers = interrupted;
    Ok(())
}

/// Whether x86 `code` begins with `endbr`, `push %rbp` or `mov %rsp, %rbp`.
pub(crate) fn starts_prologue(code: &[u8]) -> bool {
    let code = code.strip_prefix(&[0x48]).unwrap_or(code);
    matches!(
        code,
        [0xf3, 0x0f, 0x1e, ..] | [0x55, ..] | [0x89, 0xe5, ..] | [0x8b, 0xec, ..]
    )
}

/// Whether `code` ends with a call, as the code before a return address does.
pub(crate) fn ends_with_call(arch: Arch, code: &[u8]) -> bool {
    if arch == Arch::Arm64 {
        let last = code
            .last_chunk()
            .map_or(0, |bytes| u32::from_le_bytes(*bytes));
        let (is_bl, is_blr) = (
            last & 0xfc00_0000 == 0x9400_0000,
            last & 0xfeff_f000 == 0xd63f_0000,
        );
        return is_bl || is_blr;
    }
    (2..=code.len().min(7)).any(|len| match code[code.len() - len..] {
        [0xe8, _, _, _, _] => true,
        [0xff, modrm, ref operand @ ..] if modrm >> 3 & 7 == 2 => {
            let (mode, has_index) = (modrm >> 6, modrm >> 6 != 3 && modrm & 7 == 4);
            let base = if has_index {
                operand.first().map_or(0, |index| index & 7)
            } else {
                modrm & 7
            };
            let displacement = match (mode, base) {
                (0, 5) | (2, _) => 4,
                (1, _) => 1,
                _ => 0,
            };
            operand.len() == usize::from(has_index) + displacement
        }
        _ => false,
    })
}

/// Whether a function ends its thread, by `exit` in an endless loop. That marks libc's `start_thread` and
/// `__libc_start_call_main`, which a stripped libc does not name.
pub(crate) fn ends_thread(arch: Arch, code: &[u8]) -> bool {
    /// How far before the call its number is loaded.
    const REACH: usize = 40;
    let (call, number): ([u8; 2], u8) = match arch {
        Arch::X86_64 => ([0x0f, 0x05], 60),
        Arch::X86 => ([0xcd, 0x80], 1),
        Arch::Arm64 => return false,
    };
    let loads_number =
        |bytes: &[u8]| matches!(*bytes, [0xb8..=0xbf, loaded, 0, 0, 0] if loaded == number);
    code.windows(4).enumerate().any(|(at, bytes)| {
        // 32-bit glibc enters the kernel with `call *%gs:0x10`.
        let enters_kernel = bytes[..2] == call
            || (arch == Arch::X86 && code[..at + 2].ends_with(&[0x65, 0xff, 0x15, 0x10, 0, 0, 0]));
        let loops = bytes[2] == 0xeb && (bytes[3] as i8) < 0;
        enters_kernel
            && loops
            && code[at.saturating_sub(REACH)..at]
                .windows(5)
                .any(loads_number)
    })
}

/// The length of the start-up code at the beginning of `code`: it runs straight, makes calls and never returns.
/// `None` for anything else, such as the ordinary function that old linkers give a library as its entry point.
pub(crate) fn start_up_len(arch: Arch, code: &[u8]) -> Option<u64> {
    let mut has_call = false;
    for instruction in Decoder::new(arch.word() as u32 * 8, code, DecoderOptions::NONE) {
        match instruction.mnemonic() {
            Mnemonic::Call => has_call = true,
            Mnemonic::Hlt | Mnemonic::Jmp | Mnemonic::Ud2 => {
                return (has_call && arch != Arch::Arm64).then_some(instruction.next_ip());
            }
            Mnemonic::Int | Mnemonic::Syscall => {}
            _ if instruction.flow_control() != FlowControl::Next => break,
            _ => {}
        }
    }
    None
}
