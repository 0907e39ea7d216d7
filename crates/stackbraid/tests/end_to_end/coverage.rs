//! Every thread is sampled, however its process lives, and a recording ends with its command.

use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

fn script(code: &str) -> Vec<String> {
    let support = format!("-r{}", fixture("support"));
    [&Ruby::system().path, "--disable-gems", &support, "-e", code].map(str::to_owned).into()
}

#[test]
fn without_subprocesses_a_child_is_left_out_and_the_recording_ends() {
    for backend in backends() {
        let workspace = Workspace::new();
        let options = ["--backend", backend, "--no-subprocesses", "--duration", "20s"];
        let command =
            script("spin(0.2); system('true'); Process.wait(fork { spin(0.1) }); puts $$");
        let (report, output) = workspace.record(&options, &command);
        assert!(report.duration_s < 20.0 && report.samples_in("Object#spin") > 0, "{backend}");
        assert!(report.stacks.iter().all(|row| row.pid.to_string() == stdout(&output).trim()));
    }
}

#[test]
fn a_process_whose_first_thread_has_exited_is_read() {
    let workspace = Workspace::new();
    succeed(workspace.command("gcc").args(["-O2", "-o", "first_exits", &fixture("first_exits.c")]));
    let command = ["./first_exits".to_owned()];
    for backend in backends() {
        let (report, _) = workspace.record(&["--backend", backend], &command);
        assert_near(report.cpu(|row| row.frames.has("survivor")), 2.0, 0.4, backend);

        let target = Running::ready(&workspace, &command);
        let snapshot = workspace.snapshot(&["--pid", &target.pid]);
        assert!(snapshot.threads.len() == 1 && snapshot.threads[0].frames.has("survivor"));
        let (report, _) = workspace.record(&["--backend", backend, "--pid", &target.pid], &[]);
        assert!(report.samples_in("survivor") > 10, "{backend}");
    }
}

#[test]
fn an_exec_from_another_thread_loses_no_time() {
    // In turn, the first thread and the one that calls `exec` have used more CPU time.
    for (first, other) in [(0.6, 0.0), (0.0, 0.6)] {
        let next = script("def after = spin_on_cpu(0.8); after");
        let code = format!(
            "spin_on_cpu({first}); Thread.new {{ spin_on_cpu({other}); exec(*{next:?}) }}.join"
        );
        for backend in backends() {
            let (report, _) = Workspace::new().record(&["--backend", backend], &script(&code));
            assert_near(report.cpu(|row| row.frames.has("Object#after")), 0.8, 0.2, backend);
            assert_near(report.cpu(|_| true), 1.4, 0.3, backend);
        }
    }
}

#[test]
fn an_exec_that_meets_a_stop_is_sampled_on() {
    let next = script("def after = spin_on_cpu(0.15); after");
    let command = script(&format!("spin(0.03); Thread.new {{ spin(0.03); exec(*{next:?}) }}.join"));
    for _ in 0..10 {
        let (report, _) =
            Workspace::new().record(&["--backend", "ptrace", "--rate", "2000"], &command);
        assert!(report.samples_in("Object#after") > 0);
    }
}

#[test]
fn the_daemons_of_a_running_process_are_followed() {
    let code = "puts :ready; gets
        5.times { Process.wait(fork { fork { spin_on_cpu(0.1); puts $$; exit!(0) }; exit!(0) }) }
        gets";
    for backend in backends() {
        let workspace = Workspace::new();
        let mut target = Running::ready(&workspace, &script(code));
        let mut recorder = workspace.start_recording(backend, &target, &[]);
        target.say("go");
        let daemons: Vec<u32> = (0..5).map(|_| target.line().parse().unwrap()).collect();
        target.say("end");
        recorder.wait();
        let report = workspace.report(&[]);
        for pid in daemons {
            let is_its = |row: &Row| row.pid == pid && row.frames.has("Object#spin_on_cpu");
            assert!(report.count(is_its) > 0, "{backend}");
        }
    }
}

#[test]
fn the_collections_of_forks_that_live_for_milliseconds_are_counted() {
    let code =
        "sleep 0.3; 20.times { Process.wait(fork { 5.times { GC.start }; exit!(0) }); sleep 0.02 }";
    if !has_ebpf() {
        return;
    }
    statistical(|bounds| {
        let workspace = Workspace::new();
        workspace.record(&[], &script(code));
        let report = succeed(&mut workspace.stackbraid(&["report", "out.braid", "-f", "json"]));
        let report: Value = serde_json::from_slice(&report.stdout).unwrap();
        let forced = report["collections"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["reason"] == "method");
        let total: u64 = forced.map(|one| one["collections"].as_u64().unwrap()).sum();
        assert!(total <= 100, "{total}");
        bounds.require(total >= 80, &format!("{total} of 100"));
    });
}

#[test]
fn more_threads_than_open_files_are_all_sampled() {
    let code = "def late = spin_on_cpu(0.5)
        wait_until_asleep(Array.new(300) { Thread.new { sleep } })
        sleep 0.5
        Thread.new { late }.join
        exit!(0)";
    for backend in backends() {
        let workspace = Workspace::new();
        let limited = ["-c", "ulimit -n 256; exec \"$@\"", "sh", STACKBRAID];
        let record = ["record", "--backend", backend, "-f", "none", "-o", "out.braid", "--"];
        let output = succeed(workspace.command("sh").args(limited).args(record).args(script(code)));
        let report = workspace.report(&[]);
        assert_near(report.cpu(|row| row.frames.has("Object#late")), 0.5, 0.2, backend);
        let sleepers = report.stacks.iter().filter(|row| row.frames.has("Kernel#sleep"));
        let sleepers: std::collections::BTreeSet<_> = sleepers.map(|row| row.tid).collect();
        assert_eq!(sleepers.len(), 301, "{backend}: {}", stderr(&output));
    }
}

#[test]
fn with_hardly_any_open_files_a_thread_is_sampled_or_the_loss_is_said() {
    let code = "def late = spin_on_cpu(0.2); sleep 0.3; Thread.new { late }.join";
    for limit in [16, 18, 20, 24] {
        let (workspace, limited) = (Workspace::new(), format!("ulimit -n {limit}; exec \"$@\""));
        let record =
            [STACKBRAID, "record", "--backend", "ptrace", "-f", "none", "-o", "out.braid", "--"];
        let mut shell = workspace.command("sh");
        let output = succeed(shell.args(["-c", &limited, "sh"]).args(record).args(script(code)));
        let is_sampled = workspace.report(&[]).samples_in("Object#late") > 0;
        let warnings = stderr(&output);
        assert!(
            is_sampled
                || warnings.contains("not sampled")
                || warnings.contains("frames are missing"),
            "{limit}: {warnings}"
        );
    }
}

#[test]
fn collections_in_threads_and_forks_too_new_to_be_watched_are_counted() {
    let code = "def churn = 40.times { Thread.new { GC.start }.join; GC.start; sleep 0.002 }
        def tell(first) = (sleep 0.3; puts [$$, GC.count - first].join(' '))
        sleep 0.3
        first = GC.count
        Process.wait(fork { churn; tell(first) })
        churn
        tell(0)";
    for backend in backends() {
        let workspace = Workspace::new();
        let (_, output) = workspace.record(&["--backend", backend], &script(code));
        for (pid, truth) in stdout(&output).lines().map(|line| line.split_once(' ').unwrap()) {
            let json = ["report", "out.braid", "-f", "json", "--process", pid];
            let report = succeed(workspace.stackbraid(&json).stderr(Stdio::null())).stdout;
            let report: Value = serde_json::from_slice(&report).unwrap();
            let entries = report["collections"].as_array().unwrap();
            let total: u64 = entries.iter().map(|one| one["collections"].as_u64().unwrap()).sum();
            assert_eq!(total.to_string(), truth, "{backend}: {entries:?}");
        }
    }
}
