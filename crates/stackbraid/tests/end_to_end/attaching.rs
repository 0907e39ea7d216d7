//! Attaching, and the start of a program.

use std::os::unix::process::CommandExt;

use crate::support::*;

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

#[test]
fn a_wrapper_that_execs_ruby_gives_a_profile() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    let script = format!("require '{}'; spin(0.25)", fixture("support"));
    workspace.write("Gemfile", "");
    let other = Ruby::conda("3.4.8").unwrap_or(Ruby::system());
    for backend in backends() {
        for command in [
            words(&["sh", "-c", "exec \"$0\" -e \"$1\"", &ruby.path, &script]),
            words(&["/usr/bin/bundle", "exec", &ruby.path, "-e", &script]),
            words(&[&ruby.path, "-e", "exec(*ARGV)", "--", &other.path, "-e", &script]),
            words(&[
                "setarch",
                "-R",
                &ruby.path,
                "-e",
                "exec(*ARGV)",
                "--",
                &other.path,
                "-e",
                &script,
            ]),
            words(&["/lib64/ld-linux-x86-64.so.2", &ruby.path, "-e", &script]),
        ] {
            let (report, _) = workspace
                .record(&["--backend", backend, "--no-subprocesses", "--rate", "500"], &command);
            assert!(
                report.count(|row| row.quality == "exact" && row.frames.has("Object#spin")) > 40,
                "{backend}: {command:?}"
            );
        }
    }
}

#[test]
fn a_ruby_that_waits_for_its_script_has_native_frames() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let target = Running::start(&workspace, &words(&[&ruby.path, "--disable-gems"])).asleep();
        let snapshot = workspace.snapshot(&["--pid", &target.pid, "--frames", "all"]);
        assert!(
            snapshot.threads[0].quality == "exact"
                && snapshot.threads[0].frames.has("ruby_options"),
            "{snapshot:?}"
        );
        let (report, _) = workspace.record(&["--pid", &target.pid, "--duration", "200ms"], &[]);
        assert!(report.wall(|row| row.frames.has("ruby_options")) > 0.15);
    }
}

#[test]
fn a_short_script_has_named_ruby_frames() {
    for ruby in Ruby::all() {
        for backend in backends() {
            statistical(|bounds| {
                let (report, _) = Workspace::new().record(
                    &["--backend", backend, "--rate", "1000"],
                    &ruby.fixture("shapes.rb", &["short"]),
                );
                let in_script =
                    |row: &Row| row.frames.has("ruby_run_node") && !row.frames.has("ruby_cleanup");
                let named = report.count(|row| row.frames.has("<main>") && !row.frames.has_gap());
                let failed = report.count(|row| in_script(row) && row.frames.has_gap());
                bounds.require(
                    named > 40 && failed * 20 <= named + failed,
                    &format!("{ruby:?} on {backend}: {named} named, {failed} not"),
                );
            });
        }
    }
}

#[test]
fn a_very_high_rate_is_served_as_far_as_it_can_be_and_the_summary_says_how_far() {
    for backend in backends() {
        for rate in ["10000", "1000000"] {
            statistical(|bounds| {
                let workspace = Workspace::new();
                let (report, output) = workspace.record(
                    &["--backend", backend, "--rate", rate],
                    &Ruby::system().fixture("shapes.rb", &["short"]),
                );
                let achieved = report.count(|_| true) as f64 / report.cpu(|_| true);
                bounds.require(
                    report.samples_in("Object#spin") > 50,
                    &format!("{backend} at {rate}"),
                );
                assert!(
                    stderr(&output).contains(&format!("at {rate} Hz ({achieved:.0} Hz achieved)")),
                    "{}",
                    stderr(&output)
                );
            });
        }
    }
}

#[test]
fn without_privileges_a_command_is_sampled_by_ptrace_and_the_summary_says_why() {
    let workspace = Workspace::new();
    let script = workspace.write("demo.rb", std::fs::read(example("demo.rb")).unwrap());
    let output = succeed(&mut workspace.unprivileged(&[
        "record",
        "-o",
        "out.braid",
        "--",
        &Ruby::system().path,
        &script,
        "0.5",
    ]));
    assert!(stderr(&output).contains("fell back from eBPF: no permission"), "{}", stderr(&output));
    let report = workspace.report(&[]);
    assert!(report.backend == "ptrace" && report.samples_in("Archive.store") > 5);

    let refused = workspace
        .unprivileged(&["record", "--backend", "ebpf", "--", "touch", "ran"])
        .output()
        .unwrap();
    assert_refused(&refused, &["CAP_BPF", "--backend ptrace"]);
    pause(100);
    assert!(!std::fs::exists(workspace.path("ran")).unwrap());
}

#[test]
fn an_unknown_patch_release_works_and_an_unknown_series_without_dwarf_is_refused() {
    let Some(ruby) = Ruby::conda("3.4.8") else { return };
    let workspace = Workspace::new();
    let library = ruby.path.replace("bin/ruby", "lib/libruby.so.3.4");
    let disguised_as = |version: &str| {
        let bytes = ruby.renamed(&library, version);
        let command = ruby.fixture("shapes.rb", &["forever"]);
        let mut run = workspace.command(&command[0]);
        Running::spawn(
            run.args(&command[1..])
                .env("LD_PRELOAD", workspace.write(&format!("libruby-{version}.so"), bytes)),
        )
        .when_ready()
    };
    let target = disguised_as("3.4.0");
    let snapshot = workspace.snapshot(&["--pid", &target.pid]);
    assert!(
        snapshot.runtime.as_ref().unwrap().version == "3.4.0"
            && snapshot.thread("main").frames.has("Object#forever")
    );
    for (version, words) in
        [("9.1.0", ["too new", "later stackbraid"]), ("3.1.0", ["failed validation", "report it"])]
    {
        let mut target = disguised_as(version);
        assert_refused(&workspace.run(&["record", "--pid", &target.pid]), &words);
        assert_refused(&workspace.run(&["snapshot", "--pid", &target.pid]), &words);
        assert_eq!(target.ask("alive?"), "alive?");
    }
}

#[test]
fn an_old_ruby_is_refused_by_pid_and_gets_native_frames_when_launched() {
    let Some(ruby) = Ruby::conda("2.7.2") else { return };
    let workspace = Workspace::new();
    let target = Running::ready(
        &workspace,
        &words(&[&ruby.path, "-e", "$stdout.sync = true; puts :ready; sleep"]),
    );
    assert_refused(
        &workspace.run(&["record", "--pid", &target.pid]),
        &["2.7.2 is too old", "3.1 and later"],
    );
    let (report, output) =
        workspace.record(&[], &words(&[&ruby.path, "-e", "10_000_000.times {}"]));
    assert!(
        stderr(&output).contains("warning: Ruby 2.7.2 is too old")
            && report.samples_in("ruby_run_node") > 10
    );
}

#[test]
fn a_recording_runs_its_full_length_while_threads_and_children_come_and_go() {
    for backend in backends() {
        let workspace = Workspace::new();
        let target =
            Running::ready(&workspace, &Ruby::system().fixture("shapes.rb", &["restless"]));
        let (report, output) = workspace
            .record(&["--backend", backend, "--pid", &target.pid, "--duration", "1500ms"], &[]);
        assert!(
            report.duration_s >= 1.5 && stderr(&output).contains("until the duration was over"),
            "{}",
            stderr(&output)
        );
        assert!(workspace.report(&["--from", "1s"]).samples_in("Object#spin") > 0, "{backend}");
    }
}

#[test]
fn the_recording_of_a_process_ends_when_it_does() {
    for backend in backends() {
        let workspace = Workspace::new();
        let script = format!("require '{}'; puts :ready; spin(0.5)", fixture("support"));
        let target = Running::ready(&workspace, &words(&[&Ruby::system().path, "-e", &script]));
        let (report, output) = workspace.record(&["--backend", backend, "--pid", &target.pid], &[]);
        assert!(
            report.samples_in("Object#spin") > 10
                && stderr(&output).contains("until the process exited"),
            "{}",
            stderr(&output)
        );
    }
}

#[test]
fn as_the_targets_child_we_do_not_sample_ourselves() {
    for backend in backends() {
        let workspace = Workspace::new();
        let script = format!(
            "require '{}'; child = spawn(*ARGV, $$.to_s); spin(0.01) until Process.wait(child, Process::WNOHANG); print $$",
            fixture("support")
        );
        let record = [
            STACKBRAID,
            "record",
            "--backend",
            backend,
            "-o",
            "out.braid",
            "--duration",
            "300ms",
            "--pid",
        ];
        if *backend == "ptrace" && !is_root("tracing one's parent") {
            continue;
        }
        let pid = stdout(&succeed(
            workspace
                .command(Ruby::system().path)
                .args(["-e", &script, "--"])
                .args(record)
                .process_group(0),
        ));
        let report = workspace.report(&[]);
        assert!(
            report.samples_in("Object#spin") > 0
                && report.stacks.iter().all(|row| row.pid.to_string() == pid)
        );
    }
}
