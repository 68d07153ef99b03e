//! Conversions of 16-bit floats.

use half::{bf16, f16};
use kernmill_lang::math::half::{from_f16, to_bf16, to_f16};

#[test]
fn every_half_widens_as_in_the_half_crate() {
    for bits in 0..=u16::MAX {
        assert_eq!(from_f16(bits.into()).to_bits(), f16::from_bits(bits).to_f32().to_bits(), "{bits:#x}");
    }
}

#[test]
fn floats_around_every_tie_round_as_in_the_half_crate() {
    for bits in (0..=u32::MAX).step_by(1 << 12).flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]) {
        let x = f32::from_bits(bits);
        assert_eq!(to_f16(x), u32::from(f16::from_f32(x).to_bits()), "{bits:#x}");
        assert_eq!(to_bf16(x), u32::from(bf16::from_f32(x).to_bits()), "{bits:#x}");
    }
}
