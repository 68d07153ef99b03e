//! Random sides for a matrix product, and the error of its result.

use kernmill::ops::{Gemm, Matrix};
use kernmill::prelude::*;
use rayon::prelude::*;

use crate::Result;

/// About so many rows of the result, at as many columns, are compared with the host's.
const CHECKED: usize = 256;

#[derive(Clone, Copy)]
pub enum Draw {
    Normal,
    /// Uniform from 0 to 1.
    Positive,
    /// Normal, times a power of two from -30 to 30.
    Scaled,
}

pub struct Operands<T> {
    /// The batch, the output's rows and columns, and the inner size.
    pub sizes: [usize; 4],
    pub a: Buffer<T>,
    pub b: Buffer<T>,
    pub c: Buffer<T>,
}

impl<T: Float> Operands<T> {
    pub fn new(device: &Device, sizes: [usize; 4], draw: Draw, seed: u64) -> Result<Self> {
        let [batches, m, n, k] = sizes;
        let c = device.zeros(batches.saturating_mul(m).saturating_mul(n))?;
        let side = |shape: [usize; 3], which: u64| {
            let [first, second] = RandomKey::new(seed).fold(which).split();
            let normal = Array::<f32>::normal(device, shape, first);
            let uniform = Array::uniform(device, shape, second);
            let values = match draw {
                Draw::Normal => normal,
                Draw::Positive => uniform,
                Draw::Scaled => normal * uniform.map(device_fn!(|x: f32| (60.0 * x - 30.0).exp2())),
            };
            values.map(device_fn!(|x: f32| x.cast::<T>())).into_buffer()
        };
        Ok(Self { sizes, a: side([batches, m, k], 1)?, b: side([batches, k, n], 2)?, c })
    }

    pub fn product(&mut self) -> (Gemm<'_, T>, Matrix<&mut Slice<T>>) {
        let [batches, m, n, k] = self.sizes;
        let a = Matrix::new(&self.a, [m, k]);
        let b = Matrix::new(&self.b, [k, n]);
        let gemm = Gemm::new(a.batch(batches, m * k), b.batch(batches, k * n));
        (gemm, Matrix::new_mut(&mut self.c, [m, n]).batch(batches, m * n))
    }

    /// The norm of the last matrix's difference from a product in `f64`, over that product's norm. It clears
    /// the result.
    pub fn take_error(&mut self) -> Result<f64> {
        let [batches, m, n, k] = self.sizes;
        // Both lists take in the last row or column.
        let [rows, columns] = [m, n].map(|len| Vec::from_iter((0..len).rev().step_by((len / CHECKED) | 1)));
        let pick = |x: &Slice<T>, places: Vec<usize>| -> Result<Vec<T>> {
            let places = x.device().upload(&Vec::from_iter(places.into_iter().map(|at| at as u32)))?;
            let mut picked = x.device().zeros(places.len())?;
            gather(&x.slice(x.len() / batches * (batches - 1)..), &places, &mut picked).launch_each()?;
            Ok(picked.read()?)
        };
        let a = pick(&self.a, rows.iter().flat_map(|i| i * k..(i + 1) * k).collect())?;
        let b = pick(&self.b, columns.iter().flat_map(|&j| (j..k * n).step_by(n)).collect())?;
        let c = pick(&self.c, rows.iter().flat_map(|i| columns.iter().map(move |j| i * n + j)).collect())?;
        self.c.fill(T::ZERO)?;
        let squares = c.par_iter().enumerate().map(|(at, actual)| {
            let row = &a[at / columns.len() * k..][..k];
            let column = &b[at % columns.len() * k..][..k];
            let exact: f64 = row.iter().zip(column).map(|(x, y)| x.cast::<f64>() * y.cast::<f64>()).sum();
            [(actual.cast::<f64>() - exact).powi(2), exact * exact]
        });
        let [error, norm] = squares.reduce(|| [0.0; 2], |x, y| [x[0] + y[0], x[1] + y[1]]);
        Ok((error / norm).sqrt())
    }
}

#[kernel]
fn gather<T: Float>(x: &[T], places: &[u32], picked: &mut [T]) {
    picked[thread::index()] = x[places[thread::index()] as usize];
}
