//! Users' own kernels in the graph.

use std::sync::Arc;

use super::map::Arrays;
use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::graph::node::Node;
use crate::array::graph::primitive::{Primitive, PrimitiveLaunch};
use crate::array::graph::tape::launching;
use crate::array::rules::backward::with_backward;
use crate::array::rules::launches::DerivedGradient;
use crate::runtime::label;
use crate::runtime::recording::loan::Loan;
use crate::{Array, Element, Result, Slice};

/// Runs a user's launches, which have these `inputs` and the call's outputs for that long only.
pub fn on_loan(
    call: &PrimitiveLaunch,
    inputs: &[Arc<Node>],
    launches: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let outputs = Vec::from_iter(call.all_outputs().map(|(bytes, _)| bytes));
    let inputs = inputs.iter().flat_map(|input| input.bytes());
    let _loan = Loan::new("a custom operation", inputs.chain(&outputs).map(|bytes| bytes.storage()));
    launching(launches)
}

impl<T: Element> Array<T> {
    /// An array of this `shape` that `launch` computes from `inputs`, when it is needed.
    ///
    /// `launch` gets each input's elements in row-major order, and the output's, which start as zeros. It
    /// may make any launches, Rust or raw. Nothing fuses with it. Its gradient is derived from its Rust kernels, unless
    /// [`custom_with_backward`](Self::custom_with_backward) gives it one. For several outputs, see
    /// [`Custom`](super::kernels::Custom).
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn differences(x: &[f32], out: &mut [f32]) {
    ///     let i = thread::index();
    ///     out[i] = x[i + 1] - x[i];
    /// }
    ///
    /// let x = Device::best()?.array(&[1.0f32, 2.0, 3.0], [3]).square();
    /// let steps_of = |x: &Array<f32>| Array::custom("differences", x, [2], |x, out| differences(x, out).launch_each());
    /// let steps = steps_of(&x);
    /// assert_eq!(steps.to_vec()?, [3.0, 5.0]);
    /// assert_eq!(grad(&x, |x| steps_of(x).sum()).to_vec()?, [-1.0, 0.0, 1.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn custom<A: Arrays>(
        name: &'static str,
        inputs: A,
        shape: impl AsRef<[usize]>,
        launch: impl Fn(A::Slices<'_>, &mut Slice<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let signature = PrimitiveSignature {
            name,
            inputs: &inputs.nodes(),
            outputs: [ArrayType::of::<T>(shape.as_ref())],
        };
        let derivative = DerivedGradient::new(signature.inputs);
        let journaling = derivative.journaling();
        let inputs = signature.inputs;
        let outputs = signature.call(move |call: &PrimitiveLaunch| {
            // A user's closure may do anything, so it is called only for real.
            if call.is_rehearsal {
                return Ok(());
            }
            let mut output = call.output(0);
            output.clear()?;
            let _label = label::set(|| None);
            journaling.run(call, |inputs| {
                on_loan(call, inputs, || A::lend(inputs, |slices| launch(slices, &mut output)))
            })
        });
        Self::of(derivative.give_to(name, inputs, &outputs).remove(0))
    }

    /// As [`custom`](Self::custom), with a gradient of your own.
    ///
    /// `backward` takes the inputs, the result and the result's gradient, and gives the inputs' gradients,
    /// each in its input's shape. For an input with no floats it may give anything. It may use any
    /// operations, and has a gradient itself if they have. The result's gradient is zero wherever a later
    /// step leaves the result out.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn cube(x: &[f32], out: &mut [f32]) {
    ///     out[thread::index()] = x[thread::index()].powi(3);
    /// }
    ///
    /// fn cubed(x: &Array<f32>) -> Array<f32> {
    ///     let backward = |x: &Array<f32>, _: &_, seed: &Array<f32>| x.square() * seed * 3.0;
    ///     Array::custom_with_backward("cube", x, x.shape(), |x, out| cube(x, out).launch_each(), backward)
    /// }
    ///
    /// kernmill::check_gradient(&Device::best()?.array(&[1.0f32, 2.0], [2]), cubed)?;
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn custom_with_backward<A: Arrays>(
        name: &'static str,
        inputs: A,
        shape: impl AsRef<[usize]>,
        launch: impl Fn(A::Slices<'_>, &mut Slice<T>) -> Result<()> + Send + Sync + 'static,
        backward: impl Fn(&A::Owned, &Self, &Self) -> A::Owned + Send + Sync + 'static,
    ) -> Self {
        let owned = inputs.owned();
        let result = Self::custom(name, inputs, shape, launch);
        with_backward(name, &owned, result, backward)
    }

    /// As `custom`, for a `launch` of the library's. That writes the whole output, and may be rehearsed.
    #[track_caller]
    pub(in crate::array) fn filled<A: Arrays>(
        name: &'static str,
        inputs: A,
        shape: &[usize],
        launch: impl Fn(A::Slices<'_>, &mut Slice<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::from_primitive(name, &inputs.nodes(), shape, move |call: &PrimitiveLaunch| {
            A::lend(call.inputs, |slices| launch(slices, &mut call.output(0)))
        })
    }

    /// The one output of `primitive`.
    #[track_caller]
    pub(super) fn from_primitive(
        name: &'static str,
        inputs: &[&Arc<Node>],
        shape: &[usize],
        primitive: impl Primitive,
    ) -> Self {
        let [output] =
            PrimitiveSignature { name, inputs, outputs: [ArrayType::of::<T>(shape)] }.call(primitive);
        Self::of(output)
    }
}
