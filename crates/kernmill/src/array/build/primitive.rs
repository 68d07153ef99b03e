//! Making the nodes of a [primitive](crate::array::graph::primitive).

use std::sync::Arc;

use kernmill_lang::abi::types::Type;

use super::handle::{attempt_operation, validate_shape};
use crate::Element;
use crate::array::graph::node::{Inputs, Node, NodeOp, Pending};
use crate::array::graph::primitive::{Primitive, PrimitiveCall};
use crate::array::graph::strided::Dims;
use crate::support::caller;

/// What a primitive is called, takes and gives.
pub struct PrimitiveSignature<'a, const N: usize> {
    pub name: &'static str,
    /// There is at least one.
    pub inputs: &'a [&'a Arc<Node>],
    pub outputs: [ArrayType<'a>; N],
}

#[derive(Clone, Copy)]
pub struct ArrayType<'a> {
    element: &'static Type,
    shape: &'a [usize],
}

impl<'a> ArrayType<'a> {
    pub fn new(element: &'static Type, shape: &'a [usize]) -> Self {
        Self { element, shape }
    }

    pub fn of<T: Element>(shape: &'a [usize]) -> Self {
        Self::new(const { &T::TYPE }, shape)
    }
}

impl<const N: usize> PrimitiveSignature<'_, N> {
    /// The outputs of `primitive`, which have no gradient until they are given a rule. If an input carries an
    /// error, each of them does.
    #[track_caller]
    pub fn call(self, primitive: impl Primitive) -> [Arc<Node>; N] {
        let inputs = self.inputs.iter().copied().cloned().collect();
        let call = PrimitiveCall::new(self.name, caller::line(), inputs, primitive);
        self.nodes(Arc::new(call))
    }

    /// As [`call`](Self::call), with a `fallback` that computes the same outputs by other array operations.
    /// That serves where a gradient is being taken, and on a device whose kernels cannot bind so many
    /// buffers.
    #[track_caller]
    pub fn call_or(
        self,
        primitive: impl Primitive,
        fallback: impl FnOnce() -> [Arc<Node>; N],
    ) -> [Arc<Node>; N] {
        let has_gradient = self.inputs.iter().any(|input| input.is_tracked());
        let can_bind = self.inputs.len() + N <= self.inputs[0].device.limits().buffers();
        if has_gradient || !can_bind { fallback() } else { self.call(primitive) }
    }

    #[track_caller]
    fn nodes(self, call: Arc<PrimitiveCall>) -> [Arc<Node>; N] {
        let mut nodes = output_nodes(call, self.inputs, &self.outputs).into_iter();
        std::array::from_fn(|_| nodes.next().expect("there is a node for each output"))
    }
}

/// A node for each of the `outputs` of a `call` on `inputs`.
#[track_caller]
pub fn output_nodes(call: Arc<PrimitiveCall>, inputs: &[&Arc<Node>], outputs: &[ArrayType]) -> Inputs {
    let device = &inputs[0].device;
    let made = attempt_operation(call.name, device, inputs, || {
        outputs.iter().try_for_each(|output| validate_shape(output.shape).map(drop))?;
        let nodes = Inputs::from_iter(outputs.iter().map(|&ArrayType { element, shape }| {
            let op = NodeOp::Primitive(call.name, call.line);
            Node::taped(device, shape.into(), element, op, Pending::Primitive(call.clone()))
        }));
        // The call must know of all its outputs before any is evaluated.
        nodes.iter().for_each(|node| call.add_output(node));
        Ok(nodes.into_iter().map(Node::evaluated_if_deep).collect())
    });
    made.unwrap_or_else(|error| {
        outputs
            .iter()
            .map(|output| Node::given(device, Dims::new(), output.element, Err(error.clone())))
            .collect()
    })
}
