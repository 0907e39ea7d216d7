//! No sample cuts a large blocking transfer short. The programs count for themselves.

use crate::support::*;

fn compile(workspace: &Workspace) {
    succeed(workspace.command("gcc").args(["-O2", "-o", "transfers", &fixture("transfers.c")]));
}

#[test]
fn a_c_childs_transfers_stay_whole() {
    let workspace = Workspace::new();
    compile(&workspace);
    for call in ["write", "writev", "send", "recv"] {
        let script = format!("system('./transfers {call} 2000 0')");
        let command = [Ruby::system().path, "-e".into(), script];
        let (_, output) = workspace.record(&["--backend", "ptrace"], &command);
        assert_eq!(stdout(&output), "0 of 2000 were short\n", "{call}");
    }
}

#[test]
fn a_child_that_works_writes_once_and_exits_is_never_stopped() {
    let workspace = Workspace::new();
    compile(&workspace);
    let script = "puts Array.new(200) { `./transfers write 1 4000` }.uniq";
    let command = [&Ruby::system().path, "-e", script].map(str::to_owned);
    let (_, output) = workspace.record(&["--backend", "ptrace", "--rate", "2000"], &command);
    assert_eq!(stdout(&output), "0 of 1 were short\n");
}

#[test]
fn a_c_program_that_is_not_stopped_still_has_its_work_sampled() {
    let workspace = Workspace::new();
    compile(&workspace);
    let record = ["record", "--backend", "ptrace", "-f", "none", "-o", "out.braid", "--"];
    let command = ["./transfers", "write", "500", "2000"];
    let output = succeed(workspace.unprivileged(&record).args(command));
    assert_eq!(stdout(&output), "0 of 500 were short\n");
    assert!(stderr(&output).contains("large blocking writes"), "{}", stderr(&output));
    let work = workspace.report(&[]).cpu(|row| row.frames.has_run(&["main", "work"]));
    assert_near(work, 1.0, 0.4, "the time in `work`");
}

#[test]
fn rubys_writes_stay_whole_and_get_their_share() {
    for ruby in
        [Some(Ruby::system()), Ruby::conda("3.4.8"), Ruby::built("musl")].into_iter().flatten()
    {
        let workspace = Workspace::new();
        let command = ruby.fixture("transfers.rb", &["2000", "0.001"]);
        let (report, output) = workspace.record(&["--backend", "ptrace"], &command);
        let text = stdout(&output);
        let (count, share) = text.trim().split_once('\n').unwrap();
        assert_eq!(count, "0 of 2000 were short", "{ruby:?}");
        let sending =
            report.cpu(|row| row.frames.has("Object#send_block") && row.frames.has("write"));
        let working = report.cpu(|row| row.frames.has("Object#spin_on_cpu"));
        assert_near(
            sending / (sending + working),
            share.parse().unwrap(),
            0.2,
            &format!("{ruby:?}"),
        );
    }
}

#[test]
fn snapshots_leave_writes_whole() {
    let workspace = Workspace::new();
    compile(&workspace);
    let mut writer = Running::spawn(workspace.command("./transfers").args(["write", "6000", "0"]));
    let mut taken = 0;
    while workspace.run(&["snapshot", "--pid", &writer.pid]).status.success() {
        taken += 1;
    }
    assert!(taken > 5);
    assert_eq!(writer.line(), "0 of 6000 were short");
}
