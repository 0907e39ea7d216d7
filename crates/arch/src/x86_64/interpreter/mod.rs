//! Interprets a function of the target over the target's memory. Its writes go to a private
//! overlay, so the target is untouched, and none of its code runs natively.

mod blocks;
mod flags;
mod integer;
mod operands;
mod overlay;
pub mod replay;
#[cfg(test)]
mod tests;
mod vector;

use crate::abi::RED_ZONE;
use crate::{Address, Memory, PAGE_SIZE, WORD};
use iced_x86::{Instruction, Mnemonic, Register};
use rustc_hash::FxHashMap;

use self::blocks::{Block, Step};
use self::flags::Flags;
use self::overlay::Overlay;

/// Addresses from here up are not canonical, so no target has memory there.
const PRIVATE: u64 = 0x5b00_0000_0000_0000;
const STACK_SIZE: u64 = 1 << 20;
/// How much of a thread's stack a call may use. A fiber's is small, and other memory lies below it.
const BORROWED_STACK: u64 = 32 << 10;
const STACK_TOP: u64 = PRIVATE + STACK_SIZE;
const RETURN: Address = Address(STACK_TOP + PAGE_SIZE);
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// Ruby's largest accessor takes under a thousand jumps, even at -O0.
const JUMPS_OF_AN_ACCESSOR: u64 = 40_000;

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
    #[error("it runs for too long without returning")]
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

/// A processor, with a private view of the target's memory.
pub struct Interpreter<'a> {
    overlay: Overlay<'a>,
    blocks: FxHashMap<Address, Block>,
    steps: Vec<Step>,
    instructions: Vec<Instruction>,
    /// `None` if they are not kept.
    loads: Option<Vec<Load>>,
    /// The sixteen registers, and one that is always zero.
    general: [u64; 17],
    vectors: [u128; 16],
    flags: Flags,
    thread_pointer: Address,
    pc: Address,
    jumps_allowed: u64,
    jumps_left: u64,
}

impl<'a> Interpreter<'a> {
    /// Where the target has no memory, and a caller may put or pretend things.
    pub const SCRATCH: Address = Address(STACK_TOP + 2 * PAGE_SIZE);

    /// An interpreter that runs as the thread with this thread pointer would.
    pub fn new(memory: &'a dyn Memory, thread_pointer: Address) -> Self {
        Self {
            overlay: Overlay::new(memory, Address(PRIVATE)..Address(STACK_TOP)),
            blocks: FxHashMap::from_iter([(RETURN, Block::Trap)]),
            steps: Vec::new(),
            instructions: Vec::new(),
            loads: Some(Vec::new()),
            general: [0; _],
            vectors: [0; 16],
            flags: Flags::default(),
            thread_pointer,
            pc: Address::NULL,
            jumps_allowed: JUMPS_OF_AN_ACCESSOR,
            jumps_left: 0,
        }
    }

    /// Lets each call make this many jumps. From now on, [`loads`](Self::loads) are not kept.
    pub fn allow_long_calls(&mut self, jumps: u64) {
        (self.jumps_allowed, self.loads) = (jumps, None);
    }

    /// Stops instead of running the function at `address`.
    pub fn trap(&mut self, address: Address) {
        self.blocks.insert(address, Block::Trap);
    }

    /// Calls a function with up to six integer arguments.
    pub fn call(&mut self, function: Address, arguments: &[u64]) -> Result<Stop, Fault> {
        self.call_below(Address(STACK_TOP), function, arguments)
    }

    /// The same on the stack of a thread that has this stack pointer, for a function that scans it.
    pub fn call_on_stack(
        &mut self,
        sp: Address,
        function: Address,
        arguments: &[u64],
    ) -> Result<Stop, Fault> {
        // What earlier calls left below the stack pointer must not pass for part of the stack.
        let top = Address((sp - RED_ZONE).0 & !(2 * WORD - 1));
        self.overlay.stacks.push(top.page() - BORROWED_STACK..sp.page());
        self.poke(top.page(), &vec![0; top.above(top.page()) as usize])?;
        self.general = [0; _];
        let result = self.call_below(top, function, arguments);
        self.overlay.stacks.pop();
        result
    }

    fn call_below(
        &mut self,
        top: Address,
        function: Address,
        arguments: &[u64],
    ) -> Result<Stop, Fault> {
        for (&register, &value) in ARGUMENTS.iter().zip(arguments) {
            self.set_register(register, value);
        }
        self.set_register(Register::RSP, (top - 2 * WORD).0);
        self.push(RETURN.0)?;
        if let Some(loads) = &mut self.loads {
            loads.clear();
        }
        (self.pc, self.jumps_left) = (function, self.jumps_allowed);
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
        self.loads.as_deref().unwrap_or_default()
    }

    /// Reads memory as the interpreted code sees it.
    pub fn peek(&mut self, at: Address, into: &mut [u8]) -> Result<(), Fault> {
        self.overlay.read(at, into)
    }

    /// Changes memory for the interpreted code alone.
    pub fn poke(&mut self, at: Address, bytes: &[u8]) -> Result<(), Fault> {
        self.overlay.write(at, bytes)
    }

    /// Makes the page at `at` exist, filled with zeros, for the interpreted code alone.
    pub fn add_page(&mut self, at: Address) {
        self.overlay.add_page(at, [0; _]);
    }

    fn run(&mut self) -> Result<Stop, Fault> {
        loop {
            self.jumps_left = self.jumps_left.checked_sub(1).ok_or(Fault::OutOfFuel)?;
            let first = match self.blocks.get(&self.pc) {
                Some(&Block::Steps(first)) => first,
                Some(Block::Trap) if self.pc == RETURN => {
                    return Ok(Stop::Returned(self.register(Register::RAX)));
                }
                Some(Block::Trap) => return Ok(Stop::Trapped(self.pc)),
                None => self.decode_block()?,
            };
            self.pc = self.run_block(first)?;
        }
    }

    /// Runs an instruction that does not jump.
    fn execute(&mut self, instruction: &Instruction) -> Result<(), Fault> {
        use Mnemonic::*;
        match instruction.mnemonic() {
            Pause | Mfence | Lfence | Sfence | Vzeroupper | Prefetcht0 => {}
            // Shadow stacks are off, and then this changes nothing.
            Rdsspq => {}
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
