//! Collapsed stacks as input.

use super::details::has_line;
use super::readers::{FORMATS, read_each};
use super::shop::shop;
use crate::support::*;

const RBSPY: &str = "\u{feff}\
<main> - my app.rb:9;block in work - my app.rb:3 30\r
\r
<main> - my app.rb:9;block in work - my app.rb:4;sleep [c function] - (unknown) 12\r
";

#[test]
fn collapsed_stacks_become_every_format() {
    let workspace = Workspace::new();
    workspace.write("rbspy.txt", RBSPY);
    for format in FORMATS.into_iter().filter(|&format| format != "collapsed") {
        for reading in read_each(&workspace, format, &[vec!["rbspy.txt", "rbspy.txt"]]) {
            let found = (reading.sum(), reading.of("block in work"));
            assert_eq!(found, (84.0, (60.0, 84.0)), "{format}");
        }
    }
    let text = |format| {
        stdout(&succeed(&mut workspace.stackbraid(&["report", "rbspy.txt", "-f", format])))
    };
    assert!(has_line(&text("summary"), "71.4% 30 block in work (my app.rb)"));
    assert!(has_line(&text("lines"), "28.6% 12 28.6% 12 4 (block in work)"));
    assert!(text("flamegraph").contains("block in work (42 samples"));
}

#[test]
fn stackprofs_own_output_is_read() {
    let workspace = Workspace::new();
    let code = "require 'stackprof'
        def work = 3_000_000.times { _1 * 2 }
        profile = StackProf.run(mode: :cpu, raw: true) { work }
        StackProf::Report.new(profile).print_stackcollapse
        warn profile[:samples]";
    let output = succeed(workspace.command(Ruby::system().path).args(["-e", code]));
    workspace.write("out.braid", &output.stdout);
    let report = workspace.report(&[]);
    assert_eq!(report.count(|_| true).to_string(), stderr(&output).trim());
    assert_eq!(
        report.stacks.iter().find_map(|row| row.frames.find("Object#work")).unwrap().kind,
        "ruby"
    );
}

#[test]
fn what_collapsed_stacks_can_not_do_is_refused() {
    let workspace = shop();
    workspace.write("good.txt", "a;b 1\n");
    workspace.write("bad.txt", "a;b 1\n\na;b\n");
    for (arguments, words) in [
        (&["bad.txt"][..], &["bad.txt", "line 3"][..]),
        (&["good.txt", "--from", "1s"], &["have no times"]),
        (&["good.txt", "out.braid"], &["can't be added up"]),
        (&["out.braid", "good.txt"], &["can't be added up"]),
    ] {
        assert_refused(&workspace.run(&[&["report"], arguments].concat()), words);
    }
}
