//! Which sets of stacks are compared with each other.
//!
//! Time on the CPU and time blocked are compared apart, and idle time and the queues not at all.
//! Each endpoint is compared with itself, so the mix of the traffic does not matter: within one,
//! the framework's own work tells how many requests there were.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stackbraid_profile::aggregate::{Profile, Row, Weight};

use super::causes::{self, Cause, Rules, SMALLEST_FACTOR};
use super::change::{Basis, Change, Measure, Total};
use super::input::Input;
use super::significance::Share;
use super::stacks::{POLL_NS, Stacks};
use super::totals::{endpoint_of, measure_of};
use super::tree::Tree;

/// Load slows the parts of a threaded program unevenly, by up to these factors: an application's
/// methods, and any others.
const UNDER_LOAD: [f64; 2] = [1.3, 1.8];
/// Waits differ between runs more than work does, and so does the mix of a server's traffic.
const UNSTEADY: [f64; 2] = [1.8, 2.5];
/// In a running program, a wait is one observation unless it is longer than this.
const LONG_WAIT_NS: f64 = 100e6;
const MAX_ENDPOINTS: usize = 40;
/// With fewer samples than this, the rest is no measure of how much work was done.
const FEWEST_IN_REST: f64 = 3.0;

pub struct Search<'a> {
    pub tree: &'a Tree,
    pub inputs: [Input<'a>; 2],
    pub basis: Basis,
    pub totals: &'a [Total],
}

/// Whether no one thread does nearly all the work.
fn is_concurrent(profile: &Profile) -> bool {
    let mut by_thread = FxHashMap::<usize, f64>::default();
    for row in &profile.rows {
        *by_thread.entry(row.thread).or_default() += row.weights.cpu_ns as f64;
    }
    by_thread.values().all(|&ns| ns < 0.9 * profile.total(Weight::Cpu) as f64)
}

impl Search<'_> {
    /// The running and the blocked rows, of one endpoint or of all.
    fn stacks(
        &self,
        endpoint: Option<&str>,
        place: impl Fn(Measure, usize) -> Option<usize>,
    ) -> Stacks<'_> {
        let longest_ns = if self.basis == Basis::Absolute { POLL_NS } else { LONG_WAIT_NS };
        Stacks::new(self.tree, self.inputs, longest_ns, |side, row: &Row, leaf| {
            let measure =
                measure_of(row).filter(|one| matches!(one, Measure::Cpu | Measure::Blocked));
            if endpoint.is_some() && endpoint_of(self.inputs[side].profile, row) != endpoint {
                return None;
            }
            place(measure?, leaf)
        })
    }

    /// All that is compared, together.
    pub fn whole(&self) -> Stacks<'_> {
        self.stacks(None, |_, leaf| Some(leaf))
    }

    /// The significant changes, the strongest first.
    pub fn changes(&self) -> Vec<Change> {
        let mut endpoints: Vec<_> =
            self.totals.iter().flat_map(|one| one.endpoint.as_deref()).collect();
        endpoints.dedup();
        endpoints.truncate(if self.basis == Basis::SameWork { MAX_ENDPOINTS } else { 0 });
        let is_loaded = self.basis != Basis::Shares
            && (!endpoints.is_empty() || self.inputs.iter().any(|one| is_concurrent(one.profile)));
        let rules = Rules {
            smallest_factors: if is_loaded { UNDER_LOAD } else { [SMALLEST_FACTOR; 2] },
            searches: 1.0 + endpoints.len() as f64,
            is_absolute: self.basis == Basis::Absolute,
            compares_shares: true,
            overall: None,
        };
        if self.basis == Basis::Shares {
            let causes = causes::find(&self.whole(), rules);
            return self.described(&causes, Measure::Samples, None);
        }
        let mut changes = Vec::new();
        if !endpoints.is_empty() {
            let overall = causes::evidence(&self.whole());
            let rules = Rules { overall: Some(&overall), ..rules };
            changes.extend(endpoints.iter().flat_map(|&name| self.changes_in(Some(name), rules)));
        }
        // A method that is nearly all of its endpoint, or is outside any, shows only in the whole.
        if changes.is_empty() {
            let smallest_factors =
                if endpoints.is_empty() { rules.smallest_factors } else { UNSTEADY };
            changes = self.changes_in(None, Rules { smallest_factors, ..rules });
            changes.retain(|change| endpoints.is_empty() || !self.is_from_traffic(change));
        }
        changes.sort_by(|one, other| other.evidence.total_cmp(&one.evidence));
        changes
    }

    /// Whether a change of the whole is only one of how often its endpoint was asked for: within
    /// that, the function has not changed against the rest.
    fn is_from_traffic(&self, change: &Change) -> bool {
        let is_under = self.tree.under(|function| function == change.function);
        // For each endpoint and side, the function's amount, the other work's, and its samples.
        let mut sums = BTreeMap::<_, [[f64; 3]; 2]>::new();
        for (side, Input { profile, weight, .. }) in self.inputs.into_iter().enumerate() {
            for (row, &leaf) in profile.rows.iter().zip(&self.tree.leaves[side]) {
                let [part, rest, samples] =
                    &mut sums.entry(endpoint_of(profile, row)).or_default()[side];
                let (amount, is_running) =
                    (weight.of(&row.weights) as f64, measure_of(row) == Some(Measure::Cpu));
                if is_under[leaf] && (is_running || measure_of(row) == Some(change.measure)) {
                    *part += amount;
                } else if is_running {
                    (*rest, *samples) = (*rest + amount, *samples + row.weights.samples as f64);
                }
            }
        }
        let size = |[before, after]: &[[f64; 3]; 2]| before[0] + after[0];
        let main =
            sums.into_iter().max_by(|(_, one), (_, other)| size(one).total_cmp(&size(other)));
        let Some((Some(_), [before, after])) = main else { return false };
        if before[2].max(after[2]) < FEWEST_IN_REST {
            return before[0] == 0.0 || after[0] == 0.0;
        }
        let factor = after[0] * before[1] / (before[0] * after[1]);
        let agrees = if change.amounts[1] > change.amounts[0] {
            factor >= UNDER_LOAD[0]
        } else {
            1.0 / factor >= UNDER_LOAD[0]
        };
        !agrees
    }

    fn changes_in(&self, endpoint: Option<&str>, rules: Rules<'_>) -> Vec<Change> {
        let running =
            self.stacks(endpoint, |measure, leaf| (measure == Measure::Cpu).then_some(leaf));
        let causes = causes::find(&running, rules);
        let weight = self.inputs[1].weight;
        let measure = match weight {
            Weight::Allocations => Measure::Allocations,
            Weight::Memory => Measure::Memory,
            _ => Measure::Cpu,
        };
        let mut changes = self.described(&causes, measure, endpoint);
        if weight == Weight::Wall {
            // Waits are set against the work that has not changed, which counts for no function.
            let has_changed = self.tree.under(|id| causes.iter().any(|cause| cause.function == id));
            // Outside a request, a wait that the application did not ask for follows from the load.
            let is_own = self.tree.under(|id| self.tree.functions[id].tier.is_own());
            let needs_own = endpoint.is_none() && is_own.contains(&true);
            let blocked = self.stacks(endpoint, |measure, leaf| match measure {
                Measure::Blocked if needs_own && !is_own[leaf] => None,
                Measure::Blocked => Some(leaf),
                _ if has_changed[leaf] && !rules.is_absolute => None,
                _ => Some(0),
            });
            let smallest_factors = match rules.smallest_factors {
                [SMALLEST_FACTOR, _] => UNDER_LOAD,
                _ => UNSTEADY,
            };
            let rules = Rules { smallest_factors, compares_shares: !rules.is_absolute, ..rules };
            changes.extend(self.described(
                &causes::find(&blocked, rules),
                Measure::Blocked,
                endpoint,
            ));
        }
        changes
    }

    /// A cause's amounts as if both sides had done the same work.
    fn for_same_work(&self, shares: [Share; 2]) -> [f64; 2] {
        let ([before, after], rests) = (shares.map(|one| one.part.weight), shares.map(Share::rest));
        let scale = match self.basis {
            Basis::Absolute => 1.0,
            _ if rests.iter().all(|rest| rest.observations() >= FEWEST_IN_REST) => {
                rests[0].weight / rests[1].weight
            }
            _ => shares[0].whole.weight / shares[1].whole.weight,
        };
        [before, after * scale]
    }

    /// The running and blocked time that an endpoint, or the whole, had before.
    fn work_before(&self, endpoint: Option<&str>) -> f64 {
        let is_work = |total: &&Total| {
            matches!(
                total.measure,
                Measure::Cpu | Measure::Blocked | Measure::Allocations | Measure::Memory
            ) && total.endpoint.as_deref() == endpoint
        };
        self.totals.iter().filter(is_work).map(|total| total.amounts[0]).sum()
    }

    fn described(&self, causes: &[Cause], measure: Measure, endpoint: Option<&str>) -> Vec<Change> {
        let Some(first) = causes.first() else { return Vec::new() };
        let wholes = first.shares.map(|share| share.whole.weight);
        let describe = |cause: &Cause| {
            let scaled = self.for_same_work(cause.shares);
            let (amounts, work) = match self.basis {
                Basis::Shares => {
                    ([0, 1].map(|side| cause.shares[side].part.weight / wholes[side]), wholes[0])
                }
                _ => (scaled, self.work_before(endpoint)),
            };
            // An earlier cause can move a share of the whole the other way, and then no row is true.
            if (amounts[1] > amounts[0]) != cause.has_grown {
                return None;
            }
            let function = &self.tree.functions[cause.function];
            Some(Change {
                name: function.name.clone(),
                kind: function.kind,
                measure,
                endpoint: endpoint.map(Into::into),
                amounts,
                is_remainder: cause.is_remainder,
                p: cause.chance,
                cost: (scaled[1] - scaled[0]) / work,
                function: cause.function,
                evidence: cause.evidence,
            })
        };
        causes.iter().filter_map(describe).collect()
    }
}
