//! Targets that see other files, ids and users than we do.

use std::process::Command;

use crate::support::*;

const SCRIPT: &str = "require 'native'; $stdout.sync = true; \
    Thread.new { Thread.current.name = 'sleeper'; Native.sleep_without_gvl(600) }; sleep 0.05; puts :ready; \
    loop { Native.spin_with_gvl(0.01) }";

fn prepared() -> Workspace {
    let workspace = Workspace::new();
    Ruby::system().compile_native(&workspace);
    workspace.write("target.rb", SCRIPT);
    workspace
}

fn child_of(pid: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap().trim().to_owned()
}

#[track_caller]
fn assert_whole(report: &Report, pid: u32) {
    let spinning = |row: &Row| {
        row.tid == Some(pid)
            && row.quality == "exact"
            && row.frames.has_run(&["Native.spin_with_gvl", "spin_with_gvl", "burn"])
    };
    let sleeping = |row: &Row| {
        row.thread == "sleeper"
            && row.pid == pid
            && row.quality == "exact"
            && row.frames.has("Native.sleep_without_gvl")
    };
    assert!(
        report.count(spinning) > 10 && report.wall(sleeping) > 0.2,
        "{}: {:#?}",
        report.backend,
        &report.stacks[..2]
    );
}

#[track_caller]
fn assert_readable(
    workspace: &Workspace,
    stackbraid: impl Fn(&[&str]) -> Command,
    backends: &[&str],
    pid: &str,
) {
    for backend in backends {
        succeed(&mut stackbraid(&[
            "record",
            "--backend",
            backend,
            "--pid",
            pid,
            "--duration",
            "300ms",
            "-f",
            "none",
            "-o",
            &workspace.path("out.braid"),
        ]));
        assert_whole(&workspace.report(&[]), pid.parse().unwrap());
    }
    assert!(stdout(&succeed(&mut stackbraid(&["snapshot", "--pid", pid]))).contains("doze"));
}

#[test]
fn a_target_in_its_own_namespaces_is_read_through_its_own_files() {
    if !is_root("making namespaces") {
        return;
    }
    let workspace = prepared();
    let inside =
        "mount --bind native.so lib/native.so && exec /usr/bin/ruby --disable-gems -Ilib target.rb";
    std::fs::create_dir(workspace.path("lib")).unwrap();
    std::fs::copy("/bin/true", workspace.path("lib/native.so")).unwrap();
    let mut unshare = workspace.command("unshare");
    let outer = Running::spawn(unshare.args([
        "--user",
        "--map-root-user",
        "--mount",
        "--pid",
        "--kill-child",
        "sh",
        "-c",
        inside,
    ]))
    .when_ready();
    assert_readable(
        &workspace,
        |arguments| workspace.stackbraid(arguments),
        backends(),
        &child_of(&outer.pid),
    );
}

#[test]
fn inside_a_pid_namespace_ids_are_as_we_see_them() {
    if !is_root("making namespaces") {
        return;
    }
    for backend in backends() {
        for nested in ["", "unshare --pid --kill-child"] {
            let workspace = prepared();
            let script = format!(
                "{nested} /usr/bin/ruby --disable-gems -I. target.rb >ready & until [ -s ready ]; do sleep 0.05; done; \
                 pid=$(cat /proc/$!/task/$!/children); pid=${{pid:-$!}}; echo $pid; \
                 \"$0\" record --backend {backend} --pid $pid --duration 300ms -o out.braid"
            );
            let output = succeed(workspace.command("unshare").args([
                "--pid",
                "--kill-child",
                "--mount-proc",
                "sh",
                "-c",
                &script,
                STACKBRAID,
            ]));
            assert_whole(&workspace.report(&[]), stdout(&output).trim().parse().unwrap());
        }
    }
}

#[test]
fn a_target_in_a_chroot_is_read() {
    if !is_root("chroot") {
        return;
    }
    let workspace = prepared();
    let inside = "mkdir root && mount --rbind / root && exec chroot root /usr/bin/ruby --disable-gems -C \"$PWD\" -I. target.rb";
    let target = Running::spawn(workspace.command("unshare").args(["--mount", "sh", "-c", inside]))
        .when_ready();
    assert_readable(
        &workspace,
        |arguments| workspace.stackbraid(arguments),
        backends(),
        &target.pid,
    );
}

#[test]
fn another_users_target_whose_files_were_replaced_is_read() {
    if !is_root("starting another user's process") {
        return;
    }
    let workspace = prepared();
    let library =
        Ruby::system().evaluate("print File.read('/proc/self/maps')[%r{/\\S*/libruby\\S*}]");
    std::fs::copy(library, workspace.path("libruby.so")).unwrap();
    let mut ruby = workspace.command(Ruby::system().path);
    let target = Running::spawn(as_nobody(
        ruby.args(["--disable-gems", "-I.", "target.rb"])
            .env("LD_PRELOAD", workspace.path("libruby.so")),
    ))
    .when_ready();
    for name in ["native.so", "libruby.so"] {
        std::fs::copy("/bin/true", workspace.path("new")).unwrap();
        std::fs::rename(workspace.path("new"), workspace.path(name)).unwrap();
    }
    // Without privileges, only what the target has in memory is left: not a library's private symbols.
    let snapshot: Snapshot = serde_json::from_slice(
        &succeed(&mut workspace.unprivileged(&[
            "snapshot",
            "--pid",
            &target.pid,
            "-f",
            "json",
            "--frames",
            "all",
        ]))
        .stdout,
    )
    .unwrap();
    let sleeper = snapshot.thread("sleeper");
    assert!(
        sleeper.quality == "exact"
            && sleeper.frames.has("Native.sleep_without_gvl")
            && sleeper.frames.has("rb_nogvl"),
        "{sleeper:?}"
    );
    assert_readable(
        &workspace,
        |arguments| workspace.stackbraid(arguments),
        backends(),
        &target.pid,
    );
}
