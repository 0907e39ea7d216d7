//! What Ruby does in its own way on each CPU: `setjmp` buffers, coroutines and JIT frames.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod jit;
mod tag;

use stackbraid_snapshot::{Address, Memory};

pub use self::cpu::{
    TAG_LAYOUTS, coroutine_registers, is_filling_frame, jit_control_frame, pointer_guard,
};
use self::cpu::{YJIT_EXIT, ZJIT_ENTRY};
pub use self::jit::Jit;
pub use self::tag::TagLayout;

/// Whether a frame's `jit_return` leads back to the interpreter.
pub fn is_jit_exit(memory: &dyn Memory, jit_return: Address) -> bool {
    memory.bytes(jit_return, YJIT_EXIT.len() as u64).is_some_and(|code| code == YJIT_EXIT)
}

/// The JIT whose first stubs lie at the start of a range of code.
pub fn jit_that_made(memory: &dyn Memory, start: Address) -> Option<&'static str> {
    let code = memory.up_to(start, 16 << 10);
    let has = |pattern: &[u8]| code.windows(pattern.len()).any(|window| window == pattern);
    [(ZJIT_ENTRY, "ZJIT"), (YJIT_EXIT, "YJIT")]
        .into_iter()
        .find(|(pattern, _)| has(pattern))
        .map(|(_, name)| name)
}
