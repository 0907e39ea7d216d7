//! A real terminal with a shell in it.

use std::process::Command;

use crate::support::*;

pub struct Tmux<'a>(&'a Workspace);

impl<'a> Tmux<'a> {
    /// Its shell has `$S` for stackbraid.
    pub fn start(workspace: &'a Workspace) -> Option<Self> {
        if Command::new("tmux").arg("-V").output().is_err() {
            skip("tmux is missing; scripts/test installs it");
            return None;
        }
        let tmux = Self(workspace);
        let shell = "env PS1='ready> ' HISTFILE= bash --norc --noediting";
        succeed(tmux.command().env("S", STACKBRAID).args([
            "new-session",
            "-d",
            "-x",
            "120",
            "-y",
            "36",
            shell,
        ]));
        tmux.wait_for(&["ready>"]);
        Some(tmux)
    }

    fn command(&self) -> Command {
        let mut command = self.0.command("tmux");
        command.args(["-u", "-f", "/dev/null", "-S", &self.0.path("tmux")]).env_remove("TMUX");
        command
    }

    pub fn ask(&self, arguments: &[&str]) -> String {
        stdout(&succeed(self.command().args(arguments)))
    }

    pub fn press(&self, key: &str) {
        self.ask(&["send-keys", key]);
    }

    pub fn run(&self, line: &str) {
        self.ask(&["send-keys", line, "Enter"]);
    }

    pub fn screen(&self) -> String {
        self.ask(&["capture-pane", "-p"])
    }

    #[track_caller]
    pub fn wait_until(&self, holds: impl Fn(&str) -> bool) -> String {
        for _ in 0..600 {
            match self.screen() {
                screen if holds(&screen) => return screen,
                _ => pause(100),
            }
        }
        panic!("gave up waiting at\n{}", self.screen());
    }

    #[track_caller]
    pub fn wait_for(&self, words: &[&str]) -> String {
        self.wait_until(|screen| words.iter().all(|word| screen.contains(word)))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
