//! The intermediate representation (IR). The doc comments of this folder are its specification.
//!
//! ```text
//! fn total(x: &[u32], y: &mut [u32], n: u32) {      kernel total
//!     let mut sum = 0;                              m0: buffer 0 18
//!     for k in 0..n {                               m1: buffer 1 22 writable
//!         sum += x[k as usize];                     x0: U32
//!     }                                             v0: U32 = for l0(0 U32, word26 U32)
//!     y[thread::index()] = sum;                       v1: U32 = load m0 4(v0, true)
//! }                                                   v2: U32 = get x0()
//!                                                     v3: U32 = Add(v2, v1)
//!                                                     set x0(v3)
//!                                                   v4: U32 = get x0()
//!                                                   store m1 4(Index, true, v4)
//! ```
//!
//! That is a [`Kernel`] in its [text form](mod@print), once its bounds checks have been proved. Every thread of a
//! launch runs the kernel's body, which is a tree of [statements](Stmt).
//!
//! # Invariants
//!
//! - **Values are in SSA form.** One statement defines each [`Value`], and later statements of the same body may use
//!   it, nested ones included. Constants, arguments and built-ins are [global](Op::is_global): they need no
//!   statement, and are in scope everywhere.
//! - **There are no phi nodes.** What must outlive a body, or pass from one iteration to the next, goes through a
//!   mutable [`Var`].
//! - **Control flow is structured.** The only jump is a [`Stmt::Break`] to the end of an enclosing statement.
//! - **Every value is a scalar** of one of seven [types](Ty). Lowering has split structs, enums and arrays into
//!   scalars, and has widened Rust's narrow numbers.
//! - **No operation traps.** Breaking an operation's precondition gives an unspecified value, and lowering has made
//!   sure that such a value is never used. Each access to memory has a [guard](Access).
//! - **Each operation on floats rounds by itself**, to nearest with ties to even, unless its result is marked
//!   [`UnOp::FastMath`].
//! - **Threads are ordered only by [collective](Stmt::is_collective) statements**, which all the threads of a
//!   workgroup must reach together. A racing load gives an unspecified value.
//!
//! [`verify()`] checks the rules of scope and type, and [`uniformity`](crate::analysis::uniformity) checks the last.
//!
//! # What the passes remove
//!
//! | No target sees | Removed by |
//! |---|---|
//! | [`Stmt::Check`], [`Stmt::Faulted`] and [`Stmt::Print`] | [`faults`](crate::passes::faults) |
//! | [`Stmt::Reserve`] and [`Stmt::Together`] | [`shared`](crate::passes::shared) |
//! | [`Builtin::InTrial`] | [`trials`](crate::passes::trials) |
//! | An [`Op::Math`] that it has no instruction for | [`expand_math`](crate::passes::expand_math) |
//! | On a GPU, [`Builtin::Index`] and [`Builtin::Position`] | [`schedule`](crate::passes::schedule) |

mod builder;
mod copy;
pub(crate) mod evaluate;
mod fold;
mod id;
mod idioms;
mod inline;
mod kernel;
mod memory;
mod op;
mod parse;
pub mod print;
mod rewrite;
mod shorthand;
mod stmt;
mod ty;
mod verify;
mod walk;

pub use builder::{IrBuilder, Mark, OpenBodies};
pub use id::{FunctionId, IdMap, Label, MemoryId, ReportId, Value, Var};
pub use inline::{Architecture, Inline, InlineKind, Overlap, Piece};
pub use kernel::{IndirectCounts, Kernel, Report};
pub use kernmill_lang::abi::intrinsic::Math;
pub use kernmill_lang::abi::tree::{Position, Unroll};
pub use memory::{Access, AtomicOp, Memory, Space};
pub use op::{BinOp, Builtin, Def, Op, UnOp};
pub use parse::parse;
pub use rewrite::{Pass, Rewriter};
pub use stmt::{Body, Call, For, Function, Stmt, Values};
pub use ty::Ty;
pub use verify::verify;
pub use walk::{assigned, breaks_to, contains, count_calls, leaves, size, vars_of, walk, walk_own};
