//! `stackbraid doctor`

use crate::support::*;

#[track_caller]
fn line<'a>(text: &'a str, subject: &str) -> &'a str {
    text.lines()
        .find(|line| line.get(4..).is_some_and(|rest| rest.starts_with(subject)))
        .unwrap_or_else(|| panic!("{text}"))
}

#[test]
fn without_privileges_it_says_that_ptrace_works_and_what_ebpf_needs() {
    let text = stdout(&succeed(&mut Workspace::new().unprivileged(&["doctor"])));
    assert!(
        line(&text, "ptrace backend").starts_with("ok")
            && line(&text, "eBPF backend").starts_with("!!"),
        "{text}"
    );
    assert!(
        line(&text, "capabilities").starts_with("!!") && text.contains("CAP_BPF and CAP_PERFMON"),
        "{text}"
    );
    for subject in ["kernel", "BTF", "perf_event_paranoid", "Yama", "seccomp"] {
        line(&text, subject);
    }
}

#[test]
fn it_names_the_runtime_its_jit_and_the_libraries_that_lack_something() {
    for ruby in Ruby::all()
        .iter()
        .flat_map(|ruby| [vec![ruby.clone()], ruby.with_jits(&["--yjit", "--zjit"])].concat())
    {
        let workspace = Workspace::new();
        ruby.compile(
            &workspace,
            &example("reference/foo.c"),
            &["-s", "-fno-asynchronous-unwind-tables", "-Wl,--no-ld-generated-unwind-info"],
        );
        let target =
            Running::ready(&workspace, &ruby.with("-r./foo").fixture("shapes.rb", &["forever"]));
        let text = stdout(&succeed(&mut workspace.stackbraid(&["doctor", "--pid", &target.pid])));
        let jit = ruby.flags.first().map_or("none".to_owned(), |flag| flag[2..].to_uppercase());
        assert!(
            line(&text, "runtime").ends_with(&ruby.version()) && line(&text, "JIT").ends_with(&jit),
            "{text}"
        );
        assert!(
            line(&text, "symbols").contains("foo.so")
                && line(&text, "unwind information").contains("foo.so"),
            "{text}"
        );
        assert!(
            !line(&text, "unwind information").contains("libruby")
                && line(&text, "eBPF").starts_with("ok") == has_ebpf(),
            "{text}"
        );
    }
}
