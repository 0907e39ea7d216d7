//! A Ruby in a root that has only musl, laid out as Alpine's is, seen from the host. The tests of
//! the braid, names, requests and the heap have this Ruby among theirs.

use serde_json::Value;

use crate::support::*;

const SCRIPT: &str = r#"require "/support"
    def sort_in_libc = (1..2000).to_a.shuffle.sort_by { |number| -number }
    def allocate = "x" * 100_000
    sleeper = named("sleeper") { sleep }
    reader = named("reader") { IO.pipe.then { |ends| ends.first.read } }
    wait_until_asleep(sleeper, reader)
    puts :ready
    while gets
      before = GC.count
      named("worker") { finish = now + 0.6; (sort_in_libc; 50.times { allocate }) while now < finish }.join
      GC.disable
      puts GC.count - before
      gets
      puts GC.stat(:major_gc_count)
    end"#;

fn start_in_own_root(workspace: &Workspace) -> Option<Running> {
    let ruby = Ruby::built("musl")?;
    if !is_root("chroot") {
        return None;
    }
    let lay_out = r#"cp -r "${0%/bin/ruby}" root; cp -L /lib/ld-musl-*.so.1 root/lib; cp "$1" root
        mkdir root/dev; mknod root/dev/urandom c 1 9"#;
    succeed(workspace.command("sh").args(["-ec", lay_out, &ruby.path, &fixture("support.rb")]));
    let words = ["chroot", "root", "/bin/ruby", "-e", SCRIPT].map(str::to_owned);
    Some(Running::ready(workspace, &words).asleep())
}

#[test]
fn its_stacks_have_no_gap_and_its_collections_are_all_counted() {
    for backend in backends() {
        statistical(|bounds| {
            let workspace = Workspace::new();
            let Some(mut target) = start_in_own_root(&workspace) else { return };
            let mut recorder = workspace.start_recording(backend, &target, &["--rate", "1000"]);
            let collections: u64 = target.ask("work").parse().unwrap();
            recorder.send(nix::sys::signal::Signal::SIGINT);
            recorder.wait();

            let report = workspace.report(&["--frames", "all"]);
            let is_in_libc = |row: &Row| {
                let module = row.frames.0.last().and_then(|leaf| leaf.module.as_deref());
                row.thread == "worker" && module.is_some_and(|module| module.contains("ld-musl"))
            };
            let in_libc = report.count(is_in_libc);
            let with_gap = report.count(|row| is_in_libc(row) && row.frames.has_gap());
            let counts = format!("{backend}: {with_gap} of {in_libc} samples in musl have a gap");
            bounds.require(in_libc > 10 && with_gap * 20 <= in_libc, &counts);

            let json: Value = serde_json::from_str(&workspace.text(&["-f", "json"])).unwrap();
            let seen = json["collections"].as_array().unwrap().iter();
            let seen: u64 = seen.map(|one| one["collections"].as_u64().unwrap()).sum();
            assert!(collections > 0 && seen == collections, "{backend}: {seen} of {collections}");

            let figures =
                succeed(&mut workspace.stackbraid(&["gc", "-f", "json", "--pid", &target.pid]));
            let figures: Value = serde_json::from_slice(&figures.stdout).unwrap();
            assert_eq!(figures["stat"]["major_gc_count"].to_string(), target.ask("figures"));
        });
    }
}

#[test]
fn its_sleeping_threads_reach_their_roots_and_its_malloc_is_unknown() {
    let workspace = Workspace::new();
    let Some(target) = start_in_own_root(&workspace) else { return };
    let snapshot = workspace.snapshot(&["--pid", &target.pid, "--frames", "all"]);
    for (name, run) in [
        ("main", ["main", "ruby_run_node"]),
        ("sleeper", ["Kernel#sleep", "rb_f_sleep"]),
        ("reader", ["IO#read", "io_read"]),
    ] {
        let frames = &snapshot.thread(name).frames;
        assert!(frames.has_run(&run) && !frames.has_gap(), "{name}: {:?}", frames.names());
    }

    let heap = succeed(&mut workspace.stackbraid(&["heap", "-f", "json", "--pid", &target.pid]));
    let heap: Value = serde_json::from_slice(&heap.stdout).unwrap();
    assert_eq!((&heap["allocator"], &heap["malloc"]), (&"musl".into(), &Value::Null));
}
