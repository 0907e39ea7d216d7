//! Families of processes, and Rubies inside other programs.

use crate::support::*;

#[test]
fn forks_daemons_and_other_programs_are_followed() {
    for (ruby, backend) in [Some(Ruby::system()), Ruby::conda("4.0.6")]
        .iter()
        .flatten()
        .flat_map(|ruby| backends().iter().map(move |backend| (ruby, backend)))
    {
        statistical(|bounds| {
            let (workspace, context) = (Workspace::new(), format!("{ruby:?} on {backend}"));
            let command = ruby.fixture("family.rb", &[&ruby.path]);
            let (report, _) =
                workspace.record(&["--backend", backend, "--rate", "1000", "--values"], &command);
            let exact = |title: &str, method: &str| {
                report.count(|row| {
                    row.process.contains(title) && row.quality == "exact" && row.frames.has(method)
                })
            };
            bounds.require(exact("brief child", "Object#in_brief_child") > 15, &context);
            bounds.require(exact("daemon", "Object#in_daemon") > 50, &context);
            bounds.require(exact("spawned", "Object#spin") > 50, &context);
            bounds.require(exact("while [", "__libc_start_main") > 10, &context);

            let daemon =
                report.stacks.iter().find(|row| row.frames.has("Object#in_daemon")).unwrap().pid;
            assert!(
                workspace
                    .report(&["--process", &daemon.to_string()])
                    .stacks
                    .iter()
                    .all(|row| row.pid == daemon)
            );
            assert!(
                workspace
                    .report(&["--thread", &daemon.to_string()])
                    .stacks
                    .iter()
                    .all(|row| row.tid == Some(daemon))
            );
            assert!(
                workspace.text(&["--format", "collapsed"]).contains(&format!("daemon ({daemon});"))
            );
        });
    }
}

#[test]
fn children_that_exist_already_are_taken_in_unless_they_are_left_out() {
    for backend in backends() {
        let workspace = Workspace::new();
        let script = format!(
            "require '{}'; fork {{ spin(0.01) while Process.ppid == $parent }} if ($parent = $$); puts :ready; sleep",
            fixture("support")
        );
        let target = Running::ready(&workspace, &[Ruby::system().path, "-e".into(), script]);
        for (options, is_followed) in [(&[][..], true), (&["--no-subprocesses"], false)] {
            let (report, _) = workspace.record(
                &[&["--backend", backend, "--pid", &target.pid, "--duration", "300ms"], options]
                    .concat(),
                &[],
            );
            assert_eq!(
                report.count(|row| row.pid != target.id() && row.frames.has("Object#spin")) > 10,
                is_followed,
                "{backend}"
            );
            assert!(report.wall(|row| row.frames.has("Kernel#sleep")) > 0.25);
        }
    }
}

#[test]
fn workers_old_and_new_are_found_on_a_kernel_that_lists_no_children() {
    let workspace = Workspace::new();
    let shim = ["-shared", "-fPIC", "-o", "shim.so", &fixture("without_children.c")];
    succeed(workspace.command("gcc").args(shim));
    // The new worker begins with the recording's file, and is no fork of a program that is known.
    let script = format!(
        "require '{}'; master = $$; def old_worker = spin(0.01); fork {{ old_worker while Process.ppid == master }}
        puts :ready; sleep 0.01 until File.exist?('out.braid'); sleep 0.1
        spawn(File.readlink('/proc/self/exe'), '--disable-gems', '-r{0}', '-e', 'def new_worker = spin(0.5); new_worker'); sleep",
        fixture("support")
    );
    for backend in backends() {
        let _ = std::fs::remove_file(workspace.path("out.braid"));
        let target =
            Running::ready(&workspace, &[Ruby::system().path, "-e".into(), script.clone()]);
        let mut record = workspace.stackbraid(&["record", "-o", "out.braid", "-f", "none"]);
        record.args(["--backend", backend, "--pid", &target.pid, "--duration", "900ms"]);
        succeed(record.env("LD_PRELOAD", workspace.path("shim.so")));
        std::fs::remove_file(workspace.path("refused")).expect("the shim was asked");
        let report = workspace.report(&[]);
        for method in ["Object#old_worker", "Object#new_worker"] {
            assert!(report.samples_in(method) > 10, "{method} on {backend}");
        }
    }
}

#[test]
fn a_ruby_that_a_host_loads_with_dlopen_is_read() {
    let workspace = Workspace::new();
    succeed(workspace.command("gcc").args(["-O1", "-o", "host", &fixture("host.c")]));
    for (ruby, backend) in
        Ruby::all().iter().flat_map(|ruby| backends().iter().map(move |backend| (ruby, backend)))
    {
        let library = ruby.evaluate("print File.read('/proc/self/maps')[%r{/\\S*/libruby\\S*}]");
        let script = format!(
            "require '{}'; spin(0.1); named('second') {{ spin(0.1) }}.join",
            fixture("support")
        );
        let (report, _) = workspace.record(
            &["--backend", backend, "--rate", "1000"],
            &[workspace.path("host"), library, script],
        );
        for thread in ["main", "second"] {
            assert!(
                report.count(|row| row.thread == thread
                    && row.quality == "exact"
                    && row.frames.has("Object#spin"))
                    > 30,
                "{ruby:?} on {backend}"
            );
        }
        assert!(
            workspace
                .report(&[])
                .count(|row| row.frames.has("run_ruby") && row.frames.has("Object#spin"))
                > 30,
            "the host's frames are no plumbing"
        );
    }
}
