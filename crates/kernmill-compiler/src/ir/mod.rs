//! The one intermediate form. Its doc comments are its specification.
//!
//! A kernel is a body of statements, with structured control flow. A [`Value`] is computed once and
//! may be used later in the body that defines it, nested bodies included. What must outlive a body
//! goes through a [`Var`]. Nothing here is undefined: where an operation has a precondition, breaking
//! it gives an unspecified value, and `lower` has made sure that such a value is never used.
//!
//! Rust's narrower types are gone by now. Small integers are kept in 32 bits, extended by their
//! sign; `f16` and `bf16` are kept as their bits; `usize` is as wide as the host's.
//!
//! Each operation on floats is rounded by itself, unless its result is marked [`UnOp::FastMath`].

mod builder;
mod fold;
mod inline;
mod parse;
pub mod print;
mod query;
mod rewrite;
mod ty;
mod verify;

use std::sync::Arc;

pub use builder::{Builder, Mark, Scope};
pub use inline::{Architecture, Inline, InlineKind, Piece};
pub use parse::parse;
pub use query::{breaks_to, contains, count_calls, leaves, size, walk, walk_own};
pub use rewrite::{Pass, Rewriter};
use smallvec::SmallVec;
pub use ty::Ty;
pub use verify::verify;

pub use kernmill_lang::abi::intrinsic::Math;
use kernmill_lang::abi::note::Render;
pub use kernmill_lang::abi::tree::Position;
use kernmill_lang::fragment::Units;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles! {
    Value,
    /// A mutable scalar of one thread. It starts as zero.
    Var,
    MemoryId,
    /// The target of a [`Stmt::Break`].
    Label,
    FunctionId,
    ReportId
}

#[derive(Clone, Copy, Debug)]
pub struct Def {
    pub ty: Ty,
    pub op: Op,
    pub position: &'static Position,
    /// The local that it was first bound to. It is only for people.
    pub name: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits, with zeros above them. This and the next two are available everywhere.
    Const(u64),
    /// The argument that starts at this word.
    Param(u32),
    Builtin(Builtin),
    Unary(UnOp, Value),
    /// Both operands have one type, except that a shift's amount is `U32`.
    Binary(BinOp, Value, Value),
    Select(Value, Value, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    /// A function of floats. One with a single parameter ignores the second operand.
    Math(Math, Value, Value),
    /// Defined by a statement other than `Let`.
    Result,
}

impl Op {
    pub fn is_global(self) -> bool {
        matches!(self, Self::Const(_) | Self::Param(_) | Self::Builtin(_))
    }

    pub fn operands(self) -> SmallVec<[Value; 3]> {
        let mut operands = SmallVec::new();
        self.map(|value| {
            operands.push(value);
            value
        });
        operands
    }

    pub fn map(self, mut f: impl FnMut(Value) -> Value) -> Self {
        match self {
            Self::Unary(op, a) => Self::Unary(op, f(a)),
            Self::Binary(op, a, b) => Self::Binary(op, f(a), f(b)),
            Self::Select(c, a, b) => Self::Select(f(c), f(a), f(b)),
            Self::Fma(a, b, c) => Self::Fma(f(a), f(b), f(c)),
            Self::Math(name, a, b) => Self::Math(name, f(a), f(b)),
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    /// The thread's position in the grid, flattened. Scheduling for a GPU replaces it and the next.
    Index,
    Position(u8),
    /// The workgroup's position, as `U32` like all that follow.
    Group(u8),
    /// The thread's position in its workgroup, flattened.
    Local,
    SubgroupSize,
    SubgroupLane,
    /// The device's own number for the subgroup, which only the pass `lanes` asks for.
    SubgroupIndex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnOp {
    Not,
    /// For floats only, as are the next seven.
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    IsNan,
    /// These three take and give `U32`.
    CountOnes,
    LeadingZeros,
    ReverseBits,
    /// As `as` between numbers, except that a float must be in the integer's range.
    Convert,
    Bitcast,
    /// The operand itself, which is a float operation of a function marked `fast_math`. It may be fused or
    /// reordered with other operations that have this mark.
    FastMath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinOp {
    /// Integers wrap.
    Add,
    Sub,
    Mul,
    /// The high half of an unsigned product.
    MulHigh,
    /// An integer's divisor must not be zero, nor -1 under `MIN`.
    Div,
    /// For integers only, on the same terms.
    Rem,
    And,
    Or,
    Xor,
    /// The amount must be below the width.
    Shl,
    Shr,
    /// A NaN gives way to the other operand.
    Min,
    Max,
    Eq,
    Lt,
    /// For floats only. Between integers it is `Not` of `Lt`.
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Load,
    Store,
    Swap,
    /// Compares bits with this value.
    CompareSwap(Value),
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Space {
    /// An argument, whose address starts at `word`. It is the launch's buffer number `binding`.
    Buffer {
        word: u32,
        binding: u32,
        writable: bool,
    },
    /// The page where faults and printed values are left. It follows the other buffers.
    Page,
    Shared,
    /// An array of one thread.
    Private,
    Table(Arc<[u64]>),
}

#[derive(Clone, Debug)]
pub struct Memory {
    pub space: Space,
    /// Unknown, and so zero, for a buffer.
    pub bytes: u64,
    /// Shared memory may be read before it is written.
    pub zeroed: bool,
    /// Shared memory starts on a multiple of this.
    pub align: u64,
    pub position: &'static Position,
}

impl Memory {
    /// Whether other threads may write it during the launch.
    pub fn is_volatile(&self) -> bool {
        matches!(self.space, Space::Buffer { writable: true, .. } | Space::Page | Space::Shared)
    }

    pub fn padded_bytes(&self) -> u64 {
        self.bytes.next_multiple_of(self.align)
    }

    pub fn is_read_only(&self) -> bool {
        !self.is_volatile() && self.space != Space::Private
    }
}

/// Where `guard` is false, a load gives zero and a store does nothing. Elsewhere `at` is in range.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub memory: MemoryId,
    /// The bytes of one scalar. One of 1 or 2 bytes is the low end of a `U32`, with zeros above.
    pub size: u8,
    /// Counted in scalars of that size. It has the kernel's index type.
    pub at: Value,
    pub guard: Value,
    pub position: &'static Position,
}

/// Scalars that lie side by side. Two or four of them are aligned to their joint size.
pub type Values = SmallVec<[Value; 4]>;

pub type Body = Vec<Stmt>;

#[derive(Clone, Debug)]
pub enum Stmt {
    Let(Value),
    Get(Value, Var),
    Set(Var, Value),
    Load(Values, Access),
    Store(Access, Values),
    /// The previous value, and the operand.
    Atomic(Value, AtomicOp, Access, Value),

    If(Value, Body, Body),
    Block(Label, Body),
    /// Repeats until a break. The flag asks for unrolling.
    Loop(Label, Body, bool),
    For(Box<For>),
    /// Goes to the end of the labelled statement. It is the last of its body.
    Break(Label),

    /// Does nothing where it stands, which is before every call of the function and outside every loop and function.
    Define(Box<Function>),
    Call(Box<Call>),
    /// The last statement of a function, and nowhere else.
    Return(Vec<Value>),

    Barrier(&'static Position),
    /// A value that all threads of the workgroup agree on, read from shared memory between barriers.
    LoadUniform(Value, Access),
    /// The `U32` value of another thread in the subgroup: result, value, lane.
    Shuffle(Value, Value, Value),
    Ballot([Value; 4], Value),
    /// Does nothing, but the whole workgroup must reach it together.
    Together(&'static Position),
    Inline(Box<Inline>),

    /// A fault with these words, unless the value is true. The thread goes on either way.
    Check(Value, ReportId, Vec<Value>),
    /// Whether this thread has had a fault.
    Faulted(Value),
    Print(ReportId, Vec<Value>),
    /// Shared memory needs this many elements of this many bytes, which the host must work out.
    Reserve(MemoryId, Value, u32),
}

/// Runs with `index` from `start` up to just below `end`.
#[derive(Clone, Debug)]
pub struct For {
    pub label: Label,
    pub index: Value,
    pub start: Value,
    pub end: Value,
    pub body: Body,
    pub unroll: bool,
}

/// A body that is written once and run from several places.
///
/// It may use the kernel's memories and variables, and the values that are in scope where it is defined. A variable that
/// nothing else uses has no particular value when it starts. It has nothing [collective](Stmt::is_collective), no inline
/// text, and no way back to itself.
#[derive(Clone, Debug)]
pub struct Function {
    pub id: FunctionId,
    pub name: &'static str,
    pub position: &'static Position,
    /// It had `#[inline(never)]`.
    pub is_never_inlined: bool,
    pub parameters: Vec<Value>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: FunctionId,
    pub arguments: Vec<Value>,
    pub results: Vec<Value>,
}

/// The host's half of a fault or a printed line.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub title: &'static str,
    pub detail: Option<Render>,
    pub position: &'static Position,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: &'static str,
    pub position: &'static Position,
    /// The type of accesses' places, buffers' lengths and threads' positions: `U32`, or `U64` if one is that large.
    pub index_ty: Ty,
    /// The threads of a workgroup along each axis.
    pub workgroup: [u32; 3],
    /// Where it first uses its workgroup, if it does.
    pub cooperates: Option<&'static Position>,
    pub units: Units,
    pub argument_words: usize,
    pub buffers: u32,
    pub values: Vec<Def>,
    pub vars: Vec<Ty>,
    /// The local that each variable is a part of.
    pub var_names: Vec<Option<&'static str>>,
    pub memories: Vec<Memory>,
    pub reports: Vec<Report>,
    pub labels: u32,
    pub body: Body,
}

impl Kernel {
    /// One that does nothing, for a workgroup of one thread.
    pub fn new(name: &'static str, position: &'static Position) -> Self {
        Self {
            name,
            position,
            index_ty: Ty::U32,
            workgroup: [1; 3],
            cooperates: None,
            units: Units::default(),
            argument_words: 0,
            buffers: 0,
            values: vec![],
            vars: vec![],
            var_names: vec![],
            memories: vec![],
            reports: vec![],
            labels: 0,
            body: vec![],
        }
    }
}

impl std::ops::Index<Value> for Kernel {
    type Output = Def;

    fn index(&self, value: Value) -> &Def {
        &self.values[value.index()]
    }
}

impl std::ops::Index<MemoryId> for Kernel {
    type Output = Memory;

    fn index(&self, memory: MemoryId) -> &Memory {
        &self.memories[memory.index()]
    }
}
