//! Convolutions that span several tiles, against the definition's loops in `f64`.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_nn::{self as nn, Conv, Real};
use kernmill_testkit::{Random, cases, sweep};

use crate::reference::{assert_near, pattern, patterned};

cases![random_shapes_in_f32, random_shapes_in_f16, random_shapes_in_bf16, a_nan_reaches_only_its_own_windows];

#[derive(Clone, Copy, Debug)]
struct Shape {
    batch: usize,
    groups: usize,
    /// These two are of one group.
    channels: usize,
    filters: usize,
    /// These are along the height and the width.
    input: [usize; 2],
    taps: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Shape {
    fn draw(seed: u64) -> Self {
        let mut random = Random(seed);
        let mut below = |end: usize| random.below(end);
        let [groups, channels, filters] =
            [[1, 3, 70], [1, 72, 136], [5, 1, 2], [2, 12, 8], [1, 64, 64], [8, 1, 1], [3, 2, 1], [1, 9, 5]]
                [seed as usize % 8];
        let [taps, stride, dilation] = [4, 3, 2].map(|most| [1 + below(most), 1 + below(most)]);
        let (input, padding) = ([7 + below(9), 7 + below(9)], [below(3), below(4)]);
        Self { batch: 1 + below(3), groups, channels, filters, input, taps, stride, padding, dilation }
    }

    fn output(self) -> [usize; 2] {
        [0, 1].map(|k| {
            (self.input[k] + 2 * self.padding[k] - self.dilation[k] * (self.taps[k] - 1) - 1) / self.stride[k]
                + 1
        })
    }

    /// Those of the input, the weight and the output.
    fn arrays(self) -> [[usize; 4]; 3] {
        let Self { batch, groups, channels, filters, input, taps, .. } = self;
        let [rows, columns] = self.output();
        [
            [batch, groups * channels, input[0], input[1]],
            [groups * filters, channels, taps[0], taps[1]],
            [batch, groups * filters, rows, columns],
        ]
    }

    /// The gradients of the input and the weight, and the output.
    fn expected(self) -> [Vec<f64>; 3] {
        let lens = self.arrays().map(|shape| shape.iter().product::<usize>());
        let [x, weight, seed] = [0, 1, 2].map(|number| pattern(lens[number], number));
        let [mut of_x, mut of_weight, mut y] = lens.map(|len| vec![0.0; len]);
        let ([rows, columns], [height, width]) = (self.output(), self.input);
        let (taps, all_filters) = (self.taps[0] * self.taps[1], self.groups * self.filters);
        for out in 0..lens[2] {
            let (window, filter, image) = (
                [out / columns % rows, out % columns],
                out / (rows * columns) % all_filters,
                out / (rows * columns * all_filters),
            );
            for tap in 0..taps {
                let along = [tap / self.taps[1], tap % self.taps[1]];
                let [row, column] = [0, 1].map(|k| {
                    (window[k] * self.stride[k] + along[k] * self.dilation[k]).wrapping_sub(self.padding[k])
                });
                for channel in 0..if row < height && column < width { self.channels } else { 0 } {
                    let plane = (image * self.groups + filter / self.filters) * self.channels + channel;
                    let (from, by) = (
                        (plane * height + row) * width + column,
                        (filter * self.channels + channel) * taps + tap,
                    );
                    y[out] += x[from] * weight[by];
                    of_x[from] += seed[out] * weight[by];
                    of_weight[by] += seed[out] * x[from];
                }
            }
        }
        [of_x, of_weight, y]
    }
}

fn random_shapes<T: Real>(device: &Device, first_seed: u64) -> Result<()> {
    for shape in sweep(device, (first_seed..first_seed + 16).map(Shape::draw)) {
        let [x, weight, seed] =
            [0, 1, 2].map(|number| patterned::<T>(device, &shape.arrays()[number], number));
        let options = Conv::default()
            .stride(shape.stride)
            .padding(shape.padding)
            .dilation(shape.dilation)
            .groups(shape.groups);
        let (y, [of_x, of_weight]) = vjp(&[x, weight], &seed, |[x, weight]| nn::conv2d(x, weight, options));
        for ((name, actual), expected) in
            [("input", of_x), ("weight", of_weight), ("output", y)].into_iter().zip(shape.expected())
        {
            assert_near(&format!("the {name} of {shape:?}"), &actual, &expected)?;
        }
    }
    Ok(())
}

async fn random_shapes_in_f32(device: Device) -> Result<()> {
    random_shapes::<f32>(&device, 2)
}

async fn random_shapes_in_f16(device: Device) -> Result<()> {
    random_shapes::<f16>(&device, 24)
}

async fn random_shapes_in_bf16(device: Device) -> Result<()> {
    random_shapes::<bf16>(&device, 43)
}

async fn a_nan_reaches_only_its_own_windows(device: Device) -> Result<()> {
    let x = device.array(&[1.0, f32::NAN, 1.0, 1.0], [1, 1, 4]).cast::<bf16>();
    let weight = Array::ones(&device, [1, 1, 3]);
    let nans = |y: Array<bf16>| y.is_nan().cast::<u32>().to_vec();
    assert_eq!(nans(nn::conv1d(&x, &weight, Conv::default().padding(2)))?, [0, 1, 1, 1, 0, 0]);
    assert_eq!(
        nans(nn::conv_transpose1d(&x, &weight, Conv::default().stride(2)))?,
        [0, 0, 1, 1, 1, 0, 0, 0, 0]
    );
    Ok(())
}
