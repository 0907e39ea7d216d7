//! Our own memory.

#![allow(unsafe_code)]

#[cfg(target_env = "musl")]
unsafe extern "C" {
    /// mimalloc's. It does the calling thread's pages, and those of no thread.
    safe fn mi_collect(force: bool);
}

/// Gives memory that we have freed back to the kernel. The allocator otherwise keeps most of it.
pub fn trim_own_memory() {
    #[cfg(target_env = "musl")]
    mi_collect(true);
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that has been freed, under malloc's own locks.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
