//! `record --push`, against servers on loopback. `go tool pprof` decodes what they get.

use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;

use super::pyroscope::{Push, Pyroscope};
use crate::support::*;

const PASSWORD: &str = "open sesame";
/// `Aladdin:open sesame`, as RFC 7617 encodes it.
const ENCODED: &str = "QWxhZGRpbjpvcGVuIHNlc2FtZQ==";

/// With no proxy, whatever this machine's environment says.
fn record(workspace: &Workspace, url: &str) -> Command {
    let mut command = workspace.stackbraid(&["record", "-f", "none", "--push", url]);
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command
}

/// Those profiles together, as text.
fn decode(workspace: &Workspace, pushes: &[Push], options: &[&str]) -> Option<String> {
    if Command::new("go").arg("version").output().is_err() {
        skip("go is missing; scripts/test installs it");
        return None;
    }
    let files = pushes
        .iter()
        .enumerate()
        .map(|(number, push)| workspace.write(&format!("{number}.pprof"), &push.pprof));
    Some(stdout(&succeed(
        workspace
            .command("go")
            .args(["tool", "pprof", "-symbolize=none"])
            .args(options)
            .args(files),
    )))
}

fn samples_in(workspace: &Workspace, pushes: &[Push], function: &str) -> Option<u64> {
    let top = decode(workspace, pushes, &["-top", "-sample_index=samples", "-nodefraction=0"])?;
    let row = top.lines().find(|line| line.ends_with(function)).unwrap_or_else(|| panic!("{top}"));
    Some(row.split_whitespace().nth(3).unwrap().parse().unwrap())
}

#[test]
fn every_ten_seconds_a_labelled_profile_arrives_and_no_file_grows() {
    let (workspace, receiver) = (Workspace::new(), Pyroscope::start(0, |_, _| 200));
    let target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    let began = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut command = record(&workspace, &format!("http://127.0.0.1:{}/", receiver.port()));
    command.args([
        "--label",
        "service=web",
        "--label",
        "zone={a, b}",
        "--rate",
        "50",
        "--pid",
        &target.pid,
    ]);
    let mut recorder = Running::spawn(
        command
            .env("PYROSCOPE_AUTH_TOKEN", "token\n")
            .env("PYROSCOPE_TENANT_ID", "team")
            .stderr(Stdio::null()),
    );
    wait_until("a profile arrives", || !receiver.pushes().is_empty());
    assert_eq!(std::fs::read_dir(workspace.path("")).unwrap().count(), 0);
    recorder.send(Signal::SIGTERM);
    assert!(recorder.wait().success());

    let (cpu, wall) = (receiver.stored("process_cpu"), receiver.stored("wall"));
    assert_eq!((cpu.len(), wall.len(), receiver.pushes().len()), (2, 2, 4));
    let labels: Vec<_> =
        cpu[0].labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(
        labels.join(" "),
        "__delta__=false __name__=process_cpu pyroscope_spy=stackbraid service=web service_name=web zone={a, b}"
    );
    assert_eq!(
        [&cpu[0].profile_types[..], &wall[0].profile_types].concat(),
        [
            "process_cpu:samples:count:cpu:nanoseconds",
            "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
            "wall:wall:nanoseconds:cpu:nanoseconds"
        ]
    );
    assert!((began..began + 60).contains(&(cpu[0].unix_ns / 1_000_000_000)));
    let headers = &cpu[0].headers;
    assert_eq!((&*headers["authorization"], &*headers["x-scope-orgid"]), ("Bearer token", "team"));
    if let Some(text) = decode(&workspace, &wall[..1], &["-raw"]) {
        let words = ["Period: 20000000", "Object#early", "thread:[listener]", "Duration: 10"];
        assert!(words.iter().all(|word| text.contains(word)), "{text}");
    }
}

#[test]
fn a_profile_of_megabytes_arrives_whole_in_parts_and_allocations_have_their_own() {
    if !has_ebpf() {
        return;
    }
    let (workspace, receiver) = (Workspace::new(), Pyroscope::start(0, |_, _| 200));
    // Twelve chains of 80 methods, whose names alone have 3.4 MB.
    let program = "Thread.current.name = 'long' * 1000
        def work(left = 200_000) = (Object.new while (left -= 1) > 0)
        define = ->(callee, name) { eval(\"def #{name} = #{callee}\") }
        chains = Array.new(12) { |n| Array.new(80) { \"m#{n}_#{_1}#{'x' * 3500}\" }.reduce(:work, &define) }
        puts 'ready'; $stdout.flush; gets
        3.times { chains.each { |name| send(name) } }
        puts 'done'; $stdout.flush; sleep";
    let ruby = Ruby::system().path;
    let mut target =
        Running::ready(&workspace, &[&ruby, "--disable-gems", "-e", program].map(str::to_owned));
    let mut command = record(&workspace, &format!("http://127.0.0.1:{}/ingest", receiver.port()));
    command.args(["--allocations", "--push-every", "3s", "-o", "out.braid", "--pid", &target.pid]);
    let mut recorder =
        Running::spawn(command.stderr(std::fs::File::create(workspace.path("log")).unwrap()));
    wait_until("a profile arrives", || !receiver.pushes().is_empty());
    assert_eq!(target.ask("go"), "done");
    let done_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    wait_until("it has caught up", || {
        receiver.pushes().iter().any(|push| push.unix_ns > done_ns + 1_000_000_000)
    });
    recorder.send(Signal::SIGINT);
    assert!(recorder.wait().success());
    let log = std::fs::read_to_string(workspace.path("log")).unwrap();
    assert!(log.contains("and dropped 0") && !log.contains("can't push"), "{log}");

    let cpu = receiver.stored("process_cpu");
    assert!(cpu.iter().map(|push| push.unpacked_bytes).sum::<usize>() > 2 << 20);
    assert!(cpu.is_sorted_by(|a, b| a.unix_ns < b.unix_ns), "equal times would count once");
    let recorded = workspace.report(&[]).samples_in("Object#work");
    assert!(samples_in(&workspace, &cpu, "Object#work").is_none_or(|pushed| pushed == recorded));
    assert_eq!(
        receiver.stored("memory")[0].profile_types,
        ["memory:alloc_objects:count:space:bytes"]
    );
}

#[test]
fn a_profile_that_is_never_taken_is_dropped_and_the_later_ones_arrive() {
    let (workspace, mut first) = (Workspace::new(), None);
    let receiver = Pyroscope::start(0, move |_, push| {
        if *first.get_or_insert(push.id.clone()) == push.id { 429 } else { 200 }
    });
    let mut command = record(&workspace, &format!("http://127.0.0.1:{}", receiver.port()));
    command.args(["--push-every", "5s", "--duration", "40s", "--", "sleep", "40"]);
    let mut recorder =
        Running::spawn(command.stderr(std::fs::File::create(workspace.path("log")).unwrap()));
    pause(20_000);
    wait_until("later ones arrive", || receiver.stored("process_cpu").len() >= 3);
    recorder.send(Signal::SIGTERM);
    recorder.wait();
    let log = std::fs::read_to_string(workspace.path("log")).unwrap();
    assert!(log.contains("a profile is dropped") && log.contains("and dropped 1\n"), "{log}");
}

#[test]
fn after_any_trouble_every_sample_arrives_once_and_credentials_go_nowhere_else() {
    let stall = |number, _: &Push| {
        pause(if number == 0 { 4000 } else { 0 });
        200
    };
    type Answer = fn(usize, &Push) -> u16;
    let troubles: [(&str, Answer); 5] = [
        ("refused", |_, _| 200),
        ("slow", stall),
        ("429", |number, _| if number < 2 { 429 } else { 200 }),
        ("503", |number, _| if number < 1 { 503 } else { 200 }),
        ("500", |number, _| if number < 3 { 500 } else { 200 }),
    ];
    for (trouble, answer) in troubles {
        let (workspace, port) = (Workspace::new(), free_port());
        let early = (trouble != "refused").then(|| Pyroscope::start(port, answer));
        let target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
        let mut command = record(&workspace, &format!("http://127.0.0.1:{port}"));
        command.args(["--push-every", "1s", "-o", "out.braid", "--pid", &target.pid]);
        command
            .env("PYROSCOPE_BASIC_AUTH_USER", "Aladdin")
            .env("PYROSCOPE_BASIC_AUTH_PASSWORD", PASSWORD);
        let mut recorder =
            Running::spawn(command.stderr(std::fs::File::create(workspace.path("log")).unwrap()));
        let log = || std::fs::read_to_string(workspace.path("log")).unwrap();
        let receiver = early.unwrap_or_else(|| {
            wait_until("a push fails", || log().contains("trying again"));
            pause(2000);
            Pyroscope::start(port, answer)
        });
        wait_until("it has caught up", || receiver.stored("process_cpu").len() >= 5);
        recorder.send(Signal::SIGINT);
        assert!(recorder.wait().success());

        let (log, report, accepted) =
            (log(), workspace.report(&[]), receiver.stored("process_cpu"));
        assert!(
            log.contains(&format!("pushed {} profiles, and dropped 0", accepted.len())),
            "{log}"
        );
        assert!(trouble == "slow" || log.contains(trouble) && log.contains("works again"), "{log}");
        let recorded = report.samples_in("Object#early");
        assert!(
            samples_in(&workspace, &accepted, "Object#early")
                .is_none_or(|pushed| pushed == recorded),
            "{trouble}"
        );
        // A recorder that waited for the receiver would have no samples from these seconds.
        let meanwhile = workspace.report(&["--from", "2s", "--to", "4s"]);
        assert!(
            meanwhile.samples_in("Object#early") > 0 && report.samples.lost == 0,
            "{trouble}: {log}"
        );
        if ["429", "503"].contains(&trouble) {
            assert!(receiver.pushes()[1].at - receiver.pushes()[0].at >= Duration::from_secs(2));
        }
        assert_eq!(accepted[0].headers["authorization"], format!("Basic {ENCODED}"));
        let elsewhere = log + &workspace.text(&["-f", "json"]);
        assert!(
            ![PASSWORD, ENCODED, "\x1b"].iter().any(|secret| elsewhere.contains(secret)),
            "{trouble}"
        );
    }
}

#[test]
fn what_is_refused_for_good_or_never_taken_is_counted_and_we_still_exit() {
    let (workspace, receiver) = (Workspace::new(), Pyroscope::start(0, |_, _| 401));
    for (port, cause) in
        [(receiver.port(), "check PYROSCOPE_BASIC_AUTH_USER"), (free_port(), "refused")]
    {
        let output =
            succeed(record(&workspace, &format!("http://127.0.0.1:{port}")).args(["--", "true"]));
        let log = stderr(&output);
        assert!(
            log.contains(cause) && log.contains("warning: pushed 0 profiles, and dropped 1"),
            "{log}"
        );
    }
    let ids: Vec<_> = receiver.pushes().into_iter().map(|push| push.id).collect();
    assert!(!ids.is_empty() && !ids[1..].contains(&ids[0]), "it was tried again");
}

#[test]
fn tls_takes_only_a_certificate_that_is_trusted() {
    let (workspace, stranger) = (Workspace::new(), Workspace::new());
    let [mut server, mut other] = [&workspace, &stranger]
        .map(|place| Running::start(place, &Ruby::system().running(&fixture("tls.rb"), &[])));
    let (url, _) = (format!("https://127.0.0.1:{}", server.line()), other.line());
    let push = |trusted: &Workspace| {
        stderr(&succeed(
            record(&workspace, &url)
                .env("SSL_CERT_FILE", trusted.path("cert.pem"))
                .args(["--", "true"]),
        ))
    };
    let log = push(&stranger);
    assert!(log.contains("certificate") && log.contains("dropped 1"), "{log}");
    let log = push(&workspace);
    assert!(log.contains("pushed 1 profile, and dropped 0"), "{log}");
    assert!(server.line().starts_with("POST /push.v1.PusherService/Push "));
}

#[test]
fn bad_settings_are_refused_before_the_command_runs_and_no_secret_is_repeated() {
    let (workspace, receiver) = (Workspace::new(), Pyroscope::start(0, |_, _| 200));
    let host = format!("127.0.0.1:{}", receiver.port());
    let url = format!("http://{host}");
    for (url, variable, words) in [
        (&format!("http://me:hunter2@{host}"), ("UNUSED", ""), "no credentials"),
        (&format!("{url}?token=hunter2"), ("UNUSED", ""), "no query"),
        (&host, ("UNUSED", ""), "a URL such as"),
        (&url, ("PYROSCOPE_BASIC_AUTH_PASSWORD", "hunter2"), "set both"),
        (&url, ("PYROSCOPE_AUTH_TOKEN", "hunter2\r\nX: y"), "PYROSCOPE_AUTH_TOKEN has a character"),
    ] {
        let output =
            record(&workspace, url).envs([variable]).args(["--", "echo", "ran"]).output().unwrap();
        assert_refused(&output, &[words]);
        assert!(output.stdout.is_empty() && !stderr(&output).contains("hunter2"));
    }
    for label in ["service", "state=on", "gc=x", "a=\x07b", "1a=b", "__name__=x", "a="] {
        let output =
            record(&workspace, &url).args(["--label", label, "--", "true"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{label}");
    }
    assert!(receiver.pushes().is_empty());
}
