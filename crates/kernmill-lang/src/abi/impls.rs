//! How a struct or an enum implements the traits of std that the compiler calls by itself.
//!
//! A value carries these from wherever it was made, as a `dyn` value does its vtable. So `==`, `sort` and `for` find the
//! user's impl even in generic code, and deep inside another value.

use std::any::TypeId;

use super::description::Callee;
use super::probe::Probe;

#[derive(Clone, Copy)]
pub struct Impls {
    pub type_id: TypeId,
    /// It has a `Deref`.
    pub derefs: bool,
    /// A shared reference to it can be iterated over, which is not the same as advancing it.
    pub is_collection: bool,
    pub derives: Derives,
    /// These are the impls that are written out and marked.
    pub eq: Option<Callee>,
    pub partial_cmp: Option<Callee>,
    pub cmp: Option<Callee>,
    pub clone: Option<Callee>,
    pub next: Option<Callee>,
    pub next_back: Option<Callee>,
}

/// The traits that are known to be derived, and so to go field by field.
#[derive(Clone, Copy)]
pub struct Derives {
    pub clone: bool,
    pub partial_eq: bool,
    pub partial_ord: bool,
    pub ord: bool,
    /// A struct's fields, in the order of their declaration.
    pub fields: &'static [&'static str],
}

impl Derives {
    pub const NONE: Self =
        Self { clone: false, partial_eq: false, partial_ord: false, ord: false, fields: &[] };

    /// For a type that derives each of the four that it has.
    pub const fn all(fields: &'static [&'static str]) -> Self {
        Self { clone: true, partial_eq: true, partial_ord: true, ord: true, fields }
    }
}

impl Impls {
    /// For a type with no marked impl.
    pub const fn deriving(type_id: TypeId, derives: Derives) -> Self {
        Self {
            type_id,
            derefs: false,
            is_collection: false,
            derives,
            eq: None,
            partial_cmp: None,
            cmp: None,
            clone: None,
            next: None,
            next_back: None,
        }
    }

    /// For one of the library's own types.
    pub fn of<T: Derived>() -> Self {
        Self::deriving(typeid::of::<T>(), T::DERIVES)
    }
}

/// A type whose derives are known: a marked one, an `Element`, or one that the library describes. No bound implies it, so a
/// type parameter never is one.
#[doc(hidden)]
pub trait Derived {
    const DERIVES: Derives;
}

macro_rules! scalars {
    ($($ty:ty),*) => {$(
        impl Derived for $ty {
            const DERIVES: Derives = Derives::all(&[]);
        }
    )*};
}

scalars!(bool, u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, half::f16, half::bf16, f32, f64);

/// This and the next two are [fallbacks](super::note::fallbacks).
pub trait Deriving {
    fn derives(&self) -> Derives {
        Derives::NONE
    }
}

impl<T: Derived> Deriving for Probe<T> {
    fn derives(&self) -> Derives {
        T::DERIVES
    }
}

impl<T> Deriving for &Probe<T> {}

pub trait Derefs {
    fn derefs(&self) -> bool {
        false
    }
}

impl<T: std::ops::Deref + ?Sized> Derefs for Probe<T> {
    fn derefs(&self) -> bool {
        true
    }
}

impl<T: ?Sized> Derefs for &Probe<T> {}

pub trait Collects {
    fn is_collection(&self) -> bool {
        false
    }
}

impl<T: Iterator> Collects for Probe<T>
where
    for<'a> &'a T: IntoIterator,
{
    fn is_collection(&self) -> bool {
        true
    }
}

impl<T> Collects for &Probe<T> {}
