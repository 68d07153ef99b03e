//! A node of the graph. It never changes its meaning. Once it has a value, it forgets its inputs, so that
//! they can be freed.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::Erased;
use smallvec::SmallVec;

use super::primitive::PrimitiveCall;
use super::reduce::Reduce;
use super::strided::{Dims, Strided, StridedView};
use super::tape::Tapes;
use crate::runtime::recording::trace::TraceId;
use crate::support::caller::{self, Line, Operation};
use crate::support::lock;
use crate::{Buffer, Device, Error, Result, SliceRef};

pub type Inputs = SmallVec<[Arc<Node>; 2]>;

pub enum NodeOp {
    /// It has had its value from the start.
    Given,
    /// A function of one element of each input, all of which have the node's shape. If there is a line,
    /// the function's faults are blamed on it.
    Map(Erased, Option<Line>),
    /// A function of the element's flat index, which it takes as `index / 4` and `index % 4` so that four
    /// neighbours can share work. If there is an input, that is a random key, which comes first.
    Generate(Erased),
    /// A view of the first input. Any others only make it wait for them.
    View(StridedView),
    /// The elements of the first input at the flat indices in the second, which are in range.
    Fetch,
    Reduce(Box<Reduce>),
    /// Each input written to its own place, in order. Together they cover all.
    Assemble(Vec<Strided>),
    /// One of the outputs of a [primitive](super::primitive), which was called by this name on this line.
    Primitive(&'static str, Line),
}

/// What a node needs until it has a value.
#[derive(Clone)]
pub enum Pending {
    Inputs(Inputs),
    /// All of a primitive's outputs share this.
    Primitive(Arc<PrimitiveCall>),
}

impl Pending {
    pub fn of(inputs: impl IntoIterator<Item = Arc<Node>>) -> Self {
        Self::Inputs(inputs.into_iter().collect())
    }

    pub fn inputs(&self) -> &[Arc<Node>] {
        match self {
            Self::Inputs(inputs) => inputs,
            Self::Primitive(call) => &call.inputs,
        }
    }
}

pub struct Node {
    pub device: Device,
    pub shape: Dims,
    pub len: usize,
    pub ty: &'static Type,
    pub op: NodeOp,
    pub value: OnceLock<Result<Buffer<u8>>>,
    pending: Mutex<Option<Pending>>,
    /// The longest line of unevaluated nodes that ends in it, when that was last counted.
    depth: AtomicU32,
    /// The most elements in any stored array that it comes from. A node with more is a broadcast or is
    /// generated, and may be far too large to store.
    extent: usize,
    /// It has been computed within some kernel, and not kept.
    pub was_fused: AtomicBool,
    /// If it is the result of a small update: the copies of its parts that are to be made before it is updated again.
    windows: Mutex<Option<Vec<Weak<Self>>>>,
    pub tapes: Tapes,
    /// The trace from whose inputs it is made.
    pub trace: TraceId,
    /// What it was made for, by which a profile names its kernel.
    pub operation: Option<Operation>,
}

impl Node {
    fn bare(device: &Device, shape: Dims, ty: &'static Type, op: NodeOp) -> Self {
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
            windows: Mutex::new(None),
            tapes: Tapes::default(),
            trace: TraceId::NONE,
            operation: caller::operation(),
        }
    }

    pub fn given(device: &Device, shape: Dims, ty: &'static Type, value: Result<Buffer<u8>>) -> Arc<Self> {
        let trace = value.as_ref().map_or(TraceId::NONE, |bytes| bytes.storage().trace);
        Self::traced(device, shape, ty, value, trace)
    }

    pub fn traced(
        device: &Device,
        shape: Dims,
        ty: &'static Type,
        value: Result<Buffer<u8>>,
        trace: TraceId,
    ) -> Arc<Self> {
        let mut node = Self::bare(device, shape, ty, NodeOp::Given);
        node.value = value.into();
        node.trace = trace;
        Arc::new(node)
    }

    /// One of its type and device that carries `error`.
    pub fn failed(&self, error: Error) -> Arc<Self> {
        Self::given(&self.device, Dims::new(), self.ty, Err(error))
    }

    /// A node with no value yet, which says that it is on `tapes`. Recording it there is left to the caller.
    pub fn unevaluated(
        device: &Device,
        shape: Dims,
        ty: &'static Type,
        op: NodeOp,
        pending: Pending,
        tapes: Tapes,
    ) -> Arc<Self> {
        let mut node = Self::bare(device, shape, ty, op);
        let inputs = pending.inputs();
        node.trace = inputs.iter().fold(TraceId::NONE, |trace, input| trace.joined(input.trace));
        node.tapes = tapes;
        node.recount_depth(&pending);
        if matches!(node.op, NodeOp::Map(..) | NodeOp::View(_) | NodeOp::Generate(_)) {
            let extent =
                |input: &Arc<Node>| if input.value.get().is_some() { input.len } else { input.extent };
            node.extent = inputs.iter().map(extent).max().unwrap_or(1);
        }
        node.pending = Mutex::new(Some(pending));
        Arc::new(node)
    }

    pub fn depth(&self) -> u32 {
        self.depth.load(Relaxed)
    }

    /// Its inputs may have been evaluated since its depth was last counted.
    pub fn recount_depth(&self, pending: &Pending) {
        let unevaluated = pending.inputs().iter().filter(|input| input.value.get().is_none());
        let depth = 1 + unevaluated.map(|input| input.depth()).max().unwrap_or(0);
        self.depth.store(depth, Relaxed);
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
        is_same_type(self.ty, other.ty) && self.shape == other.shape && self.device == other.device
    }

    /// `None` once it has a value.
    pub fn pending(&self) -> Option<Pending> {
        self.value.get().map_or_else(|| lock(&self.pending).clone(), |_| None)
    }

    /// The primitive that it is an output of, until it has a value.
    pub fn primitive(&self) -> Option<Arc<PrimitiveCall>> {
        let NodeOp::Primitive(..) = self.op else { return None };
        match self.pending()? {
            Pending::Primitive(call) => Some(call),
            Pending::Inputs(_) => None,
        }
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

    /// Its bytes, if it has a value that nothing else can see, so that they may be written in place.
    pub fn unshared_bytes(self: &Arc<Self>) -> Option<Buffer<u8>> {
        let bytes =
            self.bytes().ok().filter(|bytes| Arc::strong_count(self) == 1 && bytes.may_be_overwritten());
        bytes.map(Buffer::alias)
    }

    pub fn mark_updated(&self) {
        *lock(&self.windows) = Some(vec![]);
    }

    pub fn is_updated(&self) -> bool {
        lock(&self.windows).is_some()
    }

    /// `window` is a primitive's output, which depends on this node alone.
    pub fn add_window(&self, window: &Arc<Self>) {
        if let Some(windows) = &mut *lock(&self.windows) {
            if windows.len() == windows.capacity() {
                windows.retain(|earlier| earlier.strong_count() > 0);
                windows.reserve(windows.len());
            }
            windows.push(Arc::downgrade(window));
        }
    }

    /// Gives its windows their values, so that they let go of it. It has its own.
    pub fn store_windows(&self) -> Result<()> {
        let windows = lock(&self.windows).as_mut().map(std::mem::take).unwrap_or_default();
        let store =
            |window: Arc<Self>| window.primitive().map_or(Ok(()), |call| window.trace.run(|| call.store()));
        windows.iter().filter_map(Weak::upgrade).try_for_each(store)
    }

    /// As [`bytes`](Self::bytes), in the type that it has.
    pub fn elements<T>(&self) -> Result<SliceRef<'_, T>> {
        Ok(self.bytes()?.alias().retyped_as(self.len).into_ref())
    }

    /// Its inputs, unless it shares them with another output of a primitive.
    fn take_inputs(&mut self) -> Inputs {
        match self.pending.get_mut().ok().and_then(Option::take) {
            Some(Pending::Inputs(inputs)) => inputs,
            Some(Pending::Primitive(mut call)) => {
                Arc::get_mut(&mut call).map(|call| std::mem::take(&mut call.inputs)).unwrap_or_default()
            }
            None => Inputs::new(),
        }
    }
}

/// One type may be described at several addresses.
pub fn is_same_type(first: &Type, second: &Type) -> bool {
    match (first, second) {
        (Type::Scalar(first), Type::Scalar(second)) => first == second,
        _ => {
            std::ptr::eq(first, second)
                || first.size() == second.size() && first.to_string() == second.to_string()
        }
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
        while let Some(ancestor) = orphans.pop() {
            if let Some(mut ancestor) = Arc::into_inner(ancestor) {
                orphans.extend(ancestor.take_inputs());
            }
        }
    }
}
