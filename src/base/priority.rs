//! FFI: work that gives way to all other.
#![allow(unsafe_code)]

/// Lowers this thread's share of a busy processor to about a tenth. Threads that it starts inherit
/// that, and Linux leaves the process's others as they are.
pub fn lower() {
    // SAFETY: it takes no pointer. If it fails, the priority stays.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 10) };
}
