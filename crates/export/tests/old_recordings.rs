//! Recordings by commit 3198db7, against what that commit's `report --format json --frames all`
//! printed for them. Never make either again.

use std::fs::File;

use flate2::read::GzDecoder;
use serde_json::Value;
use stackbraid_export::json;
use stackbraid_profile::aggregate::{Loader, Selection};
use stackbraid_profile::view::{FrameFilter, View};

/// An object may have gained keys since; nothing else may differ.
fn assert_holds(found: &Value, expected: &Value, path: &str) {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            for (key, value) in expected {
                assert_holds(&found[key], value, &format!("{path}.{key}"));
            }
        }
        (Value::Array(found), Value::Array(expected)) => {
            assert_eq!(found.len(), expected.len(), "the length of {path}");
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_holds(found, expected, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "{path}"),
    }
}

fn assert_opens_whole(name: &str) {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../stackbraid/tests/recordings");
    let open = |ending| File::open(format!("{directory}/{name}.{ending}")).unwrap();
    let filter = FrameFilter { view: View::All, recovered: true };
    let selection =
        Selection { filter, detail: json::DETAIL, values: true, ..Selection::default() };
    let (mut loader, mut json) = (Loader::new(selection), Vec::new());
    assert_eq!(loader.add(open("braid"), &mut |_| None).unwrap(), None);
    let profile = loader.finish().unwrap();
    json::write(&profile, profile.default_weight(), &mut json).unwrap();
    let expected = serde_json::from_reader(GzDecoder::new(open("json.gz"))).unwrap();
    assert_holds(&serde_json::from_slice(&json).unwrap(), &expected, name);
}

#[test]
fn the_demo() {
    assert_opens_whole("version-2");
}

#[test]
fn threads_a_fork_and_allocations_under_yjit() {
    assert_opens_whole("version-2-yjit-ebpf");
}

#[test]
fn threads_and_a_fork_by_ptrace() {
    assert_opens_whole("version-2-ruby-ptrace");
}

#[test]
fn dotnet_on_the_cpu_clock() {
    assert_opens_whole("version-2-dotnet");
}
