//! Collapsed stacks that are read, and written again.

use std::collections::BTreeMap;
use std::io::Cursor;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackbraid_export::collapsed;
use stackbraid_profile::aggregate::{Loader, Selection};

/// The bytes as a report writes them again, or the error's message.
fn rewritten(bytes: impl AsRef<[u8]>) -> Result<String, String> {
    let (mut loader, mut out) = (Loader::new(Selection::default()), Vec::new());
    loader.add(Cursor::new(bytes), &mut |_| None).map_err(|error| error.to_string())?;
    let profile = loader.finish().unwrap();
    collapsed::write(&profile, profile.default_weight(), &mut out).unwrap();
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "<main>;block (2 levels) in A#b 3\n<main>;日本 語 12\n";
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \n\n \t\n"),
        clean.replace(" 3", "\t3.0").replace(" 12", ";  12"),
        clean.replace("<main>", "\u{feff}<main>"),
        format!("# a comment\n{}", clean.trim_end()),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(rewritten(&bytes).as_deref(), Ok(clean), "{bytes:?}");
    }
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for bad in ["a;b", "12", "a;b -1", "a;b 1.5.", "a;b 1,000", "a;b 1e3", "a;b .0"] {
        let message = rewritten(format!("a 1\r\n\r\n{bad}\r\na 1")).unwrap_err();
        assert!(message.starts_with("line 3 is not a stack and a count"), "{message}");
    }
    assert!(rewritten(b"\x1f\x8b\x08\0 1").unwrap_err().ends_with("line 1 is not text"));
    assert!(rewritten("\n").unwrap_err().ends_with("holds no collapsed stacks"));
}

#[test]
fn fractions_add_up_exactly() {
    assert_eq!(rewritten("a 2\nb 0.25\na 1.5\nb 0.001\n").as_deref(), Ok("a 3.5\nb 0.251\n"));
}

#[test]
fn two_counts_on_each_line_are_refused_and_a_name_may_still_end_in_a_number() {
    assert!(rewritten("main 274 300\nmain;work 12 0\n").unwrap_err().contains("two counts"));
    assert!(rewritten("worker 2 300\nmain;work 12\n").is_ok());
}

#[test]
fn input_past_a_limit_is_refused() {
    for (text, limit) in [
        ("a".repeat(17 << 20), "16777216 bytes in a line"),
        ("a;".repeat(100_001) + " 1", "100000 frames in a stack"),
        ("a 9007199254740992".into(), "9007199254740992 samples"),
        ("a 99999999999999999999999".into(), "9007199254740992 samples"),
    ] {
        let expected = format!("line 2 passes the limit of {limit}");
        assert_eq!(rewritten(format!("a 1\n{text}")), Err(expected));
    }
    assert!(rewritten("a;".repeat(100_000) + " 1").is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn stacks_come_out_as_they_went_in(
        stacks in prop::collection::vec(
            (prop::collection::vec("[aB<日][a#. -]{0,4}[b>]( - [a/ ]{0,3}a[.]rb(:0?[1-9])?)?", 1..5), 1..1000u64),
            1..20,
        ),
    ) {
        let line = |(names, count): (&Vec<String>, &u64)| format!("{} {count}\n", names.join(";"));
        let mut sums = BTreeMap::<_, u64>::new();
        stacks.iter().for_each(|(names, count)| *sums.entry(names.clone()).or_default() += count);
        let text: String = stacks.iter().map(|(names, count)| line((names, count))).collect();
        prop_assert_eq!(rewritten(text), Ok(sums.iter().map(line).collect()));
    }

    #[test]
    fn any_bytes_are_refused_or_read_again_as_they_were_written(
        bytes in prop::collection::vec(prop::sample::select(&b"ab;;  12\r\n\t#-:\xff\xfe\x1b"[..]), 0..24),
    ) {
        if let Ok(written) = rewritten([&bytes[..], b" 1"].concat()) {
            prop_assert_eq!(rewritten(&written), Ok(written));
        }
    }
}
