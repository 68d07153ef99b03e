//! [`Array`], and how an operation validates its inputs and carries an error in place of returning it.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use kernmill_lang::device_fn::Erased;

use crate::array::graph::node::{Node, NodeOp, Pending};
use crate::ops::numbers::is_integer;
use crate::support::caller::{self, Operation};
use crate::{Buffer, Device, Element, Error, Result, device_fn};

pub const MOST_AXES: usize = 8;
/// Beyond this, strides could overflow. No device has a hundredth of it.
const MOST_ELEMENTS: usize = if usize::BITS == 64 { 1 << (usize::BITS - 16) } else { usize::MAX / 2 };

/// Elements on a device, with up to eight axes, the last fastest.
///
/// An array never changes, and a clone is the same array. Operations only build a graph, which a read or
/// [`eval`](crate::array::eval) runs. They return no `Result`: a bad shape, axis or index gives an array that
/// carries the error, as does all that is made from it, and a read returns that error with the line that
/// caused it.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let x = device.array(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]);
/// assert_eq!((x.transpose() + 1.0).sum_axis(-1).to_vec()?, [6.0, 8.0]);
///
/// let mismatched = (&x + Array::<f32>::ones(&device, [3])).sum();
/// assert!(mismatched.item().is_err());
/// # Ok::<(), kernmill::Error>(())
/// ```
#[must_use = "an array is computed only when it is read"]
pub struct Array<T> {
    pub(crate) node: Arc<Node>,
    element: PhantomData<T>,
}

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        Self::of(self.node.clone())
    }
}

/// Why an array cannot be made.
pub enum ArrayRefusal {
    /// An input carries this.
    Inherited(Error),
    /// The operation's own complaint, to which its name, the shapes and the line are added.
    Rule(String),
}

impl From<Error> for ArrayRefusal {
    fn from(error: Error) -> Self {
        Self::Inherited(error)
    }
}

impl From<String> for ArrayRefusal {
    fn from(rule: String) -> Self {
        Self::Rule(rule)
    }
}

impl From<&str> for ArrayRefusal {
    fn from(rule: &str) -> Self {
        Self::Rule(rule.into())
    }
}

pub type Made<T> = Result<Array<T>, ArrayRefusal>;

impl<T> Array<T> {
    pub(crate) fn of(node: Arc<Node>) -> Self {
        Self { node, element: PhantomData }
    }

    /// The length of each axis.
    ///
    /// # Panics
    /// With the error that it carries, if it was never given a shape. [`check`](Self::check) returns that
    /// error.
    #[track_caller]
    pub fn shape(&self) -> &[usize] {
        &self.unless_refused().shape
    }

    /// How many axes it has. It panics where [`shape`](Self::shape) does.
    #[track_caller]
    pub fn rank(&self) -> usize {
        self.unless_refused().shape.len()
    }

    /// How many elements it has. It panics where [`shape`](Self::shape) does.
    #[track_caller]
    pub fn len(&self) -> usize {
        self.unless_refused().len
    }

    /// Whether it has none. It panics where [`shape`](Self::shape) does.
    #[track_caller]
    pub fn is_empty(&self) -> bool {
        self.unless_refused().len == 0
    }

    /// An array that carries an error has no shape, and a made-up one would hide the cause from a user, so
    /// this panics. The library's own operations pass the error on whatever shape they see, so they are told
    /// that it has no axes.
    #[track_caller]
    fn unless_refused(&self) -> &Node {
        if let (NodeOp::Given, Some(error)) = (&self.node.op, self.node.error())
            && !caller::is_in_library(Location::caller().file())
        {
            panic!("this array has no shape, because it carries an error: {error}");
        }
        &self.node
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.node.device
    }

    /// The error that it carries, if it does. This runs nothing, and so knows of no fault.
    pub fn check(&self) -> Result<()> {
        self.node.check()
    }

    /// The axis that `axis` means, which counts from the end if it is negative.
    pub(in crate::array) fn axis(&self, axis: isize) -> Result<usize, String> {
        axis_among(axis, self.rank())
    }
}

pub fn axis_among(axis: isize, rank: usize) -> Result<usize, String> {
    let found = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    found.filter(|&axis| axis < rank).ok_or_else(|| format!("there is no axis {axis} among {rank}"))
}

fn validate_inputs(device: &Device, inputs: &[&Arc<Node>]) -> Result<(), ArrayRefusal> {
    inputs.iter().try_for_each(|input| input.check())?;
    let Some(other) = inputs.iter().find(|input| input.device != *device) else { return Ok(()) };
    let own = device.name();
    let other = other.device.in_place_of(device);
    Err(format!("they are on {own} and on {other}: move one with `to_device`").into())
}

/// How many elements a shape has, if it is allowed.
pub(crate) fn validate_shape(shape: &[usize]) -> Result<usize, String> {
    if shape.len() > MOST_AXES {
        return Err(format!("the shape {shape:?} has more than {MOST_AXES} axes"));
    }
    if shape.contains(&usize::MAX) {
        return Err("the shape has too many elements, or an `INFER`, which only `reshape` takes".into());
    }
    let reach = shape
        .iter()
        .try_fold(1usize, |len, &axis| len.checked_mul(axis.max(1)))
        .filter(|&len| len <= MOST_ELEMENTS);
    reach.map(|_| shape.iter().product()).ok_or_else(|| format!("the shape {shape:?} has too many elements"))
}

/// Every operation starts here. `make` runs only if the inputs carry no error and are on `device`.
#[track_caller]
pub(crate) fn attempt_operation<R>(
    operation: &'static str,
    device: &Device,
    inputs: &[&Arc<Node>],
    make: impl FnOnce() -> Result<R, ArrayRefusal>,
) -> Result<R> {
    let line = caller::line();
    let _caller = caller::enter(line);
    let own = Operation { name: operation, line, is_foreign: false, is_gradient: false };
    let _operation = caller::switch_to(caller::operation().or(Some(own)));
    match validate_inputs(device, inputs).and_then(|()| make()) {
        Ok(made) => Ok(made),
        Err(ArrayRefusal::Inherited(error)) => Err(error),
        Err(ArrayRefusal::Rule(rule)) => Err(complaint(operation, inputs, &rule)),
    }
}

impl<T: Element> Array<T> {
    /// As [`attempt_operation`], for one that gives an array, which then carries any error.
    #[track_caller]
    pub(crate) fn attempt(
        operation: &'static str,
        device: &Device,
        inputs: &[&Arc<Node>],
        make: impl FnOnce() -> Made<T>,
    ) -> Self {
        attempt_operation(operation, device, inputs, make).unwrap_or_else(|error| Self::failed(device, error))
    }

    /// As `attempt`, with this array as the one input.
    #[track_caller]
    pub(in crate::array) fn then<U: Element>(
        &self,
        operation: &'static str,
        make: impl FnOnce() -> Made<U>,
    ) -> Array<U> {
        Array::attempt(operation, self.device(), &[&self.node], make)
    }

    /// As `attempt`, for an operation that only wants its inputs and its `rule` checked.
    #[track_caller]
    pub(crate) fn validate<R>(
        &self,
        operation: &'static str,
        others: &[&Arc<Node>],
        rule: impl FnOnce() -> Result<R, String>,
    ) -> Result<R> {
        let inputs = [&[&self.node], others].concat();
        attempt_operation(operation, self.device(), &inputs, || Ok(rule()?))
    }

    /// Whether arithmetic on its elements faults where it overflows, and so needs the caller's line.
    pub(in crate::array) fn checks_overflow(&self) -> bool {
        is_integer::<T>() && self.device().info().checks
    }

    pub(crate) fn failed(device: &Device, error: Error) -> Self {
        Self::of(Node::given(device, [].as_slice().into(), const { &T::TYPE }, Err(error)))
    }

    /// `buffer` has as many elements as the shape, which is allowed.
    pub(crate) fn stored(buffer: Buffer<T>, shape: &[usize]) -> Self {
        let device = buffer.device().clone();
        let bytes = buffer.len() * size_of::<T>();
        Self::of(Node::given(&device, shape.into(), const { &T::TYPE }, Ok(buffer.retyped_as(bytes))))
    }

    pub(in crate::array) fn lazy(
        device: &Device,
        shape: &[usize],
        op: NodeOp,
        inputs: impl IntoIterator<Item = Arc<Node>>,
    ) -> Self {
        Self::of(Node::new(device, shape.into(), const { &T::TYPE }, op, Pending::of(inputs)))
    }

    pub(in crate::array) fn constant(device: &Device, shape: &[usize], value: T) -> Self {
        Self::lazy(device, shape, NodeOp::Map(giving(value), None), [])
    }
}

/// A function of no arguments that gives `value`.
pub fn giving<T: Element>(value: T) -> Erased {
    Erased::new(&device_fn!(|| value))
}

/// An error that names the operation, its inputs' shapes, the rule and the caller's line.
#[cold]
#[track_caller]
pub fn complaint(operation: &str, inputs: &[&Arc<Node>], rule: &str) -> Error {
    const MOST_SHOWN: usize = 8;
    let mut shapes: Vec<_> =
        inputs.iter().take(MOST_SHOWN).map(|input| format!("{:?}", input.shape)).collect();
    shapes.extend((inputs.len() > MOST_SHOWN).then(|| "more".into()));
    let colon = if shapes.is_empty() { "" } else { ": " };
    Error::invalid(format!("{operation}: {}{colon}{rule} ({})", shapes.join(" and "), caller::line()))
}

/// Its type, shape and device. `Display` shows its elements.
impl<T> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node.error() {
            Some(error) => write!(f, "Array<{}>({error})", self.node.ty),
            None => write!(f, "Array<{}>{:?} on {}", self.node.ty, self.shape(), self.device().name()),
        }
    }
}
