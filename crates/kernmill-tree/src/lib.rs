//! A device function's body as plain data, which kernmill's macros write and its compiler reads. Use it through
//! `kernmill`: nothing here is stable by itself.
//!
//! The tree holds no types. Where one is needed it names a *note*, which says what rustc inferred there for one instance
//! of the function. It travels as a byte string, since checking each tree as a constant would be
//! a large part of rustc's work on a kernel.
#![allow(missing_docs, reason = "nothing here is an interface")]

use nanoserde::{DeBin, SerBin};

#[derive(Default, SerBin, DeBin)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Pattern>,
    pub body: Expr,
    pub files: Vec<String>,
    pub spans: Vec<SourceSpan>,
    /// Faults and refusals name the caller's line.
    pub track_caller: bool,
    /// Its own float operations, and those of its closures, may be fused and reordered.
    pub fast_math: bool,
    pub inlining: Inlining,
}

impl Function {
    pub fn to_bytes(&self) -> Vec<u8> {
        self.serialize_bin()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::deserialize_bin(bytes).ok()
    }
}

/// Where an expression starts.
#[derive(SerBin, DeBin)]
pub struct SourceSpan {
    /// An index into [`Function::files`].
    pub file: u16,
    pub line: u32,
    pub column: u32,
}

/// What a function's `#[inline(..)]` says.
#[derive(Clone, Copy, Default, PartialEq, SerBin, DeBin)]
pub enum Inlining {
    #[default]
    BySize,
    Always,
    Never,
}

/// What a loop's `#[unroll(..)]` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, SerBin, DeBin)]
pub enum Unroll {
    /// It has none, and the compilers choose.
    #[default]
    BySize,
    Fully,
    /// Each trip runs so many iterations. One is `never`.
    By(u32),
}

#[derive(Default, SerBin, DeBin)]
pub struct Expr {
    pub kind: Kind,
    /// An index into [`Function::spans`].
    pub span: u32,
}

/// The notes are numbered in the order in which the twin lists them. Those of constants, records and formats are in a list of
/// their own.
pub type NoteId = u32;
/// Each place that declares or uses a local has a number.
pub type Mention = u32;

#[derive(Default, SerBin, DeBin)]
pub enum Kind {
    Number(Literal, NoteId),
    Bool(bool),
    Text(String),
    Constant(NoteId),
    Local(Mention),
    /// A variable that a `device_fn!` closure took from the host.
    Captured(u32),
    Function(NoteId),
    Closure(Box<Closure>),

    Negate(Box<Expr>, NoteId),
    Not(Box<Expr>, NoteId),
    Binary(Box<Expr>, Box<Expr>, NoteId),
    Compare(Comparison, Box<Expr>, Box<Expr>, NoteId),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    Cast(Box<Expr>, NoteId),

    Assign(Box<Expr>, Box<Expr>),
    /// `a += b` and its kin. The last note says which side comes first, where that can matter.
    Update(Operator, Box<Expr>, Box<Expr>, NoteId, Option<NoteId>),
    /// A tuple, array or struct on the left of `=`.
    Parts(Vec<(String, Expr)>),
    /// `_` on the left of `=`.
    #[default]
    Discard,
    /// `&a`, or `&mut a` if true.
    Borrow(Box<Expr>, bool),
    Deref(Box<Expr>, NoteId),
    Field(Box<Expr>, String),
    Index(Box<Expr>, Box<Expr>, NoteId),

    /// Its ends, and whether it includes the second.
    Range(Option<Box<Expr>>, Option<Box<Expr>>, bool),
    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    Repeat(Box<Expr>, NoteId),
    /// The path, the fields and `..rest`.
    Struct(VariantPath, Vec<(String, Expr)>, Option<Box<Expr>>, NoteId),
    /// `Some(a)` or `Meters(a)`.
    Construct(Vec<Expr>, NoteId),

    Call(Vec<Expr>, NoteId),
    Method(Box<Expr>, Vec<Expr>, NoteId),
    /// A call of a value.
    Invoke(Box<Expr>, Vec<Expr>),

    /// Statements and a tail.
    Block(Vec<Expr>, Option<Box<Expr>>),
    Labelled(Box<Expr>),
    /// `let pattern = value else { .. };`
    Let(Pattern, Option<Box<Expr>>, Option<Box<Expr>>),
    If(Box<Expr>, Box<Expr>, Option<Box<Expr>>),
    /// `let` in a condition.
    Matches(Pattern, Box<Expr>),
    Match(Box<Expr>, Vec<Arm>),
    /// `while`'s condition, and the body.
    Loop(Option<Box<Expr>>, Box<Expr>, Unroll),
    For(Pattern, Box<Expr>, Box<Expr>, Unroll),
    /// How many loops and labelled blocks lie between it and its target, and its value.
    Break(u32, Option<Box<Expr>>),
    Continue(u32),
    Return(Option<Box<Expr>>),
    /// `a?`. The note is what converts its error.
    Try(Box<Expr>, NoteId),

    Panic(Vec<Expr>, NoteId),
    Print(Vec<Expr>, NoteId),
    /// `debug_assert!`.
    WhenChecking(Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, SerBin, DeBin)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, SerBin, DeBin)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(SerBin, DeBin)]
pub struct Closure {
    pub parameters: Vec<Pattern>,
    pub body: Expr,
    /// The mentions inside it run from this one up to `end_mention`. Those that were declared earlier are its captures.
    pub first_mention: Mention,
    pub end_mention: Mention,
    /// Those of them at which a whole variable is assigned to or mutably borrowed.
    pub rebinds: Vec<Mention>,
    pub moves: bool,
}

#[derive(SerBin, DeBin)]
pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Box<Expr>>,
    pub body: Expr,
}

#[derive(Default, SerBin, DeBin)]
pub enum Pattern {
    #[default]
    Any,
    Rest,
    Bind {
        name: String,
        mention: Mention,
        by_ref: bool,
        mutable: bool,
        inner: Option<Box<Pattern>>,
    },
    None,
    Equals(Bound),
    Range(Option<Bound>, Option<Bound>, bool),
    Deref(Box<Pattern>),
    Either(Vec<Pattern>),
    Tuple(Vec<Pattern>),
    /// `Meters(a)` or `Some(a)`.
    TupleStruct(VariantPath, Vec<Pattern>),
    Slice(Vec<Pattern>),
    Struct(VariantPath, Vec<(String, Pattern)>),
}

/// How a struct or an enum's variant is named.
#[derive(SerBin, DeBin)]
pub enum VariantPath {
    /// `Shape::Circle`. Nothing can rename a variant within its enum.
    Qualified(String),
    /// `Circle`, with a note of which constructor that is.
    Constructor(NoteId),
    /// `Circle`, which an import may have renamed.
    Bare(String),
}

#[derive(SerBin, DeBin)]
pub enum Bound {
    Number(Literal),
    Constant(NoteId),
}

/// A number's value in each type that it may turn out to have. The macro works them out, which spares a wasm module the
/// tables for parsing floats.
#[derive(Clone, Copy, SerBin, DeBin)]
pub struct Literal {
    /// Its lowest bits, unless it is written as a float.
    pub integer: Option<u64>,
    pub single: f32,
    pub double: f64,
}

impl Literal {
    /// From decimal digits, with their sign.
    pub fn new(digits: &str) -> Self {
        Self {
            integer: digits.parse().ok().map(|integer: i128| integer as u64),
            single: digits.parse().expect("it is a number"),
            double: digits.parse().expect("it is a number"),
        }
    }
}
