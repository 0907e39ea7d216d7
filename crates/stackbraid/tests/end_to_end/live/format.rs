//! The recording's format.

use std::fs;

use crate::support::*;

#[test]
fn a_steady_load_takes_under_twelve_bytes_a_sample() {
    for backend in backends() {
        measured(|| {
            let workspace = Workspace::new();
            let options = ["--backend", backend, "--rate", "500", "--clock", "cpu"];
            let (report, _) =
                workspace.record(&options, &Ruby::system().fixture("shop.rb", &["4", "1"]));
            let (bytes, samples) =
                (fs::metadata(workspace.path("out.braid")).unwrap().len(), report.count(|_| true));
            assert!(bytes < 12 * samples, "{bytes} bytes for {samples} samples on {backend}");
        });
    }
}

#[test]
fn a_recording_of_format_2_opens_whole() {
    let workspace = Workspace::new();
    workspace.write("out.braid", fs::read(fixture("../recordings/version-2.braid")).unwrap());
    assert_eq!(stderr(&workspace.run(&["report", "out.braid"])), "");
    // It is the file of format 1, written again.
    let second = workspace.report(&["--frames", "all"]);
    workspace.write("out.braid", fs::read(fixture("../recordings/version-1.braid")).unwrap());
    assert_eq!(format!("{second:?}"), format!("{:?}", workspace.report(&["--frames", "all"])));
}
