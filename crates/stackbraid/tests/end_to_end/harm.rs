//! The target never notices us.

use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::support::*;

fn recorder(workspace: &Workspace, backend: &str, target: &Running) -> Running {
    workspace.start_recording(backend, target, &["--rate", "2000"])
}

fn responder(workspace: &Workspace) -> Running {
    Ruby::system().compile_native(workspace);
    Running::ready(workspace, &Ruby::system().fixture("responder.rb", &[]))
}

#[test]
fn the_target_runs_on_whatever_signal_we_get() {
    let mut random = fastrand::Rng::with_seed(5);
    for backend in backends() {
        let workspace = Workspace::new();
        let mut target = responder(&workspace);
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGTSTP, Signal::SIGKILL].repeat(3)
        {
            let mut recorder = recorder(&workspace, backend, &target);
            pause(random.u64(10..60));
            recorder.send(signal);
            if signal == Signal::SIGTSTP {
                wait_until("the profiler stops", || recorder.state() == 'T');
                assert_eq!(target.ask("work"), "done");
                recorder.send(Signal::SIGCONT);
                recorder.send(Signal::SIGINT);
            }
            assert_eq!(
                recorder.wait().code(),
                (signal != Signal::SIGKILL).then_some(0),
                "{backend}: {signal}"
            );
            assert_eq!(target.ask("work"), "done");
            assert!(
                workspace.report(&[]).samples_in("Object#spin") > 0 || signal == Signal::SIGKILL
            );
        }
    }
}

#[test]
fn what_was_recorded_a_second_before_a_kill_opens() {
    let workspace = Workspace::new();
    let target = responder(&workspace);
    let mut recorder = recorder(&workspace, backends()[0], &target);
    pause(1600);
    recorder.send(Signal::SIGKILL);
    recorder.wait();
    assert!(workspace.report(&[]).samples_in("Object#spin") > 100);
}

#[test]
fn int_ends_a_recording_that_a_script_started_in_the_background() {
    let workspace = Workspace::new();
    let target = responder(&workspace);
    let script = "\"$0\" record -o out.braid --pid $1 & sleep 0.5; kill -INT $!; wait $!";
    succeed(workspace.command("sh").args(["-c", script, STACKBRAID, &target.pid]));
    assert!(workspace.report(&[]).samples_in("Object#spin") > 0);
    let summary = workspace.text(&[]);
    assert!(summary.contains("until it was interrupted"), "{summary}");
    assert!(std::fs::exists(workspace.path("out.html")).unwrap());
}

#[test]
fn job_control_works_and_no_signal_is_lost() {
    for backend in backends() {
        let workspace = Workspace::new();
        let mut target = responder(&workspace);
        let _recorder = recorder(&workspace, backend, &target);
        for _ in 0..10 {
            target.send(Signal::SIGSTOP);
            wait_until("the target stops", || target.state() == 'T');
            pause(20);
            assert_eq!(target.state(), 'T', "{backend}");
            target.send(Signal::SIGCONT);
            assert_eq!(target.ask("work"), "done");
        }
        let sender = "1000.times { Process.kill(37, Integer(ARGV[0])); sleep 0.0003 }";
        succeed(workspace.command(Ruby::system().path).args(["-e", sender, &target.pid]));
        assert_eq!(
            (target.ask("work"), target.ask("signals")),
            ("done".into(), "1000".into()),
            "{backend}"
        );
    }
}

#[test]
fn calls_that_do_not_retry_see_no_interruption() {
    for backend in backends() {
        let workspace = Workspace::new();
        let mut target = responder(&workspace);
        target.say("wait");
        pause(50);
        let _recorder = recorder(&workspace, backend, &target);
        workspace.snapshot(&["--pid", &target.pid]);
        assert_eq!(target.line(), "0", "{backend}");
        // Some of these begin between our look at a running thread and its stop.
        assert_eq!(target.ask("wait often"), "0", "{backend}");
    }
}

#[test]
fn a_commands_status_is_ours_and_its_profile_is_kept() {
    for backend in backends() {
        for (ending, status) in [
            ("exit 7", 7),
            ("exit! 3", 3),
            ("abort", 1),
            ("Process.kill(:KILL, $$)", 137),
            ("exit fork ? (Process.wait; 5) : 0", 5),
        ] {
            let (workspace, script) = (
                Workspace::new(),
                format!("require '{}'; spin(0.15); {ending}", fixture("support")),
            );
            let output = workspace.run(&[
                "record",
                "--backend",
                backend,
                "-o",
                "out.braid",
                "--",
                &Ruby::system().path,
                "-e",
                &script,
            ]);
            assert_eq!(output.status.code(), Some(status), "{backend}: {ending}");
            assert!(workspace.report(&[]).samples_in("Object#spin") > 3, "{backend}: {ending}");
        }
    }
}

#[test]
fn a_command_keeps_its_input_outlives_the_duration_and_gets_our_term() {
    for backend in backends() {
        let workspace = Workspace::new();
        Ruby::system().compile_native(&workspace);
        let mut command = workspace.stackbraid(&[
            "record",
            "--backend",
            backend,
            "-o",
            "out.svg",
            "--duration",
            "200ms",
            "--",
        ]);
        let mut recorder = Running::spawn(
            command.args(Ruby::system().fixture("responder.rb", &[])).stderr(Stdio::null()),
        )
        .when_ready();
        wait_until("the results are written", || {
            std::fs::exists(workspace.path("out.svg")).unwrap()
        });
        assert_eq!(recorder.ask("work"), "done");
        recorder.send(Signal::SIGTERM);
        assert_eq!(recorder.wait().code(), Some(143));
    }
}

#[test]
fn a_command_inherits_nothing_of_ours() {
    let workspace = Workspace::new();
    let probe =
        ["sh", "-c", "ulimit -n; ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"];
    let alone = succeed(workspace.command(probe[0]).args(&probe[1..]));
    assert_eq!(
        stdout(&succeed(workspace.stackbraid(&["record", "--"]).args(probe))),
        stdout(&alone)
    );
}

#[test]
fn daemons_start_threads_and_children_even_beside_a_second_profiler() {
    for backend in backends() {
        for profilers in [1, 2] {
            let workspace = Workspace::new();
            // The kernel swaps perf events only between threads that follow each other on a CPU.
            let pinned = ["taskset", "-c", "0"].map(str::to_owned).into();
            let command = [pinned, Ruby::system().fixture("daemons.rb", &[])].concat();
            let mut target = Running::ready(&workspace, &command);
            let _recorders: Vec<_> =
                (0..profilers).map(|_| recorder(&workspace, backend, &target)).collect();
            target.say("go");
            let answers: Vec<_> = (0..30).map(|_| target.line()).collect();
            assert_eq!(answers, ["ok"; 30], "{backend}, {profilers} at once");
        }
    }
}
