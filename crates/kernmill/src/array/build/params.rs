//! Values that hold arrays.

use std::fmt::{Display, Write};
use std::sync::Arc;

use smallvec::SmallVec;

use super::any::{ArrayKind, named_arrays, paired_arrays, with_arrays};
use super::handle::Array;
use super::setting::{AnySetting, Setting};
use crate::array::graph::node::Node;
use crate::array::graph::tape::Tape;
use crate::{Error, Result};

/// A value that holds arrays: an [`Array`], a struct with `#[derive(Params)]`, or a tuple, array, `Vec`,
/// `Option` or [`Result`] of such values.
///
/// Gradients, optimisers, [`compile`](crate::compile) and [`eval`](crate::array::eval) take these. Derive it:
/// an impl by hand is not supported.
///
/// ```
/// # use kernmill::prelude::*;
/// #[derive(Params)]
/// struct Layer {
///     weights: Array<f32>,
///     bias: Option<Array<f32>>,
///     is_last: Setting<bool>,
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Params`",
    note = "a struct of arrays needs `#[derive(Params)]`",
    note = "a number that changes goes in an array, by `device.scalar(..)`, and any other value \
            in a `Setting`"
)]
pub trait Params: Sized {
    /// Calls `visit` with each array and its name, such as `layers.0.bias`.
    ///
    /// It takes an `&Array<T>`, and it is then an error if any has another type, or an [`&AnyArray`](super::any::AnyArray).
    #[track_caller]
    fn for_each_array<A: ArrayKind>(&self, mut visit: impl FnMut(&str, &A)) -> Result<()> {
        named_arrays("for_each_array", self)?.iter().for_each(|(name, array)| visit(name, array));
        Ok(())
    }

    /// The same value, with what `function` makes of each array and its name. That may have another shape, but not another type.
    /// The result carries any error.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let device = Device::best()?;
    /// let model = vec![device.array(&[1.0f32, 2.0], [2]), device.scalar(3.0)];
    /// let tripled = model.map_arrays(|name, x: &Array<f32>| if name == "0" { x * 3.0 } else { x.clone() });
    /// let mean = model.zip_arrays(&tripled, |_, a: &Array<f32>, b| (a + b) / 2.0);
    /// assert_eq!(mean[0].to_vec()?, [2.0, 4.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    #[must_use]
    fn map_arrays<A: ArrayKind>(&self, mut function: impl FnMut(&str, &A) -> A) -> Self {
        let arrays = named_arrays("map_arrays", self);
        let mapped = arrays.map(|arrays| arrays.iter().map(|(name, array)| function(name, array)).collect());
        with_arrays("map_arrays", self, mapped)
    }

    /// As [`map_arrays`](Self::map_arrays), with the array of the same name in `other` too.
    #[track_caller]
    #[must_use]
    fn zip_arrays<A: ArrayKind>(&self, other: &Self, mut function: impl FnMut(&str, &A, &A) -> A) -> Self {
        let pairs = paired_arrays("zip_arrays", self, other);
        let zipped =
            pairs.map(|pairs| pairs.iter().map(|(name, own, other)| function(name, own, other)).collect());
        with_arrays("zip_arrays", self, zipped)
    }

    #[doc(hidden)]
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>);

    /// The same value with each array changed, in the order of `visit`.
    #[doc(hidden)]
    fn __changed(&self, change: &mut Change) -> Self;

    /// The same value, carrying `error`.
    #[doc(hidden)]
    fn __spoiled(&self, error: &Error) -> Self {
        self.__changed(&mut |node| node.failed(error.clone()))
    }
}

/// Parameters that are not trained, as a batch norm's running statistics are not: PyTorch's *buffers*.
///
/// Their gradient is zero, and weight decay spares them. They are saved, loaded and passed to compiled functions as any others are.
#[derive(Clone, Debug)]
pub struct Frozen<P>(pub P);

#[diagnostic::do_not_recommend]
impl<P: Params> Params for Frozen<P> {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        let first = parts.nodes.len();
        self.0.__visit(parts);
        parts.frozen.resize(parts.nodes.len(), false);
        parts.frozen[first..].fill(true);
    }

    fn __changed(&self, change: &mut Change) -> Self {
        Self(self.0.__changed(change))
    }
}

pub(crate) type Nodes<'a> = SmallVec<[&'a Arc<Node>; 6]>;

/// Gives the array that takes one's place.
pub type Change<'a> = dyn FnMut(&Arc<Node>) -> Arc<Node> + 'a;

/// What some [`Params`] hold.
#[derive(Default)]
pub struct Parts<'a> {
    pub(crate) nodes: Nodes<'a>,
    /// How many items each `Vec` and `Option` has.
    pub(crate) lens: SmallVec<[usize; 4]>,
    pub(crate) settings: Vec<&'a dyn AnySetting>,
    /// That of the first `Err`.
    pub(crate) error: Option<&'a Error>,
    /// Each node's, such as `layers.0.bias`, if they were asked for.
    pub(crate) names: Vec<String>,
    path: Option<String>,
    /// For each node up to the last that is [`Frozen`].
    frozen: Vec<bool>,
}

impl<'a> Parts<'a> {
    pub(crate) fn of(params: &'a impl Params) -> Self {
        let mut parts = Self::default();
        params.__visit(&mut parts);
        parts
    }

    pub(crate) fn named(params: &'a impl Params) -> Self {
        let mut parts = Self { path: Some(String::new()), ..Self::default() };
        params.__visit(&mut parts);
        parts
    }

    pub(crate) fn is_frozen(&self, node: usize) -> bool {
        self.frozen.get(node) == Some(&true)
    }

    /// The first error that they carry.
    pub(crate) fn check(&self) -> Result<()> {
        self.error.or(self.nodes.iter().find_map(|node| node.error())).cloned().map_or(Ok(()), Err)
    }

    /// Visits a field or an item.
    pub fn add<P: Params>(&mut self, name: impl Display, part: &'a P) {
        let len = self.path.as_mut().map(|path| {
            let len = path.len();
            _ = write!(path, "{}{name}", if len == 0 { "" } else { "." });
            len
        });
        part.__visit(self);
        self.path.iter_mut().zip(len).for_each(|(path, len)| path.truncate(len));
    }

    fn add_all<P: Params>(&mut self, items: &'a [P]) {
        self.lens.push(items.len());
        items.iter().enumerate().for_each(|(number, item)| self.add(number, item));
    }
}

/// `params` with `nodes`, which are as many, in place of its own.
pub fn replaced<P: Params>(params: &P, nodes: impl IntoIterator<Item = Arc<Node>>) -> P {
    let mut nodes = nodes.into_iter();
    params.__changed(&mut |own| nodes.next().unwrap_or_else(|| own.clone()))
}

/// `params`, as parameters of `tape`.
pub fn watched<P: Params>(params: &P, tape: &Arc<Tape>) -> P {
    let parts = Parts::of(params);
    let watch = |(number, node): (usize, &&Arc<Node>)| {
        let is_trained = node.ty.has_floats() && node.error().is_none() && !parts.is_frozen(number);
        if is_trained { node.watched(tape) } else { Arc::clone(node) }
    };
    replaced(params, parts.nodes.iter().enumerate().map(watch))
}

/// Another handle on each of its nodes.
pub fn nodes_of(params: &impl Params) -> Vec<Arc<Node>> {
    Parts::of(params).nodes.into_iter().cloned().collect()
}

/// How a message speaks of the array of this number.
pub fn name_among(params: &impl Params, number: usize) -> String {
    match &Parts::named(params).names[number][..] {
        "" => "the array".into(),
        name => format!("the array `{name}`"),
    }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl Params for Arc<Node> {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.nodes.push(self);
        parts.names.extend(parts.path.clone());
    }

    fn __changed(&self, change: &mut Change) -> Self {
        change(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T> Params for Array<T> {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        self.node.__visit(parts);
    }

    fn __changed(&self, change: &mut Change) -> Self {
        Self::of(change(&self.node))
    }
}

#[diagnostic::do_not_recommend]
impl<P: Params> Params for Vec<P> {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.add_all(self);
    }

    fn __changed(&self, change: &mut Change) -> Self {
        self.iter().map(|item| item.__changed(change)).collect()
    }
}

#[diagnostic::do_not_recommend]
impl<P: Params, const N: usize> Params for [P; N] {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.add_all(self);
    }

    fn __changed(&self, change: &mut Change) -> Self {
        self.each_ref().map(|item| item.__changed(change))
    }
}

#[diagnostic::do_not_recommend]
impl<P: Params> Params for Option<P> {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.lens.push(self.iter().len());
        self.iter().for_each(|item| item.__visit(parts));
    }

    fn __changed(&self, change: &mut Change) -> Self {
        self.as_ref().map(|item| item.__changed(change))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone + PartialEq + Send + Sync + 'static> Params for Setting<T> {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        parts.settings.push(self);
    }

    fn __changed(&self, _: &mut Change) -> Self {
        self.clone()
    }
}

macro_rules! tuples {
    ($(($($part:ident $k:tt),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($part: Params),*> Params for ($($part,)*) {
            fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
                $(parts.add($k, &self.$k);)*
            }

            fn __changed(&self, change: &mut Change) -> Self {
                ($(self.$k.__changed(change),)*)
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

#[diagnostic::do_not_recommend]
impl<P: Params> Params for Result<P> {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        match self {
            Ok(params) => params.__visit(parts),
            Err(error) => _ = parts.error.get_or_insert(error),
        }
    }

    fn __changed(&self, change: &mut Change) -> Self {
        self.as_ref().map(|params| params.__changed(change)).map_err(Error::clone)
    }

    fn __spoiled(&self, error: &Error) -> Self {
        Err(self.as_ref().err().unwrap_or(error).clone())
    }
}
