//! Searching a library's code without decoding it, which would take a hundred times as long. A few
//! places that are no instruction may slip in.

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;

/// Where the 32-bit displacement at this index leads, if the instruction ends with it.
fn target(code: &[u8], start: u64, index: usize) -> Option<u64> {
    let displacement = i32::from_le_bytes(*code.get(index..)?.first_chunk()?);
    Some(start.wrapping_add(index as u64 + 4).wrapping_add_signed(displacement.into()))
}

/// The direct calls and jumps in code that lies at `start`: where from, and where to.
pub fn direct_transfers(code: &[u8], start: u64) -> impl Iterator<Item = (u64, u64)> {
    memchr::memchr2_iter(CALL, JUMP, code)
        .filter_map(move |at| Some((start.wrapping_add(at as u64), target(code, start, at + 1)?)))
}

/// The places that use a variable, by its distance from the instruction.
pub fn references(code: &[u8], start: u64, variable: u64) -> impl Iterator<Item = u64> {
    // The ModRM byte of such an operand, with each of the registers.
    [[0x05, 0x0d], [0x15, 0x1d], [0x25, 0x2d], [0x35, 0x3d]]
        .into_iter()
        .flat_map(move |[one, other]| memchr::memchr2_iter(one, other, code))
        .filter(move |&at| target(code, start, at + 1) == Some(variable))
        .map(move |at| start.wrapping_add(at as u64))
}
