//! What a comparison finds.

use stackbraid_profile::Kind;

/// What the amounts of two profiles can be set against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Two whole runs of a command, whose amounts count as they are.
    Absolute,
    /// Two spans of a running program, which did unknown amounts of work. A change's amount after
    /// is scaled so that the rest of its endpoint, or of the program, is the same as before.
    SameWork,
    /// A side has only counts. A change's amounts are shares of the whole, from 0 to 1.
    Shares,
}

/// What an amount is of. Times are in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The recording's length.
    Elapsed,
    /// Time on the CPU.
    Cpu,
    /// Time blocked, without that of idle threads.
    Blocked,
    /// Time in the queue for the GVL.
    WaitingForGvl,
    /// Time in the queue for a CPU.
    WaitingForCpu,
    /// Objects allocated.
    Allocations,
    /// Bytes of memory first touched.
    Memory,
    /// The counts of collapsed stacks.
    Samples,
}

/// An amount of a whole profile, or of one endpoint, as it was recorded.
#[derive(Debug, Clone)]
pub struct Total {
    /// What it is of.
    pub measure: Measure,
    /// `None` for the whole profile.
    pub endpoint: Option<String>,
    /// Before and after.
    pub amounts: [f64; 2],
}

/// A function whose amount has changed by more than noise explains.
#[derive(Debug, Clone)]
pub struct Change {
    /// Its [stable name](super::stable_name).
    pub name: String,
    /// What runs in it.
    pub kind: Kind,
    /// What has changed.
    pub measure: Measure,
    /// The endpoint in which it has, if it was found in one.
    pub endpoint: Option<String>,
    /// Before and after, with its callees, on the comparison's [`Basis`].
    pub amounts: [f64; 2],
    /// The amounts leave out what an earlier change accounts for.
    pub is_remainder: bool,
    /// How likely noise is to give any function such a change.
    pub p: f64,
    /// What it adds to its endpoint's time, or to the whole, as a part of that time before.
    pub cost: f64,
    pub(super) function: usize,
    pub(super) evidence: f64,
}

/// By what part of the first amount the second is greater. Infinite if only the first is 0.
pub fn growth([before, after]: [f64; 2]) -> f64 {
    if before == after { 0.0 } else { after / before - 1.0 }
}
