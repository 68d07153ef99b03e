//! Linear maps of images that act on the rows and the columns apart, as average pooling and resizing do.
//!
//! Each is a sparse matrix along each axis, which the host works out. The gradient is the same kernel with the transposed matrix.

use kernmill::array::{Custom, Output, with_backward};
use kernmill::prelude::*;

use crate::images::dims;
use crate::real::{Real, Wide};

/// For each place of the output, the places of the input that it is made of, with their weights.
pub struct Stencils {
    input: usize,
    rows: Vec<Vec<(usize, f64)>>,
}

impl Stencils {
    /// A weight of zero is left out, so that it cannot make a NaN of an infinity.
    pub fn new<I: IntoIterator<Item = (usize, f64)>>(
        input: usize,
        output: usize,
        stencil: impl Fn(usize) -> I,
    ) -> Self {
        let row = |place| stencil(place).into_iter().filter(|&(_, weight)| weight != 0.0).collect();
        Self { input, rows: (0..output).map(row).collect() }
    }

    fn transposed(&self) -> Self {
        let mut rows = vec![vec![]; self.input];
        for (place, row) in self.rows.iter().enumerate() {
            row.iter().for_each(|&(source, weight)| rows[source].push((place, weight)));
        }
        Self { input: self.rows.len(), rows }
    }
}

/// The matrix is in compressed rows, and acts on the middle axis.
#[kernel]
fn resample<A: Float, B: Float, W: Float>(
    x: View<A, 3>,
    starts: &[u32],
    sources: &[u32],
    weights: &[W],
    mut y: ViewMut<B, 3>,
) {
    let [inner, place, outer] = thread::position();
    let mut sum = W::ZERO;
    for k in starts[place] as usize..starts[place + 1] as usize {
        sum = x[[outer, sources[k] as usize, inner]].cast::<W>().mul_add(weights[k], sum);
    }
    y[[outer, place, inner]] = sum.cast::<B>();
}

/// For `[batch, height, width, channels]`, with the stencils along the height and the width.
pub fn resampled<T: Real>(images: &Array<T>, [down, across]: [Stencils; 2]) -> Array<T> {
    let [batch, height, _, channels] = dims(images);
    let [rows, columns] = [&down, &across].map(|stencils| stencils.rows.len());
    let narrowed = along::<T, Wide<T>, Wide<T>>(images, [batch * height, channels], across);
    along::<Wide<T>, T, Wide<T>>(&narrowed, [batch, columns * channels], down)
        .reshape([batch, rows, columns, channels])
}

/// Takes `x` as so many elements before and after the axis of the `stencils`, and adds in `W`.
fn along<A: Float, B: Float, W: Float>(
    x: &Array<A>,
    [outer, inner]: [usize; 2],
    stencils: Stencils,
) -> Array<B> {
    let device = x.device();
    let (from, to) = ([outer, stencils.input, inner], [outer, stencils.rows.len(), inner]);
    let ends = stencils.rows.iter().scan(0, |end, row| {
        *end += row.len() as u32;
        Some(*end)
    });
    let starts = Vec::from_iter([0].into_iter().chain(ends));
    let (sources, weights): (Vec<u32>, Vec<W>) =
        stencils.rows.iter().flatten().map(|&(source, weight)| (source as u32, weight.cast::<W>())).unzip();
    let x = x.reshape(from);
    let matrix = (
        &device.array(&starts, [starts.len()]),
        &device.array(&sources, [sources.len()]),
        &device.array(&weights, [weights.len()]),
    );
    let y = Custom::new("resample", (&x, matrix), Output::new(to)).pure().compute(
        move |(x, (starts, sources, weights)), y| {
            resample::<A, B, W>(x.view(from), starts, sources, weights, y.view_mut(to)).launch_each()
        },
    );
    with_backward("resample", &x, y, move |_, _, seed| {
        along::<B, A, W>(seed, [outer, inner], stencils.transposed())
    })
}
