//! Carries out a plan: its scratch memory, its copies, its kernel, and the sum of its parts.

use kernmill_compiler::lang::types::{Scalar, Type};

use super::fragments::{self, Multiply};
use super::input::{Inner, Input};
use super::output::{Output, unfinished};
use super::pack::Packing;
use super::plan::{Factors, Plan, Problem};
use super::{GemmPath, Matrix, blocked, hopper, vector};
use crate::{Buffer, Device, Element, Error, ErrorKind, Number, Result, Slice, bf16, f16};

/// What a kernel multiplies.
pub struct Job<'a, T> {
    pub inputs: [Input<'a, T>; 2],
    pub inner: Inner,
}

impl<T> Job<'_, T> {
    /// The matrices that it writes.
    pub fn layers(&self) -> usize {
        let [len, part, batches] = self.inner;
        len.div_ceil(part) * batches
    }
}

/// All the memory that a plan needs beside its arguments. What it does not need is empty.
pub struct Scratch<S> {
    copies: [Option<(Packing, Buffer<u8>)>; 2],
    parts: Buffer<S>,
    ranges: Buffer<u32>,
}

impl<S: Element> Scratch<S> {
    pub fn new<T: Number>(
        device: &Device,
        inputs: [Input<T>; 2],
        problem: &Problem,
        plan: &Plan,
        limit: usize,
    ) -> Result<Self> {
        let ([batches, m, n, k], is_tf32) = (problem.sizes, plan.factors == Factors::Tf32);
        let packings = [0, 1].map(|which| {
            let side = problem.sides[which];
            // Hopper's tf32 cannot transpose.
            plan.packs(side).then(|| Packing::new(inputs[which], side.inward || is_tf32, plan.pieces()))
        });
        let bytes = |packing: &Packing| packing.len().saturating_mul(if is_tf32 { 4 } else { 2 });
        let parts =
            if plan.part < k { k.div_ceil(plan.part) * batches * m * n.next_multiple_of(4) } else { 0 };
        let total = packings.iter().flatten().map(bytes).fold(parts * size_of::<S>(), usize::saturating_add);
        if total > limit {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("it needs {total} bytes of scratch memory, beyond its limit of {limit}"),
            ));
        }
        let [a, b] = packings
            .map(|own| own.map(|own| Ok::<_, Error>((own, device.allocate(bytes(&own))?))).transpose());
        let ranges = if plan.factors == Factors::Split { device.zeros(4) } else { device.allocate(0) };
        Ok(Self { copies: [a?, b?], parts: device.allocate(parts)?, ranges: ranges? })
    }
}

/// The kernels for sides of `T` whose products are added in `S`. Each type has only its own compiled.
pub trait Family<T: Number, S: Number> {
    fn multiply<U: Number>(work: Work<T>, out: &mut Output<S, U>) -> Result<()>;
}

pub struct Work<'a, T> {
    job: Job<'a, T>,
    plan: &'a Plan,
    copies: &'a mut [Option<(Packing, Buffer<u8>)>; 2],
    ranges: &'a mut Slice<u32>,
}

pub fn run<T: Number, S: Number, K: Family<T, S>>(
    inputs: [Input<T>; 2],
    plan: &Plan,
    Scratch { mut copies, mut parts, mut ranges }: Scratch<S>,
    out: &mut Output<S, T>,
) -> Result<()> {
    let ([batches, m, n], k) = (out.c.shape, inputs[0].shape[2]);
    let job = Job { inputs, inner: [k, plan.part.min(k), batches] };
    let (layers, work) = (job.layers(), Work { job, plan, copies: &mut copies, ranges: &mut ranges });
    if layers == batches {
        return K::multiply(work, out);
    }
    let (width, none) = (n.next_multiple_of(4), parts.device().allocate(0)?);
    let c = Matrix::new_mut(&mut parts, [m, width]).batch(layers, m * width);
    K::multiply(
        work,
        &mut Output { c, bias: Matrix::new(&none, [1, 1]), finish: unfinished(), factors: [S::ONE, S::ZERO] },
    )?;
    out.gather(&parts, layers / batches)
}

impl<T: Number> Work<'_, T> {
    fn without_tensor_cores<S: Number, U: Number>(&self, out: &mut Output<S, U>) -> Result<()> {
        match self.plan.path {
            GemmPath::Vector => vector::launch(&self.job, out),
            _ => blocked::launch(&self.job, self.plan.tile[0], self.ranges, out),
        }
    }

    /// Gives `launch` the sides as `F`: their copies where the plan has any, and otherwise themselves.
    fn packed<F: Number>(&mut self, launch: impl FnOnce(&Job<F>, &Slice<u32>) -> Result<()>) -> Result<()> {
        for (which, copy) in self.copies.iter_mut().enumerate() {
            let Some((packing, bytes)) = copy else { continue };
            let range = if self.ranges.is_empty() { 0..0 } else { 2 * which..2 * which + 2 };
            packing.launch::<T, F>(
                self.job.inputs[which],
                &mut bytes.reinterpret_mut(),
                &mut self.ranges.slice_mut(range),
            )?;
        }
        let slices = [0, 1].map(|which| match &self.copies[which] {
            Some((_, bytes)) => bytes.reinterpret(),
            None => self.job.inputs[which].slice.reinterpret(),
        });
        let inputs = [0, 1].map(|which| match &self.copies[which] {
            Some((packing, _)) => packing.of(&slices[which]),
            None => self.job.inputs[which].over_other(&*slices[which]),
        });
        launch(&Job { inputs, inner: self.job.inner }, self.ranges)
    }

    fn on_tensor_cores<F: Multiply<Sum = f32>, U: Number>(&mut self, out: &mut Output<f32, U>) -> Result<()> {
        let plan = self.plan;
        self.packed::<F>(|job, ranges| match plan.path {
            GemmPath::Hopper => hopper::launch(job, plan, ranges, out),
            _ => fragments::launch(job, plan.tile, plan.pieces(), ranges, out),
        })
    }
}

pub struct Integers;
/// Those of up to 32 bits.
pub struct Floats;
pub struct Doubles;

impl<T: Number, S: Number> Family<T, S> for Integers {
    fn multiply<U: Number>(work: Work<T>, out: &mut Output<S, U>) -> Result<()> {
        work.without_tensor_cores(out)
    }
}

impl<T: Number> Family<T, f64> for Doubles {
    fn multiply<U: Number>(mut work: Work<T>, out: &mut Output<f64, U>) -> Result<()> {
        match *work.plan {
            Plan { path: GemmPath::Fragments, tile, .. } => {
                work.packed::<f64>(|job, ranges| fragments::launch(job, tile, 1, ranges, out))
            }
            _ => work.without_tensor_cores(out),
        }
    }
}

impl<T: Number> Family<T, f32> for Floats {
    fn multiply<U: Number>(mut work: Work<T>, out: &mut Output<f32, U>) -> Result<()> {
        if matches!(work.plan.path, GemmPath::Blocked | GemmPath::Vector) {
            work.without_tensor_cores(out)
        } else if const { matches!(T::TYPE, Type::Scalar(Scalar::F16)) } {
            work.on_tensor_cores::<f16, U>(out)
        } else if const { matches!(T::TYPE, Type::Scalar(Scalar::Bf16)) } {
            work.on_tensor_cores::<bf16, U>(out)
        } else if work.plan.factors == Factors::Tf32 {
            work.on_tensor_cores::<f32, U>(out)
        } else {
            // Only the device knows whether the values suit splitting, so just one of these two does anything.
            work.on_tensor_cores::<bf16, U>(out)?;
            blocked::launch(&work.job, work.plan.tile[0], work.ranges, out)
        }
    }
}
