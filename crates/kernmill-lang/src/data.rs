//! Which Rust types cross between host and device, and how their values are written down.

use std::cmp::Reverse;
use std::num::Wrapping;

use half::{bf16, f16};
use num_complex::Complex;
use smallvec::SmallVec;

use crate::abi::impls::{Derived, Derives, Impls};
use crate::abi::probe::Probe;
use crate::abi::types::{Field, Scalar, Struct, Type};

/// Values as a device takes them. Most lists of arguments fit without allocating.
pub type Words = SmallVec<[u32; 48]>;

/// Reads back what [`Data::encode`] wrote, and zeros after it.
pub struct Reader<'a>(pub &'a [u32]);

impl Reader<'_> {
    pub fn word(&mut self) -> u32 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn double_word(&mut self) -> u64 {
        u64::from(self.word()) | u64::from(self.word()) << 32
    }
}

/// A type whose values can be arguments and constants, and can be printed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used in a kernel",
    label = "not a number, array, tuple or `Option`, nor a `Copy` type with `#[device]` or `#[derive(Element)]`"
)]
pub trait Data: Copy {
    #[doc(hidden)]
    const TYPE: Type;

    /// Writes each scalar as one word, extended by its sign, or as two with the low one first.
    #[doc(hidden)]
    fn encode(&self, words: &mut Words);

    #[doc(hidden)]
    fn decode(words: &mut Reader<'_>) -> Self;
}

/// # Safety
/// `TYPE` describes the type's memory exactly, and zero bytes are a value of it.
#[doc(hidden)]
pub unsafe trait Layout: Data {}

/// A type that buffers can hold: numbers other than `usize` and `isize`, `bool`, arrays of
/// elements, `Complex`, `Wrapping`, and types with `#[derive(Element)]`. An impl by hand is not supported.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of a buffer",
    label = "not a fixed-width number, `bool`, array or `#[derive(Element)]` type"
)]
pub trait Element: Layout + Send + Sync + 'static {}

pub const fn element_type<T: Element>() -> Type {
    T::TYPE
}

macro_rules! scalars {
    ($($ty:ty: $scalar:ident, |$value:ident| $to_bits:expr, |$bits:ident| $from_bits:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Data for $ty {
            const TYPE: Type = Type::Scalar(Scalar::$scalar);

            #[inline]
            fn encode(&self, words: &mut Words) {
                let $value = *self;
                let bits: u64 = $to_bits;
                words.push(bits as u32);
                if Scalar::$scalar.size() == 8 {
                    words.push((bits >> 32) as u32);
                }
            }

            fn decode(words: &mut Reader<'_>) -> Self {
                let is_wide = Scalar::$scalar.size() == 8;
                let $bits = if is_wide { words.double_word() } else { words.word().into() };
                $from_bits
            }
        }
    )*};
    ($($ty:ty: $scalar:ident),*) => {
        scalars! { $($ty: $scalar, |value| value as u64, |bits| bits as $ty;)* }
    };
}

scalars!(u8: U8, i8: I8, u16: U16, i16: I16, u32: U32, i32: I32, u64: U64, i64: I64);
scalars!(usize: Usize, isize: Isize);
scalars! {
    bool: Bool, |value| value.into(), |bits| bits != 0;
    f16: F16, |value| value.to_bits().into(), |bits| f16::from_bits(bits as u16);
    bf16: Bf16, |value| value.to_bits().into(), |bits| bf16::from_bits(bits as u16);
    f32: F32, |value| value.to_bits().into(), |bits| f32::from_bits(bits as u32);
    f64: F64, |value| value.to_bits(), |bits| f64::from_bits(bits);
}

macro_rules! elements {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        // SAFETY: these are scalars, or elements side by side, as their `TYPE` says.
        unsafe impl<$($generics)*> Layout for $ty {}
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Element for $ty {}
    )*};
    ($($ty:ty),*) => { elements!($([] $ty),*); };
}

elements!([T: Element, const N: usize] [T; N], [T: Element] Complex<T>, [T: Element] Wrapping<T>);
elements!(bool, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64);

#[diagnostic::do_not_recommend]
impl<T: Data, const N: usize> Data for [T; N] {
    const TYPE: Type = Type::Array(&T::TYPE, N);

    fn encode(&self, words: &mut Words) {
        self.iter().for_each(|element| element.encode(words));
    }

    fn decode(words: &mut Reader<'_>) -> Self {
        std::array::from_fn(|_| T::decode(words))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data> Data for Complex<T> {
    const TYPE: Type = Type::Struct(&Struct {
        name: "Complex",
        size: size_of::<Self>(),
        fields: &[
            Field { name: "re", offset: 0, ty: T::TYPE },
            Field { name: "im", offset: size_of::<T>(), ty: T::TYPE },
        ],
        impls: Impls::of::<Self>,
    });

    fn encode(&self, words: &mut Words) {
        [self.re, self.im].encode(words);
    }

    fn decode(words: &mut Reader<'_>) -> Self {
        Self { re: T::decode(words), im: T::decode(words) }
    }
}

impl<T> Derived for Complex<T> {
    const DERIVES: Derives = Derives::all(&["re", "im"]);
}

#[diagnostic::do_not_recommend]
impl<T: Data> Data for Wrapping<T> {
    const TYPE: Type = Type::Struct(&Struct {
        name: "Wrapping",
        size: size_of::<Self>(),
        fields: &[Field { name: "0", offset: 0, ty: T::TYPE }],
        impls: Impls::of::<Self>,
    });

    fn encode(&self, words: &mut Words) {
        self.0.encode(words);
    }

    fn decode(words: &mut Reader<'_>) -> Self {
        Self(T::decode(words))
    }
}

impl<T> Derived for Wrapping<T> {
    const DERIVES: Derives = Derives::all(&["0"]);
}

impl<T> Derived for Reverse<T> {
    const DERIVES: Derives = Derives { partial_ord: false, ord: false, ..Derives::all(&["0"]) };
}

macro_rules! tuples {
    ($(($($part:ident $k:tt),*))*) => {$(
        #[diagnostic::do_not_recommend]
        #[allow(unused_variables, clippy::unused_unit, reason = "for `()`")]
        impl<$($part: Data),*> Data for ($($part,)*) {
            const TYPE: Type = Type::Tuple(&[$($part::TYPE),*]);

            fn encode(&self, words: &mut Words) {
                $(self.$k.encode(words);)*
            }

            fn decode(words: &mut Reader<'_>) -> Self {
                ($($part::decode(words),)*)
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// A reference stands for its referent, so that a closure can capture one and a kernel can print one.
///
/// `Depth` only keeps the impls from overlapping, and rustc infers it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass between a kernel and the host",
    label = "not a number, array, tuple or `Option`, nor a `Copy` type with `#[device]` or `#[derive(Element)]`",
    note = "`device_fn!` takes a bare lower-case name for a captured variable: name a function as `self::f`"
)]
pub trait Referent<Depth> {
    type Data: Data;
    const REFERENCES: usize;

    fn referent(&self) -> &Self::Data;
}

#[diagnostic::do_not_recommend]
impl<T: Data> Referent<()> for T {
    type Data = T;
    const REFERENCES: usize = 0;

    fn referent(&self) -> &T {
        self
    }
}

macro_rules! referents {
    ($($ty:ty: $depth:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Referent<D>, D> Referent<$depth> for $ty {
            type Data = T::Data;
            const REFERENCES: usize = T::REFERENCES + 1;

            fn referent(&self) -> &T::Data {
                T::referent(self)
            }
        }
    )*};
}

referents!(&T: (D,), &mut T: [D; 1]);

/// The type of a value that a kernel prints.
pub fn printed_type<T: Referent<D>, D>(_: Probe<T>) -> Type {
    T::Data::TYPE
}

/// Reads that value back from the words that a thread sent.
pub fn printed_value<T: Referent<D>, D>(_: Probe<T>, words: &mut Reader<'_>) -> T::Data {
    T::Data::decode(words)
}
