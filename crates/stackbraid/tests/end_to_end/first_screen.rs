//! The first screen of the summary and of the page names what is slow, with no flag.

use crate::page::assert_overview_has;
use crate::support::*;

/// Debian's, which is stripped, and 3.4 with YJIT.
fn rubies() -> impl Iterator<Item = Ruby> {
    [Ruby::system()].into_iter().chain(Ruby::conda("3.4.8").map(|ruby| ruby.with("--yjit")))
}

/// Records a program. Each of `on_page` is a card's title, and words in that card.
fn assert_named(command: &[String], in_summary: &[&str], on_page: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::new();
    workspace.record(&[], command);
    let summary = workspace.text(&[]);
    let first_screen = summary.lines().take(24).collect::<Vec<_>>().join("\n");
    for words in in_summary {
        assert!(first_screen.contains(words), "{words} in\n{summary}");
    }
    assert_overview_has(&workspace, on_page);
    workspace
}

#[test]
fn a_slow_script_shows_its_method() {
    for ruby in rubies() {
        let command = ruby.running(&fixture("slow.rb"), &["script"]);
        assert_named(&command, &["Invoice.duplicates"], &[("Your", "Invoice.duplicates")]);
    }
}

#[test]
fn a_slow_server_shows_its_endpoint_and_where_it_stalls() {
    for ruby in rubies() {
        assert_named(
            &ruby.running(&fixture("slow.rb"), &["server"]),
            &["Shop GET", "slow.rb:15 in Shop#wait_for_stock"],
            &[("Endpoint", "Shop GET"), ("Your", "Shop#wait_for_stock")],
        );
    }
}

#[test]
fn a_slow_test_suite_shows_its_examples_and_nothing_of_the_interpreter() {
    for ruby in rubies() {
        let workspace = assert_named(
            &ruby.running(&fixture("suite.rb"), &[]),
            &[
                "Mailbox.wait_for_mail  (suite.rb:9)",
                "<main> (suite.rb:14)",
                "<main> (suite.rb:17)",
            ],
            &[("Your", "Mailbox.wait_for_mail"), ("Your", "suite.rb:17")],
        );
        let stacks = workspace.text(&["--format", "collapsed", "--focus", "suite.rb"]);
        assert!(stacks.contains("<top (required)> (minitest"), "{stacks}");
        assert!(!stacks.contains("+0x") && !stacks.contains("libruby"), "{stacks}");
    }
}
