//! True order: chains that cross between Ruby and C are generated, so the truth is known.

use std::fmt::Write;

use crate::support::*;

/// A way from the Ruby method `step` to the Ruby method `next`. In the code, `@` stands for the
/// link's number. Every name that the chain is checked by has `_@` in it.
struct Crossing {
    /// The body of `step`.
    ruby: &'static str,
    /// Other Ruby definitions.
    definitions: &'static str,
    /// The body of `VALUE c_@(VALUE self)`, which implements `Object#cm_@`.
    c: &'static str,
    /// Other C definitions.
    helpers: &'static str,
    /// The frames between `step` and `next`.
    between: &'static [&'static str],
    /// The C methods that Ruby calls on the way although the code does not name them.
    implied: &'static str,
}

const PLAIN: Crossing = Crossing {
    ruby: "cm_@",
    definitions: "",
    c: "return self;",
    helpers: "",
    between: &[],
    implied: "",
};
const BLOCK: &str = "block in Object#step_@";

const CROSSINGS: &[Crossing] = &[
    Crossing { ruby: "NEXT", ..PLAIN },
    Crossing { c: "CALL_NEXT; return self;", between: &["Object#cm_@", "c_@"], ..PLAIN },
    Crossing {
        ruby: "cm_@ { NEXT }",
        c: "rb_yield(self); return self;",
        between: &["Object#cm_@", "c_@", BLOCK],
        ..PLAIN
    },
    Crossing {
        c: "int state; rb_protect(h_@, self, &state); return self;",
        helpers: "WHOLE VALUE h_@(VALUE self) { CALL_NEXT; return self; }",
        between: &["Object#cm_@", "c_@", "h_@"],
        ..PLAIN
    },
    // The ensure function runs while the frame of a C method that raised is still on the VM's stack.
    Crossing {
        ruby: "begin; cm_@; rescue ZeroDivisionError; end",
        c: "rb_ensure(divide_by_zero, self, h_@, self); return self;",
        implied: "/ new initialize exception backtrace ===",
        helpers: "WHOLE VALUE h_@(VALUE self) { CALL_NEXT; return self; }",
        between: &["Object#cm_@", "c_@", "h_@"],
        ..PLAIN
    },
    Crossing {
        c: "rb_block_call(rb_ary_new_from_args(1, self), rb_intern(\"each_with_index\"), 0, 0, h_@, self); return self;",
        helpers: "WHOLE VALUE h_@(RB_BLOCK_CALL_FUNC_ARGLIST(item, self)) { CALL_NEXT; return self; }",
        between: &["Object#cm_@", "c_@", "h_@"],
        ..PLAIN
    },
    Crossing {
        c: "VALUE pair[] = {self, self}; qsort(pair, 2, sizeof self, h_@); return self;",
        helpers: "WHOLE int h_@(const void *a, const void *b) { VALUE self = *(VALUE *)a; CALL_NEXT; return 0; }",
        between: &["Object#cm_@", "c_@", "h_@"],
        ..PLAIN
    },
    Crossing {
        c: "rb_thread_call_without_gvl(g_@, (void *)self, 0, 0); return self;",
        helpers: "WHOLE void *h_@(void *it) { VALUE self = (VALUE)it; CALL_NEXT; return 0; }
                  WHOLE void *g_@(void *it) { rb_thread_call_with_gvl(h_@, it); return 0; }",
        between: &["Object#cm_@", "c_@", "g_@", "h_@"],
        ..PLAIN
    },
    // The C function leaves by a tail call, and comes back from its method entry.
    Crossing {
        c: "return h_@(self);",
        helpers: "WHOLE VALUE h_@(VALUE self) { CALL_NEXT; return self; }",
        between: &["Object#cm_@", "c_@", "h_@"],
        ..PLAIN
    },
    // So many arguments that the VM's invoker keeps a frame.
    Crossing {
        ruby: "many_@(1, 2, 3, 4, 5, 6, 7)",
        c: "rb_define_method(rb_cObject, \"many_@\", h_@, 7); return self;",
        definitions: "cm_@",
        helpers: "WHOLE VALUE h_@(VALUE self, VALUE a, VALUE b, VALUE c, VALUE d, VALUE e, VALUE f, VALUE g) { CALL_NEXT; return self; }",
        between: &["Object#many_@", "h_@"],
        ..PLAIN
    },
    Crossing {
        ruby: "Ghost_@.new.anything",
        implied: "initialize",
        definitions: "class Ghost_@; def method_missing(*) = NEXT; end",
        between: &["Ghost_@#method_missing"],
        ..PLAIN
    },
    Crossing { ruby: "eval('NEXT')", between: &["Object#step_@"], ..PLAIN },
    Crossing {
        ruby: "{ 1 => 1 }.merge(BIG)[Key_@.new]",
        implied: "initialize []",
        definitions: "class Key_@; def hash = (NEXT; 1); end",
        between: &["Key_@#hash"],
        ..PLAIN
    },
    Crossing {
        ruby: "[Same_@.new] == [1]",
        implied: "initialize",
        definitions: "class Same_@; def ==(_) = NEXT; end",
        between: &["Same_@#=="],
        ..PLAIN
    },
    Crossing {
        ruby: "a = Rank_@.new; [a, a].max",
        implied: "initialize",
        definitions: "class Rank_@; def <=>(_) = (NEXT; 0); end",
        between: &["Rank_@#<=>"],
        ..PLAIN
    },
    Crossing {
        ruby: "Made_@.new",
        definitions: "class Made_@; def initialize = NEXT; end",
        between: &["Made_@#initialize"],
        ..PLAIN
    },
    Crossing {
        ruby: "\"#{Text_@.new}\"",
        implied: "initialize",
        definitions: "class Text_@; def to_s = (NEXT; ''); end",
        between: &["Text_@#to_s"],
        ..PLAIN
    },
    Crossing {
        ruby: "[self].each(&:cm_@)",
        c: "CALL_NEXT; return self;",
        between: &["Object#cm_@", "c_@"],
        ..PLAIN
    },
    Crossing {
        ruby: "method(:cm_@).call",
        c: "CALL_NEXT; return self;",
        between: &["Object#cm_@", "c_@"],
        ..PLAIN
    },
    Crossing { ruby: "instance_eval { NEXT }", between: &[BLOCK], ..PLAIN },
    Crossing { ruby: "catch(:out) { NEXT; throw :out }", between: &[BLOCK], ..PLAIN },
    Crossing { ruby: "keep = proc { NEXT }; keep.call", between: &[BLOCK], ..PLAIN },
    Crossing {
        ruby: "(1..1).lazy.map { NEXT }.first(1)",
        implied: "each size new initialize << yield proc",
        between: &[BLOCK],
        ..PLAIN
    },
    Crossing { ruby: "'a'.sub(/a/) { NEXT }", implied: "to_s", between: &[BLOCK], ..PLAIN },
    Crossing {
        ruby: "begin; raise 'x'; rescue RuntimeError; NEXT; end",
        implied: "new initialize exception backtrace ===",
        between: &["rescue in Object#step_@"],
        ..PLAIN
    },
];

struct Chain {
    ruby: String,
    c: String,
    truth: Vec<String>,
    /// The code of each step, in both languages.
    steps: Vec<String>,
}

/// How many seconds each part of a chain's run takes, and the rate at which it is sampled.
fn pace() -> (f64, u32) {
    if slowdown() > 1 { (2.0, 30) } else { (0.1, 2000) }
}

/// Every crossing once, in a random order.
fn generate(seed: u64) -> Chain {
    let mut order: Vec<&Crossing> = CROSSINGS.iter().collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    let mut chain = Chain {
        ruby: format!("require '{}'\nrequire 'chain'\nBIG = (2..20).to_h {{ [_1, 1] }}\n", fixture("support")),
        c: "#include <ruby.h>\n#include <ruby/thread.h>\n\
            #define WHOLE static __attribute__((noipa, optimize(\"no-optimize-sibling-calls\")))\n\
            static VALUE divide_by_zero(VALUE self) { return rb_funcall(INT2FIX(1), '/', 1, INT2FIX(0)); }\n"
            .to_owned(),
        truth: Vec::new(),
        steps: Vec::new(),
    };
    let mut init = String::new();
    for (number, crossing) in order.iter().enumerate() {
        let fill = |text: &str| {
            let text = text.replace("CALL_NEXT", "rb_funcall(self, rb_intern(\"NEXT\"), 0)");
            text.replace("NEXT", &format!("step_{}", number + 1)).replace('@', &number.to_string())
        };
        writeln!(
            chain.ruby,
            "{}",
            fill(&format!("{}\ndef step_@\n{}\nnil\nend", crossing.definitions, crossing.ruby))
        )
        .unwrap();
        writeln!(
            chain.c,
            "{}",
            fill(&format!(
                "{}\nstatic VALUE c_@(VALUE self) {{ {} }}",
                crossing.helpers, crossing.c
            ))
        )
        .unwrap();
        let code = [crossing.ruby, crossing.definitions, crossing.c, crossing.helpers];
        chain.steps.push(fill(&[&code[..], &[crossing.implied]].concat().join(" ")));
        init += &fill("rb_define_method(rb_cObject, \"cm_@\", c_@, 0);\n");
        chain.truth.extend(["Object#step_@"].iter().chain(crossing.between).map(|name| fill(name)));
    }
    chain.truth.push(format!("Object#step_{}", order.len()));
    // Half the time the leaf does nothing, so that samples land in all the calls and returns. The
    // sleeps let names be read that a busy start or the exit would take away.
    writeln!(
        chain.ruby,
        "def step_{} = count_to($work)\n\
         def run = [0, 20_000].each {{ |work| $work = work; finish = cpu_now + {seconds}; step_0 while cpu_now < finish }}\n\
         spin(0.02); sleep 0.2 * {slow}; run; Thread.new {{ run }}.join; Fiber.new {{ run }}.resume; sleep 0.03 * {slow}",
        order.len(),
        seconds = pace().0,
        slow = slowdown()
    )
    .unwrap();
    writeln!(chain.c, "void Init_chain(void) {{\n{init}}}").unwrap();
    chain
}

fn check(ruby: &Ruby, seed: u64) {
    let (workspace, chain) = (Workspace::new(), generate(seed));
    ruby.compile(&workspace, &workspace.write("chain.c", &chain.c), &[]);
    let script = workspace.write("run.rb", &chain.ruby);
    let variants =
        [vec![ruby.clone()], ruby.with_jits(&["--yjit", "--yjit-perf", "--zjit"])].concat();
    for (ruby, backend) in
        variants.iter().flat_map(|ruby| backends().iter().map(move |backend| (ruby, backend)))
    {
        let context = format!("{ruby:?} on {backend}, seed {seed}");
        let command = ruby.with("--disable-gems").running(&script, &[]);
        statistical(|bounds| {
            let rate = pace().1.to_string();
            let options = ["--backend", backend, "--rate", &rate, "--clock", "cpu"];
            let (report, _) = workspace.record(&options, &command);
            // `--yjit-perf` leaves this behind.
            let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", report.stacks[0].pid));
            compare(&report, &chain, !ruby.flags.is_empty(), &context, bounds);
        });
    }
}

/// Panics at a wrong order or a wrong name. Enough samples must show the whole chain.
fn compare(report: &Report, chain: &Chain, has_jit: bool, context: &str, bounds: &mut Bounds) {
    let (mut whole, mut compiled) = (0, 0);
    for row in report.exact().filter(|row| row.frames.has("Object#step_0")) {
        let mut names = row.frames.names();
        names.retain(|name| chain.truth.iter().any(|true_name| true_name == name));
        assert!(
            names.iter().eq(chain.truth.iter().take(names.len())),
            "{context}: {:#?}\nis not in {:#?}",
            row.frames.names(),
            chain.truth
        );
        assert!(!row.frames.has_gap(), "{context}: {:?}", row.frames.names());
        assert_c_methods_are_called(row, chain, context);
        whole += if names.len() == chain.truth.len() { row.samples } else { 0 };
        compiled +=
            if row.frames.0.iter().any(|frame| frame.kind == "jit") { row.samples } else { 0 };
    }
    let in_chain = report.samples_in("Object#step_0");
    // The chain collects garbage every few milliseconds, which takes its evals' names away. That
    // is no fault of the order, and real programs bound it in their own tests.
    let breaks_order =
        |frame: &Frame| frame.kind == "gap" && frame.name != "[Ruby frame whose name is gone]";
    let partial = report
        .count(|row| row.frames.has("Object#step_0") && row.frames.0.iter().any(breaks_order));
    let is_enough = whole > 50 && partial * 50 < in_chain && (compiled > 0 || !has_jit);
    assert!(has_jit || compiled == 0, "{context}");
    let counts = format!("{whole} whole, {partial} partial and {compiled} compiled of {in_chain}");
    bounds.require(is_enough, &format!("{context}: {counts}"));
}

/// Each C method in the chain is one that the step above it calls.
fn assert_c_methods_are_called(row: &Row, chain: &Chain, context: &str) {
    let mut step = None;
    for frame in &row.frames.0 {
        if let Some(number) = frame.name.strip_prefix("Object#step_") {
            step = chain.steps.get(number.parse::<usize>().unwrap());
        } else if frame.kind == "cfunc"
            && let Some(code) = step
        {
            let method = frame.name.rsplit(['#', '.']).next().unwrap();
            assert!(code.contains(method), "{context}: {} under `{code}`", frame.name);
        }
    }
}

#[test]
fn no_exact_sample_disagrees_with_a_generated_chain() {
    Ruby::all().iter().zip(1..).for_each(|(ruby, seed)| check(ruby, seed));
}

#[test]
fn nor_does_one_on_a_ruby_that_is_unoptimised_or_built_by_clang_with_lto_or_for_musl() {
    Ruby::all_built().iter().zip(11..).for_each(|(ruby, seed)| check(ruby, seed));
}

#[test]
fn nor_does_one_on_a_series_that_has_no_table_and_is_read_from_its_dwarf() {
    let workspace = Workspace::new();
    Ruby::built("clang").inspect(|ruby| check(&ruby.disguised_as("9.1.0", &workspace), 21));
}

/// For a Ruby that the tests don't install, such as a preview of the next series.
#[test]
#[ignore = "run by hand, with the path of a ruby in RUBY"]
fn nor_does_one_on_the_ruby_that_is_named() {
    let ruby = Ruby { path: std::env::var("RUBY").unwrap(), flags: Vec::new() };
    (31..34).for_each(|seed| check(&ruby, seed));
}

#[test]
fn the_reference_example_has_each_frame_in_its_place() {
    for ruby in Ruby::all().iter().flat_map(Ruby::with_and_without_yjit).chain(Ruby::all_built()) {
        let workspace = Workspace::new();
        ruby.compile(&workspace, &example("reference/foo.c"), &[]);
        let command = ruby.with("--disable-gems").running(&example("reference/reference.rb"), &[]);
        let (all, _) = workspace.record(&["--rate", "500"], &command);
        let yielding = ["Kernel#foo", "rb_foo"];
        for (view, expected) in [
            (
                "ruby",
                vec![
                    "<main>",
                    "Integer#times",
                    "block in <main>",
                    "Kernel#foo",
                    "block (2 levels) in <main>",
                    "Kernel#foo",
                    "block (3 levels) in <main>",
                    "Object#do_something",
                ],
            ),
            ("mixed", [&["block in <main>"], &yielding[..]].concat()),
            ("mixed", [&["block (2 levels) in <main>"], &yielding[..]].concat()),
            ("mixed", vec!["rb_foo", "block (3 levels) in <main>", "Object#do_something"]),
            ("all", vec!["Kernel#foo", "rb_foo", "rb_yield"]),
        ] {
            let report = workspace.report(&["--frames", view, "--no-recovered"]);
            let hottest = report
                .stacks
                .iter()
                .filter(|row| row.frames.has("<main>"))
                .max_by_key(|row| row.samples)
                .unwrap();
            assert!(
                hottest.frames.has_run(&expected)
                    && (view == "all" || hottest.frames.names()[0] == "<main>"),
                "{ruby:?}: {:?}",
                hottest.frames.names()
            );
        }
        let native = workspace.report(&["--frames", "native"]);
        assert!(
            native
                .stacks
                .iter()
                .flat_map(|row| &row.frames.0)
                .all(|frame| !["ruby", "cfunc"].contains(&&*frame.kind))
        );
        for row in all.exact().filter(|row| row.frames.has("Object#do_something")) {
            let block = row
                .frames
                .0
                .iter()
                .position(|frame| frame.name == "block (3 levels) in <main>")
                .unwrap();
            let engine =
                row.frames.0[..block].iter().rfind(|frame| frame.recovered.is_none()).unwrap();
            let may_be_engine = ["vm_exec_core", "[yjit]", "rb_vm_exec", "vm_exec"]
                .contains(&&*engine.name)
                || engine.name.contains("+0x");
            assert!(may_be_engine, "{ruby:?}: {:?}", row.frames.names());
        }
    }
}
