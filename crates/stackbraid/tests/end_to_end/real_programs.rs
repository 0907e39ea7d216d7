//! Real programs are sampled almost without loss.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;

use crate::support::*;

fn assert_few_faults(ruby: &Ruby, script: &str, arguments: &[&str], method: &str) {
    statistical(|bounds| {
        let workspace = Workspace::new();
        let output = succeed(
            workspace
                .stackbraid(&["record", "-o", "out.braid", "-f", "none", "--rate", "1000", "--"])
                .args(ruby.running(script, arguments)),
        );
        let report = workspace.report(&["--frames", "ruby"]);
        let Counts { exact, transitional, partial, lost } = report.samples;
        let all = exact + transitional + partial + lost;
        bounds.require(report.samples_in(method) > 200, &format!("{ruby:?}: {}", stderr(&output)));
        bounds.require(
            (partial + lost) * 200 <= all && transitional * 100 <= all * 3,
            &format!("{ruby:?}: {:?}", report.samples),
        );
    });
}

#[test]
fn rdoc() {
    for ruby in Ruby::all().iter().flat_map(Ruby::with_and_without_yjit) {
        assert_few_faults(&ruby, &fixture("rdoc.rb"), &[], "RDoc::RDoc#document");
    }
}

#[test]
fn a_json_round_trip() {
    for ruby in Ruby::all().iter().flat_map(Ruby::with_and_without_yjit) {
        assert_few_faults(&ruby, &example("demo.rb"), &["2"], "Archive.store");
    }
}

#[test]
fn a_rails_app() {
    for ruby in Ruby::system().with_and_without_yjit() {
        assert_few_faults(&ruby, &fixture("rails/requests.rb"), &["3"], "PostsController#index");
    }
}

/// The text of a summary's section.
fn section(summary: &str, title: &str) -> String {
    summary.split("\n\n").filter(|section| section.starts_with(title)).collect()
}

#[test]
fn a_summary_leads_to_each_fault_of_a_puma_cluster_and_no_request_fails() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    ruby.compile_native(&workspace);
    let port = free_port();
    let mut puma = workspace.command(&ruby.path);
    puma.args([
        "-I.",
        "/usr/bin/puma",
        "--quiet",
        "--preload",
        "-w",
        "2",
        "-t",
        "5:5",
        "-b",
        &format!("tcp://127.0.0.1:{port}"),
        &fixture("rails/config.ru"),
    ]);
    let mut master = Running::spawn(puma.stderr(Stdio::null()));
    wait_until("puma serves", || {
        get(port, "/posts").is_ok_and(|response| response.contains("200 OK"))
    });

    let stop = AtomicBool::new(false);
    let summaries = std::thread::scope(|scope| {
        for path in
            ["/posts", "/slow_ruby", "/slow_c", "/locked", "/locked", "/locked", "/locked", "/hog"]
        {
            let stop = &stop;
            scope.spawn(move || {
                while !stop.load(Ordering::Relaxed) {
                    assert!(get(port, path).unwrap().contains("200 OK"));
                    pause(10);
                }
            });
        }
        let profile = || {
            for backend in backends().iter().cycle().take(50) {
                succeed(&mut workspace.stackbraid(&[
                    "record",
                    "--backend",
                    backend,
                    "--pid",
                    &master.pid,
                    "-o",
                    "out.braid",
                    "-f",
                    "none",
                    "-d",
                    "20ms",
                ]));
            }
            let summarise = |backend: &&str| {
                workspace
                    .record(&["--backend", backend, "--pid", &master.pid, "--duration", "3s"], &[]);
                workspace.text(&[])
            };
            backends().iter().map(summarise).collect::<Vec<_>>()
        };
        let summaries = scope.spawn(profile).join();
        stop.store(true, Ordering::Relaxed);
        summaries
    });
    let family = stdout(&succeed(&mut workspace.stackbraid(&[
        "snapshot",
        "--pid",
        &master.pid,
        "--subprocesses",
        "--format",
        "json",
    ])));
    master.send(Signal::SIGTERM);
    master.wait();

    assert_eq!(
        family
            .lines()
            .map(|line| serde_json::from_str::<Snapshot>(line).unwrap().pid)
            .collect::<std::collections::BTreeSet<_>>()
            .len(),
        3
    );
    crate::page::assert_overview_has(
        &workspace,
        &[
            ("Top methods", "FaultsController#slow_ruby"),
            ("Top methods", "FaultsController#slow_c"),
            ("Waiting for a lock", "FaultsController#locked"),
            ("Blocked holding the GVL", "FaultsController#hog"),
        ],
    );
    for summary in summaries.unwrap() {
        for (title, words) in [
            ("Processes", &["cluster worker 0", "cluster worker 1"][..]),
            (
                "Hottest paths",
                &["FaultsController#slow_ruby", "FaultsController#slow_c", "Native.spin_with_gvl"],
            ),
            ("Waiting for a Mutex", &["FaultsController#locked"]),
            ("Blocked while holding the GVL", &["FaultsController#hog", "Native.sleep_with_gvl"]),
            ("The GVL of", &["waited"]),
        ] {
            assert!(
                words.iter().all(|word| section(&summary, title).contains(word)),
                "{title} in\n{summary}"
            );
        }
    }
}
