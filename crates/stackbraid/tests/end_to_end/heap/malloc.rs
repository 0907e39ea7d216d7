//! The memory that is no Ruby object.

use super::*;

fn text(workspace: &Workspace, target: &Running) -> String {
    let text = stdout(&succeed(&mut workspace.stackbraid(&["heap", "--pid", &target.pid])));
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn fragmentation_is_told_from_a_leak_in_c_and_both_agree_with_mallinfo2() {
    let workspace = Workspace::new();
    let mut target = planted_with_extension(&workspace);
    // In another arena, with blocks for the fast bins and one that has a mapping of its own.
    let fragment = "Holders.take(10_000, 8000, 50); Holders.take(50_000, 40, 2); Holders.take(1, 3_000_000, 1)";
    target.ask(&format!("Thread.new {{ {fragment} }}.join"));
    let truth = target.ask("Holders.figures.join(' ')");
    let (in_use, free) = truth.split_once(' ').unwrap();
    let mut target = target.asleep();
    let heap = heap_of(&workspace, &target);
    let malloc = heap.malloc.unwrap();
    assert_near(malloc.in_use_bytes as f64, in_use.parse().unwrap(), 20_000.0, "in use");
    assert_near(malloc.free_bytes as f64, free.parse().unwrap(), 20_000.0, "free");
    assert_near(malloc.free_resident_bytes as f64 / MEGABYTE, 78.0, 3.0, "free and resident");
    assert!(heap.resident.other < heap.resident_bytes / 20, "{:?}", heap.resident);
    assert!(text(&workspace, &target).contains("This is fragmentation, not a leak"));

    target.ask("Holders.take(100, 1_000_000, 1)");
    let leaked = heap_of(&workspace, &target).resident.malloc_in_use.unwrap();
    let growth = leaked - heap.resident.malloc_in_use.unwrap();
    assert_near(growth as f64 / MEGABYTE, 100.0, 1.0, "leaked in C");
    assert!(text(&workspace, &target).contains("that no Ruby object admits to"));
}

#[test]
fn what_is_reserved_and_never_touched_is_no_part_of_the_resident_memory() {
    let workspace = Workspace::new();
    let mut target = planted(&workspace, &Ruby::system());
    let before = heap_of(&workspace, &target);
    let reserve = "SPARE = String.new(capacity: 100_000_000); wait_until_asleep(Array.new(50) { Thread.new { sleep } })";
    target.ask(reserve);
    let after = heap_of(&workspace, &target);
    let growth = |of: fn(&HeapProfile) -> u64| (of(&after) as f64 - of(&before) as f64) / MEGABYTE;
    assert_near(growth(|heap| heap.bytes), 152.5, 1.0, "sizes");
    assert_near(growth(|heap| heap.resident.objects), 0.0, 2.0, "resident objects");
    assert_near(
        growth(|heap| heap.resident.malloc_in_use.unwrap()),
        0.0,
        2.0,
        "resident in malloc",
    );
}

#[test]
fn with_jemalloc_its_part_is_unknown() {
    let (workspace, library) = (Workspace::new(), "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2");
    if !std::path::Path::new(library).exists() {
        return skip("jemalloc is missing; scripts/test installs it");
    }
    let words = Ruby::system().fixture("holders.rb", &[]);
    let mut ruby = workspace.command(&words[0]);
    let target = Running::spawn(ruby.args(&words[1..]).env("LD_PRELOAD", library)).when_ready();
    let heap = heap_of(&workspace, &target);
    assert_finds_the_holders(&heap);
    assert_eq!((heap.malloc, &*heap.allocator), (None, "jemalloc"));
    assert!(text(&workspace, &target).contains("unknown malloc, in use"));
}
