//! Input past each stated limit, read under a cap on memory and CPU time.

use std::process::Output;

use crate::support::*;

fn capped(workspace: &Workspace, arguments: &[&str]) -> Output {
    let caps = ["--data=200000000", "--cpu=20", STACKBRAID];
    workspace.command("prlimit").args(caps).args(arguments).output().unwrap()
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
    let source = "#include <ruby.h>
        void Init_bomb(void) { rb_eval_string(\"puts :ready; sleep\"); rb_gc(); }";
    Ruby::system().compile(&workspace, &workspace.write("bomb.c", source), &["-g", "-gz=zlib"]);
    // The size follows two 32-bit fields in the section's header.
    let patch = "at = `readelf -SW bomb.so`[/\\.debug_info +PROGBITS +\\h+ (\\h+)/, 1].hex
        File.write('bomb.so', [3 << 30].pack('Q'), at + 8)
        require 'bomb'";
    let (snapshot, warnings) = snapshot(&workspace, patch);
    assert!(snapshot.threads[0].frames.has("Init_bomb"), "{snapshot:#?}");
    assert!(warnings.contains("bomb.so has too much debug information"), "{warnings}");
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
