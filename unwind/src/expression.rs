//! DWARF expressions in unwind tables: PLT stubs, realigned stacks and signal frames use them.

use gimli::{Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Value};

use crate::{Registers, StackSample, StopReason};

/// An expression can jump backwards, so a damaged one could run for ever.
const MOST_OPERATIONS: u32 = 256;

pub(crate) fn evaluate(
    code: &[u8],
    cfa: Option<u64>,
    registers: &Registers,
    sample: &StackSample<'_>,
) -> Result<u64, StopReason> {
    let word = registers.arch().word() as u8;
    let encoding = Encoding {
        address_size: word,
        format: Format::Dwarf32,
        version: 4,
    };
    let mut evaluation = Expression(EndianSlice::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MOST_OPERATIONS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| StopReason::DamagedTables)? {
            EvaluationResult::Complete => {
                let value = evaluation
                    .value_result()
                    .and_then(|value| value.to_u64(u64::MAX >> (64 - 8 * word)).ok());
                return value.ok_or(StopReason::DamagedTables);
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.need(register.0)?))
            }
            EvaluationResult::RequiresMemory {
                address,
                size: size @ 1..=8,
                ..
            } => evaluation.resume_with_memory(Value::Generic(
                sample.word(address)? & u64::MAX >> (64 - 8 * size),
            )),
            _ => return Err(StopReason::DamagedTables),
        };
    }
}
