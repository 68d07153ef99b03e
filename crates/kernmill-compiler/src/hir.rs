//! The high-level IR: one instance of a device function, with everything that rustc inferred written into it.
//!
//! The macro's tree is the same for every instance of a generic function, and points at notes for all that depends on
//! types. Here each literal and cast has its type, each operator and method is the function that it calls, each mention of
//! a local names its declaration, and each closure lists what it captures.
//!
//! ```text
//! total += x[i] * 2.0      CompoundAssign(Add, Local(total),
//!                              Call(Mul, [Index(Local(x), Local(i)), Number(F32, 0x4000_0000)]))
//! ```

use std::rc::Rc;

use kernmill_lang::abi::constant::Constant;
use kernmill_lang::abi::description::{Callee, Describer, HostCapture};
use kernmill_lang::abi::enums::{Definition, Variant};
use kernmill_lang::abi::impls::Impls;
use kernmill_lang::abi::note::Render;
use kernmill_lang::abi::tree::Position;
use kernmill_lang::abi::types::{Scalar, Struct, Type};
use kernmill_tree::{Comparison, Inlining, Literal, Operator, Unroll};

pub type Name = &'static str;

pub struct Function {
    pub name: Name,
    pub parameters: Vec<Pattern>,
    pub body: Expr,
    pub receiver: Option<Receiver>,
    pub captured: Vec<HostCapture>,
    /// Faults and refusals name the caller's line.
    pub track_caller: bool,
    /// Its own float operations, and those of its closures, may be fused and reordered.
    pub fast_math: bool,
    pub inlining: Inlining,
}

/// The type of a method's `self`, as far as a call must add or remove references to make one.
#[derive(Clone, Copy)]
pub struct Receiver {
    pub references: usize,
    /// The outermost of them is a `&mut`.
    pub is_mutable: bool,
}

/// A local variable, within its function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalId(pub u32);

pub struct Expr {
    pub kind: ExprKind,
    /// Its address tells this expression from others, even where a macro gave them all one line and column.
    pub position: &'static Position,
}

pub enum ExprKind {
    /// A literal, as its type and its bits.
    Number(Scalar, u64),
    Text(&'static str),
    /// A value that rustc computed.
    Constant(Constant),
    Function(Callee),
    Closure(Rc<Closure>),
    /// Something that cannot be compiled. That is an error only if lowering reaches it, since a constant may rule out its
    /// branch.
    Refused(String),

    Local(LocalId),
    /// An index into [`Function::captured`].
    Captured(usize),
    Field(Box<Expr>, Name),
    Index {
        base: Box<Expr>,
        index: Box<Expr>,
        /// `None` if the compiler indexes the base by itself.
        marked: Option<MarkedIndex>,
    },
    /// `*reference`. A coercion may have removed more references than this one, so it says how many are left.
    Deref {
        reference: Box<Expr>,
        references_left: usize,
    },
    Borrow {
        place: Box<Expr>,
        is_mutable: bool,
    },

    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    Repeat {
        item: Box<Expr>,
        len: usize,
    },
    /// A missing end is `()`.
    Range {
        start: Box<Expr>,
        end: Box<Expr>,
        is_inclusive: bool,
    },
    /// The fields are in the order in which they are evaluated. `rest` is what follows `..`.
    Struct {
        name: Box<StructName>,
        fields: Vec<(String, Expr)>,
        rest: Option<Box<Expr>>,
    },
    /// The same for an enum's variant, in which each field has its number.
    Variant {
        definition: &'static Definition,
        variant: usize,
        fields: Vec<(usize, Expr)>,
    },

    /// A call of a function, or an operator.
    Call {
        callee: Callee,
        arguments: Vec<Expr>,
    },
    MethodCall {
        callee: Callee,
        receiver: Box<Expr>,
        arguments: Vec<Expr>,
    },
    /// A call of a closure, or of a function that is held in a variable.
    Invoke {
        function: Box<Expr>,
        arguments: Vec<Expr>,
    },
    /// `marked` is the user's `eq` or `partial_cmp`. Without one, the comparison is built in.
    Compare {
        comparison: Comparison,
        left: Box<Expr>,
        right: Box<Expr>,
        marked: Option<Describer>,
    },
    Cast(Box<Expr>, Scalar),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),

    Assign {
        target: Box<Assignee>,
        value: Box<Expr>,
    },
    /// `place += value` and its kin, on numbers. On any other type it is a call.
    CompoundAssign {
        operator: Operator,
        place: Box<Expr>,
        value: Box<Expr>,
        is_place_first: bool,
    },

    /// `let pattern = value else { otherwise };`
    Let {
        pattern: Pattern,
        value: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
    /// `let x;`
    Declare(Vec<LocalId>),
    Block {
        statements: Vec<Expr>,
        tail: Box<Expr>,
    },
    Labelled(Box<Expr>),
    If {
        condition: Box<Condition>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Match {
        scrutinee: Box<Expr>,
        arms: Vec<Arm>,
    },
    /// `loop`, or with a condition `while`.
    Loop {
        condition: Option<Box<Condition>>,
        body: Box<Expr>,
        unroll: Unroll,
    },
    For {
        pattern: Pattern,
        items: Box<Expr>,
        body: Box<Expr>,
        unroll: Unroll,
    },
    /// `levels` is how many loops and labelled blocks lie between it and its target.
    Break {
        levels: usize,
        value: Box<Expr>,
    },
    Continue {
        levels: usize,
    },
    Return(Box<Expr>),
    /// `operand?`, whose error goes through `conversion`.
    Try {
        operand: Box<Expr>,
        conversion: Callee,
    },

    Panic(Message),
    Print(Message),
    /// What runs only on a device that checks as a debug build does, such as `debug_assert!`.
    WhenChecking(Box<Expr>),
}

/// What a place is wanted for, which is how rustc chooses between `index` and `index_mut`.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Read,
    Write,
}

impl Usage {
    pub fn writing_if(writes: bool) -> Self {
        if writes { Self::Write } else { Self::Read }
    }
}

/// The user's `index` and `index_mut`.
#[derive(Clone, Copy)]
pub struct MarkedIndex {
    pub shared: Callee,
    pub mutable: Option<Callee>,
}

#[derive(Clone, Copy)]
pub struct StructName {
    /// The type's own, without its path.
    pub own: Name,
    /// What its literal says, if that is another. It may be an alias, or the variant of an enum that is not marked.
    pub written: Option<Name>,
    pub impls: Impls,
}

impl StructName {
    pub fn of(layout: &Struct) -> Self {
        Self { own: layout.name, written: None, impls: (layout.impls)() }
    }
}

pub struct Closure {
    pub parameters: Vec<Pattern>,
    pub body: Expr,
    pub captures: Vec<Capture>,
    pub moves: bool,
}

/// A local of the enclosing function that a closure mentions.
pub struct Capture {
    pub local: LocalId,
    /// The closure assigns to the whole variable, or borrows it mutably.
    pub is_rebound: bool,
}

/// What follows `if` or `while`.
pub enum Condition {
    Test(Expr),
    Let {
        pattern: Pattern,
        value: Expr,
        position: &'static Position,
    },
    /// `a && b`, with a `let` in one of them.
    Chain(Box<Condition>, Box<Condition>),
}

/// The left of `=`.
pub enum Assignee {
    Place(Expr),
    /// A tuple, an array or a struct, which takes the value apart.
    Parts(Vec<(Name, Assignee)>),
    Discard,
}

/// The values in a format string, and the host's function that makes text of their words.
pub struct Message {
    pub values: Vec<(Type, Expr)>,
    pub render: Render,
}

pub struct Arm {
    /// The guard is tried for each of these that matches. Without a guard there is one.
    pub alternatives: Vec<Pattern>,
    pub guard: Option<Condition>,
    pub body: Expr,
}

#[derive(Clone)]
pub enum Pattern {
    Any,
    /// `..` among the parts of a tuple or a slice.
    Rest,
    /// `name`, or `name @ inner`.
    Bind {
        binding: NameBinding,
        inner: Option<Box<Pattern>>,
    },
    Equals(Bound),
    Range {
        start: Option<Bound>,
        end: Option<Bound>,
        is_inclusive: bool,
    },
    Deref(Box<Pattern>),
    Either(Vec<Pattern>),
    Tuple(Vec<Pattern>),
    Slice(Vec<Pattern>),
    /// `Meters(a)` or `Some(a)`.
    TupleStruct(VariantName, Vec<Pattern>),
    /// `None`, which is the one variant without fields that rustc is not asked about.
    Unit(VariantName),
    /// `Point { x, .. }`.
    Struct(VariantName, Vec<(Name, Pattern)>),
}

#[derive(Clone, Copy)]
pub struct NameBinding {
    pub local: LocalId,
    pub name: Name,
    pub is_ref: bool,
    pub is_mutable: bool,
}

/// A value in a pattern.
#[derive(Clone)]
pub enum Bound {
    /// A literal, which takes its type from what it is matched with.
    Literal(Literal),
    Constant(Rc<ExprKind>),
}

/// How a pattern or a literal names a struct or a variant.
#[derive(Clone, Copy)]
pub struct VariantName {
    pub name: Name,
    /// False for a bare `Circle`, which an import may have renamed.
    pub is_certain: bool,
}

impl VariantName {
    /// Which variant of `definition` this is, or why that cannot be told. `fits` says whether one has the fields that are
    /// written after the name.
    pub fn find(self, definition: &Definition, fits: &dyn Fn(&Variant) -> bool) -> Result<usize, String> {
        let is_candidate =
            |variant: &Variant| fits(variant) && (variant.name == self.name || !self.is_certain);
        let mut candidates =
            (0..definition.variants.len()).filter(|&k| is_candidate(&definition.variants[k]));
        match (candidates.next(), candidates.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(format!(
                "a kernel cannot tell which variant `{0}` is here: name it with its enum, as in `{1}::{0}`",
                self.name, definition.name
            )),
        }
    }
}

impl Pattern {
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Bind { inner: Some(inner), .. } | Self::Deref(inner) => vec![inner],
            Self::Either(parts) | Self::Tuple(parts) | Self::Slice(parts) | Self::TupleStruct(_, parts) => {
                parts.iter().collect()
            }
            Self::Struct(_, fields) => fields.iter().map(|(_, field)| field).collect(),
            _ => vec![],
        }
    }

    pub fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Bind { inner: Some(inner), .. } | Self::Deref(inner) => vec![inner],
            Self::Either(parts) | Self::Tuple(parts) | Self::Slice(parts) | Self::TupleStruct(_, parts) => {
                parts.iter_mut().collect()
            }
            Self::Struct(_, fields) => fields.iter_mut().map(|(_, field)| field).collect(),
            _ => vec![],
        }
    }

    /// Whether it or any pattern within it passes `test`.
    pub fn has(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.has(test))
    }

    pub fn has_bindings(&self) -> bool {
        self.has(&|pattern| matches!(pattern, Self::Bind { .. }))
    }

    /// What matching it does to the place that is matched.
    pub fn usage(&self) -> Usage {
        let is_ref_mut =
            |part: &Self| matches!(part, Self::Bind { binding, .. } if binding.is_ref && binding.is_mutable);
        Usage::writing_if(self.has(&is_ref_mut))
    }

    /// The variables that it declares.
    pub fn locals(&self) -> Vec<LocalId> {
        let own = if let Self::Bind { binding, .. } = self { Some(binding.local) } else { None };
        // Alternatives all bind the same names.
        let visited = if let Self::Either(_) = self { 1 } else { usize::MAX };
        own.into_iter().chain(self.children().into_iter().take(visited).flat_map(Self::locals)).collect()
    }

    /// `..`, or `rest @ ..`.
    pub fn is_rest(&self) -> bool {
        match self {
            Self::Bind { inner: Some(inner), .. } => inner.is_rest(),
            other => matches!(other, Self::Rest),
        }
    }
}

/// The bits of a literal of this type, or why it is not valid.
pub fn literal_bits(literal: Literal, scalar: Scalar) -> Result<u64, String> {
    let bits = match scalar {
        Scalar::F16 | Scalar::Bf16 => None,
        Scalar::F32 => Some(literal.single.to_bits().into()),
        Scalar::F64 => Some(literal.double.to_bits()),
        _ => literal.integer,
    };
    bits.ok_or_else(|| format!("this literal is not a valid `{scalar}`"))
}
