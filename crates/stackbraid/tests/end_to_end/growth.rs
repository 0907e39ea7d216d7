//! `record --memory`, against a program that grows by known amounts.

use crate::support::*;

#[test]
fn memory_goes_to_the_methods_that_make_the_process_grow() {
    if !has_ebpf() {
        return;
    }
    for ruby in [Ruby::system()].into_iter().chain(Ruby::conda("3.4.8")) {
        let workspace = Workspace::new();
        ruby.compile(&workspace, &fixture("growth.c"), &[]);
        let (report, output) = workspace.record(&["--memory"], &ruby.fixture("growth.rb", &[]));
        for (method, expected) in [
            ("keep_strings", 120.0),
            ("keep_objects", stdout(&output).trim().parse().unwrap()),
            ("leak_in_c", 40.0),
            ("keep_huge_pages", 64.0),
            ("borrow_a_buffer", 16.0),
            ("churn_objects", 0.0),
            ("rewrite", 0.0),
        ] {
            let name = format!("Object#{method}");
            let bytes =
                report.sum(|row| row.memory_bytes.unwrap() as f64, |row| row.frames.has(&name));
            let tolerance = f64::max(0.15 * expected, 2.0);
            assert_near(bytes / 1048576.0, expected, tolerance, &format!("{method} on {ruby:?}"));
        }
        let summary = workspace.text(&["--weight", "memory"]);
        assert!(summary.contains("MiB") && summary.contains("stackbraid heap"), "{summary}");
    }
}

#[test]
fn memory_needs_ebpf_and_a_recording_that_has_it() {
    let workspace = Workspace::new();
    let output = workspace.run(&["record", "--memory", "--backend", "ptrace", "--", "true"]);
    assert_refused(&output, &["--memory needs the eBPF backend", "stackbraid heap"]);
    workspace.record(&[], &["true".to_owned()]);
    assert_refused(&workspace.run(&["report", "out.braid", "--weight", "memory"]), &["--memory"]);
}
