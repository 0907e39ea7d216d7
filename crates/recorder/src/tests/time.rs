//! A thread's times add up to its lifetime, and a process's to its CPU clock.

use super::*;

const UNSEEN_CPU: &str = "[CPU time that no sample saw]";

#[test]
fn running_queueing_and_sleeping_each_get_their_time() {
    let mut stage = Stage::attach("ruby");
    stage.spend(ROOT, Doing::Running, "work", 300);
    stage.spend(ROOT, Doing::Queued, "work", 200);
    stage.spend(ROOT, Doing::Sleeping, "nap", 1500);
    let written = stage.finish();
    let wall_ms = |wanted, name| written.wall_ms(|state, leaf| (state, leaf) == (wanted, name));
    assert_eq!(wall_ms(State::Running, "[work]"), 300);
    assert_eq!(wall_ms(State::Runnable, "[work]"), 200);
    assert_eq!(wall_ms(State::Blocked, "[nap]"), 1500);
}

#[test]
fn any_life_adds_up() {
    let mut random = fastrand::Rng::with_seed(3);
    let doings = [Doing::Running, Doing::RunningUnsampled, Doing::Queued, Doing::Sleeping];
    for _ in 0..50 {
        let (mut stage, mut spent_ms) = (Stage::attach("ruby"), [100, 0, 0, 0]);
        stage.spend(ROOT, Doing::Running, "frame", 100);
        for _ in 0..30 {
            let (index, milliseconds) = (random.usize(..4), random.u64(1..30) * PERIOD_MS);
            stage.spend(ROOT, doings[index], "frame", milliseconds);
            spent_ms[index] += milliseconds;
        }
        let (written, [running, unsampled, queued, sleeping]) = (stage.finish(), spent_ms);
        let slack_ms = spent_ms.iter().sum::<u64>() / 200 + 1;
        for (wanted, truth_ms) in [
            (State::Running, running + unsampled),
            (State::Runnable, queued),
            (State::Blocked, sleeping),
        ] {
            let found_ms = written.wall_ms(|state, _| state == wanted);
            assert!(
                found_ms.abs_diff(truth_ms) <= slack_ms,
                "{wanted:?}: {found_ms}, not {truth_ms}"
            );
        }
    }
}

#[test]
fn time_from_before_the_recording_is_left_out() {
    let mut stage = Stage::attach_with("ruby", |machine, _| {
        let schedule = Schedule { cpu_ns: 900 * MILLISECOND, queued_ns: 50 * MILLISECOND, runs: 7 };
        machine.threads.get_mut(&ROOT).unwrap().schedule = schedule;
        machine.processes.get_mut(&ROOT).unwrap().cpu_ns = schedule.cpu_ns;
    });
    stage.spend(ROOT, Doing::Running, "work", 100);
    assert_eq!(stage.finish().wall_ms(|_, _| true), 100);
}

#[test]
fn cpu_time_that_no_sample_saw_is_written_once_on_either_clock() {
    for clock in [Clock::Wall, Clock::Cpu] {
        let mut stage = Stage::attach_with("ruby", |_, options| options.clock = clock);
        stage.spend(ROOT, Doing::Running, "work", 100);
        stage.spend(ROOT, Doing::RunningUnsampled, "work", 400);
        assert_eq!(stage.finish().wall_ms(|_, leaf| leaf == UNSEEN_CPU), 400, "{clock:?}");
    }
}

#[test]
fn the_cpu_time_of_threads_that_were_never_found_comes_from_the_process() {
    let mut stage = Stage::attach("ruby");
    stage.machine().processes.get_mut(&ROOT).unwrap().cpu_ns += 250 * MILLISECOND;
    stage.spend(ROOT, Doing::Sleeping, "join", 300);
    assert_eq!(stage.finish().wall_ms(|_, leaf| leaf == UNSEEN_CPU), 250);
}

#[test]
fn a_thread_that_ran_and_ended_between_two_polls_is_not_said_to_have_slept() {
    let (mut stage, brief) = (Stage::attach("ruby"), ROOT + 1);
    for _ in 0..200 {
        stage.start_thread(ROOT, brief);
        stage.pass(brief, Doing::RunningUnsampled, "work", MILLISECOND);
        stage.machine().threads.remove(&brief);
        stage.report(ROOT, brief, EventKind::Ended);
    }
    stage.machine().threads.get_mut(&ROOT).unwrap().schedule.queued_ns += 200 * MILLISECOND;
    let written = stage.finish();
    assert_eq!(written.wall_ms(|state, _| state == State::Blocked), 0);
    assert_eq!(written.wall_ms(|_, leaf| leaf == UNSEEN_CPU), 200);
}

#[test]
fn the_cpu_clock_keeps_no_waits() {
    let mut stage = Stage::attach_with("ruby", |_, options| options.clock = Clock::Cpu);
    stage.spend(ROOT, Doing::Sleeping, "nap", 500);
    assert!(stage.finish().samples.is_empty());
}

#[test]
fn the_totals_of_a_thread_that_calls_exec_are_not_the_first_threads() {
    for its_cpu_ms in [0, 5000] {
        let mut stage = Stage::attach("ruby");
        stage.spend(ROOT, Doing::Running, "before", 1000);
        stage.machine().threads.get_mut(&ROOT).unwrap().schedule.cpu_ns = its_cpu_ms * MILLISECOND;
        stage.exec(ROOT, "ruby");
        stage.spend(ROOT, Doing::Sleeping, "after", 1000);
        let written = stage.finish();
        assert_eq!(written.wall_ms(|state, _| state == State::Blocked), 1000, "{its_cpu_ms}");
        assert_eq!(written.wall_ms(|_, leaf| leaf == UNSEEN_CPU), 0, "{its_cpu_ms}");
    }
}

#[test]
fn waits_can_be_had_before_their_second_is_over() {
    let mut stage = Stage::attach("ruby");
    stage.spend(ROOT, Doing::Sleeping, "nap", 200);
    assert!(stage.recorder.sink().samples.is_empty());
    stage.recorder.flush_waits();
    assert!(stage.recorder.sink().wall_ms(|state, _| state == State::Blocked) >= 180);
}

#[test]
fn sampling_eases_off_while_a_process_switches_threads_very_often() {
    let mut stage = Stage::attach("ruby");
    for (switches_in_a_period, is_eased) in [(1000, true), (10, false)] {
        for _ in 0..20 {
            stage.machine().threads.get_mut(&ROOT).unwrap().schedule.runs += switches_in_a_period;
            stage.spend(ROOT, Doing::Running, "work", PERIOD_MS);
        }
        assert_eq!(stage.machine().duty < 0.1, is_eased);
    }
}

#[test]
fn a_timeline_has_one_state_at_each_moment_and_keeps_to_the_clock() {
    let mut random = fastrand::Rng::with_seed(5);
    let doings = [Doing::Running, Doing::RunningUnsampled, Doing::Queued, Doing::Sleeping];
    for _ in 0..20 {
        let (mut stage, mut lifetime_ms) = (Stage::attach("ruby"), 0);
        for _ in 0..40 {
            let milliseconds = random.u64(1..20) * PERIOD_MS;
            stage.spend(ROOT, doings[random.usize(..4)], "frame", milliseconds);
            lifetime_ms += milliseconds;
        }
        stage.spend(ROOT, Doing::Sleeping, "frame", 1000);
        stage.spend(ROOT, Doing::Running, "last", 100);
        let mut end_ns = 0;
        for (sample, leaf) in stage.finish().samples {
            assert_eq!(sample.start_ns, end_ns);
            end_ns += sample.weights.wall_ns;
            assert!(leaf != "[last]" || end_ns > (lifetime_ms + 950) * MILLISECOND);
        }
        assert!((end_ns / MILLISECOND).abs_diff(lifetime_ms + 1100) <= 30, "{end_ns}");
    }
}

#[test]
fn short_waits_and_waits_for_a_cpu_get_their_share() {
    let mut stage = Stage::attach("ruby");
    for _ in 0..2000 {
        for _ in 0..50 {
            stage.pass(ROOT, Doing::Sleeping, "short", MILLISECOND / 10);
            stage.pass(ROOT, Doing::Queued, "queued", MILLISECOND / 10);
        }
        stage.pass(ROOT, Doing::Sleeping, "long", 10 * MILLISECOND);
    }
    let written = stage.finish();
    for (name, truth_ms) in [("[short]", 10_000), ("[queued]", 10_000), ("[long]", 20_000)] {
        let found_ms = written.wall_ms(|_, leaf| leaf == name);
        assert!(found_ms.abs_diff(truth_ms) < 1200, "{name}: {found_ms}");
    }
}

#[test]
fn an_idle_process_is_not_read_until_it_runs_again() {
    let mut stage = Stage::attach("ruby");
    stage.spend(ROOT, Doing::Sleeping, "nap", 1000);
    let reads = stage.machine().thread_reads;
    stage.spend(ROOT, Doing::Sleeping, "nap", 5000);
    assert_eq!(stage.machine().thread_reads, reads);
    stage.spend(ROOT, Doing::Running, "work", 100);
    assert!(stage.finish().wall_ms(|_, leaf| leaf == "[nap]").abs_diff(6000) <= 1);
}

#[test]
fn among_many_idle_threads_the_one_that_wakes_is_found_at_once() {
    let mut stage = Stage::attach("ruby");
    let pool = ROOT + 1..ROOT + 101;
    for tid in pool.clone() {
        stage.start_thread(ROOT, tid);
        stage.machine().threads.get_mut(&tid).unwrap().is_asleep = true;
    }
    stage.pass(ROOT, Doing::Sleeping, "pool", 400 * MILLISECOND);
    for tid in pool.step_by(5) {
        stage.pass(tid, Doing::RunningUnsampled, "parse", MILLISECOND / 10);
        stage.pass(tid, Doing::Sleeping, "query", 60 * MILLISECOND);
        stage.pass(tid, Doing::RunningUnsampled, "render", MILLISECOND / 10);
        stage.pass(tid, Doing::Sleeping, "pool", 100 * MILLISECOND);
    }
    let query_ms = stage.finish().wall_ms(|_, leaf| leaf == "[query]");
    assert!(query_ms.abs_diff(20 * 60) < 80, "{query_ms}");
}

#[test]
fn we_sleep_while_every_thread_does_and_miss_no_wait_that_follows() {
    let mut stage = Stage::attach("ruby");
    for _ in 0..50 {
        stage.pass(ROOT, Doing::Sleeping, "accept", 600 * MILLISECOND);
        let rounds = stage.machine().rounds;
        stage.pass(ROOT, Doing::Sleeping, "accept", 1100 * MILLISECOND);
        assert!(stage.machine().rounds - rounds < 10);
        stage.pass(ROOT, Doing::RunningUnsampled, "parse", MILLISECOND);
        stage.pass(ROOT, Doing::Sleeping, "query", 40 * MILLISECOND);
        stage.spend(ROOT, Doing::Running, "render", 20);
    }
    let written = stage.finish();
    for (name, truth_ms) in [("[accept]", 50 * 1700), ("[query]", 50 * 40), ("[render]", 50 * 20)] {
        let found_ms = written.wall_ms(|_, leaf| leaf == name);
        assert!(found_ms.abs_diff(truth_ms) < 150, "{name}: {found_ms}");
    }
}

#[test]
fn the_next_sleep_stands_in_for_one_that_was_too_short_to_be_copied() {
    let mut stage = Stage::attach_with("ruby", |machine, _| machine.wakes_when_read = true);
    for _ in 0..200 {
        stage.spend(ROOT, Doing::Running, "work", PERIOD_MS);
        stage.pass(ROOT, Doing::Sleeping, "nap", 5 * MILLISECOND);
        if std::mem::take(&mut stage.machine().is_sleep_wanted) {
            stage.report(ROOT, ROOT, EventKind::FellAsleep);
        }
    }
    let nap_ms = stage.finish().wall_ms(|_, leaf| leaf == "[nap]");
    assert!(nap_ms.abs_diff(1000) < 100, "{nap_ms}");
}
