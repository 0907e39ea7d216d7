//! Two profiles, and what was found between them.

use stackbraid_profile::text::counted;

use super::causes::{self, Findings};
use super::idle::Idle;
use super::input::Input;
use super::significance::Amount;
use super::stacks::Stacks;

/// Two profiles, compared.
pub struct Diff<'a> {
    pub(super) inputs: [Input<'a>; 2],
    pub(super) idle_threads: usize,
    pub(super) stacks: Stacks,
    pub(super) findings: Findings,
}

impl<'a> Diff<'a> {
    /// Compares them.
    pub fn new(before: Input<'a>, after: Input<'a>) -> Self {
        let idle = Idle::new([before, after]);
        let stacks = Stacks::new([before, after], &idle);
        Self {
            inputs: [before, after],
            idle_threads: idle.threads(),
            findings: causes::find(&stacks),
            stacks,
        }
    }

    pub(super) fn shares(&self, amounts: [Amount; 2]) -> [f64; 2] {
        [0, 1].map(|side| amounts[side].weight / self.findings.whole[side].weight.max(1.0))
    }

    pub(super) fn verdict(&self) -> String {
        match self.findings.causes.len() {
            0 => "No significant change".to_owned(),
            count => counted(count as u64, "significant change", "significant changes"),
        }
    }
}
