//! A node of the graph. It never changes its meaning. Once it has a value, it forgets its inputs, so that
//! they can be freed.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};

use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::Erased;
use smallvec::SmallVec;

use super::product::MatrixProduct;
use super::reduce::Reduce;
use super::strided::{Dims, Strided, StridedView};
use super::tape::Tapes;
use crate::backend::lock;
pub use crate::runtime::caller::Line;
use crate::runtime::recording::recorder;
use crate::{Buffer, Device, Error, Result};

/// A node with a longer line of unevaluated ancestors is evaluated when it is made.
const DEEPEST: u32 = 128;

pub type Inputs = SmallVec<[Arc<Node>; 2]>;
/// Computes a node's bytes from its inputs.
pub type Custom = Arc<dyn Fn(&[Arc<Node>]) -> Result<Buffer<u8>> + Send + Sync>;

pub enum Op {
    /// It has had its value from the start.
    Given,
    /// A function of one element of each input, all of which have the node's shape. If there is a line,
    /// the function's faults are blamed on it.
    Map(Erased, Option<Line>),
    /// A function of the element's flat index, which it takes as `index / 4` and `index % 4` so that four
    /// neighbours can share work. If there is an input, that is a random key, which comes first.
    Generate(Erased),
    View(StridedView),
    /// The elements of the first input at the flat indices in the second, which are in range.
    Fetch,
    Reduce(Box<Reduce>),
    /// Each input written to its own place, in order. Together they cover all.
    Assemble(Vec<Strided>),
    /// Of two stored inputs.
    Product(Box<MatrixProduct>),
    Custom(&'static str, Line),
}

/// What a node needs until it has a value.
#[derive(Clone, Default)]
pub struct Pending {
    pub inputs: Inputs,
    pub custom: Option<Custom>,
}

impl Pending {
    pub fn of(inputs: impl IntoIterator<Item = Arc<Node>>) -> Self {
        Self { inputs: inputs.into_iter().collect(), custom: None }
    }
}

pub struct Node {
    pub device: Device,
    pub shape: Dims,
    pub len: usize,
    pub ty: &'static Type,
    pub op: Op,
    pub value: OnceLock<Result<Buffer<u8>>>,
    pending: Mutex<Option<Pending>>,
    /// The longest line of unevaluated nodes that ends in it, when that was last counted.
    depth: AtomicU32,
    /// The most elements in any stored array that it comes from. A node with more is a broadcast or is
    /// generated, and may be far too large to store.
    extent: usize,
    /// It has been computed within some kernel, and not kept.
    pub was_fused: AtomicBool,
    pub tapes: Tapes,
    /// The number of the trace from whose inputs it is made, or zero. One that is made from two has
    /// `u64::MAX`.
    pub trace: u64,
}

impl Node {
    fn bare(device: &Device, shape: Dims, ty: &'static Type, op: Op) -> Self {
        let len = shape.iter().product();
        Self {
            device: device.clone(),
            shape,
            len,
            ty,
            op,
            value: OnceLock::new(),
            pending: Mutex::new(None),
            depth: AtomicU32::new(0),
            extent: len,
            was_fused: AtomicBool::new(false),
            tapes: Tapes::default(),
            trace: 0,
        }
    }

    pub fn given(device: &Device, shape: Dims, ty: &'static Type, value: Result<Buffer<u8>>) -> Arc<Self> {
        let is_traced = value.as_ref().is_ok_and(|bytes| recorder::is_traced(bytes.storage()));
        Self::traced(device, shape, ty, value, if is_traced { recorder::trace() } else { 0 })
    }

    pub fn traced(
        device: &Device,
        shape: Dims,
        ty: &'static Type,
        value: Result<Buffer<u8>>,
        trace: u64,
    ) -> Arc<Self> {
        let mut node = Self::bare(device, shape, ty, Op::Given);
        node.value = value.into();
        node.trace = trace;
        Arc::new(node)
    }

    /// One of its type and device that carries `error`.
    pub fn failed(&self, error: Error) -> Arc<Self> {
        Self::given(&self.device, Dims::new(), self.ty, Err(error))
    }

    /// The shape has been checked, and no input has failed.
    pub fn new(device: &Device, shape: Dims, ty: &'static Type, op: Op, pending: Pending) -> Arc<Self> {
        let tapes = Some(Tapes::of(&pending.inputs)).filter(|tapes| !tapes.is_empty() && ty.has_floats());
        let inputs = tapes.is_some().then(|| pending.inputs.clone());
        let node = Self::bare(device, shape, ty, op).made_from(pending, tapes.unwrap_or_default());
        inputs.inspect(|inputs| node.tapes.note(&node, inputs, None));
        node
    }

    /// One of its type and device.
    pub fn like(&self, shape: &[usize], op: Op, inputs: impl IntoIterator<Item = Arc<Self>>) -> Arc<Self> {
        Self::new(&self.device, shape.into(), self.ty, op, Pending::of(inputs))
    }

    pub fn zeros(&self, shape: &[usize]) -> Arc<Self> {
        self.like(shape, Op::Map(Erased::zero(*self.ty), None), [])
    }

    /// A new node with the same elements, which says that it is on `tapes`. Recording it there is left to the
    /// caller.
    pub fn alias(self: &Arc<Self>, tapes: Tapes) -> Arc<Self> {
        let view = Op::View(StridedView::new(&self.shape, &Strided::dense(&self.shape)));
        Self::bare(&self.device, self.shape.clone(), self.ty, view)
            .made_from(Pending::of([self.clone()]), tapes)
    }

    fn made_from(self, pending: Pending, tapes: Tapes) -> Arc<Self> {
        let mut node = self;
        let traces = pending.inputs.iter().map(|input| input.trace).filter(|&trace| trace != 0);
        node.trace = traces.reduce(|a, b| if a == b { a } else { u64::MAX }).unwrap_or(0);
        node.tapes = tapes;
        let extent = |input: &Arc<Node>| if input.value.get().is_some() { input.len } else { input.extent };
        let depth = node.measure(&pending);
        if matches!(node.op, Op::Map(..) | Op::View(_) | Op::Generate(_)) {
            node.extent = pending.inputs.iter().map(extent).max().unwrap_or(1);
        }
        node.pending = Mutex::new(Some(pending));
        let node = Arc::new(node);
        // A loop that never reads would otherwise grow its graph without end. This is the graph's one use of
        // `fuse`.
        let deepest = if node.is_worth_storing() { DEEPEST } else { 8 * DEEPEST };
        if depth > deepest
            && let Err(error) = crate::array::fuse::evaluate(&[&node])
        {
            node.settle(Err(error));
        }
        node
    }

    /// Counts its depth again, from that of its inputs.
    pub fn measure(&self, pending: &Pending) -> u32 {
        let unevaluated = pending.inputs.iter().filter(|input| input.value.get().is_none());
        let depth = 1 + unevaluated.map(|input| input.depth.load(Relaxed)).max().unwrap_or(0);
        self.depth.store(depth, Relaxed);
        depth
    }

    pub fn is_worth_storing(&self) -> bool {
        let bytes = (self.len as u64).saturating_mul(self.ty.size() as u64);
        let limit = self.device.limits().buffer_bytes();
        bytes <= if self.len <= self.extent { limit } else { limit / 16 }
    }

    pub fn error(&self) -> Option<&Error> {
        self.value.get()?.as_ref().err()
    }

    pub fn check(&self) -> Result<()> {
        self.error().cloned().map_or(Ok(()), Err)
    }

    /// Whether it has the same shape, type and device.
    pub fn is_alike(&self, other: &Self) -> bool {
        // One type may be described at several addresses.
        let is_same_type = match (self.ty, other.ty) {
            (Type::Scalar(own), Type::Scalar(other)) => own == other,
            (own, other) => {
                std::ptr::eq(own, other) || own.size() == other.size() && own.to_string() == other.to_string()
            }
        };
        is_same_type && self.shape == other.shape && self.device == other.device
    }

    /// `None` once it has a value.
    pub fn pending(&self) -> Option<Pending> {
        self.value.get().map_or_else(|| lock(&self.pending).clone(), |_| None)
    }

    /// If two threads evaluate it at once, the first value stays.
    pub fn settle(&self, value: Result<Buffer<u8>>) {
        _ = self.value.set(value);
        let inputs = lock(&self.pending).take();
        drop(inputs);
    }

    /// For once it has been evaluated.
    pub fn bytes(&self) -> Result<&Buffer<u8>> {
        self.value
            .get()
            .ok_or_else(|| Error::invalid("an array was used before it was evaluated"))?
            .as_ref()
            .map_err(Error::clone)
    }

    fn take_inputs(&mut self) -> Inputs {
        self.pending.get_mut().ok().and_then(Option::take).map(|pending| pending.inputs).unwrap_or_default()
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of `{}` on {}", self.shape, self.ty, self.device.name())
    }
}

/// Frees a long chain of ancestors by a loop, where recursion would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = self.take_inputs();
        while let Some(mut node) = orphans.pop() {
            orphans.extend(Arc::get_mut(&mut node).map(Self::take_inputs).unwrap_or_default());
        }
    }
}
