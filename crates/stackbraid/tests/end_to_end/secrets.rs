//! No output holds a command's arguments or any source text, unless a flag asks for them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;

use crate::support::*;

/// Every secret of these tests ends in this.
const SECRET: &str = "-hush";
const ARGUMENTS: &str =
    "--disable-gems -I include-hush secrets.rb --password option-hush plain-hush";
const TITLES: [&str; 7] = [
    "/usr/bin/rake",
    "ruby secrets.rb",
    "sh",
    "sync postgres://db/shop",
    "timeout",
    "unicorn worker[0]",
    "yes",
];
const FORMATS: [&str; 9] = [
    "html",
    "summary",
    "json",
    "collapsed",
    "flamegraph",
    "firefox",
    "speedscope",
    "pprof",
    "callgrind",
];

#[track_caller]
fn assert_no_secret(text: &str, what: &str) {
    let found = text.split(|c: char| !c.is_ascii_graphic()).find(|word| word.contains(SECRET));
    assert_eq!(found, None, "in {what}");
}

fn record_fixture(options: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("secrets.rb", fs::read(fixture("secrets.rb")).unwrap());
    let mut record = workspace.stackbraid(&["record", "--output", "out.braid"]);
    record.env("PATH", "/usr/bin:/bin").args(options).args(["--", "ruby"]);
    let output = succeed(record.args(ARGUMENTS.split(' ')));
    if !options.contains(&"--values") {
        assert_no_secret(&stderr(&output), "the brief summary");
    }
    workspace
}

fn titles(workspace: &Workspace, options: &[&str]) -> Vec<String> {
    let titles = workspace.report(options).stacks.into_iter().map(|row| row.process);
    titles.collect::<BTreeSet<_>>().into_iter().collect()
}

fn assert_no_report_has_a_secret(workspace: &Workspace) {
    for format in FORMATS {
        workspace.text(&["--format", format, "--output", "report"]);
        let text = stdout(&succeed(workspace.command("zcat").args(["--force", "report"])));
        assert!(text.contains("Object#work"), "{format}");
        assert_no_secret(&text, format);
    }
}

/// The bytes of all records, unpacked as `docs/recording-format.md` says.
fn records(workspace: &Workspace) -> String {
    let (file, mut stream) = (fs::read(workspace.path("out.braid")).unwrap(), Vec::new());
    let mut blocks = &file[12..];
    while let Some((length, rest)) = blocks.split_first_chunk() {
        let length = u32::from_le_bytes(*length) as usize;
        stream.extend(&rest[..length]);
        blocks = &rest[length + 4..];
    }
    // An empty last block ends the zstd frame.
    stream.extend([1, 0, 0]);
    String::from_utf8_lossy(&zstd::decode_all(&stream[..]).unwrap()).into_owned()
}

#[test]
fn no_recording_or_report_holds_arguments_or_source_text() {
    let flight = ["--keep-last", "1m"];
    for options in backends().iter().map(|backend| ["--backend", backend]).chain([flight]) {
        let workspace = record_fixture(&options);
        assert_eq!(titles(&workspace, &[]), TITLES, "{options:?}");
        assert!(records(&workspace).contains("unicorn worker[0]"));
        assert_no_secret(&records(&workspace), "the recording");
        assert_no_report_has_a_secret(&workspace);

        let page = || fs::read_to_string(workspace.path("out.html")).unwrap();
        let command = "stackbraid report out.braid --source --output out.html";
        assert_no_secret(&page(), "the page that `record` wrote");
        assert!(page().contains(command));
        succeed(workspace.command(STACKBRAID).args(command.split(' ').skip(1)));
        assert!(page().contains("key = 'source-hush'") && !page().contains(command));
    }
}

#[test]
fn values_and_source_ask_for_the_rest() {
    let workspace = record_fixture(&["--values", "--source"]);
    let titles = titles(&workspace, &[]);
    assert!(titles.contains(&format!("ruby {ARGUMENTS}")), "{titles:?}");
    assert!(fs::read_to_string(workspace.path("out.html")).unwrap().contains("source-hush"));
    assert!(workspace.text(&["--format", "lines"]).contains("source-hush"));
    assert!(!records(&workspace).contains("source-hush"));
}

/// Release 0.1.0 made the file, from the same fixture and arguments.
#[test]
fn reports_of_a_recording_with_whole_command_lines_follow_the_same_rule() {
    let workspace = Workspace::new();
    let recording = fs::read(fixture("../recordings/version-2-arguments.braid")).unwrap();
    workspace.write("out.braid", recording);
    assert_eq!(titles(&workspace, &[]), TITLES);
    assert_no_report_has_a_secret(&workspace);
    assert!(titles(&workspace, &["--values"]).contains(&format!("ruby {ARGUMENTS}")));

    workspace.write("secrets.rb", "another-hush\n".repeat(30));
    assert_no_secret(&workspace.text(&["--format", "lines"]), "the lines");
}

#[test]
fn no_look_at_a_process_or_its_core_holds_arguments() {
    let long_title = format!("web {}", "x".repeat(200));
    let retitle = |title: &str| format!("$0 = '{title}'");
    for (code, title) in [
        (String::new(), "ruby my app.rb"),
        (retitle("web redis://:password-hush@cache/1"), "web redis://cache/1"),
        (retitle(&long_title), &long_title),
    ] {
        let workspace = Workspace::new();
        workspace.write("my app.rb", format!("{code}; puts 'ready'; $stdout.flush; sleep"));
        let arguments = ["-I", "two include-hush", "my app.rb", "plain-hush"];
        let mut ruby = workspace.command(Ruby::system().path);
        ruby.arg0("ruby").args(arguments).env("A", "environment-hush");
        let target = Running::spawn(&mut ruby).when_ready().asleep();
        let (pid, core) = (target.pid.as_str(), target.dump(&workspace));
        for which in [["--pid", pid], ["--core", &core]] {
            assert_eq!(workspace.snapshot(&which).process, title, "{which:?}");
            let whole = workspace.snapshot(&[which[0], which[1], "--values"]).process;
            let own = code.split('\'').nth(1).map(str::to_owned);
            assert_eq!(whole, own.unwrap_or(format!("ruby {}", arguments.join(" "))));
        }
        for command in [
            &["snapshot", "--pid", pid][..],
            &["snapshot", "--core", &core],
            &["doctor", "--pid", pid],
            &["top", "--pid", pid, "--duration", "300ms"],
            &["gc", "--pid", pid, "--format", "prometheus"],
        ] {
            let output = succeed(&mut workspace.stackbraid(command));
            assert_no_secret(&(stdout(&output) + &stderr(&output)), command[0]);
        }
    }
}

#[test]
fn bundlers_title_loses_the_arguments_that_it_repeats() {
    let workspace = Workspace::new();
    workspace.write("Gemfile", "");
    let job = workspace.write("job", "#!/usr/bin/env ruby\nputs 'ready'; $stdout.flush; sleep");
    succeed(workspace.command("chmod").args(["+x", "job"]));
    let mut bundle = workspace.command("bundle");
    bundle.env("PATH", "/usr/bin:/bin").args(["exec", &job, "plain-hush"]);
    let target = Running::spawn(&mut bundle).when_ready();
    assert_eq!(workspace.snapshot(&["--pid", &target.pid]).process, job);
}
