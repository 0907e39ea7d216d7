//! The rows of a profile, and their weights.

use crate::text::{bytes, duration};
use crate::{Activity, Weights};

/// What a report's sizes stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// Time on the CPU.
    Cpu,
    /// Time on and off the CPU.
    Wall,
    /// Objects allocated.
    Allocations,
    /// Bytes made resident, by the stack that touched them first.
    Memory,
    /// Samples on the CPU, or the counts of collapsed stacks, which have no other weight.
    Samples,
}

impl Weight {
    /// Picks it from all the weights.
    pub fn of(self, weights: &Weights) -> u64 {
        match self {
            Self::Cpu => weights.cpu_ns,
            Self::Wall => weights.wall_ns,
            Self::Allocations => weights.allocations,
            Self::Memory => weights.memory_bytes,
            Self::Samples => weights.samples,
        }
    }

    /// An amount of it as text: a time, a size, or a bare number.
    pub fn format(self, amount: u64) -> String {
        match self {
            Self::Cpu | Self::Wall => duration(amount),
            Self::Memory => bytes(amount),
            Self::Allocations | Self::Samples => amount.to_string(),
        }
    }
}

/// A stack, as an index into a profile's `nodes`. 0 is the empty stack.
pub type NodeId = u32;
/// An index into a profile's `frames`.
pub type FrameId = u32;
/// An index into a profile's `rows`.
pub type RowId = u32;

/// All that one thread did for one endpoint, in one state and one stack.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// An index into a profile's `threads`.
    pub thread: usize,
    /// What the thread was doing.
    pub activity: Activity,
    /// Where it was.
    pub stack: NodeId,
    /// The sum of those samples.
    pub weights: Weights,
    /// What it worked for, as an index into a profile's `endpoints`.
    pub endpoint: Option<u32>,
    /// What it waited on, as an index into a profile's `descriptors`.
    pub descriptor: Option<u32>,
    /// The thread was waiting for work.
    pub is_idle: bool,
}

impl Row {
    /// A row outside any request.
    pub fn new(thread: usize, activity: Activity, stack: NodeId, weights: Weights) -> Self {
        Self { thread, activity, stack, weights, endpoint: None, descriptor: None, is_idle: false }
    }
}
