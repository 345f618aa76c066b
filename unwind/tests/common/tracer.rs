//! Runs a program one instruction at a time, and keeps its true call stack by watching calls and returns.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use orbit_symbols::Access;
use orbit_unwind::{AddressSpace, Arch, CodeKind, CodeMapping, MapEntry, Registers};

pub(crate) struct Tracee {
    child: Child,
    arch: Arch,
    pub(crate) access: Access,
    pub(crate) registers: Registers,
    /// The return addresses of the calls and signals since the first breakpoint, outermost first.
    pub(crate) returns: Vec<u64>,
    /// For each running signal handler, the stack pointer that it interrupted.
    pub(crate) interrupted: Vec<u64>,
}

impl Tracee {
    /// Runs `program` to its first breakpoint.
    pub(crate) fn start(program: &Path, arch: Arch) -> Self {
        let mut command = Command::new(program);
        command.env_clear();
        // SAFETY: `ptrace` is a plain system call, which may be made between `fork` and `exec`.
        unsafe {
            command.pre_exec(
                || match libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) {
                    0 => Ok(()),
                    _ => Err(std::io::Error::last_os_error()),
                },
            )
        };
        let child = command.spawn().unwrap();
        let access = Access::of_process(child.id()).unwrap();
        let mut tracee = Self {
            child,
            arch,
            access,
            registers: Registers::new(arch),
            returns: Vec::new(),
            interrupted: Vec::new(),
        };
        tracee.wait();
        tracee.run_to_breakpoint();
        tracee
    }

    pub(crate) fn run_to_breakpoint(&mut self) {
        assert_eq!(self.resume(libc::PTRACE_CONT, 0), libc::SIGTRAP);
    }

    /// Executes one instruction. False at the next breakpoint.
    pub(crate) fn step(&mut self) -> bool {
        let (pc, sp) = (self.registers.pc(), self.registers.sp());
        let instruction = Decoder::with_ip(
            self.arch.word() as u32 * 8,
            &self.read(pc, 15),
            pc,
            DecoderOptions::NONE,
        )
        .decode();
        if instruction.mnemonic() == Mnemonic::Int && instruction.immediate8() == 3 {
            return false;
        }
        let signal = self.resume(libc::PTRACE_SINGLESTEP, 0);
        if signal != libc::SIGTRAP {
            assert_eq!(
                self.registers.pc(),
                pc,
                "the signal came before the instruction"
            );
            self.resume(libc::PTRACE_SINGLESTEP, signal);
            self.returns
                .extend([pc, self.word(self.registers.sp()).unwrap()]);
            self.interrupted.push(sp);
            return true;
        }
        match instruction.mnemonic() {
            Mnemonic::Call => self.returns.push(instruction.next_ip()),
            Mnemonic::Ret => assert_eq!(self.returns.pop(), Some(self.registers.pc())),
            Mnemonic::Syscall if self.registers.pc() != instruction.next_ip() => {
                assert_eq!(self.returns.pop(), Some(self.registers.pc()));
                self.interrupted.pop();
            }
            _ => {}
        }
        true
    }

    pub(crate) fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let count = self.access.read_memory(address, &mut bytes);
        bytes.truncate(count);
        bytes
    }

    fn word(&self, address: u64) -> Option<u64> {
        let len = self.arch.word() as usize;
        let bytes = Some(self.read(address, len)).filter(|bytes| bytes.len() == len)?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    }

    /// What the kernel would record: it follows the frame pointer without asking whether it is one.
    pub(crate) fn chain(&self) -> Vec<u64> {
        let mut fp = self
            .registers
            .named()
            .find(|(name, _)| name.ends_with("bp"))
            .unwrap()
            .1;
        let next = || {
            let return_address = self.word(fp.checked_add(self.arch.word())?)?;
            fp = self.word(fp)?;
            Some(return_address)
        };
        std::iter::from_fn(next).take(126).collect()
    }

    /// The executable mappings, each with its index in the list as its module.
    pub(crate) fn mappings(&self) -> Vec<CodeMapping> {
        let executable = self
            .access
            .maps()
            .unwrap()
            .into_iter()
            .filter(|entry| entry.executable);
        let mapping = |(entry, module): (MapEntry, u32)| {
            let entry = self.access.windows_mapping(&entry).unwrap_or(entry);
            let code = self
                .access
                .open_mapped(&entry)
                .map_or(CodeKind::Jit, CodeKind::Image);
            CodeMapping {
                entry,
                module,
                code,
            }
        };
        executable.zip(0..).map(mapping).collect()
    }

    pub(crate) fn space(&self) -> AddressSpace {
        let mut space = AddressSpace::new();
        self.mappings()
            .into_iter()
            .for_each(|mapping| space.map(mapping));
        space
    }

    fn resume(&mut self, request: libc::c_uint, signal: i32) -> i32 {
        // SAFETY: these requests take no pointer.
        let result = unsafe { libc::ptrace(request, self.child.id(), 0usize, signal as usize) };
        assert_eq!(result, 0);
        self.wait()
    }

    fn wait(&mut self) -> i32 {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(self.child.id() as i32, &mut status, 0) };
        assert!(
            libc::WIFSTOPPED(status),
            "the program ended with status {status:#x}"
        );
        // SAFETY: the structure holds only integers.
        let mut r: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        // SAFETY: the kernel writes one `user_regs_struct`.
        unsafe { libc::ptrace(libc::PTRACE_GETREGS, self.child.id(), 0usize, &raw mut r) };
        let in_perf_order = [
            r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.r8, r.r9, r.r10,
            r.r11, r.r12, r.r13, r.r14, r.r15,
        ];
        self.registers = Registers::from_perf(
            self.arch,
            Registers::perf_mask(Arch::X86_64),
            &in_perf_order,
        );
        libc::WSTOPSIG(status)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
