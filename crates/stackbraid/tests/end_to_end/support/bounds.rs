//! Statistical bounds: the only checks that may be tried again.

use std::io::Write;
use std::time::Duration;

/// A shared machine stalls in spells, which would span runs that follow each other at once.
const PAUSES_BEFORE_RETRIES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(30)];

/// The bounds on shares, times and numbers of samples that one run has missed.
#[derive(Default)]
pub struct Bounds(Vec<String>);

impl Bounds {
    #[track_caller]
    pub fn require(&mut self, holds: bool, what: &str) {
        if !holds {
            self.0.push(format!("{}: {what}", std::panic::Location::caller()));
        }
    }

    #[track_caller]
    pub fn near(&mut self, found: f64, expected: f64, tolerance: f64, what: &str) {
        let what = format!("{what}: {found:.4}, not {expected:.4} ± {tolerance:.4}");
        self.require((found - expected).abs() <= tolerance, &what);
    }
}

/// Runs a check up to three times, until it meets its [`Bounds`]. A failed assertion ends it at once.
#[track_caller]
pub fn statistical(check: impl Fn(&mut Bounds)) {
    let mut pauses = PAUSES_BEFORE_RETRIES.into_iter();
    loop {
        let mut bounds = Bounds::default();
        check(&mut bounds);
        if bounds.0.is_empty() {
            return;
        }
        let missed = bounds.0.join("\n");
        let Some(pause) = pauses.next() else { panic!("a third run missed its bounds:\n{missed}") };
        // Unlike `eprintln!`, this is not captured.
        std::io::stderr().write_all(format!("RETRY: {missed}\n").as_bytes()).unwrap();
        std::thread::sleep(pause);
    }
}

/// Runs a check that must meet its [`Bounds`] the first time.
#[track_caller]
pub fn once(check: impl FnOnce(&mut Bounds)) {
    let mut bounds = Bounds::default();
    check(&mut bounds);
    assert!(bounds.0.is_empty(), "{}", bounds.0.join("\n"));
}
