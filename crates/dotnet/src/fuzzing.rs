//! Runs every parser over the same bytes, for the fuzzer and the tests.

use stackbraid_snapshot::{Address, Frozen, Registers};

use crate::arch::{Listing, Rule, leave_stub};
use crate::format::metadata::{Field, Metadata};
use crate::format::{Table, il, names, native_map, pdb, pe, signature};

const MAX_ROWS: u32 = 50;

/// Parses the bytes as each of .NET's formats, and drops the results.
pub fn parse(bytes: &[u8]) {
    _ = pe::Headers::parse(bytes).map(|headers| headers.file_offset(headers.cli.rva));
    _ = (
        il::Header::parse(bytes),
        il::outline(bytes),
        il::Handlers::size(bytes),
        il::Handlers::parse(bytes),
        il::pointed_to(bytes).count(),
    );
    _ = (
        native_map::boundaries_extent(bytes),
        native_map::boundaries(bytes),
        native_map::inline_record(bytes),
    );

    let function = Address(0x1000)..Address(0x1000) + bytes.len() as u64;
    _ = (Listing::of(bytes, &function), leave_stub(bytes, function.start));
    for rule in
        [Rule::from_unwind_info(bytes, 100), Rule::in_epilogue(bytes, function.start, &function)]
    {
        _ = rule.map(|rule| {
            rule.apply(&Registers::at(function.start, function.end), &Frozen::default())
        });
    }

    let Some(metadata) = Metadata::parse(bytes.to_vec()) else { return };
    _ = (metadata.build_id(), metadata.pdb_id(), signature::shape(&metadata, bytes));
    for row in 0..MAX_ROWS {
        _ = (
            names::of_method(&metadata, row),
            metadata.methods_of(row).take(MAX_ROWS as usize).count(),
        );
        _ = metadata
            .blob(Field::METHOD_SIGNATURE, row)
            .map(|blob| signature::shape(&metadata, blob));
        _ = metadata.blob(Field::TYPE_SPEC_SIGNATURE, row).map(signature::generic_type);
        _ = (metadata.token(Field::MEMBER_PARENT, row), metadata.rows(Table(row as u8)));
        _ = (pdb::position(&metadata, row, Some(u32::MAX)), pdb::path(&metadata, row));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

        #[test]
        fn no_bytes_make_a_parser_panic(bytes in prop::collection::vec(prop_oneof![any::<u8>(), 0..4u8, Just(0xff)], 0..200)) {
            super::parse(&bytes);
        }
    }
}
