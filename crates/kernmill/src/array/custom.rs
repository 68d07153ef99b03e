//! Users' own kernels in the graph.

use std::panic::Location;
use std::sync::Arc;

use super::node::{Custom, Node, Op, Pending};
use super::{Array, Arrays, admit};
use crate::ops::blame;
use crate::{Buffer, Element, Result, Slice};

impl<T: Element> Array<T> {
    /// An array of this `shape` that `launch` computes from `inputs`, when it is needed.
    ///
    /// `launch` gets each input's elements in row-major order, and the output's, which start as zeros. It
    /// may make any launches, Rust or raw. Nothing fuses with it.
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
    /// let steps = Array::custom("differences", &x, [2], |x, out| differences(x, out).launch_each());
    /// assert_eq!(steps.to_vec()?, [3.0, 5.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn custom<A: Arrays>(
        name: &'static str,
        inputs: A,
        shape: impl AsRef<[usize]>,
        launch: impl Fn(A::Slices<'_>, &mut Slice<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::filled(name, inputs, shape.as_ref(), move |inputs, output| {
            output.clear().and_then(|()| launch(inputs, output))
        })
    }

    /// As `custom`, for a `launch` that writes the whole output.
    #[track_caller]
    pub(super) fn filled<A: Arrays>(
        name: &'static str,
        inputs: A,
        shape: &[usize],
        launch: impl Fn(A::Slices<'_>, &mut Slice<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let len = admit(shape).unwrap_or(0);
        Self::computed(name, &inputs.nodes(), shape, move |inputs| {
            let mut output = inputs[0].device.allocate(len)?;
            A::lend(inputs, |slices| launch(slices, &mut output)).map(|()| output)
        })
    }

    /// As `custom`, for a function that gives the buffer.
    #[track_caller]
    pub(super) fn computed(
        name: &'static str,
        inputs: &[&Arc<Node>],
        shape: &[usize],
        compute: impl Fn(&[Arc<Node>]) -> Result<Buffer<T>> + Send + Sync + 'static,
    ) -> Self {
        let (device, line) = (&inputs[0].device, Location::caller());
        Self::attempt(name, device, inputs, || {
            let bytes = admit(shape)?.saturating_mul(size_of::<T>());
            let custom: Custom = Arc::new(move |inputs| {
                compute(inputs)
                    .map(|output| output.retyped_as(bytes))
                    .map_err(|error| blame(name, line, error))
            });
            let pending =
                Pending { inputs: inputs.iter().map(|&node| node.clone()).collect(), custom: Some(custom) };
            Ok(Self::of(Node::new(device, shape.into(), const { &T::TYPE }, Op::Custom, pending)))
        })
    }
}
