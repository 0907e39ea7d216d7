//! The holders that were planted, in each form of the report.

use super::*;
use crate::formats::readers::node;

#[test]
fn the_planted_holders_are_named_on_every_ruby() {
    let workspace = Workspace::new();
    let compiling = Ruby::conda("4.0.6").map(|ruby| ruby.with_jits(&["--yjit", "--zjit"]));
    for ruby in Ruby::all().into_iter().chain(compiling.into_iter().flatten()) {
        assert_finds_the_holders(&heap_of(&workspace, &planted(&workspace, &ruby)));
    }
}

#[test]
fn a_ruby_that_was_built_in_another_way_is_walked_too() {
    let workspace = Workspace::new();
    for ruby in Ruby::all_built() {
        assert_finds_the_holders(&heap_of(&workspace, &planted(&workspace, &ruby)));
    }
}

#[test]
fn a_core_file_gives_the_same_heap() {
    let workspace = Workspace::new();
    let target = planted(&workspace, &Ruby::system());
    let live = heap_of(&workspace, &target);
    let dumped = read(&mut workspace.stackbraid(&["heap", "--core", &target.dump(&workspace)]));
    assert_finds_the_holders(&dumped);
    assert_eq!((dumped.objects, dumped.bytes, dumped.pause_s), (live.objects, live.bytes, None));
    assert_eq!(dumped.malloc.unwrap().in_use_bytes, live.malloc.unwrap().in_use_bytes);
}

#[test]
fn it_needs_no_root() {
    let workspace = Workspace::new();
    let script =
        "require 'fiddle'; Fiddle::Function.new(Fiddle::Handle::DEFAULT['prctl'], [4, 5], 4)
        .call(0x59616d61, -1); LEAK = 'x' * 5_000_000; $stdout.syswrite(%(ready\\n)); sleep";
    let mut ruby = workspace.command(Ruby::system().path);
    // Yama lets only its ancestors trace it, unless it calls PR_SET_PTRACER.
    let target = Running::spawn(as_nobody(ruby.args(["-e", script]))).when_ready();
    let heap = read(&mut workspace.unprivileged(&["heap", "--pid", &target.pid]));
    assert_eq!(heap.retainers[0].path, ["LEAK"]);
}

#[test]
fn the_vms_own_tables_are_not_a_global_variables() {
    let workspace = Workspace::new();
    let script = "KEYS = Array.new(200_000) { -_1.to_s }; $stdout.syswrite(%(ready\\n)); sleep";
    for ruby in Ruby::since_3_3() {
        let target =
            Running::spawn(workspace.command(&ruby.path).args(["-e", script])).when_ready();
        let holders = heap_of(&workspace, &target).retainers;
        assert!(holders[..3].iter().all(|holder| holder.path != ["$LOAD_PATH"]), "{ruby:?}");
    }
}

#[test]
fn strings_appear_only_with_values() {
    let workspace = Workspace::new();
    let target = planted(&workspace, &Ruby::system());
    for format in ["text", "json", "html"] {
        let heap = ["heap", "--pid", &target.pid, "--format", format];
        let [plain, with_values] = [&[][..], &["--values"]]
            .map(|flags| stdout(&succeed(workspace.stackbraid(&heap).args(flags))));
        assert!(plain.contains("$sessions") && !plain.contains("hunter2"), "{format}");
        assert!(
            with_values.contains("hunter2 key") && with_values.contains("hunter2xx"),
            "{format}"
        );
    }
}

#[test]
fn diff_names_the_holder_that_grew_and_not_the_largest() {
    let workspace = Workspace::new();
    let mut target = planted(&workspace, &Ruby::system());
    let pid = target.pid.clone();
    let save =
        |name| succeed(&mut workspace.stackbraid(&["heap", "--pid", &pid, "--output", name]));
    assert!(stderr(&save("before.json")).contains("was stopped for"));
    assert_eq!(target.ask("PAIR.right.concat(megabytes(2)).size"), "200");
    save("after.json");

    let diff = ["diff", "before.json", "after.json"];
    let json = succeed(workspace.stackbraid(&diff).args(["--format", "json"])).stdout;
    let first = &serde_json::from_slice::<serde_json::Value>(&json).unwrap()["retainers"][0];
    assert_eq!(first["path"], serde_json::json!(["PAIR", ".right"]));
    assert_eq!(first["growth_objects"], 100);
    assert_near(first["growth_bytes"].as_f64().unwrap() / MEGABYTE, 2.0, 0.02, "growth");
    let text = stdout(&succeed(&mut workspace.stackbraid(&diff)));
    assert!(text.contains("PAIR → .right") && !text.contains("Cache::STORE"), "{text}");

    let passes = |limit| {
        workspace.stackbraid(&diff).args(["--fail-above", limit]).output().unwrap().status.success()
    };
    assert_eq!(["2%", "10%"].map(passes), [false, true]);

    workspace.write("stacks.txt", "a;b 1\n");
    assert_refused(
        &workspace.run(&["diff", "before.json", "stacks.txt"]),
        &["stacks.txt", "not a heap"],
    );
    workspace.write("cut.json", "{\"pid\": 1");
    assert_refused(
        &workspace.run(&["diff", "before.json", "cut.json"]),
        &["cut.json", "whole heap"],
    );
}

#[test]
fn the_tree_map_opens_step_by_step() {
    let workspace = Workspace::new();
    let mut target = planted(&workspace, &Ruby::system());
    assert_eq!(target.ask("(ODD = { '</script><b>': megabytes(3) }).size"), "1");
    succeed(&mut workspace.stackbraid(&["heap", "--pid", &target.pid, "--output", "heap.html"]));
    if let Some(mut node) = node("heap.js") {
        succeed(node.arg(workspace.path("heap.html")));
    }
}
