//! Feeds the fuzzer's bytes to the parser that `FUZZ` names. See `run`.

#![no_main]

use std::io::{self, Cursor};
use std::sync::LazyLock;

use stackbraid_arch::{Address, Interpreter, Memory};
use stackbraid_export::{firefox, json, pprof};
use stackbraid_inspect::fuzzing::Dump;
use stackbraid_profile::aggregate::{Detail, Loader, Profile, Selection, Weight};
use stackbraid_profile::recording::fuzzing as recording;
use stackbraid_report::{html, summary};

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ").expect("FUZZ is set"));

thread_local! {
    static DUMP: Dump = Dump::open(PARSER.as_ref()).expect("FUZZ is a parser or a core file");
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match PARSER.as_str() {
    "recording" => {
        let file = recording::file_of(bytes);
        _ = (recording::read(bytes), recording::read(&file));
        report(&file);
    }
    "collapsed" => report(bytes),
    "core" => core(bytes),
    "interpreter" =>
        _ = Interpreter::new(&Repeated(bytes), Address(64)).call(Address(0), &[1, 4096]),
    "dotnet" => stackbraid_dotnet::fuzzing::parse(bytes),
    _ => _ = DUMP.with(|dump| dump.read_with_faults(bytes)),
});

fn report(file: &[u8]) {
    type Writer = fn(&Profile, Weight, &mut dyn io::Write) -> io::Result<()>;
    let formats: [(Detail, Writer); _] = [
        (summary::DETAIL, summary::write),
        (json::DETAIL, json::write),
        (html::DETAIL, html::write),
        (firefox::DETAIL, firefox::write),
        (pprof::DETAIL, pprof::write),
    ];
    for (detail, write) in formats {
        let mut loader = Loader::new(Selection { detail, ..Selection::default() });
        if loader.add(Cursor::new(file), &mut |_| None).is_err() {
            return;
        }
        let Ok(profile) = loader.finish() else { return };
        _ = write(&profile, profile.default_weight(), &mut io::sink());
    }
}

fn core(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, bytes).expect("it can be written");
    _ = Dump::open(file.path()).map(|dump| dump.read_with_faults(&[]));
}

/// An address space that is filled with the same bytes over and over.
struct Repeated<'a>(&'a [u8]);

impl Memory for Repeated<'_> {
    fn read_some(&self, _: Address, into: &mut [u8]) -> usize {
        into.iter_mut().zip(self.0.iter().cycle()).map(|(to, from)| *to = *from).count()
    }
}
