//! Two profiles, and what was found between them.

use stackbraid_profile::COMMAND_EXITED;
use stackbraid_profile::aggregate::{Profile, Weight};
use stackbraid_profile::text::{counted, printable};

use super::causes::DRIFT;
use super::change::{Basis, Change, Measure, Total, growth};
use super::input::Input;
use super::search::Search;
use super::stacks::Stacks;
use super::totals;
use super::tree::Tree;

/// Starting a command takes longer by up to this much for no reason that its code shows.
const SMALLEST_ELAPSED_NS: f64 = 100e6;

/// Two profiles, compared.
pub struct Diff<'a> {
    /// Before and after.
    pub inputs: [Input<'a>; 2],
    /// What the changes' amounts mean.
    pub basis: Basis,
    /// Those of the whole, and then each endpoint's.
    pub totals: Vec<Total>,
    /// The significant changes, the cause first.
    pub changes: Vec<Change>,
    /// What makes the two hard to compare.
    pub warnings: Vec<String>,
    pub(super) tree: Tree,
}

fn is_whole_run(profile: &Profile) -> bool {
    profile.end_reason.as_deref() == Some(COMMAND_EXITED) && profile.selection.span.end == u64::MAX
}

/// A server does as much work as it is sent, even if we started it.
fn is_server(profile: &Profile) -> bool {
    let served = profile.rows.iter().filter(|row| row.endpoint.is_some());
    served.map(|row| row.weights.cpu_ns as f64).sum::<f64>()
        > profile.total(Weight::Cpu) as f64 / 2.0
}

impl<'a> Diff<'a> {
    /// Compares them.
    pub fn new(before: Input<'a>, after: Input<'a>) -> Self {
        let (inputs, profiles) = ([before, after], [before.profile, after.profile]);
        let basis = if !profiles.into_iter().all(Profile::is_timed) {
            Basis::Shares
        } else if profiles.into_iter().all(is_whole_run) && !profiles.into_iter().all(is_server) {
            Basis::Absolute
        } else {
            Basis::SameWork
        };
        let mut warnings = Vec::new();
        let [one, other] = profiles.map(|profile| printable(&profile.start.backend));
        if basis != Basis::Shares && one != other {
            warnings.push(format!(
                "the recordings were made with different backends, {one} and {other}, which slow \
                 a program differently; record both with the same --backend"
            ));
        }
        let (totals, tree) = (totals::of(inputs, basis), Tree::new(inputs));
        let changes = Search { tree: &tree, inputs, basis, totals: &totals }.changes();
        Self { inputs, basis, totals, changes, warnings, tree }
    }

    /// All the stacks that were compared, together.
    pub(super) fn with_stacks<T>(&self, use_them: impl FnOnce(&Stacks<'_>) -> T) -> T {
        let Self { inputs, basis, ref totals, ref tree, .. } = *self;
        use_them(&Search { tree, inputs, basis, totals }.whole())
    }

    fn total(&self, measure: Measure) -> [f64; 2] {
        let is_it = |total: &&Total| total.measure == measure && total.endpoint.is_none();
        self.totals.iter().find(is_it).map_or([0.0; 2], |total| total.amounts)
    }

    /// For two runs of a command, by what part the second was longer, if that is more than a
    /// machine's drift and its load explain.
    pub fn elapsed_change(&self) -> Option<f64> {
        let elapsed @ [before, after] = self.total(Measure::Elapsed);
        let [queued_before, queued_after] = self.total(Measure::WaitingForCpu);
        let is_significant = self.inputs.iter().all(|input| is_whole_run(input.profile))
            && self.inputs[1].weight == Weight::Wall
            && (after / before).ln().abs() >= DRIFT.ln()
            && (after - before).abs() >= SMALLEST_ELAPSED_NS
            && (queued_after - queued_before) / (after - before) < 0.5;
        is_significant.then(|| growth(elapsed))
    }

    /// The most that the significant changes add to an endpoint or to the whole, as a part of its
    /// time before. 0 if nothing got slower.
    pub fn regression(&self) -> f64 {
        let cost_beside = |change: &Change| {
            let alike = self.changes.iter().filter(|other| other.endpoint == change.endpoint);
            alike.map(|other| other.cost).sum::<f64>()
        };
        self.changes.iter().map(cost_beside).chain(self.elapsed_change()).fold(0.0, f64::max)
    }

    /// What was found, in a few words.
    pub fn verdict(&self) -> String {
        let count = counted(self.changes.len() as u64, "significant change", "significant changes");
        let Some(growth) = self.elapsed_change() else {
            return if self.changes.is_empty() { "No significant change".into() } else { count };
        };
        let (percent, way) = (100.0 * growth.abs(), if growth > 0.0 { "more" } else { "less" });
        let found = if self.changes.is_empty() {
            "though no function's own time changed".into()
        } else {
            format!("with {count}")
        };
        format!("The run took {percent:.0}% {way} time, {found}")
    }
}
