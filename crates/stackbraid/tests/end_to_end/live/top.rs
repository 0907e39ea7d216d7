//! `stackbraid top`

use std::fs;

use nix::sys::signal::Signal;

use super::tmux::Tmux;
use crate::support::*;

/// The cells of the first row under a heading.
fn first_row<'a>(screen: &'a str, heading: &str) -> Vec<&'a str> {
    let row = screen.lines().skip_while(|line| !line.contains(heading)).nth(1);
    row.unwrap_or_default().split_whitespace().collect()
}

fn top_function(screen: &str) -> &str {
    first_row(screen, "FUNCTION").get(2).copied().unwrap_or_default()
}

/// Starts `top` under a shell that never repairs the terminal, and returns its id.
fn start_top(workspace: &Workspace, tmux: &Tmux<'_>, arguments: &str) -> u32 {
    let script = format!(
        "trap : INT; clear; stty -g >before; sh -c 'echo $$ >pid; exec \"$@\"' sh \"$S\" top {arguments}
        status=$?; stty -g >after; echo \"status $status\""
    );
    workspace.write("run", script);
    tmux.run("sh run");
    tmux.wait_for(&["FUNCTION", "quit"]);
    fs::read_to_string(workspace.path("pid")).unwrap().trim().parse().unwrap()
}

#[track_caller]
fn assert_restored(workspace: &Workspace, tmux: &Tmux<'_>, status: &str) -> String {
    let screen = tmux.wait_for(&[status, "ready>"]);
    let [before, after] = ["before", "after"].map(|name| fs::read(workspace.path(name)).unwrap());
    assert_eq!(before, after);
    assert_eq!(
        tmux.ask(&["display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]),
        "0 1 1\n"
    );
    screen
}

#[test]
fn keys_sort_pause_and_change_the_view() {
    let workspace = Workspace::new();
    let Some(tmux) = Tmux::start(&workspace) else { return };
    let mut target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    start_top(&workspace, &tmux, &format!("--pid {}", target.pid));
    let screen =
        tmux.wait_for(&["Object#early", "listener", "minor/s", "IO#each_line", &target.pid]);
    assert!(!screen.contains("vm_exec"), "{screen}");
    tmux.wait_until(|screen| top_function(screen) == "Object#count_to");

    tmux.press("s");
    tmux.wait_until(|screen| {
        screen.contains("TOTAL▼") && first_row(screen, "FUNCTION")[1] == "100.0%"
    });
    tmux.press("s");
    tmux.press("v");
    tmux.wait_for(&["view: ruby", "SELF▼"]);
    tmux.press("v");
    tmux.wait_until(|screen| screen.contains("view: native") && !screen.contains("Object#"));
    tmux.press("v");
    tmux.press("v");

    tmux.press("p");
    let paused = tmux.wait_for(&["PAUSED", "view: mixed"]);
    assert_eq!(target.ask("late"), "late");
    pause(2500);
    assert_eq!(tmux.screen(), paused);
    tmux.press("p");
    tmux.wait_for(&["Object#late"]);

    tmux.press("t");
    tmux.wait_until(|screen| screen.contains("FUNCTION") && !screen.contains("LAST SEEN"));
    tmux.ask(&["resize-window", "-x", "50", "-y", "12"]);
    tmux.wait_until(|screen| {
        screen.lines().nth(11).is_some_and(|last| last.contains("quit"))
            && screen.contains("Object#count_to")
    });
    tmux.press("q");
    assert_restored(&workspace, &tmux, "status 0");
}

#[test]
fn the_terminal_is_restored_on_every_exit() {
    let workspace = Workspace::new();
    let Some(tmux) = Tmux::start(&workspace) else { return };
    let mut target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    let start = || start_top(&workspace, &tmux, &format!("--pid {}", target.pid));
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
        send(start(), signal);
        assert_restored(&workspace, &tmux, "status 0");
    }
    start();
    tmux.press("C-c");
    assert_restored(&workspace, &tmux, "status 0");

    start();
    tmux.press("C-z");
    tmux.wait_for(&["Stopped"]);
    assert_eq!(tmux.ask(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    tmux.run("fg");
    tmux.wait_for(&["FUNCTION", "quit"]);
    assert_eq!(target.ask("late"), "late");
    tmux.wait_for(&["Object#late"]);

    target.send(Signal::SIGKILL);
    let screen = assert_restored(&workspace, &tmux, "status 0");
    assert!(screen.contains("the process exited") && screen.contains("Object#late"), "{screen}");
}

#[test]
fn it_ends_when_its_terminal_is_gone() {
    let workspace = Workspace::new();
    let Some(tmux) = Tmux::start(&workspace) else { return };
    let mut target = Running::ready(&workspace, &Ruby::system().fixture("stages.rb", &[]));
    let top = start_top(&workspace, &tmux, &format!("--pid {}", target.pid));
    drop(tmux);
    wait_until("top exits", || {
        fs::read(format!("/proc/{top}/cmdline")).unwrap_or_default().is_empty()
    });
    assert_eq!(target.ask("late"), "late");
}

#[test]
fn a_command_is_shown_its_output_follows_and_its_status_is_ours() {
    let workspace = Workspace::new();
    let Some(tmux) = Tmux::start(&workspace) else { return };
    let script = "$stdout.sync = true; puts %(told #{ENV['DOTNET_RichDebugInfo']})
        def busy = (1000.times {} until File.exist?('go')); busy; warn 'last words'; exit 3";
    workspace.write("app.rb", script);
    start_top(&workspace, &tmux, &format!("-- {} app.rb", Ruby::system().path));
    assert!(!tmux.wait_for(&["Object#busy"]).contains("told"));
    tmux.press("q");
    tmux.wait_for(&["told 1", "waiting for the command"]);
    workspace.write("go", "");
    assert!(assert_restored(&workspace, &tmux, "status 3").contains("last words"));
}

#[test]
fn without_a_terminal_it_prints_plain_text_in_which_names_stay_text() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    ruby.compile_native(&workspace);
    let target = Running::ready(&workspace, &ruby.fixture("hostile.rb", &[]));
    for backend in backends() {
        let text = stdout(&succeed(&mut workspace.stackbraid(&[
            "top",
            "--pid",
            &target.pid,
            "--backend",
            backend,
            "-d",
            "1.5s",
        ])));
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        assert!(
            text.contains(r"</script>\n\u{1b}[2J") && text.contains(r"\u{1b}]0;title"),
            "{text}"
        );
        assert_eq!(top_function(&text), "Object#count_to", "{text}");
    }
    assert_refused(&workspace.run(&["top", "--pid", "4194305"]), &["4194305"]);
    assert_eq!(workspace.run(&["top", "--", "./missing"]).status.code(), Some(127));
}

#[test]
fn a_thread_that_sleeps_with_the_gvl_heads_the_waits() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    ruby.compile_native(&workspace);
    let text = stdout(&succeed(
        workspace.stackbraid(&["top", "--"]).args(ruby.fixture("waits.rb", &["hog"])),
    ));
    let wait = first_row(&text, "THREADS");
    assert_eq!(
        wait[1..7],
        ["blocked", "with", "GVL", "Native.sleep_with_gvl", "←", "Object#hog"],
        "{text}"
    );
    assert!(text.contains("starved") && text.contains("waiting for GVL"), "{text}");
}
