//! What `diff` says of made-up servers and jobs, whose true changes are known.

use stackbraid_profile::aggregate::{Detail, Selection, Weight};
use stackbraid_profile::*;
use stackbraid_report::diff::{Diff, Format, Input};

use crate::shop::script::{RUNNING, Script, ruby};
use crate::shop::{BLOCKED, assert_has, load, written};

/// The text, the names of the changes, and how much slower it has become.
fn compared(recordings: [Vec<u8>; 2]) -> (String, Vec<String>, f64) {
    let detail = Detail { timeline: true, ..Detail::NONE };
    let profiles =
        recordings.map(|bytes| load(&bytes, Selection { detail, ..Selection::default() }));
    let [before, after] =
        profiles.each_ref().map(|profile| Input { name: "run", profile, weight: Weight::Wall });
    let diff = Diff::new(before, after);
    let names = diff.changes.iter().map(|change| change.name.clone()).collect();
    (written(|out| diff.write(Format::Summary, out)), names, diff.regression())
}

/// Spends these times in turn, each in a stack of names, and returns when they end.
fn play(script: &mut Script<Vec<u8>>, mut now: u64, steps: &[(&str, Activity, u64)]) -> u64 {
    for &(names, activity, ms) in steps.iter().filter(|(.., ms)| *ms > 0) {
        let file = |name: &str| {
            if name.starts_with("Rack") { "/gems/rack-3.0/lib/a.rb" } else { "app.rb" }
        };
        let frames: Vec<_> = names.split(';').map(|name| ruby(name, file(name), 1)).collect();
        script.spend(1, now..now + ms, activity, &frames.iter().collect::<Vec<_>>());
        now += ms;
    }
    now
}

#[derive(Clone, Copy)]
struct Server {
    price_ms: u64,
    query_ms: u64,
    queue_ms: u64,
    /// How many requests for `Posts#index` come for each one for `Orders#show`.
    posts: u64,
}

const SERVER: Server = Server { price_ms: 5, query_ms: 10, queue_ms: 1, posts: 1 };

impl Server {
    /// It is never idle, so when it gets slower it serves less.
    fn recording(self) -> Vec<u8> {
        let (mut script, mut now, mut key) = (Script::in_memory(), 0, 0);
        script.thread((1, "puma"), 1, "pool");
        let order = [
            ("Rack#call", RUNNING, 2),
            (
                "Rack#call;Orders#show",
                Activity { state: State::WaitingForGvl, ..BLOCKED },
                self.queue_ms,
            ),
            ("Rack#call;Orders#show;Shop#price;Shop#count", RUNNING, self.price_ms),
            ("Rack#call;Orders#show;Shop#query", BLOCKED, self.query_ms),
        ];
        let post = [("Rack#call", RUNNING, 2), ("Rack#call;Posts#index;Shop#count", RUNNING, 8)];
        while now < 10_000 {
            key += 1;
            let (endpoint, steps) = if key % (self.posts + 1) == 0 {
                ("Orders#show", &order[..])
            } else {
                ("Posts#index", &post[..])
            };
            let ms = now..now + steps.iter().map(|(.., ms)| ms).sum::<u64>();
            script.serve(1, key, endpoint, ms, |script| now = play(script, now, steps));
        }
        script.finish(now, "the duration was over")
    }

    fn against_the_first(self) -> (String, Vec<String>, f64) {
        compared([SERVER, self].map(Self::recording))
    }
}

#[test]
fn other_traffic_and_a_longer_queue_for_the_gvl_are_no_change() {
    let (text, names, regression) = Server { posts: 4, queue_ms: 30, ..SERVER }.against_the_first();
    assert_eq!((names.len(), regression), (0, 0.0), "{text}");
}

#[test]
fn a_slower_method_is_named_and_not_the_helper_that_others_call_too() {
    let (text, names, regression) = Server { price_ms: 25, ..SERVER }.against_the_first();
    assert_eq!(names, ["Shop#price"], "{text}");
    assert_has(&text, &["+400%", "Shop#price (on the CPU, in Orders#show)"]);
    // A request took 17 ms, apart from the queue.
    assert!((regression - 20.0 / 17.0).abs() < 0.01, "{regression}");
}

#[test]
fn a_longer_wait_is_named_and_a_faster_method_is_no_regression() {
    let (text, names, _) = Server { query_ms: 50, ..SERVER }.against_the_first();
    assert_eq!(names, ["Shop#query"], "{text}");
    assert_has(&text, &["+400%", "Shop#query (blocked, in Orders#show)"]);
    let (text, names, regression) = Server { price_ms: 1, ..SERVER }.against_the_first();
    assert_eq!((names, regression), (vec!["Shop#price".to_owned()], 0.0), "{text}");
}

fn job([parse, save, fetch]: [u64; 3]) -> Vec<u8> {
    let mut script = Script::in_memory();
    script.thread((1, "job"), 1, "main");
    let steps = [
        ("Job#run;Job#parse", RUNNING, parse),
        ("Job#run;Job#save", RUNNING, save),
        ("Job#run;Job#fetch", BLOCKED, fetch),
    ];
    let end = play(&mut script, 0, &steps);
    script.finish(end, COMMAND_EXITED)
}

#[test]
fn two_runs_of_a_command_are_compared_by_their_absolute_times() {
    for (after, expected, row) in [
        ([1000, 250, 1000], &["Job#save"][..], "-75% 1.00 s 250 ms"),
        ([1000, 1000, 400], &["Job#fetch"], "-60% 1.00 s 400 ms"),
        ([500, 500, 500], &["Job#parse", "Job#save", "Job#fetch"], "-50% 3.00 s 1.50 s elapsed"),
        ([1150, 1150, 1000], &[], "+15% 2.00 s 2.30 s on the CPU"),
    ] {
        let (text, mut names, regression) = compared([[1000; 3], after].map(job));
        names.sort_by_key(|name| expected.iter().position(|known| known == name));
        assert_eq!(
            (names, regression),
            (expected.iter().map(|&name| name.into()).collect(), 0.0),
            "{text}"
        );
        assert_has(&text, &[row]);
    }
}
