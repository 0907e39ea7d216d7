//! Inlined frames and tail calls. The source of `hidden.c` gives the truth.

use std::fs;

use crate::support::*;

const WITH_DWARF: &str = "chain first~ second~ jumps_for_second+ third~ holder outer+ inner+ leaf";
const WITHOUT_DWARF: &str = "chain first~ second~ third~ holder leaf";

fn build(compiler: &str, flags: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    let compile = |arguments: &[&str]| {
        succeed(
            workspace
                .command(compiler)
                .args(["-shared", "-fPIC", "-O2", "-w"])
                .args(Ruby::system().includes())
                .args(flags)
                .args(arguments),
        );
    };
    compile(&[&fixture("across.c"), "-o", "libacross.so"]);
    compile(&[&fixture("hidden.c"), "-o", "hidden.so", "-L.", "-lacross", "-Wl,-rpath,$ORIGIN"]);
    workspace
}

fn waiting_in(workspace: &Workspace, method: &str) -> Running {
    Running::ready(
        workspace,
        &[
            Ruby::system().path,
            "--disable-gems".into(),
            "-r./hidden".into(),
            "-e".into(),
            method.into(),
        ],
    )
    .asleep()
}

/// The fixture's frames as words: `~` marks a tail call, `+` inlining and `?` doubt.
fn written(frames: &Frames) -> String {
    let is_ours = |frame: &&Frame| {
        frame.certainty.as_deref() == Some("ambiguous")
            || frame.module.as_ref().is_some_and(|module| {
                module.ends_with("hidden.so") || module.ends_with("libacross.so")
            })
    };
    let word = |frame: &Frame| match (frame.recovered.as_deref(), frame.certainty.as_deref()) {
        (_, Some("ambiguous")) => format!("({})?", frame.name),
        (Some("tail_call"), _) => format!("{}~", frame.name),
        (Some(_), _) => format!("{}+", frame.name),
        (None, _) => frame.name.clone(),
    };
    frames.0.iter().filter(is_ours).map(word).collect::<Vec<_>>().join(" ")
}

fn frames_of(workspace: &Workspace, target: &Running, options: &[&str]) -> Frames {
    workspace.snapshot(&[&["--pid", &target.pid], options].concat()).threads.remove(0).frames
}

#[test]
fn every_chain_with_one_path_comes_back_whole() {
    for (compiler, has_dwarf) in [("gcc", true), ("gcc", false), ("clang", true), ("clang", false)]
    {
        let workspace = build(compiler, if has_dwarf { &["-g"] } else { &[] });
        if compiler == "gcc" {
            let symbols = stdout(&succeed(workspace.command("nm").arg("hidden.so")));
            assert!(symbols.contains("split.cold"), "the fixture has no cold part");
        }
        let end = if has_dwarf { "holder outer+ inner+ leaf" } else { "holder leaf" };
        for (method, expected) in [
            ("chain", if has_dwarf { WITH_DWARF } else { WITHOUT_DWARF }.to_owned()),
            ("diamond", format!("diamond fork_in_road~ (left or right)? third~ {end}")),
            ("across", format!("across leaves_library~ across_library~ third~ {end}")),
            ("cold", "cold split rare leaf".to_owned()),
            ("recursion", "recursion recurse hop~ recurse hop~ recurse leaf".to_owned()),
            ("indirect", format!("indirect {end}")),
        ] {
            let target = waiting_in(&workspace, method);
            let frames = frames_of(&workspace, &target, &[]);
            assert_eq!(written(&frames), expected, "{compiler}, DWARF: {has_dwarf}");
            let physical: Vec<_> = expected
                .split(' ')
                .filter(|word| word.chars().all(|c| c.is_alphabetic() || c == '_') && *word != "or")
                .collect();
            assert_eq!(
                written(&frames_of(&workspace, &target, &["--no-recovered"])),
                physical.join(" ")
            );
            if method == "chain" {
                let certainty = frames.find("first").unwrap().certainty.as_deref();
                assert_eq!(
                    certainty,
                    Some(if has_dwarf { "recorded" } else { "inferred" }),
                    "{compiler}"
                );
                assert!(
                    stdout(&workspace.run(&["snapshot", "--pid", &target.pid]))
                        .contains("first [tail call]")
                );
            }
        }
    }
}

#[test]
fn inlined_frames_have_their_own_lines_and_gdb_knows_no_frame_that_we_lack() {
    let (workspace, source) =
        (build("gcc", &["-g"]), fs::read_to_string(fixture("hidden.c")).unwrap());
    for method in ["chain", "diamond", "across", "recursion"] {
        let target = waiting_in(&workspace, method);
        let frames = frames_of(&workspace, &target, &[]);
        let chain: &[&str] =
            if method == "chain" { &["holder", "outer", "inner", "first"] } else { &[] };
        for name in chain {
            let line = source
                .lines()
                .position(|line| line.contains(&format!(" int {name}(int x)")))
                .unwrap() as u32
                + 1;
            assert_eq!(
                frames.find(name).map(|frame| (frame.file.clone(), frame.line)),
                Some((Some(fixture("hidden.c")), Some(line)))
            );
        }
        let backtrace = stdout(&succeed(workspace.command("gdb").args([
            "-batch",
            "-p",
            &target.pid,
            "-ex",
            "backtrace",
        ])));
        let in_fixture =
            backtrace.lines().filter(|line| line.starts_with('#') && line.contains("/fixtures/"));
        let known: Vec<_> = in_fixture
            .map(|line| line.split(" (").next().unwrap().rsplit(' ').next().unwrap())
            .collect();
        let mut ours = frames.names().into_iter().rev();
        assert!(
            known.len() > 3 && known.iter().all(|name| ours.any(|own| own == *name)),
            "{known:?} in {:?}",
            frames.names()
        );
    }
}

#[test]
fn inlined_frames_have_names_where_lto_has_put_those_in_another_unit() {
    let workspace = build("gcc", &["-g", "-flto"]);
    let frames = frames_of(&workspace, &waiting_in(&workspace, "chain"), &[]);
    assert!(frames.has_run(&["holder", "outer", "inner"]), "{:?}", frames.names());
}

#[test]
fn cpp_and_rust_names_are_demangled() {
    let cpp = "#include <unistd.h>\nnamespace shop { struct Cart { static inline __attribute__((always_inline)) long total(int x) { char c; write(1, \"ready\\n\", 6); return read(0, &c, 1) + x; } }; }\n\
        extern \"C\" long Init_hidden() { return shop::Cart::total(1) * 2; }";
    let rust = "mod shop { #[inline(always)] pub fn total() -> usize { println!(\"ready\"); std::io::stdin().read_line(&mut String::new()).unwrap() } }\n\
        #[no_mangle] pub extern \"C\" fn Init_hidden() -> usize { shop::total() * 2 }";
    for (file, source, command, name) in [
        (
            "hidden.cpp",
            cpp,
            &["g++", "-shared", "-fPIC", "-O2", "-g", "-w"][..],
            "shop::Cart::total(int)",
        ),
        (
            "hidden.rs",
            rust,
            &["rustc", "--crate-type", "cdylib", "-O", "-g"],
            "hidden::shop::total",
        ),
    ] {
        let workspace = Workspace::new();
        succeed(workspace.command(command[0]).args(&command[1..]).args([
            &workspace.write(file, source),
            "-o",
            "hidden.so",
        ]));
        let frames = frames_of(&workspace, &waiting_in(&workspace, "nil"), &[]);
        assert!(
            written(&frames).starts_with(&format!("Init_hidden {name}+")),
            "{}",
            written(&frames)
        );
    }
}

fn shell(workspace: &Workspace, script: &str) {
    succeed(workspace.command("sh").args(["-ec", script]));
}

const SPLIT: &str =
    "mkdir store; objcopy --only-keep-debug hidden.so store/any-name; strip hidden.so;";

#[test]
fn debug_information_is_found_wherever_it_is_kept() {
    for (how, script, options) in [
        ("compressed", "objcopy --compress-debug-sections=zlib hidden.so".to_owned(), &[][..]),
        ("zstd", "objcopy --compress-debug-sections=zstd hidden.so".to_owned(), &[]),
        ("zdebug", "objcopy --compress-debug-sections=zlib-gnu hidden.so".to_owned(), &[]),
        (
            "checksum",
            "objcopy -R .note.gnu.build-id hidden.so; objcopy --only-keep-debug hidden.so h.dbg; strip hidden.so; objcopy --add-gnu-debuglink=h.dbg hidden.so".to_owned(),
            &[],
        ),
        (
            "debuglink",
            format!(
                "{SPLIT} mkdir .debug; mv store/any-name .debug/h.dbg; objcopy --add-gnu-debuglink=.debug/h.dbg hidden.so"
            ),
            &[],
        ),
        ("dwz", "cp hidden.so twin.so; dwz -m shared.debug hidden.so twin.so".to_owned(), &[]),
        ("directory", SPLIT.to_owned(), &["--debug-dir", "store"]),
        (
            "build id",
            format!(
                "{SPLIT} id=$(readelf -n hidden.so | sed -n 's/.*Build ID: //p'); mkdir -p ids/.build-id/${{id%${{id#??}}}}; mv store/any-name ids/.build-id/${{id%${{id#??}}}}/${{id#??}}.debug"
            ),
            &["--debug-dir", "ids"],
        ),
    ] {
        let workspace = build("gcc", &["-g"]);
        shell(&workspace, &script);
        assert_eq!(
            written(&frames_of(&workspace, &waiting_in(&workspace, "chain"), options)),
            WITH_DWARF,
            "{how}"
        );
    }
    let workspace = build("gcc", &[]);
    shell(
        &workspace,
        &format!(
            "{SPLIT} xz store/any-name; objcopy --add-section .gnu_debugdata=store/any-name.xz hidden.so"
        ),
    );
    assert_eq!(
        written(&frames_of(&workspace, &waiting_in(&workspace, "chain"), &[])),
        WITHOUT_DWARF,
        "MiniDebugInfo"
    );
}

#[test]
fn a_recording_has_inlined_frames_and_a_stripped_one_gets_them_later() {
    let longest = |report: Report| written(&report.stacks[0].frames);
    let workspace = build("gcc", &["-g"]);
    assert_eq!(
        longest(
            workspace
                .record(&["--pid", &waiting_in(&workspace, "chain").pid, "-d", "100ms"], &[])
                .0
        ),
        WITH_DWARF
    );

    shell(&workspace, SPLIT);
    assert!(
        longest(
            workspace
                .record(&["--pid", &waiting_in(&workspace, "chain").pid, "-d", "100ms"], &[])
                .0
        )
        .starts_with("hidden.so+0x")
    );
    fs::remove_file(workspace.path("hidden.so")).unwrap();
    assert_eq!(longest(workspace.report(&["--debug-dir", "store"])), WITH_DWARF);
}

#[test]
fn debuginfod_is_asked_when_it_is_configured() {
    let workspace = build("gcc", &["-g"]);
    shell(&workspace, SPLIT);
    let target = waiting_in(&workspace, "chain");
    // debuginfod can't be told where to listen, so it gets a network of its own with only loopback.
    if !is_root("a network namespace for debuginfod") {
        return;
    }
    let script = "busybox ip link set lo up; DEBUGINFOD_URLS= debuginfod -d :memory: -p 8002 -F store 2>/dev/null & \
        for try in $(seq 100); do \"$0\" snapshot -f json --pid $1 >stack.json 2>/dev/null; grep -q inlined stack.json && break; sleep 0.1; done; kill $!";
    let mut isolated = workspace.command("unshare");
    isolated.args(["--net", "sh", "-c", script, STACKBRAID, &target.pid]);
    succeed(
        isolated
            .env("DEBUGINFOD_URLS", "http://127.0.0.1:8002/")
            .env("DEBUGINFOD_CACHE_PATH", workspace.path("cache")),
    );
    let snapshot: Snapshot =
        serde_json::from_slice(&fs::read(workspace.path("stack.json")).unwrap()).unwrap();
    assert_eq!(written(&snapshot.threads[0].frames), WITH_DWARF);
}

#[test]
fn cut_or_mismatched_debug_information_gives_a_warning_and_the_other_frames() {
    let link = "objcopy --only-keep-debug hidden.so h.dbg; strip -g hidden.so; objcopy --add-gnu-debuglink=h.dbg hidden.so;";
    for (script, warning) in [
        (format!("{link} truncate -s 3000 h.dbg"), "h.dbg is cut short"),
        (format!("{link} cp libacross.so h.dbg"), "h.dbg belongs to another build"),
        ("objcopy --dump-section .debug_info=info hidden.so; truncate -s 300 info; objcopy --update-section .debug_info=info hidden.so".to_owned(), "hidden.so has damaged debug information"),
    ] {
        let workspace = build("gcc", &["-g"]);
        shell(&workspace, &script);
        let target = waiting_in(&workspace, "chain");
        assert!(stderr(&workspace.run(&["snapshot", "--pid", &target.pid])).contains(warning), "{warning}");
        assert_eq!(written(&frames_of(&workspace, &target, &[])), WITHOUT_DWARF);
    }
}

#[test]
fn a_lack_of_descriptors_is_not_blamed_on_a_debug_file() {
    let workspace = build("gcc", &["-g"]);
    shell(&workspace, &format!("{SPLIT} mv store/any-name store/hidden.so.debug"));
    workspace.record(&["--pid", &waiting_in(&workspace, "chain").pid, "-d", "100ms"], &[]);
    let report = [STACKBRAID, "report", "out.braid", "-f", "json", "--debug-dir", "store"];
    let mut outcomes = Vec::new();
    for limit in 4..16 {
        let mut limited = workspace.command("prlimit");
        let output = limited.arg(format!("--nofile={limit}")).args(report).output().unwrap();
        let (is_named, warnings) = (stdout(&output).contains("holder"), stderr(&output));
        assert!(is_named || warnings.contains("Too many open files"), "{limit}: {warnings}");
        assert!(!warnings.contains("cut short"), "{limit}: {warnings}");
        outcomes.push((warnings.contains("debug information can't be read"), is_named));
    }
    assert!(
        outcomes.iter().any(|&(warned, _)| warned) && outcomes.contains(&(false, true)),
        "{outcomes:?}"
    );
}

#[test]
fn an_interpreter_with_dwarf_shows_its_own_inlined_frames() {
    let Some(ruby) = Ruby::built("clang") else { return };
    let workspace = Workspace::new();
    let target = Running::ready(&workspace, &ruby.fixture("shapes.rb", &["forever"])).asleep();
    let (all, mixed) =
        (frames_of(&workspace, &target, &["--frames", "all"]), frames_of(&workspace, &target, &[]));
    assert!(all.0.iter().any(|frame| frame.recovered.as_deref() == Some("inlined")
        && frame.file.as_ref().unwrap().ends_with(".c")));
    assert_eq!(mixed.names()[..3], ["<main>", "Object#forever", "IO#gets"]);
}

#[test]
fn the_summary_says_what_ran_as_jit_code_and_how_long_compiling_took() {
    let Some(ruby) = Ruby::conda("3.4.8") else { return };
    let workspace = Workspace::new();
    // The demo alone keeps the compiler busy for too few samples.
    workspace.write(
        "compile.rb",
        "1000.times { |n| name = eval(\"def m#{n}(x) = x * #{n}\"); 40.times { send(name, 1) } }",
    );
    let ruby = ruby.with("--yjit").with("-r./compile");
    let (report, _) =
        workspace.record(&["--rate", "2000"], &ruby.running(&example("demo.rb"), &["0.5"]));
    assert!(
        report.count(|row| row.frames.find("Order#to_json").is_some_and(|frame| frame.compiled))
            * 2
            > report.samples_in("Order#to_json")
    );
    assert!(
        report
            .stacks
            .iter()
            .all(|row| row.frames.find("<main>").is_none_or(|frame| !frame.compiled))
    );
    let summary = workspace.text(&["--weight", "cpu"]);
    assert!(summary.contains("as JIT code") && summary.contains("The JIT spent"), "{summary}");
}
