//! What Ruby does on x86-64 in particular: `setjmp` buffers, coroutines and JIT frames.

use stackbraid_arch::Register;
use stackbraid_arch::glibc::TCB_POINTER_GUARD;
use stackbraid_snapshot::{Address, Memory, Registers, WORD};
use stackbraid_unwind::{Anchor, Code, Cursor, GeneratedCode, Walker};

use super::jit::Jit;
use super::tag::TagLayout;

pub const TAG_LAYOUTS: &[TagLayout] = &[
    // `__builtin_setjmp`
    TagLayout { fp: 16, pc: 24, sp: 32, is_mangled: false, previous: 56 },
    // The same, with GCC's slot for a shadow stack.
    TagLayout { fp: 16, pc: 24, sp: 40, is_mangled: false, previous: 56 },
    // glibc's `_setjmp`
    TagLayout { fp: 24, pc: 72, sp: 64, is_mangled: true, previous: 216 },
    // musl's
    TagLayout { fp: 24, pc: 72, sp: 64, is_mangled: false, previous: 216 },
];

/// The secret that glibc's `setjmp` mangles pointers with.
pub fn pointer_guard(code: &Code, thread_pointer: Address) -> Option<u64> {
    code.memory().word(thread_pointer + TCB_POINTER_GUARD)
}

/// The registers of a coroutine that is switched out, as if it had just come back.
pub fn coroutine_registers(code: &Code, saved_sp: Address) -> Option<Registers> {
    const SAVED: [Register; 7] = [
        Register::R15,
        Register::R14,
        Register::R13,
        Register::R12,
        Register::RBX,
        Register::RBP,
        Register::RIP,
    ];
    let mut registers = Registers::at(Address::NULL, saved_sp + SAVED.len() as u64 * WORD);
    for (register, index) in SAVED.into_iter().zip(0..) {
        registers.set(register, Some(code.memory().word(saved_sp + index * WORD)?));
    }
    // Inside the call, so that its line and function are the caller's.
    registers.set(Register::RIP, Some((registers.pc() - 1).0));
    Some(registers)
}

/// The control frame that JIT code is running. The VM's idea of it lags during a call or return.
pub fn jit_control_frame(registers: &Registers) -> Option<Address> {
    registers.get(Register::R13).map(Address)
}

/// Whether Ruby 3.1's YJIT has made a new frame current, and not yet stored its iseq. `None` if
/// the code is gone.
pub fn is_filling_frame(memory: &dyn Memory, pc: Address) -> Option<bool> {
    /// `sub r13, 0x40; mov [r12+0x10], r13`
    const PUBLISH: &[u8] = &[0x49, 0x83, 0xed, 0x40, 0x4d, 0x89, 0x6c, 0x24, 0x10];
    /// `mov [r13+0x10], rax`
    const STORE_ISEQ: &[u8] = &[0x49, 0x89, 0x45, 0x10];
    const REACH: u64 = 96;
    let before = memory
        .bytes(pc - REACH, REACH)
        .or_else(|| memory.bytes(pc.page(), pc.above(pc.page()).max(1)))?;
    let last = |pattern: &[u8]| before.windows(pattern.len()).rposition(|window| window == pattern);
    Some(last(PUBLISH) > last(STORE_ISEQ))
}

/// `pop rbx; pop r12; pop r13`
pub const YJIT_EXIT: &[u8] = &[0x5b, 0x41, 0x5c, 0x41, 0x5d];
/// `push rbp; mov rbp, rsp; push r13; push rbx; push r12`
pub const ZJIT_ENTRY: &[u8] = &[0x55, 0x48, 0x89, 0xe5, 0x41, 0x55, 0x53, 0x41, 0x54];

/// YJIT's frame is at its largest in a branch stub, under `--yjit-perf`.
const YJIT_FRAME_WORDS: u64 = 14;

/// YJIT has one machine frame for each entry from the VM, of a size that depends on what it is
/// doing. ZJIT has a frame pointer, and one frame for its entry and one for each Ruby frame.
impl GeneratedCode for Jit<'_> {
    fn caller(&self, walker: &Walker<'_>, cursor: &Cursor) -> Option<Cursor> {
        let anchor = walker.anchor_above(cursor.registers.sp())?;
        if self.may_be_zjit
            && let Some(caller) = self.zjit_caller(walker, cursor, anchor)
        {
            return Some(caller);
        }
        self.yjit_caller(walker, cursor, anchor)
    }
}

impl Jit<'_> {
    fn yjit_caller(&self, walker: &Walker<'_>, cursor: &Cursor, anchor: &Anchor) -> Option<Cursor> {
        let (sp, fp) = (cursor.registers.sp(), cursor.registers.get(Register::RBP));
        (0..YJIT_FRAME_WORDS).map(|index| sp + index * WORD).find_map(|slot| {
            // `--yjit-perf` begins with `push rbp; mov rbp, rsp; push rbp`. Otherwise rbp is untouched.
            let own = Some((slot - WORD).0);
            let saved_fp =
                fp == own || slot >= sp + 2 * WORD && walker.stack.word(slot - 2 * WORD) == own;
            let fp = if saved_fp { walker.stack.word(slot - WORD) } else { fp };
            let caller = Cursor::caller(walker.stack.pointer(slot)?, slot + WORD, fp);
            self.is_entry_from_vm(walker, &caller, anchor).then_some(caller)
        })
    }

    fn zjit_caller(&self, walker: &Walker<'_>, cursor: &Cursor, anchor: &Anchor) -> Option<Cursor> {
        let (sp, fp) = (cursor.registers.sp(), cursor.registers.get(Register::RBP));
        let next = if cursor.is_calling {
            None
        } else {
            walker.code.memory().bytes(cursor.registers.pc(), 6)
        };
        let (slot, fp) = match next.as_deref() {
            // `push rbp`, `ret`, or `mov eax, …; ret`
            Some([0x55 | 0xc3, ..] | [0xb8, _, _, _, _, 0xc3]) => (sp, fp),
            // `mov rbp, rsp`
            Some([0x48, 0x89, 0xe5, ..]) => (sp + WORD, fp),
            _ => (Address(fp?) + WORD, walker.stack.word(Address(fp?))),
        };
        if !(sp..anchor.sp).contains(&slot) {
            return None;
        }
        let pc = walker.stack.pointer(slot)?;
        let caller = Cursor::caller(pc, slot + WORD, fp);
        if walker.code.object_at(pc).is_some() {
            return self.is_entry_from_vm(walker, &caller, anchor).then_some(caller);
        }
        // Until ZJIT is known to run, only a chain that leads back into the VM is believed.
        let is_chain = self.is_zjit.get()
            || walker.code.callee(pc).is_some()
                && self.zjit_caller(walker, &caller, anchor).is_some();
        self.is_zjit.set(is_chain);
        is_chain.then_some(caller)
    }
}
