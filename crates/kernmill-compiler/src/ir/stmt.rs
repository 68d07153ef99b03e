//! Statements, which a thread runs in order.

use smallvec::SmallVec;

use super::{Access, AtomicOp, FunctionId, Inline, Label, MemoryId, Position, ReportId, Unroll, Value, Var};

/// A list of statements, and the scope of the values that they define.
pub type Body = Vec<Stmt>;

/// The scalars of one load or store, which lie side by side in memory and have one size. There is just one until the
/// pass [`combine`](crate::passes::combine) makes runs of two, four or eight, which are aligned to their joint size.
pub type Values = SmallVec<[Value; 4]>;

/// A statement's results come first among its fields.
#[derive(Clone, Debug)]
pub enum Stmt {
    /// Computes a value by its [operation](super::Op).
    Let(Value),
    /// `Get(result, var)` reads a variable.
    Get(Value, Var),
    /// `Set(var, value)` writes a variable.
    Set(Var, Value),
    /// `Load(results, access)` reads memory.
    Load(Values, Access),
    /// `Store(access, values)` writes memory, which must not be read-only.
    Store(Access, Values),
    /// `Atomic(previous, op, access, operand)` updates one scalar indivisibly, and gives what it held before.
    Atomic(Value, AtomicOp, Access, Value),

    /// `If(condition, then, otherwise)` runs one of its bodies, by a `Bool`.
    If(Value, Body, Body),
    /// Runs its body once, and lets a `Break` skip the rest of it.
    Block(Label, Body),
    /// Repeats its body until a `Break` leaves it.
    Loop { label: Label, body: Body, unroll: Unroll },
    /// A counted loop.
    For(Box<For>),
    /// Goes to just after the enclosing statement that has this label. It is the last statement of its body. A
    /// `continue` is a break out of a `Block` around the loop's body.
    Break(Label),

    /// Defines a function, and does nothing when it is reached. It comes before every call of that function, and
    /// stands outside every labelled statement and every other function.
    Define(Box<Function>),
    /// Runs a function.
    Call(Box<Call>),
    /// Gives a function's results. It is the last statement of every function, and stands nowhere else.
    Return(Vec<Value>),

    /// Waits for the whole workgroup. Each thread then sees what the others wrote, in shared memory and in buffers.
    Barrier(&'static Position),
    /// `LoadUniform(result, access)` loads one scalar of shared memory in every thread, and then is a `Barrier`. The
    /// result counts as uniform, so other collective statements may depend on it.
    LoadUniform(Value, Access),
    /// `Shuffle(result, value, lane)` gives the `value` of that lane of the subgroup. All three are `U32`s, but
    /// a float stays whole until it has been differentiated. The lane must be below the subgroup's size, and the result is unspecified if no thread has it.
    Shuffle(Value, Value, Value),
    /// `Ballot(results, vote)` gathers a `Bool` from each lane of the subgroup into four `U32`s. Lane `k` has bit
    /// `k % 32` of word `k / 32`.
    Ballot([Value; 4], Value),
    /// Does nothing, but the whole workgroup must reach it together. It stands before each operation on tiles.
    Together(&'static Position),
    /// Text in the target's own language.
    Inline(Box<Inline>),

    /// `Check(ok, report, words)` is a fault if the `Bool` is false. The host makes its message from the report and
    /// those `U32`s. The thread may go on or stop, and only its first fault counts.
    Check(Value, ReportId, Vec<Value>),
    /// Gives whether this thread has had a fault, as a `Bool`.
    Faulted(Value),
    /// `Print(report, words)` has the host print a line from those `U32`s, unless the thread has had a fault.
    Print(ReportId, Vec<Value>),
    /// `Reserve(memory, len, element_bytes)` does nothing at run time. It tells the host, which works out `len` before
    /// the launch, how large a slice of shared memory must be.
    Reserve(MemoryId, Value, u32),
}

/// Runs its body for each `index` in `start..end`. All three are integers of one type.
#[derive(Clone, Debug)]
pub struct For {
    pub label: Label,
    /// The loop defines it, and it is in scope only in the body.
    pub index: Value,
    pub start: Value,
    pub end: Value,
    pub body: Body,
    pub unroll: Unroll,
}

/// A body that is written once and run from several places.
///
/// It may use the kernel's memories and variables, and the values that are in scope where it is defined. A variable
/// that only this function uses is unspecified at the start of each call. It has no
/// [collective](Stmt::is_collective) statement and no inline text, and it never calls itself, even indirectly.
#[derive(Clone, Debug)]
pub struct Function {
    pub id: FunctionId,
    /// Its name in Rust.
    pub name: &'static str,
    pub position: &'static Position,
    /// It had `#[inline(never)]`.
    pub is_never_inlined: bool,
    /// The function defines them, and they are in scope only in its body.
    pub parameters: Vec<Value>,
    pub body: Body,
}

impl Function {
    /// Its statements but the last, and the values that it returns.
    pub fn split_at_return(&self) -> (&[Stmt], &[Value]) {
        let [body @ .., Stmt::Return(results)] = &self.body[..] else {
            unreachable!("`{}` does not end with a return", self.name)
        };
        (body, results)
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: FunctionId,
    /// One for each of the function's parameters, of the same type.
    pub arguments: Vec<Value>,
    /// One for each value that the function returns, of the same type.
    pub results: Vec<Value>,
}

impl Stmt {
    /// The values that it defines. A loop's index and a function's parameters count.
    pub fn results(&self) -> &[Value] {
        match self {
            Self::Let(value)
            | Self::Get(value, _)
            | Self::Atomic(value, ..)
            | Self::LoadUniform(value, _)
            | Self::Shuffle(value, ..)
            | Self::Faulted(value) => std::slice::from_ref(value),
            Self::For(range) => std::slice::from_ref(&range.index),
            Self::Load(values, _) => values,
            Self::Ballot(values, _) => values,
            Self::Inline(inline) => &inline.outputs,
            Self::Define(function) => &function.parameters,
            Self::Call(call) => &call.results,
            Self::Set(..) | Self::Store(..) | Self::Return(_) => &[],
            Self::If(..) | Self::Block(..) | Self::Loop { .. } | Self::Break(_) => &[],
            Self::Barrier(_) | Self::Together(_) | Self::Check(..) | Self::Print(..) | Self::Reserve(..) => {
                &[]
            }
        }
    }

    /// The place in memory that it reads or writes, not counting its nested bodies or a function that it calls.
    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load(_, access)
            | Self::Store(access, _)
            | Self::Atomic(_, _, access, _)
            | Self::LoadUniform(_, access) => Some(access),
            Self::Inline(inline) => inline.access.as_ref(),
            Self::Let(_) | Self::Get(..) | Self::Set(..) => None,
            Self::If(..) | Self::Block(..) | Self::Loop { .. } | Self::For(_) | Self::Break(_) => None,
            Self::Define(_) | Self::Call(_) | Self::Return(_) => None,
            Self::Barrier(_) | Self::Shuffle(..) | Self::Ballot(..) | Self::Together(_) => None,
            Self::Check(..) | Self::Faulted(_) | Self::Print(..) | Self::Reserve(..) => None,
        }
    }

    /// Whether it reads or writes `memory`, on the same terms.
    pub fn touches(&self, memory: MemoryId) -> bool {
        self.access().is_some_and(|access| access.memory == memory)
    }

    /// The label by which a `Break` leaves it.
    pub fn label(&self) -> Option<Label> {
        match self {
            Self::Block(label, _) | Self::Loop { label, .. } => Some(*label),
            Self::For(range) => Some(range.label),
            _ => None,
        }
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::Loop { .. } | Self::For(_))
    }

    /// Whether the whole workgroup must reach it together.
    pub fn is_collective(&self) -> bool {
        matches!(
            self,
            Self::Barrier(_)
                | Self::LoadUniform(..)
                | Self::Shuffle(..)
                | Self::Ballot(..)
                | Self::Together(_)
        )
    }

    /// Whether it has a nested body, even an empty one.
    pub fn is_compound(&self) -> bool {
        self.bodies().next().is_some()
    }

    /// Whether it, or a statement nested in it, passes `test`.
    pub fn contains(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.bodies().flatten().any(|inner| inner.contains(test))
    }

    /// Its nested bodies, in order.
    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        let (first, second) = match self {
            Self::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Self::Block(_, body) | Self::Loop { body, .. } => (Some(body), None),
            Self::For(range) => (Some(&range.body), None),
            Self::Define(function) => (Some(&function.body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Body> {
        let (first, second) = match self {
            Self::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Self::Block(_, body) | Self::Loop { body, .. } => (Some(body), None),
            Self::For(range) => (Some(&mut range.body), None),
            Self::Define(function) => (Some(&mut function.body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }
}
