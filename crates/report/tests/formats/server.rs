//! The reports of a made-up server: its endpoints, requests, waits and idle threads.

use stackbraid_profile::aggregate::{Profile, Selection, Weight};
use stackbraid_profile::*;
use stackbraid_report::summary;

use crate::shop::script::{RUNNING, Script, ruby};
use crate::shop::{BLOCKED, MS, assert_has, load, written};

const GEM: &str = "/gems/pg-1.5.0/lib/pg.rb";

/// In 10 s, one thread serves 50 `Orders#show` of 2 ms, of which the 26th waits 400 ms for the
/// database. Another serves ten `Reports#create` of 600 ms. A third has no work.
fn recording() -> Vec<u8> {
    let mut script = Script::in_memory();
    for (tid, name) in [(1, "pool 1"), (2, "pool 2"), (3, "reaper")] {
        script.thread((100, "puma"), tid, name);
    }
    script.event(Event::Descriptor(1, Descriptor::Socket("10.0.0.5:5432".into())));
    let (show, check) =
        (&ruby("Orders#show", "/a/app/orders.rb", 3), &ruby("Stock.check", "/a/app/stock.rb", 7));
    let library = ["PG#a", "PG#b", "PG#c", "PG#d", "PG#e"].map(|name| ruby(name, GEM, 1));
    let wait = &Frame::new(Kind::Cfunc, "IO#wait_readable");
    let query: Vec<_> = [show, check].into_iter().chain(&library).chain([wait]).collect();
    for key in 1..=50 {
        let (start, stall) =
            (key * 2 + if key > 26 { 400 } else { 0 }, if key == 26 { 400 } else { 0 });
        script.serve(1, key, "Orders#show", start..start + 2 + stall, |script| {
            script.spend(1, start..start + 2, RUNNING, &[show]);
            script.labels.descriptor = Some(1);
            script.spend(1, start + 2..start + 2 + stall, BLOCKED, &query);
        });
    }
    let create = &ruby("Reports#create", "/a/app/reports.rb", 5);
    for start in (0..6000).step_by(600) {
        script.serve(2, 100 + start, "Reports#create", start..start + 600, |script| {
            script.spend(2, start..start + 450, RUNNING, &[create]);
            script.spend(
                2,
                start + 450..start + 500,
                Activity { gc: Some(GcPhase::Marking), ..RUNNING },
                &[create],
            );
            script.spend(
                2,
                start + 500..start + 600,
                Activity { state: State::WaitingForGvl, ..BLOCKED },
                &[create],
            );
        });
    }
    script.spend(
        3,
        0..10_000,
        BLOCKED,
        &[&ruby("Reaper#run", GEM, 9), &Frame::new(Kind::Cfunc, "Kernel#sleep")],
    );
    script.finish(10_000, "the duration was over")
}

fn summary_of(selection: Selection) -> String {
    let profile = load(&recording(), Selection { detail: summary::DETAIL, ..selection });
    written(|out| summary::write(&profile, Weight::Wall, out))
}

#[test]
fn the_first_screen_names_a_rare_stall_and_its_line_although_another_endpoint_is_always_slower() {
    let first_screen =
        summary_of(Selection::default()).lines().take(24).collect::<Vec<_>>().join("\n");
    assert_has(
        &first_screen,
        &[
            "Left out: 10.0 s of idle threads",
            "6.00 s 4.50 s 500 ms - 1.00 s - 600 ms Reports#create",
            "500 ms 100 ms - - - 400 ms 402 ms Orders#show",
            "402 ms 2.0 ms - - - 400 ms 26 Orders#show",
            "400 ms waiting for 10.0.0.5:5432 at app/stock.rb:7 in Stock.check (IO#wait_readable)",
        ],
    );
}

#[test]
fn a_wait_is_shown_down_to_the_applications_frame_and_idle_threads_only_on_request() {
    let text = summary_of(Selection::default());
    assert_has(
        &text,
        &["100.0% 400 ms waiting for 10.0.0.5:5432", "… Stock.check (app/stock.rb:7)"],
    );
    assert!(!text.contains("Reaper"), "{text}");
    assert_has(
        &summary_of(Selection { idle: true, ..Selection::default() }),
        &["10.0 s Kernel#sleep Reaper#run"],
    );
}

#[test]
fn each_choice_keeps_its_own_time() {
    let (recording, all) = (recording(), Selection::default);
    let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
    for (selection, ms, requests) in [
        (Selection { endpoints: words(&["Orders"]), ..all() }, 500, 50),
        (Selection { request: Some(26), ..all() }, 402, 1),
        (Selection { threads: words(&["pool*"]), ..all() }, 6500, 60),
        (Selection { threads: words(&["2", "reaper"]), ..all() }, 16_000, 10),
        (Selection { focus: words(&["Stock.check"]), ..all() }, 400, 1),
        (Selection { span: 5500 * MS..6000 * MS, ..all() }, 1000, 1),
    ] {
        let profile = load(&recording, selection.clone());
        assert_eq!(
            (profile.total(Weight::Wall), profile.requests.len()),
            (ms * MS, requests),
            "{selection:?}"
        );
    }
}

#[test]
fn a_requests_parts_are_never_more_than_its_length() {
    let mut script = Script::in_memory();
    script.thread((1, "puma"), 1, "pool");
    script.serve(1, 1, "slow", 10..110, |script| {
        script.spend(1, 0..25, RUNNING, &[]);
        script.spend(1, 25..125, BLOCKED, &[]);
    });
    let spent = load(&script.finish(125, "it exited"), Selection::default()).requests[0].spent;
    assert_eq!((spent.cpu_ns, spent.blocked_ns), (20 * MS, 80 * MS));
}

#[test]
fn of_very_many_requests_the_slowest_are_listed_and_all_have_their_endpoint() {
    let mut script = Script::in_memory();
    script.thread((1, "puma"), 1, "pool");
    for key in 1..=260_000 {
        let (endpoint, ms) = if key == 5 { ("slow", 90) } else { ("quick", 1) };
        script.serve(1, key, endpoint, key..key + ms, |script| {
            script.spend(1, key..key + 1, RUNNING, &[])
        });
    }
    let profile = load(&script.finish(260_001, "it exited"), Selection::default());
    assert_eq!((profile.requests.len(), profile.has_more_requests), (100_000, true));
    assert_eq!(profile.slowest_requests(9).iter().map(|one| one.id).collect::<Vec<_>>(), [5]);
    let times = profile.time_by_endpoint().into_iter().map(|(_, spent)| spent.cpu_ns / MS);
    assert_eq!(times.collect::<Vec<_>>(), [259_999, 1]);
}

/// A script whose main thread works for a second, while another thread is blocked in this stack.
fn beside_work(stack: &[&Frame]) -> Profile {
    let mut script = Script::in_memory();
    script.thread((1, "job"), 1, "main");
    script.thread((1, "job"), 2, "other");
    script.spend(1, 0..1000, RUNNING, &[&ruby("<main>", "job.rb", 1)]);
    script.spend(2, 0..1000, BLOCKED, stack);
    load(&script.finish(1000, "it exited"), Selection::default())
}

#[test]
fn threads_that_only_sleep_are_shown_if_the_program_waits_for_them() {
    let mut script = Script::in_memory();
    script.thread((1, "job"), 1, "main");
    script.thread((1, "job"), 2, "other");
    let (main, block) = (&ruby("<main>", "job.rb", 1), &ruby("block in <main>", "job.rb", 2));
    script.spend(1, 0..50, RUNNING, &[main]);
    script.spend(1, 50..1000, BLOCKED, &[main, &Frame::new(Kind::Cfunc, "Thread#join")]);
    script.spend(2, 60..1000, BLOCKED, &[block, &Frame::new(Kind::Cfunc, "Kernel#sleep")]);
    assert_eq!(load(&script.finish(1000, "it exited"), Selection::default()).idle_ns(), 950 * MS);
}

#[test]
fn a_method_that_waits_for_a_thread_is_shown_unless_that_thread_is_at_work() {
    let export = &ruby("ExportTest#test_export", "test/export_test.rb", 4);
    let (join, wait) =
        (&Frame::new(Kind::Cfunc, "Thread#join"), &Frame::new(Kind::Cfunc, "Process.wait"));
    for (other, is_idle) in [(BLOCKED, false), (RUNNING, true)] {
        let mut script = Script::in_memory();
        script.thread((1, "job"), 1, "main");
        script.thread((1, "job"), 2, "other");
        script.spend(1, 0..50, RUNNING, &[export]);
        script.spend(1, 50..1000, BLOCKED, &[export, join]);
        script.spend(2, 50..1000, other, &[wait]);
        let profile = load(&script.finish(1000, "it exited"), Selection::default());
        let joins = profile.rows.iter().find(|row| row.thread == 0 && row.activity == BLOCKED);
        assert_eq!(joins.unwrap().is_idle, is_idle);
    }
}

#[test]
fn a_wait_is_idle_unless_the_applications_code_asked_for_it() {
    let [sleep, pop, read] =
        ["Kernel#sleep", "Thread::Queue#pop", "IO#read"].map(|name| Frame::new(Kind::Cfunc, name));
    let (block, fetch) = (&ruby("block in <main>", "job.rb", 2), &ruby("Job#fetch", "job.rb", 3));
    for (stack, is_idle) in [
        (&[block, &sleep][..], true),
        (&[block, fetch, &pop], true),
        (&[&ruby("<main>", "bin/rails", 1), &ruby("Pool#wait", GEM, 1), &read], true),
        (&[block, &read], false),
        (&[block, fetch, &sleep], false),
    ] {
        assert_eq!(beside_work(stack).idle_ns() > 0, is_idle, "{stack:?}");
    }
}
