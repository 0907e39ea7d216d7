//! The recording file.

use std::fs;

use nix::sys::signal::Signal;

use crate::live::readiness::{announcing, announcing_under};
use crate::support::*;

#[test]
fn a_recording_of_format_2_opens_whole() {
    let workspace = Workspace::new();
    workspace.write("out.braid", fs::read(fixture("../recordings/version-2.braid")).unwrap());
    assert_eq!(stderr(&workspace.run(&["report", "out.braid"])), "");
    // The numbers are those of the release that made the file, from examples/demo.rb.
    let (report, samples) =
        (workspace.report(&[]), Counts { exact: 114, transitional: 1, partial: 0, lost: 0 });
    assert_eq!((&report.samples, &*report.backend, report.rate_hz), (&samples, "ebpf", 249));
    let row = report
        .stacks
        .iter()
        .find(|row| row.frames.has_run(&["<main>", "Archive.store", "Zlib::Deflate.deflate"]))
        .unwrap();
    let store = row.frames.find("Archive.store").unwrap();
    assert_eq!(
        (store.file.as_deref(), store.line, &*row.thread),
        (Some("demo.rb"), Some(25), "main")
    );
    assert!(workspace.text(&[]).contains("in 21 collections"));
}

#[test]
fn a_cut_file_opens_with_a_warning_and_other_files_are_refused() {
    let workspace = Workspace::new();
    let (whole, _) = workspace.record(&[], &Ruby::system().running(&example("demo.rb"), &["1.5"]));
    let bytes = fs::read(workspace.path("out.braid")).unwrap();
    workspace.write("out.braid", &bytes[..bytes.len() - 10]);
    assert!(stderr(&workspace.run(&["report", "out.braid"])).contains("cut short"));
    assert!((1..whole.count(|_| true)).contains(&workspace.report(&[]).count(|_| true)));

    workspace.write("out.braid", [&bytes[..8], &[99, 0, 0, 0], &bytes[12..]].concat());
    assert_refused(&workspace.run(&["report", "out.braid"]), &["format 99", "upgrade"]);
    workspace.write("out.braid", [&bytes[..8], &[1, 0, 0, 0], &bytes[12..]].concat());
    assert_refused(&workspace.run(&["report", "out.braid"]), &["format 1", "record again"]);
    assert_refused(
        &workspace.run(&["report", &example("demo.rb")]),
        &["not a stackbraid recording"],
    );
}

#[test]
fn output_names_the_result_and_the_other_file_goes_beside_it() {
    for (options, expected) in [
        (&["--output", "x.svg"][..], &["x.braid", "x.svg"][..]),
        (&["--output", "x.braid"], &["x.braid", "x.html"]),
        (&["--output", "x.1.speedscope.json"], &["x..braid", "x..speedscope.json"]),
        (&["--output", "x.braid", "--format", "json"], &["x.braid", "x.json"]),
        (&["--output", "x.out", "--format", "collapsed"], &["x.braid", "x.out"]),
        (&["--output", "x.braid", "--format", "none"], &["x.braid"]),
        (&[], &["stackbraid--.braid", "stackbraid--.html"]),
    ] {
        let workspace = Workspace::new();
        let output =
            succeed(workspace.stackbraid(&["record"]).args(options).args(["--", "echo", "mine"]));
        let names = fs::read_dir(workspace.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.map(|name| name.replace(char::is_numeric, "")).collect();
        names.sort();
        assert_eq!(
            (names, stdout(&output)),
            (expected.iter().map(|&name| name.to_owned()).collect(), "mine\n".to_owned())
        );
    }
}

#[test]
fn a_hangup_ends_a_recording_as_term_does() {
    let (workspace, command) = (Workspace::new(), Ruby::system().fixture("stages.rb", &[]));
    let target = Running::ready(&workspace, &command);
    let attached = vec!["--pid".to_owned(), target.pid.clone()];
    // A shell gives 129 for a command that HUP has ended.
    for (arguments, status) in [(attached, 0), ([vec!["--".into()], command].concat(), 129)] {
        let workspace = Workspace::new();
        let mut recorder = Running::spawn(announcing(&workspace).args(arguments));
        assert_eq!(recorder.line(), "");
        pause(700);
        recorder.send(Signal::SIGHUP);
        assert_eq!(recorder.wait().code(), Some(status));
        assert_eq!(stderr(&workspace.run(&["report", "out.braid"])), "");
        assert!(fs::read_to_string(workspace.path("out.html")).unwrap().contains("Object#early"));
    }
}

#[test]
fn under_nohup_a_recording_outlives_a_hangup() {
    let workspace = Workspace::new();
    let target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    let options = ["--pid", &target.pid, "--duration", "1s"];
    let mut recorder = Running::spawn(announcing_under(&workspace, &["nohup"]).args(options));
    assert_eq!(recorder.line(), "");
    recorder.send(Signal::SIGHUP);
    assert!(recorder.wait().success());
    assert!(workspace.report(&[]).duration_s >= 1.0);
}

#[test]
fn several_recordings_add_up() {
    let workspace = Workspace::new();
    let (one, _) = workspace.record(&[], &Ruby::system().fixture("shapes.rb", &["short"]));
    assert_eq!(
        workspace.report(&["out.braid"]).samples_in("Object#spin"),
        2 * one.samples_in("Object#spin")
    );
}
