//! Labels and lines are Ruby 3.4's, and never stale.

use crate::support::*;

/// Each frame of `caller_locations` as a label, a path and a line, leaf first.
type Backtrace = Vec<(String, String, u32)>;

fn parked(workspace: &Workspace, ruby: &Ruby) -> (Running, Vec<Backtrace>) {
    let mut target = Running::start(workspace, &ruby.fixture("labels.rb", &[]));
    let backtraces = serde_json::from_str(&target.line()).unwrap();
    (target.asleep(), backtraces)
}

#[test]
fn labels_are_those_of_ruby_3_4_and_lines_are_rubys_own() {
    let Some(reference) = Ruby::conda("3.4.8") else { return };
    let workspace = Workspace::new();
    let labels = parked(&workspace, &reference).1;
    for ruby in Ruby::all().into_iter().chain(Ruby::all_built()) {
        let (target, own) = parked(&workspace, &ruby);
        let snapshot = workspace.snapshot(&["--pid", &target.pid, "--frames", "ruby"]);
        assert_eq!(
            snapshot.runtime.as_ref().map(|it| (&*it.name, &*it.version)),
            Some(("ruby", &*ruby.version()))
        );
        for (number, (labels, own)) in labels.iter().zip(own).enumerate() {
            let thread = snapshot.thread(&format!("case {number}"));
            assert_eq!((&*thread.quality, &*thread.state), ("exact", "blocked"), "{ruby:?}");
            let expected: Vec<_> = labels.iter().rev().map(|(label, ..)| label.as_str()).collect();
            assert_eq!(thread.frames.names(), expected, "{ruby:?}");

            // Older Rubies list a handler and its method; 3.4 lists the handler's line alone.
            let is_handler =
                |label: &str| label.starts_with("rescue in ") || label.starts_with("ensure in ");
            let merged = own
                .iter()
                .enumerate()
                .filter(|&(index, _)| index == 0 || !is_handler(&own[index - 1].0));
            let places: Vec<_> =
                merged.map(|(_, (_, path, line))| (Some(path.as_str()), Some(*line))).collect();
            for (frame, place) in thread.frames.0.iter().rev().zip(places) {
                let expected = if frame.kind == "cfunc" { (None, None) } else { place };
                assert_eq!(
                    (frame.file.as_deref(), frame.line),
                    expected,
                    "{ruby:?}: {}",
                    frame.name
                );
                assert!(!frame.compiled && !frame.line_approximate);
            }
        }
    }
}

/// Returns how many samples have a generated method's name, and how many have lost it.
fn churn(ruby: &Ruby, backend: &str, age: &str) -> (u64, u64) {
    let options = ["--backend", backend, "--rate", "2000", "--clock", "cpu"];
    let (report, _) = Workspace::new().record(&options, &ruby.fixture("churn.rb", &[age]));
    let mut checked = 0;
    for row in &report.stacks {
        // Each generated method is called by a lasting one with the same last digit.
        for pair in row
            .frames
            .0
            .windows(2)
            .filter(|pair| pair[1].name.contains("#made_") && pair[0].name.contains("#call_"))
        {
            let number: u32 = pair[1].name.rsplit('_').next().unwrap().parse().unwrap();
            assert_eq!(
                pair[0].name,
                format!("Object#call_{}", number % 7),
                "{ruby:?} on {backend}: {}",
                pair[1].name
            );
            assert_eq!(pair[1].file, Some(format!("made_{number}.rb")));
            checked += row.samples;
        }
    }
    (checked, report.samples_in("[Ruby frame whose name is gone]"))
}

#[test]
fn addresses_that_are_used_again_never_get_an_old_name() {
    for ruby in Ruby::all() {
        for backend in backends() {
            statistical(|bounds| {
                let (named, _) = churn(&ruby, backend, "young");
                bounds.require(named > 100, &format!("{ruby:?} on {backend}: only {named}"));
            });
        }
    }
}

#[test]
fn code_that_takes_the_place_of_old_code_gets_its_own_name() {
    for ruby in Ruby::all() {
        statistical(|bounds| {
            let (named, lost) = churn(&ruby, backends()[0], "old");
            bounds.require(named > 4 * lost, &format!("{ruby:?}: {named} named, {lost} not"));
        });
    }
}

/// Checks a stack of `short_lived.rb`, and says whether it has a short-lived frame.
fn has_short_lived_frame(frames: &[Frame], context: &str) -> bool {
    const C_METHODS: [&str; 7] = ["min", "max", "sum", "first", "count", "to_a", "sort"];
    let digit = |frame: &Frame| frame.name.strip_prefix("Object#call_")?.parse::<usize>().ok();
    let Some((at, digit)) = frames.iter().enumerate().find_map(|(at, it)| Some((at, digit(it)?)))
    else {
        return false;
    };
    let is_right = |frame: &Frame| {
        let (name, file) = (&frame.name, frame.file.as_deref().unwrap_or_default());
        if let Some(method) = name.strip_prefix("Enumerable#") {
            Some(method == C_METHODS[digit])
        } else if file.contains("/file_") {
            let is_at_work = frames.iter().any(|frame| frame.name == "Object#work");
            let has_line = !is_at_work || frame.line == Some(digit as u32 + 1);
            Some(file.ends_with(&format!("file_{digit}.rb")) && has_line)
        } else if frame.kind == "ruby" && (name.ends_with("run") || name.ends_with("block")) {
            Some(name.contains(&format!("Made{digit}")))
        } else {
            None
        }
    };
    let verdicts: Vec<_> = frames[at..].iter().filter_map(is_right).collect();
    assert!(!verdicts.contains(&false), "{context}: {:#?}", &frames[at..]);
    !verdicts.is_empty()
}

#[test]
fn code_that_is_freed_at_once_keeps_its_own_name_and_class() {
    for ruby in Ruby::all() {
        for backend in backends() {
            let context = format!("{ruby:?} on {backend}");
            statistical(|bounds| {
                let options = ["--backend", backend, "--rate", "1000", "--clock", "cpu"];
                let (report, _) =
                    Workspace::new().record(&options, &ruby.fixture("short_lived.rb", &[]));
                let named = report.count(|row| has_short_lived_frame(&row.frames.0, &context));
                let lost = report.samples_in("[Ruby frame whose name is gone]");
                bounds.require(
                    named > 50 && named > 20 * lost,
                    &format!("{context}: {named} named, {lost} not"),
                );
                let later =
                    |name| report.count(|row| row.frames.has_run(&["Object#after_naming", name]));
                bounds.require(
                    later("Later#run") > 10 * later("run"),
                    &format!("{context}: a class did not get its name"),
                );
            });
        }
    }
}

#[test]
fn a_library_that_takes_the_place_of_another_has_its_own_names() {
    let (workspace, ruby) = (Workspace::new(), Ruby::system());
    for name in ["first", "other"] {
        let source = format!(
            "__attribute__((noipa)) void in_{name}(void) {{ for (volatile long i = 0; i < 30000000; i++) {{}} }}\n\
             void work(void) {{ in_{name}(); __asm__(\"\"); }}"
        );
        ruby.compile(&workspace, &workspace.write(&format!("{name}.c"), source), &[]);
    }
    for backend in backends() {
        let (report, output) = workspace
            .record(&["--backend", backend, "--rate", "500"], &ruby.fixture("reload.rb", &[]));
        assert_eq!(stdout(&output), "1\n", "both libraries should have had one address");
        for (own, other) in [("first", "other"), ("other", "first")] {
            let under = |name: &str| {
                report.count(|row| {
                    row.frames.has(&format!("Object#use_{own}"))
                        && row.frames.has(&format!("in_{name}"))
                })
            };
            assert!(
                under(own) > 10 && under(other) == 0,
                "{backend}: {} and {}",
                under(own),
                under(other)
            );
        }
    }
}

#[test]
fn absurd_lengths_and_cyclic_links_end_the_walk() {
    let Some(ruby) = Ruby::conda("3.4.8") else { return };
    let workspace = Workspace::new();
    ruby.compile_native(&workspace);
    for (damage, quality) in [
        ("name_length", "exact"),
        ("tag_cycle", "partial"),
        ("parent_cycle", "partial"),
        ("stack_size", "partial"),
        ("thread_cycle", "exact"),
    ] {
        let target = Running::ready(&workspace, &ruby.fixture("damage.rb", &[damage])).asleep();
        let snapshot = workspace.snapshot(&["--pid", &target.pid]);
        let victim =
            snapshot.threads.iter().find(|thread| thread.name.starts_with("victim")).unwrap();
        assert_eq!(
            (&*victim.quality, victim.frames.has_gap()),
            (quality, quality == "partial"),
            "{damage}: {:?}",
            victim.frames.names()
        );
        assert!(victim.name.len() < 20_000 && snapshot.thread("main").quality == "exact");
        workspace.record(&["--pid", &target.pid, "--duration", "100ms"], &[]);
    }
}

#[test]
fn methods_that_rubys_own_tail_calls_removed_come_back() {
    for ruby in Ruby::all() {
        let workspace = Workspace::new();
        let target = Running::ready(&workspace, &ruby.fixture("tail_calls.rb", &[])).asleep();
        let snapshot = workspace.snapshot(&["--pid", &target.pid, "--frames", "ruby"]);
        for (thread, expected) in [
            ("top", &[("Chain#first", 3, "inferred"), ("Chain#second", 4, "inferred")][..]),
            ("forked", &[("Chain#either", 7, "inferred")]),
            ("handed", &[("Chain#hand_over", 12, "ambiguous")]),
            ("sent", &[]),
        ] {
            let frames = &snapshot.thread(thread).frames;
            let restored = frames
                .0
                .iter()
                .filter_map(|frame| Some((&*frame.name, frame.line?, frame.certainty.as_deref()?)));
            assert_eq!(restored.collect::<Vec<_>>(), expected, "{ruby:?}");
            let (first, mut run) =
                (format!("Chain#{thread}"), Vec::from_iter(expected.iter().map(|lost| lost.0)));
            run.insert(0, &first);
            run.push("Chain#last");
            assert!(frames.has_run(&run), "{ruby:?}: {:?}", frames.names());
        }
    }
}
