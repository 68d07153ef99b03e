//! What the generated functions use.
#![allow(missing_docs, reason = "the names mean nothing")]

use std::cell::Cell;

pub use kernmill::{Atomic, Float, Number, bf16, device, device_fn, f16, kernel, subgroup, workgroup};

pub use crate::each_thread;

/// Runs `$body` on the host for each thread of a workgroup, with its index and its three words.
#[macro_export]
macro_rules! each_thread {
    ($all:ident, $t:ident, $a:ident, $b:ident, $c:ident, $body:block) => {
        for ($t, words) in (0u32..).zip($all.iter_mut()) {
            let [mut $a, mut $b, mut $c] = *words;
            $body;
            *words = [$a, $b, $c];
        }
    };
}

#[device]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub small: u8,
    pub large: i32,
}

#[derive(Clone, Copy)]
pub struct Nest {
    pub pair: Pair,
    pub cells: [i16; 3],
    pub flag: bool,
}

#[device]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    Nothing,
    Left(i16, bool),
    Right(i16, bool),
    Named { pair: Pair, count: Option<u32> },
    Many([u8; 2]),
}

pub use Choice::{Left, Many, Right};

/// An iterator of the user's own, over the items of another.
pub struct Relay<I>(pub I);

#[device]
impl<I: Iterator> Iterator for Relay<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }
}

#[device]
pub fn join(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

/// A float of either sign between 1/16 and 16, most of whose bits are in use.
#[device]
pub fn moderate(word: u32) -> f32 {
    let mixed = (word ^ 0x2545_f491).wrapping_mul(0x9e37_79b9);
    f32::from_bits((mixed & 0x83ff_ffff) + 0x3d80_0000)
}

/// Notes whether a function meets a subnormal, an infinity or a NaN, which wgpu's drivers may treat as they like.
#[derive(Default)]
pub struct Watch {
    met_one: Cell<bool>,
}

impl Watch {
    pub fn see<T: Float>(&self, value: T) -> T {
        // The least normal number may be a subnormal that was rounded up, and a GPU flushes that before it rounds.
        let is_tame = value == T::ZERO || value.is_finite() && value.abs() > T::MIN_POSITIVE;
        self.met_one.set(self.met_one.get() || !is_tame);
        value
    }

    pub fn is_tame(&self) -> bool {
        !self.met_one.get()
    }
}

/// The digest of every NaN, whose bits Rust leaves open.
const NAN: u32 = 0x7fc0_0000;

/// A word that depends on every part of a value.
#[device]
pub trait Digest: Copy {
    fn digest(self) -> u32;
}

macro_rules! digests {
    ($($ty:ty: |$this:ident| $digest:expr;)*) => {$(
        #[device]
        impl Digest for $ty {
            fn digest($this) -> u32 {
                $digest
            }
        }
    )*};
}

digests! {
    bool: |self| self as u32;
    u8: |self| self as u32;
    i8: |self| self as u32;
    u16: |self| self as u32;
    i16: |self| self as u32;
    u32: |self| self;
    i32: |self| self as u32;
    u64: |self| (self as u32, (self >> 32) as u32).digest();
    i64: |self| (self as u64).digest();
    usize: |self| (self as u64).digest();
    isize: |self| (self as u64).digest();
    f16: |self| if self.is_nan() { NAN } else { self.to_bits().digest() };
    bf16: |self| if self.is_nan() { NAN } else { self.to_bits().digest() };
    f32: |self| if self.is_nan() { NAN } else { self.to_bits() };
    f64: |self| if self.is_nan() { NAN } else { self.to_bits().digest() };
    Choice: |self| match self {
        Choice::Nothing => 0x27d4_eb2f,
        Left(number, flag) => (number, flag).digest(),
        Right(number, flag) => !(number, flag).digest(),
        Choice::Named { pair, count } => (pair, count).digest(),
        Many(bytes) => bytes.digest() ^ 0x1656_67b1,
    };
    Pair: |self| (self.small, self.large).digest();
    Nest: |self| ((self.pair, self.cells), self.flag).digest();
}

#[device]
impl<A: Digest, B: Digest> Digest for (A, B) {
    fn digest(self) -> u32 {
        self.0.digest().wrapping_mul(31).wrapping_add(self.1.digest())
    }
}

#[device]
impl<T: Digest> Digest for Option<T> {
    fn digest(self) -> u32 {
        match self {
            Some(value) => value.digest(),
            None => 0x5bd1_e995,
        }
    }
}

#[device]
impl<T: Digest> Digest for Result<T, u8> {
    fn digest(self) -> u32 {
        (self.ok(), self.err()).digest()
    }
}

#[device]
impl<T: Digest, const N: usize> Digest for [T; N] {
    fn digest(self) -> u32 {
        let mut total = 0u32;
        for element in self {
            total = (total, element).digest();
        }
        total
    }
}
