//! Our own memory.

#![allow(unsafe_code)]

/// Gives memory that we have freed back to the kernel. glibc's malloc otherwise keeps most of it.
pub fn trim_own_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that has been freed, under malloc's own locks.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
