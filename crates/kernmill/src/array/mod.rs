//! Arrays with NumPy's rules, which are computed when they are read, in as few kernels as will do.
//!
//! ```
//! use kernmill::prelude::*;
//!
//! let device = Device::best()?;
//! let x = device.array(&[1.0f32, 2.0, 3.0, 5.0], [2, 2]);
//! let centred = &x - x.mean_axis(Keep(-1));
//! assert_eq!((&centred * 2.0).to_vec()?, [-1.0, 1.0, -2.0, 2.0]);
//! # Ok::<(), kernmill::Error>(())
//! ```

/// As `?`, in a function that gives an array, or with `twice` a pair.
macro_rules! carry {
    ($array:expr, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Array::failed($array.device(), error),
        }
    };
    ($array:expr, $result:expr, twice) => {
        match $result {
            Ok(value) => value,
            Err(error) => {
                return (Array::failed($array.device(), error.clone()), Array::failed($array.device(), error))
            }
        }
    };
}

/// Returns `$body`, in which `$named` is `$ty` by its own name, if `$ty` is an integer. Generic code thus reaches what
/// needs an integer's bounds, and only the one instance is built.
macro_rules! if_integer {
    ($ty:ty, |$named:ident| $body:expr) => {
        if_integer!($ty, $named, $body; U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64)
    };
    ($ty:ty, $named:ident, $body:expr; $($scalar:ident $integer:ty),*) => {{
        use kernmill_compiler::lang::data::Data;
        use kernmill_compiler::lang::types::{Scalar, Type};
        $(if const { matches!(<$ty as Data>::TYPE, Type::Scalar(Scalar::$scalar)) } {
            type $named = $integer;
            return $body;
        })*
    }};
}

/// Declares each reduction over everything, and along axes.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident, $along:ident -> $result:ty = |$x:ident, $axes:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Array<$result> {
            self.$along(..)
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), along these axes.")]
        #[track_caller]
        pub fn $along(&self, axes: impl Axes) -> Array<$result> {
            self.then(stringify!($name), || {
                let ($x, $axes) = (self, axes.among(self.rank())?);
                Ok($body)
            })
        }
    )*};
}

mod activation;
mod assemble;
mod bins;
mod compare;
pub(crate) mod compile;
mod complex;
mod compress;
mod custom;
mod display;
mod fourier;
mod fuse;
pub(crate) mod grad;
mod indexing;
mod make;
mod map;
mod math;
mod matmul;
#[cfg(feature = "ndarray-17")]
mod ndarray;
pub(crate) mod node;
mod operators;
pub(crate) mod params;
mod random;
mod read;
mod reduce;
mod scan;
mod scatter;
mod selection;
mod setting;
mod shape;
mod sort;
mod statistics;
mod strided;
mod totals;
pub(crate) mod value;

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use crate::Integer;
#[cfg(not(target_family = "wasm"))]
pub use compare::assert_allclose;
pub(crate) use map::apply;
pub use map::{AnyArrays, Arrays, Operand, map};
use node::{Node, Op, Pending};
pub(crate) use params::Params;
pub use random::RandomKey;
pub use read::eval;
pub use reduce::{Axes, Keep};
pub use selection::{Selection, Step};
pub use setting::Setting;

#[cfg(all(feature = "files", not(target_family = "wasm")))]
pub use crate::io::{Archive, ArchiveWriter};
use crate::ops::numbers::is_integer;
use crate::runtime::caller;
use crate::{Buffer, Device, Element, Error, Result};

const MOST_AXES: usize = 8;
/// Beyond this, strides could overflow. No device has a hundredth of it.
const MOST_ELEMENTS: usize = if usize::BITS == 64 { 1 << (usize::BITS - 16) } else { usize::MAX / 2 };

/// Elements on a device, with up to eight axes, the last fastest.
///
/// An array never changes, and a clone is the same array. Operations only build a graph, which a read or
/// [`eval`] runs. They return no `Result`: a bad shape, axis or index gives an array that carries the error,
/// as does all that is made from it, and a read returns that error with the line that caused it.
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
enum Refusal {
    /// An input carries this.
    Inherited(Error),
    /// The operation's own complaint, to which its name, the shapes and the line are added.
    Rule(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Inherited(error)
    }
}

impl From<String> for Refusal {
    fn from(rule: String) -> Self {
        Self::Rule(rule)
    }
}

impl Refusal {
    #[track_caller]
    fn into_error(self, operation: &str, inputs: &[&Arc<Node>]) -> Error {
        match self {
            Self::Inherited(error) => error,
            Self::Rule(rule) => complaint(operation, inputs, &rule),
        }
    }
}

type Made<T> = Result<Array<T>, Refusal>;

impl<T> Array<T> {
    pub(crate) fn of(node: Arc<Node>) -> Self {
        Self { node, element: PhantomData }
    }

    /// The length of each axis.
    ///
    /// # Panics
    /// With the error that it carries, if it was never given a shape. [`check`](Self::check) returns that error.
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

    /// Any answer about the shape of a refused array would be made up, and would hide the cause from a user. The
    /// library's operations pass the error on whatever they are told, so to them it has no axes.
    #[track_caller]
    fn unless_refused(&self) -> &Node {
        if let (Op::Given, Some(error)) = (&self.node.op, self.node.error())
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
    fn axis(&self, axis: isize) -> Result<usize, String> {
        axis_among(axis, self.rank())
    }
}

/// `value` as a `B`, which is another name of its type.
fn renamed<A: Any, B: Any>(value: A) -> B {
    let taken = (&mut Some(value) as &mut dyn Any).downcast_mut::<Option<B>>().and_then(Option::take);
    taken.expect("the two types are one")
}

fn axis_among(axis: isize, rank: usize) -> Result<usize, String> {
    let found = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    found.filter(|&axis| axis < rank).ok_or_else(|| format!("there is no axis {axis} among {rank}"))
}

fn expect_sound(device: &Device, inputs: &[&Arc<Node>]) -> Result<(), Refusal> {
    inputs.iter().try_for_each(|input| input.check())?;
    let Some(other) = inputs.iter().find(|input| input.device != *device) else { return Ok(()) };
    let (own, other) = (device.name(), other.device.in_place_of(device));
    Err(format!("they are on {own} and on {other}: move one with `to_device`").into())
}

/// How many elements a shape has, if it is allowed.
pub(crate) fn admit(shape: &[usize]) -> Result<usize, String> {
    if shape.len() > MOST_AXES {
        return Err(format!("the shape {shape:?} has more than {MOST_AXES} axes"));
    }
    let reach = shape
        .iter()
        .try_fold(1usize, |len, &axis| len.checked_mul(axis.max(1)))
        .filter(|&len| len <= MOST_ELEMENTS);
    reach.map(|_| shape.iter().product()).ok_or_else(|| format!("the shape {shape:?} has too many elements"))
}

impl<T: Element> Array<T> {
    /// The way in which every operation starts. `make` runs only if the inputs are sound and on `device`.
    #[track_caller]
    fn attempt(
        operation: &str,
        device: &Device,
        inputs: &[&Arc<Node>],
        make: impl FnOnce() -> Made<T>,
    ) -> Self {
        let _caller = caller::enter(caller::line());
        let refusal = match expect_sound(device, inputs) {
            Ok(()) => match make() {
                Ok(array) => return array,
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        };
        Self::failed(device, refusal.into_error(operation, inputs))
    }

    /// As `attempt`, with this array as the one input.
    #[track_caller]
    fn then<U: Element>(&self, operation: &str, make: impl FnOnce() -> Made<U>) -> Array<U> {
        Array::attempt(operation, self.device(), &[&self.node], make)
    }

    /// As `attempt`, for an operation that only wants its inputs and its `rule` checked.
    #[track_caller]
    pub(crate) fn vet<R>(
        &self,
        operation: &str,
        others: &[&Arc<Node>],
        rule: impl FnOnce() -> Result<R, String>,
    ) -> Result<R> {
        let (inputs, mut found) = ([&[&self.node], others].concat(), None);
        let checked = Self::attempt(operation, self.device(), &inputs, || {
            found = Some(rule()?);
            Ok(self.clone())
        });
        found.ok_or_else(|| checked.node.error().cloned().unwrap_or_else(|| Error::invalid(operation)))
    }

    /// Whether arithmetic on its elements faults where it overflows, and so needs the caller's line.
    fn checks_overflow(&self) -> bool {
        is_integer::<T>() && self.device().info().checks
    }

    pub(crate) fn failed(device: &Device, error: Error) -> Self {
        Self::of(Node::given(device, [].as_slice().into(), const { &T::TYPE }, Err(error)))
    }

    /// `buffer` has as many elements as the shape, which is allowed.
    fn stored(buffer: Buffer<T>, shape: &[usize]) -> Self {
        let (device, bytes) = (buffer.device().clone(), buffer.len() * size_of::<T>());
        Self::of(Node::given(&device, shape.into(), const { &T::TYPE }, Ok(buffer.retyped_as(bytes))))
    }

    fn lazy(device: &Device, shape: &[usize], op: Op, inputs: impl IntoIterator<Item = Arc<Node>>) -> Self {
        Self::of(Node::new(device, shape.into(), const { &T::TYPE }, op, Pending::of(inputs)))
    }
}

#[cold]
#[track_caller]
fn complaint(operation: &str, inputs: &[&Arc<Node>], rule: &str) -> Error {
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
