//! The HTML report, driven in a browser. The steps are in `crates/report/page/tests`.

mod server;

use crate::formats::readers::{node, read_each};
use crate::formats::shop::shop;
use crate::support::*;

/// Writes each page that `drive.js` opens, and runs its checks.
fn drive(browser: &str) {
    let (shop, server) = (shop(), server::server());
    shop.text(&["--source", "--output", "shop.html"]);
    shop.text(&["--output", "plain.html"]);
    server.text(&["--source", "--output", &shop.path("server.html")]);
    let stacks =
        |price| format!("main;A#parse 2000\nmain;A#render 2000\nmain;A#price;A#tax {price}\n");
    let [before, after] = [1000, 4000].map(|price| shop.write(&price.to_string(), stacks(price)));
    succeed(&mut shop.stackbraid(&["diff", &before, &after, "--output", "diff.html"]));
    if let Some(mut node) = node("drive.js") {
        succeed(node.arg(browser).arg(shop.path("")));
    }
}

#[test]
fn the_page_works_offline_with_no_error_in_chromium() {
    drive("chromium");
}

#[test]
fn the_page_works_offline_with_no_error_in_firefox() {
    if std::path::Path::new("/usr/bin/firefox-esr").exists() {
        drive("firefox");
    } else {
        skip("firefox-esr is missing; scripts/test installs it");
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
