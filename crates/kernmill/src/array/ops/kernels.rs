//! Custom operations in their general form: any number of outputs, and inputs that may be read where they lie.

use std::marker::PhantomData;
use std::sync::Arc;

use kernmill_compiler::sorting::sort_by_key;

use super::custom::on_loan;
use crate::array::build::handle::complaint;
use crate::array::build::primitive::{ArrayType, output_nodes};
use crate::array::graph::node::{Inputs, Node};
use crate::array::graph::primitive::{PrimitiveCall, PrimitiveLaunch};
use crate::array::graph::rule::Rule;
use crate::array::graph::strided::{Dims, Strided};
use crate::array::rules::launches::DerivedGradient;
use crate::support::caller;
use crate::tile::SliceTensor;
use crate::{Array, Buffer, Element, Error, Number, Result, Slice};

/// An operation that your own launches compute, with any number of inputs and outputs.
///
/// The outputs are computed together, when any is needed. Their gradient is derived from the Rust kernels, unless
/// [`with_backward`](crate::array::with_backward) gives them one.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::array::{Custom, Output};
///
/// #[kernel]
/// fn split(x: &[f32], whole: &mut [i32], fraction: &mut [f32]) {
///     let i = thread::index();
///     whole[i] = x[i] as i32;
///     fraction[i] = x[i].fract();
/// }
///
/// let x = Device::best()?.array(&[1.5f32, 4.25], [2]);
/// let (whole, fraction) = Custom::new("split", &x, (Output::new([2]), Output::new([2])))
///     .compute(|x, (whole, fraction)| split(x, whole, fraction).launch_each());
/// assert_eq!((whole.to_vec()?, fraction.to_vec()?), (vec![1, 4], vec![0.5, 0.25]));
/// # Ok::<(), kernmill::Error>(())
/// ```
#[must_use = "it gives arrays only when it is told how to compute them"]
#[derive(Debug)]
pub struct Custom<I, O> {
    name: &'static str,
    inputs: I,
    outputs: O,
    is_pure: bool,
}

impl<I: CustomInputs, O: CustomOutputs> Custom<I, O> {
    /// Errors and profiles call it `name`.
    pub fn new(name: &'static str, inputs: I, outputs: O) -> Self {
        Self { name, inputs, outputs, is_pure: false }
    }

    /// Promises that its closure does nothing but launch kernels, and that those write every element of every output.
    ///
    /// The outputs then do not start as zeros. The closure may be called once more, with launches that do nothing, so that its
    /// kernels are compiled side by side with others.
    pub fn pure(self) -> Self {
        Self { is_pure: true, ..self }
    }

    /// An array for each output. `launch` gets the inputs, and a `&mut Slice` of zeros for each output, in row-major order.
    #[track_caller]
    pub fn compute(
        self,
        launch: impl Fn(I::Lent<'_>, O::Lent<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> O::Arrays {
        let Self { name, inputs, outputs, is_pure } = self;
        let mut sources = vec![];
        inputs.add_sources(name, &mut sources);
        let (nodes, layouts): (Inputs, Vec<_>) = sources.into_iter().unzip();
        let mut types = vec![];
        outputs.add_types(&mut types);
        let count = types.len();
        let foreign = caller::operation().filter(|operation| operation.is_foreign);
        let inputs = Vec::from_iter(&nodes);
        let derivative = DerivedGradient::new(&inputs);
        let journaling = derivative.journaling();
        let primitive = move |call: &PrimitiveLaunch| {
            let _operation = foreign.map(|operation| caller::switch_to(Some(operation)));
            if !is_pure {
                if call.is_rehearsal {
                    return Ok(());
                }
                (0..count).try_for_each(|number| call.output_bytes(number).clear())?;
            }
            journaling.run(call, |nodes| {
                let inputs = I::hold(&mut nodes.iter().zip(&layouts))?;
                let mut outputs = O::hold(call, &mut (0..));
                on_loan(call, nodes, || launch(I::lend(&inputs), O::lend(&mut outputs)))
            })
        };
        let call = PrimitiveCall::new(name, caller::line(), nodes.clone(), primitive);
        let outputs = output_nodes(Arc::new(call), &inputs, &types);
        O::arrays(&mut derivative.give_to(name, &inputs, &outputs).into_iter())
    }
}

/// The element type and the shape of an output of a [`Custom`] operation.
#[derive(Clone, Debug)]
pub struct Output<T> {
    shape: Dims,
    element: PhantomData<T>,
}

impl<T> Output<T> {
    /// One of this shape.
    pub fn new(shape: impl AsRef<[usize]>) -> Self {
        Self { shape: shape.as_ref().into(), element: PhantomData }
    }
}

/// An input that a [`Custom`] operation gets as a [`SliceTensor`]. [`Array::as_tensor`] makes one.
#[derive(Clone, Copy, Debug)]
pub struct TensorInput<'a, T, const N: usize>(&'a Array<T>);

impl<T: Number> Array<T> {
    /// This array of `N` axes, as an input that a [`Custom`] operation reads by strides.
    ///
    /// A view then takes no copy, if its last axis is contiguous. That is how attention reads heads from a packed projection.
    pub fn as_tensor<const N: usize>(&self) -> TensorInput<'_, T, N> {
        TensorInput(self)
    }
}

/// What a [`Custom`] operation reads: an `&Array`, which it gets as a `&Slice`, a [`TensorInput`], or a tuple of up to eight of these.
pub trait CustomInputs: sealed::CustomInputs {}

/// What a [`Custom`] operation writes: an [`Output`], or a tuple of up to eight.
pub trait CustomOutputs: sealed::CustomOutputs {}

mod sealed {
    use super::*;

    /// Where a tensor's elements lie in the node that is read for it. A slice needs none of this.
    #[derive(Default)]
    pub struct SourceLayout {
        pub shape: Dims,
        pub map: Strided,
    }

    pub type Source = (Arc<Node>, SourceLayout);
    pub type Sources<'a, 'b> = &'a mut dyn Iterator<Item = (&'b Arc<Node>, &'b SourceLayout)>;

    pub trait CustomInputs {
        type Held;
        type Lent<'s>;

        #[track_caller]
        fn add_sources(&self, operation: &'static str, sources: &mut Vec<Source>);

        /// For once the sources have been evaluated.
        fn hold(sources: Sources) -> Result<Self::Held>;

        fn lend(held: &Self::Held) -> Self::Lent<'_>;
    }

    pub trait CustomOutputs {
        type Held;
        type Lent<'s>;
        type Arrays;

        fn add_types<'a>(&'a self, types: &mut Vec<ArrayType<'a>>);

        fn hold(call: &PrimitiveLaunch, numbers: &mut std::ops::RangeFrom<usize>) -> Self::Held;

        fn lend(held: &mut Self::Held) -> Self::Lent<'_>;

        fn arrays(nodes: &mut dyn Iterator<Item = Arc<Node>>) -> Self::Arrays;
    }
}

use sealed::{Source, SourceLayout, Sources};

impl<T: Element> CustomInputs for &Array<T> {}

impl<T: Element> sealed::CustomInputs for &Array<T> {
    type Held = Buffer<T>;
    type Lent<'s> = &'s Slice<T>;

    fn add_sources(&self, _: &'static str, sources: &mut Vec<Source>) {
        sources.push((self.node.clone(), SourceLayout::default()));
    }

    fn hold(sources: Sources) -> Result<Buffer<T>> {
        sources.next().expect("each input has a source").0.elements()?.aliased()
    }

    fn lend(held: &Buffer<T>) -> &Slice<T> {
        held
    }
}

impl<T: Number, const N: usize> CustomInputs for TensorInput<'_, T, N> {}

impl<T: Number, const N: usize> sealed::CustomInputs for TensorInput<'_, T, N> {
    /// The elements, the shape and the strides.
    type Held = (Buffer<T>, [usize; N], [usize; N]);
    type Lent<'s> = SliceTensor<'s, T, N>;

    fn add_sources(&self, operation: &'static str, sources: &mut Vec<Source>) {
        sources.push(strided_source(operation, &self.0.node, N));
    }

    fn hold(sources: Sources) -> Result<Self::Held> {
        let (node, SourceLayout { shape, map }) = sources.next().expect("each input has a source");
        let elements = node.elements()?.slice(map.offset as usize..).aliased()?;
        Ok((
            elements,
            std::array::from_fn(|axis| shape[axis]),
            std::array::from_fn(|axis| map.stride(axis) as usize),
        ))
    }

    fn lend((elements, shape, strides): &Self::Held) -> SliceTensor<'_, T, N> {
        elements.tensor(*shape).strides(*strides)
    }
}

#[track_caller]
fn strided_source(operation: &'static str, node: &Arc<Node>, rank: usize) -> Source {
    let shape = node.shape.clone();
    if node.error().is_none() && shape.len() != rank {
        let error = complaint(operation, &[node], &format!("it must have {rank} axes"));
        return (node.failed(error), SourceLayout::default());
    }
    if node.error().is_some() || node.len == 0 {
        return (node.clone(), SourceLayout { map: Strided::dense(&shape), shape });
    }
    let suits = |map: &Strided| {
        map.strides.iter().all(|&stride| stride >= 0) && (shape[rank - 1] == 1 || map.stride(rank - 1) == 1)
    };
    let (source, map) =
        node.furthest_source(|map| suits(map).then(|| map.clone())).expect("its own order suits");
    // A tape must see the operation as one on the view.
    let source = source.with_rule(&[node], || rule_of_source(operation, shape.clone(), map.clone()));
    (source, SourceLayout { shape, map })
}

/// A view's cotangent is the same view of its source's, if it has each element of that at most once.
fn rule_of_source(operation: &'static str, shape: Dims, map: Strided) -> Rule {
    let mut axes = Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis] > 1));
    sort_by_key(&mut axes, |&axis| map.stride(axis));
    let reach = axes.iter().try_fold(1, |reach, &axis| {
        (map.stride(axis) >= reach).then(|| reach + map.stride(axis) * (shape[axis] as i64 - 1))
    });
    Rule::Direct(Arc::new(move |_, seed, _| match reach {
        Some(_) => Ok(Some(seed.moved(|node| node.view(&shape, &map)))),
        None => Err(Error::invalid(format!(
            "`{operation}` reads a broadcast by `as_tensor`, which has no gradient: pass it as an array, or give the operation a backward function"
        ))),
    }))
}

impl<T: Element> CustomOutputs for Output<T> {}

impl<T: Element> sealed::CustomOutputs for Output<T> {
    type Held = Buffer<T>;
    type Lent<'s> = &'s mut Slice<T>;
    type Arrays = Array<T>;

    fn add_types<'a>(&'a self, types: &mut Vec<ArrayType<'a>>) {
        types.push(ArrayType::of::<T>(&self.shape));
    }

    fn hold(call: &PrimitiveLaunch, numbers: &mut std::ops::RangeFrom<usize>) -> Buffer<T> {
        call.output(numbers.next().expect("the range has no end"))
    }

    fn lend(held: &mut Buffer<T>) -> &mut Slice<T> {
        held
    }

    fn arrays(nodes: &mut dyn Iterator<Item = Arc<Node>>) -> Array<T> {
        Array::of(nodes.next().expect("each output has a node"))
    }
}

macro_rules! tuples {
    ($(($($part:ident $k:tt),*))*) => {$(
        impl<$($part: CustomInputs),*> CustomInputs for ($($part,)*) {}

        impl<$($part: CustomInputs),*> sealed::CustomInputs for ($($part,)*) {
            type Held = ($($part::Held,)*);
            type Lent<'s> = ($($part::Lent<'s>,)*);

            fn add_sources(&self, operation: &'static str, sources: &mut Vec<Source>) {
                $(self.$k.add_sources(operation, sources);)*
            }

            fn hold(sources: Sources) -> Result<Self::Held> {
                Ok(($($part::hold(sources)?,)*))
            }

            fn lend(held: &Self::Held) -> Self::Lent<'_> {
                ($($part::lend(&held.$k),)*)
            }
        }

        impl<$($part: CustomOutputs),*> CustomOutputs for ($($part,)*) {}

        impl<$($part: CustomOutputs),*> sealed::CustomOutputs for ($($part,)*) {
            type Held = ($($part::Held,)*);
            type Lent<'s> = ($($part::Lent<'s>,)*);
            type Arrays = ($($part::Arrays,)*);

            fn add_types<'a>(&'a self, types: &mut Vec<ArrayType<'a>>) {
                $(self.$k.add_types(types);)*
            }

            fn hold(call: &PrimitiveLaunch, numbers: &mut std::ops::RangeFrom<usize>) -> Self::Held {
                ($($part::hold(call, numbers),)*)
            }

            fn lend(held: &mut Self::Held) -> Self::Lent<'_> {
                ($($part::lend(&mut held.$k),)*)
            }

            fn arrays(nodes: &mut dyn Iterator<Item = Arc<Node>>) -> Self::Arrays {
                ($($part::arrays(nodes),)*)
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
