//! `snapshot --locals`, against Ruby's own `inspect`.

use serde_json::{Value, json};

use crate::support::*;

/// Starts the fixture, and returns the lines that it prints.
fn start(workspace: &Workspace, ruby: &Ruby, arguments: &[&str]) -> (Running, Vec<String>) {
    let mut target = Running::start(workspace, &ruby.fixture("locals.rb", arguments));
    let lines = (0..target.line().parse().unwrap()).map(|_| target.line()).collect();
    let target = target.when_ready();
    // To say so, the main thread took the GVL, and the busy thread left its JIT code for one call.
    pause(200);
    (target, lines)
}

fn snapshot(workspace: &Workspace, options: &[&str]) -> Value {
    let output = succeed(workspace.stackbraid(&["snapshot", "--format", "json"]).args(options));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn frame<'a>(snapshot: &'a Value, thread: &str, name: &str) -> &'a Value {
    let named = |list: &'a Value, name| {
        list.as_array().unwrap().iter().find(|item| item["name"] == name).expect(name)
    };
    named(&named(&snapshot["threads"], thread)["frames"], name)
}

fn variables(frame: &Value) -> String {
    let text = |local: &Value, key| local[key].as_str().unwrap().to_owned();
    let all = frame["locals"].as_array().unwrap().iter();
    all.map(|local| text(local, "name") + "=" + &text(local, "value")).collect::<Vec<_>>().join(" ")
}

fn check(snapshot: &Value, expected: &[String], ruby: &Ruby) {
    for (index, expected) in expected.iter().enumerate() {
        let hold = frame(snapshot, &format!("value {index}"), "Object#hold");
        assert_eq!(hold["locals"], json!([{ "name": "_value", "value": expected }]), "{ruby:?}");
        assert_eq!(hold["self"], "main");
    }
    let options = if *ruby.version() < *"3.4" { "{:fast=>true}" } else { "{fast: true}" };
    let arguments = format!(
        r#"sql="SELECT 1" retries=2 rest=[:x] carrier="post" options={options} block=#<Proc>"#
    );
    let method = frame(snapshot, "ship", "Order#ship");
    assert_eq!(method["self"], "#<Order @id=1>");
    assert_eq!(variables(method), format!("{arguments} shadowed=:outer"));
    let block = frame(snapshot, "ship", "block in Order#ship");
    assert_eq!(variables(block), format!("item=:x shadowed=:inner {arguments}"));

    let bounded = variables(frame(snapshot, "bounded", "Object#bounded"));
    assert!(bounded.len() < 4000, "{}", bounded.len());
    for part in ["xx…\" (10000000 bytes)", "100, … 999900 more]", "deep=[[[[[…]]]]]"] {
        assert!(bounded.contains(part), "{bounded}");
    }
}

#[test]
fn values_are_written_as_ruby_inspects_them_and_only_when_asked() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let (target, expected) = start(&workspace, &ruby, &[]);
        let live = snapshot(&workspace, &["--pid", &target.pid, "--locals"]);
        check(&live, &expected, &ruby);
        let running = variables(frame(&live, "count", "Object#count"));
        assert!(running.starts_with(r#"label="busy" turns="#) && !running.contains("stale"));
        assert!(!snapshot(&workspace, &["--pid", &target.pid]).to_string().contains("SELECT"));
    }
}

#[test]
fn a_core_file_has_them_too() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    let (target, expected) = start(&workspace, &ruby, &[]);
    let core = target.dump(&workspace);
    drop(target);
    check(&snapshot(&workspace, &["--core", &core, "--locals"]), &expected, &ruby);
}

#[test]
fn under_a_jit_only_the_running_frame_is_marked_as_stale() {
    for ruby in Ruby::conda("4.0.6").iter().flat_map(|ruby| ruby.with_jits(&["--yjit", "--zjit"])) {
        let (workspace, threshold) =
            (Workspace::new(), format!("{}-call-threshold=2", ruby.flags[0]));
        let (target, expected) = start(&workspace, &ruby.with(&threshold), &[]);
        let live = snapshot(&workspace, &["--pid", &target.pid, "--locals"]);
        check(&live, &expected, &ruby);
        let turns = &frame(&live, "count", "Object#count")["locals"][1];
        assert_eq!(turns["stale"], true, "{ruby:?}");
        assert!(turns["value"].as_str().unwrap().ends_with("(may be stale)"));
    }
}

#[test]
fn names_in_other_encodings_are_transcoded_or_escaped() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let (target, expected) = start(&workspace, &ruby, &["names"]);
        let threads = workspace.snapshot(&["--pid", &target.pid]).threads;
        let mut transcoded = Vec::new();
        for (thread, expected) in threads[1..].iter().zip(&expected) {
            if thread.name == *expected {
                transcoded.extend(expected.split(' ').next());
            } else {
                assert!(thread.name.contains(r"\x"), "{ruby:?}: {} for {expected}", thread.name);
            }
        }
        for common in ["ISO-8859-1", "ISO-8859-5", "Windows-1251", "Shift_JIS", "EUC-KR", "GBK"] {
            assert!(transcoded.contains(&common), "{ruby:?}: {transcoded:?}");
        }
    }
}
