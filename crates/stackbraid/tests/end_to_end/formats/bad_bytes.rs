//! Recordings that are empty, uneven or hostile still open in every reader.

use super::readers::{FORMATS, read_each};
use super::shop::{RUNNING, Script, ruby, shop};
use crate::support::*;

#[test]
fn no_samples_and_empty_stacks_open_in_every_reader() {
    let workspace = Workspace::new();
    Script::begin(&workspace).end();
    std::fs::rename(workspace.path("out.braid"), workspace.path("none.braid")).unwrap();
    let mut script = Script::begin(&workspace);
    script.thread((1, ""), 1, "");
    script.thread((2, "never sampled"), 2, "main");
    script.spend(1, 0..20, RUNNING, &[]);
    script.spend(1, 20..30, RUNNING, &[&ruby("", "", 0)]);
    script.end();
    for format in FORMATS {
        let readings = read_each(&workspace, format, &[vec!["none.braid"], vec!["out.braid"]]);
        for (reading, sum) in readings.iter().zip([0.0, 30.0]) {
            assert_near(reading.sum(), sum, 0.01, format);
        }
    }
    for format in FORMATS.into_iter().chain(["lines", "flamegraph"]) {
        let output = succeed(&mut workspace.stackbraid(&["report", "none.braid", "-f", format]));
        assert!(stderr(&output).contains("there are no samples"), "{format}");
    }
}

#[test]
fn a_hostile_name_stays_one_name_in_every_reader() {
    let workspace = shop();
    let spelled = "</script><!--<img src=x onerror=alert(1)>{{data}};\\n\\u{1b}[2J\u{fffd} 12";
    for format in FORMATS {
        let name = match format {
            "json" => super::shop::HOSTILE.to_owned(),
            "collapsed" => spelled.replace(';', "\u{ff1b}").replace(" 12", "\u{a0}12"),
            _ => spelled.to_owned(),
        };
        for reading in read_each(&workspace, format, &[vec!["out.braid"]]) {
            assert_near(reading.of(&name).0, 450.0, 0.01, &format!("{format}: {reading:?}"));
        }
    }
    for format in FORMATS.into_iter().chain(["summary", "lines", "flamegraph"]) {
        let text = workspace.text(&["--format", format]);
        let is_control = |c: char| c.is_control() && c != '\n' && c != '\t';
        assert!(format == "pprof" || !text.contains(is_control), "{format}");
    }
}

#[test]
fn a_stack_that_is_10_000_deep_opens_in_every_reader() {
    let workspace = Workspace::new();
    let (mut script, frame) = (Script::begin(&workspace), ruby("Tree#dig", "tree.rb", 1));
    script.thread((1, "deep"), 1, "main");
    script.spend(1, 0..10, RUNNING, &[&frame; 10_000]);
    script.end();
    for format in FORMATS {
        for reading in read_each(&workspace, format, &[vec!["out.braid"]]) {
            assert_eq!(reading.of("Tree#dig"), (10.0, 10.0), "{format}");
        }
    }
}
