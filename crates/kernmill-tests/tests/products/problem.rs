//! A product with any layout, and its check.

use kernmill::Result;
use kernmill::ops::{Gemm, GemmPath, Matrix, Precision};
use kernmill::prelude::*;

/// How a batch of matrices lies in its buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub transposed: bool,
    /// The elements left out before the first, after each line, and between neighbours.
    pub gaps: [usize; 3],
    /// It has one matrix for the whole batch.
    pub shared: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Problem {
    /// The batch, the output's rows and columns, and the inner size.
    pub sizes: [usize; 4],
    /// Of the two sides and the output.
    pub layouts: [Layout; 3],
    /// It has `alpha`, `beta`, a bias and an activation.
    pub finished: bool,
    pub precision: Precision,
}

pub fn has_path(path: GemmPath) -> impl Fn(&Device) -> bool {
    move |device| match path {
        GemmPath::Hopper => device.runs_ptx("sm_90a", "8.0"),
        GemmPath::Cpu => device.name().starts_with("cpu"),
        _ => true,
    }
}

fn is_float<T: Number>() -> bool {
    0.5.cast::<T>() != T::ZERO
}

struct Held<T> {
    elements: Vec<T>,
    start: usize,
    shape: [usize; 3],
    strides: [usize; 3],
}

impl<T: Number> Held<T> {
    /// Its gaps hold NaN, which would spoil any sum that took one in.
    fn new([batches, rows, columns]: [usize; 3], layout: Layout, element: &mut dyn FnMut() -> T) -> Self {
        let (Layout { transposed, gaps: [start, after, between], .. }, batches) =
            (layout, if layout.shared { 1 } else { batches });
        let [lines, len] = if transposed { [columns, rows] } else { [rows, columns] };
        let (line, step) = (len * (between + 1) + after, between + 1);
        let strides = if transposed { [lines * line, step, line] } else { [lines * line, line, step] };
        let gap = if is_float::<T>() { f64::NAN } else { 99.0 }.cast();
        let mut held = Self {
            elements: vec![gap; start + batches * lines * line],
            start,
            shape: [batches, rows, columns],
            strides,
        };
        for place in places(held.shape) {
            let at = held.at(place);
            held.elements[at] = element();
        }
        held
    }

    fn at(&self, place: [usize; 3]) -> usize {
        let step = |axis: usize| if self.shape[axis] == 1 { 0 } else { place[axis] * self.strides[axis] };
        self.start + step(0) + step(1) + step(2)
    }

    fn get(&self, place: [usize; 3]) -> f64 {
        self.elements[self.at(place)].cast()
    }

    fn laid<S>(&self, matrix: impl FnOnce([usize; 2]) -> Matrix<S>) -> Matrix<S> {
        let ([batches, rows, columns], [apart, down, across]) = (self.shape, self.strides);
        matrix([rows, columns]).strides([down, across]).batch(batches, apart)
    }
}

fn places([batches, rows, columns]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..batches * rows * columns).map(move |k| [k / columns / rows, k / columns % rows, k % columns])
}

impl Problem {
    /// Compares every element, and every gap, after each configuration on `path` that `pick` keeps. It gives how
    /// many it ran.
    pub async fn check<T: Number>(
        &self,
        device: &Device,
        path: GemmPath,
        pick: impl Fn(usize, usize) -> bool,
    ) -> Result<usize> {
        let ([batches, m, n, k], mut rng) =
            (self.sizes, Rng::new(self.sizes.iter().sum::<usize>() as u64, 0));
        // Rounding to tf32 changes nothing of 11 bits.
        let scale = if self.precision == Precision::Tf32 {
            1024.0
        } else if is_float::<T>() {
            1e15
        } else {
            9.0
        };
        let element = &mut || {
            let whole = (scale * (2.0 * rng.next_f64() - 1.0)).round();
            if is_float::<T>() { whole / scale } else { whole }.cast::<T>()
        };
        let shared = self.layouts[0].shared && self.layouts[1].shared;
        let (a, b) = (
            Held::new([batches, m, k], self.layouts[0], element),
            Held::new([batches, k, n], self.layouts[1], element),
        );
        let c = Held::new([batches, m, n], Layout { shared, ..self.layouts[2] }, element);
        let bias = Held::new([1, 1, n], Layout::default(), element);
        let rows = Vec::from_iter(places([batches, m, k]).map(|place| a.get(place)));
        let columns = Vec::from_iter(places([batches, n, k]).map(|[z, j, k]| b.get([z, k, j])));
        let expected = Vec::from_iter(places(c.shape).map(|[z, i, j]| {
            let (row, column) = (&rows[(z * m + i) * k..][..k], &columns[(z * n + j) * k..][..k]);
            let terms = row.iter().zip(column).map(|(x, y)| x * y);
            let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            let [summing, storing] = [size_of::<T>().max(4), size_of::<T>()].map(|bytes| match bytes {
                _ if !is_float::<T>() => 0.0,
                2 if T::MAX.cast::<f64>() > 1e5 => 2f64.powi(-8),
                2 => 2f64.powi(-11),
                4 => 2f64.powi(-24),
                _ => 2f64.powi(-53),
            });
            let slack = summing * size * (4.0 + 2.0 * (k as f64).sqrt()) + storing * (sum.abs() + 1e-4);
            // An integer result wraps to its type.
            let stored = |x: f64| if is_float::<T>() { x } else { (x as i64).cast::<T>().cast::<f64>() };
            if self.finished {
                let finished = stored(2.0 * sum - c.get([z, i, j]) + bias.get([0, 0, j]));
                (finished.max(-1.0), 4.0 * (slack + storing))
            } else {
                (stored(sum), slack)
            }
        }));

        let buffers =
            [device.upload(&a.elements)?, device.upload(&b.elements)?, device.upload(&bias.elements)?];
        let (left, right) = (buffers[0].slice(a.start..), buffers[1].slice(b.start..));
        let mut gemm =
            Gemm::new(a.laid(|shape| Matrix::new(&left, shape)), b.laid(|shape| Matrix::new(&right, shape)));
        if self.finished {
            let floor = (-1).cast::<T>();
            gemm = gemm.alpha(2.cast()).beta(floor).bias(Matrix::new(&buffers[2], [1, n]));
            gemm = gemm.activation(device_fn!(|x: T| x.max(floor)));
        }
        let configurations = gemm.precision(self.precision).path(path).in_each_configuration();
        let mut count = 0;
        for (_, configured) in
            configurations.iter().enumerate().filter(|(number, _)| pick(*number, configurations.len()))
        {
            let mut out = device.upload(&c.elements)?;
            let mut range = out.slice_mut(c.start..);
            configured.clone().launch(c.laid(|shape| Matrix::new_mut(&mut range, shape)))?;
            drop(range);
            let (mut actual, name) = (out.read_async().await?, std::any::type_name::<T>());
            for (place, &(expected, slack)) in places(c.shape).zip(&expected) {
                let actual =
                    std::mem::replace(&mut actual[c.at(place)], c.elements[c.at(place)]).cast::<f64>();
                assert!(
                    (actual - expected).abs() <= slack,
                    "{place:?} is {actual} and not {expected}: {name}, {configured:?}, {self:?}"
                );
            }
            let bits = |elements: &[T]| Vec::from_iter(elements.iter().map(|x| x.cast::<f64>().to_bits()));
            assert!(
                bits(&actual) == bits(&c.elements),
                "a gap was written: {name}, {configured:?}, {self:?}"
            );
            count += 1;
        }
        Ok(count)
    }
}
