//! What the kernel keeps in a place of its own on x86-64.

use stackbraid_arch::kernel::PT_REGS_SIZE;

/// Where the program's argument holds the period of the event that fired.
pub const CONTEXT_PERIOD: u64 = PT_REGS_SIZE;
/// The path from `task_struct` to the thread pointer.
pub const TASK_THREAD_POINTER: &[&str] = &["thread", "fsbase"];
/// Where the program's argument holds the address that a watchpoint watches, or that faulted.
pub const CONTEXT_ADDRESS: u64 = CONTEXT_PERIOD + 8;
/// The size of a transparent huge page.
pub const HUGE_PAGE_SIZE: u64 = 2 << 20;
