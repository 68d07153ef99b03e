//! Arrays of any element type, and handing the arrays of some [`Params`] to a user's function.

use std::fmt;
use std::sync::Arc;

use super::handle::Array;
use super::params::{Parts, name_among, replaced};
use crate::array::graph::node::{Node, is_same_type};
use crate::support::caller::{self, blame};
use crate::{Element, Error, Params, Result};

/// An array whose element type is known only at run time, for going through [`Params`] that have several.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::array::AnyArray;
///
/// let device = Device::best()?;
/// let state = (device.scalar(1.5f32), device.scalar(7u32));
/// let doubled = state.map_arrays(|_, x: &AnyArray| x.downcast::<f32>().map_or(x.clone(), |x| (x * 2.0).into()));
/// assert_eq!((doubled.0.item()?, doubled.1.item()?), (3.0, 7));
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyArray(Arc<Node>);

impl AnyArray {
    /// The length of each axis. An array that carries an error has none.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The same array, if its elements are `T`s.
    pub fn downcast<T: Element>(&self) -> Option<Array<T>> {
        is_same_type(self.0.ty, const { &T::TYPE }).then(|| Array::of(self.0.clone()))
    }
}

impl<T> From<Array<T>> for AnyArray {
    fn from(array: Array<T>) -> Self {
        Self(array.node)
    }
}

impl fmt::Debug for AnyArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Array::<()>::of(self.0.clone()).fmt(f)
    }
}

/// An [`Array`] or an [`AnyArray`].
pub trait ArrayKind: sealed::ArrayKind {}

mod sealed {
    use super::*;

    pub trait ArrayKind: Sized {
        /// The error has the type that it should have had.
        fn from_any(array: AnyArray) -> Result<Self, String>;

        fn into_any(self) -> AnyArray;
    }
}

impl ArrayKind for AnyArray {}

impl sealed::ArrayKind for AnyArray {
    fn from_any(array: AnyArray) -> Result<Self, String> {
        Ok(array)
    }

    fn into_any(self) -> AnyArray {
        self
    }
}

impl<T: Element> ArrayKind for Array<T> {}

impl<T: Element> sealed::ArrayKind for Array<T> {
    fn from_any(array: AnyArray) -> Result<Self, String> {
        array.downcast().ok_or_else(|| T::TYPE.to_string())
    }

    fn into_any(self) -> AnyArray {
        self.into()
    }
}

#[track_caller]
pub fn named_arrays<A: ArrayKind>(operation: &str, params: &impl Params) -> Result<Vec<(String, A)>> {
    let line = caller::line();
    let parts = Parts::named(params);
    parts.check()?;
    let typed = |(number, (name, node)): (usize, (String, &Arc<Node>))| {
        let array = A::from_any(AnyArray(node.clone())).map_err(|wanted| {
            let own = name_among(params, number);
            let rule =
                format!("{own} is of `{}`, and the function takes `{wanted}`: take an `&AnyArray`", node.ty);
            blame(operation, line, Error::invalid(rule))
        });
        Ok((name, array?))
    };
    parts.names.into_iter().zip(parts.nodes).enumerate().map(typed).collect()
}

#[track_caller]
pub fn paired_arrays<A: ArrayKind, P: Params>(
    operation: &str,
    first: &P,
    second: &P,
) -> Result<Vec<(String, A, A)>> {
    let (first, second) = (named_arrays::<A>(operation, first)?, named_arrays::<A>(operation, second)?);
    let name = |arrays: &[(String, A)], k: usize| {
        arrays.get(k).map_or("nothing".into(), |(name, _)| format!("`{name}`"))
    };
    if let Some(k) = (0..first.len().max(second.len())).find(|&k| name(&first, k) != name(&second, k)) {
        let rule = format!("one side has {} where the other has {}", name(&first, k), name(&second, k));
        return Err(blame(operation, caller::line(), Error::invalid(rule)));
    }
    Ok(first.into_iter().zip(second).map(|((name, own), (_, other))| (name, own, other)).collect())
}

/// `params` with other `arrays`, which must have the same types.
#[track_caller]
pub fn with_arrays<A: ArrayKind, P: Params>(operation: &str, params: &P, arrays: Result<Vec<A>>) -> P {
    let nodes = match arrays {
        Ok(arrays) => Vec::from_iter(arrays.into_iter().map(|array| array.into_any().0)),
        Err(error) => return params.__spoiled(&error),
    };
    let old = Parts::of(params).nodes;
    let Some(k) = old.iter().zip(&nodes).position(|(old, new)| !is_same_type(old.ty, new.ty)) else {
        return replaced(params, nodes);
    };
    let rule = format!(
        "{} is of `{}`, and cannot become one of `{}`",
        name_among(params, k),
        old[k].ty,
        nodes[k].ty
    );
    params.__spoiled(&blame(operation, caller::line(), Error::invalid(rule)))
}
