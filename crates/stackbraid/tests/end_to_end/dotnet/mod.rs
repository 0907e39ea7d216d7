//! .NET. What is expected comes from the programs' source, and from the runtime's own answer.

mod chains;
mod gc;
mod generated;
mod shapes;
mod unreadable;

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const OPTIMISED: (&str, &str) = ("DOTNET_TieredCompilation", "0");
const TIERED: (&str, &str) = ("DOTNET_TieredCompilation", "1");

/// An installed .NET, and a directory for the programs that it runs.
struct Dotnet {
    root: PathBuf,
    workspace: Workspace,
}

fn only_entry(directory: PathBuf) -> PathBuf {
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.max().unwrap()
}

impl Dotnet {
    fn installed(major: u32) -> Option<Self> {
        let root = cache().join(format!("dotnet-{major}/lib/dotnet"));
        if !root.exists() {
            skip(&format!("{} is missing; scripts/test installs it", root.display()));
            return None;
        }
        Some(Self { root, workspace: Workspace::new() })
    }

    fn host(&self) -> String {
        self.root.join("dotnet").to_str().unwrap().to_owned()
    }

    fn framework(&self) -> PathBuf {
        only_entry(self.root.join("shared/Microsoft.NETCore.App"))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.workspace.command(program);
        command.envs([
            ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
            ("DOTNET_EnableDiagnostics", "0"),
            ("DOTNET_LTTNG", "0"),
        ]);
        command
    }

    /// The words that make the C# compiler build `NAME.dll` against this framework.
    fn compiler(&self, name: &str, arguments: &[&str]) -> Vec<String> {
        let sdk = Self::installed(10).unwrap();
        let libraries = self.framework().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let libraries = libraries.filter(|path| path.extension().is_some_and(|end| end == "dll"));
        let references: String =
            libraries.map(|path| format!("-r:\"{}\"\n", path.display())).collect();
        self.workspace.write("references.rsp", references);
        let version = self.framework().file_name().unwrap().to_str().unwrap().to_owned();
        let framework = serde_json::json!({ "name": "Microsoft.NETCore.App", "version": version });
        let settings = serde_json::json!({ "runtimeOptions": { "framework": framework } });
        self.workspace.write(&format!("{name}.runtimeconfig.json"), settings.to_string());
        let compiler = only_entry(sdk.root.join("sdk")).join("Roslyn/bincore/csc.dll");
        let fixed = [
            &sdk.host(),
            compiler.to_str().unwrap(),
            "-optimize+",
            "-unsafe",
            "-debug:portable",
            "@references.rsp",
            &format!("-out:{name}.dll"),
        ];
        fixed.iter().chain(arguments).map(|&word| word.to_owned()).collect()
    }

    #[track_caller]
    fn compile(&self, name: &str, arguments: &[&str]) {
        let words = self.compiler(name, arguments);
        let output = self.command(&words[0]).args(&words[1..]).output().unwrap();
        assert!(output.status.success(), "{}", stdout(&output));
    }

    fn with_shapes() -> Option<Self> {
        let dotnet = Self::installed(10)?;
        dotnet
            .compile("Library", &["-t:library", "-debug:embedded", &fixture("dotnet/Library.cs")]);
        dotnet.compile("Shapes", &["-r:Library.dll", &fixture("dotnet/Shapes.cs")]);
        Some(dotnet)
    }

    /// Launches a program under the recorder, and reads its managed frames.
    #[track_caller]
    fn record(
        &self,
        backend: &str,
        environment: &[(&str, &str)],
        program: &[&str],
    ) -> (Report, std::process::Output) {
        let mut record = self.command(STACKBRAID);
        record.args(["record", "--output", "out.braid", "--format", "none", "--clock", "cpu"]);
        record.args(["--rate", "1000", "--backend", backend, "--"]).args(program);
        let output = succeed(record.envs(environment.iter().copied()));
        (self.workspace.report(&["--frames", "ruby"]), output)
    }

    fn start(&self, environment: &[(&str, &str)], arguments: &[&str]) -> Running {
        Running::spawn(self.command(&self.host()).args(arguments).envs(environment.iter().copied()))
    }
}

/// The frames from `first` on, with the marks of those that were recovered.
fn chain(frames: &Frames, first: &str) -> String {
    let marked = |frame: &Frame| match &frame.recovered {
        Some(how) if frame.certainty.as_deref() == Some("ambiguous") => {
            format!("{}[{how}?]", frame.name)
        }
        Some(how) => format!("{}[{how}]", frame.name),
        None => frame.name.clone(),
    };
    frames
        .0
        .iter()
        .skip_while(|frame| frame.name != first)
        .map(marked)
        .collect::<Vec<_>>()
        .join(" > ")
}

fn ends_in(row: &Row, name: &str) -> bool {
    row.frames.names().last() == Some(&name)
}
