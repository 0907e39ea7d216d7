//! Runtimes and assemblies that we can't read.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use super::*;
use crate::limits::{capped, peak_megabytes};
use crate::rights::WITHOUT_CAPABILITIES;

fn warnings(output: &std::process::Output) -> Vec<String> {
    stderr(output).lines().filter(|line| line.contains("warning")).map(str::to_owned).collect()
}

#[track_caller]
fn assert_native_only(workspace: &Workspace, pid: &str, words: &str) {
    let output =
        succeed(&mut workspace.stackbraid(&["snapshot", "--pid", pid, "--format", "json"]));
    let (report, recorded) = workspace.record(&["--pid", pid, "--duration", "0.3s"], &[]);
    for warnings in [warnings(&output), warnings(&recorded)] {
        assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
    }
    let kinds = || report.stacks.iter().flat_map(|row| &row.frames.0).map(|frame| &frame.kind);
    assert!(kinds().any(|kind| kind == "native") && kinds().all(|kind| kind != "dotnet"));
}

/// Overwrites the first place in the target's mappings of a file that holds `old`.
fn overwrite(pid: &str, file: &str, old: &[u8], new: &[u8]) {
    let memory =
        std::fs::File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).unwrap();
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let found = maps.lines().filter(|line| line.ends_with(file)).find_map(|line| {
        let mut bounds = line.split([' ', '-']).map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let start = bounds.next()?;
        let mut bytes = vec![0; (bounds.next()? - start) as usize];
        memory.read_at(&mut bytes, start).ok()?;
        Some(start + bytes.windows(old.len()).position(|window| window == old)? as u64)
    });
    memory.write_all_at(new, found.unwrap()).unwrap();
}

#[test]
fn another_major_version_gets_native_frames() {
    let Some(dotnet) = Dotnet::installed(8) else { return };
    let source = dotnet
        .workspace
        .write("Old.cs", r#"System.Console.WriteLine("ready"); System.Console.Read();"#);
    dotnet.compile("Old", &[&source]);
    let target = dotnet.start(&[], &["Old.dll"]).when_ready();
    assert_native_only(&dotnet.workspace, &target.pid, "runs .NET 8.0.");
}

#[test]
fn a_descriptor_that_is_not_understood_gets_native_frames() {
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    let target = dotnet.start(&[], &["Shapes.dll", "wait"]).when_ready();
    overwrite(&target.pid, "libcoreclr.so", br#""ExecutionManager":2"#, br#""ExecutionManager":7"#);
    assert_native_only(&dotnet.workspace, &target.pid, "ExecutionManager has version 7");
}

#[test]
fn damaged_metadata_is_a_gap_and_a_stale_pdb_gives_no_lines() {
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    let (workspace, target) =
        (&dotnet.workspace, dotnet.start(&[OPTIMISED], &["Shapes.dll", "wait"]).when_ready());
    dotnet.compile("Other", &["-t:library", &fixture("dotnet/Library.cs")]);
    std::fs::rename(workspace.path("Other.pdb"), workspace.path("Shapes.pdb")).unwrap();
    // The runtime's mapping is shared with the file, and follows it.
    let library = std::fs::read(workspace.path("Library.dll")).unwrap();
    let signature = library.windows(4).position(|window| window == b"BSJB").unwrap();
    let file = std::fs::File::options().write(true).open(workspace.path("Library.dll")).unwrap();
    file.write_all_at(&[0xff; 24], signature as u64 + 12).unwrap();

    let (report, output) = workspace.record(&["--pid", &target.pid, "--duration", "0.3s"], &[]);
    let row = report
        .stacks
        .iter()
        .find(|row| row.thread == "busy" && ends_in(row, "[unreadable method]"))
        .unwrap();
    assert_eq!(
        (row.frames.find("App.Shapes.Twins").unwrap().line, &*row.quality),
        (None, "partial")
    );
    let warnings = warnings(&output);
    assert!(
        ["Library.dll is damaged", "Shapes.pdb is not"]
            .iter()
            .all(|words| warnings.iter().any(|line| line.contains(words))),
        "{warnings:?}"
    );
}

#[test]
fn a_pdb_that_is_mostly_a_hole_is_not_read() {
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    let (workspace, target) =
        (&dotnet.workspace, dotnet.start(&[], &["Shapes.dll", "wait"]).when_ready().asleep());
    succeed(workspace.command("truncate").args(["-s", "120M", "Shapes.pdb"]));
    let output = capped(workspace, &["snapshot", "--pid", &target.pid]);
    assert!(peak_megabytes(workspace) < 100, "{} MB", peak_megabytes(workspace));
    assert!(stdout(&output).contains("App.Shapes.Main"));
    assert!(stderr(&output).contains("the PDB of Shapes.dll: file too large"), "{output:?}");
}

#[test]
fn each_process_has_its_pdb_opened_with_its_own_rights() {
    if !is_root("giving up capabilities") {
        return;
    }
    let Some(dotnet) = Dotnet::with_shapes() else { return };
    let script = format!(
        "chown nobody Shapes.pdb; chmod 600 Shapes.pdb
        {} --pdeathsig=KILL \"$0\" Shapes.dll wait & exec \"$0\" Shapes.dll wait",
        WITHOUT_CAPABILITIES.join(" ")
    );
    let mut shell = dotnet.command("sh");
    let target = Running::spawn(shell.args(["-ec", &script, &dotnet.host()]));
    let target = target.when_ready().when_ready();
    let (report, _) = dotnet.workspace.record(&["--pid", &target.pid, "--duration", "0.3s"], &[]);
    let has_lines = |row: &Row| {
        Some((row.pid == target.id(), row.frames.find("App.Shapes.Main")?.line.is_some()))
    };
    let seen: BTreeSet<_> = report.stacks.iter().filter_map(has_lines).collect();
    assert_eq!(seen, [(true, true), (false, false)].into());
}
