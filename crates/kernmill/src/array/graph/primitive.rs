//! Primitives: operations that make launches of their own, such as a matrix product, a sort or a user's
//! kernels.
//!
//! A primitive's inputs are stored before it runs. It has a node for each of its outputs, and evaluating any
//! of them gives values to all. If it can apply an epilogue, it is deferred until the kernel that loads its
//! output is known, and may then do that kernel's work too.

use std::sync::{Arc, Mutex, Weak};

use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::{Erased, Operands};
use smallvec::SmallVec;

use super::node::{Inputs, Node};
use super::strided::{Dims, Strided};
use crate::support::caller::{self, Line, blame};
use crate::support::lock;
use crate::{Buffer, Result, SliceRef};

pub trait Primitive: Send + Sync + 'static {
    /// Writes every element of each output.
    fn launch(&self, launch: &PrimitiveLaunch) -> Result<()>;

    /// Whether its first output starts as a copy of its first input, which one launch then changes. That takes no
    /// copy if nothing else has the input.
    fn updates_first_input(&self) -> bool {
        false
    }

    /// Whether it has one output, and can apply an epilogue to that. The output is then not stored, and may
    /// be computed again, so every launch must give the same bits.
    fn has_epilogue(&self) -> bool {
        false
    }

    /// Writes what `epilogue` makes of its output. If that one does not suit, it launches nothing and returns
    /// false.
    fn launch_with(&self, _epilogue: FusedEpilogue, _launch: &PrimitiveLaunch) -> Result<bool> {
        Ok(false)
    }
}

impl<F: Fn(&PrimitiveLaunch) -> Result<()> + Send + Sync + 'static> Primitive for F {
    fn launch(&self, launch: &PrimitiveLaunch) -> Result<()> {
        self(launch)
    }
}

/// A primitive that [updates its first input](Primitive::updates_first_input) by this closure.
pub struct Updating<F>(pub F);

impl<F: Fn(&PrimitiveLaunch) -> Result<()> + Send + Sync + 'static> Primitive for Updating<F> {
    fn launch(&self, launch: &PrimitiveLaunch) -> Result<()> {
        self.0(launch)
    }

    fn updates_first_input(&self) -> bool {
        true
    }
}

/// An elementwise function of a primitive's output, and of a few other stored arrays.
#[derive(Default)]
pub struct FusedEpilogue {
    /// A [chain](kernmill_lang::device_fn::chain).
    pub steps: Vec<(Erased, Operands)>,
    pub addends: Vec<FusedAddend>,
}

/// One of an epilogue's other arrays.
pub struct FusedAddend {
    pub node: Arc<Node>,
    /// That of the primitive's output.
    pub shape: Dims,
    /// From a position in that to the addend's flat index.
    pub map: Strided,
}

/// What a primitive is launched on.
pub struct PrimitiveLaunch<'a> {
    /// They have their values.
    pub inputs: &'a [Arc<Node>],
    outputs: SmallVec<[OutputBuffer; 1]>,
    /// It is part of a [rehearsal](crate::runtime::recording::rehearsal), so the buffers have no memory, and
    /// the primitive must remember nothing of it.
    pub is_rehearsal: bool,
}

struct OutputBuffer {
    bytes: Buffer<u8>,
    ty: &'static Type,
    len: usize,
}

impl PrimitiveLaunch<'_> {
    /// `T` is that input's type.
    pub fn input<T>(&self, number: usize) -> Result<SliceRef<'_, T>> {
        self.inputs[number].elements()
    }

    /// `T` is that output's type.
    pub fn output<T>(&self, number: usize) -> Buffer<T> {
        let OutputBuffer { bytes, len, .. } = &self.outputs[number];
        bytes.alias().retyped_as(*len)
    }

    pub fn output_bytes(&self, number: usize) -> Buffer<u8> {
        self.outputs[number].bytes.alias()
    }

    /// The bytes of each output, with its type.
    pub fn all_outputs(&self) -> impl Iterator<Item = (Buffer<u8>, &'static Type)> {
        self.outputs.iter().map(|output| (output.bytes.alias(), output.ty))
    }
}

/// A primitive with its inputs. It lasts until its outputs have their values.
pub struct PrimitiveCall<P: ?Sized = dyn Primitive> {
    pub name: &'static str,
    pub line: Line,
    /// There is at least one.
    pub inputs: Inputs,
    outputs: Mutex<SmallVec<[OutputNode; 1]>>,
    /// Whether it has been launched and stored. An update in place must not run twice.
    has_updated: Mutex<bool>,
    pub primitive: P,
}

/// An output needs a buffer even once its node has been dropped.
struct OutputNode {
    node: Weak<Node>,
    ty: &'static Type,
    len: usize,
}

impl<P: Primitive> PrimitiveCall<P> {
    pub fn new(name: &'static str, line: Line, inputs: Inputs, primitive: P) -> Self {
        Self { name, line, inputs, outputs: Mutex::default(), has_updated: Mutex::default(), primitive }
    }
}

impl PrimitiveCall {
    pub fn add_output(&self, node: &Arc<Node>) {
        lock(&self.outputs).push(OutputNode { node: Arc::downgrade(node), ty: node.ty, len: node.len });
    }

    /// Launches it, and gives each output its value.
    pub fn store(&self) -> Result<()> {
        if !self.primitive.updates_first_input() {
            return self.launch_and_settle();
        }
        let has_updated = &mut *lock(&self.has_updated);
        if !*has_updated {
            self.inputs[0].store_windows()?;
            self.launch_and_settle()?;
            *has_updated = true;
        }
        Ok(())
    }

    fn launch_and_settle(&self) -> Result<()> {
        self.with_launch(&self.inputs, false, |launch| {
            self.primitive.launch(&launch)?;
            // If two threads have launched it, this lock has every output take its value from the same one.
            for (output, buffer) in lock(&self.outputs).iter().zip(launch.outputs) {
                if let Some(node) = output.node.upgrade() {
                    node.settle(Ok(buffer.bytes));
                }
            }
            Ok(())
        })
    }

    /// What `epilogue` makes of its output, or `None` if that does not suit it. The output gets no value.
    pub fn compute_with(&self, epilogue: FusedEpilogue) -> Result<Option<Buffer<u8>>> {
        self.with_launch(&self.inputs, false, |mut launch| {
            let has_launched = self.primitive.launch_with(epilogue, &launch)?;
            Ok(has_launched.then(|| launch.outputs.remove(0).bytes))
        })
    }

    /// Rehearses [`store`](Self::store), with stand-ins among the `inputs`.
    pub fn rehearse(&self, inputs: &[Arc<Node>]) -> Result<()> {
        self.with_launch(inputs, true, |launch| self.primitive.launch(&launch))
    }

    /// Rehearses [`compute_with`](Self::compute_with), and returns whether the epilogue suits it.
    pub fn rehearse_with(&self, epilogue: FusedEpilogue, inputs: &[Arc<Node>]) -> Result<bool> {
        self.with_launch(inputs, true, |launch| self.primitive.launch_with(epilogue, &launch))
    }

    /// Allocates the outputs for `work`, and blames errors and faults on the line of the call.
    fn with_launch<R>(
        &self,
        inputs: &[Arc<Node>],
        is_rehearsal: bool,
        work: impl FnOnce(PrimitiveLaunch) -> Result<R>,
    ) -> Result<R> {
        let _caller = caller::enter(self.line);
        let _operation = caller::switch_to(None);
        let device = &inputs[0].device;
        let allocate = |(number, &OutputNode { ty, len, .. }): (usize, &OutputNode)| {
            let bytes = if number == 0 && self.primitive.updates_first_input() && !is_rehearsal {
                inputs[0].unshared_bytes().map_or_else(|| inputs[0].bytes()?.to_buffer(device), Ok)
            } else {
                device.allocate_bytes(ty, len)
            };
            bytes.map(|bytes| OutputBuffer { bytes, ty, len })
        };
        let outputs: Result<_> = lock(&self.outputs).iter().enumerate().map(allocate).collect();
        outputs
            .and_then(|outputs| work(PrimitiveLaunch { inputs, outputs, is_rehearsal }))
            .map_err(|error| blame(self.name, self.line, error))
    }
}
