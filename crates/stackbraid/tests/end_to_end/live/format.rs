//! The recording's format.

use std::fs;

use crate::support::*;

#[test]
fn a_steady_load_takes_under_twelve_bytes_a_sample() {
    for backend in backends() {
        statistical(|bounds| {
            let workspace = Workspace::new();
            let options = ["--backend", backend, "--rate", "500", "--clock", "cpu"];
            let (report, _) =
                workspace.record(&options, &Ruby::system().fixture("shop.rb", &["4", "1"]));
            let (bytes, samples) =
                (fs::metadata(workspace.path("out.braid")).unwrap().len(), report.count(|_| true));
            bounds.require(
                bytes < 12 * samples,
                &format!("{bytes} bytes for {samples} samples on {backend}"),
            );
        });
    }
}
