//! Completions and man pages.

use crate::support::*;

#[test]
fn bash_completes_commands_flags_and_values() {
    let workspace = Workspace::new();
    let script = succeed(&mut workspace.stackbraid(&["completions", "bash"])).stdout;
    workspace.write("completions", script);
    let ask = r#". ./completions; COMP_WORDS=(stackbraid "$@"); COMP_CWORD=$#
        _stackbraid stackbraid "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        (&["sna"][..], "snapshot\n"),
        (&["record", "--dur"], "--duration\n"),
        (&["record", "--backend", "p"], "ptrace\n"),
    ] {
        let output = succeed(workspace.command("bash").args(["-c", ask, "bash"]).args(typed));
        assert_eq!(stdout(&output), offered);
    }
    for (shell, mark) in [("zsh", "#compdef stackbraid"), ("fish", "complete -c stackbraid")] {
        assert!(stdout(&workspace.run(&["completions", shell])).contains(mark));
    }
}

#[test]
fn each_command_has_a_man_page() {
    let workspace = Workspace::new();
    succeed(&mut workspace.stackbraid(&["manual", "man/man1"]));
    for (page, word) in [
        ("stackbraid", r"stackbraid\-record(1)"),
        ("stackbraid-record", r"\-\-duration"),
        ("stackbraid-gc", r"\-\-listen"),
    ] {
        let text = std::fs::read_to_string(workspace.path(&format!("man/man1/{page}.1"))).unwrap();
        assert!(text.contains(&format!(".TH {page} 1")) && text.contains(word), "{text}");
    }
    assert_refused(&workspace.run(&["manual", "/dev/null/man"]), &["can't write", "/dev/null/man"]);
}
