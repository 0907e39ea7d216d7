//! A path that a target chose is opened in its root and with its rights, although we are root.

use std::process::Command;

use crate::support::*;

/// Runs a command as uid 0 without capabilities, as a container may.
pub const WITHOUT_CAPABILITIES: [&str; 3] = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
const RUBY: &str = "/usr/bin/ruby --disable-gems -r./bomb -e ''";

/// A stripped library, in which only `bomb.debug` names the function `inner`.
fn prepared(then: &str) -> Workspace {
    let workspace = Workspace::new();
    Ruby::system().compile(&workspace, &fixture("bomb.c"), &["-g"]);
    let split = "objcopy --only-keep-debug bomb.so bomb.debug; strip bomb.so
        objcopy --add-gnu-debuglink=bomb.debug bomb.so";
    succeed(workspace.command("sh").args(["-ec", &format!("{split}; {then}")]));
    workspace
}

fn start(workspace: &Workspace, before: &[&str], script: &str) -> Running {
    let words = before.iter().copied().chain(["sh", "-ec", script]).map(str::to_owned);
    Running::ready(workspace, &words.collect::<Vec<_>>()).asleep()
}

fn names_inner(stackbraid: &mut Command, target: &Running) -> bool {
    let output = succeed(stackbraid.args(["snapshot", "-f", "json", "--pid", &target.pid]));
    let snapshot: Snapshot = serde_json::from_slice(&output.stdout).unwrap();
    assert!(snapshot.threads[0].frames.has("Init_bomb"), "{snapshot:#?}");
    snapshot.threads[0].frames.has("inner")
}

#[test]
fn a_debug_file_is_read_only_if_the_targets_root_user_could_read_it() {
    if !is_root("starting processes with other rights") {
        return;
    }
    let workspace = prepared("chown nobody bomb.debug; chmod 600 bomb.debug");
    for (before, may_read) in [
        (&[][..], true),
        (&WITHOUT_CAPABILITIES, false),
        (&["unshare", "--user", "--map-root-user"], false),
    ] {
        let cat = [before, &["cat", "bomb.debug"]].concat();
        let truth = workspace.command(cat[0]).args(&cat[1..]).output().unwrap();
        assert_eq!(truth.status.success(), may_read, "{before:?}");
        let target = start(&workspace, before, &format!("exec {RUBY}"));
        assert_eq!(names_inner(&mut workspace.stackbraid(&[]), &target), may_read, "{before:?}");
    }
}

#[test]
fn a_set_user_id_programs_paths_are_opened_with_its_callers_rights() {
    if !is_root("starting processes with other rights") {
        return;
    }
    let workspace = prepared(
        "cp /usr/bin/ruby .; chown 4242 ruby bomb.debug; chmod 4755 ruby; chmod 600 bomb.debug",
    );
    workspace.write("load.rb", "require './bomb'");
    for (before, may_read) in [("--reuid=4242", true), ("--reuid=65534", false)] {
        let caller = ["setpriv", before, "--regid=65534", "--clear-groups"];
        let target = start(&workspace, &caller, "exec ./ruby --disable-gems load.rb");
        assert_eq!(names_inner(&mut workspace.stackbraid(&[]), &target), may_read, "{before:?}");
    }
}

#[test]
fn a_link_stays_inside_the_targets_root_without_openat2() {
    if !is_root("making namespaces") {
        return;
    }
    let workspace = prepared("mkdir ours; mv bomb.debug ours; ln -s $PWD/ours/bomb.debug .");
    succeed(workspace.command("gcc").args([&fixture("without_openat2.c"), "-o", "old_kernel"]));
    for (hide, is_there) in [("true", true), ("mount -t tmpfs none ours", false)] {
        let target = start(&workspace, &["unshare", "--mount"], &format!("{hide}; exec {RUBY}"));
        let mut stackbraid = workspace.command(workspace.path("old_kernel"));
        assert_eq!(names_inner(stackbraid.arg(STACKBRAID), &target), is_there, "{hide}");
    }
}

#[test]
fn the_paths_in_a_core_that_root_made_are_opened_as_the_dumped_user() {
    if !is_root("starting another user's process") {
        return;
    }
    let workspace = prepared("chmod 600 bomb.debug");
    let nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"];
    let core = start(&workspace, &nobody, &format!("exec {RUBY}")).dump(&workspace);
    let frames = workspace.snapshot(&["--core", &core]).threads.remove(0).frames;
    assert!(frames.has("Init_bomb") && !frames.has("inner"), "{:?}", frames.names());
}
