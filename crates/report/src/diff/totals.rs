//! The totals that a comparison leads with.

use std::collections::BTreeMap;

use stackbraid_profile::State;
use stackbraid_profile::aggregate::{Profile, Row, Weight};

use super::change::{Basis, Measure, Total};
use super::input::Input;

const TIMES: [Measure; 4] =
    [Measure::Cpu, Measure::Blocked, Measure::WaitingForGvl, Measure::WaitingForCpu];

/// What a row's time is of. `None` if it is idle.
pub fn measure_of(row: &Row) -> Option<Measure> {
    match row.activity.state {
        _ if row.is_idle => None,
        State::Running | State::RunningWithoutGvl => Some(Measure::Cpu),
        State::Blocked => Some(Measure::Blocked),
        State::WaitingForGvl => Some(Measure::WaitingForGvl),
        State::Runnable => Some(Measure::WaitingForCpu),
    }
}

pub fn endpoint_of<'a>(profile: &'a Profile, row: &Row) -> Option<&'a str> {
    row.endpoint.map(|index| profile.endpoints[index as usize].as_str())
}

/// Those of the whole come first, then each endpoint's, the heaviest first.
pub fn of(inputs: [Input<'_>; 2], basis: Basis) -> Vec<Total> {
    let whole = |measure, amounts| Total { measure, endpoint: None, amounts };
    if basis == Basis::Shares {
        let samples =
            |input: Input<'_>| input.profile.unscaled(input.profile.total(Weight::Samples));
        return vec![whole(Measure::Samples, inputs.map(samples))];
    }
    let weight = inputs[1].weight;
    let measures = match weight {
        Weight::Wall => &TIMES[..],
        Weight::Cpu => &[Measure::Cpu],
        Weight::Memory => &[Measure::Memory],
        _ => &[Measure::Allocations],
    };
    let mut sums = BTreeMap::from([(None, [[0.0; 2]; TIMES.len()])]);
    for (side, Input { profile, .. }) in inputs.into_iter().enumerate() {
        for row in &profile.rows {
            let index = match weight {
                Weight::Wall => TIMES.iter().position(|&time| Some(time) == measure_of(row)),
                _ => Some(0),
            };
            let Some(index) = index else { continue };
            for endpoint in [None].into_iter().chain(endpoint_of(profile, row).map(Some)) {
                sums.entry(endpoint).or_default()[index][side] += weight.of(&row.weights) as f64;
            }
        }
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    let work = |amounts: &[[f64; 2]]| amounts[..2].as_flattened().iter().sum::<f64>();
    sums[1..].sort_by(|(_, one), (_, other)| work(other).total_cmp(&work(one)));
    let mut totals =
        vec![whole(Measure::Elapsed, inputs.map(|input| input.profile.duration_ns as f64))];
    for (endpoint, amounts) in sums {
        let used = measures.iter().zip(amounts).filter(|(_, amounts)| *amounts != [0.0; 2]);
        totals.extend(used.map(|(&measure, amounts)| Total {
            measure,
            endpoint: endpoint.map(Into::into),
            amounts,
        }));
    }
    totals
}
