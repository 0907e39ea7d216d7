//! The garbage collector. Ruby's own figures give the truth.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

fn start(workspace: &Workspace, ruby: &Ruby, case: &str) -> Running {
    Running::ready(workspace, &ruby.running(&fixture("heap.rb"), &[case]))
}

fn json(workspace: &Workspace, arguments: &[&str]) -> Value {
    serde_json::from_slice(&succeed(&mut workspace.stackbraid(arguments)).stdout).unwrap()
}

#[test]
fn every_figure_of_a_parked_process_and_of_its_core_is_rubys_own() {
    for ruby in Ruby::all() {
        for case in ["plain", "compacted", "with_ractor", "finalizing"] {
            let workspace = Workspace::new();
            let mut target = start(&workspace, &ruby, case).asleep();
            let mut ours =
                vec![json(&workspace, &["gc", "--pid", &target.pid, "--format", "json"])];
            if case == "plain" {
                target.dump(&workspace);
                ours.push(json(
                    &workspace,
                    &["gc", "--core", &format!("core.{}", target.pid), "--format", "json"],
                ));
            }
            let text = stdout(&succeed(&mut workspace.stackbraid(&["gc", "--pid", &target.pid])));
            let truth: Value = serde_json::from_str(&target.ask("go")).unwrap();
            for (ours, hash) in ours
                .iter()
                .flat_map(|ours| ["stat", "stat_heap", "latest_gc_info"].map(|hash| (ours, hash)))
            {
                assert_eq!(ours[hash], truth[hash], "{ruby:?}, {case}: {hash}");
            }
            assert_eq!(truth["stat"]["heap_final_slots"] != 0, case == "finalizing", "{ruby:?}");
            let live = text.lines().find(|line| line.starts_with("Live slots")).unwrap();
            assert!(
                live.contains(&format!(" {} ", truth["stat"]["heap_live_slots"]))
                    && live.ends_with("heap_live_slots"),
                "{text}"
            );
        }
    }
}

#[test]
fn rubies_that_were_built_otherwise_give_their_figures_or_say_why_not() {
    for ruby in Ruby::all_built() {
        let workspace = Workspace::new();
        let script = "$stdout.sync = true; 7.times { GC.start }; GC.disable; puts :ready; gets; puts GC.count";
        let mut target =
            Running::ready(&workspace, &[ruby.path.clone(), "-e".into(), script.into()]);
        let output = workspace.run(&["gc", "--pid", &target.pid, "--format", "json"]);
        // LTO may merge the functions that we stand in for into their callers.
        if ruby.path.contains("-lto/") && !output.status.success() {
            assert_refused(&output, &["can't be read from rb_gc_stat"]);
            continue;
        }
        let count =
            serde_json::from_slice::<Value>(&output.stdout).unwrap()["stat"]["count"].to_string();
        assert_eq!(count, target.ask("go"), "{ruby:?}");
    }
}

#[test]
fn a_recording_has_exactly_the_collections_that_ruby_counted() {
    for (ruby, backend) in
        Ruby::all().iter().flat_map(|ruby| backends().iter().map(move |backend| (ruby, backend)))
    {
        statistical(|bounds| {
            let what = format!("{ruby:?} on {backend}: the error in the share of GC");
            for error in check_collections(ruby, backend) {
                bounds.near(error, 0.0, 0.06, &what);
            }
        });
    }
}

#[test]
fn events_time_every_pause_however_many_there_are() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let mut target = start(&workspace, &ruby, "collecting");
        let mut watcher =
            Running::spawn(&mut workspace.stackbraid(&["gc", "--events", "--pid", &target.pid]));
        assert!(watcher.line().ends_with("set off by"));
        let (first, last, _, flags): (u64, u64, f64, Vec<Value>) =
            serde_json::from_str(&target.ask("go")).unwrap();
        watcher.send(Signal::SIGINT);
        for (count, truth) in (first + 1..=last).zip(&flags) {
            let line = watcher.line();
            let words: Vec<_> = line.split_whitespace().collect();
            let kind = if truth["major_by"].is_null() { "minor" } else { "major" };
            let expected = [&count.to_string(), kind, truth["gc_by"].as_str().unwrap()];
            assert_eq!(words[1..4], expected, "{ruby:?}: {line}");
            // The number of pauses, and two lengths with their units.
            assert!(!words[4..9].contains(&"-"), "{ruby:?}: {line}");
        }
        assert_eq!(watcher.line(), "", "{ruby:?}");
    }
}

#[test]
fn a_fork_in_a_rubys_first_moments_has_its_collections() {
    let script = "10.times { fork { sleep 1; 5.times { GC.start }; sleep 0.3 }; sleep 0.003 }
        puts Process.waitall.map(&:first)";
    let command = [&Ruby::system().path, "--disable-gems", "-e", script].map(str::to_owned);
    for backend in backends() {
        let workspace = Workspace::new();
        let (_, output) = workspace.record(&["--backend", backend], &command);
        assert_eq!(stdout(&output).lines().count(), 10);
        for pid in stdout(&output).lines() {
            let report = json(&workspace, &["report", "out.braid", "-f", "json", "--process", pid]);
            let collections = report["collections"].as_array().unwrap();
            let forced = collections.iter().filter(|one| one["reason"] == "method");
            let count: u64 = forced.map(|one| one["collections"].as_u64().unwrap()).sum();
            assert_eq!(count, 5, "{backend}: {collections:?}");
        }
    }
}

#[test]
fn watching_prints_rates_and_totals_and_events_name_their_line() {
    statistical(|bounds| {
        let workspace = Workspace::new();
        let target = start(&workspace, &Ruby::system(), "serving");
        let run = |options: &[&str]| {
            stdout(&succeed(
                workspace
                    .stackbraid(&["gc", "--pid", &target.pid, "--duration", "600ms"])
                    .args(options),
            ))
        };
        let rates = run(&["--watch", "200ms"]);
        assert!(
            rates.split("\n\n").next().unwrap().lines().count() == 4
                && rates.contains("objects allocated"),
            "{rates}"
        );
        let counts: Vec<u64> = run(&["--watch", "200ms", "-f", "json"])
            .lines()
            .map(|line| {
                serde_json::from_str::<Value>(line).unwrap()["stat"]["count"].as_u64().unwrap()
            })
            .collect();
        assert!(counts.len() == 4 && counts[0] < counts[3], "{counts:?}");

        let line = std::fs::read_to_string(fixture("heap.rb"))
            .unwrap()
            .lines()
            .position(|line| line.starts_with("def litter"))
            .unwrap()
            + 1;
        let events = run(&["--events"]);
        let named = events
            .lines()
            .filter(|event| {
                event.contains("minor  newobj")
                    && event.contains(&format!("heap.rb:{line} in block in Object#litter"))
            })
            .count();
        bounds.require(
            events.lines().count() > 5 && (named * 2 > events.lines().count() || !has_ebpf()),
            &events,
        );
    });
}

#[test]
fn allocations_go_to_the_methods_that_make_them() {
    if !has_ebpf() {
        return;
    }
    for ruby in Ruby::all() {
        statistical(|bounds| {
            let (report, _) = Workspace::new()
                .record(&["--allocations"], &ruby.running(&fixture("heap.rb"), &["taking_turns"]));
            let objects = |name: &str| {
                report.sum(|row| row.allocations.unwrap() as f64, |row| row.frames.has(name))
            };
            for (method, share) in [("Object#most", 0.9), ("Object#none", 0.0), ("Object#few", 0.1)]
            {
                bounds.near(
                    objects(method) / objects("Object#taking_turns"),
                    share,
                    0.05,
                    &format!("{ruby:?}: {method}"),
                );
            }
        });
    }
    assert_refused(
        &Workspace::new().run(&["record", "--allocations", "--backend", "ptrace", "--", "true"]),
        &["needs the eBPF backend"],
    );
}

#[test]
fn prometheus_scrapes_a_process_and_its_worker() {
    let tools = cache().join("prometheus/usr/bin");
    if !tools.exists() {
        return skip("Prometheus is missing; scripts/test installs it");
    }
    let workspace = Workspace::new();
    let target = start(&workspace, &Ruby::conda("3.4.8").unwrap_or(Ruby::system()), "serving");
    let metrics = workspace.write(
        "metrics",
        succeed(&mut workspace.stackbraid(&["gc", "--pid", &target.pid, "--format", "prometheus"]))
            .stdout,
    );
    succeed(
        workspace
            .command(tools.join("promtool"))
            .args(["check", "metrics"])
            .stdin(std::fs::File::open(metrics).unwrap()),
    );

    let (messages, writer) = std::io::pipe().unwrap();
    let _exporter = Running::spawn(
        workspace.stackbraid(&["gc", "--pid", &target.pid, "--listen", "0"]).stderr(writer),
    );
    let announced = BufReader::new(messages).lines().next().unwrap().unwrap();
    let exporter =
        announced.split('/').nth(2).filter(|address| address.starts_with("127.0.0.1:")).unwrap();
    workspace.write("prometheus.yml", format!("scrape_configs: [{{job_name: ruby, scrape_interval: 1s, static_configs: [{{targets: ['{exporter}']}}]}}]"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let _prometheus = Running::spawn(
        workspace
            .command(tools.join("prometheus"))
            .args([
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                &format!("--web.listen-address={address}"),
            ])
            .stderr(Stdio::null()),
    );
    wait_until("both processes are scraped", || {
        pause(300);
        let query = [
            "query",
            "instant",
            &format!("http://{address}"),
            "count(ruby_gc_collections_total > 0)",
        ];
        stdout(&workspace.command(tools.join("promtool")).args(query).output().unwrap())
            .contains("=> 2 ")
    });
}

#[test]
fn another_collector_is_named_and_profiling_goes_on() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    ruby.compile(&workspace, &workspace.write("librubygc.mmtk.c", "void unused(void) {}"), &[]);
    let command = [
        vec!["env".into(), format!("LD_PRELOAD={}", workspace.path("librubygc.mmtk.so"))],
        ruby.fixture("shapes.rb", &["restless"]),
    ]
    .concat();
    let target = Running::ready(&workspace, &command);
    assert_refused(&workspace.run(&["gc", "--pid", &target.pid]), &["`mmtk`"]);
    let (report, output) = workspace.record(&["--pid", &target.pid, "--duration", "500ms"], &[]);
    assert!(stderr(&output).contains("no GC figures") && report.samples_in("Object#spin") > 0);
}

/// Checks the collections of one run, and returns how far the share of time in GC is from Ruby's own,
/// by its samples and by its pauses.
fn check_collections(ruby: &Ruby, backend: &str) -> [f64; 2] {
    let (workspace, context) = (Workspace::new(), format!("{ruby:?} on {backend}"));
    let mut target = start(&workspace, ruby, "collecting");
    // A tracer that needs half a CPU gets a shared one mostly in the target's system calls.
    let rate = if backend == "ptrace" { "500" } else { "2000" };
    let mut recorder = workspace.start_recording(backend, &target, &["--rate", rate]);
    let (first, last, share, flags): (u64, u64, f64, Vec<Value>) =
        serde_json::from_str(&target.ask("go")).unwrap();
    recorder.send(Signal::SIGINT);
    recorder.wait();

    let (report, whole) =
        (workspace.report(&[]), json(&workspace, &["report", "out.braid", "--format", "json"]));
    let collections = whole["collections"].as_array().unwrap();
    let mut count = first;
    for ours in collections {
        count += ours["collections"].as_u64().unwrap();
        assert_eq!(ours["count"], count, "{context}: {collections:?}");
        let truth = &flags[(count - first - 1) as usize];
        assert_eq!(
            (&ours["reason"], ours["major"] == true),
            (&truth["gc_by"], !truth["major_by"].is_null()),
            "{context}"
        );
        assert!(ours["longest_pause_s"].as_f64() <= ours["pause_s"].as_f64(), "{context}: {ours}");
    }
    assert_eq!(count, last, "{context}");
    assert!(collections[0]["pauses"].is_u64(), "{context}: the first ones are watched");
    assert!(
        backend == "ptrace" || collections.last().unwrap()["cause"]["name"] == "Object#forced",
        "{context}: {collections:?}"
    );
    assert!(
        report.count(|row| row.gc.is_some() && row.frames.has("Object#litter")) > 0
            && !whole["heap"].as_array().unwrap().is_empty()
    );
    assert!(
        workspace.text(&[]).split("cause the most time in GC").nth(1).unwrap().contains("litter"),
        "{context}"
    );
    let paused_s: f64 = collections.iter().filter_map(|one| one["pause_s"].as_f64()).sum();
    [report.cpu(|row| row.gc.is_some()), paused_s].map(|gc_s| gc_s / report.cpu(|_| true) - share)
}
