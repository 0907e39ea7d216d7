//! Each report of the made-up recording that the formats for other tools are tested on.

mod comparisons;
mod server;
#[path = "../../../export/tests/formats/shop.rs"]
mod shop;

use std::io::Cursor;

use serde_json::Value;
use stackbraid_profile::aggregate::{Loader, Selection, Weight};
use stackbraid_profile::view::{FrameFilter, View};
use stackbraid_profile::{Wait, WaitReason};
use stackbraid_report::diff::{self, Diff, Input};
use stackbraid_report::snapshot::Printer;
use stackbraid_report::{gc, html, lines, summary};

use self::shop::{MS, assert_has, report, written};

#[test]
fn the_summary_sets_work_waits_and_collections_apart() {
    assert_has(
        &report(summary::DETAIL, summary::write, Weight::Wall),
        &[
            "Recorded 2 threads in 1 process for 1.00 s, until it exited.",
            "50.0% 1.00 s blocked 50.0% 1.00 s running",
            "50.0% 1.00 s 1.00 s 50.0% Shop#wait (app/shop.rb:7) 35.0% 700 ms - 35.0% Shop#price",
            "self time on the CPU 70.0% 700 ms Shop#price",
            "30.0% 300 ms longest_match (libz.so, inlined, under Zlib.deflate)",
            "Garbage collection: 10.0% of the time on the CPU (100 ms), in 1 collection, 1 major.",
            "Blocked otherwise: 1.00 s (leaf first) 100.0% 1.00 s Kernel#sleep Shop#wait",
        ],
    );
}

#[test]
fn a_lines_self_time_includes_the_native_code_that_it_calls() {
    assert_has(
        &report(lines::DETAIL, lines::write, Weight::Cpu),
        &[
            "70.0% 700 ms 70.0% 700 ms 2 (Shop#price)",
            "30.0% 300 ms 30.0% 300 ms 5 (Shop#pack)",
            "… 100.0% 1.00 s 9 (<main>)",
        ],
    );
}

#[test]
fn the_page_holds_the_frames_of_every_view_as_data_with_no_markup() {
    let page = report(html::DETAIL, html::write, Weight::Cpu);
    let data = &page[page.find(r#"{"isTimed""#).unwrap()..];
    let data: Value = serde_json::from_str(&data[..data.find('<').unwrap()]).unwrap();
    for name in ["<main>", "vm_exec_core", "longest_match"] {
        assert!(data["funcs"].as_array().unwrap().iter().any(|function| function["name"] == name));
    }
    assert_eq!(
        [&data["weights"][0]["name"], &data["weights"][1]["name"], &data["initial"]["weight"]],
        ["wall", "cpu", "cpu"]
    );
    assert_eq!(data["collections"][0]["pause"], 100 * MS);
}

fn snapshot(inspection: &stackbraid_profile::Inspection, side_by_side: bool) -> String {
    let filter = FrameFilter { view: View::Mixed, recovered: true };
    let mut printer = Printer { filter, debug: &mut shop::debug, colour: false };
    written(|out| printer.write_text(inspection, side_by_side, out))
}

#[test]
fn a_snapshot_lists_each_threads_frames_from_the_leaf() {
    assert_has(
        &snapshot(&shop::inspection(), false),
        &[
            r#""main" (tid 100): running, holds the GVL native longest_match [inlined] libz.so"#,
            "cfunc Zlib.deflate ruby Shop#pack /app/shop.rb:5 ruby <main> /app/shop.rb:9 Thread",
            r#""worker" (tid 101): blocked, waits to join "main" (tid 100)"#,
        ],
    );
}

#[test]
fn side_by_side_a_frame_stands_in_each_stack_that_has_it() {
    assert_has(
        &snapshot(&shop::inspection(), true),
        &[
            "deflate | | deflate | Zlib.deflate | Zlib.deflate",
            "| <main> | <main> vm_exec_core | |",
        ],
    );
}

#[test]
fn a_deadlock_is_reported_once() {
    let mut inspection = shop::inspection();
    assert!(!snapshot(&inspection, false).contains("Deadlock"));
    inspection.threads[0].waits_for = Some(Wait { reason: WaitReason::Mutex, thread: 1 });
    assert_eq!(snapshot(&inspection, false).matches("Deadlock").count(), 1);
}

#[test]
fn gc_prints_figures_rates_and_collections() {
    let (before, after) = (&shop::heap(2), &shop::heap(3));
    // A page of Ruby 3.1 has 16 KiB.
    assert_has(
        &written(|out| gc::write_figures(after, out)),
        &["so far 3 count", "in use 64 1.0 MiB"],
    );
    let change = gc::rates::Change { before, after, span_ns: 2000 * MS };
    assert_has(&change.row(4000 * MS), &["4.0s 0.5 0.0 25.0%", "64 8.0 MiB"]);
    assert_has(
        &gc::event_line(&shop::collection()),
        &["0.900s 3 major newobj 1 100 ms 100 ms shop.rb:2 in Shop#price"],
    );
}

#[test]
fn each_format_of_a_diff_has_the_shares_of_the_method_that_grew() {
    let profiles = [1000, 4000].map(|price| {
        let stacks = format!("main;A#parse 2000\nmain;A#render 2000\nmain;A#price {price}\n");
        let mut loader = Loader::new(Selection::default());
        loader.add(Cursor::new(stacks), &mut |_| None).unwrap();
        loader.finish().unwrap()
    });
    let [before, after] =
        profiles.each_ref().map(|profile| Input { name: "run", profile, weight: Weight::Samples });
    let diff = Diff::new(before, after);
    let (row, label) = ("+150% 20.0% 50.0%", "A#price 20.0% → 50.0% ▲");
    for (format, phrases) in [
        (diff::Format::Summary, &[row][..]),
        (diff::Format::Flamegraph, &[label]),
        (diff::Format::Html, &[r#""amounts":[200000000.0,500000000.0]"#, r#""change":"grown""#]),
        (
            diff::Format::Json,
            &[
                r#""name":"A#price","kind":"ruby","before":{"total":0.2,"self":0.2,"amount":0.2},"after":{"total":0.5"#,
            ],
        ),
    ] {
        assert_has(&written(|out| diff.write(format, out)), phrases);
    }
}
