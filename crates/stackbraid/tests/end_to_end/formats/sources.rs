//! A report quotes only the source that ran, and that the target's user may read.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use super::shop::{RUNNING, Script, ruby};
use crate::support::*;

fn write(workspace: &Workspace, name: &str, text: &str, mode: u32) {
    fs::set_permissions(workspace.write(name, text), Permissions::from_mode(mode)).unwrap();
}

fn recording_of(workspace: &Workspace, files: &[&str]) {
    let mut script = Script::begin(workspace);
    script.thread((1, "quoting"), 1, "main");
    for file in files {
        let path = workspace.path(file);
        let is_regular = fs::metadata(&path).unwrap().is_file();
        script.ran(file, &if is_regular { fs::read_to_string(path).unwrap() } else { "".into() });
        script.spend(1, 0..1, RUNNING, &[&ruby("run", file, 1)]);
    }
    script.end();
}

#[test]
fn only_regular_source_files_of_a_sensible_size_are_quoted() {
    let workspace = Workspace::new();
    workspace.write("plain.rb", "\u{feff}the_plain_line\r\n");
    workspace.write("script", "#!/the/script");
    workspace.write("settings.yml", "not_quoted");
    workspace.write("large.rb", "not_quoted\n".repeat(500_000));
    nix::unistd::mkfifo(&*workspace.path("pipe.rb"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    recording_of(&workspace, &["plain.rb", "script", "settings.yml", "large.rb", "pipe.rb"]);
    for format in ["lines", "html"] {
        let text = workspace.text(&["--source", "--format", format]);
        let causes = ["not look like source", "larger than 4 MiB", "not a regular file"];
        for words in ["the_plain_line", "#!/the/script"].into_iter().chain(causes) {
            assert!(text.contains(words), "{words} in {format}");
        }
        assert!(!text.contains("not_quoted") && !text.contains("has changed since"), "{format}");
    }
}

#[test]
fn report_reads_source_as_the_recordings_owner() {
    if !is_root("reading as another user") {
        return;
    }
    let workspace = Workspace::new();
    write(&workspace, "private.rb", "the_private_line", 0o600);
    write(&workspace, "public.rb", "the_public_line", 0o644);
    recording_of(&workspace, &["private.rb", "public.rb"]);
    assert!(workspace.text(&["--format", "lines"]).contains("the_private_line"));
    fs::copy(workspace.path("out.braid"), workspace.path("roots.braid")).unwrap();
    chown(workspace.path("out.braid"), Some(65534), Some(65534)).unwrap();
    for options in
        [&["-f", "lines"][..], &["-f", "html", "--source"], &["-f", "lines", "roots.braid"]]
    {
        let text = workspace.text(options);
        assert!(text.contains("the_public_line") && !text.contains("the_private_line"));
    }
}

#[test]
fn record_reads_source_as_the_target_and_from_its_directory() {
    if !is_root("reading as another user") {
        return;
    }
    let (workspace, elsewhere) = (Workspace::new(), Workspace::new());
    write(&workspace, "private.rb", "the_private_line", 0o600);
    let code = "eval('def wait = sleep', binding, __dir__ + '/private.rb')\nputs 'ready'; $stdout.flush\nwait # own";
    write(&workspace, "app.rb", code, 0o644);
    let mut ruby = workspace.command(Ruby::system().path);
    let mut target =
        as_nobody(ruby.arg("app.rb")).stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(target.stdout.as_mut().unwrap(), &mut [0; 5]).unwrap();
    let pid = target.id().to_string();
    let output = elsewhere.run(&["record", "--pid", &pid, "-d", "500ms", "-f", "lines", "-o", "-"]);
    target.kill().and_then(|()| target.wait()).unwrap();
    let text = stdout(&output);
    assert!(text.contains("wait # own") && text.contains("Permission denied"), "{text}");
    assert!(!text.contains("the_private_line"));
}

/// A script that sleeps on a line with this comment.
fn app(comment: &str) -> String {
    format!("puts 'ready'; $stdout.flush\nsleep(*ARGV.map(&:to_f)) # {comment}\n")
}

fn words(line: &str) -> Vec<String> {
    [Ruby::system().path].into_iter().chain(line.split(' ').map(str::to_owned)).collect()
}

/// The hot lines of `recorded`'s recording, as `report` gives them in `directory`.
fn lines_in(directory: &Workspace, recorded: &Workspace) -> String {
    let recording = recorded.path("out.braid");
    stdout(&succeed(&mut directory.stackbraid(&["report", &recording, "--format", "lines"])))
}

#[test]
fn a_file_is_quoted_only_if_it_is_the_one_that_ran() {
    for ruby in Ruby::all() {
        let (workspace, elsewhere) = (Workspace::new(), Workspace::new());
        let file = workspace.write("app.rb", app("the one"));
        elsewhere.write("app.rb", app("another"));
        workspace.record(&[], &ruby.running("app.rb", &["0.3"]));
        let text = lines_in(&elsewhere, &workspace);
        assert!(text.contains("# the one") && !text.contains("another"), "{ruby:?}: {text}");

        // The same length and the same mtime.
        let modified = fs::metadata(&file).unwrap().modified().unwrap();
        workspace.write("app.rb", app("another"));
        fs::File::open(&file).unwrap().set_modified(modified).unwrap();
        let text = lines_in(&workspace, &workspace);
        assert!(text.contains("has changed since it ran") && !text.contains("another"), "{text}");

        elsewhere.write("app.rb", app("the one"));
        assert!(lines_in(&elsewhere, &workspace).contains("# the one"));
    }
}

#[test]
fn a_program_that_has_changed_its_directory_is_quoted_from_where_it_began() {
    let (workspace, elsewhere) = (Workspace::new(), Workspace::new());
    workspace.write("app.rb", format!("Dir.chdir '{}'; {}", elsewhere.path(""), app("the one")));
    elsewhere.write("app.rb", app("another"));
    let target = Running::ready(&workspace, &words("app.rb"));
    let options = ["record", "--pid", &target.pid, "-d", "300ms", "-f", "lines", "-o", "-"];
    let text = stdout(&succeed(&mut elsewhere.stackbraid(&options)));
    assert!(text.contains("# the one") && !text.contains("another"), "{text}");
}

#[test]
fn a_file_that_was_replaced_under_a_running_server_is_not_quoted() {
    let workspace = Workspace::new();
    let forks = "$stdout.sync = true; puts 'ready'; gets; puts fork { sleep 60 }; sleep";
    workspace.write("app.rb", forks);
    let mut server = Running::ready(&workspace, &words("app.rb"));
    pause(50);
    workspace.write("app.rb", "deployed_later");
    pause(50);
    let worker = server.ask("fork");
    for pid in [&server.pid, &worker] {
        workspace.record(&["--pid", pid, "--duration", "300ms"], &[]);
        let text = lines_in(&workspace, &workspace);
        assert!(text.contains("after the program began") && !text.contains("deployed"), "{text}");
    }
    send(worker.parse().unwrap(), nix::sys::signal::Signal::SIGKILL);
}

#[test]
fn of_two_files_of_one_name_neither_is_quoted() {
    let (workspace, elsewhere) = (Workspace::new(), Workspace::new());
    workspace.write("app.rb", app("the first"));
    elsewhere.write("app.rb", app("the second"));
    let script = r#""$0" app.rb 0.3; cd "$1"; "$0" app.rb 0.3"#;
    let command = ["sh", "-c", script, &Ruby::system().path, &elsewhere.path("")];
    workspace.record(&[], &command.map(str::to_owned));
    let text = lines_in(&workspace, &workspace);
    assert!(text.contains("several files") && !text.contains("# the"), "{text}");
}

#[test]
fn c_source_that_was_edited_after_the_build_is_not_quoted() {
    let workspace = Workspace::new();
    let code =
        |comment| format!("int main() {{ for (volatile int i = 0; i < 3e8; i++); }} // {comment}");
    let source = workspace.write("spin.c", code("the one"));
    succeed(workspace.command("gcc").args(["-g", "-o", "spin", &source]));
    workspace.record(&[], &["./spin".into()]);
    assert!(lines_in(&workspace, &workspace).contains("// the one"));
    workspace.write("spin.c", code("another"));
    workspace.record(&[], &["./spin".into()]);
    let text = lines_in(&workspace, &workspace);
    assert!(text.contains("after it was compiled") && !text.contains("another"), "{text}");
}
