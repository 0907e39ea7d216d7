//! Each shape of call, in recordings, snapshots and cores.

use super::*;

const SPIN: &str = "Library.Work.Spin";
const NO_RECORD: (&str, &str) = ("DOTNET_RichDebugInfo", "0");

/// Each thread of the fixture, and what may lie between its method and `Spin`.
const SHAPES: [(&str, &[&str]); 18] = [
    ("Across", &["Library.Work.Relay[inlined]"]),
    ("Generic", &["Library.Box<T>.Lid<U>.Open[inlined]"]),
    ("Twins", &["App.Shapes.Left[inlined]", "App.Shapes.Right[inlined]"]),
    (
        "Mixed",
        &["App.Shapes.ToBig[inlined] > App.Shapes.Big[tail_call] > App.Shapes.Small[inlined]"],
    ),
    ("Interface", &["App.Stayer.App.IJob.Run"]),
    ("LostInterface", &["[hidden caller][tail_call?]"]),
    ("Lambda", &["App.Shapes..cctor (lambda)"]),
    ("LostLambda", &["[hidden caller][tail_call?]"]),
    ("Dynamic", &["made at run time"]),
    ("Emitted", &["Built.Type.Method"]),
    ("Iterator", &["App.Shapes.Numbers"]),
    ("Async", &["App.Jobs.Later > App.Jobs.Later"]),
    ("Catch", &["App.Shapes.Catch"]),
    ("Finally", &[""]),
    ("Unthrown", &["App.Shapes.Guarded[inlined] > App.Shapes..cctor (lambda)"]),
    ("Delegates", &["App.Shapes.Ask[inlined] > App.Shapes..cctor (lambda)"]),
    ("Stacked", &[""]),
    ("Callback", &["App.Shapes.qsort[inlined] > App.Shapes.Compare > App.Shapes.Left[inlined]"]),
];

fn line_marked(mark: &str) -> Option<u32> {
    let source = std::fs::read_to_string(fixture("dotnet/Shapes.cs")).unwrap();
    source
        .lines()
        .zip(1..)
        .find(|(line, _)| line.ends_with(&format!("// @{mark}")))
        .map(|(_, number)| number)
}

fn between(row: &Row) -> String {
    let own = row.frames.0.iter().filter(|frame| !frame.name.starts_with("System.")).cloned();
    let first = format!("App.Shapes.{}", row.thread);
    let chain = chain(&Frames(own.collect()), &first);
    let inner = chain.strip_prefix(&first).and_then(|rest| rest.strip_suffix(SPIN));
    inner.unwrap_or(&chain).trim_matches([' ', '>']).to_owned()
}

#[test]
fn every_shape_of_call_has_its_true_chain() {
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    for (backend, environment) in backends().iter().zip([&[OPTIMISED][..], &[OPTIMISED, NO_RECORD]])
    {
        let (report, _) = dotnet.record(backend, environment, &[&dotnet.host(), "Shapes.dll"]);
        for (thread, expected) in SHAPES {
            let rows =
                report.stacks.iter().filter(|row| row.thread == thread && ends_in(row, SPIN));
            let found: std::collections::BTreeSet<String> = rows.map(between).collect();
            assert_eq!(Vec::from_iter(&found), expected, "{thread} on {backend}");
        }
        assert!(report.exact().all(|row| !row.frames.has_gap()));

        let native = dotnet.workspace.report(&["--thread", "Callback"]);
        let sorting = native.stacks.iter().find(|row| ends_in(row, SPIN)).unwrap();
        let mut kinds: Vec<_> = sorting.frames.0.iter().map(|frame| &frame.kind).collect();
        kinds.dedup();
        assert_eq!(kinds, ["dotnet", "native", "dotnet"]);
    }
}

/// Code of the first tier, code that replaced it in a running loop, and precompiled code.
#[test]
fn lines_come_from_the_pdb_in_every_tier() {
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    for tiering in [OPTIMISED, TIERED] {
        let (report, _) = dotnet.record(backends()[0], &[tiering], &[&dotnet.host(), "Shapes.dll"]);
        let rows = || report.stacks.iter().filter(|row| ends_in(row, SPIN));
        let mut lefts = rows()
            .filter(|row| row.frames.has_run(&["App.Shapes.Twins", "App.Shapes.Left"]))
            .peekable();
        assert!(lefts.peek().is_some());
        for Row { frames, .. } in lefts {
            let (twins, spin) =
                (frames.find("App.Shapes.Twins").unwrap(), frames.find(SPIN).unwrap());
            assert_eq!(
                (twins.line, frames.find("App.Shapes.Left").unwrap().line),
                (line_marked("twins"), line_marked("left"))
            );
            assert_eq!(
                (&twins.file, &spin.file),
                (&Some(fixture("dotnet/Shapes.cs")), &Some(fixture("dotnet/Library.cs")))
            );
            assert_eq!(
                frames.find("App.Shapes.Repeat (lambda)").map(|frame| frame.line),
                Some(line_marked("repeat"))
            );
        }
        assert!(rows().all(|row| !row.frames.has_run(&[SPIN, SPIN])));
        assert!(dotnet.workspace.text(&["--format", "lines"]).contains("// @left"));
        let converts = [
            "App.Shapes.Framework",
            "System.Collections.Generic.List<T>.ConvertAll",
            "App.Shapes.Framework (lambda)",
            SPIN,
        ];
        assert!(rows().any(|row| row.frames.has_run(&converts)));
    }
}

#[test]
fn a_freed_method_does_not_lend_its_name_to_the_next() {
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    let (report, _) =
        dotnet.record(backends()[0], &[OPTIMISED], &[&dotnet.host(), "Shapes.dll", "churn"]);
    let mut threads = std::collections::BTreeSet::new();
    for row in &report.stacks {
        if let Some(made) = row.frames.names().into_iter().find(|name| name.contains("made")) {
            assert_eq!(made.trim_start_matches("Built.Type."), row.thread);
            threads.insert(&row.thread);
        }
    }
    assert!(threads.len() >= 20, "{threads:?}");
}

#[test]
fn a_snapshot_and_a_core_show_sleeping_and_running_threads() {
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    let (workspace, target) = (
        &dotnet.workspace,
        dotnet.start(&[OPTIMISED], &["Shapes.dll", "wait"]).when_ready().asleep(),
    );
    let core = target.dump(workspace);
    let version = dotnet.framework();
    for source in [["--pid", &target.pid], ["--core", &core]] {
        let snapshot = workspace.snapshot(&source);
        let runtime = snapshot.runtime.as_ref().unwrap();
        assert!(runtime.name == "dotnet" && version.ends_with(&runtime.version), "{runtime:?}");
        let main = &snapshot.threads[0];
        let sleeping = chain(&main.frames, "App.Shapes.Main");
        assert!(
            sleeping.contains("App.Shapes.Nap[inlined] > System.Threading.Thread.Sleep"),
            "{sleeping}"
        );
        assert_eq!(main.frames.find("App.Shapes.Nap").unwrap().line, line_marked("nap"));
        assert_eq!((&*main.state, main.holds_gvl), ("blocked", None));
        assert!(
            snapshot.threads.iter().any(|thread| thread.frames.has("App.Shapes.Wait (lambda)"))
        );
        assert!(snapshot.threads.iter().all(|thread| thread.quality == "exact"), "{snapshot:#?}");
    }
    crate::damage::assert_survives_damage(&core, 100);
}
