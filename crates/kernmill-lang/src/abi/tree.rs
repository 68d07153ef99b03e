//! A function's body as plain data, written by the macros.
//!
//! The tree holds no types. Where one is needed it names a *note*, by its place in the
//! [`Description`](super::description::Description) of one instance of the function.

use std::fmt;
use std::ops::Range;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: &'static str,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

pub struct Function {
    pub name: &'static str,
    pub parameters: &'static [Pattern],
    pub body: Expr,
    /// For each mention of a local, the mention that declared it.
    pub locals: &'static [u32],
    /// Faults and refusals name the caller's line.
    pub track_caller: bool,
    /// Its own float operations, and those of its closures, may be fused and reordered.
    pub fast_math: bool,
    pub inlining: Inlining,
}

/// What a function's `#[inline(..)]` says.
#[derive(Clone, Copy, PartialEq)]
pub enum Inlining {
    BySize,
    Always,
    Never,
}

pub struct Expr {
    pub kind: Kind,
    pub position: Position,
}

pub type Node = &'static Expr;
pub type Nodes = &'static [Expr];
pub type NoteId = usize;
pub type Mention = usize;
pub type Name = &'static str;

pub enum Kind {
    /// Decimal digits, with their sign.
    Number(&'static str, NoteId),
    Bool(bool),
    Text(&'static str),
    Constant(NoteId),
    Local(Mention),
    /// A variable that a `device_fn!` closure took from the host.
    Captured(usize),
    Function(NoteId),
    Closure(&'static Closure),

    Negate(Node, NoteId),
    Not(Node, NoteId),
    Binary(Node, Node, NoteId),
    Compare(Comparison, Node, Node, NoteId),
    And(Node, Node),
    Or(Node, Node),
    Cast(Node, NoteId),

    Assign(Node, Node),
    /// `a += b` and its kin. The last note says which side comes first, where that can matter.
    Update(Operator, Node, Node, NoteId, Option<NoteId>),
    /// A tuple, array or struct on the left of `=`.
    Parts(&'static [(Name, Expr)]),
    /// `_` on the left of `=`.
    Discard,
    /// `&a`, or `&mut a` if true.
    Borrow(Node, bool),
    Deref(Node, NoteId),
    Field(Node, Name),
    Index(Node, Node),

    /// Its ends, and whether it includes the second.
    Range(Option<Node>, Option<Node>, bool),
    Tuple(Nodes),
    Array(Nodes),
    Repeat(Node, NoteId),
    /// The path, the fields and `..rest`.
    Struct(VariantPath, &'static [(Name, Expr)], Option<Node>, NoteId),
    /// `Some(a)` or `Meters(a)`.
    Construct(Nodes, NoteId),

    Call(Nodes, NoteId),
    Method(Node, Nodes, NoteId),
    /// A call of a value.
    Invoke(Node, Nodes),

    /// Statements and a tail.
    Block(Nodes, Option<Node>),
    Labelled(Node),
    /// `let pattern = value else { .. };`
    Let(&'static Pattern, Option<Node>, Option<Node>),
    If(Node, Node, Option<Node>),
    /// `let` in a condition.
    Matches(&'static Pattern, Node),
    Match(Node, &'static [Arm]),
    /// `while`'s condition, the body, and whether `#[unroll]` stood before it.
    Loop(Option<Node>, Node, bool),
    For(&'static Pattern, Node, Node, bool),
    /// How many loops and labelled blocks lie between it and its target, and its value.
    Break(usize, Option<Node>),
    Continue(usize),
    Return(Option<Node>),
    /// `a?`. The note is what converts its error.
    Try(Node, NoteId),

    Panic(Nodes, NoteId),
    Print(Nodes, NoteId),
    /// `debug_assert!`.
    WhenChecking(Node),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

pub struct Closure {
    pub parameters: &'static [Pattern],
    pub body: Expr,
    /// The mentions inside it. Those declared before this range are its captures.
    pub mentions: Range<Mention>,
    /// Those of them at which a whole variable is assigned to or mutably borrowed.
    pub rebinds: &'static [Mention],
    pub moves: bool,
}

pub struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Node>,
    pub body: Expr,
}

pub enum Pattern {
    Any,
    Rest,
    Bind {
        name: Name,
        mention: Mention,
        by_ref: bool,
        mutable: bool,
        inner: Option<&'static Pattern>,
    },
    None,
    Equals(Bound),
    Range(Option<&'static Bound>, Option<&'static Bound>, bool),
    Deref(&'static Pattern),
    Either(&'static [Pattern]),
    Tuple(&'static [Pattern]),
    /// `Meters(a)` or `Some(a)`.
    TupleStruct(VariantPath, &'static [Pattern]),
    Slice(&'static [Pattern]),
    Struct(VariantPath, &'static [(Name, Pattern)]),
}

/// How a struct or an enum's variant is named.
#[derive(Clone, Copy)]
pub enum VariantPath {
    /// `Shape::Circle`. Nothing can rename a variant within its enum.
    Qualified(Name),
    /// `Circle`, with a note of which constructor that is.
    Constructor(NoteId),
    /// `Circle`, which an import may have renamed.
    Bare(Name),
}

pub enum Bound {
    Number(&'static str),
    Constant(NoteId),
}
