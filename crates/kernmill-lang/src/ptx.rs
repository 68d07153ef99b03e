//! The functions of `kernmill::ptx`.

use crate::abi::built_in::intrinsics;

intrinsics! {
    /// Puts `text` into the kernel as a block of its own, in which labels and `.reg` names are local.
    ///
    /// `operands` is a tuple, whose parts the text names as `$0`, `$1` and so on. `$$` is a `$`.
    ///
    /// | Operand | In the text |
    /// |---|---|
    /// | A number | A register of 32 or 64 bits (64 for a `usize`), or the number itself if it is a constant |
    /// | A `bool` | A predicate |
    /// | An array of those, nested or not | A vector, `{a, b, c}` |
    /// | `&mut` of a local that is any of these | The same, holding its value, which the text may change |
    /// | A slice of a buffer | Its global address, in 64 bits |
    /// | A slice of shared memory | Its shared address, in 32 bits |
    /// | A `TensorMap` parameter | Its generic address |
    /// | A string literal | Itself |
    ///
    /// # Safety
    /// The text keeps to the memory that the kernel has, writes only what is `&mut`, and ends. It runs even
    /// after a fault, when its operands may be any.
    Assembly::Inline:
    pub [unsafe] fn ptx::inline[O](text: &'static str, operands: O) -> ();

    /// Puts `text`, such as `.reqnctapercluster $0`, before the kernel's body. The operands are constants.
    ///
    /// # Safety
    /// It does not change how many threads run, or where they think that they are.
    Assembly::Directive:
    pub [unsafe] fn ptx::directive[O](text: &'static str, operands: O) -> ();

    /// Says that the kernel needs a `target` such as `"sm_90a"` and a `version` of PTX such as `"8.0"`. On a
    /// device without them, launching it is an error. Without this it has PTX 6.0 for `sm_50`.
    Assembly::Require:
    pub fn ptx::require[](target: &'static str, version: &'static str) -> ();

    /// The shared address of so many `bytes` that only inline PTX reaches. They start on a multiple of 1024,
    /// and are not zeroed. Call it outside loops and branches, with a constant.
    Assembly::Shared:
    pub fn ptx::shared[](bytes: usize) -> u32;
}
