//! Core files.

use std::fs;

use crate::support::*;

#[test]
fn a_core_has_the_stacks_that_the_process_had() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let target = Running::ready(&workspace, &ruby.fixture("locks.rb", &[])).asleep();
        let live = workspace.snapshot(&["--pid", &target.pid, "--frames", "all"]);
        let core = target.dump(&workspace);
        drop(target);
        let dumped = workspace.snapshot(&["--core", &core, "--frames", "all"]);
        assert_eq!((dumped.pid, dumped.deadlocks.len()), (live.pid, 1));
        for name in ["main", "ab", "visitor", "joiner"] {
            let (live, dumped) = (live.thread(name), dumped.thread(name));
            assert_eq!(
                (dumped.frames.names(), dumped.tid, &dumped.state),
                (live.frames.names(), live.tid, &live.state),
                "{ruby:?}"
            );
        }
    }
}

/// The core of a Ruby that crashed in an extension, printed its `[BUG]` and aborted.
fn crashed(workspace: &Workspace, ruby: &Ruby) -> String {
    ruby.compile_native(workspace);
    let words = ruby.fixture("shapes.rb", &["crash"]);
    if fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().trim() == "core" {
        workspace
            .command("sh")
            .args(["-c", "ulimit -c unlimited && exec \"$@\"", "sh"])
            .args(words)
            .output()
            .unwrap();
    } else {
        let script =
            ["-ex", "handle SIGSEGV nostop pass", "-ex", "run", "-ex", "gcore core", "--args"];
        succeed(workspace.command("gdb").arg("-batch").args(script).args(words));
    }
    let mut names = fs::read_dir(workspace.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    workspace.path(&names.find(|name| name.starts_with("core")).expect("a core file"))
}

#[test]
fn a_crash_is_unwound_through_the_signal_frame() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let snapshot = workspace.snapshot(&["--core", &crashed(&workspace, &ruby)]);
        let main = snapshot.thread("main");
        assert!(
            main.frames.has_run(&["Object#crash", "Native.crash", "crash", "write_through"]),
            "{ruby:?}: {:?}",
            main.frames.names()
        );
        assert_eq!(snapshot.process, format!("{} {}", ruby.path, fixture("shapes.rb")));
        assert!(main.quality == "exact" && main.state == "running", "{ruby:?}: {main:?}");
    }
}

#[test]
fn a_changed_library_is_reported_and_a_cut_core_gives_a_message() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    let core = crashed(&workspace, &ruby);
    ruby.compile(&workspace, &fixture("native.c"), &["-O0"]);
    let output = succeed(&mut workspace.stackbraid(&["snapshot", "--core", &core]));
    assert!(stderr(&output).contains("native.so has another build id"), "{}", stderr(&output));
    assert!(
        stdout(&output).contains("Native.crash") && !stdout(&output).contains("write_through"),
        "{}",
        stdout(&output)
    );

    let size = fs::metadata(&core).unwrap().len();
    for length in [size - 5000, size / 2, size / 50, 20_000, 100, 10] {
        fs::File::options().write(true).open(&core).unwrap().set_len(length).unwrap();
        let output = workspace.run(&["snapshot", "--core", &core]);
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}", stderr(&output));
        assert!(
            stderr(&output).contains(if length > 10 { "cut short" } else { "not an ELF core" }),
            "{length}: {}",
            stderr(&output)
        );
    }
}
