//! Reading probes, once rustc has inferred them.

use super::constant::{Constant, FieldReader};
use super::description::{Callee, Describe};
use super::enums::{Definition, MarkedEnum};
use super::impls::Impls;
pub use super::operators::readers::*;
use super::probe::{Probe, conjure, name};
use super::resolution;
use super::type_name::TypeName;
use super::types::Type;
use crate::data::{Data, Reader};

/// Makes text from the words that a kernel sent.
pub type Render = fn(&mut Reader<'_>) -> String;

/// It owns nothing, so a twin can list its notes in an array, with no code to drop them.
#[derive(Clone, Copy)]
pub enum Note {
    Type(Type),
    /// An array's length, or how many references a type begins with.
    Count(usize),
    /// The `index` and `index_mut` of the base. An intrinsic stands for what the compiler indexes by itself.
    Index {
        shared: Callee,
        mutable: Option<Callee>,
    },
    /// Whether `a += b` evaluates `a` first.
    PlaceFirst(bool),
    Callee(Callee),
    /// The name of a tuple struct or a variant, whatever name it was imported under.
    Constructor(&'static str),
}

/// A note that owns memory. A tree numbers these apart from the others.
pub enum LargeNote {
    Constant(Constant),
    Field(FieldReader),
    Record(Box<Record>),
    Format(Vec<Type>, Render),
}

pub struct Record {
    pub type_name: TypeName,
    /// The name of its constructor's type.
    pub constructor: Option<TypeName>,
    /// If it is a marked enum.
    pub definition: Option<&'static Definition>,
    pub drops: bool,
    pub impls: Impls,
}

/// A body calls this and the operators' readers once for each use. Their calls are smaller than their code.
#[inline(never)]
pub fn ty<T: Data>(_: Probe<T>) -> Note {
    Note::Type(T::TYPE)
}

pub fn len<T, const N: usize>(_: Probe<[T; N]>) -> Note {
    Note::Count(N)
}

#[inline(never)]
pub fn references<T: ?Sized>(probe: Probe<T>) -> Note {
    Note::Count(name(probe).references())
}

pub fn callee<R, D: Describe>(_: Probe<(R, D)>) -> Note {
    Note::Callee(D::callee())
}

pub fn function<F, T, R, D: Describe>(_: Probe<(F, T, R, D)>) -> Note {
    Note::Callee(resolution::callee::<F, T, D>(true))
}

/// For a call in which the host's function and the twin are given different closures.
pub fn function_by_name<F, T, R, D: Describe>(_: Probe<(F, T, R, D)>) -> Note {
    Note::Callee(resolution::callee::<F, T, D>(false))
}

pub fn record<T>(
    probe: Probe<T>,
    impls: Impls,
    definition: Option<&'static Definition>,
    constructor: Option<TypeName>,
) -> LargeNote {
    let drops = std::mem::needs_drop::<T>();
    LargeNote::Record(Box::new(Record { type_name: name(probe), constructor, definition, drops, impls }))
}

pub fn constructor<F>(probe: Probe<F>) -> Note {
    Note::Constructor(name(probe).constructed().unwrap_or_default())
}

pub fn format<F: Fn(&mut Reader<'_>) -> String + Copy>(types: Vec<Type>, _: F) -> LargeNote {
    LargeNote::Format(types, |words| conjure::<F>()(words))
}

/// Questions whose answer depends on whether a type has a trait.
///
/// They are asked as `(&probe).question()`. Method lookup takes the impl for the probe if its bounds
/// hold, and otherwise goes on to the impl for a reference to it.
pub mod fallbacks {
    pub use super::super::constant::Reads as _;
    pub use super::super::description::Unlike as _;
    pub use super::super::impls::{Collects as _, Derefs as _, Deriving as _};
    pub use super::super::operators::finders::*;
    pub use super::super::operators::{Indexes as _, IndexesToRead as _, Propagates as _, Updates as _};
    pub use super::super::probe::{NamesType as _, Peels as _};
    pub use super::super::resolution::selectors::*;
    pub use super::super::resolution::{Converts as _, Wraps as _};
    pub use super::super::trait_methods::{Unvouched as _, Witnesses as _};
    pub use super::{Defines as _, TellsApart as _};
}

pub trait Defines {
    fn definition(&self) -> Option<&'static Definition> {
        None
    }
}

impl<T: MarkedEnum> Defines for Probe<T> {
    fn definition(&self) -> Option<&'static Definition> {
        Some(T::DEFINITION)
    }
}

impl<T> Defines for &Probe<T> {}

pub trait TellsApart<T> {
    /// Whether `==` does other than tell these variants apart.
    fn has_own_equality(&self, _variants: &[T]) -> bool {
        false
    }
}

impl<T: PartialEq> TellsApart<T> for Probe<T> {
    fn has_own_equality(&self, variants: &[T]) -> bool {
        let numbered = || variants.iter().enumerate();
        numbered().any(|(j, a)| numbered().any(|(k, b)| (a == b) != (j == k)))
    }
}

impl<T> TellsApart<T> for &Probe<T> {}
