//! Processes that run beside a test.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Workspace;

/// A child that is killed when this is dropped.
pub struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
    pub pid: String,
}

pub fn send(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}

pub fn pause(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        pause(5);
    }
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self {
            output: BufReader::new(child.stdout.take().unwrap()),
            pid: child.id().to_string(),
            child,
        }
    }

    pub fn start(workspace: &Workspace, words: &[String]) -> Self {
        Self::spawn(workspace.command(&words[0]).args(&words[1..]))
    }

    /// Starts a fixture, and waits until it prints `ready`.
    #[track_caller]
    pub fn ready(workspace: &Workspace, words: &[String]) -> Self {
        Self::start(workspace, words).when_ready()
    }

    #[track_caller]
    pub fn when_ready(mut self) -> Self {
        assert_eq!(self.line(), "ready");
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub fn say(&mut self, line: &str) {
        // In one piece, since a fixture may take whatever has come.
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.say(line);
        self.line()
    }

    pub fn send(&self, signal: Signal) {
        send(self.id(), signal);
    }

    /// Writes a core file, and returns its path.
    pub fn dump(&self, workspace: &Workspace) -> String {
        super::succeed(workspace.command("gcore").args(["-o", "core", &self.pid]));
        workspace.path(&format!("core.{}", self.pid))
    }

    /// The main thread's state, as `ps` shows it.
    pub fn state(&self) -> char {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap();
        stat.rsplit_once(") ").unwrap().1.chars().next().unwrap()
    }

    /// Waits until the main thread has gone to sleep.
    pub fn asleep(self) -> Self {
        wait_until("the target sleeps", || {
            (0..3).all(|_| {
                pause(5);
                self.state() == 'S'
            })
        });
        self
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Workspace {
    /// Records a target into `out.braid`, and waits until sampling has started.
    pub fn start_recording(&self, backend: &str, target: &Running, options: &[&str]) -> Running {
        let _ = std::fs::remove_file(self.path("out.braid"));
        let mut record = self.stackbraid(&["record", "-f", "none", "-o", "out.braid"]);
        record.args(["--backend", backend, "--pid", &target.pid]).args(options);
        // The kernel discards TSTP in a process group that no shell looks after.
        let recorder = Running::spawn(record.stderr(Stdio::null()).process_group(0));
        // More than the file's header.
        wait_until("sampling starts", || {
            std::fs::metadata(self.path("out.braid")).is_ok_and(|file| file.len() > 20)
        });
        recorder
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
