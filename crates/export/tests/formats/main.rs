//! Each format of the recording in `shop.rs`. The end-to-end tests try them on their real readers.

mod shop;

use std::io::Read;

use prost::Message;
use serde_json::{Value, json};
use stackbraid_export::*;
use stackbraid_profile::aggregate::Weight;
use stackbraid_profile::view::{FrameFilter, View};

use self::shop::{MS, assert_has, report, written};

fn parsed(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn column(list: &Value, key: &str) -> Value {
    items(list).map(|item| item[key].clone()).collect()
}

#[test]
fn collapsed_stacks_count_a_wait_as_the_samples_that_fit_in_it() {
    let on_cpu = "<main>;Shop#pack;Zlib.deflate;deflate;longest_match 300\n<main>;Shop#price 700\n";
    assert_eq!(report(collapsed::DETAIL, collapsed::write, Weight::Cpu), on_cpu);
    assert_eq!(
        report(collapsed::DETAIL, collapsed::write, Weight::Wall),
        format!("{on_cpu}Shop#wait;Kernel#sleep 1000\n")
    );
}

#[test]
fn a_flame_graph_gives_each_frame_its_time_and_share() {
    assert_has(
        &report(flamegraph::DETAIL, flamegraph::write, Weight::Cpu),
        &[
            "shop: 1.00 s on the CPU",
            "&lt;main&gt; (1,000,000 µs, 100.00%)",
            "Shop#price (700,000 µs, 70.00%)",
            "longest_match [inlined] (300,000 µs, 30.00%)",
        ],
    );
}

#[test]
fn json_has_each_stack_with_its_state_and_lines() {
    let report = parsed(report(json::DETAIL, json::write, Weight::Wall));
    let stacks = &report["stacks"];
    assert_eq!(
        report["samples"],
        json!({ "exact": 1000, "transitional": 0, "partial": 0, "lost": 0 })
    );
    assert_eq!(column(stacks, "wall_s"), json!([1.0, 0.6, 0.3, 0.1]));
    assert_eq!(column(stacks, "state"), json!(["blocked", "running", "running", "running"]));
    assert_eq!(column(stacks, "gc"), json!([null, null, null, "marking"]));
    assert_eq!(column(&stacks[1]["frames"], "line"), json!([9, 2]));
    assert_eq!(
        column(&stacks[2]["frames"], "recovered"),
        json!([null, null, null, null, "inlined"])
    );
    assert_eq!(column(&report["collections"], "pause_s"), json!([0.1]));
    assert_eq!(report["heap"][0]["stat"]["count"], 2);
}

#[test]
fn json_of_a_snapshot_has_the_frames_of_its_view_and_names_the_awaited_thread() {
    let filter = FrameFilter { view: View::Native, recovered: true };
    let process = parsed(written(|out| {
        json::write_snapshot(&shop::inspection(), filter, &mut shop::debug, out)
    }));
    let threads = &process["threads"];
    assert_eq!(
        column(&threads[0]["frames"], "name"),
        json!(["vm_exec_core", "deflate", "longest_match"])
    );
    assert_eq!(threads[1]["waits_for"], json!({ "reason": "join", "tid": 100, "name": "main" }));
    assert_eq!(process["deadlocks"], json!([]));
}

#[test]
fn json_of_a_heap_has_rubys_keys() {
    let heap = parsed(written(|out| json::write_heap_figures(100, &shop::heap(2), out)));
    let stat = json!({ "count": 2, "minor_gc_count": 2, "time": 1000, "heap_allocated_pages": 64 });
    assert_eq!((&heap["pid"], &heap["stat"]), (&json!(100), &stat));
}

#[test]
fn prometheus_gets_counters_gauges_and_seconds() {
    assert_has(
        &written(|out| prometheus::write(&[(100, shop::heap(3))], out)),
        &[
            r#"# TYPE ruby_gc_collections_total counter ruby_gc_collections_total{pid="100"} 3 "#,
            r#"ruby_gc_time_seconds_total{pid="100"} 1.5 "#,
            r#"# TYPE ruby_gc_heap_allocated_pages gauge ruby_gc_heap_allocated_pages{pid="100"} 64 "#,
        ],
    );
}

#[test]
fn speedscope_gets_each_threads_stacks_in_order_of_time() {
    let document = parsed(report(speedscope::DETAIL, speedscope::write, Weight::Wall));
    let (threads, frames) = (&document["profiles"], &document["shared"]["frames"]);
    assert_eq!(
        column(threads, "name"),
        json!(["main (pid 100, tid 100)", "worker (pid 100, tid 101)"])
    );
    assert_eq!(column(threads, "weights"), json!([[600 * MS, 300 * MS, 100 * MS], [1000 * MS]]));
    let leaf =
        |stack| frames[items(stack).last().unwrap().as_u64().unwrap() as usize]["name"].clone();
    let leaves: Vec<_> = items(&threads[0]["samples"]).map(leaf).collect();
    assert_eq!(leaves, ["Shop#price", "longest_match", "Shop#price"]);
}

#[test]
fn firefox_gets_a_waits_samples_and_a_collections_marker() {
    let document = parsed(report(firefox::DETAIL, firefox::write, Weight::Wall));
    let threads = &document["threads"];
    assert_eq!(column(threads, "name"), json!(["shop", "worker"]));
    for thread in items(threads) {
        let weights = items(&thread["samples"]["weight"]).map(|weight| weight.as_u64().unwrap());
        assert_eq!(weights.sum::<u64>(), 1000);
    }
    let markers = &threads[0]["markers"];
    assert_eq!((&markers["startTime"], &markers["endTime"]), (&json!([900.0]), &json!([1000.0])));
    assert!(items(&threads[0]["stringArray"]).any(|text| text == "Major GC"));

    let (frames, functions) = (&threads[0]["frameTable"], &threads[0]["funcTable"]);
    let text = |column: &str, function: &Value| {
        let index = functions[column][function.as_u64().unwrap() as usize].as_u64()?;
        threads[0]["stringArray"][index as usize].as_str()
    };
    let places: Vec<_> = items(&frames["func"])
        .zip(items(&frames["line"]))
        .map(|(function, line)| (text("name", function), text("fileName", function), line.as_u64()))
        .collect();
    assert!(places.contains(&(Some("Shop#pack"), Some("/app/shop.rb"), Some(5))), "{places:?}");
    assert!(places.contains(&(Some("Zlib.deflate"), None, None)), "{places:?}");
}

#[test]
fn callgrind_gets_the_cost_of_each_line_and_call() {
    assert_has(
        &report(callgrind::DETAIL, callgrind::write, Weight::Samples),
        &[
            "events: Samples CpuNs WallNs summary: 1000 1000000000 2000000000",
            "Shop#price calls=1 0 9 700 700000000 700000000",
            "Shop#pack calls=1 0 9 300 300000000 300000000",
            " 2 700 700000000 700000000",
        ],
    );
}

/// The field numbers are those of pprof's `profile.proto`.
#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "2")]
    sample: Vec<PprofSample>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct PprofSample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
}

#[test]
fn pprof_gets_every_weight_and_no_location_for_an_inlined_frame() {
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    pprof::write(&shop::profile(pprof::DETAIL), Weight::Cpu, &mut packed).unwrap();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    let Pprof { sample, string_table, default_sample_type } = Pprof::decode(&bytes[..]).unwrap();
    let on_cpu = |ms| vec![ms, ms * MS, ms * MS];
    assert_eq!(
        sample.into_iter().map(|one| (one.location_id.len(), one.value)).collect::<Vec<_>>(),
        [(2, on_cpu(600)), (4, on_cpu(300)), (2, on_cpu(100)), (2, vec![0, 0, 1000 * MS])]
    );
    assert_eq!((&*string_table[0], &*string_table[default_sample_type as usize]), ("", "cpu"));
    assert!(string_table.contains(&"longest_match".to_owned()));
}
