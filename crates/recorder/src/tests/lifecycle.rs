//! Start-up, fork, exec and exit.

use stackbraid_runtime::Unsupported;

use super::*;

const CHILD: Pid = ROOT + 1;
const WORKER: Tid = ROOT + 2;

#[test]
fn a_running_ruby_has_its_plan_before_the_first_round() {
    let stage = Stage::attach("ruby");
    assert_eq!(stage.machine().planned, [ROOT]);
    assert!(stage.recorder.has_runtime());
}

#[test]
fn a_program_without_a_runtime_gets_no_plan_and_is_soon_no_work() {
    let mut stage = Stage::attach("make");
    assert!(stage.recorder.has_work());
    stage.spend(ROOT, Doing::Sleeping, "", 400);
    assert!(stage.machine().planned.is_empty() && !stage.recorder.has_work());
}

#[test]
fn a_starting_ruby_gets_its_plan_once_when_its_vm_is_found() {
    let mut stage = Stage::attach_with("ruby", |machine, _| machine.vm = Some(Ok(false)));
    stage.spend(ROOT, Doing::Running, "boot", 50);
    assert!(stage.machine().planned.is_empty());
    stage.machine().vm = None;
    stage.spend(ROOT, Doing::Running, "main", 50);
    assert_eq!(stage.machine().planned, [ROOT]);
}

#[test]
fn a_ruby_that_fails_validation_is_reported_once_and_only_after_three_seconds() {
    let failure = Some(Err(Unsupported::CollectorState));
    let mut stage = Stage::attach_with("ruby", |machine, _| machine.vm = failure);
    stage.spend(ROOT, Doing::Running, "boot", 2900);
    assert!(stage.recorder.sink().warnings().is_empty());
    stage.spend(ROOT, Doing::Running, "boot", 1000);
    let written = stage.finish();
    let reason = Unsupported::CollectorState;
    let warning = format!("{reason}. Until it passes, only native frames are recorded");
    assert_eq!(written.warnings(), [warning.as_str()]);
}

#[test]
fn a_sleep_that_begins_before_the_vm_is_found_is_read_afterwards() {
    let mut stage = Stage::attach_with("ruby", |machine, _| machine.vm = Some(Ok(false)));
    stage.spend(ROOT, Doing::Sleeping, "native only", 50);
    // The same sleep goes on, so the thread's totals stay as they are.
    stage.machine().threads.get_mut(&ROOT).unwrap().schedule.runs -= 1;
    stage.machine().vm = None;
    stage.spend(ROOT, Doing::Sleeping, "with Ruby", 450);
    assert_eq!(stage.finish().wall_ms(|_, leaf| leaf == "[with Ruby]"), 500);
}

#[test]
fn children_that_exist_already_are_followed_unless_they_are_left_out() {
    for subprocesses in [true, false] {
        let stage = Stage::attach_with("ruby", |machine, options| {
            add_process(machine, CHILD, ROOT, "cat");
            options.subprocesses = subprocesses;
        });
        assert_eq!(stage.recorder.follows(CHILD), subprocesses);
    }
}

#[test]
fn a_fork_has_its_parents_runtime_and_title_even_if_it_exits_at_once() {
    let mut stage = Stage::attach("ruby");
    stage.report(CHILD, CHILD, EventKind::Started { parent: ROOT });
    stage.machine().frame = "in the fork";
    stage.machine().now_ns += MILLISECOND;
    stage.report(CHILD, CHILD, EventKind::Sampled(SampledCpu::Estimated(MILLISECOND)));
    stage.report(CHILD, CHILD, EventKind::Ended);
    assert_eq!(stage.machine().planned, [ROOT, CHILD]);
    let written = stage.finish();
    assert_eq!(written.titles(CHILD), ["ruby"]);
    assert_eq!(written.wall_ms(|_, leaf| leaf == "[in the fork]"), 1);
}

#[test]
fn exec_leaves_the_old_runtime_and_title_behind() {
    let mut stage = Stage::attach("ruby");
    stage.spend(ROOT, Doing::Running, "before", 100);
    stage.exec(ROOT, "gzip");
    assert!(!stage.recorder.has_runtime());
    stage.spend(ROOT, Doing::Running, "after", 100);
    let written = stage.finish();
    assert_eq!(written.titles(ROOT), ["ruby", "gzip"]);
    assert_eq!(written.wall_ms(|_, leaf| leaf == "[after]"), 0);
    assert_eq!(written.wall_ms(|state, _| state == State::Running), 200);
}

#[test]
fn each_ruby_that_exec_begins_gets_a_plan() {
    let mut stage = Stage::attach_with("stackbraid", |_, options| options.launched = true);
    for program in ["sh", "ruby", "ruby"] {
        stage.exec(ROOT, program);
    }
    assert_eq!(stage.machine().planned, [ROOT, ROOT]);
}

#[test]
fn exec_ends_the_other_threads() {
    let mut stage = Stage::attach("ruby");
    stage.start_thread(ROOT, WORKER);
    stage.exec(ROOT, "gzip");
    stage.end_thread(ROOT, ROOT);
    assert!(!stage.recorder.follows(ROOT));
}

#[test]
fn a_process_lasts_until_its_last_thread_ends() {
    let mut stage = Stage::attach("ruby");
    stage.start_thread(ROOT, WORKER);
    stage.end_thread(ROOT, ROOT);
    assert!(stage.recorder.follows(ROOT));
    stage.end_thread(ROOT, WORKER);
    assert!(!stage.recorder.follows(ROOT));
}

#[test]
fn an_orphan_keeps_the_recording_going() {
    let mut stage = Stage::attach("ruby");
    stage.fork(ROOT, CHILD);
    stage.end_thread(ROOT, ROOT);
    stage.spend(CHILD, Doing::Running, "daemon", 1000);
    assert!(!stage.recorder.follows(ROOT) && stage.recorder.has_work());
}

#[test]
fn a_pid_that_is_used_again_is_another_process() {
    let mut stage = Stage::attach("ruby");
    for _ in 0..2 {
        stage.fork(ROOT, CHILD);
        stage.end_thread(CHILD, CHILD);
    }
    let keys = stage.finish().events.into_iter().filter_map(|event| match event {
        Event::Process(process) if process.pid == CHILD => Some(process.key),
        _ => None,
    });
    assert_eq!(keys.collect::<std::collections::BTreeSet<_>>().len(), 2);
}

#[test]
fn lost_samples_and_samples_of_no_known_process_are_counted() {
    let mut stage = Stage::attach("ruby");
    stage.machine().losses.samples = 3;
    stage.report(CHILD, CHILD, EventKind::Sampled(SampledCpu::Estimated(MILLISECOND)));
    assert_eq!(stage.finish().lost(), 4);
}

#[test]
fn after_lost_events_new_processes_are_found_and_dead_ones_ended() {
    let mut stage = Stage::attach("ruby");
    stage.fork(ROOT, CHILD);
    stage.machine().threads.remove(&CHILD);
    add_process(&mut stage.machine(), WORKER, ROOT, "cat");
    stage.machine().losses.events = true;
    stage.recorder.poll();
    assert!(!stage.recorder.follows(CHILD) && stage.recorder.follows(WORKER));
}
