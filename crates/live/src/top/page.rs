//! How `top` fills the screen.

use crossterm::style::Stylize;

use super::controls::{Controls, Pane};
use super::header;
use super::panes::{endpoints, functions, threads, waits};
use super::table::{Line, clipped, span};
use super::window::Window;

/// All but the keys, in this many columns and rows at most.
pub fn body(
    window: &Window,
    controls: &mut Controls,
    (width, height): (usize, usize),
) -> Vec<Line> {
    let Some((start, elapsed_ns)) = window.progress() else {
        return vec![vec![span("Sampling…")]];
    };
    let tally = window.sum();
    let mut lines = header::lines(&tally, start, elapsed_ns, width);

    let all = vec![Pane::Endpoints, Pane::Functions, Pane::Waits, Pane::Threads];
    let table = |pane| match pane {
        Pane::Endpoints => endpoints(&tally),
        Pane::Functions => functions(&tally, controls.sorts_by_total),
        Pane::Waits => waits(&tally),
        Pane::Threads => threads(&tally),
    };
    let mut tables: Vec<_> =
        controls.only.map_or(all, |only| vec![only]).into_iter().map(table).collect();
    tables.retain(|table| !table.rows.is_empty() || controls.only.is_some());
    // Each has a blank line and a heading. The main one takes the rows that the others leave.
    let main = usize::from(tables.len() > 1 && !tally.endpoints.is_empty());
    let mut room = height.saturating_sub(lines.len() + 2 * tables.len());
    let share = room / if tables.len() > 2 { 4 } else { 3 };
    for (_, table) in tables.iter_mut().enumerate().filter(|&(index, _)| index != main) {
        table.rows.truncate(share);
        room -= table.rows.len();
    }
    if let Some(main) = tables.get_mut(main) {
        controls.skipped = controls.skipped.min(main.rows.len().saturating_sub(room));
        main.rows.drain(..controls.skipped);
        main.rows.truncate(room);
    }
    for table in tables {
        lines.push(Vec::new());
        lines.extend(table.lines(width));
    }
    lines.into_iter().take(height).map(|line| clipped(line, width)).collect()
}

pub fn screen(
    window: &Window,
    controls: &mut Controls,
    (width, height): (usize, usize),
) -> Vec<Line> {
    let mut lines = body(window, controls, (width, height - 1));
    lines.resize(height - 1, Vec::new());
    let view = window.filter().view.name();
    let keys = [
        ("q", span("quit")),
        ("s", span(if controls.sorts_by_total { "sort: total" } else { "sort: self" })),
        ("v", span(format!("view: {view}"))),
        ("t", span("tables")),
        ("↑↓", span("scroll")),
        ("p", if controls.is_paused { span("PAUSED").dark_yellow().bold() } else { span("pause") }),
    ];
    let keys = keys.into_iter().flat_map(|(key, meaning)| {
        [span(format!(" {key} ")).reverse(), span(" "), meaning, span(" ")]
    });
    lines.push(clipped(keys.collect(), width));
    lines
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use stackbraid_profile::view::{FrameFilter, View};
    use stackbraid_profile::*;

    use super::{Controls, Window, body};
    use crate::segment::Segmenter;
    use crate::top::table::plain;

    /// The screen after one second, with single spaces.
    fn words_on_screen(mut segmenter: Segmenter) -> String {
        let mut window = Window::new(FrameFilter { view: View::Mixed, recovered: true });
        window.add(segmenter.cut(1_000_000_000));
        let lines: Vec<_> =
            body(&window, &mut Controls::default(), (80, 24)).iter().map(plain).collect();
        lines.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_server_has_its_endpoints_and_its_idle_threads_are_no_waits() {
        let mut segmenter = Segmenter::default();
        segmenter.event(Event::Process(Process::default()));
        segmenter.event(Event::Thread(Thread::default()));
        let (endpoint, duration_ns) = (Some("Orders#show".into()), 400_000_000);
        segmenter.event(Event::Request(Request {
            key: 1,
            endpoint,
            duration_ns,
            ..Request::default()
        }));
        let activity =
            Activity { state: State::Blocked, holds_gvl: None, gc: None, quality: Quality::Exact };
        for (request, wall_ns, method) in
            [(Some(1), duration_ns, "IO#read"), (None, 600_000_000, "IO.select")]
        {
            let (weights, labels) =
                (Weights { wall_ns, ..Weights::default() }, Labels { request, descriptor: None });
            let sample = Sample { thread: 0, start_ns: 0, activity, weights, labels };
            segmenter.sample(&sample, &[Rc::new(Frame::new(Kind::Cfunc, method))]);
        }
        let text = words_on_screen(segmenter);
        for words in [
            "0.4 blocked, 0.6 idle",
            "ENDPOINT - - - - 400 ms 400 ms Orders#show",
            "0.40 blocked IO#read PID",
        ] {
            assert!(text.contains(words), "{words} in {text}");
        }
    }

    #[test]
    fn a_runtime_with_no_gvl_and_no_figures_has_no_word_of_them() {
        let mut segmenter = Segmenter::default();
        let runtime = Some(RuntimeVersion { name: "dotnet".into(), version: "10.0.1".into() });
        segmenter.event(Event::Process(Process {
            pid: 7,
            title: "shop ".repeat(5000),
            runtime,
            key: 0,
        }));
        segmenter
            .event(Event::Thread(Thread { name: ".NET TP Worker".into(), ..Thread::default() }));
        for (state, samples, leaf) in [(State::Running, 1, "memcpy"), (State::Blocked, 0, "futex")]
        {
            let frames = [
                (Kind::Dotnet, "Shop.Main"),
                (Kind::Dotnet, "Shop.Cart.Total"),
                (Kind::Native, leaf),
            ];
            let activity = Activity { state, holds_gvl: None, gc: None, quality: Quality::Exact };
            let weights = Weights {
                samples,
                cpu_ns: samples * 500_000_000,
                wall_ns: 500_000_000,
                allocations: 0,
                memory_bytes: 0,
            };
            let stack = frames.map(|(kind, name)| Rc::new(Frame::new(kind, name)));
            segmenter.sample(
                &Sample { thread: 0, start_ns: 0, activity, weights, labels: Default::default() },
                &stack,
            );
        }
        let text = words_on_screen(segmenter);
        for words in [
            "… pid 7, dotnet 10.0.1",
            "0.5 running, 0.5 blocked",
            "100.0% 100.0% memcpy Shop.Cart.Total",
            "0.50 blocked Shop.Cart.Total ← Shop.Main",
            "7 .NET TP Worker 50%",
        ] {
            assert!(text.contains(words), "{words} in {text}");
        }
        assert!(!text.contains("GVL") && !text.contains("GC"), "{text}");
    }
}
