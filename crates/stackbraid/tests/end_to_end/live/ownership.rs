//! Whose the results are, and whose links may lead to them.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::process::Command;

use crate::support::*;

const NOBODY: u32 = 65534;

fn under_sudo(workspace: &Workspace, arguments: &[&str]) -> Command {
    let mut command = workspace.stackbraid(arguments);
    command.envs([
        ("SUDO_UID", "65534"),
        ("SUDO_GID", "65534"),
        ("HOME", "/root"),
        ("USER", "root"),
    ]);
    command
}

fn owner_and_mode(path: String) -> (u32, u32) {
    let status = fs::metadata(path).unwrap();
    (status.uid(), status.mode() & 0o777)
}

fn link_by_nobody(workspace: &Workspace, name: &str, target: &str) {
    symlink(target, workspace.path(name)).unwrap();
    lchown(workspace.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
}

#[test]
fn only_their_owner_can_read_results() {
    let workspace = Workspace::new();
    workspace.write("empty.braid", "");
    workspace.write("older.json", "older");
    succeed(&mut workspace.stackbraid(&["record", "-o", "new.svg", "--", "true"]));
    succeed(&mut workspace.stackbraid(&["record", "-o", "empty.braid", "--", "true"]));
    succeed(&mut workspace.stackbraid(&["report", "new.braid", "-o", "older.json"]));
    for name in ["new.braid", "new.svg", "empty.braid", "older.json"] {
        assert_eq!(owner_and_mode(workspace.path(name)).1, 0o600, "{name}");
    }
}

#[test]
fn under_sudo_the_command_runs_as_the_caller_who_owns_the_results() {
    if !is_root("acting as sudo does") {
        return;
    }
    let script = "i = 0; i += 1 while i < 9_000_000
        p [Process.uid, Process.euid, Process.gid, Process.groups, ENV['USER'], ENV['HOME']]";
    for backend in backends() {
        let workspace = Workspace::new();
        let mut record = under_sudo(&workspace, &["record", "--backend", backend, "-o", "out.svg"]);
        let output = succeed(record.args(["--", &Ruby::system().path, "-e", script]));
        let home = nix::unistd::User::from_uid(NOBODY.into()).unwrap().unwrap().dir;
        assert_eq!(
            stdout(&output),
            format!("[65534, 65534, 65534, [65534], \"nobody\", {home:?}]\n")
        );
        assert!(workspace.text(&["--format", "collapsed"]).contains("<main>"));
        for name in ["out.braid", "out.svg"] {
            assert_eq!(owner_and_mode(workspace.path(name)), (NOBODY, 0o600));
        }
    }
}

#[test]
fn another_users_link_or_pipe_is_refused() {
    if !is_root("making another user's link") {
        return;
    }
    let workspace = Workspace::new();
    workspace.record(&[], &["true".into()]);
    fs::create_dir(workspace.path("private")).unwrap();
    let victim = workspace.write("private/victim", "precious");
    link_by_nobody(&workspace, "file", "private/victim");
    link_by_nobody(&workspace, "dangling", "private/new");
    link_by_nobody(&workspace, "directory", "private");
    symlink("file", workspace.path("ours")).unwrap();
    for output in ["file", "dangling", "directory/victim", "directory/new", "ours"] {
        for arguments in [["record", "-o", output, "true"], ["report", "-o", output, "out.braid"]] {
            assert_refused(&workspace.run(&arguments), &["symbolic link", "user 65534"]);
            assert_refused(
                &under_sudo(&workspace, &arguments).output().unwrap(),
                &["symbolic link"],
            );
        }
    }
    assert_eq!(fs::read_to_string(victim).unwrap(), "precious");
    assert_eq!(fs::read_dir(workspace.path("private")).unwrap().count(), 1);

    succeed(as_nobody(workspace.command("mkfifo").arg("pipe")));
    assert_refused(&workspace.run(&["report", "out.braid", "-o", "pipe"]), &["named pipe"]);
}

#[test]
fn our_own_links_and_devices_are_written_through() {
    let workspace = Workspace::new();
    workspace.record(&[], &["true".into()]);
    let expected = workspace.text(&[]);
    assert_eq!(workspace.text(&["-o", "/dev/stdout"]), expected);
    assert_eq!(workspace.text(&["-o", "/dev/null"]), "");
    symlink("real", workspace.path("link")).unwrap();
    workspace.text(&["-o", "link"]);
    assert_eq!(fs::read_to_string(workspace.path("real")).unwrap(), expected);
    symlink("loop", workspace.path("loop")).unwrap();
    assert_refused(&workspace.run(&["report", "out.braid", "-o", "loop"]), &["Too many levels"]);

    if is_root("making another user's link") {
        succeed(as_nobody(workspace.command("mkdir").arg("release")));
        link_by_nobody(&workspace, "current", "release");
        link_by_nobody(&workspace, "latest", "release/second");
        workspace.text(&["-o", "current/first"]);
        succeed(&mut under_sudo(&workspace, &["report", "out.braid", "-o", "latest"]));
        for name in ["release/first", "release/second"] {
            assert_eq!(fs::read_to_string(workspace.path(name)).unwrap(), expected);
        }
    }
}
