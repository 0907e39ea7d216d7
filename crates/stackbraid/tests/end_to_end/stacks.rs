//! Stacks that other profilers get wrong and show as right.

use crate::support::*;

fn record(ruby: &Ruby, backend: &str, rate: &str, case: &str) -> (Workspace, Report) {
    let workspace = Workspace::new();
    ruby.compile_native(&workspace);
    let command = [
        vec!["env".into(), "RUBY_THREAD_VM_STACK_SIZE=4000000".into()],
        ruby.fixture("shapes.rb", &[case]),
    ]
    .concat();
    let (report, _) = workspace.record(&["--backend", backend, "--rate", rate], &command);
    (workspace, report)
}

#[test]
fn no_sample_has_an_edge_that_the_program_lacks() {
    let edges = [
        ("alternate", "left"),
        ("alternate", "right"),
        ("left", "under_left"),
        ("right", "under_right"),
    ];
    let ours = |name: &str| edges.iter().any(|&(caller, callee)| name == caller || name == callee);
    for ruby in Ruby::all()
        .iter()
        .flat_map(|ruby| [vec![ruby.clone()], ruby.with_jits(&["--yjit", "--zjit"])].concat())
    {
        for backend in backends() {
            let (_, report) = record(&ruby, backend, "5000", "alternate");
            for row in &report.stacks {
                let names: Vec<_> = row
                    .frames
                    .names()
                    .into_iter()
                    .filter_map(|name| name.strip_prefix("Object#"))
                    .filter(|name| ours(name))
                    .collect();
                assert!(
                    names.windows(2).all(|pair| edges.contains(&(pair[0], pair[1]))),
                    "{ruby:?} on {backend}: {names:?}"
                );
            }
            assert!(
                report.samples_in("Object#under_left") > 0
                    && report.samples_in("Object#under_right") > 0,
                "{ruby:?} on {backend}"
            );
        }
    }
}

#[test]
fn recursion_counts_once_in_a_total() {
    let (workspace, _) = record(&Ruby::system(), backends()[0], "500", "recursion");
    let summary = workspace.text(&["--weight", "cpu"]);
    let tables = ["Your code by total", "Top functions by total"];
    for (table, method) in
        tables.into_iter().flat_map(|one| [(one, "Object#ping"), (one, "Object#pong")])
    {
        let totals = summary.split(table).nth(1).unwrap().split("\n\n").next().unwrap();
        let line = totals
            .lines()
            .find(|line| line.contains(method))
            .unwrap_or_else(|| panic!("{summary}"));
        let share: f64 = line.split('%').next().unwrap().trim().parse().unwrap();
        assert!((80.0..=100.0).contains(&share), "{line}");
    }
}

#[test]
fn sampling_does_not_keep_step_with_a_clocked_loop() {
    for backend in backends() {
        statistical(|bounds| {
            let seconds = if *backend == "ebpf" { "3" } else { "8" };
            let (report, _) = Workspace::new()
                .record(&["--backend", backend], &Ruby::system().fixture("clocked.rb", &[seconds]));
            let [short, long] =
                ["Object#short", "Object#long"].map(|name| report.cpu(|row| row.frames.has(name)));
            assert_eq!(report.rate_hz, if *backend == "ebpf" { 249 } else { 99 });
            bounds.near(short / (short + long), 0.1, 0.04, backend);
        });
    }
}

#[test]
fn stubs_the_vdso_signal_handlers_and_vfork_are_named_and_reach_the_root() {
    for (ruby, backend) in [Some(Ruby::system()), Ruby::conda("3.4.8"), Ruby::built("musl")]
        .iter()
        .flatten()
        .flat_map(|ruby| backends().iter().map(move |backend| (ruby, backend)))
    {
        let (_, report) = record(ruby, backend, "2000", "odd_places");
        // musl jumps from there to the function that calls `main`.
        let root = if ruby.path.contains("-musl/") { "main" } else { "__libc_start_main" };
        let reaches_root = |method: &str, is_leaf: &dyn Fn(&Frame) -> bool| {
            let rows: Vec<_> = report
                .stacks
                .iter()
                .filter(|row| row.frames.0.iter().any(is_leaf) && row.frames.has(method))
                .collect();
            assert!(!rows.is_empty(), "{ruby:?} on {backend}: nothing under {method}");
            for row in rows {
                assert!(
                    row.quality == "exact" && row.frames.has(root),
                    "{ruby:?} on {backend}: {:?}",
                    row.frames.names()
                );
            }
        };
        reaches_root("Native.in_plt", &|frame| frame.name == "getppid@plt");
        reaches_root("Native.in_vdso", &|frame| {
            frame.module.as_deref() == Some("[vdso]") && frame.name.contains("clock_gettime")
        });
        reaches_root("Object#on_same_stack", &|frame| frame.name == "busy_handler");
        reaches_root("Object#on_signal_stack", &|frame| frame.name == "busy_handler");
        reaches_root("Native.in_vfork", &|frame| frame.name == "vfork");
        assert_eq!(
                report
                    .count(|row| row.frames.has("busy_handler")
                        && !row.frames.has("Native.in_handler")),
                0
            );
    }
}

#[test]
fn a_deep_recursion_is_whole_or_says_that_it_is_cut() {
    for backend in backends() {
        let (_, report) = record(&Ruby::system(), backend, "200", "deep");
        let at_leaf =
            |leaf: &'static str| report.stacks.iter().filter(move |row| row.frames.has(leaf));
        let depth = |row: &Row, name: &str| {
            row.frames.names().iter().filter(|&&found| found == name).count()
        };
        assert!(at_leaf("Object#below_2000").any(|row| row.quality == "exact"), "{backend}");
        for (leaf, method, frames) in [
            ("Object#below_2000", "Object#descend", 2000),
            ("Object#below_10000", "Object#descend", 10_000),
            ("Object#below_c", "Object#descend_through_c", 1000),
        ] {
            assert!(at_leaf(leaf).count() > 0, "{backend}: {leaf}");
            for row in at_leaf(leaf) {
                assert!(
                    depth(row, method) == frames
                        || row.quality == "partial" && row.frames.has_gap(),
                    "{backend}: {leaf}"
                );
            }
        }
    }
}

#[test]
fn a_truncated_machine_stack_keeps_its_ruby_frames_and_the_order_of_the_rest() {
    for backend in backends() {
        let (_, report) = record(&Ruby::system(), backend, "200", "truncated");
        let at_leaf = |row: &&Row| row.frames.has("Object#count_to");
        assert!(report.stacks.iter().any(|row| at_leaf(&row)), "{backend}");
        for row in report.stacks.iter().filter(at_leaf) {
            let names = row.frames.names();
            assert_eq!(row.quality, "partial", "{backend}");
            assert_eq!(
                names.iter().filter(|&&name| name == "Object#sink").count(),
                505,
                "{backend}"
            );
            let last_gap = row.frames.0.iter().rposition(|frame| frame.kind == "gap").unwrap();
            let calls = names[last_gap..]
                .iter()
                .filter(|name| ["Array#each", "rb_ary_each"].contains(name));
            let braided: Vec<_> =
                calls.skip_while(|&&name| name != "rb_ary_each").skip(1).collect();
            assert!(braided.len() > 100, "{backend}: {names:?}");
            assert!(
                braided.chunks(2).all(|pair| pair == [&"Array#each", &"rb_ary_each"]),
                "{backend}"
            );
        }
    }
}

#[test]
fn a_library_without_unwind_information_leaves_a_gap_and_whole_ruby_frames() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    ruby.compile(
        &workspace,
        &example("reference/foo.c"),
        &["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"],
    );
    for backend in backends() {
        let command = ruby.with("--disable-gems").running(&example("reference/reference.rb"), &[]);
        let (report, _) =
            workspace.record(&["--backend", backend, "--duration", "400ms"], &command);
        assert!(report.samples_in("Object#do_something") > 10);
        for row in report.stacks.iter().filter(|row| row.frames.has("Object#do_something")) {
            let ruby: Vec<_> = row
                .frames
                .0
                .iter()
                .filter(|frame| ["ruby", "cfunc"].contains(&&*frame.kind))
                .collect();
            assert!(ruby.len() == 8 && row.quality == "partial", "{:?}", row.frames.names());
            assert!(
                row.frames.has_run(&["Kernel#foo", "[no unwind information]", "rb_foo"]),
                "{:?}",
                row.frames.names()
            );
        }
    }
}

#[test]
fn assembly_without_unwind_information_is_crossed() {
    for backend in backends() {
        let (_, report) = record(&Ruby::system(), backend, "1000", "bignum");
        let in_gmp = |row: &Row| {
            row.frames
                .0
                .last()
                .unwrap()
                .module
                .as_ref()
                .is_some_and(|module| module.contains("libgmp"))
                // The loader runs the library's constructors and destructors.
                && !row.frames.names()[0].starts_with("ld-") && !row.frames.has("exit")
        };
        let (all, rooted) = (
            report.count(in_gmp),
            report.count(|row| {
                in_gmp(row)
                    && row.frames.has("__libc_start_main")
                    && row.frames.has("Object#bignum")
            }),
        );
        let exact = report.count(|row| in_gmp(row) && row.quality == "exact");
        assert!(
            all > 50 && rooted == all && exact * 10 > all * 9,
            "{backend}: {rooted} rooted and {exact} exact of {all}"
        );
    }
}
