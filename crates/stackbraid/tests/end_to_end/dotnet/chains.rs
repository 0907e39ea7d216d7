//! The example, in which the runtime names the wrong caller; and a real program.

use super::*;

const FUGA: &str = "Program.Fuga";

fn example_built(symbol: &str) -> Option<Dotnet> {
    let dotnet = Dotnet::installed(10)?;
    dotnet.compile("Chain", &[&format!("-define:{symbol}"), &example("dotnet/Program.cs")]);
    Some(dotnet)
}

/// While the tiers change, `Hoge` has a frame of its own at first, and may then leave by a jump.
#[track_caller]
fn check_whole(report: &Report, mark: &str, bounds: &mut Bounds) {
    let count = |hoge: &str| {
        let expected = format!("Program.Main > Program.Hoge{hoge} > {FUGA}");
        report.count(|row| chain(&row.frames, "Program.Main") == expected)
    };
    let (all, marked) = (report.count(|row| ends_in(row, FUGA)), count(mark));
    let whole = marked
        + ["", "[tail_call]"]
            .into_iter()
            .filter(|&other| !mark.is_empty() && other != mark)
            .map(count)
            .sum::<u64>();
    assert!(whole * 100 >= all * 99, "only {whole} of {all} have the right callers");
    bounds.require(all > 20 && marked * 2 > all, &format!("{marked} of {all} are marked"));
}

fn hidden_caller_comes_back(symbol: &str, mark: &str) {
    let Some(dotnet) = example_built(symbol) else { return };
    for (backend, tiering) in
        backends().iter().flat_map(|backend| [(backend, OPTIMISED), (backend, TIERED)])
    {
        statistical(|bounds| {
            let (report, output) =
                dotnet.record(backend, &[tiering], &[&dotnet.host(), "Chain.dll"]);
            assert_eq!(stdout(&output), "Main\n");
            check_whole(&report, mark, bounds);
        });
        statistical(|bounds| {
            let target = dotnet.start(&[tiering], &["Chain.dll", "60"]);
            pause(700);
            dotnet.workspace.record(
                &["--pid", &target.pid, "--backend", backend, "--rate", "1000", "--duration", "1s"],
                &[],
            );
            check_whole(&dotnet.workspace.report(&["--frames", "ruby"]), mark, bounds);
        });
    }
}

#[test]
fn an_inlined_caller_comes_back() {
    hidden_caller_comes_back("INLINED", "[inlined]");
}

#[test]
fn a_tail_caller_comes_back() {
    hidden_caller_comes_back("TAIL_CALL", "[tail_call]");
}

#[test]
fn a_caller_that_the_jit_kept_is_not_marked() {
    for dotnet in ["NO_INLINING", "SECURITY_ATTRIBUTE"].into_iter().filter_map(example_built) {
        let (report, output) =
            dotnet.record(backends()[0], &[OPTIMISED], &[&dotnet.host(), "Chain.dll", "1"]);
        assert_eq!(stdout(&output), "Hoge\n");
        once(|bounds| check_whole(&report, "", bounds));
    }
}

#[test]
fn the_example_prints_both_answers() {
    let Some(dotnet) = Dotnet::installed(10) else { return };
    let ours = std::path::Path::new(STACKBRAID).parent().unwrap().display();
    let path = format!("{}:{ours}:{}", dotnet.root.display(), std::env::var("PATH").unwrap());
    let mut compare = dotnet.command(&example("dotnet/compare"));
    compare
        .env("PATH", path)
        .env("DOTNET_CLI_HOME", dotnet.workspace.path(""))
        .env("DOTNET_CLI_TELEMETRY_OPTOUT", "1")
        .env("DOTNET_GENERATE_ASPNET_CERTIFICATE", "false");
    assert_eq!(
        stdout(&succeed(&mut compare)),
        "the runtime: Main > Fuga\nstackbraid:  Main > Hoge > Fuga\n"
    );
}

/// The host and the runtime are one file, to which the assemblies are appended.
#[test]
fn a_single_file_app_is_recognised() {
    let Some(dotnet) = example_built("INLINED") else { return };
    let sdk = only_entry(dotnet.root.join("sdk"));
    let bundler = dotnet.workspace.path("Microsoft.NET.HostModel.dll");
    std::fs::copy(sdk.join("Microsoft.NET.HostModel.dll"), &bundler).unwrap();
    dotnet.compile("Bundle", &[&format!("-r:{bundler}"), &fixture("dotnet/Bundle.cs")]);
    let host = only_entry(dotnet.root.join("packs/Microsoft.NETCore.App.Host.linux-x64"))
        .join("runtimes/linux-x64/native/singlefilehost");
    succeed(dotnet.command(&dotnet.host()).arg("Bundle.dll").arg(host));

    let (report, _) =
        dotnet.record(backends()[0], &[OPTIMISED], &[&dotnet.workspace.path("single/Chain"), "1"]);
    once(|bounds| check_whole(&report, "[inlined]", bounds));
    let hoge = report.stacks.iter().find_map(|row| row.frames.find("Program.Hoge")).unwrap();
    assert_eq!(hoge.file.as_deref().map(|file| file.ends_with("dotnet/Program.cs")), Some(true));
}

#[test]
fn the_compiler_is_walked_to_its_roots() {
    let Some(dotnet) = Dotnet::installed(10) else { return };
    let words =
        dotnet.compiler("Shapes", &[&fixture("dotnet/Library.cs"), &fixture("dotnet/Shapes.cs")]);
    for backend in backends() {
        statistical(|bounds| {
            dotnet.record(backend, &[], &words.iter().map(String::as_str).collect::<Vec<_>>());
            let report = dotnet.workspace.report(&["--frames", "all", "--no-recovered"]);
            let (all, cut) = (report.count(|_| true), report.count(|row| row.frames.has_gap()));
            eprintln!("{backend}: {cut} of {all} samples do not reach their root");
            bounds.require(all > 200 && cut * 100 <= all, &format!("{cut} of {all}"));
            let compiling =
                report.samples_in("Microsoft.CodeAnalysis.CommonCompiler.CompileAndEmit");
            bounds.require(compiling > 20, "samples in CompileAndEmit");
        });
    }
}
