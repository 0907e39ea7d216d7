//! What a thread waits for, and a snapshot of many threads and processes.

use serde_json::{Value, json};

use crate::support::*;

/// Compares a snapshot with how the fixture is built.
fn check(
    workspace: &Workspace,
    mut target: Running,
    snapshot: &dyn Fn(&[&str]) -> std::process::Command,
) {
    let [server, listener, pipe] = [(); 3].map(|()| target.line());
    let target = target.when_ready();
    let output = succeed(&mut snapshot(&["snapshot", "--format", "json", "--pid", &target.pid]));
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    let socket = |peer: String| json!({ "reason": "socket", "peer": peer });
    let server = socket(format!("127.0.0.1:{server}"));
    let pipe = json!({ "reason": "pipe", "path": format!("pipe:[{pipe}]") });
    for (name, expected) in [
        ("read", server.clone()),
        ("blocking read", server.clone()),
        ("select", server.clone()),
        ("select of two", json!({ "reason": "any", "of": [server, pipe] })),
        ("accept", socket(format!("a client of 127.0.0.1:{listener}"))),
        ("unix", socket(workspace.path("db.sock"))),
        ("pipe", pipe),
        ("fifo", json!({ "reason": "pipe", "path": workspace.path("fifo") })),
        ("flock", json!({ "reason": "file", "path": workspace.path("lock") })),
        ("sleep", Value::Null),
        ("main", Value::Null),
    ] {
        let mut threads = found["threads"].as_array().unwrap().iter();
        let thread = threads.find(|thread| thread["name"] == name).expect(name);
        assert_eq!(thread["waits_for"], expected, "{name} on {}", found["runtime"]);
    }
}

#[test]
fn a_snapshot_names_the_peer_the_file_or_the_pipe() {
    let multiplexed = Ruby::since_3_3().into_iter().map(|ruby| (ruby, "1"));
    for (ruby, m_n) in Ruby::all().into_iter().map(|ruby| (ruby, "0")).chain(multiplexed) {
        let (workspace, words) = (Workspace::new(), ruby.fixture("descriptors.rb", &[]));
        let mut command = workspace.command(&words[0]);
        let target = Running::spawn(command.args(&words[1..]).env("RUBY_MN_THREADS", m_n));
        check(&workspace, target, &|arguments| workspace.stackbraid(arguments));
    }
}

#[test]
fn so_it_does_in_another_network_namespace_without_root() {
    if !is_root("a network namespace") {
        return;
    }
    let workspace = Workspace::new();
    for name in ["descriptors.rb", "support.rb"] {
        std::fs::copy(fixture(name), workspace.path(name)).unwrap();
    }
    // It brings up the loopback interface with SIOCSIFFLAGS, and becomes nobody.
    let launch = "Socket.new(:INET, :DGRAM).ioctl(0x8914, ['lo', 1].pack('a16sx22')); \
                  Process::GID.change_privilege(65534); Process::UID.change_privilege(65534); \
                  exec 'ruby', 'descriptors.rb'";
    let mut command = workspace.command("unshare");
    let target =
        Running::spawn(command.args(["--net", &Ruby::system().path, "-rsocket", "-e", launch]));
    check(&workspace, target, &|arguments| workspace.unprivileged(arguments));
}

#[test]
fn a_recording_names_each_waits_own_peer() {
    let multiplexed = Ruby::conda("3.4.8").map(|ruby| (ruby, "1", "ptrace"));
    let plain = backends().iter().map(|&backend| (Ruby::system(), "0", backend));
    for (ruby, m_n, backend) in plain.chain(multiplexed) {
        let workspace = Workspace::new();
        let mut record = workspace.stackbraid(&["record", "-o", "out.braid", "-f", "none"]);
        record.args(["--backend", backend, "--"]).args(ruby.fixture("peers.rb", &[]));
        let ports = stdout(&succeed(record.env("RUBY_MN_THREADS", m_n)));
        let report: Value = serde_json::from_str(&workspace.text(&["-f", "json"])).unwrap();
        let mut named_s = [0.0; 2];
        for row in report["stacks"].as_array().unwrap() {
            let methods = ["Object#ask_slow", "Object#ask_quick"].into_iter().zip(ports.lines());
            for (index, (method, port)) in methods.enumerate() {
                if row["frames"].to_string().contains(method) && !row["waits_for"].is_null() {
                    assert_eq!(row["waits_for"]["peer"], format!("127.0.0.1:{port}"), "{backend}");
                    named_s[index] += row["wall_s"].as_f64().unwrap();
                }
            }
        }
        assert!(named_s[0] > 0.0, "{ruby:?} on {backend}: {named_s:?}");
    }
}

#[test]
fn many_threads_get_a_line_each_and_equal_stacks_are_written_once() {
    let workspace = Workspace::new();
    let script = "def idle = sleep\nall = Array.new(6) { Thread.new { idle } }\n\
                  sleep 0.01 until all.all?(&:stop?)\nputs 'ready'; $stdout.flush; sleep";
    let words = Ruby::system().running(&workspace.write("pool.rb", script), &[]);
    let target = Running::ready(&workspace, &words).asleep();
    let arguments = ["snapshot", "--pid", &target.pid, "--frames", "ruby"];
    let text = stdout(&succeed(&mut workspace.stackbraid(&arguments)));
    let count = |words| text.matches(words).count();
    assert_eq!(count("Kernel#sleep, from pool.rb:1 "), 6, "{text}");
    assert_eq!((count("6 threads have this stack"), count("Object#idle")), (1, 1), "{text}");
}

#[test]
fn snapshot_and_gc_on_a_master_take_its_workers() {
    let workspace = Workspace::new();
    let script = "$stdout.sync = true\nfork { $stdin.read }\n\
                  fork { $0 = 'puma: cluster worker 0'; puts $$; GC.start until IO.select([$stdin], [], [], 0.02) }\n\
                  $stdin.read";
    let words = Ruby::system().running(&workspace.write("master.rb", script), &[]);
    let mut master = Running::start(&workspace, &words);
    let worker = master.line();
    let run = |arguments: &[&str]| {
        stdout(&succeed(workspace.stackbraid(arguments).args(["--pid", &master.pid])))
    };
    for command in ["snapshot", "gc"] {
        let pids = |flags: &[&str]| -> Vec<String> {
            let text = run(&[&[command, "--format", "json"], flags].concat());
            let pid = |line| serde_json::from_str::<Value>(line).unwrap()["pid"].to_string();
            text.lines().map(pid).collect()
        };
        assert_eq!(pids(&[]), [&*master.pid, &worker]);
        assert_eq!(pids(&["--no-subprocesses"]), [&*master.pid]);
        assert_eq!(pids(&["--subprocesses"]).len(), 3);
    }
    let rows = run(&["gc", "--watch", "500ms", "--duration", "500ms"]);
    let majors = |pid: &str| {
        let mut rows = rows.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.find(|row| row.first() == Some(&pid)).unwrap()[3].parse::<f64>().unwrap()
    };
    assert!(majors(&master.pid) == 0.0 && majors(&worker) > 0.0, "{rows}");
    let events = run(&["gc", "--events", "--duration", "500ms"]);
    assert!(events.lines().any(|line| line.trim_start().starts_with(&worker)), "{events}");
}
