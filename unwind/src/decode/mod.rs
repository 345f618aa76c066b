//! Finds the return address of x86 code that has no unwind table, by following its instructions to a `ret` and
//! tracking what they do to the stack and frame pointers. That is right in prologues, epilogues and frameless
//! functions, where following the frame pointer would skip the caller.

mod state;

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

pub(crate) use self::state::{FramePointerValue, StackAddress};
use self::state::{FrameState, START};
use crate::Arch;
use crate::maps::ProcessCode;

const MOST_INSTRUCTIONS: usize = 200_000;
const MOST_RUNS: usize = 200_000;
const WINDOW: usize = 4096;
const WITNESS: usize = 16;

/// How to leave a function from one of its instructions: where the return address is, and what the
/// caller's frame pointer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReturnPlan {
    pub(crate) return_slot: StackAddress,
    pub(crate) fp: FramePointerValue,
    /// It realigned the stack in a way that hides the caller's stack pointer. The slot holds a copy.
    pub(crate) loses_sp: bool,
    /// It left by a jump through the global offset table. Lazy binding may have pushed two words by then.
    pub(crate) through_stub: bool,
    /// It passed a call, which might never return.
    pub(crate) past_call: bool,
}

impl ReturnPlan {
    fn needs_fp(&self) -> bool {
        matches!(self.return_slot, StackAddress::Fp(_))
            || matches!(
                self.fp,
                FramePointerValue::Is(StackAddress::Fp(_))
                    | FramePointerValue::SavedAt(StackAddress::Fp(_))
            )
    }
}

/// Why there is no plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoReturnPlan {
    /// No return was reached, or the code cannot be read.
    Endless,
    /// It returns with a stack pointer that was kept in some other register.
    Lost,
}

/// Consecutive instructions that share a plan. A shader is thousands of them, and is decoded only once.
struct InstructionRun {
    end: u64,
    plan: Result<ReturnPlan, NoReturnPlan>,
    /// Its first bytes, which tell when a JIT has reused the memory.
    witness: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct ReturnPlanCache {
    runs: BTreeMap<u64, InstructionRun>,
    frame_sizes: BTreeMap<u64, Option<i64>>,
}

impl ReturnPlanCache {
    pub(crate) fn find(
        &mut self,
        text: ProcessCode<'_>,
        arch: Arch,
        pc: u64,
    ) -> Result<ReturnPlan, NoReturnPlan> {
        if let Some(plan) = self.known(text, pc) {
            return plan;
        }
        if self.runs.len() > MOST_RUNS {
            self.runs.clear();
        }
        let mut search = ReturnSearch::new(text, arch, None);
        let plan = search.run(self, pc);
        let plan = plan.ok_or(if search.lost_track {
            NoReturnPlan::Lost
        } else {
            NoReturnPlan::Endless
        });
        let runs = match plan {
            Ok(plan) => search
                .path
                .into_iter()
                .filter(|run| run.keeps_fp || !plan.needs_fp())
                .collect(),
            // What was unknown here may be known further on.
            Err(NoReturnPlan::Lost) => Vec::from_iter(search.first),
            Err(NoReturnPlan::Endless) => search.visited,
        };
        for SameFrameStretch { range, witness, .. } in runs {
            self.forget(range.clone());
            self.runs.insert(
                range.start,
                InstructionRun {
                    end: range.end,
                    plan,
                    witness,
                },
            );
        }
        plan
    }

    /// How far above the stack pointer the frame pointer is when the function at `start` reaches `pc`.
    pub(crate) fn fp_above_sp(
        &mut self,
        text: ProcessCode<'_>,
        arch: Arch,
        start: u64,
        pc: u64,
    ) -> Option<i64> {
        if self.frame_sizes.len() > MOST_RUNS {
            self.frame_sizes.clear();
        }
        *self.frame_sizes.entry(pc).or_insert_with(|| {
            match ReturnSearch::new(text, arch, Some(pc)).run(&Self::default(), start)? {
                ReturnPlan {
                    return_slot: StackAddress::Sp(sp),
                    fp: FramePointerValue::Is(StackAddress::Sp(fp)),
                    ..
                } => fp.checked_sub(sp),
                _ => None,
            }
        })
    }

    pub(crate) fn forget(&mut self, range: Range<u64>) {
        self.frame_sizes
            .extract_if(range.clone(), |_, _| true)
            .for_each(drop);
        while let Some((&start, _)) = self
            .runs
            .range(..range.end)
            .next_back()
            .filter(|(_, run)| run.end > range.start)
        {
            self.runs.remove(&start);
        }
    }

    fn known(&self, text: ProcessCode<'_>, pc: u64) -> Option<Result<ReturnPlan, NoReturnPlan>> {
        let (&start, run) = self
            .runs
            .range(..=pc)
            .next_back()
            .filter(|(_, run)| pc < run.end)?;
        let is_file = text
            .maps
            .at(start)
            .is_some_and(|region| region.image().is_some());
        // Nothing can be read once the process has exited, and its last samples still need the plan.
        (is_file
            || run
                .witness
                .starts_with(&text.read(start, run.witness.len())))
        .then_some(run.plan)
    }

    fn next_start(&self, after: u64) -> u64 {
        self.runs
            .range(after.saturating_add(1)..)
            .next()
            .map_or(u64::MAX, |(start, _)| *start)
    }
}

/// Instructions that were passed with the stack pointer where it started.
#[derive(Clone)]
struct SameFrameStretch {
    range: Range<u64>,
    keeps_fp: bool,
    witness: Vec<u8>,
}

struct ReturnSearch<'a> {
    text: ProcessCode<'a>,
    arch: Arch,
    /// Where to stop, if not at a return.
    goal: Option<u64>,
    window: (u64, Vec<u8>),
    budget: usize,
    /// On the way from the start to where the search is now.
    path: Vec<SameFrameStretch>,
    /// On ways that led nowhere.
    visited: Vec<SameFrameStretch>,
    /// The starting instruction alone.
    first: Option<SameFrameStretch>,
    lost_track: bool,
}

/// How a straight run of instructions ends.
enum RunEnding {
    Returns(ReturnPlan),
    Jumps(u64),
    Branches {
        taken: u64,
        next: u64,
    },
    /// It returns, but we cannot tell from where.
    Lost,
    Nowhere,
}

impl<'a> ReturnSearch<'a> {
    fn new(text: ProcessCode<'a>, arch: Arch, goal: Option<u64>) -> Self {
        Self {
            text,
            arch,
            goal,
            window: (0, Vec::new()),
            budget: MOST_INSTRUCTIONS,
            path: Vec::new(),
            visited: Vec::new(),
            first: None,
            lost_track: false,
        }
    }

    fn run(&mut self, plans: &ReturnPlanCache, pc: u64) -> Option<ReturnPlan> {
        let mut pending = vec![(pc, START, 0)];
        let mut seen = FxHashSet::default();
        while let Some((at, mut state, depth)) = pending.pop() {
            self.visited.extend(self.path.drain(depth..));
            if !seen.insert(at) {
                continue;
            }
            match self.block(plans, at, &mut state) {
                RunEnding::Returns(plan) => return Some(plan),
                RunEnding::Jumps(target) => pending.push((target, state, self.path.len())),
                // The later address first, as it is likely nearer to the end.
                RunEnding::Branches { taken, next } => {
                    pending.extend(
                        [taken.min(next), taken.max(next)]
                            .map(|target| (target, state, self.path.len())),
                    );
                }
                RunEnding::Lost => self.lost_track = true,
                RunEnding::Nowhere => {}
            }
        }
        self.visited.append(&mut self.path);
        None
    }

    fn block(&mut self, plans: &ReturnPlanCache, mut at: u64, state: &mut FrameState) -> RunEnding {
        let mut look_at = at;
        let mut follows_call = false;
        let mut extends_stretch = false;
        loop {
            if self.goal == Some(at) {
                return state.leave(false, self.arch);
            }
            let is_level = state.sp == START.sp && state.pushed.is_none();
            if at >= look_at {
                let known = plans.known(self.text, at).and_then(Result::ok);
                if let Some(plan) =
                    known.filter(|plan| is_level && (state.fp == START.fp || !plan.needs_fp()))
                {
                    return RunEnding::Returns(ReturnPlan {
                        past_call: plan.past_call || state.past_call,
                        ..plan
                    });
                }
                look_at = plans.next_start(at);
            }
            let Some(instruction) = self.instruction(at) else {
                return RunEnding::Nowhere;
            };
            if follows_call && starts_function(&instruction) {
                return RunEnding::Nowhere;
            }
            if is_level {
                self.note(&instruction, state.fp == START.fp, extends_stretch);
            }
            extends_stretch = is_level;
            at = instruction.next_ip();
            follows_call &= instruction.mnemonic() == Mnemonic::Nop;
            match instruction.flow_control() {
                FlowControl::Return | FlowControl::IndirectBranch if self.goal.is_some() => {
                    return RunEnding::Nowhere;
                }
                FlowControl::Return => return state.leave(false, self.arch),
                FlowControl::IndirectBranch if is_slot_of_table(&instruction) => {
                    return state.leave(true, self.arch);
                }
                FlowControl::UnconditionalBranch => {
                    return RunEnding::Jumps(instruction.near_branch_target());
                }
                FlowControl::ConditionalBranch => {
                    return RunEnding::Branches {
                        taken: instruction.near_branch_target(),
                        next: at,
                    };
                }
                // 32-bit code learns its own address by calling the next instruction.
                FlowControl::Call if instruction.near_branch_target() == at => {
                    state.move_sp(instruction.stack_pointer_increment().into())
                }
                FlowControl::Call | FlowControl::IndirectCall
                    if instruction.mnemonic() == Mnemonic::Call =>
                {
                    (follows_call, state.past_call) = (true, true);
                }
                FlowControl::Next | FlowControl::Call => {
                    state.execute(&instruction, self.arch.word() as i64)
                }
                FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int => {}
                _ => return RunEnding::Nowhere,
            }
        }
    }

    fn note(&mut self, instruction: &Instruction, keeps_fp: bool, extends: bool) {
        match self.path.last_mut() {
            Some(last) if extends && last.keeps_fp == keeps_fp => {
                last.range.end = instruction.next_ip()
            }
            _ => {
                let code = &self.window.1[(instruction.ip() - self.window.0) as usize..];
                let witness = code[..code.len().min(WITNESS)].to_vec();
                let stretch = SameFrameStretch {
                    range: instruction.ip()..instruction.next_ip(),
                    keeps_fp,
                    witness,
                };
                self.first.get_or_insert_with(|| stretch.clone());
                self.path.push(stretch);
            }
        }
    }

    fn instruction(&mut self, at: u64) -> Option<Instruction> {
        self.budget = self.budget.checked_sub(1)?;
        let bits = self.arch.word() as u32 * 8;
        let decode = |(start, bytes): &(u64, Vec<u8>)| {
            let code = bytes.get(usize::try_from(at.checked_sub(*start)?).ok()?..)?;
            // Zeros decode as an addition, but are padding or a module whose code was removed.
            let is_code = !code.starts_with(&[0, 0]);
            let instruction = Decoder::with_ip(bits, code, at, DecoderOptions::NONE).decode();
            (is_code && !instruction.is_invalid() && instruction.next_ip() > at)
                .then_some(instruction)
        };
        decode(&self.window).or_else(|| {
            self.window = (at, self.text.read(at, WINDOW));
            decode(&self.window)
        })
    }
}

/// After a call that never returns comes the next function.
fn starts_function(instruction: &Instruction) -> bool {
    matches!(
        instruction.mnemonic(),
        Mnemonic::Endbr64 | Mnemonic::Endbr32
    ) || (instruction.mnemonic() == Mnemonic::Push && instruction.op0_register() == Register::RBP)
}

/// One fixed slot, unlike the indexed table of a `switch`.
fn is_slot_of_table(jump: &Instruction) -> bool {
    jump.op0_kind() == OpKind::Memory
        && jump.memory_index() == Register::None
        && matches!(
            jump.memory_base(),
            Register::RIP | Register::EBX | Register::None
        )
}

impl FrameState {
    fn leave(&self, through_stub: bool, arch: Arch) -> RunEnding {
        let record = (self.fp == FramePointerValue::SavedAt(StackAddress::Fp(0)))
            .then_some(StackAddress::Fp(arch.word() as i64));
        let plan = |return_slot| ReturnPlan {
            return_slot,
            fp: self.fp,
            loses_sp: self.sp.is_none(),
            through_stub,
            past_call: self.past_call,
        };
        self.sp
            .or(record)
            .map(plan)
            .map_or(RunEnding::Lost, RunEnding::Returns)
    }
}
