//! Reads another process's memory without stopping it.

const PAGE: usize = 4096;
/// As much as the kernel copies for a sample.
const STACK_PAGES: usize = 16;

/// The memory from `sp` up to the first page that is not readable, and whether there is more.
pub(super) fn read_stack(tid: u32, sp: u64) -> (Vec<u8>, bool) {
    let wanted = STACK_PAGES * PAGE - sp as usize % PAGE;
    let stack = read_memory(tid, sp, wanted);
    let is_cut = stack.len() == wanted;
    (stack, is_cut)
}

/// As much of `wanted` bytes as is mapped and may be read.
pub(super) fn read_memory(tid: u32, address: u64, wanted: usize) -> Vec<u8> {
    let mut bytes = Vec::<u8>::with_capacity(wanted);
    let span = |iov_base| libc::iovec {
        iov_base,
        iov_len: wanted,
    };
    let (ours, theirs) = (span(bytes.as_mut_ptr().cast()), span(address as *mut _));
    // SAFETY: the kernel writes at most `wanted` bytes, to the vector's spare capacity.
    let read = unsafe { libc::process_vm_readv(tid as i32, &ours, 1, &theirs, 1, 0) };
    let read = usize::try_from(read).unwrap_or(0);
    // SAFETY: the kernel has filled that many bytes.
    unsafe { bytes.set_len(read) };
    bytes
}
