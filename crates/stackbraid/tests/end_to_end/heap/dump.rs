//! Every object, reference and size, against Ruby's own dump of the same heap.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use stackbraid_inspect::Loader;
use stackbraid_inspect::heap::HeapCopy;

use super::*;

#[derive(Deserialize)]
struct Line {
    address: Option<String>,
    #[serde(default)]
    references: Vec<String>,
    memsize: Option<u64>,
}

/// Each reachable object's size and references, by its address.
type Objects = HashMap<u64, (u64, HashSet<u64>)>;

fn reachable_in_dump(path: &str) -> Objects {
    let address = |text: &String| u64::from_str_radix(&text[2..], 16).unwrap();
    let (mut all, mut pending, mut reached) = (Objects::new(), Vec::new(), Objects::new());
    for line in String::from_utf8_lossy(&std::fs::read(path).unwrap()).lines() {
        let line: Line = serde_json::from_str(line).unwrap();
        let references = line.references.iter().map(address);
        match &line.address {
            Some(own) => {
                _ = all.insert(address(own), (line.memsize.unwrap_or(0), references.collect()))
            }
            None => pending.extend(references),
        }
    }
    while let Some(next) = pending.pop() {
        if let Some(object) = all.remove(&next) {
            pending.extend(&object.1);
            reached.insert(next, object);
        }
    }
    reached
}

fn reachable_from_outside(target: &Running) -> Objects {
    let copy = HeapCopy::of_process(target.id(), &mut Loader::default()).unwrap();
    let (mut space, mut reached) = (copy.object_space().unwrap(), Objects::new());
    let mut pending: Vec<_> = space.roots().into_iter().map(|(_, slot)| slot).collect();
    while let Some(slot) = pending.pop() {
        if let Entry::Vacant(entry) = reached.entry(space.address(slot).0) {
            let first = pending.len();
            let (_, size) = space.visit(slot, &mut pending).unwrap();
            let references = pending[first..].iter().map(|&to| space.address(to).0).collect();
            entry.insert((size, references));
        }
    }
    assert_eq!(space.unfollowed(), Default::default());
    reached
}

fn assert_agrees_with_dump(workspace: &Workspace, mut target: Running, name: &str) {
    // The first dump makes objects that the second needs.
    let dump = "require 'objspace'; File.open('dump', 'w') { |file| ObjectSpace.dump_all(output: file) } && 1";
    assert_eq!(target.ask(dump), "1");
    let mut target = target.asleep();
    let ours = reachable_from_outside(&target);
    assert_eq!(target.ask(dump), "1");
    let truth = reachable_in_dump(&workspace.path("dump"));

    let (mut references, mut found_references, mut found, mut same_size) = (0, 0, 0, 0);
    for (address, (size, theirs)) in &truth {
        references += theirs.len();
        if let Some((our_size, our_references)) = ours.get(address) {
            found += 1;
            same_size += usize::from(our_size == size);
            found_references += theirs.intersection(our_references).count();
        }
    }
    println!(
        "{name}: {found} of {} objects, {same_size} sizes, {found_references} of {references} references",
        truth.len()
    );
    // The rest are the objects of the dump's own call.
    assert!(truth.len() > 30_000 && same_size * 1000 >= truth.len() * 999, "{name}");
    assert!(found_references * 1000 >= references * 999, "{name}");
}

#[test]
fn objects_references_and_sizes_are_those_of_dump_all() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        assert_agrees_with_dump(&workspace, planted(&workspace, &ruby), &ruby.path);
    }
}

#[test]
fn so_are_those_of_a_rails_app() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    let mut target = Running::ready(&workspace, &ruby.running(&fixture("holders.rb"), &[]));
    let serve = "client = Rack::MockRequest.new(App); 20.times { client.get('/posts') }";
    let app = fixture("rails/app.rb");
    assert_eq!(target.ask(&format!("GC.enable; require '{app}'; {serve}; GC.disable")), "false");
    assert_agrees_with_dump(&workspace, target, "Rails");
}
