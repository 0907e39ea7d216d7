//! `record --push`, against servers on loopback. `go tool pprof` decodes what they get.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::Signal;
use tiny_http::{Header, Response, Server};

use crate::support::*;

const PASSWORD: &str = "open sesame";
/// `Aladdin:open sesame`, as RFC 7617 encodes it.
const ENCODED: &str = "QWxhZGRpbjpvcGVuIHNlc2FtZQ==";

#[derive(Clone)]
struct Push {
    at: Instant,
    status: u16,
    url: String,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl Push {
    fn number(&self, key: &str) -> u64 {
        let mut pairs = self.url.split(['?', '&']).filter_map(|pair| pair.split_once('='));
        pairs.find(|(name, _)| *name == key).unwrap().1.parse().unwrap()
    }
}

struct Receiver {
    server: Arc<Server>,
    pushes: Arc<Mutex<Vec<Push>>>,
}

impl Receiver {
    /// `answer` gives the status for the request of each number. The body echoes the credentials.
    fn start(port: u16, answer: impl Fn(usize) -> u16 + Send + 'static) -> Self {
        let (server, pushes) =
            (Arc::new(Server::http(("127.0.0.1", port)).unwrap()), Arc::default());
        let receiver = Self { server: Arc::clone(&server), pushes: Arc::clone(&pushes) };
        std::thread::spawn(move || {
            for (number, mut request) in server.incoming_requests().enumerate() {
                let (at, mut body) = (Instant::now(), Vec::new());
                request.as_reader().read_to_end(&mut body).unwrap();
                let headers = request.headers().iter().map(|header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                });
                let push = Push {
                    at,
                    status: answer(number),
                    url: request.url().into(),
                    headers: headers.collect(),
                    body,
                };
                let response = Response::from_string(format!(
                    "no room\x1b[2J for {:?}",
                    push.headers.get("authorization")
                ));
                let wait = if push.status == 429 { "2" } else { "0" };
                let response = response
                    .with_status_code(push.status)
                    .with_header(Header::from_bytes("Retry-After", wait).unwrap());
                pushes.lock().unwrap().push(push);
                let _ = request.respond(response);
            }
        });
        receiver
    }

    fn port(&self) -> u16 {
        self.server.server_addr().to_ip().unwrap().port()
    }

    fn pushes(&self) -> Vec<Push> {
        self.pushes.lock().unwrap().clone()
    }

    fn accepted(&self) -> Vec<Push> {
        self.pushes().into_iter().filter(|push| push.status == 200).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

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
        .map(|(number, push)| workspace.write(&format!("{number}.pprof"), &push.body));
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
    let (workspace, receiver) = (Workspace::new(), Receiver::start(0, |_| 200));
    let target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    let began = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut command = record(&workspace, &format!("http://127.0.0.1:{}/", receiver.port()));
    command.args([
        "--label",
        "service=web",
        "--label",
        "zone=a b&c",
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

    let pushes = receiver.pushes();
    let first = &pushes[0];
    assert!(
        first.url.starts_with("/ingest?name=web%7Bservice%3Dweb%2Czone%3Da%20b%26c%7D&"),
        "{}",
        first.url
    );
    assert!(
        first.url.contains("&format=pprof") && first.number("sampleRate") == 50,
        "{}",
        first.url
    );
    assert!((began..began + 60).contains(&first.number("from")));
    assert!((10..=11).contains(&(first.number("until") - first.number("from"))), "{}", first.url);
    assert_eq!(
        (pushes.len(), &*first.headers["authorization"], &*first.headers["x-scope-orgid"]),
        (2, "Bearer token", "team")
    );
    if let Some(text) = decode(&workspace, &pushes[..1], &["-raw"]) {
        let words = [
            "cpu/nanoseconds",
            "wall/nanoseconds",
            "Object#early",
            "thread:[listener]",
            "Duration: 10",
        ];
        assert!(words.iter().all(|word| text.contains(word)), "{text}");
    }
}

#[test]
fn after_any_trouble_every_sample_arrives_once_and_credentials_go_nowhere_else() {
    let stall = |number| {
        pause(if number == 0 { 4000 } else { 0 });
        200
    };
    type Answer = fn(usize) -> u16;
    let troubles: [(&str, Answer); 4] = [
        ("refused", |_| 200),
        ("slow", stall),
        ("429", |number| if number < 2 { 429 } else { 200 }),
        ("500", |number| if number < 3 { 500 } else { 200 }),
    ];
    for (trouble, answer) in troubles {
        let (workspace, port) = (Workspace::new(), free_port());
        let early = (trouble != "refused").then(|| Receiver::start(port, answer));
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
            Receiver::start(port, answer)
        });
        wait_until("it has caught up", || receiver.accepted().len() >= 5);
        recorder.send(Signal::SIGINT);
        assert!(recorder.wait().success());

        let (log, report, accepted) = (log(), workspace.report(&[]), receiver.accepted());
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
        if trouble == "429" {
            assert!(receiver.pushes()[1].at - receiver.pushes()[0].at >= Duration::from_secs(2));
        }
        assert_eq!(accepted[0].headers["authorization"], format!("Basic {ENCODED}"));
        let elsewhere = log + &workspace.text(&["-f", "json"]) + &accepted[0].url;
        assert!(
            ![PASSWORD, ENCODED, "\x1b"].iter().any(|secret| elsewhere.contains(secret)),
            "{trouble}"
        );
    }
}

#[test]
fn what_is_refused_for_good_or_never_taken_is_counted_and_we_still_exit() {
    let (workspace, receiver) = (Workspace::new(), Receiver::start(0, |_| 401));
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
    assert_eq!(receiver.pushes().len(), 1);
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
    assert!(server.line().starts_with("POST /ingest?name=true%7B%7D&"));
}

#[test]
fn bad_settings_are_refused_before_the_command_runs_and_no_secret_is_repeated() {
    let (workspace, receiver) = (Workspace::new(), Receiver::start(0, |_| 200));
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
    for label in ["service", "a=b,c", "a=}", "1a=b", "__name__=x", "a="] {
        let output =
            record(&workspace, &url).args(["--label", label, "--", "true"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{label}");
    }
    assert!(receiver.pushes().is_empty());
}
