//! The Rubies to test on, and C extensions for them.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Workspace, fixture, skip, slowdown, stdout, succeed};

const SYSTEM: &str = "/usr/bin/ruby";
const CONDA: [&str; 4] = ["3.2.2", "3.3.6", "3.4.8", "4.0.6"];

/// An interpreter and its flags.
#[derive(Debug, Clone)]
pub struct Ruby {
    pub path: String,
    pub flags: Vec<String>,
}

pub fn cache() -> PathBuf {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("stackbraid")
}

impl Ruby {
    fn at(path: PathBuf) -> Option<Self> {
        if !path.exists() {
            skip(&format!("{} is missing; scripts/test installs it", path.display()));
            return None;
        }
        Some(Self { path: path.to_str()?.to_owned(), flags: Vec::new() })
    }

    pub fn system() -> Self {
        Self::at(SYSTEM.into()).expect("the tests need the system's Ruby")
    }

    /// One that `scripts/install-test-tools` provides. It has none for an emulator.
    fn installed(name: &str) -> Option<Self> {
        if slowdown() > 1 {
            return None;
        }
        Self::at(cache().join(format!("rubies/{name}/bin/ruby")))
    }

    pub fn conda(version: &str) -> Option<Self> {
        Self::installed(&format!("conda-{version}"))
    }

    /// The system's Ruby, built from source in another way. It has no standard library.
    pub fn built(way: &str) -> Option<Self> {
        Self::installed(&format!("built-{way}"))
    }

    /// One of each series.
    pub fn all() -> Vec<Self> {
        [Self::system()].into_iter().chain(CONDA.into_iter().filter_map(Self::conda)).collect()
    }

    pub fn all_built() -> Vec<Self> {
        ["unoptimised", "clang", "lto", "musl"].into_iter().filter_map(Self::built).collect()
    }

    /// Those that have M:N threads.
    pub fn since_3_3() -> Vec<Self> {
        CONDA[1..].iter().filter_map(|version| Self::conda(version)).collect()
    }

    /// A copy of a static Ruby that claims to be another version, of as many characters.
    pub fn disguised_as(&self, version: &str, workspace: &Workspace) -> Self {
        let path = workspace.write(&format!("built-{version}"), self.renamed(&self.path, version));
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        Self { path, ..self.clone() }
    }

    /// The bytes of one of its files, with another version in place of its own.
    pub fn renamed(&self, file: &str, version: &str) -> Vec<u8> {
        let (mut bytes, own) = (std::fs::read(file).unwrap(), self.version() + "\0");
        for at in 0..bytes.len() - own.len() {
            if bytes[at..].starts_with(own.as_bytes()) {
                bytes[at..at + own.len() - 1].copy_from_slice(version.as_bytes());
            }
        }
        bytes
    }

    pub fn with(&self, flag: &str) -> Self {
        Self { flags: [&self.flags[..], &[flag.to_owned()]].concat(), ..self.clone() }
    }

    /// Itself with each of these JIT flags that it supports.
    pub fn with_jits(&self, flags: &[&str]) -> Vec<Self> {
        let works = |ruby: &Self| {
            let output = Command::new(&ruby.path).args(&ruby.flags).arg("-v").output().unwrap();
            output.stderr.is_empty() && stdout(&output).contains("JIT")
        };
        flags.iter().map(|flag| self.with(flag)).filter(works).collect()
    }

    /// Itself, and itself under YJIT if it has that.
    pub fn with_and_without_yjit(&self) -> Vec<Self> {
        [vec![self.clone()], self.with_jits(&["--yjit"])].concat()
    }

    pub fn evaluate(&self, code: &str) -> String {
        stdout(&succeed(Command::new(&self.path).args(["--disable-gems", "-e", code])))
    }

    pub fn version(&self) -> String {
        self.evaluate("print RUBY_VERSION")
    }

    /// The words of a command that runs a script, with extensions from the current directory.
    pub fn running(&self, script: &str, arguments: &[&str]) -> Vec<String> {
        let flags = self.flags.iter().map(String::as_str);
        let words = [self.path.as_str()].into_iter().chain(flags).chain(["-W0", "-I.", script]);
        words.chain(arguments.iter().copied()).map(str::to_owned).collect()
    }

    /// The same for a fixture, without the time that RubyGems takes to load.
    pub fn fixture(&self, name: &str, arguments: &[&str]) -> Vec<String> {
        self.with("--disable-gems").running(&fixture(name), arguments)
    }

    /// The flags that find its headers.
    pub fn includes(&self) -> Vec<String> {
        let owner = if self.path.contains("/built-") { Self::system() } else { self.clone() };
        let code =
            "require 'rbconfig'; puts RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir')";
        owner.evaluate(code).lines().map(|directory| format!("-I{directory}")).collect()
    }

    /// Compiles `NAME.c` into `NAME.so` in the workspace.
    pub fn compile(&self, workspace: &Workspace, source: &str, flags: &[&str]) {
        let library = PathBuf::from(source).with_extension("so");
        let mut gcc =
            workspace.command(if self.path.contains("-musl/") { "musl-gcc" } else { "gcc" });
        gcc.args(["-shared", "-fPIC", "-O2", "-w"]).args(self.includes()).args(flags).arg(source);
        succeed(gcc.arg("-o").arg(library.file_name().unwrap()));
    }

    /// Compiles the extension that most fixtures use.
    pub fn compile_native(&self, workspace: &Workspace) {
        self.compile(workspace, &fixture("native.c"), &[]);
    }
}
