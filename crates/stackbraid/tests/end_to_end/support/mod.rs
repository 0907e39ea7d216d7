//! What the tests share.

mod bounds;
mod http;
mod json;
mod rubies;
mod running;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

pub use bounds::*;
pub use http::*;
pub use json::*;
pub use rubies::*;
pub use running::*;

pub const STACKBRAID: &str = env!("CARGO_BIN_EXE_stackbraid");

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn example(name: &str) -> String {
    format!("{}/../../examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Says aloud that something is not tested here, which CI does not accept.
pub fn skip(reason: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "can't test in CI: {reason}");
    // Unlike `eprintln!`, this is not captured.
    std::io::stderr().write_all(format!("SKIPPED: {reason}\n").as_bytes()).unwrap();
}

/// How many times as long stackbraid takes on this machine. `scripts/test-aarch64` says that of its emulator.
pub fn slowdown() -> u32 {
    std::env::var("TEST_SLOWDOWN").map_or(1, |factor| factor.parse().unwrap())
}

/// Whether we are root, saying so if not.
pub fn is_root(needed_for: &str) -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    if !is_root {
        skip(&format!("{needed_for} needs root"));
    }
    is_root
}

/// The backends that work here.
pub fn backends() -> &'static [&'static str] {
    static BACKENDS: LazyLock<&[&str]> = LazyLock::new(|| {
        let probe = Workspace::new().run(&[
            "record",
            "--backend",
            "ebpf",
            "--format",
            "none",
            "--",
            "true",
        ]);
        if !probe.status.success() {
            skip(&format!("eBPF: {}", stderr(&probe)));
            return &["ptrace"];
        }
        &["ebpf", "ptrace"]
    });
    &BACKENDS
}

pub fn has_ebpf() -> bool {
    backends().contains(&"ebpf")
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, stderr(&output));
    output
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64, what: &str) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{what}: {found:.4}, not {expected:.4} ± {tolerance:.4}"
    );
}

/// Checks for status 1 and one message with these words in it.
#[track_caller]
pub fn assert_refused(output: &Output, words: &[&str]) {
    let message = stderr(output);
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// A directory that any user may work in, removed afterwards.
pub struct Workspace(tempfile::TempDir);

impl Workspace {
    pub fn new() -> Self {
        use std::os::unix::fs::PermissionsExt;
        let directory = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&directory, PermissionsExt::from_mode(0o777)).unwrap();
        Self(directory)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env_remove("DEBUGINFOD_URLS");
        command
    }

    pub fn stackbraid(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(STACKBRAID);
        command.args(arguments);
        command
    }

    /// stackbraid as a user without privileges.
    pub fn unprivileged(&self, arguments: &[&str]) -> Command {
        let copy = PathBuf::from(self.path("stackbraid"));
        if !copy.exists() {
            std::fs::copy(STACKBRAID, &copy).unwrap();
        }
        let mut command = self.command(copy);
        as_nobody(command.args(arguments));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.stackbraid(arguments).output().unwrap()
    }

    /// Records into `out.braid`, and reads that with every frame.
    #[track_caller]
    pub fn record(&self, options: &[&str], command: &[String]) -> (Report, Output) {
        let mut record = self.stackbraid(&["record", "--output", "out.braid", "--format", "none"]);
        let output =
            succeed(record.args(options).args((!command.is_empty()).then_some("--")).args(command));
        (self.report(&["--frames", "all"]), output)
    }

    /// `out.braid` as JSON.
    #[track_caller]
    pub fn report(&self, options: &[&str]) -> Report {
        serde_json::from_slice(
            &succeed(self.stackbraid(&["report", "out.braid", "--format", "json"]).args(options))
                .stdout,
        )
        .unwrap()
    }

    /// `out.braid` in any format.
    #[track_caller]
    pub fn text(&self, options: &[&str]) -> String {
        stdout(&succeed(self.stackbraid(&["report", "out.braid"]).args(options)))
    }

    #[track_caller]
    pub fn snapshot(&self, options: &[&str]) -> Snapshot {
        serde_json::from_slice(
            &succeed(self.stackbraid(&["snapshot", "--format", "json"]).args(options)).stdout,
        )
        .unwrap()
    }
}

/// Drops root's privileges, if we have them.
pub fn as_nobody(command: &mut Command) -> &mut Command {
    use std::os::unix::process::CommandExt;
    if nix::unistd::geteuid().is_root() {
        command.uid(65534).gid(65534).env("HOME", "/")
    } else {
        command
    }
}
