use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Address, Fault, Interpreter, Memory, Stop};

const CODE: Address = Address(0x1000);

/// One page at [`CODE`].
struct OnePage(Vec<u8>);

impl Memory for OnePage {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        if at != CODE {
            return 0;
        }
        into[..self.0.len()].copy_from_slice(&self.0);
        into.len()
    }
}

fn run(code: &[u8], arguments: &[u64]) -> Result<u64, Fault> {
    let memory = OnePage([code, &[0xc3]].concat());
    match Interpreter::new(&memory, Address::NULL).call(CODE, arguments)? {
        Stop::Returned(value) => Ok(value),
        Stop::Trapped(_) => unreachable!(),
    }
}

#[test]
fn an_endless_loop_runs_out_of_fuel() {
    assert_eq!(run(&[0xeb, 0xfe], &[]), Err(Fault::OutOfFuel));
}

#[test]
fn an_unknown_instruction_is_named() {
    assert_eq!(run(&[0x0f, 0x05], &[]), Err(Fault::Unknown("syscall".into())));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

    #[test]
    fn any_bytes_end_without_a_panic(
        programs in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..24), 30),
        value in any::<u64>(),
    ) {
        for code in programs {
            let _ = run(&code, &[CODE.0, value, !value, value >> 60]);
        }
    }

    /// Each program starts with `mov rax, rdi`. Rust's own arithmetic gives the truth.
    #[test]
    fn arithmetic_agrees_with_rust(a in any::<u64>(), b in prop_oneof![any::<u64>(), 1..70u64]) {
        let (signed_a, signed_b) = (a as i64, b as i64);
        let cases: &[(&str, &[u8], u64)] = &[
            ("add eax, esi", &[0x01, 0xf0], (a as u32).wrapping_add(b as u32).into()),
            ("add rax, rsi; adc rax, 0", &[0x48, 0x01, 0xf0, 0x48, 0x83, 0xd0, 0],
                a.wrapping_add(b) + u64::from(a.checked_add(b).is_none())),
            ("sub al, sil", &[0x40, 0x28, 0xf0], a & !0xff | u64::from((a as u8).wrapping_sub(b as u8))),
            ("cmp rax, rsi; cmovl rax, rsi", &[0x48, 0x39, 0xf0, 0x48, 0x0f, 0x4c, 0xc6], signed_a.max(signed_b) as u64),
            ("cmp rax, rsi; cmova rax, rsi", &[0x48, 0x39, 0xf0, 0x48, 0x0f, 0x47, 0xc6], a.min(b)),
            ("imul rax, rsi", &[0x48, 0x0f, 0xaf, 0xc6], a.wrapping_mul(b)),
            ("mul rsi; mov rax, rdx", &[0x48, 0xf7, 0xe6, 0x48, 0x89, 0xd0], ((u128::from(a) * u128::from(b)) >> 64) as u64),
            ("xor edx, edx; div rsi", &[0x31, 0xd2, 0x48, 0xf7, 0xf6], a / b),
            ("cqo; idiv rsi; mov rax, rdx", &[0x48, 0x99, 0x48, 0xf7, 0xfe, 0x48, 0x89, 0xd0], (signed_a % signed_b) as u64),
            ("mov ecx, esi; sar rax, cl", &[0x89, 0xf1, 0x48, 0xd3, 0xf8], signed_a.wrapping_shr(b as u32) as u64),
            ("mov ecx, esi; rol eax, cl", &[0x89, 0xf1, 0xd3, 0xc0], (a as u32).rotate_left(b as u32).into()),
            ("tzcnt rax, rsi", &[0xf3, 0x48, 0x0f, 0xbc, 0xc6], b.trailing_zeros().into()),
            ("bsr rax, rsi", &[0x48, 0x0f, 0xbd, 0xc6], b.ilog2().into()),
            ("bts rax, rsi", &[0x48, 0x0f, 0xab, 0xf0], a | 1 << (b % 64)),
            ("cmp eax, esi; seto al", &[0x39, 0xf0, 0x0f, 0x90, 0xc0], a & !0xff | u64::from((a as i32).checked_sub(b as i32).is_none())),
            ("cmp rax, rsi; sbb rax, rax", &[0x48, 0x39, 0xf0, 0x48, 0x19, 0xc0], if a < b { u64::MAX } else { 0 }),
            ("push rax; mov [rsp+1], si; pop rax", &[0x50, 0x66, 0x89, 0x74, 0x24, 1, 0x58], a & !0xff_ff00 | (b & 0xffff) << 8),
            ("lea eax, [rdi+rsi*4-1]", &[0x8d, 0x44, 0xb7, 0xff], (a.wrapping_add(b.wrapping_mul(4)).wrapping_sub(1) as u32).into()),
            ("movq xmm0, rdi; pmovmskb eax, xmm0", &[0x66, 0x48, 0x0f, 0x6e, 0xc7, 0x66, 0x0f, 0xd7, 0xc0],
                a.to_le_bytes().iter().rev().fold(0, |bits, byte| bits << 1 | u64::from(byte >> 7))),
            ("movsx rax, sil", &[0x48, 0x0f, 0xbe, 0xc6], b as i8 as u64),
            ("movq xmm0, rdi; movq xmm1, rsi; paddq xmm0, xmm1; movq rax, xmm0",
                &[0x66, 0x48, 0x0f, 0x6e, 0xc7, 0x66, 0x48, 0x0f, 0x6e, 0xce, 0x66, 0x0f, 0xd4, 0xc1, 0x66, 0x48, 0x0f, 0x7e, 0xc0],
                a.wrapping_add(b)),
        ];
        for &(text, code, expected) in cases {
            prop_assert_eq!(run(&[&[0x48, 0x89, 0xf8], code].concat(), &[a, b]), Ok(expected), "{}", text);
        }
    }
}
