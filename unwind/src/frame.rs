//! One entry of a call stack.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackFrame {
    /// [`Mapping::module`], or `None` if nothing is known to be mapped there.
    pub module: Option<u32>,
    /// The module's own address, or the process's for code without a file. For a caller it lies within the call.
    pub address: u64,
    pub pc: u64,
}
