//! A tensor on a device, in one of several layouts, beside its values on the host.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill::tile::{SliceTensor, SliceTensorMut};

/// How a tensor lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Contiguous,
    /// Each row starts on a multiple of 16 bytes, so TMA can read it.
    Aligned,
    /// The same for each column.
    ColumnMajor,
    /// Aligned, with the two axes before the last swapped, as heads are within a token.
    Interleaved,
    /// No two elements are neighbours.
    Scattered,
}

pub struct Stored<T: Number, const N: usize> {
    buffer: Buffer<T>,
    shape: [usize; N],
    strides: [usize; N],
    /// In row-major order, as they were rounded to `T`.
    pub values: Vec<f64>,
}

/// What lies between the elements. It is NaN in a float, so reading one shows.
fn filler<T: Number>() -> T {
    if 0.5.cast::<T>() == T::ZERO { 99.cast() } else { f32::NAN.cast() }
}

/// Every index of a shape, in row-major order.
pub fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..shape.iter().product()).map(move |flat: usize| {
        std::array::from_fn(|axis| flat / shape[axis + 1..].iter().product::<usize>() % shape[axis])
    })
}

impl<T: Number, const N: usize> Stored<T, N> {
    pub fn new(
        device: &Device,
        shape: [usize; N],
        layout: Layout,
        mut value: impl FnMut([usize; N]) -> f64,
    ) -> Result<Self> {
        let mut fastest_first = Vec::from_iter((0..N).rev());
        match layout {
            Layout::ColumnMajor => fastest_first.swap(0, 1),
            Layout::Interleaved if N > 2 => fastest_first.swap(1, 2),
            _ => {}
        }
        let is_padded = !matches!(layout, Layout::Contiguous | Layout::Scattered);
        let mut strides = [0; N];
        let mut len = if layout == Layout::Scattered { 3 } else { 1 };
        for axis in fastest_first {
            strides[axis] = len;
            len = (len * shape[axis]).next_multiple_of(if is_padded { 16 } else { 1 });
        }
        let mut elements = vec![filler::<T>(); len];
        let mut values = vec![];
        for index in indices(shape) {
            let rounded = value(index).cast::<T>();
            elements[offset(index, strides)] = rounded;
            values.push(rounded.cast());
        }
        Ok(Self { buffer: device.upload(&elements)?, shape, strides, values })
    }

    /// One for a kernel to write, in which an element that it leaves out shows.
    pub fn blank(device: &Device, shape: [usize; N], layout: Layout) -> Result<Self> {
        Self::new(device, shape, layout, |_| filler::<T>().cast())
    }

    pub fn tensor(&self) -> SliceTensor<'_, T, N> {
        self.buffer.tensor(self.shape).strides(self.strides)
    }

    pub fn tensor_mut(&mut self) -> SliceTensorMut<'_, T, N> {
        self.buffer.tensor_mut(self.shape).strides(self.strides)
    }

    /// The value that it was made with at `index`.
    pub fn at(&self, index: [usize; N]) -> f64 {
        self.values[index.into_iter().zip(self.shape).fold(0, |flat, (at, len)| flat * len + at)]
    }

    /// What the device has now, in row-major order. Nothing may have been written between the elements.
    pub fn read(&self) -> Result<Vec<f64>> {
        let mut elements = self.buffer.read()?;
        let mut take = |index| std::mem::replace(&mut elements[offset(index, self.strides)], filler()).cast();
        let values = indices(self.shape).map(&mut take).collect();
        let is_filler = |x: &T| *x == filler() || x.cast::<f64>().is_nan();
        assert!(elements.iter().all(is_filler), "something was written outside the tensor");
        Ok(values)
    }
}

fn offset<const N: usize>(index: [usize; N], strides: [usize; N]) -> usize {
    index.into_iter().zip(strides).map(|(at, stride)| at * stride).sum()
}
