//! Recordings of simulated programs, whose true shares are known.

use std::io::Cursor;
use std::rc::Rc;

use stackbraid_profile::aggregate::{Detail, Loader, Profile, Selection, Weight};
use stackbraid_profile::recording::Writer;
use stackbraid_profile::*;

use super::{Diff, Input};

/// `stack_at` says where the program is at each second.
fn record(seconds: f64, rate_hz: u32, mut stack_at: impl FnMut(f64) -> &'static str) -> Profile {
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.event(Event::Start(Start { rate_hz, ..Start::default() }));
    writer.event(Event::Process(Process::default()));
    writer.event(Event::Thread(Thread::default()));
    let activity =
        Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
    let period_ns = 1_000_000_000 / u64::from(rate_hz);
    let weights =
        Weights { samples: 1, cpu_ns: period_ns, wall_ns: period_ns, ..Weights::default() };
    let mut stacks = std::collections::BTreeMap::<_, Stack>::new();
    for start_ns in (0..(seconds * 1e9) as u64).step_by(period_ns as usize) {
        let names = stack_at(start_ns as f64 / 1e9);
        let stack = stacks.entry(names).or_insert_with(|| {
            names.split(';').map(|name| Rc::new(Frame::new(Kind::Ruby, name))).collect()
        });
        writer.sample(
            &Sample { thread: 0, start_ns, activity, weights, labels: Default::default() },
            stack,
        );
    }
    let mut loader = Loader::new(Selection {
        detail: Detail { timeline: true, ..Detail::NONE },
        ..Selection::default()
    });
    loader.add(Cursor::new(writer.finish().unwrap()), &mut |_| None).unwrap();
    loader.finish().unwrap()
}

fn causes(before: &Profile, after: &Profile) -> Vec<(String, f64)> {
    let [before, after] =
        [before, after].map(|profile| Input { name: "", profile, weight: Weight::Cpu });
    let diff = Diff::new(before, after);
    diff.changes.iter().map(|one| (one.name.clone(), one.amounts[1] / one.amounts[0])).collect()
}

const STACKS: [&str; 4] = [
    "main;serve;parse;count",
    "main;serve;render;count",
    "main;serve;query;query;count",
    "main;log",
];

/// Which stack has this point of a round, in which they take these times.
fn stack_in(times: [f64; 4], point: f64) -> &'static str {
    let mut left = point % times.iter().sum::<f64>();
    let is_in = |time: &f64| {
        left -= time;
        left < 0.0
    };
    STACKS[times.iter().position(is_in).unwrap_or(3)]
}

/// A server whose requests come at random, and hold the CPU for `burst` samples on average.
fn server(seed: u64, times: [f64; 4], burst: u32) -> impl FnMut(f64) -> &'static str {
    let (mut random, mut current) = (fastrand::Rng::with_seed(seed), STACKS[0]);
    move |_| {
        if random.u32(..burst) == 0 {
            current = stack_in(times, random.f64() * times.iter().sum::<f64>());
        }
        current
    }
}

#[test]
fn one_program_rarely_shows_a_change_at_any_length_rate_or_burstiness() {
    for burst in [1, 10, 40] {
        let has_alarm = |&seed: &u64| {
            let [one, other] = [2 * seed, 2 * seed + 1].map(|seed| server(seed, [1.0; 4], burst));
            !causes(&record(20.0, 249, one), &record(8.0, 1000, other)).is_empty()
        };
        let alarms = (0..100).filter(has_alarm).count();
        assert!(alarms <= 3, "{alarms} of 100 with bursts of {burst}");
    }
}

#[test]
fn a_method_that_is_a_fifth_slower_is_the_first_cause() {
    let is_found = |&seed: &u64| {
        let before = record(10.0, 1000, server(2 * seed, [1.0; 4], 1));
        let found =
            causes(&before, &record(12.0, 997, server(2 * seed + 1, [1.0, 1.2, 1.0, 1.0], 1)));
        found.first().is_some_and(|(name, factor)| name == "render" && (1.1..1.3).contains(factor))
    };
    let found = (0..50).filter(is_found).count();
    assert!(found >= 45, "{found} of 50");
}

#[test]
fn neither_slow_loops_nor_phases_pass_for_noise() {
    // Rounds from 20 ms to the whole recording.
    for time in [0.005, 0.025, 0.06, 2.5f64] {
        let run = |times: [f64; 4]| {
            record(times.iter().sum::<f64>() * (2.5 / time).round(), 997, |now| {
                stack_in(times, now)
            })
        };
        let found = causes(&run([time; 4]), &run([time, time, 1.2 * time, time]));
        assert!(
            matches!(&found[..], [(name, factor)] if name == "query" && (factor - 1.2).abs() < 0.02),
            "{time}: {found:?}"
        );
    }
}

#[test]
fn start_up_is_no_change_although_it_is_more_of_a_short_recording() {
    let run = |seconds| {
        record(seconds, 997, |now| if now < 0.4 { "boot" } else { stack_in([0.003; 4], now) })
    };
    assert_eq!(causes(&run(3.0), &run(30.0)), []);
}

#[test]
fn of_two_methods_the_one_whose_time_changed_is_named() {
    let run = |times: [f64; 4]| {
        record(1000.0 * times.iter().sum::<f64>(), 997, |now| stack_in(times, now))
    };
    let before = run([0.005, 0.005, 0.0, 0.0]);
    assert_eq!(causes(&before, &run([0.005, 0.006, 0.0, 0.0]))[0].0, "render");
    assert_eq!(causes(&before, &run([0.005, 0.004, 0.0, 0.0]))[0].0, "render");
}

#[test]
fn one_stall_of_a_running_program_is_no_change() {
    let (mut calm, stall) = (server(2, [1.0; 4], 1), 5.0..5.1);
    let stalled = |now| if stall.contains(&now) { "main;serve;stall" } else { calm(now) };
    let before = record(15.0, 997, server(1, [1.0; 4], 1));
    assert_eq!(causes(&before, &record(15.0, 997, stalled)), []);
}
