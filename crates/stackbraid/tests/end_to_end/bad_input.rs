//! Each fault gives one message with its cause and its cure.

use std::fs;

use crate::support::*;

#[test]
fn a_process_that_is_missing_or_not_ours_is_refused() {
    let workspace = Workspace::new();
    for command in ["record", "snapshot"] {
        assert_refused(
            &workspace.run(&[command, "--pid", "4194305"]),
            &["no process 4194305", "pgrep"],
        );
    }
    if is_root("starting another user's process") {
        let target = Running::ready(&workspace, &Ruby::system().fixture("shapes.rb", &["forever"]));
        for command in ["record", "snapshot"] {
            assert_refused(
                &workspace.unprivileged(&[command, "--pid", &target.pid]).output().unwrap(),
                &["no permission", "sudo"],
            );
        }
    }
    assert!(
        fs::read_dir(workspace.path(""))
            .unwrap()
            .all(|entry| entry.unwrap().file_name() == "stackbraid")
    );
}

#[test]
fn a_program_for_another_cpu_is_refused() {
    let workspace = Workspace::new();
    workspace.write("pause.s", ".globl _start\n_start: mov $29, %eax\nint $0x80\njmp _start\n");
    succeed(workspace.command("gcc").args([
        "-m32",
        "-nostdlib",
        "-static",
        "-o",
        "pause",
        "pause.s",
    ]));
    // A kernel that can't run it can still have it mapped as code.
    workspace.write("map.c", "#include <fcntl.h>\n#include <sys/mman.h>\n#include <unistd.h>\n\
        int main() { mmap((void *)0x10000, 8192, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(\"pause\", O_RDONLY), 0); pause(); }");
    succeed(workspace.command("gcc").args(["-o", "map", "map.c"]));
    let target = Running::start(&workspace, &[workspace.path("map")]).asleep();
    assert_refused(&workspace.run(&["snapshot", "--pid", &target.pid]), &["another CPU", "x86-64"]);
}

#[test]
fn a_command_that_can_not_run_gives_the_shells_status_and_no_file() {
    let workspace = Workspace::new();
    let plain = workspace.write("plain", "");
    for (command, status) in [("no-such-command", 127), (&plain, 126)] {
        let output = workspace.run(&["record", "-o", "out.braid", "--", command]);
        assert_eq!(
            (output.status.code(), stderr(&output).lines().count()),
            (Some(status), 1),
            "{}",
            stderr(&output)
        );
        assert!(!fs::exists(workspace.path("out.braid")).unwrap());
    }
}

#[test]
fn a_full_disk_is_reported_and_harms_neither_the_command_nor_an_older_file() {
    let workspace = Workspace::new();
    for output in ["/dev/full", "missing/out.braid"] {
        assert_refused(
            &workspace.run(&["record", "-o", output, "--", "touch", "ran"]),
            &["can't write", "--output"],
        );
    }
    assert!(!fs::exists(workspace.path("ran")).unwrap());

    workspace.write("out.braid", "precious");
    let limited = "ulimit -f 40; exec \"$@\"";
    let ruby = Ruby::system().path;
    let record = [
        STACKBRAID,
        "record",
        "--rate",
        "3000",
        "-o",
        "out.braid",
        "--",
        &ruby,
        "-e",
        "load ARGV.shift; puts :finished",
        &example("demo.rb"),
        "1.5",
    ];
    let output = workspace.command("sh").args(["-c", limited, "sh"]).args(record).output().unwrap();
    assert_refused(&output, &["can't write out.braid", "recorded so far"]);
    assert_eq!(
        (stdout(&output), fs::read_to_string(workspace.path("out.braid")).unwrap()),
        ("finished\n".into(), "precious".into())
    );
}

#[test]
fn a_report_refuses_what_it_can_not_give() {
    let workspace = Workspace::new();
    workspace.record(&[], &Ruby::system().fixture("shapes.rb", &["short"]));
    let refused = |options: &[&str], words: &[&str]| {
        assert_refused(
            &workspace.stackbraid(&["report", "out.braid"]).args(options).output().unwrap(),
            words,
        )
    };
    refused(&["--output", "out.braid"], &["the recording itself"]);
    refused(&["--output", "/dev/full"], &["No space left", "free some space"]);
    refused(&["--thread", "nobody"], &["no thread `nobody`", "main"]);
    refused(&["--process", "1"], &["no process 1"]);
    refused(&["--weight", "allocations"], &["--allocations"]);
    refused(&["--from", "2s", "--to", "1s"], &["later than"]);
    refused(&["missing.braid"], &["missing.braid", "No such file"]);
    for usage in [
        &["record"][..],
        &["record", "--rate", "0", "true"],
        &["record", "--duration", "soon", "true"],
        &["snapshot"],
    ] {
        assert_eq!(workspace.run(usage).status.code(), Some(2), "{usage:?}");
    }
}
