//! The norm of all of a gradient's arrays together, and clipping by it.

use std::sync::Arc;

use kernmill_compiler::ir::Builtin;
use kernmill_compiler::lower::stage::{Generator, Stage, Staged};
use kernmill_lang::abi::types::Type;
use kernmill_lang::data::Data;
use kernmill_lang::device_fn::Erased;

use super::floats::{FloatArrays, for_float};
use crate::array::build::components::only_float;
use crate::array::build::params::{Parts, replaced};
use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::fuse::batch::{Batch, batch_len, new_call};
use crate::array::graph::node::Node;
use crate::array::graph::primitive::PrimitiveLaunch;
use crate::array::map;
use crate::{Array, Error, Float, Number, Params, Result, Slice, device, device_fn};

/// How many squares a thread adds.
const RUN: usize = 32;

/// The root of the sum of the squares of all the floats in `arrays`, which is computed in `f32`.
///
/// # Errors
/// If there are no arrays, or one carries an error or is not made of floats.
#[track_caller]
pub fn global_norm(arrays: &impl Params) -> Result<Array<f32>> {
    let floats = FloatArrays::of("global_norm", arrays)?;
    let norm = norm_of(&floats.components);
    norm.check().map(|()| norm)
}

/// `gradient`, scaled down if need be so that its [`global_norm`] is at most `most`, as by PyTorch's `clip_grad_norm_`. It
/// carries any error.
///
/// An optimiser's `clip_norm` does the same within its step, and stores no second gradient.
#[track_caller]
pub fn clip_by_global_norm<P: Params>(gradient: &P, most: f32) -> P {
    fn scaled<T: Float>(node: &Arc<Node>, scale: &Array<f32>) -> Arc<Node> {
        let times =
            device_fn!(|x: T, scale: f32| (x.cast::<T::Working>() * scale.cast::<T::Working>()).cast::<T>());
        map((&Array::<T>::of(node.clone()), scale), times).node
    }
    if Parts::of(gradient).nodes.is_empty() {
        return replaced(gradient, []);
    }
    let floats = match validate_most(most)
        .map_err(Error::invalid)
        .and(FloatArrays::of("clip_by_global_norm", gradient))
    {
        Ok(floats) => floats,
        Err(error) => return gradient.__spoiled(&error),
    };
    let scale = norm_of(&floats.components).map(device_fn!(|norm: f32| clipping_scale(norm, most)));
    let components = floats.components.iter().map(|node| for_float!(node.ty, scaled)(node, &scale));
    replaced(gradient, floats.repacked(components.collect()))
}

pub fn validate_most(most: f32) -> Result<(), String> {
    if most >= 0.0 { Ok(()) } else { Err(format!("the norm to clip to is {most}, and must be 0 or more")) }
}

/// It is NaN if the norm is.
#[device]
pub fn clipping_scale(norm: f32, most: f32) -> f32 {
    if norm + 1e-6 <= most { 1.0 } else { most / (norm + 1e-6) }
}

/// There is at least one array, and each is of a float.
#[track_caller]
#[inline]
pub fn norm_of(arrays: &[Arc<Node>]) -> Array<f32> {
    fn sum_of_squares<T: Float>(node: &Arc<Node>) -> Array<f32> {
        Array::<T>::of(node.clone()).cast::<f32>().square().sum()
    }
    if arrays.iter().any(|node| node.is_tracked()) {
        let sums = arrays.iter().map(|node| for_float!(node.ty, sum_of_squares)(node));
        return Array::stack(&arrays[0].device, sums, 0).sum().sqrt();
    }
    let shape = [arrays.iter().map(|node| Batch::threads(node.len, RUN)).sum()];
    let inputs = &Vec::from_iter(arrays);
    let signature =
        PrimitiveSignature { name: "global_norm", inputs, outputs: [ArrayType::of::<f32>(&shape)] };
    let [sums] = signature.call(add_squares);
    Array::<f32>::of(sums).sum().sqrt()
}

/// Has each thread write one sum.
#[inline]
fn add_squares(call: &PrimitiveLaunch) -> Result<()> {
    fn plus_square<T: Float>() -> Erased {
        Erased::new(&device_fn!(|sum: f32, x: T| x.cast::<f32>().mul_add(x.cast::<f32>(), sum)))
    }
    let mut sums = call.output::<f32>(0);
    let mut arrays = Vec::from_iter(call.inputs.iter().filter(|node| node.len > 0));
    kernmill_compiler::sorting::sort_by_key(&mut arrays, |node| only_float(node.ty).map(|float| float as u8));
    let mut first = 0;
    for alike in arrays.chunk_by(|a, b| only_float(a.ty) == only_float(b.ty)) {
        for batch in alike.chunks(batch_len(sums.device(), 1)) {
            let threads: usize = batch.iter().map(|node| Batch::threads(node.len, RUN)).sum();
            launch_batch(
                batch,
                for_float!(batch[0].ty, plus_square)(),
                &sums.slice_mut(first..first + threads).raw(),
            )?;
            first += threads;
        }
    }
    Ok(())
}

fn launch_batch(arrays: &[&Arc<Node>], plus_square: Erased, sums: &Slice<u8>) -> Result<()> {
    let mut call = new_call();
    call.arguments.function("zero", &Erased::zero(f32::TYPE));
    call.arguments.function("add", &plus_square);
    call.bind_bytes(sums, &f32::TYPE, true)?;
    arrays.iter().try_for_each(|node| call.bind_bytes(node.bytes()?, node.ty, false))?;
    let (batch, grid) = Batch::new(&mut call, &Vec::from_iter(arrays.iter().map(|node| node.len)), RUN);
    call.launch_generated(grid, SumsOfSquares { batch, element: arrays[0].ty })
}

struct SumsOfSquares {
    batch: Batch,
    element: &'static Type,
}

impl Generator for SumsOfSquares {
    fn name(&self) -> &'static str {
        "train::global_norm"
    }

    fn write(&self, stage: &mut Stage) -> Staged<()> {
        let zero = stage.call(0, [], None)?;
        let sum = stage.variable(&zero)?;
        self.batch.for_each_element(stage, &mut |stage, array, index| {
            let buffer = stage.buffer(1 + array, self.element);
            let terms = [stage.get(&sum)?, stage.load(&buffer, index)?];
            stage.call(1, terms, None).and_then(|more| stage.set(&sum, &more))
        })?;
        let (sums, sum) = (stage.buffer(0, &f32::TYPE), stage.get(&sum)?);
        let (thread, always) = (stage.b().builtin(Builtin::Index), stage.b().bool(true));
        stage.store(&sums, thread, always, &sum)
    }
}
