//! What Ruby does on aarch64 in particular: `setjmp` buffers, coroutines and JIT frames.

use stackbraid_arch::Register;
use stackbraid_snapshot::{Address, Fields, Memory, Registers, WORD};
use stackbraid_unwind::{Anchor, Code, Cursor, GeneratedCode, Walker};

use super::jit::Jit;
use super::tag::TagLayout;

pub const TAG_LAYOUTS: &[TagLayout] = &[
    // `__builtin_setjmp`
    TagLayout { fp: 16, pc: 24, sp: 32, is_mangled: false, previous: 56 },
    // glibc's `_setjmp`, which a Ruby uses if clang has built it.
    TagLayout { fp: 96, pc: 104, sp: 120, is_mangled: true, previous: 328 },
    // musl's
    TagLayout { fp: 96, pc: 104, sp: 120, is_mangled: false, previous: 328 },
];

/// The secret that glibc's `setjmp` mangles pointers with. Here the loader has it.
pub fn pointer_guard(code: &Code, _thread_pointer: Address) -> Option<u64> {
    code.memory().word(code.objects().find_map(|object| object.export("__pointer_chk_guard"))?)
}

/// The registers of a coroutine that is switched out, as if it had just come back
/// (coroutine/arm64/Context.S).
pub fn coroutine_registers(code: &Code, saved_sp: Address) -> Option<Registers> {
    const X19: u64 = 0x40;
    const LR: u64 = 0x98;
    const END: u64 = 0xa0;
    let saved = code.memory().bytes(saved_sp, END + WORD)?;
    // Before Ruby 3.3, the return address is saved a second time.
    let size = if saved.word_at(END) == saved.word_at(LR) { END + 2 * WORD } else { END };
    // Inside the call, so that its line and function are the caller's.
    let mut registers = Registers::at(code.unsigned(saved.pointer_at(LR)?) - 1, saved_sp + size);
    for (number, offset) in (Register::X19.0..).zip((X19..LR).step_by(WORD as usize)) {
        registers.set(Register(number), saved.word_at(offset));
    }
    Some(registers)
}

/// The control frame that JIT code is running. The VM's idea of it lags during a call or return.
pub fn jit_control_frame(registers: &Registers) -> Option<Address> {
    registers.get(Register::X19).map(Address)
}

/// Only Ruby 3.1's YJIT makes a frame current before it has filled it, and that has no code for this CPU.
pub fn is_filling_frame(_: &dyn Memory, _pc: Address) -> Option<bool> {
    Some(false)
}

/// `ldr x21, [sp], #16; ldr x20, [sp], #16; ldr x19, [sp], #16`
pub const YJIT_EXIT: &[u8] =
    &[0xf5, 0x07, 0x41, 0xf8, 0xf4, 0x07, 0x41, 0xf8, 0xf3, 0x07, 0x41, 0xf8];
/// `mov x29, sp; stp x21, x19, [sp, #-16]!`
pub const ZJIT_ENTRY: &[u8] = &[0xfd, 0x03, 0x00, 0x91, 0xf5, 0x4f, 0xbf, 0xa9];

/// `stp x29, x30, [sp, #-16]!`
const PUSH_RECORD: u32 = 0xa9bf_7bfd;
/// `ldp x29, x30, [sp], #16`
const POP_RECORD: u32 = 0xa8c1_7bfd;
const RETURN: u32 = 0xd65f_03c0;

/// Both JITs begin each frame with a frame record, and point the frame pointer at it. YJIT has one
/// frame for each entry from the VM. ZJIT has one for its entry and one for each Ruby frame.
impl GeneratedCode for Jit<'_> {
    fn caller(&self, walker: &Walker<'_>, cursor: &Cursor) -> Option<Cursor> {
        let (sp, fp) = (cursor.registers.sp(), cursor.registers.get(Register::FP));
        let around = if cursor.is_calling { None } else { instructions_around(walker, cursor) };
        let by_record = |record: Address| {
            let pc = walker.return_address_at(record + WORD)?;
            Some(Cursor::caller(pc, record + 2 * WORD, walker.stack.word(record)))
        };
        let caller = match around {
            Some([_, PUSH_RECORD | RETURN] | [POP_RECORD, _]) => {
                Cursor::caller(Address(cursor.registers.get(Register::LR)?), sp, fp)
            }
            Some([PUSH_RECORD, _]) => by_record(sp)?,
            _ => by_record(Address(fp?))?,
        };
        // A frame that has no record yet has the stack pointer of its caller.
        let anchor = walker.anchor_above(caller.registers.sp() - 1)?;
        (caller.registers.sp() >= sp && self.believes(walker, &caller, anchor)).then_some(caller)
    }
}

/// The instruction before the program counter, and the one at it.
fn instructions_around(walker: &Walker<'_>, cursor: &Cursor) -> Option<[u32; 2]> {
    let at = |address| walker.code.memory().bytes(address, 4)?.u32_at(0);
    let pc = cursor.registers.pc();
    Some([at(pc - 4).unwrap_or(0), at(pc)?])
}

impl Jit<'_> {
    fn believes(&self, walker: &Walker<'_>, caller: &Cursor, anchor: &Anchor) -> bool {
        let pc = caller.registers.pc();
        if walker.code.object_at(pc).is_some() {
            return self.is_entry_from_vm(walker, caller, anchor);
        }
        // Until ZJIT is known to run, only a chain that leads back into the VM is believed.
        let is_chain = self.is_zjit.get()
            || self.may_be_zjit
                && walker.code.callee(pc).is_some()
                && self.caller(walker, caller).is_some();
        self.is_zjit.set(is_chain);
        is_chain
    }
}
