//! Probes: values of no size whose only content is a type that rustc infers.
//!
//! The methods that take or give a `T` appear only in a body's unreachable copy.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::description::TwinOf;
use super::enums::MarkedEnum;
use super::type_name::TypeName;

/// A twin makes dozens, and a variant costs rustc much less than a call. The other variant has no values, and only uses `T`.
pub enum Probe<T: ?Sized> {
    New,
    Never(Infallible, PhantomData<fn(&T) -> &T>),
}

impl<T: ?Sized> Clone for Probe<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Probe<T> {}

impl<T: ?Sized> Probe<T> {
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Self::New
    }

    pub fn of(_: &T) -> Self {
        Self::new()
    }

    pub fn at(self, place: &T) -> &T {
        place
    }

    pub fn place<'a>(self) -> &'a T {
        never()
    }

    pub fn type_id(self) -> std::any::TypeId {
        typeid::of::<T>()
    }
}

impl<T> Probe<T> {
    pub fn is(self, value: T) -> T {
        value
    }

    pub fn get(self) -> T {
        never()
    }

    pub fn is_marked_enum(self) -> Self
    where
        T: MarkedEnum,
    {
        self
    }

    /// Takes [`NamesType::kernels_take_this_for_an_enum`] of what stands before a variant's name.
    pub fn is_named_by(self, _: fn(T)) -> Self {
        self
    }

    /// Ties a constructor's generic arguments to those of the type that it makes.
    pub fn is_made_by<A>(self, _: impl Constructs<A, T>) {}

    pub fn returns(self, _: impl FnOnce() -> T) {}
}

/// In `Shape::Rect { .. }` the variant is known by its spelling, which holds only if `Shape` is the enum itself. A module of that
/// name could have another variant under the name `Rect`, and has no such function.
pub trait NamesType: Sized {
    fn kernels_take_this_for_an_enum(_: Self) {}
}

impl<T> NamesType for T {}

/// A function of any parameters `A` that gives a `T`.
pub trait Constructs<A, T> {}

macro_rules! constructs {
    () => { impl<F: Fn() -> T, T> Constructs<(), T> for F {} };
    ($first:ident $($rest:ident)*) => {
        impl<F: Fn($first, $($rest),*) -> T, T, $first, $($rest),*> Constructs<($first, $($rest),*), T> for F {}
        constructs!($($rest)*);
    };
}

constructs!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 A15 A16);

/// Takes one reference off a probe's type, if it has any. The inherent methods below are found first.
pub trait Peels: Sized {
    fn peel(self) -> Self {
        self
    }
}

impl<T: ?Sized> Peels for Probe<T> {}

impl<T: ?Sized> Probe<&T> {
    pub fn peel(self) -> Probe<T> {
        Probe::new()
    }
}

impl<T: ?Sized> Probe<&mut T> {
    pub fn peel(self) -> Probe<T> {
        Probe::new()
    }
}

impl<T> Probe<&[T]> {
    pub fn refers_to_a_slice(self) {}
}

impl<T, F: Fn() -> T + Copy> Probe<(T, F)> {
    pub fn constant(self, _: F) -> T {
        never()
    }
}

/// The host's function `F`, and the twin `T` that returns a `Called<R, D>`.
impl<F, T, R, D> Probe<(F, T, R, D)> {
    pub fn function<A>(self, function: F, _twin: T) -> F
    where
        T: TwinOf<F, A, R, D>,
    {
        function
    }

    pub fn host(self, function: F) -> F {
        function
    }

    pub fn twin(self, twin: T) -> T {
        twin
    }

    pub fn called(self) -> Probe<(R, D)> {
        Probe::new()
    }

    /// For a free function, `T` may be the type that holds the twin.
    pub fn called_in(self, _: Probe<T>) -> Probe<(R, D)> {
        Probe::new()
    }
}

/// The receiver, in a copy, of a method that is named like one of std's.
///
/// The twins of the numbers' inherent methods are found on this wrapper, before any trait's twin is
/// found on the number, which is the order in which rustc tried the originals.
pub struct InKernel<T: ?Sized>(Probe<T>);

impl<T: ?Sized> InKernel<T> {
    pub fn of(_: &T) -> Self {
        never()
    }
}

impl<T: ?Sized> Deref for InKernel<T> {
    type Target = T;

    fn deref(&self) -> &T {
        never()
    }
}

impl<T: ?Sized> DerefMut for InKernel<T> {
    fn deref_mut(&mut self) -> &mut T {
        never()
    }
}

pub fn id<T>(value: T) -> T {
    value
}

pub fn name<T: ?Sized>(_: Probe<T>) -> TypeName {
    TypeName::of::<T>()
}

pub fn never<T>() -> T {
    unreachable!("a twin is type-checked but never called")
}

/// The one value of a closure that captures nothing but probes.
pub(super) fn conjure<F: Copy>() -> F {
    const {
        assert!(size_of::<F>() == 0, "a capitalised name in a kernel must be a constant");
        // SAFETY: `F` has no bytes. Every caller gives it a closure's type, which is inhabited, and
        // since it is `Copy`, one more value of it means nothing.
        unsafe { std::mem::zeroed() }
    }
}

/// What each local is in the skeleton of a body's scopes.
#[derive(Clone, Copy)]
pub struct LocalVariable {
    pub declared_at: u32,
}
