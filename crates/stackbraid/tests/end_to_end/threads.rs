//! What `snapshot` knows of threads, locks, Ractors and fibers.

use crate::support::*;

#[test]
fn locks_and_joins_name_their_owners_and_a_cycle_is_a_deadlock() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let target = Running::ready(&workspace, &ruby.fixture("locks.rb", &[])).asleep();
        let snapshot = workspace.snapshot(&["--pid", &target.pid]);
        for (waiter, reason, owner) in [
            ("ab", "mutex", "ba"),
            ("ba", "mutex", "ab"),
            ("visitor", "mutex", "keeper"),
            ("joiner", "join", "ab"),
        ] {
            let wait = snapshot
                .thread(waiter)
                .waits_for
                .as_ref()
                .unwrap_or_else(|| panic!("{ruby:?}: {waiter}"));
            assert_eq!((wait.reason.as_deref(), &*wait.name), (Some(reason), owner), "{ruby:?}");
        }
        assert!(snapshot.thread("keeper").waits_for.is_none());
        let cycles: Vec<Vec<_>> = snapshot
            .deadlocks
            .iter()
            .map(|cycle| cycle.iter().map(|who| &*who.name).collect())
            .collect();
        assert_eq!(cycles, [["ab", "ba"]], "{ruby:?}");
        assert!(stdout(&workspace.run(&["snapshot", "--pid", &target.pid])).contains("Deadlock"));
    }
}

#[test]
fn every_thread_and_fiber_is_shown_with_its_own_stack() {
    let multiplexed = Ruby::since_3_3().into_iter().map(|ruby| (ruby, true));
    for (ruby, is_multiplexed) in
        Ruby::all().into_iter().map(|ruby| (ruby, false)).chain(multiplexed)
    {
        let workspace = Workspace::new();
        ruby.compile_native(&workspace);
        let command = [
            vec!["env".into(), format!("RUBY_MN_THREADS={}", u8::from(is_multiplexed))],
            ruby.fixture("crowd.rb", &[]),
        ]
        .concat();
        let target = Running::ready(&workspace, &command).asleep();
        let snapshot = workspace.snapshot(&["--pid", &target.pid, "--fibers"]);
        let context = format!("{command:?}: {snapshot:#?}");
        assert!(snapshot.threads.iter().all(|thread| thread.quality == "exact"), "{context}");

        let (main, foreign, fibrous) =
            (snapshot.thread("main"), snapshot.thread("foreign"), snapshot.thread("fibrous"));
        assert_eq!(
            (main.tid, foreign.holds_gvl, fibrous.tid.is_none()),
            (Some(target.id()), None, is_multiplexed),
            "{context}"
        );
        assert!(foreign.frames.has_run(&["foreign_main", "doze"]), "{context}");
        assert!(snapshot.thread("in a ractor").frames.has("Object#in_ractor"), "{context}");
        assert!(
            fibrous.frames.has("Object#in_running_fiber") && !fibrous.frames.has("Object#resumer"),
            "{context}"
        );

        let holding = |thread: &Thread, name: &str| {
            thread
                .fibers
                .iter()
                .filter(|fiber| fiber.quality == "exact" && fiber.frames.has(name))
                .count()
        };
        let counts = (
            holding(fibrous, "Object#resumer"),
            holding(main, "Object#suspended"),
            holding(main, "Object#enumerated"),
            main.fibers.len(),
        );
        assert_eq!(counts, (1, 40, 1, 41), "{context}");
    }
}

#[test]
fn threads_that_come_and_go_never_break_a_snapshot() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let target =
            Running::ready(&workspace, &ruby.fixture("waits.rb", &["endless_brief_threads"]));
        for _ in 0..10 {
            let snapshot = workspace.snapshot(&["--pid", &target.pid, "--fibers"]);
            assert!(
                snapshot
                    .threads
                    .iter()
                    .all(|thread| (thread.quality == "partial") == thread.frames.has_gap())
            );
            assert_eq!(snapshot.threads[0].name, "main");
        }
    }
}

#[test]
fn a_process_that_exits_while_it_is_read_gives_a_message_or_a_result() {
    let workspace = Workspace::new();
    for milliseconds in (0..40).step_by(3) {
        let script = format!(
            "$stdout.sync = true; 30.times {{ Thread.new {{ sleep }} }}; puts :ready; sleep {milliseconds} / 1000.0; exit!"
        );
        let target = Running::ready(
            &workspace,
            &[Ruby::system().path, "--disable-gems".into(), "-e".into(), script],
        );
        let output = workspace.run(&["snapshot", "--pid", &target.pid]);
        if !output.status.success() {
            assert_eq!(output.status.code(), Some(1));
            assert!(stderr(&output).contains("has exited"), "{}", stderr(&output));
        }
    }
}
