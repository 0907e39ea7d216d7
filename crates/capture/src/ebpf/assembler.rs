//! A small eBPF assembler with labels, so that building stackbraid needs no BPF compiler.

use std::os::fd::{AsRawFd, BorrowedFd};

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Instruction {
    opcode: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

/// R0 holds results, R1 to R5 arguments; R6 to R9 survive calls; R10 is the frame pointer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reg {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
    R9,
    R10,
}

#[derive(Debug, Clone, Copy)]
pub enum Operand {
    Register(Reg),
    Immediate(i32),
}

impl From<Reg> for Operand {
    fn from(register: Reg) -> Self {
        Self::Register(register)
    }
}

macro_rules! immediates {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Operand {
            fn from(value: $integer) -> Self {
                Self::Immediate(value.try_into().expect("an immediate has 32 bits"))
            }
        }
    )*};
}
immediates!(i64, u64, usize);

impl From<i32> for Operand {
    fn from(value: i32) -> Self {
        Self::Immediate(value)
    }
}

/// Comparisons are of unsigned 64-bit numbers.
#[derive(Debug, Clone, Copy)]
pub enum Is {
    Equal = 0x10,
    Above = 0x20,
    AtLeast = 0x30,
    SharingBitsWith = 0x40,
    Not = 0x50,
    Below = 0xa0,
    AtMost = 0xb0,
}

/// The kernel's helper functions, by their numbers.
#[derive(Debug, Clone, Copy)]
pub enum Helper {
    MapLookup = 1,
    MapUpdate = 2,
    Time = 5,
    Cpu = 8,
    TailCall = 12,
    CurrentIds = 14,
    Stack = 67,
    ReadUser = 112,
    ReadKernel = 113,
    RingOutput = 130,
    RingReserve = 131,
    RingSubmit = 132,
    RingDiscard = 133,
    CurrentTask = 158,
    UserRegisters = 175,
}

#[derive(Debug, Clone, Copy)]
pub struct Label(usize);

/// A finished program.
pub struct Program {
    pub instructions: Vec<Instruction>,
    /// Where each function begins, the main one first.
    pub functions: Vec<u32>,
}

#[derive(Default)]
pub struct Assembler {
    instructions: Vec<Instruction>,
    labels: Vec<Option<usize>>,
    uses: Vec<(usize, Label)>,
    functions: Vec<u32>,
}

const LOAD_WIDE: u8 = 0x18;
const ALU: u8 = 0x07;
const JUMP: u8 = 0x05;
const FROM_REGISTER: u8 = 0x08;
const CALL: u8 = JUMP | 0x80;
/// In a wide load and in a call, these stand where the source register would, and say what the number means.
const A_MAP: Reg = Reg::R1;
const A_FUNCTION: Reg = Reg::R1;

macro_rules! arithmetic {
    ($($name:ident = $code:expr),*) => {$(
        pub fn $name(&mut self, to: Reg, operand: impl Into<Operand>) {
            self.with_operand(ALU | $code, to, operand.into());
        }
    )*};
}

impl Assembler {
    fn emit(&mut self, opcode: u8, to: Reg, from: Reg, offset: i16, immediate: i32) {
        let registers = (from as u8) << 4 | to as u8;
        self.instructions.push(Instruction { opcode, registers, offset, immediate });
    }

    fn with_operand(&mut self, opcode: u8, to: Reg, operand: Operand) {
        match operand {
            Operand::Register(from) => self.emit(opcode | FROM_REGISTER, to, from, 0, 0),
            Operand::Immediate(value) => self.emit(opcode, to, Reg::R0, 0, value),
        }
    }

    arithmetic!(add = 0x00, sub = 0x10, mul = 0x20, div = 0x30, or = 0x40, and = 0x50);
    arithmetic!(shift_right = 0x70, mov = 0xb0);

    /// `to = base + offset`
    pub fn address(&mut self, to: Reg, base: Reg, offset: impl Into<Operand>) {
        self.mov(to, base);
        self.add(to, offset);
    }

    pub fn load(&mut self, to: Reg, base: Reg, offset: impl TryInto<i16>) {
        self.emit(0x79, to, base, short(offset), 0);
    }

    pub fn store(&mut self, base: Reg, offset: impl TryInto<i16>, value: impl Into<Operand>) {
        match value.into() {
            Operand::Register(from) => self.emit(0x7b, base, from, short(offset), 0),
            Operand::Immediate(value) => self.emit(0x7a, base, Reg::R0, short(offset), value),
        }
    }

    pub fn atomic_add(&mut self, base: Reg, value: Reg) {
        self.emit(0xdb, base, value, 0, 0);
    }

    fn wide(&mut self, to: Reg, meaning: Reg, value: u64) {
        self.emit(LOAD_WIDE, to, meaning, 0, value as i32);
        self.emit(0, Reg::R0, Reg::R0, 0, (value >> 32) as i32);
    }

    pub fn constant(&mut self, to: Reg, value: u64) {
        self.wide(to, Reg::R0, value);
    }

    pub fn map(&mut self, to: Reg, map: BorrowedFd<'_>) {
        self.wide(to, A_MAP, map.as_raw_fd() as u64);
    }

    pub fn call_function(&mut self, function: Label) {
        self.uses.push((self.instructions.len(), function));
        self.emit(CALL, Reg::R0, A_FUNCTION, 0, 0);
    }

    pub fn call(&mut self, helper: Helper) {
        self.emit(CALL, Reg::R0, Reg::R0, 0, helper as i32);
    }

    pub fn exit_with(&mut self, result: i32) {
        self.mov(Reg::R0, result);
        self.emit(JUMP | 0x90, Reg::R0, Reg::R0, 0, 0);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    pub fn here(&mut self, label: Label) {
        self.labels[label.0] = Some(self.instructions.len());
    }

    pub fn function(&mut self, label: Label) {
        self.here(label);
        self.functions.push(self.instructions.len() as u32);
    }

    pub fn jump(&mut self, to: Label) {
        self.uses.push((self.instructions.len(), to));
        self.emit(JUMP, Reg::R0, Reg::R0, 0, 0);
    }

    pub fn jump_if(&mut self, left: Reg, is: Is, right: impl Into<Operand>, to: Label) {
        self.uses.push((self.instructions.len(), to));
        self.with_operand(JUMP | is as u8, left, right.into());
    }

    /// `value = min(value, limit)`
    pub fn at_most(&mut self, value: Reg, limit: impl Into<Operand> + Copy) {
        let within = self.label();
        self.jump_if(value, Is::AtMost, limit, within);
        self.mov(value, limit);
        self.here(within);
    }

    pub fn finish(mut self) -> Program {
        for (at, label) in self.uses {
            let distance =
                self.labels[label.0].expect("every label is placed") as i32 - at as i32 - 1;
            match &mut self.instructions[at] {
                instruction if instruction.opcode == CALL => instruction.immediate = distance,
                instruction => instruction.offset = short(distance),
            }
        }
        Program { instructions: self.instructions, functions: self.functions }
    }
}

fn short(offset: impl TryInto<i16>) -> i16 {
    offset.try_into().ok().expect("an offset has 16 bits")
}
