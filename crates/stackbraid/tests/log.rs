//! `STACKBRAID_LOG`, on a Ruby whose stack is deeper than a sample copies.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const DEEP: &str = "def down(n) = n.zero? ? (puts; $stdout.flush; gets) : down(n - 1); down(5000)";

#[test]
fn the_debug_log_says_why_a_frame_is_a_gap_and_is_off_by_default() {
    let mut ruby = Command::new("/usr/bin/ruby");
    ruby.args(["--disable-gems", "-e", DEEP]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut ruby = ruby.spawn().unwrap();
    BufReader::new(ruby.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let [debug, default, mistyped] = [Some("debug"), None, Some("loud")].map(|level| {
        let mut snapshot = Command::new(env!("CARGO_BIN_EXE_stackbraid"));
        snapshot.args(["snapshot", "--pid", &ruby.id().to_string()]).env_remove("STACKBRAID_LOG");
        snapshot.envs(level.map(|level| ("STACKBRAID_LOG", level))).output().unwrap()
    });
    ruby.kill().unwrap();
    ruby.wait().unwrap();

    for output in [&debug, &default, &mistyped] {
        assert!(output.status.success(), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stdout).contains("[Ruby stack cut]"));
    }
    let [debug, default, mistyped] =
        [debug, default, mistyped].map(|output| String::from_utf8(output.stderr).unwrap());
    let reason = "gap [Ruby stack cut]: the root of the VM stack was not copied";
    assert!(debug.contains(reason) && debug.contains("cache of iseqs hits="), "{debug}");
    assert_eq!(default, "");
    assert!(mistyped.contains("STACKBRAID_LOG=loud names no level"), "{mistyped}");
}
