//! The progress line of `record`.

use super::tmux::Tmux;
use crate::support::*;

#[test]
fn it_shows_on_a_terminal_leaves_the_commands_output_whole_and_goes_away() {
    let workspace = Workspace::new();
    let Some(tmux) = Tmux::start(&workspace) else { return };
    workspace.write(
        "app.rb",
        "$stdout.sync = true; print 'half a'; nil until File.exist?('go'); print ' line'",
    );
    tmux.run(&format!("clear; $S record -f none -d 5m -- {} app.rb", Ruby::system().path));
    tmux.wait_for(&["half a", "recording 0:0", "of 5:00", " samples"]);
    workspace.write("go", "");
    let screen = tmux.wait_for(&["Recording:", "ready>"]);
    assert!(screen.starts_with("half a line\n") && !screen.contains("of 5:00"), "{screen}");
}

#[test]
fn it_does_not_show_elsewhere() {
    let (_, output) = Workspace::new().record(&[], &["sleep".into(), "1.2".into()]);
    assert!(!stderr(&output).contains(['\x1b', '\r']), "{:?}", stderr(&output));
}
