//! One row of an unwind table, in one form for DWARF and for Windows.

/// How to find the canonical frame address: the stack pointer's value before the call.
#[derive(Clone, Debug)]
pub enum Cfa {
    Register { register: u16, offset: i64 },
    Expression(Box<[u8]>),
}

/// How to recover one of the caller's registers. Offsets count from the canonical frame address.
#[derive(Clone, Debug)]
pub enum Recovery {
    Undefined,
    SavedAt(i64),
    Is(i64),
    InRegister(u16),
    SavedAtExpression(Box<[u8]>),
    IsExpression(Box<[u8]>),
}

/// What the tables say about one instruction. Registers have their DWARF numbers; those not listed are unchanged.
#[derive(Clone, Debug)]
pub struct UnwindRow {
    pub cfa: Cfa,
    pub registers: Vec<(u16, Recovery)>,
    pub return_register: u16,
    /// The caller was interrupted, not waiting in a call.
    pub is_signal_frame: bool,
}
