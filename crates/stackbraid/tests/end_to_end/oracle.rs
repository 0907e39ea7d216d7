//! A few of the generated programs that `bench/oracle.rb` judges.

use std::process::Command;

use crate::support::*;

/// Returns what it printed, if its check failed.
fn judge(backend: &str, options: &str) -> Option<String> {
    let script = format!("{}/../../bench/oracle.rb", env!("CARGO_MANIFEST_DIR"));
    let mut oracle = Command::new(Ruby::system().path);
    oracle.arg(script).args(["--profilers", backend]).args(options.split(' '));
    let output = oracle.env("STACKBRAID", STACKBRAID).output().unwrap();
    let printed = format!("{options}\n{}{}", stdout(&output), stderr(&output));
    assert!(output.status.success() || stderr(&output).starts_with("the check of"), "{printed}");
    (!output.status.success()).then_some(printed)
}

#[test]
fn no_frame_of_a_generated_program_is_wrong() {
    if Ruby::conda("3.4.8").and(Ruby::conda("4.0.6")).is_none() {
        return;
    }
    for backend in backends() {
        let options =
            "--programs 3 --rubies system,conda-3.4.8+yjit,conda-4.0.6 --seconds 1 --rate 2000";
        if let Some(printed) = judge(backend, options) {
            panic!("{printed}");
        }
    }
}

#[test]
fn each_methods_cpu_time_is_within_three_points_of_its_own_clock() {
    for backend in backends() {
        let kinds: &[&str] = match *backend {
            "ebpf" => &["in_step", "hand_off", "commands"],
            _ => &["in_step"],
        };
        for kind in kinds {
            statistical(|bounds| {
                let missed =
                    judge(backend, &format!("--only {kind} --check cpu --seconds 4 --rate 1000"));
                bounds.require(missed.is_none(), &missed.unwrap_or_default());
            });
        }
    }
}

#[test]
fn each_methods_wall_time_is_within_three_points_beside_short_sleeps() {
    for backend in backends() {
        statistical(|bounds| {
            let missed = judge(backend, "--only naps --check wall --seconds 3 --rate 1000");
            bounds.require(missed.is_none(), &missed.unwrap_or_default());
        });
    }
}
