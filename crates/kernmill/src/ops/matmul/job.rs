//! Carries out a configuration: allocates its scratch memory, packs its operands, launches its kernel, and
//! reduces its split-K partial products.

use kernmill_lang::abi::types::{Scalar, Type};

use super::configuration::{Configuration, GemmProblem, GemmShape, OperandFormat};
use super::epilogue::{self, GemmOutput};
use super::operand::{GemmOperand, LoadMode, LoaderArgument};
use super::pack::Packing;
use super::split_k::{self, SplitK};
use super::tiles::{self, Factor};
use super::{GemmPath, Matrix, blocked, vector};
use crate::{Buffer, Device, Element, Error, ErrorKind, Number, Result, Slice, bf16, f16};

/// What one kernel multiplies.
pub struct Job<'a, T> {
    /// A, and the transpose of B.
    pub operands: [GemmOperand<'a, T>; 2],
    pub split_k: SplitK,
}

impl<T: Number> Job<'_, T> {
    pub fn m(&self) -> usize {
        self.operands[0].shape[1]
    }

    pub fn n(&self) -> usize {
        self.operands[1].shape[1]
    }

    pub fn load_modes(&self) -> [LoadMode; 2] {
        self.operands.map(|operand| operand.load_mode())
    }

    pub fn loader_arguments(&self, modes: [LoadMode; 2]) -> [LoaderArgument; 2] {
        [0, 1].map(|which| self.operands[which].loader_argument(modes[which]))
    }

    /// How many matrices each operand has in one of its pieces: the batch, or 1 if it is broadcast.
    pub fn matrices_in_piece(&self, pieces: usize) -> [usize; 2] {
        self.operands.map(|operand| operand.shape[0] / pieces)
    }
}

struct PackedCopy {
    packing: Packing,
    bytes: Buffer<u8>,
}

/// All the memory that a configuration needs beside its arguments. What it does not need is empty.
pub struct Scratch<S> {
    copies: [Option<PackedCopy>; 2],
    /// The partial products of split-K.
    partials: Buffer<S>,
    /// What [`suits_splitting`](super::pack::suits_splitting) reads.
    magnitudes: Buffer<u32>,
}

impl<S: Element> Scratch<S> {
    pub fn new<T: Number>(
        device: &Device,
        operands: [GemmOperand<T>; 2],
        problem: &GemmProblem,
        configuration: &Configuration,
        limit: usize,
    ) -> Result<Self> {
        let GemmShape { batches, m, n, k } = problem.shape;
        let packings = [0, 1].map(|which| {
            let layout = problem.layouts[which];
            let k_major = layout.k_major || configuration.needs_k_major(problem.scalar);
            configuration
                .packs(layout, problem.scalar)
                .then(|| Packing::new(operands[which], k_major, configuration.pieces()))
        });
        let is_split = configuration.format == OperandFormat::Split;
        let element_bytes = if is_split { size_of::<bf16>() } else { size_of::<T>() };
        let bytes = |packing: &Packing| packing.len().saturating_mul(element_bytes);
        let partitions = k.div_ceil(configuration.partition_len);
        let partials_len = if partitions > 1 { partitions * batches * m * n.next_multiple_of(4) } else { 0 };
        let total =
            packings.iter().flatten().map(bytes).fold(partials_len * size_of::<S>(), usize::saturating_add);
        if total > limit {
            let message = format!("it needs {total} bytes of scratch memory, beyond its limit of {limit}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let allocate = |packing| device.allocate(bytes(&packing)).map(|bytes| PackedCopy { packing, bytes });
        let [a, b] = packings.map(|packing| packing.map(allocate).transpose());
        let magnitudes = if is_split { device.zeros(4) } else { device.allocate(0) };
        Ok(Self { copies: [a?, b?], partials: device.allocate(partials_len)?, magnitudes: magnitudes? })
    }
}

/// The kernels for operands of `T` with accumulators of `S`. Choosing them by a trait means that rustc
/// instantiates only those that a type can use.
pub trait KernelFamily<T: Number, S: Number> {
    fn multiply<U: Number>(dispatch: GemmDispatch<T>, out: &mut GemmOutput<S, U>) -> Result<()>;
}

/// A job whose operands are not yet packed, with the means to pack them.
pub struct GemmDispatch<'a, T> {
    job: Job<'a, T>,
    configuration: &'a Configuration,
    copies: &'a mut [Option<PackedCopy>; 2],
    magnitudes: &'a mut Slice<u32>,
}

pub fn run<T: Number, S: Number, U: Number, K: KernelFamily<T, S>>(
    operands: [GemmOperand<T>; 2],
    configuration: &Configuration,
    Scratch { mut copies, mut partials, mut magnitudes }: Scratch<S>,
    out: &mut GemmOutput<S, U>,
) -> Result<()> {
    let [batches, m, n] = out.c.shape;
    let k = operands[0].shape[2];
    let split_k = SplitK { k, partition_len: configuration.partition_len.min(k), batches };
    let job = Job { operands, split_k };
    let dispatch = GemmDispatch { job, configuration, copies: &mut copies, magnitudes: &mut magnitudes };
    if split_k.partitions() == 1 {
        return K::multiply(dispatch, out);
    }
    let padded_n = n.next_multiple_of(4);
    let nothing = partials.device().allocate(0)?;
    let mut to_partials = GemmOutput {
        c: Matrix::new_mut(&mut partials, [m, padded_n]).batch(split_k.layers(), m * padded_n),
        addends: [Matrix::new(&nothing, [1, 1]); epilogue::MOST_ADDENDS],
        function: epilogue::identity(),
        alpha: S::ONE,
        beta: S::ZERO,
    };
    K::multiply(dispatch, &mut to_partials)?;
    split_k::reduce(&partials, split_k.partitions(), out)
}

impl<T: Number> GemmDispatch<'_, T> {
    fn without_tensor_cores<S: Number, U: Number>(&self, out: &mut GemmOutput<S, U>) -> Result<()> {
        match self.configuration.path {
            GemmPath::Vector => vector::launch(&self.job, out),
            _ => blocked::launch(&self.job, self.configuration.tile.height, self.magnitudes, out),
        }
    }

    /// Packs the operands that need it, and multiplies them as `F`s, of which `K` are 128 bytes.
    fn on_tiles<F: Factor, U: Number, const K: usize>(
        &mut self,
        out: &mut GemmOutput<F::Accumulator, U>,
    ) -> Result<()> {
        for (which, copy) in self.copies.iter_mut().enumerate() {
            let Some(PackedCopy { packing, bytes }) = copy else { continue };
            let own_words = if self.magnitudes.is_empty() { 0..0 } else { 2 * which..2 * which + 2 };
            packing.launch::<T, F>(
                self.job.operands[which],
                &mut bytes.reinterpret_mut(),
                &mut self.magnitudes.slice_mut(own_words),
            )?;
        }
        let slices = [0, 1].map(|which| match &self.copies[which] {
            Some(copy) => copy.bytes.reinterpret(),
            None => self.job.operands[which].slice.reinterpret(),
        });
        let operands = [0, 1].map(|which| match &self.copies[which] {
            Some(copy) => copy.packing.operand(&slices[which]),
            None => self.job.operands[which].with_slice(&*slices[which]),
        });
        let job = Job { operands, split_k: self.job.split_k };
        tiles::launch::<F, U, K>(&job, self.configuration, self.magnitudes, out)
    }
}

pub struct IntegerKernels;
/// For `i8`.
pub struct ByteKernels;
/// For floats of up to 32 bits.
pub struct FloatKernels;
pub struct DoubleKernels;

impl<T: Number, S: Number> KernelFamily<T, S> for IntegerKernels {
    fn multiply<U: Number>(dispatch: GemmDispatch<T>, out: &mut GemmOutput<S, U>) -> Result<()> {
        dispatch.without_tensor_cores(out)
    }
}

impl<T: Number> KernelFamily<T, i32> for ByteKernels {
    fn multiply<U: Number>(mut dispatch: GemmDispatch<T>, out: &mut GemmOutput<i32, U>) -> Result<()> {
        match dispatch.configuration.is_tiled() {
            true => dispatch.on_tiles::<i8, U, 128>(out),
            false => dispatch.without_tensor_cores(out),
        }
    }
}

impl<T: Number> KernelFamily<T, f64> for DoubleKernels {
    fn multiply<U: Number>(mut dispatch: GemmDispatch<T>, out: &mut GemmOutput<f64, U>) -> Result<()> {
        match dispatch.configuration.is_tiled() {
            true => dispatch.on_tiles::<f64, U, 16>(out),
            false => dispatch.without_tensor_cores(out),
        }
    }
}

impl<T: Number> KernelFamily<T, f32> for FloatKernels {
    fn multiply<U: Number>(mut dispatch: GemmDispatch<T>, out: &mut GemmOutput<f32, U>) -> Result<()> {
        let Configuration { format, tile, .. } = *dispatch.configuration;
        if !dispatch.configuration.is_tiled() {
            dispatch.without_tensor_cores(out)
        } else if const { matches!(T::TYPE, Type::Scalar(Scalar::F16)) } {
            dispatch.on_tiles::<f16, U, 64>(out)
        } else if const { matches!(T::TYPE, Type::Scalar(Scalar::Bf16)) } {
            dispatch.on_tiles::<bf16, U, 64>(out)
        } else if format == OperandFormat::Tf32 {
            dispatch.on_tiles::<f32, U, 32>(out)
        } else {
            // Only the device knows whether the values suit splitting. So both kernels are launched, and one
            // of them returns at once.
            dispatch.on_tiles::<bf16, U, 64>(out)?;
            blocked::launch(&dispatch.job, tile.height.max(64), dispatch.magnitudes, out)
        }
    }
}
