//! What a twin's type tells about the function.

use std::marker::PhantomData;

use super::data::{Data, Referent};
use super::note::Note;
use super::probe::{Probe, conjure, name, never};
use super::tree::Function;
use super::types::Type;

/// One instance of a function: its tree, and what rustc inferred for these generic arguments.
pub struct Description {
    pub function: &'static Function,
    pub notes: Vec<Note>,
    /// The type of `self`, if it is a method.
    pub receiver: Option<&'static str>,
    /// The type of each captured variable, and how many references lead to it.
    pub captured: Vec<(Type, usize)>,
    /// An inherent method of the same name hides this trait method.
    pub shadowed: bool,
}

impl Description {
    pub fn new(function: &'static Function) -> Self {
        Self { function, notes: vec![], receiver: None, captured: vec![], shadowed: false }
    }

    /// A call for each note is quicker to build than one `vec!`, which must be able to drop every prefix of itself.
    #[inline(never)]
    pub fn note(&mut self, note: Note) {
        self.notes.push(note);
    }

    pub fn receiver<T>(self, probe: Probe<T>) -> Self {
        Self { receiver: Some(name(probe)), ..self }
    }

    pub fn shadowed(self, shadowed: bool) -> Self {
        Self { shadowed, ..self }
    }

    pub fn captures<T: Referent<D>, D>(mut self, _: Probe<T>) -> Self {
        self.captured.push((T::Data::TYPE, T::REFERENCES));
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
    /// Built into the compiler: under `name`, or else under the name at the call.
    Builtin {
        name: Option<&'static str>,
        result: Option<Type>,
    },
}

pub trait Describe {
    fn callee() -> Callee;
}

impl<F: Fn() -> Description + Copy> Describe for F {
    fn callee() -> Callee {
        Callee::Function(describer(conjure::<F>()))
    }
}

pub struct Builtin;

impl Describe for Builtin {
    fn callee() -> Callee {
        Callee::Builtin { name: None, result: None }
    }
}

/// A built-in that needs the type of its result.
pub struct Typed<R>(PhantomData<R>);

impl<R: Data> Describe for Typed<R> {
    fn callee() -> Callee {
        Callee::Builtin { name: None, result: Some(R::TYPE) }
    }
}

/// What a twin returns: the original's result type, and a type that [`Describe`]s it.
pub struct Called<R, D>(PhantomData<(fn() -> R, D)>);

impl<R, D> Called<R, D> {
    pub fn new(_: Probe<R>, _: D) -> Self {
        Self(PhantomData)
    }

    pub fn note(self, _: Probe<(R, D)>) -> R {
        never()
    }
}

/// What stands in for the twin of a function that has none.
pub struct Unmarked;

impl Unmarked {
    pub fn note<R>(self, _: Probe<(R, Builtin)>) -> R {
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
