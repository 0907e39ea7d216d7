//! `record --keep-last`

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;

use super::readiness::{announcing, announcing_under};
use crate::support::*;

/// Returns once it samples.
fn start(workspace: &Workspace, options: &[&str]) -> Running {
    let mut recorder =
        Running::spawn(announcing(workspace).args(["-f", "collapsed"]).args(options));
    assert_eq!(recorder.line(), "");
    recorder
}

fn read(workspace: &Workspace, name: &str) -> Report {
    wait_until("it is written", || Path::new(&workspace.path(name)).exists());
    let output = succeed(&mut workspace.stackbraid(&["report", name, "-f", "json"]));
    assert!(!stderr(&output).contains("cut short"), "{}", stderr(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn stages(report: &Report) -> Vec<&'static str> {
    ["early", "middle", "late"]
        .into_iter()
        .filter(|stage| report.samples_in(&format!("Object#{stage}")) > 0)
        .collect()
}

#[test]
fn the_last_stretch_is_written_on_usr1_and_when_the_target_dies() {
    for backend in backends() {
        let workspace = Workspace::new();
        let mut target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
        let mut recorder =
            start(&workspace, &["--keep-last", "2s", "--backend", backend, "--pid", &target.pid]);
        let mut stay_in = |stage: &str| {
            assert_eq!(target.ask(stage), stage);
            pause(2700);
        };
        pause(1000);
        stay_in("middle");
        assert!(!Path::new(&workspace.path("out.braid")).exists());
        recorder.send(Signal::SIGUSR1);
        let asked = read(&workspace, "out.braid");
        assert_eq!((stages(&asked), asked.duration_s), (vec!["middle"], 2.0));
        // It has slept since before this stretch began, and was announced only then.
        let asleep = asked.wall(|row| row.thread == "listener" && row.frames.has("IO#each_line"));
        assert_near(asleep, 2.0, 0.3, "the listener's sleep");

        stay_in("late");
        target.send(Signal::SIGKILL);
        assert!(recorder.wait().success());
        assert_eq!(stages(&read(&workspace, "out.braid")), ["late"]);
        assert_eq!(stages(&read(&workspace, "out.1.braid")), ["middle"]);
        assert!(
            fs::read_to_string(workspace.path("out.collapsed")).unwrap().contains("Object#late")
        );
    }
}

#[test]
fn it_is_written_at_our_own_end_and_no_earlier_copy_is_lost() {
    let workspace = Workspace::new();
    let mut target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    workspace.write("out.1.braid", "an older incident");
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let mut recorder = start(&workspace, &["--keep-last", "1h", "--pid", &target.pid]);
        pause(400);
        recorder.send(Signal::SIGUSR1);
        pause(100);
        recorder.send(signal);
        assert!(recorder.wait().success());
        assert_eq!(stages(&read(&workspace, "out.braid")), ["early"]);
        fs::remove_file(workspace.path("out.braid")).unwrap();
    }
    assert_eq!(fs::read(workspace.path("out.1.braid")).unwrap(), b"an older incident");
    assert_eq!(target.ask("late"), "late");
}

#[test]
fn under_nohup_it_outlives_a_hangup() {
    let workspace = Workspace::new();
    let mut target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    let options = ["-f", "none", "--keep-last", "1h", "--pid", &target.pid];
    let mut recorder = Running::spawn(announcing_under(&workspace, &["nohup"]).args(options));
    assert_eq!(recorder.line(), "");
    pause(400);
    recorder.send(Signal::SIGHUP);
    pause(400);
    assert_eq!(target.ask("late"), "late");
    pause(400);
    recorder.send(Signal::SIGTERM);
    assert!(recorder.wait().success());
    assert_eq!(stages(&read(&workspace, "out.braid")), ["early", "late"]);
}

#[test]
fn a_place_that_can_not_be_written_is_refused_at_the_start() {
    let workspace = Workspace::new();
    let output = workspace.run(&[
        "record",
        "--keep-last",
        "1m",
        "-o",
        "missing/x.braid",
        "--",
        "touch",
        "ran",
    ]);
    assert_refused(&output, &["can't write missing/x.braid"]);
    assert!(!Path::new(&workspace.path("ran")).exists());
    assert!(
        stderr(&workspace.run(&["record", "--keep-last", "0", "--", "true"]))
            .contains("1s or longer")
    );
}
