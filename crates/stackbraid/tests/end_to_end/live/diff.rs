//! `stackbraid diff`

use std::fs;

use crate::support::*;

fn diff(workspace: &Workspace, arguments: &[&str]) -> String {
    stdout(&succeed(workspace.stackbraid(&["diff"]).args(arguments)))
}

/// The cells of the table's first row.
fn head(text: &str) -> Vec<&str> {
    text.lines()
        .skip_while(|line| !line.ends_with("function"))
        .nth(1)
        .unwrap_or_default()
        .split_whitespace()
        .collect()
}

/// Records the shop from a directory of its own, with its lines moved down.
fn deploy(workspace: &Workspace, name: &str, options: &[&str], seconds: &str, factor: &str) {
    fs::create_dir(workspace.path(name)).unwrap();
    fs::copy(fixture("support.rb"), workspace.path(&format!("{name}/support.rb"))).unwrap();
    let source = "\n".repeat(name.len()) + &fs::read_to_string(fixture("shop.rb")).unwrap();
    let script = workspace.write(&format!("{name}/shop.rb"), source);
    workspace.record(options, &Ruby::system().running(&script, &[seconds, factor]));
    fs::rename(workspace.path("out.braid"), workspace.path(&format!("{name}.braid"))).unwrap();
}

#[test]
fn one_program_shows_no_change_and_a_method_that_is_a_fifth_slower_heads_the_list() {
    statistical(|bounds| {
        let workspace = Workspace::new();
        deploy(&workspace, "first", &["--rate", "2000"], "6", "1");
        deploy(&workspace, "same", &["--clock", "cpu"], "6", "1");
        deploy(&workspace, "slower", &["--rate", "1500"], "6", "1.2");
        let same = diff(&workspace, &["first.braid", "same.braid"]);
        bounds.require(same.contains("No significant change"), &same);

        let slower = diff(&workspace, &["first.braid", "slower.braid"]);
        let is_found =
            slower.contains("1 significant change") && head(&slower).contains(&"Shop#price");
        bounds.require(is_found, &slower);
        if !is_found {
            return;
        }
        // Both runs are as long, so its part of each has gone from 1 in 3 to 1.2 in 3.2.
        bounds.near(head(&slower)[0].trim_end_matches('%').parse().unwrap(), 12.5, 6.0, &slower);

        workspace.write(
            "first.txt",
            succeed(&mut workspace.stackbraid(&[
                "report",
                "first.braid",
                "-f",
                "collapsed",
                "--weight",
                "cpu",
            ]))
            .stdout,
        );
        let mixed = diff(&workspace, &["first.txt", "slower.braid", "--weight", "cpu"]);
        bounds
            .require(!mixed.contains("No significant") && head(&mixed)[4] == "Shop#price", &mixed);
        assert_refused(
            &workspace.run(&["diff", "first.braid", "same.braid", "--weight", "wall"]),
            &["same.braid", "--clock cpu"],
        );
    });
}

const BEFORE: &str = "main - /r1/a.rb:1;</script>& - /r1/a.rb:5 1000\nmain - /r1/a.rb:2;same - /r1/a.rb:9 8000\n\
    main - /r1/a.rb:3;old - /r1/a.rb:20 1000\n";
/// Twice as long, from another deploy, and saved on Windows.
const AFTER: &str = "\u{feff}main - /r2/a.rb:7;</script>& - /r2/a.rb:15 4000\r\n\r\nmain - /r2/a.rb:8;same - /r2/a.rb:19 16000\r\n";

#[test]
fn collapsed_stacks_of_two_deploys_match_in_every_format() {
    let workspace = Workspace::new();
    let files = [workspace.write("before", BEFORE), workspace.write("after", AFTER)];
    let run = |options: &[&str]| diff(&workspace, &[&[&*files[0], &files[1]], options].concat());
    let json: serde_json::Value = serde_json::from_str(&run(&["-f", "json"])).unwrap();
    let significant = json["functions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|function| function["significant"] == true);
    let found: Vec<_> = significant
        .map(|function| {
            (
                function["name"].as_str().unwrap(),
                [&function["before"]["total"], &function["after"]["total"], &function["change"]]
                    .map(|number| (number.as_f64().unwrap() * 100.0).round()),
            )
        })
        .collect();
    assert_eq!(
        found,
        [("old (a.rb)", [10.0, 0.0, -100.0]), ("</script>& (a.rb)", [10.0, 20.0, 100.0])]
    );
    assert_eq!(head(&run(&[]))[..3], ["gone", "10.0%", "0.0%"]);

    run(&["-o", "out.svg"]);
    let picture = fs::read_to_string(workspace.path("out.svg")).unwrap();
    let picture = roxmltree::Document::parse_with_options(
        &picture,
        roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() },
    )
    .unwrap();
    let redness = |label: &str| {
        let title = picture
            .descendants()
            .find(|node| node.has_tag_name("title") && node.text().unwrap().starts_with(label))
            .unwrap();
        let fill = title.next_sibling_element().unwrap().attribute("fill").unwrap();
        let parts: Vec<i32> = fill
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|part| part.parse().ok())
            .collect();
        ((parts[0] - parts[2]) / 50).signum()
    };
    assert_eq!(
        [
            "</script>& (a.rb)  10.0% → 20.0%",
            "same (a.rb)  80.0% → 80.0%",
            "old (a.rb)  10.0% → 0.0%"
        ]
        .map(redness),
        [1, 0, -1]
    );

    let page = run(&["-f", "html"]);
    assert!(
        page.contains("2 significant changes")
            && page.contains(r#""change":"grown""#)
            && !page.contains("</script>&")
    );
}

#[test]
fn bad_input_is_named_and_nothing_is_overwritten() {
    let workspace = Workspace::new();
    workspace.write("good", BEFORE);
    workspace.write("bad", "a;b 1\nno count\n");
    workspace.write("zero", "a;b 0\n");
    assert_refused(&workspace.run(&["diff", "good", "bad"]), &["bad", "line 2"]);
    assert_refused(&workspace.run(&["diff", "missing", "good"]), &["can't read missing"]);
    assert_refused(&workspace.run(&["diff", "good", "zero"]), &["zero has no samples"]);
    assert_refused(
        &workspace.run(&["diff", "good", "good", "--weight", "allocations"]),
        &["no allocations"],
    );
    assert_refused(
        &workspace.run(&["diff", "good", "good", "-o", "good"]),
        &["choose another --output"],
    );
    assert!(diff(&workspace, &["good", "good"]).contains("No significant change"));
}

#[test]
fn idle_threads_are_left_out_and_a_longer_wait_is_found() {
    let workspace = Workspace::new();
    let script = |idlers: u32, wait: f64| {
        let code = format!(
            "require '{}'; {idlers}.times {{ |number| named(%(idle #{{number}})) {{ sleep }} }}
            def query = sleep({wait})
            60.times {{ spin_on_cpu(0.01); query }}",
            fixture("support.rb")
        );
        [Ruby::system().path, "--disable-gems".into(), "-e".into(), code]
    };
    statistical(|bounds| {
        for (name, idlers, wait) in [("few", 1, 0.01), ("many", 6, 0.01), ("slow", 1, 0.04)] {
            workspace.record(&["--rate", "500"], &script(idlers, wait));
            fs::rename(workspace.path("out.braid"), workspace.path(name)).unwrap();
        }
        let same = diff(&workspace, &["few", "many"]);
        bounds.require(same.contains("No significant change"), &same);
        let slower = diff(&workspace, &["few", "slow"]);
        bounds.require(
            slower.contains("1 significant") && head(&slower).contains(&"Object#query"),
            &slower,
        );
        let status = |before, after, limit| {
            workspace.run(&["diff", before, after, "--fail-above", limit]).status.code()
        };
        // A round goes from 20 ms to 50 ms.
        let statuses = [
            status("few", "slow", "10%"),
            status("few", "slow", "400%"),
            status("slow", "few", "10%"),
        ];
        bounds.require(statuses == [Some(1), Some(0), Some(0)], &format!("{statuses:?}"));
    });
}
