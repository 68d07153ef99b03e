//! Normalisation. Layer, RMS, group and batch norm differ only in their axes, and share one forward and one backward pass.

use kernmill::array::{map, with_backward};
use kernmill::prelude::*;

use crate::images::{channels_first, channels_last};
use crate::real::{Real, Wide};

/// Gives the last axes of `x` a mean of 0 and a variance of 1, and then multiplies by `weight` and adds `bias`.
///
/// Those have the shape of the axes to normalise. Without either it is the last axis alone.
#[track_caller]
pub fn layer_norm<T: Real>(
    x: &Array<T>,
    weight: Option<&Array<T>>,
    bias: Option<&Array<T>>,
    epsilon: f64,
) -> Array<T> {
    Array::operation("layer_norm", (x, &[weight.cloned(), bias.cloned()]), || {
        of_last_axes(x, [weight, bias], epsilon, true)
    })
}

/// Divides the last axes of `x` by the root of their mean square, and multiplies by `weight`, which has their shape.
#[track_caller]
pub fn rms_norm<T: Real>(x: &Array<T>, weight: Option<&Array<T>>, epsilon: f64) -> Array<T> {
    Array::operation("rms_norm", (x, &weight.cloned()), || of_last_axes(x, [weight, None], epsilon, false))
}

fn of_last_axes<T: Real>(
    x: &Array<T>,
    affine: [Option<&Array<T>>; 2],
    epsilon: f64,
    centres: bool,
) -> Result<Array<T>, String> {
    let count = affine.iter().flatten().next().map_or(1, |first| first.rank());
    let first = x.rank().checked_sub(count).filter(|_| count > 0);
    let first = first.filter(|&first| affine.iter().flatten().all(|own| own.shape() == &x.shape()[first..]));
    let first = first.ok_or("the weight and the bias must have the shape of the input's last axes")? as isize;
    let norm = Norm {
        axes: (first..x.rank() as isize).collect(),
        shared_axes: (0..first).collect(),
        epsilon,
        centres,
    };
    Ok(norm.apply(x, affine.map(Option::<&_>::cloned))?.output)
}

/// Normalises each of so many `groups` of channels in each item of `x`, which is `[batch, channels, ..]`. The weight and
/// the bias have an element for each channel.
#[track_caller]
pub fn group_norm<T: Real>(
    x: &Array<T>,
    groups: usize,
    weight: Option<&Array<T>>,
    bias: Option<&Array<T>>,
    epsilon: f64,
) -> Array<T> {
    Array::operation("group_norm", (x, &[weight.cloned(), bias.cloned()]), || {
        let channels = validate_channels(x, [weight, bias].into_iter().flatten().map(Array::shape))?;
        if groups == 0 || !channels.is_multiple_of(groups) {
            return Err(format!("the {channels} channels must make {groups} whole groups"));
        }
        let last = channels_last(x);
        let grouped =
            last.reshape([x.shape()[0], x.shape()[2..].iter().product(), groups, channels / groups]);
        let affine = [weight, bias].map(|own| own.map(|own| own.reshape([groups, channels / groups])));
        let norm = Norm { axes: vec![1, 3], shared_axes: vec![0, 1], epsilon, centres: true };
        Ok(channels_first(&norm.apply(&grouped, affine)?.output.reshape(last.shape())))
    })
}

/// Gives the number of channels, which must be the one length in each of the `others`.
pub fn validate_channels<'a, T>(
    x: &Array<T>,
    mut others: impl Iterator<Item = &'a [usize]>,
) -> Result<usize, String> {
    match *x.shape() {
        [_, channels, ..] if others.all(|shape| shape == [channels]) => Ok(channels),
        _ => Err(
            "the input must be `[batch, channels, ..]`, and the others must have an element for each channel"
                .into(),
        ),
    }
}

#[derive(Clone)]
pub struct Norm {
    /// Those that each mean and variance is taken along.
    pub axes: Vec<isize>,
    /// The leading ones, along which the weight and the bias are broadcast.
    pub shared_axes: Vec<isize>,
    pub epsilon: f64,
    /// It takes the mean away first.
    pub centres: bool,
}

pub struct Normalised<T: Real> {
    pub output: Array<T>,
    /// These two keep the axes, with length 1.
    pub mean: Array<Wide<T>>,
    pub variance: Array<Wide<T>>,
}

/// `moments` are the mean, and the reciprocal of the standard deviation.
#[device]
fn standard<T: Real>(x: T, [mean, scale]: [Wide<T>; 2]) -> Wide<T> {
    (x.cast::<Wide<T>>() - mean) * scale
}

impl Norm {
    pub fn apply<T: Real>(
        self,
        x: &Array<T>,
        [weight, bias]: [Option<Array<T>>; 2],
    ) -> Result<Normalised<T>, String> {
        let epsilon: Wide<T> = validate_epsilon(self.epsilon)?.cast();
        let device = x.device();
        let wide = x.cast::<Wide<T>>();
        let mean = if self.centres { wide.mean_axis(Keep(&self.axes[..])) } else { device.scalar(0.cast()) };
        let variance = (&wide - &mean).square().mean_axis(Keep(&self.axes[..]));
        let moments =
            device_fn!(|mean: Wide<T>, variance: Wide<T>| [mean, (variance + epsilon).sqrt().recip()]);
        let moments = map((&mean, &variance), moments);

        let inputs =
            [x.clone(), weight.unwrap_or(device.scalar(T::ONE)), bias.unwrap_or(device.scalar(T::ZERO))];
        let affine = device_fn!(|x: T, moments: [Wide<T>; 2], weight: T, bias: T| {
            standard(x, moments).mul_add(weight.cast::<Wide<T>>(), bias.cast::<Wide<T>>()).cast::<T>()
        });
        let output = map((x, &moments, &inputs[1], &inputs[2]), affine);
        let output = with_backward("norm", &inputs, output, move |inputs, _, seed| {
            self.gradients(inputs, &moments, seed)
        });
        Ok(Normalised { output, mean, variance })
    }

    /// With `z` for the standardised input and `g` for the seed times the weight, the input's gradient is
    /// `(g - mean(g) - z * mean(g * z)) / deviation`. Nothing of the input's size is stored but that.
    fn gradients<T: Real>(
        &self,
        [x, weight, bias]: &[Array<T>; 3],
        moments: &Array<[Wide<T>; 2]>,
        seed: &Array<T>,
    ) -> [Array<T>; 3] {
        let terms = device_fn!(|x: T, moments: [Wide<T>; 2], seed: T, weight: T| {
            let weighted = seed.cast::<Wide<T>>() * weight.cast::<Wide<T>>();
            [weighted, weighted * standard(x, moments)]
        });
        let terms = |weight: &Array<T>| map((x, moments, seed, weight), terms.clone());
        let one = x.device().scalar(T::ONE);
        let of_affine = terms(&one).sum_axis(Keep(&self.shared_axes[..]));
        // A batch norm's weight is the same along its axes, so those sums serve twice.
        let (sums, factor) = if self.axes == self.shared_axes {
            (of_affine.clone(), weight)
        } else {
            (terms(weight).sum_axis(Keep(&self.axes[..])), &one)
        };

        let count: usize = self.axes.iter().map(|&axis| x.shape()[axis as usize]).product();
        let shares: [Wide<T>; 2] =
            [u8::from(self.centres), 1].map(|share| (f64::from(share) / count as f64).cast());
        let means = device_fn!(|sums: [Wide<T>; 2], factor: T| {
            [sums[0] * shares[0] * factor.cast::<Wide<T>>(), sums[1] * shares[1] * factor.cast::<Wide<T>>()]
        });
        let of_input = device_fn!(|x: T, moments: [Wide<T>; 2], seed: T, weight: T, means: [Wide<T>; 2]| {
            let centred = seed.cast::<Wide<T>>().mul_add(weight.cast::<Wide<T>>(), -means[0]);
            (standard(x, moments).mul_add(-means[1], centred) * moments[1]).cast::<T>()
        });
        // An absent weight or bias stands here as a scalar, whose gradient is never asked for.
        let like = |own: &Array<T>, gradient: Array<T>| {
            if own.rank() == 0 { own.clone() } else { gradient.reshape(own.shape()) }
        };
        [
            map((x, moments, seed, weight, &map((&sums, factor), means)), of_input),
            like(weight, of_affine.map(device_fn!(|sums: [Wide<T>; 2]| sums[1].cast::<T>()))),
            like(bias, of_affine.map(device_fn!(|sums: [Wide<T>; 2]| sums[0].cast::<T>()))),
        ]
    }
}

pub fn validate_epsilon(epsilon: f64) -> Result<f64, String> {
    if epsilon >= 0.0 { Ok(epsilon) } else { Err(format!("epsilon is {epsilon}, and must be 0 or more")) }
}
