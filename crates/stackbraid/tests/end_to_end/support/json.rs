//! The JSON that outside programs rely on. A missing field fails every test.

use serde::{Deserialize, Deserializer};

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Option::deserialize(deserializer)
}

#[derive(Debug, Clone, Deserialize)]
pub struct Frame {
    pub kind: String,
    pub name: String,
    #[serde(deserialize_with = "present")]
    pub file: Option<String>,
    #[serde(deserialize_with = "present")]
    pub line: Option<u32>,
    #[serde(deserialize_with = "present")]
    pub module: Option<String>,
    pub compiled: bool,
    pub line_approximate: bool,
    #[serde(deserialize_with = "present")]
    pub recovered: Option<String>,
    #[serde(deserialize_with = "present")]
    pub certainty: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Frames(pub Vec<Frame>);

impl Frames {
    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|frame| frame.name.as_str()).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    pub fn find(&self, name: &str) -> Option<&Frame> {
        self.0.iter().find(|frame| frame.name == name)
    }

    pub fn has_run(&self, run: &[&str]) -> bool {
        self.names().windows(run.len()).any(|window| window == run)
    }

    pub fn has_gap(&self) -> bool {
        self.0.iter().any(|frame| frame.kind == "gap")
    }
}

#[derive(Debug, Deserialize)]
pub struct Row {
    pub pid: u32,
    pub process: String,
    #[serde(deserialize_with = "present")]
    pub tid: Option<u32>,
    pub thread: String,
    pub state: String,
    #[serde(deserialize_with = "present")]
    pub holds_gvl: Option<bool>,
    #[serde(deserialize_with = "present")]
    pub gc: Option<String>,
    pub quality: String,
    pub samples: u64,
    pub cpu_s: f64,
    pub wall_s: f64,
    #[serde(deserialize_with = "present")]
    pub allocations: Option<u64>,
    #[serde(deserialize_with = "present")]
    pub memory_bytes: Option<u64>,
    #[serde(deserialize_with = "present")]
    pub endpoint: Option<String>,
    pub frames: Frames,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Counts {
    pub exact: u64,
    pub transitional: u64,
    pub partial: u64,
    pub lost: u64,
}

#[derive(Debug, Deserialize)]
pub struct Report {
    pub backend: String,
    pub rate_hz: u32,
    pub duration_s: f64,
    pub samples: Counts,
    pub stacks: Vec<Row>,
    pub requests: Vec<Request>,
}

#[derive(Debug, Deserialize)]
pub struct Request {
    pub endpoint: String,
    pub duration_s: f64,
    #[serde(deserialize_with = "present")]
    pub path: Option<String>,
}

impl Report {
    pub fn sum(&self, value: impl Fn(&Row) -> f64, test: impl Fn(&Row) -> bool) -> f64 {
        self.stacks.iter().filter(|row| test(row)).map(value).sum()
    }

    pub fn count(&self, test: impl Fn(&Row) -> bool) -> u64 {
        self.sum(|row| row.samples as f64, test) as u64
    }

    pub fn cpu(&self, test: impl Fn(&Row) -> bool) -> f64 {
        self.sum(|row| row.cpu_s, test)
    }

    pub fn wall(&self, test: impl Fn(&Row) -> bool) -> f64 {
        self.sum(|row| row.wall_s, test)
    }

    pub fn samples_in(&self, name: &str) -> u64 {
        self.count(|row| row.frames.has(name))
    }

    pub fn exact(&self) -> impl Iterator<Item = &Row> {
        self.stacks.iter().filter(|row| row.quality == "exact")
    }
}

#[derive(Debug, Deserialize)]
pub struct Snapshot {
    pub pid: u32,
    pub process: String,
    pub runtime: Option<Runtime>,
    pub threads: Vec<Thread>,
    pub deadlocks: Vec<Vec<Who>>,
}

impl Snapshot {
    #[track_caller]
    pub fn thread(&self, name: &str) -> &Thread {
        self.threads
            .iter()
            .find(|thread| thread.name == name)
            .unwrap_or_else(|| panic!("no thread {name} in {self:#?}"))
    }
}

#[derive(Debug, Deserialize)]
pub struct Runtime {
    pub name: String,
    pub version: String,
}

#[derive(Debug, Deserialize)]
pub struct Thread {
    #[serde(deserialize_with = "present")]
    pub tid: Option<u32>,
    pub name: String,
    pub state: String,
    #[serde(deserialize_with = "present")]
    pub holds_gvl: Option<bool>,
    pub quality: String,
    #[serde(deserialize_with = "present")]
    pub endpoint: Option<String>,
    pub waits_for: Option<Who>,
    pub frames: Frames,
    #[serde(default)]
    pub fibers: Vec<Fiber>,
}

#[derive(Debug, Deserialize)]
pub struct Who {
    #[serde(default)]
    pub name: String,
    pub reason: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Fiber {
    pub quality: String,
    pub frames: Frames,
}
