//! A report quotes only the source that the target's user may read.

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
    files.iter().for_each(|file| script.spend(1, 0..1, RUNNING, &[&ruby("run", file, 1)]));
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
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(1);
    fs::File::open(workspace.path("plain.rb")).unwrap().set_modified(later).unwrap();
    assert!(workspace.text(&["--format", "lines"]).contains("has changed since"));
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
    let code =
        "eval('def wait = sleep', binding, 'private.rb')\nputs 'ready'; $stdout.flush\nwait # own";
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
