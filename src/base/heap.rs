//! The C library's heap.

#![allow(unsafe_code)]

/// Gives its free pages back to the system. glibc keeps them in an arena for each thread, so a
/// process whose threads come and go grows although it holds no more.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena as `malloc` does.
    unsafe {
        libc::malloc_trim(0);
    }
}
