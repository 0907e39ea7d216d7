//! `stackbraid heap`. The truth is `ObjectSpace.dump_all`, `mallinfo2`, and what the fixture planted.

mod dump;
mod harm;
mod holders;
mod malloc;

use std::process::Command;

use stackbraid_profile::holders::{HeapProfile, Holder};

use crate::support::*;

const MEGABYTE: f64 = 1e6;

/// The fixture, waiting for a line to evaluate.
fn planted(workspace: &Workspace, ruby: &Ruby) -> Running {
    Running::ready(workspace, &ruby.fixture("holders.rb", &[])).asleep()
}

/// The same on the system's Ruby, with its extension.
fn planted_with_extension(workspace: &Workspace) -> Running {
    Ruby::system().compile(workspace, &fixture("holders.c"), &[]);
    let mut target = planted(workspace, &Ruby::system());
    assert_eq!(target.ask("require 'holders.so'"), "true");
    target.asleep()
}

#[track_caller]
fn read(command: &mut Command) -> HeapProfile {
    let output = succeed(command.args(["--format", "json"]));
    let heap: HeapProfile = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(heap.unfollowed_references, 0, "{}", stderr(&output));
    heap
}

#[track_caller]
fn heap_of(workspace: &Workspace, target: &Running) -> HeapProfile {
    read(&mut workspace.stackbraid(&["heap", "--pid", &target.pid]))
}

#[track_caller]
fn retainer<'a>(heap: &'a HeapProfile, path: &[&str]) -> &'a Holder {
    let paths: Vec<_> = heap.retainers.iter().map(|holder| &holder.path).take(20).collect();
    let found = heap.retainers.iter().find(|holder| holder.path == path);
    found.unwrap_or_else(|| panic!("{}: {path:?} is not among {paths:?}", heap.runtime))
}

/// Checks each holder that the fixture plants.
#[track_caller]
fn assert_finds_the_holders(heap: &HeapProfile) {
    let planted: [(&[&str], f64); 9] = [
        (&["Cache::STORE", "@entries", "[:users]"], 9.0),
        (&["Registry", "@@all"], 8.0),
        (&["$sessions", "[\"…\"]"], 7.0),
        (&["PAIR", ".right"], 6.0),
        (&["HOOK", "local captured in closure"], 5.0),
        (&["JOBS", "[0]"], 4.0),
        (&["#<Thread worker>", "local buffer in work"], 3.0),
        (&["#<Thread worker>", "[:context]"], 2.0),
        (&["TAGGED", "@extra"], 1.0),
    ];
    for (path, megabytes) in planted {
        let holder = retainer(heap, path);
        assert_eq!((&*holder.class, holder.objects), ("Array", 101), "{path:?}");
        assert_near(holder.retained_bytes as f64 / MEGABYTE, megabytes, 0.02, path[0]);
    }
    let class = heap.classes.iter().find(|class| class.name == "Planted").unwrap();
    assert_eq!(class.objects, 5000, "{}", heap.runtime);
    assert!(heap.garbage.objects >= 14_000, "{:?}", heap.garbage);
}
