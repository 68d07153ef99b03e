//! The floats of 8 and 4 bits that quantised models are stored in. No array has them, so they are converted
//! as they load.

use kernmill_lang::abi::types::Scalar;
use safetensors::Dtype;

use crate::array::graph::value::{NumberType, Value};

/// A sign, an exponent and a mantissa, from the high bit down.
#[derive(Clone, Copy, PartialEq)]
pub struct Minifloat {
    pub dtype: Dtype,
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    family: MinifloatFamily,
}

/// Which codes are not ordinary numbers.
#[derive(Clone, Copy, PartialEq)]
enum MinifloatFamily {
    /// The greatest exponent is for infinity and NaN, as in IEEE 754.
    Ieee,
    /// The greatest magnitude is NaN, and nothing is infinite.
    Finite,
    /// What would be -0 is NaN, and nothing is infinite.
    UnsignedZero,
    /// There is no sign and no zero, and the greatest code is NaN.
    PowersOfTwo,
    /// Every code is a number.
    NumbersOnly,
}

impl Minifloat {
    /// The 6-bit floats are left out, since safetensors does not say how they are packed.
    pub fn of(dtype: Dtype) -> Option<Self> {
        let (exponent_bits, mantissa_bits, bias, family) = match dtype {
            Dtype::F8_E4M3 => (4, 3, 7, MinifloatFamily::Finite),
            Dtype::F8_E5M2 => (5, 2, 15, MinifloatFamily::Ieee),
            Dtype::F8_E4M3FNUZ => (4, 3, 8, MinifloatFamily::UnsignedZero),
            Dtype::F8_E5M2FNUZ => (5, 2, 16, MinifloatFamily::UnsignedZero),
            Dtype::F8_E8M0 => (8, 0, 127, MinifloatFamily::PowersOfTwo),
            Dtype::F4 => (2, 1, 1, MinifloatFamily::NumbersOnly),
            _ => return None,
        };
        Some(Self { dtype, exponent_bits, mantissa_bits, bias, family })
    }

    /// Whether `kind` holds each of its values exactly.
    pub fn fits(self, kind: NumberType) -> bool {
        kind.scalar.is_float() && (kind.scalar != Scalar::F16 || self.exponent_bits <= 5)
    }

    fn value(self, code: u32) -> f64 {
        let sign_bit = 1 << (self.exponent_bits + self.mantissa_bits);
        let sign = if code & sign_bit == 0 { 1.0 } else { -1.0 };
        let magnitude = code % sign_bit;
        let exponent = magnitude >> self.mantissa_bits;
        let is_top_exponent = exponent == (1 << self.exponent_bits) - 1;
        let one = 1 << self.mantissa_bits;
        let fraction = f64::from(magnitude % one) / f64::from(one);
        // `powi` does not promise to be exact.
        let unit = |exponent: u32| f64::from_bits(((exponent as i32 - self.bias + 1023) as u64) << 52);
        match self.family {
            MinifloatFamily::Ieee if is_top_exponent && fraction == 0.0 => sign * f64::INFINITY,
            MinifloatFamily::Ieee | MinifloatFamily::PowersOfTwo if is_top_exponent => f64::NAN,
            MinifloatFamily::Finite if magnitude == sign_bit - 1 => f64::NAN,
            MinifloatFamily::UnsignedZero if code == sign_bit => f64::NAN,
            MinifloatFamily::PowersOfTwo => unit(exponent),
            _ if exponent == 0 => sign * fraction * unit(1),
            _ => sign * (1.0 + fraction) * unit(exponent),
        }
    }

    /// Adds the elements in `packed` to `converted`, as `wanted`s. A byte with two has the first in its low
    /// bits, as PyTorch packs them.
    pub fn convert(self, packed: &[u8], wanted: NumberType, converted: &mut Vec<u8>) {
        let bits = self.dtype.bitsize();
        let mut table = vec![];
        for byte in 0..256 {
            for shift in (0..8).step_by(bits) {
                wanted.write(Value::Float(self.value((byte >> shift) % (1 << bits)), 0.0), &mut table);
            }
        }
        let rows = Vec::from_iter(table.chunks_exact(table.len() / 256));
        packed.iter().for_each(|&byte| converted.extend_from_slice(rows[usize::from(byte)]));
    }
}
