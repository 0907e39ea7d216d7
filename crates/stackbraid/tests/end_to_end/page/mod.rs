//! The HTML report, driven in a browser. The steps are in `crates/report/page/tests`.

use crate::formats::readers::{node, read_each};
use crate::formats::shop::shop;
use crate::support::*;

#[test]
fn the_page_works_offline_with_no_error() {
    let workspace = shop();
    workspace.text(&["--source", "--output", "shop.html"]);
    workspace.text(&["--output", "plain.html"]);
    if let Some(mut node) = node("drive.js") {
        succeed(node.args(["shop.html", "plain.html"].map(|name| workspace.path(name))));
    }
}

/// Checks that the overview of `out.braid` has cards with these titles and words.
pub fn assert_overview_has(workspace: &Workspace, expected: &[(&str, &str)]) {
    for reading in read_each(workspace, "html", &[vec!["out.braid"]]) {
        for (title, words) in expected {
            let has_them = |card: &String| card.starts_with(title) && card.contains(words);
            assert!(reading.notes.iter().any(has_them), "{words} in {:#?}", reading.notes);
        }
    }
}
