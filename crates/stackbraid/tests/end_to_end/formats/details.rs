//! What single formats hold beside their sums.

use std::io::Read;
use std::process::Stdio;

use super::readers::{callgrind_annotate, pprof, read_each};
use super::shop::shop;
use crate::support::*;

/// Whether some line has these words, in this order.
pub fn has_line(text: &str, words: &str) -> bool {
    text.lines().any(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").contains(words))
}

#[test]
fn pprof_has_inlined_frames_mappings_lines_and_labels() {
    let workspace = shop();
    workspace.text(&["--output", "out.pb.gz"]);
    let file = workspace.path("out.pb.gz");
    let Some(raw) = pprof(&file, &["-raw"]) else { return };
    assert!(has_line(&raw, "/lib/libz.so.1 0000000e"), "{raw}");
    assert!(has_line(&raw, &format!("Shop#price {}:2", workspace.path("shop.rb"))), "{raw}");
    let top = pprof(&file, &["-top"]).unwrap();
    assert!(top.contains("longest_match (inline)") && top.contains("Cart.Sum (inline)"), "{top}");
    for (label, share) in
        [("state=waiting_for_gvl", "2000"), ("gc=marking", "100"), ("pid=200", "1000")]
    {
        let top = pprof(&file, &["-top", "-unit=ms", &format!("-tagfocus={label}")]).unwrap();
        assert!(top.contains(&format!("accounting for {share}ms")), "{top}");
    }
}

#[test]
fn firefox_has_threads_and_markers() {
    for reading in read_each(&shop(), "firefox", &[vec!["out.braid", "--weight", "cpu"]]) {
        for marker in [
            ": GC: Major GC: 2000+100",
            ": Waiting for the GVL: Waiting for the GVL: 0+2000",
            ": Blocked holding the GVL: Blocked holding the GVL: 2000+400",
        ] {
            assert!(reading.notes.iter().any(|note| note.ends_with(marker)), "{reading:?}");
        }
        assert_eq!(reading.notes.len(), 3 + 3, "{reading:?}");
    }
}

#[test]
fn callgrind_and_lines_put_the_time_beside_the_source() {
    let workspace = shop();
    let lines = workspace.text(&["--format", "lines", "--weight", "cpu"]);
    for line in [
        "34.4% 1.10 s 34.4% 1.10 s 2 items.sum(&:price)",
        "9.4% 300 ms 9.4% 300 ms 7 def walk = walk",
        "15.6% 500 ms 1 while (*scan++",
        "65.6% 2.10 s 9 run Shop",
        "6.2% 200 ms 53.1% 1.70 s 30 (Rack::Builder#call)",
        "32.8% 1.05 s in stacks with no line",
    ] {
        assert!(has_line(&lines, line), "{line} in\n{lines}");
    }
    workspace.text(&["--output", "callgrind.out.1"]);
    let options =
        ["--show=Samples", "--show-percs=no", "--auto=no", &workspace.path("callgrind.out.1")];
    if let Some(text) = callgrind_annotate(&workspace.path("shop.rb"), &options) {
        assert!(has_line(&text, "1,100 items.sum(&:price)"), "{text}");
    }
}

#[test]
fn an_outputs_ending_chooses_its_format() {
    let workspace = shop();
    for (name, format) in [
        ("x.HTML", "html"),
        ("x.txt", "summary"),
        ("x.lines.txt", "lines"),
        ("x.json", "json"),
        ("x.folded", "collapsed"),
        ("x.svg", "flamegraph"),
        ("x.firefox.json", "firefox"),
        ("x.speedscope.json", "speedscope"),
        ("x.pprof", "pprof"),
        ("x.callgrind", "callgrind"),
    ] {
        workspace.text(&["--output", name]);
        let printed = workspace.run(&["report", "out.braid", "--format", format]).stdout;
        assert!(std::fs::read(workspace.path(name)).unwrap() == printed, "{name}");
    }
}

#[test]
fn a_long_report_shows_its_progress_on_a_terminal_and_nowhere_else() {
    let workspace = shop();
    // A pipe that is slow to fill makes any report long.
    let report = format!("(sleep 1; cat out.braid) | {STACKBRAID} report - --output x.html");
    let mut script = workspace.command("script");
    script.args(["-qec", &report, "/dev/null"]).env("TERM", "xterm");
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut screen = String::new();
    child.stdout.take().unwrap().read_to_string(&mut screen).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(screen.contains("reading -: ") && screen.ends_with("\x1b[2K"), "{screen:?}");
    assert_eq!(stderr(&succeed(workspace.command("sh").args(["-c", &report]))), "");
}
