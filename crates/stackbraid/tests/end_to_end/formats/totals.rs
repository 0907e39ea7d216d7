//! Every format gives the same sums, under every choice.

use stackbraid_profile::{Clock, Start, Weights};

use super::readers::{FORMATS, read_each};
use super::shop::{RUNNING, Script, ruby, shop};
use crate::support::*;

/// Options, the sum of all, and some functions with their self and their total.
type Case = (&'static str, u32, &'static [(&'static str, u32, u32)]);

const CASES: [Case; 9] = [
    (
        "",
        7500,
        &[
            ("<main>", 0, 4000),
            ("Shop#price", 1100, 1100),
            ("Shop#walk", 0, 300),
            ("Kernel#sleep", 1900, 1900),
            ("longest_match", 500, 500),
            ("Cart.Sum", 700, 700),
            ("vm_exec_core", 0, 0),
        ],
    ),
    (
        "--weight cpu --frames ruby",
        3200,
        &[("Shop#walk", 300, 300), ("Zlib.deflate", 500, 500), ("Cart.Sum", 700, 700)],
    ),
    ("--weight allocations", 3000, &[("Shop#pack", 0, 3000), ("Shop#price", 0, 0)]),
    (
        "--from 900ms --to 2.5s",
        1600 + 1600 + 100,
        &[("Shop#price", 200, 200), ("Kernel#sleep", 400, 400), ("Shop#wait", 1100, 1100)],
    ),
    ("--process 200 --frames native", 1000, &[("Program.Main", 700, 1000), ("Cart.Sum", 0, 0)]),
    ("--thread 101", 2500, &[("Shop#wait", 2000, 2000), ("<main>", 0, 0)]),
    (
        "--thread main --fold rack --fold libz",
        4000,
        &[
            ("<main>", 200, 4000),
            ("Rack::Builder#call", 0, 0),
            ("Array#each", 0, 0),
            ("Zlib.deflate", 500, 500),
        ],
    ),
    (
        "--weight cpu --fold System.* --fold /shop.rb",
        3200,
        &[("Program.Main", 300, 1000), ("Array#each", 1700, 1700), ("Shop#price", 0, 0)],
    ),
    ("out.braid --weight cpu --to 1s", 4000, &[("Shop#price", 2000, 2000)]),
];

fn arguments(options: &str) -> Vec<&str> {
    ["out.braid"].into_iter().chain(options.split_whitespace()).collect()
}

#[test]
fn each_formats_reader_finds_the_sums_of_the_script() {
    let (workspace, cases) = (shop(), CASES.map(|(options, ..)| arguments(options)));
    for format in FORMATS {
        for (reading, (options, sum, functions)) in
            read_each(&workspace, format, &cases).iter().zip(CASES)
        {
            let what = format!("{format} {options}: {reading:?}");
            assert_near(reading.sum(), sum.into(), 0.01, &what);
            for &(name, own, total) in functions {
                assert_near(reading.of(name).0, own.into(), 0.01, &format!("{name} in {what}"));
                assert_near(reading.of(name).1, total.into(), 0.01, &format!("{name} in {what}"));
            }
        }
    }
}

#[test]
fn the_flame_graph_and_the_lines_have_those_sums_too() {
    let workspace = shop();
    for (options, sum, _) in CASES {
        let text = |format| {
            stdout(&succeed(
                workspace.stackbraid(&["report", "-f", format]).args(arguments(options)),
            ))
        };
        let (amount, count) = match options.contains("allocations") {
            true => (sum.to_string(), sum),
            false => (format!("{:.2} s", f64::from(sum) / 1e3), sum * 1000),
        };
        assert!(text("flamegraph").contains(&format!("total_samples=\"{count}\"")), "{options}");
        assert!(text("lines").starts_with(&format!("Hot lines in {amount} ")), "{options}");
    }
}

#[test]
fn the_formats_agree_on_a_real_recording() {
    let workspace = Workspace::new();
    let command = Ruby::system().running(&example("demo.rb"), &["0.5"]);
    let (report, _) = workspace.record(&["--clock", "cpu", "--rate", "99"], &command);
    let in_store = |row: &Row| row.frames.has("Archive.store");
    assert!(report.count(in_store) > 0);
    for format in ["collapsed", "firefox", "pprof", "callgrind", "html"] {
        for reading in read_each(&workspace, format, &[arguments("--frames ruby")]) {
            let (expected, tolerance) = match format {
                "collapsed" | "firefox" => (report.count(in_store) as f64, 0.0),
                _ => (report.cpu(in_store) * 1e3, 5.0),
            };
            assert_near(reading.of("Archive.store").1, expected, tolerance, format);
        }
    }
}

#[test]
fn a_recording_of_another_rate_weighs_by_its_time_and_one_of_another_clock_is_reported() {
    let (workspace, other) = (shop(), Workspace::new());
    let mut script =
        Script::begin_as(&other, Start { rate_hz: 10, clock: Clock::Cpu, ..Start::default() });
    script.thread((300, "slow"), 300, "main");
    let weights =
        Weights { samples: 1, cpu_ns: 100_000_000, wall_ns: 100_000_000, ..Weights::default() };
    script.add(300, 0, RUNNING, weights, &[&ruby("Slow#work", "slow.rb", 1)]);
    script.end();
    let (other, options) = (other.path("out.braid"), ["--weight", "cpu"]);
    let both = [["out.braid", &other], options].concat();
    for format in FORMATS {
        for reading in read_each(&workspace, format, std::slice::from_ref(&both)) {
            assert_near(reading.of("Slow#work").0, 100.0, 0.01, format);
            assert_near(reading.of("Shop#price").0, 1100.0, 0.01, format);
        }
    }
    assert!(stderr(&workspace.run(&["report", "out.braid", &other])).contains("--clock cpu"));
}

#[test]
fn a_fold_that_hides_nothing_is_reported() {
    let output = succeed(&mut shop().stackbraid(&["report", "out.braid", "--fold", "sinatra"]));
    assert!(stderr(&output).contains("--fold sinatra matches no gem, library or path"));
}
