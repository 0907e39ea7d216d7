//! What the formats print and draw.

use crate::support::*;

fn svg_titles(svg: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    document
        .descendants()
        .filter(|node| node.has_tag_name("title"))
        .filter_map(|node| Some(node.text()?.to_owned()))
        .collect()
}

#[test]
fn collapsed_counts_are_the_samples_and_the_flame_graph_has_a_colour_for_each_kind() {
    let workspace = Workspace::new();
    let (report, _) = workspace
        .record(&["--clock", "cpu"], &Ruby::system().running(&example("demo.rb"), &["0.6"]));
    let collapsed = workspace.text(&["--format", "collapsed"]);
    let count = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
    assert_eq!(collapsed.lines().map(count).sum::<u64>(), report.count(|_| true));
    assert_eq!(
        collapsed
            .lines()
            .filter(|line| line.starts_with("<main>;Archive.load"))
            .map(count)
            .sum::<u64>(),
        report.samples_in("Archive.load")
    );

    let svg = workspace.text(&["--format", "flamegraph"]);
    assert!(svg_titles(&svg).iter().any(|title| title.starts_with("Archive.store (")));
    let colour = |name: &str| -> Vec<u8> {
        let after =
            svg.split(&format!("<title>{name} (")).nth(1).unwrap().split("rgb(").nth(1).unwrap();
        after.split(')').next().unwrap().split(',').map(|part| part.parse().unwrap()).collect()
    };
    let [ruby, c_method, native] =
        ["Archive.store", "Zlib::Deflate.deflate", "deflate"].map(colour);
    assert!(ruby[0] > ruby[2] && c_method[1] > ruby[1] + 30 && native[2] > native[0]);
}

#[test]
fn every_format_copes_with_no_samples_and_with_empty_stacks() {
    let workspace = Workspace::new();
    for command in [
        &["true"][..],
        &["sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; sleep 0.05"],
    ] {
        workspace.record(
            &["--clock", "cpu"],
            &command.iter().map(|&word| word.to_owned()).collect::<Vec<_>>(),
        );
        assert!(
            !svg_titles(&workspace.text(&["--format", "flamegraph", "--frames", "ruby"]))
                .is_empty()
        );
        assert!(
            workspace
                .text(&["--format", "collapsed", "--frames", "ruby"])
                .lines()
                .all(|line| line.contains("[no frames in this view] "))
        );
        assert!(workspace.text(&["--frames", "ruby"]).contains("amples"));
        assert!(
            workspace.report(&["--frames", "ruby"]).stacks.iter().all(|row| row
                .frames
                .0
                .iter()
                .all(|frame| frame.kind == "gap"))
        );
    }
}

#[test]
fn hostile_names_stay_text() {
    let workspace = Workspace::new();
    Ruby::system().compile_native(&workspace);
    let target = Running::ready(&workspace, &Ruby::system().fixture("hostile.rb", &[]));
    let (report, output) = workspace.record(&["--pid", &target.pid, "--duration", "400ms"], &[]);
    let method = "Object#</script>;\n\u{1b}[31m\\xFF 12";
    assert!(report.count(|row| row.frames.has(method) && row.thread == "</script>\n\u{1b}[2J") > 5);

    let collapsed = workspace.text(&["--format", "collapsed", "--frames", "ruby"]);
    let line = collapsed
        .lines()
        .find(|line| line.contains("</script>") && line.contains("Object#spin"))
        .unwrap();
    assert!(
        line.split(';').any(|name| name.starts_with("Object#</script>") && name.ends_with("12")),
        "{line}"
    );
    let svg = workspace.text(&["--format", "flamegraph"]);
    assert!(
        svg_titles(&svg).iter().any(|title| title.starts_with("Object#</script>"))
            && svg.matches("</script>").count() == 1
    );
    let snapshots = [&[][..], &["--side-by-side"]].map(|options| {
        stdout(&succeed(workspace.stackbraid(&["snapshot", "--pid", &target.pid]).args(options)))
    });
    for text in [workspace.text(&[]), stderr(&output), collapsed].into_iter().chain(snapshots) {
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n')
                && !text.lines().any(|line| line.starts_with("\\u{1b}[")),
            "{text}"
        );
    }
}

#[test]
fn side_by_side_sets_each_frame_in_the_columns_that_have_it() {
    let workspace = Workspace::new();
    let target =
        Running::ready(&workspace, &Ruby::system().fixture("shapes.rb", &["forever"])).asleep();
    let text = stdout(&succeed(&mut workspace.stackbraid(&[
        "snapshot",
        "--pid",
        &target.pid,
        "--side-by-side",
    ])));
    let rows: Vec<Vec<&str>> = text
        .lines()
        .filter(|line| line.contains(" |"))
        .map(|line| line.split('|').collect())
        .collect();
    assert!(
        rows.iter().all(|row| row.len() == 3
            && (row[0].len(), row[1].len()) == (rows[0][0].len(), rows[0][1].len())),
        "{text}"
    );
    for expected in [["", "Object#forever", "Object#forever"], ["ruby_run_node", "", ""]] {
        assert!(rows.iter().any(|row| row.iter().map(|cell| cell.trim()).eq(expected)), "{text}");
    }
    assert!(
        rows[1][0].trim() == rows[1][2].trim() && rows[1][1].trim().is_empty(),
        "the leaf is native and is in the braid: {text}"
    );
}
