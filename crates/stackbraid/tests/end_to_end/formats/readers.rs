//! What each format's own reader makes of a report.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde::Deserialize;

use crate::support::*;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../report/page");

/// Amounts are milliseconds or counts, which at 1000 Hz are the same.
#[derive(Debug, Default, Deserialize)]
pub struct Reading {
    /// A name, its self and its total; a name may come once for each thread.
    pub functions: Vec<(String, f64, f64)>,
    /// Whatever else the reader shows.
    pub notes: Vec<String>,
}

impl Reading {
    pub fn sum(&self) -> f64 {
        self.functions.iter().map(|(_, own, _)| own).sum()
    }

    /// A function's self and total.
    pub fn of(&self, name: &str) -> (f64, f64) {
        let found = self.functions.iter().filter(|function| function.0 == name);
        found.fold((0.0, 0.0), |sum, (_, own, total)| (sum.0 + own, sum.1 + total))
    }

    fn of_stacks<'a>(stacks: impl Iterator<Item = (Vec<&'a str>, f64)>) -> Self {
        let mut functions = Vec::new();
        for (names, weight) in stacks {
            functions.push((names.last().unwrap_or(&"").to_string(), weight, 0.0));
            let distinct = BTreeSet::from_iter(names);
            functions.extend(distinct.into_iter().map(|name| (name.to_owned(), 0.0, weight)));
        }
        Self { functions, notes: Vec::new() }
    }
}

fn installed(program: impl Into<std::path::PathBuf>) -> Option<Command> {
    let program = program.into();
    if !program.exists() {
        skip(&format!("{} is missing; scripts/test installs it", program.display()));
        return None;
    }
    Some(Command::new(program))
}

/// One of the scripts in the page's `tests`.
pub fn node(script: &str) -> Option<Command> {
    installed("/usr/bin/chromium")?;
    installed(format!("{PAGE}/node_modules"))?;
    let mut node = installed(cache().join("node/bin/node"))?;
    node.arg(format!("{PAGE}/tests/{script}"));
    Some(node)
}

pub fn pprof(file: &str, options: &[&str]) -> Option<String> {
    let mut go = installed("/usr/bin/go")?;
    Some(stdout(&succeed(go.args(["tool", "pprof"]).args(options).arg(file))))
}

fn read_pprof(file: &str) -> Option<Reading> {
    let text = pprof(file, &["-top", "-unit=ms", "-nodefraction=0", "-nodecount=100000"])?;
    let number = |word: &str| word.trim_end_matches("ms").parse::<f64>().unwrap();
    let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        let name = words[5..].join(" ").replace(" (inline)", "").replace(" (partial-inline)", "");
        (name, number(words[0]), number(words[3]))
    });
    Some(Reading { functions: rows.collect(), notes: vec![text] })
}

pub fn callgrind_annotate(file: &str, options: &[&str]) -> Option<String> {
    let mut annotate = installed("/usr/bin/callgrind_annotate")?;
    // It cuts the current directory off some mentions of a file, and not off others.
    let output = succeed(annotate.current_dir("/").arg("--threshold=100").args(options).arg(file));
    assert_eq!(stderr(&output), "");
    Some(stdout(&output))
}

fn read_callgrind(file: &str) -> Option<Reading> {
    let events = std::fs::read_to_string(file).unwrap();
    let event = events.split("\nevents: ").nth(1).unwrap().split_whitespace().next().unwrap();
    let (show, scale) = (format!("--show={event}"), if event.ends_with("Ns") { 1e6 } else { 1.0 });
    let costs = |inclusive| -> Option<BTreeMap<String, f64>> {
        let text = callgrind_annotate(file, &["--auto=no", "--show-percs=no", &show, inclusive])?;
        let rows = text.lines().skip_while(|line| !line.ends_with("file:function")).skip(2);
        let mut costs = BTreeMap::new();
        for (cost, place) in rows.filter_map(|line| line.trim().split_once(' ')) {
            let name = place.split_once(':').unwrap().1.rsplit_once(" [").unwrap().0;
            let cost = cost.replace(',', "").parse().unwrap_or(0.0) / scale;
            *costs.entry(name.to_owned()).or_default() += cost;
        }
        Some(costs)
    };
    let (own, total) = (costs("--inclusive=no")?, costs("--inclusive=yes")?);
    let functions = own.into_iter().map(|(name, own)| (name.clone(), own, total[&name]));
    Some(Reading { functions: functions.collect(), notes: Vec::new() })
}

fn read_collapsed(file: &str) -> Reading {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    Reading::of_stacks(
        lines.map(|(stack, count)| (stack.split(';').collect(), count.parse().unwrap())),
    )
}

/// JSON has every weight, so the options choose one.
fn read_json(file: &str, options: &[&str]) -> Reading {
    let report: Report = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let weight = |row: &Row| match () {
        () if options.contains(&"allocations") => row.allocations.unwrap() as f64,
        () if options.contains(&"cpu") => row.cpu_s * 1e3,
        () if report.backend == "collapsed" => row.samples as f64,
        () => row.wall_s * 1e3,
    };
    Reading::of_stacks(report.stacks.iter().map(|row| (row.frames.names(), weight(row))))
}

/// The formats whose readers list functions.
pub const FORMATS: [&str; 7] =
    ["json", "collapsed", "pprof", "callgrind", "firefox", "speedscope", "html"];

/// Makes a report for each list of arguments, and reads them all. Empty if the reader is missing.
pub fn read_each(workspace: &Workspace, format: &str, cases: &[Vec<&str>]) -> Vec<Reading> {
    let files = cases.iter().enumerate().map(|(number, arguments)| {
        let file = workspace.path(&format!("{number}.{format}"));
        succeed(workspace.stackbraid(&["report", "-f", format, "-o", &file]).args(arguments));
        file
    });
    let files: Vec<String> = files.collect();
    let each = files.iter().zip(cases);
    match format {
        "json" => each.map(|(file, options)| read_json(file, options)).collect(),
        "collapsed" => each.map(|(file, _)| read_collapsed(file)).collect(),
        "pprof" => each.filter_map(|(file, _)| read_pprof(file)).collect(),
        "callgrind" => each.filter_map(|(file, _)| read_callgrind(file)).collect(),
        _ => node("read.js").map_or(Vec::new(), |mut node| {
            let lines = stdout(&succeed(node.arg(format).args(&files)));
            assert_eq!(lines.lines().count(), files.len());
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
        }),
    }
}
