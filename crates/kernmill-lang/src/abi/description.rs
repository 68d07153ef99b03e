//! What a twin's type tells about the function.

use std::any::TypeId;
use std::marker::PhantomData;

use super::intrinsic::Intrinsic;
use super::note::{LargeNote, Note};
use super::probe::{Probe, conjure, name, never};
use super::tree::Tree;
use super::type_name::TypeName;
use super::types::Type;
use crate::data::{Data, Referent};

/// One instance of a function: its tree, and what rustc inferred for these generic arguments.
#[derive(Default)]
pub struct Description {
    /// `None` for what stands in for a function that has no twin.
    pub tree: Option<&'static Tree>,
    pub notes: Vec<Note>,
    pub large_notes: Vec<LargeNote>,
    /// The type of `self`, if it is a method.
    pub receiver: Option<TypeName>,
    pub captured: Vec<HostCapture>,
    /// Why a kernel may not call it.
    pub refusal: Option<String>,
}

/// A variable that a `device_fn!` closure took from the host.
#[derive(Clone, Copy)]
pub struct HostCapture {
    pub ty: Type,
    /// How many references lead from the variable to its value.
    pub references: usize,
}

impl Description {
    pub fn new(tree: &'static Tree, notes: &[Note]) -> Self {
        Self { tree: Some(tree), notes: notes.to_vec(), ..Self::default() }
    }

    /// What is called in place of a function that has no twin.
    pub fn refused(reason: String) -> Self {
        Self::default().refusal(Some(reason))
    }

    pub fn name(&self) -> &'static str {
        self.tree.map_or("", |tree| &tree.function().name)
    }

    /// A call for each is quicker to build than one `vec!`, which must be able to drop every prefix of itself.
    #[inline(never)]
    pub fn large_note(&mut self, note: LargeNote) {
        self.large_notes.push(note);
    }

    pub fn receiver<T>(self, probe: Probe<T>) -> Self {
        Self { receiver: Some(name(probe)), ..self }
    }

    pub fn refusal(self, refusal: Option<String>) -> Self {
        Self { refusal, ..self }
    }

    pub fn captures<T: Referent<D>, D>(mut self, _: Probe<T>) -> Self {
        self.captured.push(HostCapture { ty: T::Data::TYPE, references: T::REFERENCES });
        self
    }
}

/// Its address names an instance: two that share one have the same code, and so the same description.
pub type Describer = fn() -> Description;

pub fn describer<F: Fn() -> Description + Copy>(_: F) -> Describer {
    fn describe<F: Fn() -> Description + Copy>() -> Description {
        conjure::<F>()()
    }
    describe::<F>
}

#[derive(Clone, Copy)]
pub enum Callee {
    Function(Describer),
    /// With the type that its twin notes, if it needs one.
    Intrinsic(Intrinsic, Option<Type>),
}

pub trait Describe {
    fn callee() -> Callee;

    /// The type of the function that is described, where that is known.
    fn original() -> Option<TypeId> {
        None
    }
}

impl<F: Fn() -> Description + Copy> Describe for F {
    fn callee() -> Callee {
        Callee::Function(describer(conjure::<F>()))
    }
}

/// A marked free function.
impl<D: Describe, F: Fn() -> TypeId + Copy> Describe for (D, F) {
    fn callee() -> Callee {
        D::callee()
    }

    fn original() -> Option<TypeId> {
        Some(conjure::<F>()())
    }
}

/// What a twin returns: the original's result type, and a type that [`Describe`]s it.
///
/// Each `impl Trait` is a type of its own. So where the result has one, `R` is not quite the original's, and `S` is
/// another `impl Trait` to say so.
pub struct Called<R, D, S = SameResult>(PhantomData<(fn() -> R, D)>, PhantomData<S>);

pub struct SameResult;

impl<R, D> Called<R, D> {
    pub fn new(_: Probe<R>, _: D) -> Self {
        Self(PhantomData, PhantomData)
    }

    /// Takes the result of the host's call, whose generic arguments may follow only from this.
    pub fn same_as(self, _: R) -> Self {
        self
    }
}

impl<R, D, S> Called<R, D, S> {
    /// Takes a result of the host's call that may have another type.
    pub fn beside(self, _: impl Sized) -> Self {
        self
    }

    /// Tells the probe what it will [note](Self::note), so that the check of the host's call can ask.
    pub fn tell(self, _: Probe<(R, D)>) -> Self {
        self
    }

    pub fn note(self, _: Probe<(R, D)>) -> R {
        never()
    }
}

/// What is found where the inherent `same_as` does not apply.
pub trait Unlike: Sized {
    fn same_as(self, _: impl Sized) -> Self {
        self
    }
}

impl<R, D, S> Unlike for Called<R, D, S> {}

/// What stands in for the twin of a function that has none.
pub struct Unmarked;

impl Describe for Unmarked {
    fn callee() -> Callee {
        Callee::Function(|| Description::refused("this function is not marked `#[device]`".into()))
    }
}

impl Unmarked {
    pub fn same_as<R>(self, _: R) -> Called<R, Self> {
        never()
    }

    pub fn beside<R>(self, _: R) -> Called<R, Self> {
        never()
    }
}

/// The twin of `F`, which takes the parameters `A`.
#[diagnostic::on_unimplemented(
    message = "this function cannot be called from a kernel",
    label = "not marked `#[device]`"
)]
pub trait TwinOf<F, A, R, D> {}

macro_rules! twin_of {
    ($(($($a:ident),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<F, T, R, D, $($a),*> TwinOf<F, ($($a,)*), R, D> for T
        where
            F: Fn($($a),*) -> R,
            T: Fn($($a),*) -> Called<R, D>,
        {
        }
    )*};
}

twin_of!(()(A1)(A1, A2)(A1, A2, A3)(A1, A2, A3, A4)(A1, A2, A3, A4, A5)(A1, A2, A3, A4, A5, A6));
twin_of!((A1, A2, A3, A4, A5, A6, A7)(A1, A2, A3, A4, A5, A6, A7, A8));
