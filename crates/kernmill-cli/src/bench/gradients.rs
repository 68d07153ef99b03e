//! A kernel's value and gradient together, beside the kernel alone.

use kernmill::prelude::*;
use kernmill::{jvp, vjp};

use super::measure::{Row, on_device};
use super::{Bench, kernels, nbody, random, tiled};
use crate::Result;

/// How far the two modes may differ, as a share of the sum of their terms' magnitudes.
const TOLERANCE: f64 = 1e-4;

/// A kernel's name, and what measures its gradient.
pub type Named = (&'static str, fn(&Bench) -> Result<Row>);

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let own: [Named; 2] = [("nbody", nbody::gradient), ("matmul", tiled::gradient)];
    let chosen = own.iter().chain(&kernels::GRADIENTS).filter(|(name, _)| bench.wants(name));
    let mut rows: Vec<_> =
        chosen.map(|&(name, row)| Ok(Row { name, ..row(bench)? })).collect::<Result<_>>()?;
    if rows.is_empty() {
        return Err("--only matches none of the kernels".into());
    }
    let mut costs = Vec::from_iter(rows.iter().map(|row| row.speed_up().recip()));
    for (row, cost) in rows.iter_mut().zip(&costs) {
        row.note = Some(format!("{cost:.1} times as long"));
    }
    costs.sort_by(f64::total_cmp);
    let median = (costs[(costs.len() - 1) / 2] + costs[costs.len() / 2]) / 2.0;
    let note = Some(format!("median: {median:.1} times as long"));
    rows.push(Row { note, ..Row::geometric_mean("geometric mean", &rows) });
    Ok(rows)
}

/// An array with these elements.
pub fn array<T: Element>(bench: &Bench, elements: &[T]) -> Array<T> {
    bench.device.array(elements, [elements.len()])
}

/// Times `operation` with and without its gradient along all of `inputs`. Every element is made of `f32`s.
pub fn measure<A: Element, T: Element, const N: usize>(
    inputs: [Array<A>; N],
    operation: impl Fn(&[Array<A>; N]) -> Array<T>,
) -> Result<Row> {
    let device = inputs[0].device();
    let len = operation(&inputs).len();
    let seed = device
        .upload(&random(9, len * size_of::<T>() / 4)?)?
        .reinterpret::<T>()
        .to_buffer(device)?
        .into_array([len]);

    // The inputs serve as the tangent of the dot-product identity.
    let (_, gradients) = vjp(&inputs, &seed, &operation);
    let [forward, size] = dot(&jvp(&inputs, &inputs, &operation).1, &seed)?;
    let reverse = gradients.iter().zip(&inputs).map(|(gradient, input)| dot(gradient, input));
    let [reverse, other_size] =
        reverse.collect::<Result<Vec<_>>>()?.into_iter().fold([0.0; 2], |[a, b], [c, d]| [a + c, b + d]);
    if !(forward - reverse).abs().le(&(TOLERANCE * size.max(other_size))) {
        return Err(
            format!("a gradient is wrong: reverse mode gives {reverse}, and forward mode {forward}").into()
        );
    }
    let mut both = || on_device(device, || eval(&vjp(&inputs, &seed, &operation)));
    let mut alone = || on_device(device, || eval(&operation(&inputs)));
    Row::measure("", len, &mut both, Some(("the kernel alone", &mut alone)))
}

/// The sum of the floats' products, and that of their magnitudes.
fn dot<T: Element>(first: &Array<T>, second: &Array<T>) -> Result<[f64; 2]> {
    let [first, second] = [first, second].map(|array| array.buffer()?.reinterpret::<f32>().read());
    let products = first?.into_iter().zip(second?).map(|(a, b)| f64::from(a) * f64::from(b));
    Ok(products.fold([0.0; 2], |[sum, size], product| [sum + product, size + product.abs()]))
}
