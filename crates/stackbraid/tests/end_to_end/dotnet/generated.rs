//! Programs with random call graphs. Each path through the graph spins in turn, on a thread that is
//! named after it, so that every sample's true stack is known.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::*;

const LEVELS: usize = 6;
const WIDTH: usize = 6;
/// The levels from this one on are in a second assembly.
const FIRST_IN_LIBRARY: usize = 3;
const PATHS: usize = 90;

const PADDING: &str =
    "a += b * c / (d | 1); b ^= c * d / (a | 1); c += d * a / (b | 1); d ^= a * b / (c | 1); ";

/// A path's number gains a digit at each call, and a leaf spins only for the one that is wanted.
const LEAF: &str =
    "if (path == Shared.Wanted) for (int i = 0; i < 30000; i++) Shared.Sink += i; return path;";

type Node = (usize, usize);

struct Graph {
    callees: BTreeMap<Node, Vec<Node>>,
    sources: [String; 2],
}

fn name((level, index): Node) -> String {
    format!("L{level}.M{index}")
}

impl Graph {
    fn generate(random: &mut fastrand::Rng) -> Self {
        let mut graph = Self { callees: BTreeMap::new(), sources: Default::default() };
        for level in 0..LEVELS {
            let methods: String =
                (0..WIDTH).map(|index| graph.method((level, index), random)).collect();
            let source = &mut graph.sources[usize::from(level >= FIRST_IN_LIBRARY)];
            writeln!(source, "public static class L{level} {{\n{methods}}}").unwrap();
        }
        graph
    }

    fn method(&mut self, node @ (level, index): Node, random: &mut fastrand::Rng) -> String {
        let callees: Vec<Node> = (0..2)
            .map(|_| (random.usize(level + 1..=level + 2).min(LEVELS - 1), random.usize(..WIDTH)))
            .collect();
        let [a, b] = [0, 1].map(|site| format!("{}(path * 4 + {})", name(callees[site]), site + 1));
        let big = format!(
            "long a = path, b = a >> 1, c = a >> 2, d = a >> 3; {} Shared.Sink = a ^ b ^ c ^ d;",
            PADDING.repeat(4)
        );
        let (calls, body) = match random.usize(..9) {
            _ if level == LEVELS - 1 => (0, LEAF.to_owned()),
            0 | 1 => (1, format!("return {a};")),
            2 => (2, format!("return {a} + {b};")),
            3 => (2, format!("long first = {a}; return first ^ {b};")),
            4 => (2, format!("Shared.Sink += {a}; return {b};")),
            5 => (2, format!("if (Shared.Wanted > 0) {a}; return {b} + 1;")),
            6 => (
                1,
                format!("for (int i = 0; i < Shared.Once; i++) Shared.Sink += {a}; return path;"),
            ),
            7 => (1, format!("{big} return {a};")),
            _ => (2, format!("{big} {a}; return {b};")),
        };
        self.callees.insert(node, callees[..calls].to_vec());
        let stays = level == 0 || calls == 0 || random.usize(..8) == 0;
        let attribute = if stays { "[System.Runtime.CompilerServices.MethodImpl(8)] " } else { "" };
        format!("{attribute}public static long M{index}(long path) {{ {body} }}\n")
    }

    /// A path from a root to a leaf, with its number.
    fn walk(&self, random: &mut fastrand::Rng) -> (u64, Vec<Node>) {
        let (mut number, mut path) = (1, vec![(0, random.usize(..WIDTH))]);
        while let Some(site) = random.choice(0..self.callees[path.last().unwrap()].len()) {
            number = number * 4 + site as u64 + 1;
            path.push(self.callees[path.last().unwrap()][site]);
        }
        (number, path)
    }

    fn compile(&self, dotnet: &Dotnet, paths: &[(u64, Vec<Node>)]) {
        let shared =
            "public static class Shared { public static long Wanted = 1, Sink, Once = 1; }";
        let phases: String = paths
            .iter()
            .enumerate()
            .map(|(at, (number, path))| format!("Run({at}, {number}, {});\n", name(path[0])))
            .collect();
        let main = format!(
            "using System; using System.Threading;
            Func<long, long>[] roots = [{}];
            for (long end = Environment.TickCount64 + 800; Environment.TickCount64 < end;) foreach (var root in roots) root(1);
            {phases} Thread.Sleep(100);
            static void Run(int phase, long wanted, Func<long, long> root) {{
                Shared.Wanted = wanted;
                var thread = new Thread(() => {{ for (int i = 0; i < 400; i++) root(1); }}) {{ Name = $\"path{{phase}}\" }};
                thread.Start(); thread.Join();
            }}\n",
            (0..WIDTH).map(|index| name((0, index))).collect::<Vec<_>>().join(", ")
        );
        let library = dotnet.workspace.write("Lower.cs", format!("{shared}\n{}", self.sources[1]));
        dotnet.compile("Lower", &["-t:library", &library]);
        dotnet.compile(
            "Upper",
            &["-r:Lower.dll", &dotnet.workspace.write("Upper.cs", main + &self.sources[0])],
        );
    }

    fn has_edge(&self, caller: &str, callee: &str) -> bool {
        self.callees.iter().any(|(&node, callees)| {
            name(node) == caller && callees.iter().any(|&node| name(node) == callee)
        })
    }
}

/// Counts of hidden frames, over the paths that were seen.
#[derive(Debug, Default)]
struct Score {
    hidden: usize,
    restored: usize,
    /// Claimed with certainty, but not on the path that ran.
    misplaced: usize,
}

impl Score {
    fn add(&mut self, graph: &Graph, paths: &[(u64, Vec<Node>)], report: &Report) {
        let is_sure =
            |frame: &Frame| frame.certainty.as_deref() != Some("ambiguous") && frame.kind != "gap";
        let mut hottest: BTreeMap<usize, &Row> = BTreeMap::new();
        for row in &report.stacks {
            for pair in row.frames.0.windows(2).filter(|pair| {
                pair.iter().all(|frame| is_sure(frame) && frame.name.starts_with('L'))
            }) {
                assert!(
                    graph.has_edge(&pair[0].name, &pair[1].name),
                    "{}",
                    chain(&row.frames, &pair[0].name)
                );
            }
            if let Some(phase) =
                row.thread.strip_prefix("path").and_then(|phase| phase.parse::<usize>().ok())
                && ends_in(row, &name(*paths[phase].1.last().unwrap()))
                && row.samples > hottest.get(&phase).map_or(2, |other| other.samples)
            {
                hottest.insert(phase, row);
            }
        }
        assert!(hottest.len() > PATHS / 2, "only {} paths were seen", hottest.len());
        for (phase, row) in hottest {
            let truth: BTreeSet<String> = paths[phase].1.iter().map(|&node| name(node)).collect();
            let frames = || {
                row.frames.0.iter().filter(|frame| is_sure(frame) && frame.name.starts_with('L'))
            };
            let (right, wrong): (Vec<_>, Vec<_>) = frames()
                .filter(|frame| frame.recovered.is_some())
                .partition(|frame| truth.contains(&frame.name));
            let hidden = truth.len() - frames().filter(|frame| frame.recovered.is_none()).count();
            if right.len() < hidden {
                eprintln!("{truth:?}: {}", chain(&row.frames, truth.first().unwrap()));
            }
            *self = Self {
                hidden: self.hidden + hidden,
                restored: self.restored + right.len(),
                misplaced: self.misplaced + wrong.len(),
            };
        }
    }
}

#[test]
fn hidden_frames_come_back_and_no_edge_is_false() {
    let Some(dotnet) = Dotnet::installed(10) else { return };
    let [mut launched, mut attached] = [Score::default(), Score::default()];
    for seed in 1..=3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let graph = Graph::generate(&mut random);
        let paths: Vec<_> = (0..PATHS).map(|_| graph.walk(&mut random)).collect();
        graph.compile(&dotnet, &paths);
        // Without the JIT's record, a launch sees what an attach does.
        for (score, record) in [(&mut launched, "1"), (&mut attached, "0")] {
            for tiering in [OPTIMISED, TIERED] {
                let environment = [tiering, ("DOTNET_RichDebugInfo", record)];
                score.add(
                    &graph,
                    &paths,
                    &dotnet.record(backends()[0], &environment, &[&dotnet.host(), "Upper.dll"]).0,
                );
            }
        }
    }
    eprintln!("launched: {launched:?}\nattached: {attached:?}");
    assert!(launched.hidden > 300 && launched.restored * 100 >= launched.hidden * 95);
    assert!(attached.restored * 100 >= attached.hidden * 85);
    assert!([launched, attached].iter().all(|score| score.misplaced * 100 <= score.hidden));
}
