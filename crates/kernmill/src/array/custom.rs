//! Users' own kernels in the graph.

use std::panic::Location;
use std::sync::Arc;

use super::node::{Custom, Node, Op, Pending};
use super::{Array, Arrays, admit};
use crate::{Element, Error, ErrorKind, Result, Slice};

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
        let (nodes, shape, line) = (inputs.nodes(), shape.as_ref(), Location::caller());
        Self::attempt(name, &nodes[0].device, &nodes, || {
            let len = admit(shape)?;
            let custom: Custom = Arc::new(move |inputs, output| {
                let mut output = output.retyped_as(len);
                A::lend(inputs, |slices| launch(slices, &mut output)).map_err(|error| match error.kind() {
                    ErrorKind::DeviceLost => error,
                    kind => Error::new(kind, format!("{name}: {error} ({line})")),
                })
            });
            let pending =
                Pending { inputs: nodes.iter().map(|&node| node.clone()).collect(), custom: Some(custom) };
            Ok(Self::of(Node::new(&nodes[0].device, shape.into(), const { &T::TYPE }, Op::Custom, pending)))
        })
    }
}
