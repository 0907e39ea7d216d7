//! Real processes whose memory is damaged at random. `fuzz/` does the same for longer.

use stackbraid_inspect::fuzzing::Dump;
use stackbraid_profile::{Kind, Quality};

use crate::support::*;

/// Reading must neither panic nor hang, no stack with a gap may pass for exact, and the damage must be
/// of a kind that matters.
pub fn assert_survives_damage(core: &str, rounds: usize) {
    let (dump, mut random) = (Dump::open(core.as_ref()).unwrap(), fastrand::Rng::with_seed(1));
    let stacks = |faults: &[u8]| -> Vec<_> {
        let threads = dump.read_with_faults(faults).threads;
        for thread in &threads {
            let has_gap = thread.stack.frames.iter().any(|frame| frame.kind == Kind::Gap);
            assert!(
                !has_gap || thread.activity.quality != Quality::Exact,
                "{:#?}",
                thread.stack.frames
            );
            assert!(thread.stack.frames.iter().all(|frame| frame.name.len() < 3 * 4096));
        }
        threads.into_iter().map(|thread| thread.stack.frames).collect()
    };
    let whole = stacks(&[]);
    assert!(whole.iter().flatten().any(|frame| matches!(frame.kind, Kind::Ruby | Kind::Dotnet)));
    let mut changed = 0;
    for _ in 0..rounds {
        // Small numbers put the faults close together.
        let largest = random.u8(8..);
        let faults: Vec<u8> =
            (0..4096).map(|at| random.u8(..=if at % 16 == 0 { largest } else { 255 })).collect();
        changed += usize::from(stacks(&faults) != whole);
    }
    assert!(changed > rounds / 10, "only {changed} of {rounds} readings noticed the damage");
}

#[test]
fn a_damaged_ruby_is_read_to_an_end() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let target = Running::ready(&workspace, &ruby.fixture("locks.rb", &[])).asleep();
        assert_survives_damage(&target.dump(&workspace), 60);
    }
}
