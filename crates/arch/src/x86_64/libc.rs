//! glibc and musl on this CPU.

use crate::Libc;

impl Libc {
    /// From `tcbhead_t` and `dtv_t`.
    pub const GLIBC: Self = Self { name: "glibc", dtv: 8, dtv_entry_size: 16 };
    /// From `struct pthread`, in `src/internal/pthread_impl.h`.
    pub const MUSL: Self = Self { name: "musl", dtv: 8, dtv_entry_size: 8 };
}
