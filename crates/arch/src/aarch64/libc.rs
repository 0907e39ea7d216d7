//! glibc and musl on this CPU.

use crate::{Libc, WORD};

impl Libc {
    /// From `tcbhead_t` and `dtv_t`.
    pub const GLIBC: Self = Self { name: "glibc", dtv: 0, dtv_entry_size: 16 };
    /// The last word of `struct pthread`, in `src/internal/pthread_impl.h`, which ends at the thread pointer.
    pub const MUSL: Self = Self { name: "musl", dtv: WORD.wrapping_neg(), dtv_entry_size: 8 };
}
