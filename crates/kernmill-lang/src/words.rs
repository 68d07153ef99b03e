//! Any value as 32-bit words, for generic code that must pass one through atomics.

use crate::abi::built_in::intrinsics;
use crate::data::Data;

intrinsics! {
    /// `value`, with each of its words replaced by `function`'s, in order. There are
    /// [`Type::words`](crate::abi::types::Type::words) of them.
    ///
    /// # Safety
    /// The new words are those of a `T`.
    Assembly::MapWords:
    pub [unsafe] fn words::map_words[T: Data, F: FnMut(u32) -> u32](value: T, function: F) -> T;
}
