//! The calls and jumps in a function, on any CPU.

/// Where a call or jump leads. Addresses count as the code that was decoded does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// To this address.
    Direct(u64),
    /// To the address that is stored at this one.
    Slot(u64),
    /// To an address that is known only as it runs.
    Indirect,
}

/// A call instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    /// The address of the instruction after it.
    pub returns_to: u64,
    /// Where it leads.
    pub target: Target,
}

/// A jump out of a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Jump {
    /// The instruction's address.
    pub at: u64,
    /// The address of the instruction after it.
    pub end: u64,
    /// Where it leads.
    pub target: Target,
    /// Whether it depends on a condition.
    pub conditional: bool,
}

/// The sizes of the parts of a `.plt`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PltLayout {
    /// The code that calls the loader.
    pub header: u64,
    /// Each stub.
    pub entry: u64,
}

/// How control leaves a function.
#[derive(Debug, Default, Clone)]
pub struct Outline {
    /// Its calls, in order of address.
    pub calls: Vec<Call>,
    /// Its jumps that leave it, or may do so.
    pub jumps: Vec<Jump>,
    /// The large 32-bit constants in its instructions, by which a function can be recognised.
    pub constants: Vec<u32>,
}

impl Outline {
    /// The bytes that it takes.
    pub fn weight(&self) -> usize {
        let Self { calls, jumps, constants } = self;
        size_of::<Self>()
            + size_of_val(&calls[..])
            + size_of_val(&jumps[..])
            + size_of_val(&constants[..])
    }

    /// The call that returns to this address, if there is one.
    pub fn call_returning_to(&self, address: u64) -> Option<Target> {
        let index = self.calls.binary_search_by_key(&address, |call| call.returns_to).ok()?;
        Some(self.calls[index].target)
    }
}
