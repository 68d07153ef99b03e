//! The intrinsics that `kernmill::tile` is built on.
//!
//! How many of a tile's elements a thread holds depends on the device and the workgroup. Rust's types cannot say that,
//! but lowering knows it, so these types have a structure that only lowering sees.

use std::marker::PhantomData;
use std::ops::Range;

use crate::abi::built_in::intrinsics;
use crate::abi::impls::{Derived, Derives};
use crate::atomic::Shareable;

/// Like an array whose length is settled when the kernel is lowered. It takes only constant indices.
pub struct Registers<T>(PhantomData<T>);

impl<T> Clone for Registers<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Registers<T> {}

/// A number that stays a constant wherever it is put. A plain one is no longer constant once it is in a variable.
#[derive(Clone, Copy)]
pub struct Known(());

impl Derived for Known {
    const DERIVES: Derives = Derives::NONE;
}

intrinsics! {
    /// Calls `item` with each index below `len`, which is a constant.
    Tile::Registers:
    pub fn tile::registers[T, F: Fn(usize) -> T](len: usize, item: F) -> Registers<T>;

    Tile::Register:
    pub fn tile::register[T: Copy](registers: Registers<T>, index: usize) -> T;

    Tile::RegisterMut:
    pub fn tile::register_mut[T](registers: &mut Registers<T>, index: usize) -> &mut T;

    /// A loop over a constant range that lowering itself unrolls, so that `body`, which must not be a `move` closure, can
    /// index registers. `#[unroll]` comes too late for that.
    Tile::Unrolled:
    pub fn tile::unrolled[F: FnMut(usize)](range: Range<usize>, body: F) -> ();

    /// Refuses the kernel unless `value` is a constant. The message calls it `name`.
    Tile::Known:
    pub fn tile::known[](name: &'static str, value: usize) -> Known;

    Tile::ValueOf:
    pub fn tile::value_of[](known: Known) -> usize;

    /// A constant that no other call gives, even of the same function.
    Tile::Serial:
    pub fn tile::serial[]() -> usize;

    /// The check that a view makes of an index, which a launch can prove as it cannot an `assert!`. It says whether it passed.
    Tile::CheckAxis:
    pub fn tile::check_axis[](axis: usize, len: usize, at: usize) -> bool;

    /// Shared memory of a constant length, which is aligned as the matrix units need. It may be declared in a loop or a
    /// branch, and is then the same memory each time.
    ///
    /// # Safety
    /// No element is read before it is written, and the slice is not used once its declaration is reached again.
    Tile::Memory:
    pub [unsafe] fn tile::shared_memory[T: Shareable](len: usize) -> &'static mut [T] => T;

    /// A reference to a local that outlives its function. Lowering has no stack, so the local is still there.
    Std::Identity:
    pub fn tile::leak['a, T](local: &T) -> &'a T;

    /// # Safety
    /// `slice` is from [`shared_memory()`], and no element is reached through one alias
    /// while it is written through another.
    Std::Identity:
    pub [unsafe] fn tile::alias[T](slice: &[T]) -> &'static mut [T];
}
