//! Settings, and whether a trace that was made with one serves for another.
//!
//! `==` does not decide that. It holds between `0.0` and `-0.0`, which a function can tell apart, and fails
//! between a NaN and itself. A setting may have any type, so its floats are found by their bits.

use std::any::Any;

use kernmill_lang::abi::type_name::TypeName;
use smallvec::{SmallVec, smallvec};

use crate::{bf16, f16};

/// A part of some [`Params`](crate::Params) that is not an array, such as a count of steps.
///
/// A gradient has a copy of it, no file has it, and [`compile`](crate::compile) traces again for each value.
/// To `compile`, `0.0` and `-0.0` are two values, and a NaN is the same as itself.
///
/// `compile` cannot see floats behind a pointer, except in a `Vec` of plain floats. So if a setting might
/// have some there, as a struct of your own with a `Vec` or a `String` in it might, the function is called
/// without a trace. To have it traced, give each such field a `Setting` of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Setting<T>(pub T);

pub trait AnySetting: Any + Send + Sync {
    /// Whether `is_identical` can see all of its floats.
    fn is_comparable(&self) -> bool;

    fn is_identical(&self, other: &dyn AnySetting) -> bool;

    fn boxed(&self) -> Box<dyn AnySetting>;
}

impl<T: Clone + PartialEq + Send + Sync + 'static> AnySetting for Setting<T> {
    fn is_comparable(&self) -> bool {
        !has_pointers::<T>() || TypeName::of::<T>().has_no_floats() || float_list(&self.0).is_some()
    }

    fn is_identical(&self, other: &dyn AnySetting) -> bool {
        let Some(Self(other)) = (other as &dyn Any).downcast_ref() else { return false };
        let own = &self.0;
        if let Some(floats) = float_list(own) {
            return Some(floats) == float_list(other);
        }
        if TypeName::of::<T>().has_no_floats() {
            return own == other;
        }
        let own_bytes = bytes(own);
        let other_bytes = bytes(other);
        // Padding may differ as it likes, but equal floats differ only in the byte that has a zero's sign.
        let has_opposite_zeros =
            own_bytes.iter().zip(&other_bytes).any(|pair| matches!(pair, (0, 0x80) | (0x80, 0)));
        let may_point_apart = align_of::<T>() >= align_of::<usize>()
            && words(&own_bytes).zip(words(&other_bytes)).any(could_be_two_addresses);
        own_bytes == other_bytes || own == other && !has_opposite_zeros && !may_point_apart
    }

    fn boxed(&self) -> Box<dyn AnySetting> {
        Box::new(self.clone())
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word))
}

/// A type's name does not show a `&'static` among its fields, and the floats behind two of them are out of
/// sight. So words that differ are taken for padding only if they are nothing like the addresses of two
/// values.
fn could_be_two_addresses((one, other): (usize, usize)) -> bool {
    let is_in_range = |word: usize| (1024..1 << 57).contains(&(word as u64));
    is_in_range(one) && is_in_range(other) && one as u32 != other as u32
}

/// Whether a part of a `T` may lie outside its own bytes.
fn has_pointers<T>() -> bool {
    std::mem::needs_drop::<T>() || TypeName::of::<T>().mentions_reference()
}

/// The bits of each element, if `value` is a `Vec` of floats.
fn float_list(value: &dyn Any) -> Option<Vec<u64>> {
    fn of<T: Copy + 'static, B: Into<u64>>(value: &dyn Any, to_bits: fn(T) -> B) -> Option<Vec<u64>> {
        Some(value.downcast_ref::<Vec<T>>()?.iter().map(|&float| to_bits(float).into()).collect())
    }
    let halves = || of(value, f16::to_bits).or_else(|| of(value, bf16::to_bits));
    of(value, f32::to_bits).or_else(|| of(value, f64::to_bits)).or_else(halves)
}

/// The bytes of `value`, with arbitrary ones for its padding.
fn bytes<T>(value: &T) -> SmallVec<[u8; 32]> {
    let mut bytes: SmallVec<[u8; 32]> = smallvec![0; size_of::<T>()];
    let copy = bytes.as_mut_ptr();
    // SAFETY: both places have a `T`'s size, and they are apart. The copy leaves the padding uninitialised,
    // but the compiler must take the empty assembly to have written every byte, which gives those some fixed
    // value.
    unsafe {
        copy.copy_from_nonoverlapping(std::ptr::from_ref(value).cast(), size_of::<T>());
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        std::arch::asm!("/* {} */", in(reg) copy, options(nostack, preserves_flags));
    }
    // This is the same assembly, on the targets where only the standard library may write it.
    std::hint::black_box(copy);
    bytes
}
