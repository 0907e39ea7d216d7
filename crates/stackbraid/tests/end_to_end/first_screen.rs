//! The summary's first screen names what is slow, with no flag.

use crate::support::*;

#[test]
fn a_slow_test_suite_shows_its_examples_and_nothing_of_the_interpreter() {
    let with_yjit = Ruby::conda("3.4.8").map(|ruby| ruby.with("--yjit"));
    for ruby in [Ruby::system()].into_iter().chain(with_yjit) {
        let workspace = Workspace::new();
        workspace.record(&[], &ruby.running(&fixture("suite.rb"), &[]));
        let summary = workspace.text(&[]);
        let first_screen = summary.lines().take(24).collect::<Vec<_>>().join("\n");
        for words in
            ["Mailbox.wait_for_mail  (suite.rb:9)", "<main> (suite.rb:14)", "<main> (suite.rb:17)"]
        {
            assert!(first_screen.contains(words), "{words} in\n{summary}");
        }
        let stacks = workspace.text(&["--format", "collapsed", "--focus", "suite.rb"]);
        assert!(stacks.contains("<top (required)> (minitest"), "{stacks}");
        assert!(!stacks.contains("+0x") && !stacks.contains("libruby"), "{stacks}");
    }
}
