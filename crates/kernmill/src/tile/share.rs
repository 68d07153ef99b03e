//! One thread's share of something that the whole workgroup holds.

use kernmill_lang::tile::{Registers, register, registers, serial, together};
use kernmill_lang::words::map_words;

use crate::{Element, device, workgroup};

#[derive(Clone, Copy)]
pub struct Share<T> {
    pub values: Registers<T>,
    /// It tells one making from another. If it may differ between threads, they have chosen different tiles.
    serial: usize,
}

#[device]
impl<T: Element> Share<T> {
    #[track_caller]
    #[inline(always)]
    pub fn new(len: usize, value: impl Fn(usize) -> T) -> Self {
        together();
        Self::of(registers(len, value))
    }

    #[inline(always)]
    pub fn of(values: Registers<T>) -> Self {
        Self { values, serial: serial() }
    }

    /// Refuses the kernel unless the workgroup is here together, with shares of one thing.
    #[track_caller]
    #[inline(always)]
    pub fn assert_agreed(&self) {
        together();
        assert_uniform(self.serial);
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> T {
        register(self.values, index)
    }
}

/// Refuses the kernel if `value` may differ between the workgroup's threads.
#[device]
#[track_caller]
#[inline(always)]
pub fn assert_uniform(value: usize) {
    // The branch does nothing, but it must be uniform too. A comparison with a constant might fold away before the check.
    if value == workgroup::index() {
        together();
    }
}

/// The same for a value of any type.
#[device]
#[track_caller]
#[inline(always)]
pub fn assert_uniform_element<T: Element>(value: T) {
    let check = |word: u32| {
        assert_uniform(word as usize);
        word
    };
    // SAFETY: each word stays as it is.
    unsafe { map_words(value, check) };
}
