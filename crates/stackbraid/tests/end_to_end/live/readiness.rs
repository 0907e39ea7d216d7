//! `record --ready-fd`

use nix::sys::signal::Signal;

use crate::support::*;

/// Descriptor 3 is what the test reads.
pub fn announcing(workspace: &Workspace) -> std::process::Command {
    announcing_under(workspace, &[])
}

pub fn announcing_under(workspace: &Workspace, wrapper: &[&str]) -> std::process::Command {
    let mut command = workspace.command("sh");
    // The tests themselves may run under `nohup`.
    command.args(["-c", r#"exec env --default-signal=HUP "$@" 3>&1 >log 2>&1"#, "sh"]);
    command.args(wrapper).args([STACKBRAID, "record", "--ready-fd", "3", "--output", "out.braid"]);
    command
}

fn record(workspace: &Workspace, options: &[&str]) -> std::process::Command {
    let mut command = announcing(workspace);
    command.args(["--format", "none"]).args(options);
    command
}

#[test]
fn what_the_target_does_after_the_newline_is_recorded() {
    let script = "$stdout.sync = true; def wanted = (i = 0; i += 1 while i < 20_000_000)
        puts :ready; gets; wanted; puts :done; sleep";
    for backend in backends() {
        let workspace = Workspace::new();
        let mut target =
            Running::ready(&workspace, &[Ruby::system().path, "-e".into(), script.into()]);
        let mut recorder =
            Running::spawn(&mut record(&workspace, &["--backend", backend, "--pid", &target.pid]));
        // The newline, and then the end.
        assert_eq!([recorder.line(), recorder.line()], ["", ""]);
        assert_eq!(target.ask("go"), "done");
        recorder.send(Signal::SIGINT);
        assert!(recorder.wait().success());
        assert!(workspace.text(&["--format", "collapsed"]).contains("Object#wanted"));
    }
}

#[test]
fn there_is_one_newline_after_a_start_and_none_after_a_failure() {
    let workspace = Workspace::new();
    let run = |options: &[&str]| record(&workspace, options).output().unwrap();
    let launched = run(&["--", "sh", "-c", "test ! -e /proc/$$/fd/3"]);
    assert_eq!((stdout(&launched).as_str(), launched.status.code()), ("\n", Some(0)));
    assert_eq!(stdout(&run(&["--pid", "4194305"])), "");
    assert_refused(
        &workspace.run(&["record", "--ready-fd", "99", "--", "true"]),
        &["--ready-fd 99", "not open"],
    );
}
