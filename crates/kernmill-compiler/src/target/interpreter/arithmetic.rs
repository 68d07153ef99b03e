//! Each operation of the IR as a [`Routine`].
//!
//! A routine computes every lane of a block, including the stale values in lanes that are not running. So none may
//! trap.

use kernmill_lang::math;

use super::chunks::CHUNK;
use super::registers::{BLOCK, each_chunk};
use super::routine::{OperandRegisters, Routine};
use crate::ir::{BinOp, Math, Op, Ty, UnOp};
use crate::target::simd::Simd;

/// Makes the routines for one instruction set.
#[derive(Clone, Copy)]
pub struct Routines(pub Simd);

/// Binds `$T` to the Rust type of `$ty`, which is one of those listed.
macro_rules! each {
    ($ty:expr, [$($case:pat => $rust:ty),*], |$T:ident| $body:expr) => {
        match $ty {
            $($case => {
                type $T = $rust;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("the verifier allows no other type"),
        }
    };
    (bits $ty:expr, $($rest:tt)*) => { each!($ty.bits(), [64 => u64, _ => u32], $($rest)*) };
    (float $ty:expr, $($rest:tt)*) => { each!($ty, [Ty::F32 => f32, Ty::F64 => f64], $($rest)*) };
    (integer $ty:expr, $($rest:tt)*) => {
        each!($ty, [Ty::U32 => u32, Ty::I32 => i32, Ty::U64 => u64, Ty::I64 => i64], $($rest)*)
    };
    (number $ty:expr, $($rest:tt)*) => {
        if $ty.is_float() { each!(float $ty, $($rest)*) } else { each!(integer $ty, $($rest)*) }
    };
}

/// A `Bool` as a register holds it.
fn truth(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

impl Routines {
    /// Applies `f` to each lane of three inputs.
    fn three<A: Copy, B: Copy, C: Copy, R: Copy>(
        self,
        f: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
    ) -> Routine {
        Routine::new(
            self.0,
            #[inline(always)]
            move |operands, scratch, span| {
                let OperandRegisters { result, inputs: [a, b, c] } = *operands;
                each_chunk!(block in operands.blocks(span), k, scratch[result, a, b, c], {
                    let a = a.get(k);
                    let b = b.get(k);
                    let c = c.get(k);
                    let mut values = result.get(k);
                    for lane in 0..CHUNK {
                        values[lane] = f(a[lane], b[lane], c[lane]);
                    }
                    result.set(k, values);
                });
            },
        )
    }

    fn two<A: Copy, B: Copy, R: Copy>(self, f: impl Fn(A, B) -> R + Copy + Send + Sync + 'static) -> Routine {
        self.three(
            #[inline(always)]
            move |a, b, ()| f(a, b),
        )
    }

    fn one<A: Copy, R: Copy>(self, f: impl Fn(A) -> R + Copy + Send + Sync + 'static) -> Routine {
        self.two(move |a, ()| f(a))
    }

    pub fn copy(self, ty: Ty) -> Routine {
        each!(bits ty, |T| self.one(|a: T| a))
    }

    pub fn increment(self, ty: Ty) -> Routine {
        each!(bits ty, |T| self.one(|a: T| a.wrapping_add(1)))
    }

    /// `from` is the type of the first operand, and `to` that of the result.
    pub fn operation(self, op: Op, from: Ty, to: Ty) -> Routine {
        match op {
            Op::Unary(op, _) => self.unary(op, from, to),
            Op::Binary(op, ..) => self.binary(op, from),
            Op::Select(..) => each!(bits to, |T| self.three(|c: i32, a: T, b: T| if c < 0 { a } else { b })),
            Op::Fma(..) => each!(float to, |T| self.three(T::mul_add)),
            Op::Math(function, ..) => self.function(function, from),
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => unreachable!("a `Let` has operands"),
        }
    }

    /// The branch for huge angles keeps a loop from vectorising. So a function that has one first looks at the whole
    /// batch, and uses a form without that branch if it can.
    #[allow(clippy::unnecessary_cast, reason = "for `f32`")]
    fn function(self, function: Math, ty: Ty) -> Routine {
        let routine =
            |function| math::on_host(function, ty.scalar(), self).expect("`expand_math` refuses the rest");
        let general = routine(function);
        let Some((branchless, limit)) = math::without_branch(function, ty.scalar()) else { return general };
        let branchless = routine(branchless);
        each!(float ty, |T| Routine::new(
            self.0,
            #[inline(always)]
            move |operands, scratch, span| {
                let input = operands.inputs[0];
                let mut all_are_small = true;
                for block in span {
                    for lane in 0..BLOCK {
                        let angle: T = scratch.get_lane(input, block * BLOCK + lane);
                        all_are_small &= angle.abs() < limit as T;
                    }
                }
                let chosen = if all_are_small { &branchless } else { &general };
                chosen.run(operands, scratch, span)
            }
        ))
    }

    fn unary(self, op: UnOp, from: Ty, to: Ty) -> Routine {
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
            UnOp::Convert => self.convert(from, to),
            UnOp::Bitcast | UnOp::FastMath => self.copy(to),
        }
    }

    fn convert(self, from: Ty, to: Ty) -> Routine {
        match (from, to) {
            (Ty::F32, Ty::F64) => self.one(|a: f32| a as f64),
            (Ty::F64, Ty::F32) => self.one(|a: f64| a as f32),
            (Ty::F32 | Ty::F64, Ty::F32 | Ty::F64) => self.copy(to),
            (Ty::F32 | Ty::F64, _) => each!(float from, |A| each!(integer to, |R| self.one(|a: A| a as R))),
            (_, Ty::F32 | Ty::F64) => each!(integer from, |A| each!(float to, |R| self.one(|a: A| a as R))),
            _ if from.bits() == to.bits() => self.copy(to),
            (Ty::U32, _) => self.one(|a: u32| a as u64),
            (Ty::I32, _) => self.one(|a: i32| a as i64),
            _ => self.one(|a: u64| a as u32),
        }
    }

    pub fn binary(self, op: BinOp, ty: Ty) -> Routine {
        match (op, ty.is_float()) {
            (BinOp::Add, true) => each!(float ty, |T| self.two(|a: T, b: T| a + b)),
            (BinOp::Sub, true) => each!(float ty, |T| self.two(|a: T, b: T| a - b)),
            (BinOp::Mul, true) => each!(float ty, |T| self.two(|a: T, b: T| a * b)),
            (BinOp::Div, true) => each!(float ty, |T| self.two(|a: T, b: T| a / b)),
            (BinOp::Add, _) => each!(bits ty, |T| self.two(T::wrapping_add)),
            (BinOp::Sub, _) => each!(bits ty, |T| self.two(T::wrapping_sub)),
            (BinOp::Mul, _) => each!(bits ty, |T| self.two(T::wrapping_mul)),
            // There is no vector division of integers, but an `f64` quotient of 32-bit ones is close enough to be
            // exact.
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

impl math::Visitor for Routines {
    type Output = Routine;

    fn visit<A: Copy, B: Copy, R: Copy>(
        self,
        function: impl Fn(A, B) -> R + Copy + Send + Sync + 'static,
    ) -> Routine {
        self.two(function)
    }
}
