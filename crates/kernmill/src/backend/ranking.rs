//! The order of keys, from their bits alone, which kernels and the back ends' own sorts share.

use kernmill_lang::abi::types::Scalar;
use kernmill_lang::number::Integer;

use crate::{Element, Number, device};

/// Maps a key's bits, widened with zeros to the unsigned `W`, to as many bits that rise in the order wanted.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Ranking<W: Element> {
    sign: W,
    /// Zero for an integer.
    infinity: W,
    flip: W,
    /// A key whose rank has every bit set.
    pub last: W,
}

impl Ranking<u64> {
    pub fn new(scalar: Scalar, descends: bool) -> Self {
        let sign = 1 << (8 * scalar.size() - 1);
        let all = u64::MAX >> (64 - 8 * scalar.size());
        let infinity = match scalar {
            Scalar::F16 => 0x7C00,
            Scalar::Bf16 => 0x7F80,
            Scalar::F32 => f32::INFINITY.to_bits().into(),
            Scalar::F64 => f64::INFINITY.to_bits(),
            _ => 0,
        };
        let flip =
            if descends { all } else { 0 } ^ if infinity == 0 && scalar.is_signed() { sign } else { 0 };
        Self { sign, infinity, flip, last: if infinity == 0 { all ^ flip } else { all } }
    }

    pub fn narrowed<W: Number>(self) -> Ranking<W> {
        let [sign, infinity, flip, last] = [self.sign, self.infinity, self.flip, self.last].map(Number::cast);
        Ranking { sign, infinity, flip, last }
    }
}

#[device]
impl<W: Integer + Element> Ranking<W> {
    pub fn rank(self, bits: W) -> W {
        let magnitude = bits & (self.sign - W::ONE);
        if self.infinity == W::ZERO {
            bits ^ self.flip
        } else if magnitude > self.infinity {
            self.last
        } else {
            // The magnitude is added or subtracted without a branch, which a CPU could not predict.
            let below = if (bits ^ self.flip) & self.sign == W::ZERO { W::ZERO } else { magnitude };
            self.sign + (magnitude ^ below) - below
        }
    }
}
