//! Reading probes, once rustc has inferred them.

use std::hash::{Hash, Hasher};

use half::{bf16, f16};

use super::description::{Callee, Describe};
use super::enums::{Definition, MarkedEnum};
pub use super::operators::readers::*;
use super::probe::{Probe, conjure, name};
use super::resolution;
use super::type_name::TypeName;
use super::types::Type;
use crate::data::{Data, Reader, Words};

/// Makes text from the words that a kernel sent.
pub type Render = fn(&mut Reader<'_>) -> String;

pub enum Note {
    Type(Type),
    /// An array's length, or how many references a type begins with.
    Count(usize),
    Constant(Constant, Option<Comparable>),
    /// Whether `a += b` evaluates `a` first.
    PlaceFirst(bool),
    Callee(Callee),
    Record(Record),
    /// The name of a tuple struct or a variant, whatever name it was imported under.
    Constructor(&'static str),
    Format(Vec<Type>, Render),
}

pub enum Constant {
    Data(Type, Vec<u32>),
    /// A reference to an array or slice: the type of its elements, their number and their words.
    Elements(Type, usize, Vec<u32>),
    /// Of a marked enum that is not `Data`, so that only a variant without fields can be read.
    Variant {
        definition: &'static Definition,
        variant: usize,
        type_name: TypeName,
        drops: bool,
    },
    /// Of a type that we cannot see into, though if it is an enum we can tell its variants apart.
    Opaque {
        type_name: TypeName,
        discriminant: i64,
        drops: bool,
    },
}

pub struct Record {
    pub type_name: TypeName,
    /// The name of its constructor's type.
    pub constructor: Option<TypeName>,
    /// If it is a marked enum.
    pub definition: Option<&'static Definition>,
    pub drops: bool,
    pub derefs: bool,
}

/// A constant with the host's own `==`.
///
/// `dyn Any` would do this safely, but would demand `'static` of every constant's type.
#[derive(Clone, Copy)]
pub struct Comparable {
    type_id: std::any::TypeId,
    /// Calls its argument with the address of the value.
    lend: fn(&mut dyn FnMut(*const ())),
    equals: unsafe fn(*const (), *const ()) -> bool,
}

impl Comparable {
    fn new<T: PartialEq, F: Fn() -> T + Copy>() -> Self {
        Self {
            type_id: typeid::of::<T>(),
            lend: |borrower| borrower(std::ptr::from_ref(&conjure::<F>()()).cast()),
            // SAFETY: the caller passes two live values of `T`.
            equals: |a, b| unsafe { *a.cast::<T>() == *b.cast::<T>() },
        }
    }

    /// `None` if their types differ.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        let mut equal = None;
        if self.type_id == other.type_id {
            // SAFETY: both are alive during the call, and have one type but for lifetimes, which a
            // constant outlives.
            (self.lend)(&mut |a| (other.lend)(&mut |b| equal = Some(unsafe { (self.equals)(a, b) })));
        }
        equal
    }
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

pub fn constant(constant: Constant, comparable: Option<Comparable>) -> Note {
    Note::Constant(constant, comparable)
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
    derefs: bool,
    definition: Option<&'static Definition>,
    constructor: Option<TypeName>,
) -> Note {
    let drops = std::mem::needs_drop::<T>();
    Note::Record(Record { type_name: name(probe), constructor, definition, drops, derefs })
}

pub fn constructor<F>(probe: Probe<F>) -> Note {
    Note::Constructor(name(probe).constructed().unwrap_or_default())
}

pub fn format<F: Fn(&mut Reader<'_>) -> String + Copy>(types: Vec<Type>, _: F) -> Note {
    Note::Format(types, |words| conjure::<F>()(words))
}

/// Questions whose answer depends on whether a type has a trait.
///
/// They are asked as `(&probe).question()`. Method lookup takes the impl for the probe if its bounds
/// hold, and otherwise goes on to the impl for a reference to it.
pub mod fallbacks {
    pub use super::super::description::Unlike as _;
    pub use super::super::operators::{Equates as _, Orders as _, Propagates as _, Updates as _};
    pub use super::super::probe::{NamesType as _, Peels as _};
    pub use super::super::resolution::selectors::*;
    pub use super::super::resolution::{Converts as _, Wraps as _};
    pub use super::{Compares as _, Defines as _, Derefs as _, Reads as _, TellsApart as _};
}

/// Asked as `(&&probe)`, which finds the impls for `&Probe`, then for `&&Probe`, and then for `Probe`.
pub trait Reads {
    fn read_constant(&self) -> Constant;
}

impl<T: Data, F: Fn() -> T + Copy> Reads for &Probe<(T, F)> {
    fn read_constant(&self) -> Constant {
        Constant::Data(T::TYPE, encoded(&[conjure::<F>()()]))
    }
}

impl<'a, T: Data, F: Fn() -> &'a [T] + Copy> Reads for &Probe<(&'a [T], F)> {
    fn read_constant(&self) -> Constant {
        elements(conjure::<F>()())
    }
}

impl<'a, T: Data, const N: usize, F: Fn() -> &'a [T; N] + Copy> Reads for &Probe<(&'a [T; N], F)> {
    fn read_constant(&self) -> Constant {
        elements(conjure::<F>()())
    }
}

fn encoded<T: Data>(values: &[T]) -> Vec<u32> {
    let mut words = Words::new();
    values.iter().for_each(|value| value.encode(&mut words));
    words.into_vec()
}

fn elements<T: Data>(slice: &[T]) -> Constant {
    Constant::Elements(T::TYPE, slice.len(), encoded(slice))
}

/// `value` if it is an `S`, which generic code may have no bound to show.
fn read_as<S: Data + 'static, T>(value: &T) -> Option<Constant> {
    (typeid::of::<T>() == std::any::TypeId::of::<S>()).then(|| {
        // SAFETY: `T` is `S`.
        let value = unsafe { *std::ptr::from_ref(value).cast::<S>() };
        Constant::Data(S::TYPE, encoded(&[value]))
    })
}

impl<T: MarkedEnum, F: Fn() -> T + Copy> Reads for &&Probe<(T, F)> {
    fn read_constant(&self) -> Constant {
        Constant::Variant {
            definition: T::DEFINITION,
            variant: conjure::<F>()().variant(),
            type_name: TypeName::of::<T>(),
            drops: std::mem::needs_drop::<T>(),
        }
    }
}

impl<T, F: Fn() -> T + Copy> Reads for Probe<(T, F)> {
    fn read_constant(&self) -> Constant {
        macro_rules! try_scalars {
            ($($ty:ty),*) => {$(
                if let Some(constant) = read_as::<$ty, T>(&conjure::<F>()()) {
                    return constant;
                }
            )*};
        }
        try_scalars!(bool, u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f16, bf16, f32, f64);

        let mut discriminant = Discriminant(0);
        std::mem::discriminant(&conjure::<F>()()).hash(&mut discriminant);
        Constant::Opaque {
            type_name: TypeName::of::<T>(),
            discriminant: discriminant.0,
            drops: std::mem::needs_drop::<T>(),
        }
    }
}

/// Hashing a `mem::Discriminant` writes the value that `as` would give.
struct Discriminant(i64);

macro_rules! keep {
    ($($method:ident: $ty:ty),*) => {$(
        fn $method(&mut self, value: $ty) {
            self.0 = value as i64;
        }
    )*};
}

impl Hasher for Discriminant {
    keep!(write_u8: u8, write_i8: i8, write_u16: u16, write_i16: i16, write_u32: u32, write_i32: i32);
    keep!(write_u64: u64, write_i64: i64, write_u128: u128, write_i128: i128);
    keep!(write_usize: usize, write_isize: isize);

    fn write(&mut self, _: &[u8]) {}

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}

/// Asked as `(&&probe)`, which finds these impls in order. Data needs none, and most constants are data.
pub trait Compares {
    fn comparable(&self) -> Option<Comparable> {
        None
    }
}

impl<T: Data, F> Compares for &Probe<(T, F)> {}

impl<T: PartialEq, F: Fn() -> T + Copy> Compares for &&Probe<(T, F)> {
    fn comparable(&self) -> Option<Comparable> {
        Some(Comparable::new::<T, F>())
    }
}

impl<T> Compares for Probe<T> {}

pub trait Derefs {
    fn derefs(&self) -> bool {
        false
    }
}

impl<T: std::ops::Deref> Derefs for Probe<T> {
    fn derefs(&self) -> bool {
        true
    }
}

impl<T> Derefs for &Probe<T> {}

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
