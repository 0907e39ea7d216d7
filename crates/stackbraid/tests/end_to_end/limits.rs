//! Input past each stated limit, read under a cap on memory and CPU time.

use std::process::Output;

use crate::support::*;

pub fn capped(workspace: &Workspace, arguments: &[&str]) -> Output {
    let caps = ["-f%M", "-opeak", "prlimit", "--data=200000000", "--cpu=20", STACKBRAID];
    workspace.command("time").args(caps).args(arguments).output().unwrap()
}

/// The most resident memory of the last capped run. An allocation that the cap refuses may go
/// unnoticed, so the cap alone does not show that none was tried.
pub fn peak_megabytes(workspace: &Workspace) -> u64 {
    let text = std::fs::read_to_string(workspace.path("peak")).unwrap();
    text.lines().last().unwrap().parse::<u64>().unwrap() / 1000
}

fn snapshot(workspace: &Workspace, script: &str) -> (Snapshot, String) {
    let ruby = ["env", "RUBY_THREAD_VM_STACK_SIZE=30000000", &Ruby::system().path, "-I.", "-e"];
    let words = ruby.into_iter().chain(["$stdout.sync = true", "-e", script]).map(str::to_owned);
    let target = Running::ready(workspace, &words.collect::<Vec<_>>()).asleep();
    let output = capped(workspace, &["snapshot", "--format", "json", "--pid", &target.pid]);
    assert!(output.status.success(), "{}: {}", output.status, stderr(&output));
    (serde_json::from_slice(&output.stdout).unwrap(), stderr(&output))
}

#[test]
fn a_huge_name_and_a_huge_stack_are_cut_with_a_mark() {
    let script = "name = 'x' * 5_000_000
        Thread.current.name = name
        eval \"def #{name} = puts(:ready) || sleep\"
        def descend(depth, name) = depth.zero? ? send(name) : descend(depth - 1, name)
        descend(200_000, name)";
    let (snapshot, _) = snapshot(&Workspace::new(), script);
    let (main, cut) = (&snapshot.threads[0], format!("{}…", "x".repeat(4096)));
    assert!(main.name == cut && main.frames.has(&format!("Object#{cut}")));
    assert!(main.quality == "partial" && main.frames.has("[Ruby stack cut]"));
}

#[test]
fn thousands_of_threads_are_all_shown() {
    let script = "threads = Array.new(3000) { Thread.new { sleep } }
        sleep 0.01 until threads.all?(&:stop?)
        puts :ready
        sleep";
    let (snapshot, _) = snapshot(&Workspace::new(), script);
    let sleepers =
        snapshot.threads.iter().filter(|thread| thread.frames.has("block (2 levels) in <main>"));
    assert_eq!(sleepers.count(), 3000);
}

#[test]
fn debug_information_that_would_unpack_to_gigabytes_is_left_out() {
    let workspace = Workspace::new();
    Ruby::system().compile(&workspace, &fixture("bomb.c"), &["-g", "-gz=zlib"]);
    // The size follows two 32-bit fields in the section's header.
    let patch = "at = `readelf -SW bomb.so`[/\\.debug_info +PROGBITS +\\h+ (\\h+)/, 1].hex
        File.write('bomb.so', [3 << 30].pack('Q'), at + 8)
        require 'bomb'";
    let (snapshot, warnings) = snapshot(&workspace, patch);
    assert!(snapshot.threads[0].frames.has("Init_bomb"), "{snapshot:#?}");
    assert!(warnings.contains("bomb.so has too much debug information"), "{warnings}");
}

/// Snapshots a library that `bombs.rb` has altered. Returns its frames and the warnings.
#[track_caller]
fn snapshot_of_bomb(kind: &str) -> (Frames, String) {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    ruby.compile(&workspace, &fixture("bomb.c"), &["-g"]);
    let target = Running::ready(&workspace, &ruby.fixture("bombs.rb", &[kind])).asleep();
    let output = capped(&workspace, &["snapshot", "--format", "json", "--pid", &target.pid]);
    assert!(output.status.success(), "{kind}: {}: {}", output.status, stderr(&output));
    assert!(peak_megabytes(&workspace) < 100, "{kind}: {} MB", peak_megabytes(&workspace));
    let mut snapshot: Snapshot = serde_json::from_slice(&output.stdout).unwrap();
    let frames = snapshot.threads.remove(0).frames;
    assert!(frames.has("Kernel#require"), "{kind}: {:?}", frames.names());
    (frames, stderr(&output))
}

#[test]
fn a_small_library_may_not_unpack_to_much() {
    for kind in ["xz", "xz_dictionary", "zlib", "zstd", "dwarf"] {
        let (frames, warnings) = snapshot_of_bomb(kind);
        assert!(frames.has_run(&["Init_bomb", "inner"]), "{kind}: {:?}", frames.names());
        assert!(warnings.contains("bomb.so has too much debug information"), "{kind}: {warnings}");
    }
}

#[test]
fn a_table_that_reaches_into_a_hole_is_not_read() {
    assert!(snapshot_of_bomb("note").0.has_run(&["Init_bomb", "inner"]));
    assert!(snapshot_of_bomb("symbols").0.has("Init_bomb"));
    assert!(snapshot_of_bomb("unwind_table").0.has("[no unwind information]"));
}

#[test]
fn a_huge_debug_file_is_not_read_for_its_checksum() {
    let (_, warnings) = snapshot_of_bomb("checksum");
    assert!(warnings.contains("bomb.debug is too large"), "{warnings}");
}

#[test]
fn a_symbol_that_would_demangle_to_gigabytes_is_cut_with_a_mark() {
    let (frames, _) = snapshot_of_bomb("mangled_name");
    let is_cut = |name: &&str| name.starts_with("inner(A<int, int>, A<A<") && name.ends_with('…');
    assert!(frames.names().iter().any(is_cut), "{:?}", frames.names());
}

#[test]
fn a_core_whose_notes_are_a_hole_is_refused() {
    let workspace = Workspace::new();
    // An ELF header, and one PT_NOTE.
    let script = r#"header = ["ELF", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0].pack('a16SSLQ3LS6')
        File.binwrite('core', header + [4, 0, 4096, 0, 0, 150 << 20, 0, 4].pack('L2Q6'))
        File.truncate('core', 200 << 20)"#;
    succeed(workspace.command(Ruby::system().path).args(["-e", script]));
    assert_refused(&capped(&workspace, &["snapshot", "--core", "core"]), &["list of threads"]);
    assert!(peak_megabytes(&workspace) < 100, "{} MB", peak_megabytes(&workspace));
}

#[test]
fn a_recording_that_would_unpack_to_gigabytes_is_refused() {
    let workspace = Workspace::new();
    // Each block is one zstd run of 0x7f, which reads as a thousand records of an unknown kind.
    let script = r#"require 'zlib'
        run = [129_000 << 3 | 2].pack('V')[0, 3] + "\x7f"
        block = ->(bytes) { [bytes.bytesize].pack('V') + bytes + [Zlib.crc32(bytes)].pack('V') }
        start = "\x89BRAID\r\n\2\0\0\0".b + block["\x28\xb5\x2f\xfd\0\x38".b + run]
        File.binwrite('bomb.braid', start + block[run] * 500_000)"#;
    succeed(workspace.command(Ruby::system().path).args(["-e", script]));
    assert_refused(&capped(&workspace, &["report", "bomb.braid"]), &["unpacks to more than"]);
}

#[test]
fn collapsed_stacks_with_an_endless_line_are_refused() {
    let workspace = Workspace::new();
    workspace.write("endless.txt", "main;a 1\n".repeat(1000) + &"a".repeat(250_000_000));
    assert_refused(
        &capped(&workspace, &["report", "endless.txt"]),
        &["line 1001", "16777216 bytes"],
    );
}
