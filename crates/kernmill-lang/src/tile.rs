//! The intrinsics that `kernmill::tile` is built on.
//!
//! How many of a tile's elements a thread holds depends on the device and the workgroup. Rust's types cannot say that,
//! but lowering knows it, so these types have a structure that only lowering sees.

use std::marker::PhantomData;
use std::ops::Range;

use kernmill_macros::device;

use crate::abi::built_in::intrinsics;
use crate::abi::impls::{Derived, Derives};
use crate::atomic::Shareable;
use crate::data::Data;
use crate::subgroup;

/// What tiles run on, on one device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Units {
    /// The PTX target whose `mma` is used: 80, 90 or none.
    pub mma: u8,
    /// The side of a cooperative matrix: 8, 16 or none.
    pub cooperative: u8,
    /// Hopper's TMA and `wgmma` are used.
    pub hopper: bool,
}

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
    /// The fields of the launch's [`Units`], in order.
    Tile::Units:
    pub fn tile::units[]() -> [usize; 3];

    /// Refuses the kernel unless the whole workgroup gets here together.
    Tile::Together:
    pub fn tile::together[]() -> ();

    /// False. The compiler checks what is in a branch on it for uniformity, and then drops it.
    Tile::InTrial:
    pub fn tile::in_trial[]() -> bool;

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

    /// As [`shared_memory()`], but every call in a kernel with the same type and length gives the same memory.
    ///
    /// # Safety
    /// No element is read before it is written, and the slice is not used after the next such call.
    Tile::Staging:
    pub [unsafe] fn tile::staging_memory[T: Shareable](len: usize) -> &'static mut [T] => T;

    /// # Safety
    /// The two types are the same.
    Std::Identity:
    pub [unsafe] fn tile::same_type[T, U](registers: Registers<T>) -> Registers<U>;

    /// A reference to a local that outlives its function. Lowering has no stack, so the local is still there.
    Std::Identity:
    pub fn tile::leak['a, T](local: &T) -> &'a T;

    /// # Safety
    /// `slice` is from [`shared_memory()`], and no element is reached through one alias
    /// while it is written through another.
    Std::Identity:
    pub [unsafe] fn tile::alias[T](slice: &[T]) -> &'static mut [T];

    /// As `ptx::inline`, in WGSL. With a `role`, which is "A", "B" or "C", the text is an expression for a cooperative
    /// matrix, and the one `&mut u32` then stands for that. A `u32` of zero stands for a matrix of zeros there.
    ///
    /// # Safety
    /// The text stays within the memory that it names.
    Assembly::Cooperative:
    pub [unsafe] fn tile::cooperative[O](role: &'static str, text: &'static str, operands: O) -> ();

    /// As `ptx::inline`, for the instructions that start a `wgmma`. What they write is its accumulator.
    ///
    /// # Safety
    /// As for `ptx::inline`.
    Assembly::Product:
    pub [unsafe] fn tile::product_ptx[O](text: &'static str, operands: O) -> ();

    /// For the wait that ends every `wgmma` so far. The compiler puts it off until the accumulator is needed.
    ///
    /// # Safety
    /// As for `ptx::inline`.
    Assembly::Wait:
    pub [unsafe] fn tile::wait_ptx[O](text: &'static str, operands: O) -> ();

    /// For instructions that may run while a `wgmma` does.
    ///
    /// # Safety
    /// As for `ptx::inline`.
    Assembly::Harmless:
    pub [unsafe] fn tile::harmless_ptx[O](text: &'static str, operands: O) -> ();

    /// For the wait for a tile's copy. The compiler drops one that repeats an earlier one's operands.
    ///
    /// # Safety
    /// As for `ptx::inline`.
    Assembly::Arrival:
    pub [unsafe] fn tile::arrival_ptx[O](text: &'static str, operands: O) -> ();

    /// For the instruction that gives up a pipeline's previous stage. The compiler puts off the branch that has it
    /// until the next `wgmma` has started.
    ///
    /// # Safety
    /// As for `ptx::inline`.
    Assembly::Release:
    pub [unsafe] fn tile::release_ptx[O](text: &'static str, operands: O) -> ();
}

/// The `value` of the subgroup's lane whose number differs from this one's in the bits of `mask`.
#[device]
#[track_caller]
pub fn shuffle_xor<T: Data>(value: T, mask: usize) -> T {
    subgroup::exchange(value, subgroup::thread_index() ^ mask)
}
