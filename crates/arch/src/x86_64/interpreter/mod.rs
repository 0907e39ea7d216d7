//! Interprets a function of the target over the target's memory. Its writes go to a private
//! overlay, so the target is untouched, and none of its code runs natively.

mod flags;
mod integer;
mod operands;
pub mod replay;
#[cfg(test)]
mod tests;
mod vector;

use crate::{Address, Memory, PAGE_SIZE, WORD};
use iced_x86::{Instruction, Mnemonic, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use self::flags::Flags;

/// Addresses from here up are not canonical, so no target has memory there.
const PRIVATE: u64 = 0x5b00_0000_0000_0000;
const STACK_SIZE: u64 = 1 << 20;
const STACK_TOP: u64 = PRIVATE + STACK_SIZE;
const RETURN: Address = Address(STACK_TOP + PAGE_SIZE);
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// Ruby's largest accessor takes under a thousand instructions, or five thousand at -O0.
const FUEL: u32 = 200_000;
const LONGEST_INSTRUCTION: usize = 15;

type Page = [u8; PAGE_SIZE as usize];

/// Why interpreting could not go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// An instruction outside the subset that we interpret.
    #[error("it uses the instruction `{0}`, which stackbraid can't interpret")]
    Unknown(String),
    /// A read or write outside the target's memory.
    #[error("it reads {0}, which is not readable")]
    Unreadable(Address),
    /// A division by zero, or one that overflows.
    #[error("it divides by zero")]
    Division,
    /// The function runs for too long.
    #[error("it did not return within {FUEL} instructions")]
    OutOfFuel,
}

/// Where interpreting stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The function returned this.
    Returned(u64),
    /// It called an address given to [`Interpreter::trap`]; [`Interpreter::answer`] goes on.
    Trapped(Address),
}

/// A read of the target's data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    /// Where.
    pub at: Address,
    /// How many bytes.
    pub size: u64,
    /// Up to the first eight of them.
    pub value: u64,
}

/// A processor, and a private copy of each page of the target that it has touched.
pub struct Interpreter<'a> {
    memory: &'a dyn Memory,
    pages: FxHashMap<Address, Box<Page>>,
    traps: FxHashSet<Address>,
    loads: Vec<Load>,
    general: [u64; 16],
    vectors: [u128; 16],
    flags: Flags,
    thread_pointer: Address,
    pc: Address,
    fuel: u32,
}

impl<'a> Interpreter<'a> {
    /// Where the target has no memory, and a caller may put or pretend things.
    pub const SCRATCH: Address = Address(STACK_TOP + 2 * PAGE_SIZE);

    /// An interpreter that runs as the thread with this thread pointer would.
    pub fn new(memory: &'a dyn Memory, thread_pointer: Address) -> Self {
        Self {
            memory,
            pages: FxHashMap::default(),
            traps: FxHashSet::default(),
            loads: Vec::new(),
            general: [0; 16],
            vectors: [0; 16],
            flags: Flags::default(),
            thread_pointer,
            pc: Address::NULL,
            fuel: 0,
        }
    }

    /// Stops instead of running the function at `address`.
    pub fn trap(&mut self, address: Address) {
        self.traps.insert(address);
    }

    /// Calls a function with up to six integer arguments.
    pub fn call(&mut self, function: Address, arguments: &[u64]) -> Result<Stop, Fault> {
        for (&register, &value) in ARGUMENTS.iter().zip(arguments) {
            self.set_register(register, value);
        }
        self.set_register(Register::RSP, STACK_TOP - 2 * WORD);
        self.push(RETURN.0)?;
        self.loads.clear();
        (self.pc, self.fuel) = (function, FUEL);
        self.run()
    }

    /// An argument of the call that was trapped.
    pub fn argument(&self, index: usize) -> u64 {
        self.register(ARGUMENTS[index])
    }

    /// Returns `result` from the call that was trapped, and goes on.
    pub fn answer(&mut self, result: u64) -> Result<Stop, Fault> {
        self.set_register(Register::RAX, result);
        self.pc = Address(self.pop()?);
        self.run()
    }

    /// What the last call has read from the target, in order.
    pub fn loads(&self) -> &[Load] {
        &self.loads
    }

    /// Reads memory as the interpreted code sees it.
    pub fn peek(&mut self, at: Address, into: &mut [u8]) -> Result<(), Fault> {
        let mut done = 0;
        while done < into.len() {
            let page = self.rest_of_page(at + done as u64)?;
            let length = page.len().min(into.len() - done);
            into[done..][..length].copy_from_slice(&page[..length]);
            done += length;
        }
        Ok(())
    }

    /// Changes memory for the interpreted code alone.
    pub fn poke(&mut self, at: Address, bytes: &[u8]) -> Result<(), Fault> {
        for (&byte, distance) in bytes.iter().zip(0..) {
            self.rest_of_page(at + distance)?[0] = byte;
        }
        Ok(())
    }

    /// Makes the page at `at` exist, filled with zeros, for the interpreted code alone.
    pub fn add_page(&mut self, at: Address) {
        self.pages.insert(at.page(), Box::new([0; _]));
    }

    fn rest_of_page(&mut self, at: Address) -> Result<&mut [u8], Fault> {
        use std::collections::hash_map::Entry;
        let page = match self.pages.entry(at.page()) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(vacant) => {
                let mut page: Box<Page> = Box::new([0; _]);
                if !(PRIVATE..STACK_TOP).contains(&at.0) {
                    self.memory.read(at.page(), &mut page[..]).ok_or(Fault::Unreadable(at))?;
                }
                vacant.insert(page)
            }
        };
        Ok(&mut page[at.above(at.page()) as usize..])
    }

    fn run(&mut self) -> Result<Stop, Fault> {
        loop {
            self.fuel = self.fuel.checked_sub(1).ok_or(Fault::OutOfFuel)?;
            if self.pc == RETURN {
                return Ok(Stop::Returned(self.register(Register::RAX)));
            }
            if self.traps.contains(&self.pc) {
                return Ok(Stop::Trapped(self.pc));
            }
            let instruction = self.fetch()?;
            self.pc = Address(instruction.next_ip());
            self.execute(&instruction)?;
        }
    }

    fn fetch(&mut self) -> Result<Instruction, Fault> {
        let mut code = [0; LONGEST_INSTRUCTION];
        // The last instruction of a mapping is followed by bytes that can't be read.
        let fetched = self.peek(self.pc, &mut code);
        let instruction = super::decode::decoder(&code, self.pc.0).decode();
        match fetched {
            Err(Fault::Unreadable(at)) if at.above(self.pc) < instruction.len() as u64 => {
                Err(Fault::Unreadable(at))
            }
            _ => Ok(instruction),
        }
    }

    fn execute(&mut self, instruction: &Instruction) -> Result<(), Fault> {
        use Mnemonic::*;
        match instruction.mnemonic() {
            Nop | Endbr64 | Pause | Mfence | Lfence | Sfence | Vzeroupper | Prefetcht0 => {}
            Jmp => self.pc = Address(self.get(instruction, 0)?),
            _ if instruction.is_jcc_short_or_near() => {
                if self.flags.satisfy(instruction.condition_code()) {
                    self.pc = Address(instruction.near_branch_target());
                }
            }
            Call => {
                let target = Address(self.get(instruction, 0)?);
                self.push(self.pc.0)?;
                self.pc = target;
            }
            Ret if instruction.op_count() == 0 => self.pc = Address(self.pop()?),
            Push if instruction.stack_pointer_increment() == -8 => {
                let value = self.get(instruction, 0)?;
                self.push(value)?;
            }
            Pop if instruction.stack_pointer_increment() == 8 => {
                let value = self.pop()?;
                self.set(instruction, 0, value)?;
            }
            Leave => {
                self.set_register(Register::RSP, self.register(Register::RBP));
                let saved = self.pop()?;
                self.set_register(Register::RBP, saved);
            }
            _ if (0..instruction.op_count()).any(|n| instruction.op_register(n).is_xmm()) => {
                self.execute_vector(instruction)?;
            }
            _ => self.execute_integer(instruction)?,
        }
        Ok(())
    }
}

fn unknown(instruction: &Instruction) -> Fault {
    Fault::Unknown(format!("{:?}", instruction.mnemonic()).to_lowercase())
}
