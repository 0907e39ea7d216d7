//! The collector. What is expected is what the program gets from `System.GC`.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::*;

const WORKSTATION: (&str, &str) = ("DOTNET_gcServer", "0");
const SERVER: (&str, &str) = ("DOTNET_gcServer", "1");
const STANDALONE: (&str, &str) = ("DOTNET_GCName", "libclrgc.so");

fn with_garbage() -> Option<Dotnet> {
    let dotnet = Dotnet::installed(10)?;
    dotnet.compile("Garbage", &[&fixture("dotnet/Garbage.cs")]);
    Some(dotnet)
}

fn ask(target: &mut Running, request: &str) -> BTreeMap<String, u64> {
    serde_json::from_str(&target.ask(request)).unwrap()
}

fn json(workspace: &Workspace, arguments: &[&str]) -> Value {
    let output = succeed(workspace.stackbraid(arguments).args(["--format", "json"]));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_figures_are_the_runtimes_own_with_each_collector() {
    let Some(dotnet) = with_garbage() else { return };
    let workspace = &dotnet.workspace;
    for collector in [WORKSTATION, SERVER, STANDALONE] {
        let mut target = dotnet.start(&[collector], &["Garbage.dll"]).when_ready();
        ask(&mut target, "work");
        let mut own = ask(&mut target, "figures");
        let found = json(workspace, &["gc", "--pid", &target.pid]);
        assert_eq!(
            found["stat_heap"]["2"]["size_after_bytes"],
            own.remove("size_after_bytes").unwrap()
        );
        for (key, &value) in &own {
            // Writing the answer allocates a little.
            let slack = if matches!(&**key, "total_allocated_bytes" | "total_memory_bytes") {
                32768.
            } else {
                0.
            };
            let what = format!("{key} with {collector:?}");
            assert_near(found["stat"][key].as_f64().expect(&what), value as f64, slack, &what);
        }
        let print =
            |format| stdout(&workspace.run(&["gc", "--pid", &target.pid, "--format", format]));
        let count = own["gen2_count"];
        assert!(print("text").contains(&format!(" {count}   GC.CollectionCount(2)")));
        let metric =
            format!("dotnet_gc_gen2_collections_total{{pid=\"{}\"}} {count}\n", target.pid);
        assert!(print("prometheus").contains(&metric) && !print("prometheus").contains("ruby_"));
    }
}

#[test]
fn a_recording_has_each_collection_and_marks_the_samples_in_them() {
    let Some(dotnet) = with_garbage() else { return };
    let workspace = &dotnet.workspace;
    for (backend, collector) in backends().iter().cycle().zip([WORKSTATION, WORKSTATION, SERVER]) {
        statistical(|bounds| {
            let mut target = dotnet.start(&[collector], &["Garbage.dll"]).when_ready();
            let before = ask(&mut target, "work");
            let mut recorder = workspace.start_recording(backend, &target, &["--rate", "1000"]);
            let after = ask(&mut target, "work");
            recorder.send(Signal::SIGINT);
            recorder.wait();
            let (gain, what) =
                (|key: &str| after[key] - before[key], format!("{backend}, {collector:?}"));

            let whole = json(workspace, &["report", "out.braid"]);
            let entries = whole["collections"].as_array().unwrap();
            let sum = |key| entries.iter().filter_map(|one| one[key].as_f64()).sum::<f64>();
            assert_eq!(sum("collections"), gain("count") as f64, "{what}: {entries:#?}");
            // A thread has no watchpoints in its first moments, and the server's come and go.
            if entries.iter().all(|one| one["pauses"].is_u64()) {
                for generation in 0..3 {
                    let takes_in = |one: &&Value| one["generation"].as_u64() >= Some(generation);
                    let count = gain(&format!("gen{generation}_count"));
                    assert_eq!(
                        entries.iter().filter(takes_in).count() as u64,
                        count,
                        "{what}: {entries:#?}"
                    );
                }
                assert_near(sum("pause_s"), gain("total_pause_ns") as f64 / 1e9, 1e-5, &what);
            } else {
                bounds.require(false, &format!("{what}: some collections have no pauses"));
            }

            let report = workspace.report(&[]);
            let is_collecting = |row: &Row| row.gc.as_deref() == Some("collecting");
            assert_eq!(
                report.count(|row| is_collecting(row) && row.frames.has("Garbage.Compute")),
                0
            );
            if collector == WORKSTATION {
                let in_main =
                    report.wall(|row| is_collecting(row) && row.frames.has("Garbage.Main"));
                bounds.near(
                    in_main / (gain("total_pause_ns") as f64 / 1e9),
                    1.,
                    0.3,
                    &format!("{what}: share of the pauses"),
                );
            } else {
                let is_servers = |row: &Row| row.thread == ".NET Server GC";
                let marked = report.cpu(|row| is_servers(row) && is_collecting(row));
                bounds.near(marked / report.cpu(is_servers), 1., 0.2, &what);
            }
        });
    }
}
