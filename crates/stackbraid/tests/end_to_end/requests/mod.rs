//! Each sample has the endpoint of its request or job. The app's own log is the truth.

mod servers;

use std::collections::HashMap;

use crate::support::*;

/// Each request's endpoint and length, by its path.
type Log = HashMap<String, (String, f64)>;

fn read_log(workspace: &Workspace) -> Log {
    let text = std::fs::read_to_string(workspace.path("requests.log")).unwrap();
    let entry = |line: &str| {
        let [path, endpoint, length] = line.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        (path.to_owned(), (endpoint.to_owned(), length.parse().unwrap()))
    };
    text.lines().map(entry).collect()
}

/// Checks each request's endpoint, and returns the share of the time in requests that has one.
fn labelled_share(report: &Report, log: &Log, context: &str) -> f64 {
    for request in &report.requests {
        let (endpoint, _) = &log[request.path.as_ref().unwrap()];
        assert_eq!(&request.endpoint, endpoint, "{context}: {request:?}");
    }
    let is_in_request = |row: &Row| row.frames.has("Logbook#call");
    let share =
        report.cpu(|row| is_in_request(row) && row.endpoint.is_some()) / report.cpu(is_in_request);
    println!("{context}: {} requests, {:.1}% labelled", report.requests.len(), 100.0 * share);
    share
}

#[test]
fn a_plain_rack_app_is_known_by_its_class_though_env_is_reused() {
    let mut rubies = Ruby::all().iter().flat_map(Ruby::with_and_without_yjit).collect::<Vec<_>>();
    rubies.extend(backends().iter().filter_map(|_| Ruby::built("musl")));
    for (number, ruby) in rubies.iter().enumerate() {
        let (backend, size) =
            (backends()[number % backends().len()], ["small", "large"][number / 2 % 2]);
        let context = format!("{ruby:?} on {backend}, {size}");
        statistical(|bounds| {
            let workspace = Workspace::new();
            let (rate, seconds) = if slowdown() > 1 { ("50", "30") } else { ("1000", "0.6") };
            let options = ["--backend", backend, "--rate", rate, "--values"];
            let (report, _) =
                workspace.record(&options, &ruby.fixture("servers/plain.rb", &[seconds, size]));
            let share = labelled_share(&report, &read_log(&workspace), &context);
            bounds.require(share > 0.95, &format!("{context}: {share}"));
            for row in report.stacks.iter().filter(|row| row.endpoint.is_some()) {
                assert!(
                    row.frames.has("Logbook#call") || row.quality != "exact",
                    "{context}: {row:?}"
                );
            }
        });
    }
}

#[test]
fn jobs_that_are_performed_in_a_row_stay_apart() {
    for backend in backends() {
        let command = Ruby::system().running(&fixture("servers/inline_jobs.rb"), &[]);
        let (report, _) = Workspace::new().record(&["--backend", backend], &command);
        let endpoints: Vec<_> = report.requests.iter().map(|job| &*job.endpoint).collect();
        assert_eq!(endpoints, ["ImportJob"; 10], "{backend}");
    }
}

#[test]
fn a_stuck_request_shows_its_endpoint_at_once_and_its_path_only_if_asked() {
    for ruby in Ruby::all().into_iter().chain(Ruby::built("musl")) {
        let workspace = Workspace::new();
        let target =
            Running::ready(&workspace, &ruby.fixture("servers/plain.rb", &["0", "large", "stuck"]))
                .asleep();
        let core = target.dump(&workspace);
        for source in [["--pid", &target.pid], ["--core", &core]] {
            let snapshot = workspace.snapshot(&source);
            assert_eq!(snapshot.threads[0].endpoint.as_deref(), Some("Store PUT"), "{ruby:?}");
            let text = |options: &[&str]| {
                stdout(&succeed(workspace.stackbraid(&["snapshot"]).args(source).args(options)))
            };
            assert!(!text(&[]).contains("/stuck/0") && text(&["--locals"]).contains("/stuck/0"));
        }
        let (report, _) = workspace.record(&["--pid", &target.pid, "--duration", "200ms"], &[]);
        let [request] = &report.requests[..] else { panic!("{ruby:?}: {:?}", report.requests) };
        assert_eq!((&*request.endpoint, &request.path), ("Store PUT", &None));
    }
}
