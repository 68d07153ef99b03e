//! What the generated functions use.
#![allow(missing_docs, reason = "the names mean nothing")]

pub use kernmill::{device, device_fn};

#[device]
#[derive(Clone, Copy, PartialEq)]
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
pub fn join(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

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
impl<T: Digest, const N: usize> Digest for [T; N] {
    fn digest(self) -> u32 {
        let mut total = 0u32;
        for element in self {
            total = (total, element).digest();
        }
        total
    }
}
