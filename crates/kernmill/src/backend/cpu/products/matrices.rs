//! The matrices of a product, read and written as the type that it accumulates in.

use std::marker::PhantomData;
use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use kernmill_lang::abi::types::Scalar;

use crate::Number;
use crate::backend::Product;
use crate::backend::cpu::kernels::LaunchInParts;

/// The signature of `matrixmultiply`'s routines: M, K and N, alpha, A and B with their strides, beta, and C with its strides.
type Gemm<S> = unsafe fn(
    usize,
    usize,
    usize,
    S,
    *const S,
    isize,
    isize,
    *const S,
    isize,
    isize,
    S,
    *mut S,
    isize,
    isize,
);

pub trait Accumulator: Number + Send + Sync {
    const GEMM: Gemm<Self>;

    fn widen_f16(halves: &[f16], wide: &mut [Self]);
}

impl Accumulator for f32 {
    const GEMM: Gemm<Self> = matrixmultiply::sgemm;

    fn widen_f16(halves: &[f16], wide: &mut [Self]) {
        halves.convert_to_f32_slice(wide);
    }
}

impl Accumulator for f64 {
    const GEMM: Gemm<Self> = matrixmultiply::dgemm;

    fn widen_f16(halves: &[f16], wide: &mut [Self]) {
        halves.convert_to_f64_slice(wide);
    }
}

/// A [`Product`] whose matrices are known to lie in live memory.
pub struct HostProduct<'a, S> {
    pub batches: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: HostMatrix<S>,
    pub b: HostMatrix<S>,
    pub c: HostMatrix<S>,
    pub alpha: S,
    pub beta: S,
    pub epilogue: Option<&'a LaunchInParts<'a>>,
}

impl<'a, S: Accumulator> HostProduct<'a, S> {
    /// # Safety
    /// As for [`multiply`](super::multiply).
    pub unsafe fn new(
        starts: [usize; 3],
        product: &Product,
        epilogue: Option<&'a LaunchInParts<'a>>,
    ) -> Self {
        let &Product { scalar, output_scalar, batches, m, n, k, strides, alpha, beta, .. } = product;
        let [a, b, c] = [0, 1, 2].map(|side| HostMatrix {
            address: starts[side],
            scalar: [scalar, scalar, output_scalar][side],
            strides: strides[side],
            accumulator: PhantomData,
        });
        Self { batches, m, n, k, a, b, c, alpha: alpha.cast(), beta: beta.cast(), epilogue }
    }

    /// Runs the epilogue on a part of C that is written. Its first column is a multiple of
    /// [`BATCH_ALIGNMENT`](kernmill_compiler::target::batches::BATCH_ALIGNMENT).
    pub fn finish(&self, batch: usize, rows: Range<usize>, columns: Range<usize>) {
        if let Some(epilogue) = self.epilogue {
            epilogue.run([columns, rows, batch..batch + 1]);
        }
    }

    /// Writes the part of a row of C that starts at `corner`, from the accumulators of its products.
    ///
    /// # Safety
    /// That part is within C, and no other thread touches it.
    pub unsafe fn write_row(&self, corner: HostMatrix<S>, accumulators: &[S]) {
        // SAFETY: by the caller.
        unsafe {
            match corner.scalar {
                Scalar::F16 => self.write_as::<f16>(corner, accumulators),
                Scalar::Bf16 => self.write_as::<bf16>(corner, accumulators),
                _ => self.write_as::<S>(corner, accumulators),
            }
        }
    }

    unsafe fn write_as<T: Number>(&self, corner: HostMatrix<S>, accumulators: &[S]) {
        for (column, &accumulator) in accumulators.iter().enumerate() {
            let element = corner.start::<T>().wrapping_add(column * corner.strides[2]);
            let scaled = self.alpha * accumulator;
            // SAFETY: by the caller of `write_row`. With a `beta` of zero, C may never have been written.
            unsafe {
                element.write(
                    if self.beta == S::ZERO { scaled } else { scaled + self.beta * element.read().cast() }
                        .cast(),
                )
            };
        }
    }
}

/// A batch of matrices, from some element on.
#[derive(Clone, Copy)]
pub struct HostMatrix<S> {
    address: usize,
    scalar: Scalar,
    /// Along the batch, the rows and the columns.
    pub strides: [usize; 3],
    accumulator: PhantomData<S>,
}

impl<S: Accumulator> HostMatrix<S> {
    /// The same from the element at these coordinates on.
    pub fn skip(self, coordinates: [usize; 3]) -> Self {
        let offset: usize =
            coordinates.into_iter().zip(self.strides).map(|(steps, stride)| steps * stride).sum();
        Self { address: self.address + offset * self.scalar.size(), ..self }
    }

    pub fn transposed(self) -> Self {
        let [batch, row, column] = self.strides;
        Self { strides: [batch, column, row], ..self }
    }

    /// Whether its rows lie closer together in memory than its columns do.
    pub fn is_row_major(self) -> bool {
        self.strides[2] <= self.strides[1]
    }

    pub fn is_narrow(self) -> bool {
        self.scalar.size() < size_of::<S>()
    }

    pub fn start<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// As many elements of the first row as `buffer` has room for. They are copied there only if need be.
    ///
    /// # Safety
    /// They are within the matrix, which is an input.
    pub unsafe fn row(self, buffer: &mut [S]) -> &[S] {
        // SAFETY: by the caller.
        unsafe {
            if self.strides[2] == 1 && !self.is_narrow() {
                return std::slice::from_raw_parts(self.start(), buffer.len());
            }
            self.copy_row(buffer);
        }
        buffer
    }

    /// As [`Self::row`], but they stay the `T`s that they are.
    ///
    /// # Safety
    /// The same, and the matrix has `T`s.
    pub unsafe fn stored_row<T>(self, buffer: &mut [T]) -> &[T] {
        // SAFETY: by the caller.
        unsafe {
            if self.strides[2] == 1 {
                return std::slice::from_raw_parts(self.start(), buffer.len());
            }
            self.copy_with(self.strides[2], buffer, |same| same);
        }
        buffer
    }

    /// # Safety
    /// As for [`Self::row`].
    pub unsafe fn copy_row(self, buffer: &mut [S]) {
        // A `bf16` is the first half of an `f32`.
        let widen_bf16 = |bits: u16| f32::from_bits(u32::from(bits) << 16).cast();
        // SAFETY: by the caller.
        unsafe {
            match (self.scalar, self.strides[2]) {
                (Scalar::F16, 1) => {
                    S::widen_f16(std::slice::from_raw_parts(self.start(), buffer.len()), buffer)
                }
                (Scalar::F16, stride) => self.copy_with(stride, buffer, f16::cast),
                (Scalar::Bf16, 1) => self.copy_with(1, buffer, widen_bf16),
                (Scalar::Bf16, stride) => self.copy_with(stride, buffer, widen_bf16),
                (_, stride) => self.copy_with(stride, buffer, |same| same),
            }
        }
    }

    #[inline(always)]
    unsafe fn copy_with<T, U>(self, stride: usize, buffer: &mut [U], widen: impl Fn(T) -> U) {
        for (column, slot) in buffer.iter_mut().enumerate() {
            // SAFETY: by the caller.
            *slot = widen(unsafe { self.start::<T>().add(column * stride).read() });
        }
    }
}
