//! The target runs on as before.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::Signal;

use super::*;

/// Threads in calls that a stop would end or cut short, and one that moves a holder back and forth.
const BUSY: &str = "require 'io/nonblock'; GC.enable; reader, writer = IO.pipe; writer.nonblock = false; \
    Thread.new { Holders.epoll(1_000_000) }; Thread.new { loop { Holders.epoll(3) } }; \
    Thread.new { loop { Holders.large_write(writer.fileno) } }; \
    Process.detach(spawn('ruby', '--disable-gems', '-e', 'sleep 0.002 while STDIN.read(65536)', in: reader)); \
    A, B = [megabytes(20)], []; \
    Thread.new { loop { B << A.pop; count_to(99); A << B.pop; 'garbage' * 99; Thread.pass } }; 1";

#[test]
fn a_busy_process_is_copied_whole_and_no_call_of_its_is_spoiled() {
    let workspace = Workspace::new();
    let mut target = planted_with_extension(&workspace);
    assert_eq!(target.ask(BUSY), "1");
    for _ in 0..4 {
        let heap = heap_of(&workspace, &target);
        assert_near(heap.retainers[0].retained_bytes as f64 / MEGABYTE, 20.0, 0.1, "what moves");
    }
    assert_eq!(target.ask("Holders.spoiled_calls"), "0");
}

#[test]
fn the_target_runs_on_if_we_are_killed_while_it_is_stopped() {
    let workspace = Workspace::new();
    let mut target = planted_with_extension(&workspace);
    let waits =
        "LARGE = megabytes(200); wait_until_asleep(Thread.new { Holders.epoll(1_000_000) }); 1";
    assert_eq!(target.ask(waits), "1");
    let mut heap =
        Running::spawn(workspace.stackbraid(&["heap", "--pid", &target.pid]).stderr(Stdio::null()));
    wait_until("the target is stopped", || (0..1000).any(|_| target.state() == 't'));
    heap.send(Signal::SIGKILL);
    heap.wait();
    assert_eq!(target.ask("Holders.spoiled_calls"), "0");
}

#[test]
fn a_fork_goes_on_sharing_its_pages() {
    let workspace = Workspace::new();
    let mut target = planted(&workspace, &Ruby::system());
    let child = target.ask("reader, $writer = IO.pipe; fork { $writer.close; reader.read }");
    let private_kilobytes = || {
        let rollup = std::fs::read_to_string(format!("/proc/{child}/smaps_rollup")).unwrap();
        let line = rollup.lines().find(|line| line.starts_with("Private_Dirty")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()
    };
    pause(100);
    let before = private_kilobytes();
    retainer(&read(&mut workspace.stackbraid(&["heap", "--pid", &child])), &["PAIR", ".right"]);
    assert_near(private_kilobytes(), before, 2000.0, "the fork's own memory");
}

/// A cgroup below ours that limits memory.
struct Cgroup {
    path: PathBuf,
    limit: &'static str,
}

impl Cgroup {
    fn new() -> Option<Self> {
        let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let (parent, limit) = match memberships.split_once(":memory:") {
            Some((_, own)) => (format!("memory{}", own.lines().next()?), "memory.limit_in_bytes"),
            None => (String::new(), "memory.max"),
        };
        let path =
            Path::new("/sys/fs/cgroup").join(parent).join(format!("heap-{}", std::process::id()));
        std::fs::create_dir(&path).ok()?;
        Some(Self { path, limit }).filter(|cgroup| cgroup.path.join(limit).exists())
    }

    fn limit_to(&self, megabytes: u64) {
        std::fs::write(self.path.join(self.limit), (megabytes * 1_000_000).to_string()).unwrap();
    }

    fn command(&self, workspace: &Workspace) -> Command {
        let mut shell = workspace.command("sh");
        shell.args(["-c", "echo $$ > $0/cgroup.procs && exec \"$@\""]).arg(&self.path);
        shell
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.path);
    }
}

#[test]
fn in_a_tight_cgroup_the_copy_goes_to_a_file_or_is_refused() {
    let Some(cgroup) = Cgroup::new() else { return skip("no memory cgroup can be made") };
    let workspace = Workspace::new();
    let words = Ruby::system().fixture("holders.rb", &[]);
    let mut target = Running::spawn(cgroup.command(&workspace).args(words)).when_ready();
    assert_eq!(target.ask("(LARGE = megabytes(150)).size"), "100");
    let pid = target.pid.clone();
    let heap = || {
        let mut command = cgroup.command(&workspace);
        command.args([STACKBRAID, "heap", "--pid", &pid]).output().unwrap()
    };

    cgroup.limit_to(330);
    let spilled = heap();
    assert!(stderr(&spilled).contains("private, unnamed file"), "{}", stderr(&spilled));
    assert!(stdout(&spilled).contains("LARGE"));
    cgroup.limit_to(250);
    assert_refused(&heap(), &["cgroup", "could be killed"]);
    assert_eq!(target.ask("LARGE.size"), "100");
}
