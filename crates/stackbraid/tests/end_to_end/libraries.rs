//! Libraries that come and go at one address.

use crate::support::*;

#[test]
fn a_frame_is_named_only_from_the_library_that_ran() {
    let workspace = Workspace::new();
    let cc = |arguments: &[&str]| succeed(workspace.command("cc").arg("-O2").args(arguments));
    cc(&[&fixture("plugins.c"), "-o", "host"]);
    for (name, size, id) in [
        ("a", 1, "none"),
        ("b", 1, "none"),
        ("c", 9000, "sha1"),
        ("d", 1, "sha1"),
        ("e", 1, "sha1"),
    ] {
        let options = format!(
            "-shared -fPIC -DNAME=in_{name} -DSIZE={size} -Wl,--build-id={id} -o {name}.so"
        );
        cc(&options.split(' ').chain([&*fixture("plugin.c")]).collect::<Vec<_>>());
    }
    // Without eBPF, a command is stopped for each sample, and its child has a timer.
    let ways = backends().iter().map(|&backend| (backend, "exec ./host"));
    let flooded = has_ebpf().then_some(("ebpf", "exec ./host flood"));
    for (backend, command) in ways.chain([("ptrace", "./host; true")]).chain(flooded) {
        statistical(|bounds| {
            let command = ["sh", "-c", command].map(str::to_owned);
            let (report, _) = workspace.record(&["--backend", backend, "--rate", "500"], &command);
            let what = |name| format!("{name} on {backend}, by {command:?}");
            for row in &report.stacks {
                let names = row.frames.names();
                let last = |prefix| names.iter().find_map(|name| name.strip_prefix(prefix));
                if let Some((inner, outer)) = last("in_").zip(last("use_")) {
                    assert_eq!(inner, outer, "{}: {names:?}", what(outer));
                }
            }
            // The other two may have left their path before they can be opened.
            for name in ["a", "b", "c"] {
                let (outer, inner) = (format!("use_{name}"), format!("in_{name}"));
                let whole = report.count(|row| {
                    row.frames.has(&outer) && row.frames.has(&inner) && row.frames.has("work")
                });
                let fifth = report.samples_in("work") as f64 / 5.;
                bounds.require(
                    whole as f64 > fifth / 2.,
                    &format!("{}: {whole} of {fifth}", what(name)),
                );
            }
            let is_kept = |row: &Row| {
                ["use_a", "use_b", "use_c"].iter().any(|name| row.frames.has(name))
                    && row.frames.has("work")
            };
            let is_named =
                |row: &Row| row.frames.names().iter().any(|name| name.starts_with("in_"));
            assert_eq!(report.count(|row| is_kept(row) && !is_named(row)), 0, "{}", what("all"));
        });
    }
}
