//! Interprets a function of the target over the target's memory. Its writes go to a private
//! overlay, so the target is untouched, and none of its code runs natively.

use rustc_hash::FxHashMap;

use crate::cpu::abi::RED_ZONE;
use crate::cpu::interpreter::Processor;
use crate::overlay::{Load, Overlay, PRIVATE};
use crate::{Address, Fault, Memory, PAGE_SIZE, WORD};

const STACK_SIZE: u64 = 1 << 20;
/// How much of a thread's stack a call may use. A fiber's is small, and other memory lies below it.
const BORROWED_STACK: u64 = 32 << 10;
const STACK_TOP: u64 = PRIVATE + STACK_SIZE;
const RETURN: Address = Address(STACK_TOP + PAGE_SIZE);
/// Ruby's largest accessor takes under a thousand jumps, even at -O0.
const JUMPS_OF_AN_ACCESSOR: u64 = 40_000;

/// Where interpreting stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The function returned this.
    Returned(u64),
    /// It called an address given to [`Interpreter::trap`]; [`Interpreter::answer`] goes on.
    Trapped(Address),
}

/// What lies at an address that control has reached.
#[derive(Clone, Copy)]
enum Block {
    Trap,
    /// The index of its first step among those that the processor has decoded.
    Steps(usize),
}

/// A processor, with a private view of the target's memory.
pub struct Interpreter<'a> {
    processor: Processor<'a>,
    blocks: FxHashMap<Address, Block>,
    jumps_allowed: u64,
}

impl<'a> Interpreter<'a> {
    /// Where the target has no memory, and a caller may put or pretend things.
    pub const SCRATCH: Address = Address(STACK_TOP + 2 * PAGE_SIZE);

    /// An interpreter that runs as the thread with this thread pointer would.
    pub fn new(memory: &'a dyn Memory, thread_pointer: Address) -> Self {
        let overlay = Overlay::new(memory, Address(PRIVATE)..Address(STACK_TOP));
        Self {
            processor: Processor::new(overlay, thread_pointer),
            blocks: FxHashMap::from_iter([(RETURN, Block::Trap)]),
            jumps_allowed: JUMPS_OF_AN_ACCESSOR,
        }
    }

    /// Lets each call make this many jumps. From now on, [`loads`](Self::loads) are not kept.
    pub fn allow_long_calls(&mut self, jumps: u64) {
        (self.jumps_allowed, self.processor.overlay.loads) = (jumps, None);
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
        self.processor.overlay.stacks.push(top.page() - BORROWED_STACK..sp.page());
        self.poke(top.page(), &vec![0; top.above(top.page()) as usize])?;
        self.processor.general = [0; _];
        let result = self.call_below(top, function, arguments);
        self.processor.overlay.stacks.pop();
        result
    }

    fn call_below(
        &mut self,
        top: Address,
        function: Address,
        arguments: &[u64],
    ) -> Result<Stop, Fault> {
        self.processor.enter(top - 2 * WORD, arguments, RETURN)?;
        if let Some(loads) = &mut self.processor.overlay.loads {
            loads.clear();
        }
        self.processor.jumps_left = self.jumps_allowed;
        self.run(function)
    }

    /// An argument of the call that was trapped.
    pub fn argument(&self, index: usize) -> u64 {
        self.processor.argument(index)
    }

    /// Returns `result` from the call that was trapped, and goes on.
    pub fn answer(&mut self, result: u64) -> Result<Stop, Fault> {
        let caller = self.processor.leave(result)?;
        self.run(caller)
    }

    /// What the last call has read from the target, in order.
    pub fn loads(&self) -> &[Load] {
        self.processor.overlay.loads.as_deref().unwrap_or_default()
    }

    /// Reads memory as the interpreted code sees it.
    pub fn peek(&mut self, at: Address, into: &mut [u8]) -> Result<(), Fault> {
        self.processor.overlay.read(at, into)
    }

    /// Changes memory for the interpreted code alone.
    pub fn poke(&mut self, at: Address, bytes: &[u8]) -> Result<(), Fault> {
        self.processor.overlay.write(at, bytes)
    }

    /// Makes the page at `at` exist, filled with zeros, for the interpreted code alone.
    pub fn add_page(&mut self, at: Address) {
        self.processor.overlay.add_page(at, [0; _]);
    }

    fn run(&mut self, mut pc: Address) -> Result<Stop, Fault> {
        let Self { processor, blocks, .. } = self;
        loop {
            processor.jumps_left = processor.jumps_left.checked_sub(1).ok_or(Fault::OutOfFuel)?;
            let first = match blocks.get(&pc) {
                Some(&Block::Steps(first)) => first,
                Some(Block::Trap) if pc == RETURN => return Ok(Stop::Returned(processor.result())),
                Some(Block::Trap) => return Ok(Stop::Trapped(pc)),
                None => {
                    let first = processor.decode_block(pc)?;
                    blocks.insert(pc, Block::Steps(first));
                    first
                }
            };
            pc = processor.run_block(first)?;
        }
    }
}
