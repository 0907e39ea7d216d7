//! Wall time and the GVL.

use crate::support::*;

/// Records a case of `waits.rb` on each backend.
fn on_each_backend(
    ruby: &Ruby,
    case: &str,
    check: impl Fn(&Workspace, &Report, &str, &str, &mut Bounds),
) {
    for backend in backends() {
        statistical(|bounds| {
            let workspace = Workspace::new();
            ruby.compile_native(&workspace);
            let (report, output) =
                workspace.record(&["--backend", backend], &ruby.fixture("waits.rb", &[case]));
            check(&workspace, &report, &stdout(&output), &format!("{ruby:?} on {backend}"), bounds);
        });
    }
}

#[test]
fn a_blocking_call_and_a_loop_are_equal_in_wall_time_and_all_adds_up() {
    on_each_backend(&Ruby::system(), "call_and_loop", |_, report, _, context, bounds| {
        let (in_call, in_loop) = (
            |row: &Row| row.frames.has("Native.sleep_without_gvl"),
            |row: &Row| row.frames.has("Object#spin"),
        );
        bounds.near(report.wall(in_call), 2.0, 0.1, context);
        bounds.near(report.wall(in_loop), 2.0, 0.1, context);
        bounds.require(report.cpu(in_call) < 0.02 && report.cpu(in_loop) > 1.0, context);
        bounds.near(
            report.wall(|row| row.thread == "main"),
            report.duration_s,
            report.duration_s * 0.02,
            context,
        );
        let longest = report
            .stacks
            .iter()
            .filter(|row| in_call(row))
            .max_by(|a, b| a.wall_s.total_cmp(&b.wall_s))
            .unwrap();
        assert_eq!(
            (&*longest.state, longest.holds_gvl, &*longest.quality, longest.samples),
            ("blocked", Some(false), "exact", 0)
        );
        assert!(
            longest.frames.has_run(&["doze", "usleep"])
                && longest.frames.names().last().unwrap().contains("nanosleep")
        );
    });
}

#[test]
fn three_busy_threads_each_wait_for_the_gvl_two_thirds_of_the_time() {
    for ruby in Ruby::all() {
        on_each_backend(&ruby, "three_busy", |workspace, report, printed, context, bounds| {
            for line in printed.lines() {
                let (name, tid, cpu_s, lifetime_s): (String, u32, f64, f64) =
                    serde_json::from_str(line).unwrap();
                let own = |row: &Row| row.thread == name;
                assert!(
                    report.stacks.iter().all(|row| own(row) == (row.tid == Some(tid))),
                    "{context}"
                );
                bounds.near(
                    report.wall(|row| own(row) && row.state == "waiting_for_gvl")
                        / report.wall(own),
                    2.0 / 3.0,
                    0.05,
                    context,
                );
                bounds.near(report.cpu(own), cpu_s, cpu_s * 0.05, context);
                bounds.near(report.wall(own), lifetime_s, lifetime_s * 0.02, context);
            }
            assert_eq!(printed.lines().count(), 3, "{context}");
            bounds.require(report.cpu(|row| row.frames.has("Thread#join")) < 0.02, context);
            assert!(workspace.text(&[]).contains("threads waited"), "{context}");
        });
    }
}

#[test]
fn a_holder_that_sleeps_is_shown_with_the_waiting_that_it_causes() {
    for ruby in Ruby::all() {
        on_each_backend(&ruby, "hog", |workspace, report, _, context, bounds| {
            let hogging = |row: &Row| {
                row.frames.has("Native.sleep_with_gvl")
                    && row.state == "blocked"
                    && row.holds_gvl == Some(true)
            };
            bounds.near(report.wall(hogging), 0.6, 0.06, context);
            let starved =
                report.wall(|row| row.thread == "starved" && row.state == "waiting_for_gvl");
            bounds.require(starved > 0.5, context);
            assert!(
                workspace
                    .text(&[])
                    .split("The GVL of")
                    .nth(1)
                    .unwrap()
                    .contains("Native.sleep_with_gvl"),
                "{context}"
            );
        });
    }
}

#[test]
fn c_code_without_the_gvl_and_a_ruby_thread_both_have_their_cpu_time() {
    on_each_backend(&Ruby::system(), "beside_c", |_, report, printed, context, bounds| {
        let clocks: Vec<f64> = serde_json::from_str(printed).unwrap();
        for ((name, state, holds), clock) in
            [("in c", "running_without_gvl", false), ("in ruby", "running", true)]
                .into_iter()
                .zip(clocks)
        {
            let cpu = report.cpu(|row| {
                row.thread == name && row.state == state && row.holds_gvl == Some(holds)
            });
            bounds.near(cpu, clock, clock * 0.05, context);
        }
    });
}

#[test]
fn cpu_time_of_threads_shorter_than_a_period_is_reported_as_unseen() {
    let Some(ruby) = Ruby::conda("3.4.8") else { return };
    on_each_backend(&ruby, "brief_threads", |_, report, printed, context, bounds| {
        let clock: f64 = printed.trim().parse().unwrap();
        bounds.near(report.cpu(|_| true), clock, clock * 0.1, context);
        assert!(
            report.cpu(|row| row.frames.has("[CPU time that no sample saw]")) > 0.0,
            "{context}"
        );
    });
}

#[test]
fn the_cpu_clock_keeps_no_waiting() {
    let (report, _) = Workspace::new()
        .record(&["--clock", "cpu"], &[Ruby::system().path, "-e".into(), "sleep 0.3".into()]);
    assert!(
        !report.stacks.is_empty()
            && report.stacks.iter().all(|row| row.state.starts_with("running"))
    );
}

#[test]
fn parked_threads_have_wall_time_and_no_tid() {
    for (ruby, backend) in Ruby::since_3_3()
        .iter()
        .flat_map(|ruby| backends().iter().map(move |backend| (ruby, backend)))
    {
        statistical(|bounds| {
            let command = [
                vec!["env".into(), "RUBY_MN_THREADS=1".into()],
                ruby.fixture("waits.rb", &["multiplexed"]),
            ]
            .concat();
            let (report, _) = Workspace::new().record(&["--backend", backend], &command);
            let parked = |row: &Row| {
                row.thread == "napper"
                    && row.tid.is_none()
                    && row.quality == "exact"
                    && row.frames.has("Object#nap")
            };
            bounds.near(report.wall(parked), 0.8, 0.12, &format!("{ruby:?} on {backend}"));
            let working = |row: &Row| {
                row.thread == "worker" && row.tid.is_some() && row.frames.has("Object#spin")
            };
            bounds.require(report.cpu(working) > 0.25, "the worker's CPU time");
        });
    }
}
