//! Each operation of the IR as a loop over a batch's chunks.
//!
//! The loops run on idle threads' leftovers too, so none may trap.

use kernmill_lang::math;

use super::registers::{BLOCK, Blocks, Register, each_chunk};
pub use super::simd::Operation;
use super::simd::{CHUNK, Simd};
use crate::ir::{BinOp, Math, Op, Ty, UnOp};

/// Where an operation reads and writes.
#[derive(Clone, Copy)]
pub struct Operands {
    pub simd: Simd,
    pub result: Register,
    pub inputs: [Register; 3],
}

/// Binds `$T` to the Rust type of `$ty`, which is one of those listed.
macro_rules! each {
    ($ty:expr, [$($case:pat => $rust:ty),*], |$T:ident| $body:expr) => {
        match $ty {
            $($case => {
                type $T = $rust;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("the verifier allows no {other:?} here"),
        }
    };
    (bits $ty:expr, $($rest:tt)*) => { each!($ty.bits(), [64 => u64, _ => u32], $($rest)*) };
    (float $ty:expr, $($rest:tt)*) => { each!($ty, [Ty::F32 => f32, Ty::F64 => f64], $($rest)*) };
    (integer $ty:expr, $($rest:tt)*) => {
        each!($ty, [Ty::U32 => u32, Ty::I32 => i32, Ty::U64 => u64, Ty::I64 => i64], $($rest)*)
    };
    (number $ty:expr, $($rest:tt)*) => {
        each!($ty, [Ty::U32 => u32, Ty::I32 => i32, Ty::U64 => u64, Ty::I64 => i64, Ty::F32 => f32, Ty::F64 => f64], $($rest)*)
    };
}

fn truth(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

impl Operands {
    fn three<A: Copy, B: Copy, C: Copy, R: Copy>(
        self,
        f: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
    ) -> Operation {
        let Self { simd, result, inputs: [a, b, c] } = self;
        simd.operation(
            #[inline(always)]
            move |scratch, span| {
                each_chunk!(block in if result.is_uniform() { Blocks::FIRST } else { span }, k, scratch[result, a, b, c], {
                    let (a, b, c) = (a.get(k), b.get(k), c.get(k));
                    let mut values = result.get(k);
                    for lane in 0..CHUNK {
                        values[lane] = f(a[lane], b[lane], c[lane]);
                    }
                    result.set(k, values);
                });
            },
        )
    }

    fn two<A: Copy, B: Copy, R: Copy>(
        self,
        f: impl Fn(A, B) -> R + Copy + Send + Sync + 'static,
    ) -> Operation {
        self.three(
            #[inline(always)]
            move |a, b, ()| f(a, b),
        )
    }

    fn one<A: Copy, R: Copy>(self, f: impl Fn(A) -> R + Copy + Send + Sync + 'static) -> Operation {
        self.two(move |a, ()| f(a))
    }

    pub fn copy(self, ty: Ty) -> Operation {
        each!(bits ty, |T| self.one(|a: T| a))
    }

    pub fn increment(self, ty: Ty) -> Operation {
        each!(bits ty, |T| self.one(|a: T| a.wrapping_add(1)))
    }

    /// `from` is the type of the first operand.
    pub fn operation(self, op: Op, from: Ty, to: Ty) -> Option<Operation> {
        Some(match op {
            Op::Unary(op, _) => self.unary(op, from, to),
            Op::Binary(op, ..) => self.binary(op, from),
            Op::Select(..) => each!(bits to, |T| self.three(|c: i32, a: T, b: T| if c < 0 { a } else { b })),
            Op::Fma(..) => each!(float to, |T| self.three(T::mul_add)),
            Op::Math(name, ..) => self.function(name, from)?,
            _ => return None,
        })
    }

    /// `second` of the third input and of `first` of the other two, which stands on the `left` or not.
    pub fn pair(self, first: BinOp, second: BinOp, left: bool, ty: Ty) -> Operation {
        macro_rules! then {
            ($T:ident, $op:tt) => {
                match (second, left) {
                    (BinOp::Add, _) => self.three(|a: $T, b: $T, c: $T| (a $op b) + c),
                    (BinOp::Mul, _) => self.three(|a: $T, b: $T, c: $T| (a $op b) * c),
                    (BinOp::Sub, true) => self.three(|a: $T, b: $T, c: $T| (a $op b) - c),
                    (BinOp::Sub, false) => self.three(|a: $T, b: $T, c: $T| c - (a $op b)),
                    (_, true) => self.three(|a: $T, b: $T, c: $T| truth((a $op b) < c)),
                    (_, false) => self.three(|a: $T, b: $T, c: $T| truth(c < (a $op b))),
                }
            };
        }
        each!(float ty, |T| match first {
            BinOp::Add => then!(T, +),
            BinOp::Sub => then!(T, -),
            _ => then!(T, *),
        })
    }

    /// A rare branch keeps a loop from vectorising, so a batch that has no need of it goes without.
    #[allow(clippy::unnecessary_cast)]
    fn function(self, name: Math, ty: Ty) -> Option<Operation> {
        #[cfg(target_arch = "x86_64")]
        if (ty, self.simd) == (Ty::F32, Simd::Avx512) {
            macro_rules! by_chunks {
                ($function:path) => {{
                    let Self { result, inputs: [a, ..], .. } = self;
                    return Some(self.simd.operation(
                        #[inline(always)]
                        move |scratch, span| {
                            each_chunk!(block in if result.is_uniform() { Blocks::FIRST } else { span }, k, scratch[result, a], {
                                // SAFETY: the instruction set is present.
                                result.set(k, unsafe { $function(a.get(k)) });
                            });
                        },
                    ));
                }};
            }
            match name {
                Math::Exp => by_chunks!(super::simd::exp_avx512),
                Math::Tanh => by_chunks!(super::simd::tanh_avx512),
                _ => {}
            }
        }
        let general = math::on_host(name, ty.scalar(), self)?;
        let Some((row, limit)) = math::without_branch(name, ty.scalar()) else { return Some(general) };
        let (usual, input) = (math::on_host(row, ty.scalar(), self)?, self.inputs[0]);
        Some(each!(float ty, |T| self.simd.operation(
            #[inline(always)]
            move |scratch, span| {
                let mut near = true;
                for block in span {
                    for lane in 0..BLOCK {
                        near &= scratch.get_lane::<T>(input, block * BLOCK + lane).abs() < limit as T;
                    }
                }
                if near { usual.run(scratch, span) } else { general.run(scratch, span) }
            }
        )))
    }

    fn unary(self, op: UnOp, from: Ty, to: Ty) -> Operation {
        match op {
            UnOp::Not => each!(bits from, |T| self.one(|a: T| !a)),
            UnOp::Neg => each!(float from, |T| self.one(|a: T| -a)),
            UnOp::Abs => each!(float from, |T| self.one(T::abs)),
            UnOp::Sqrt => each!(float from, |T| self.one(T::sqrt)),
            UnOp::Floor => each!(float from, |T| self.one(T::floor)),
            UnOp::Ceil => each!(float from, |T| self.one(T::ceil)),
            UnOp::Trunc => each!(float from, |T| self.one(T::trunc)),
            UnOp::RoundEven => each!(float from, |T| self.one(T::round_ties_even)),
            UnOp::IsNan => each!(float from, |T| self.one(|a: T| truth(a.is_nan()))),
            UnOp::CountOnes => self.one(u32::count_ones),
            UnOp::LeadingZeros => self.one(u32::leading_zeros),
            UnOp::ReverseBits => self.one(u32::reverse_bits),
            UnOp::Convert => match (from, to) {
                (Ty::F32, Ty::F64) => self.one(|a: f32| a as f64),
                (Ty::F64, Ty::F32) => self.one(|a: f64| a as f32),
                (Ty::F32 | Ty::F64, Ty::F32 | Ty::F64) => self.copy(to),
                (Ty::F32 | Ty::F64, _) => {
                    each!(float from, |A| each!(integer to, |R| self.one(|a: A| a as R)))
                }
                (_, Ty::F32 | Ty::F64) => {
                    each!(integer from, |A| each!(float to, |R| self.one(|a: A| a as R)))
                }
                _ if from.bits() == to.bits() => self.copy(to),
                (Ty::U32, _) => self.one(|a: u32| a as u64),
                (Ty::I32, _) => self.one(|a: i32| a as i64),
                _ => self.one(|a: u64| a as u32),
            },
            UnOp::Bitcast | UnOp::FastMath => self.copy(to),
        }
    }

    pub fn binary(self, op: BinOp, ty: Ty) -> Operation {
        match (op, ty.is_float()) {
            (BinOp::Add, true) => each!(float ty, |T| self.two(|a: T, b: T| a + b)),
            (BinOp::Sub, true) => each!(float ty, |T| self.two(|a: T, b: T| a - b)),
            (BinOp::Mul, true) => each!(float ty, |T| self.two(|a: T, b: T| a * b)),
            (BinOp::Div, true) => each!(float ty, |T| self.two(|a: T, b: T| a / b)),
            (BinOp::Add, _) => each!(bits ty, |T| self.two(T::wrapping_add)),
            (BinOp::Sub, _) => each!(bits ty, |T| self.two(T::wrapping_sub)),
            (BinOp::Mul, _) => each!(bits ty, |T| self.two(T::wrapping_mul)),
            // There is no vector division of integers, but an `f64` quotient of 32-bit ones is close enough to be exact.
            (BinOp::Div, _) if ty == Ty::U32 => self.two(quotient),
            (BinOp::Rem, _) if ty == Ty::U32 => {
                self.two(|a: u32, b: u32| a.wrapping_sub(quotient(a, b).wrapping_mul(b)))
            }
            (BinOp::Div, _) => each!(integer ty, |T| self.two(|a: T, b: T| a.checked_div(b).unwrap_or(0))),
            (BinOp::Rem, _) => each!(integer ty, |T| self.two(|a: T, b: T| a.checked_rem(b).unwrap_or(0))),
            (BinOp::MulHigh, _) if ty == Ty::U32 => {
                self.two(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32)
            }
            (BinOp::MulHigh, _) => self.two(|a: u64, b: u64| ((u128::from(a) * u128::from(b)) >> 64) as u64),
            (BinOp::And, _) => each!(bits ty, |T| self.two(|a: T, b: T| a & b)),
            (BinOp::Or, _) => each!(bits ty, |T| self.two(|a: T, b: T| a | b)),
            (BinOp::Xor, _) => each!(bits ty, |T| self.two(|a: T, b: T| a ^ b)),
            (BinOp::Shl, _) => each!(bits ty, |T| self.two(T::wrapping_shl)),
            (BinOp::Shr, _) => each!(integer ty, |T| self.two(T::wrapping_shr)),
            (BinOp::Min, _) => each!(number ty, |T| self.two(T::min)),
            (BinOp::Max, _) => each!(number ty, |T| self.two(T::max)),
            (BinOp::Eq, true) => each!(float ty, |T| self.two(|a: T, b: T| truth(a == b))),
            (BinOp::Eq, _) => each!(bits ty, |T| self.two(|a: T, b: T| truth(a == b))),
            (BinOp::Lt, _) => each!(number ty, |T| self.two(|a: T, b: T| truth(a < b))),
            (BinOp::Le, _) => each!(float ty, |T| self.two(|a: T, b: T| truth(a <= b))),
        }
    }
}

#[inline(always)]
fn quotient(a: u32, b: u32) -> u32 {
    // SAFETY: the quotient is between 0 and `a`.
    unsafe { (f64::from(a) / f64::from(b.max(1))).to_int_unchecked() }
}

impl math::Visitor for Operands {
    type Output = Operation;

    fn visit<A: Copy, B: Copy, R: Copy>(
        self,
        function: impl Fn(A, B) -> R + Copy + Send + Sync + 'static,
    ) -> Operation {
        self.two(function)
    }
}
