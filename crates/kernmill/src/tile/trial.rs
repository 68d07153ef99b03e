//! Any thread may run a tile's closure on any element, so the result must not depend on which does.
//!
//! A *trial* checks that. It calls the closure on arguments that are unknown but uniform, in code that never runs.

use kernmill_lang::tile::{in_trial, serial};
use kernmill_lang::words::map_words;

use super::share::assert_uniform_element;
use crate::{Element, device, workgroup};

/// Refuses the kernel if what `call` gives may differ between threads.
#[device]
#[track_caller]
#[inline(always)]
pub fn trial<U: Element>(call: impl Fn() -> U) {
    if in_trial() {
        assert_uniform_element(call());
    }
}

/// An argument for a trial, of the type of `example`.
#[device]
#[inline(always)]
pub fn any<T: Element>(example: T) -> T {
    // SAFETY: a trial never runs.
    unsafe { map_words(example, |_| any_index() as u32) }
}

#[device]
#[inline(always)]
pub fn any_index() -> usize {
    workgroup::index() ^ serial()
}

#[device]
#[inline(always)]
pub fn any_place() -> [usize; 2] {
    [any_index(), any_index()]
}
