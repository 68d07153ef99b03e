//! Each layer's values and gradients, against PyTorch's.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_nn::{self as nn, Attention, Conv, Pool, Real, Resize, Rotary, Weights};
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, takes_full_sweeps};

use crate::reference::{PyTorch, patterned};

cases![
    activations_are_pytorchs,
    linear_layers_and_norms_are_pytorchs,
    convolutions_are_pytorchs,
    pooling_and_resizing_are_pytorchs,
    attention_is_pytorchs,
    halves_give_the_same if takes_full_sweeps,
    gradients_have_gradients if can_check,
    dropout_keeps_the_mean_and_its_gradient_has_the_same_mask,
];

async fn activations_are_pytorchs(device: Device) -> Result<()> {
    activations::<f32>(&mut PyTorch::on(&device)?)
}

async fn linear_layers_and_norms_are_pytorchs(device: Device) -> Result<()> {
    linear_layers_and_norms::<f32>(&mut PyTorch::on(&device)?)
}

async fn convolutions_are_pytorchs(device: Device) -> Result<()> {
    convolutions::<f32>(&mut PyTorch::on(&device)?)
}

async fn pooling_and_resizing_are_pytorchs(device: Device) -> Result<()> {
    pooling_and_resizing::<f32>(&mut PyTorch::on(&device)?)
}

async fn attention_is_pytorchs(device: Device) -> Result<()> {
    attention::<f32>(&mut PyTorch::on(&device)?)
}

async fn halves_give_the_same(device: Device) -> Result<()> {
    let pytorch = &mut PyTorch::on(&device)?;
    let groups = [
        activations::<bf16>,
        linear_layers_and_norms::<bf16>,
        convolutions::<bf16>,
        pooling_and_resizing::<bf16>,
        attention::<bf16>,
    ];
    groups.iter().try_for_each(|group| group(pytorch))
}

type Activation<T> = fn(&Array<T>) -> Array<T>;

fn activations<T: Real>(pytorch: &mut PyTorch) -> Result<()> {
    let all: [(_, Activation<T>); _] = [
        ("gelu_tanh", nn::gelu_tanh),
        ("silu", nn::silu),
        ("leaky_relu", |x| nn::leaky_relu(x, 0.25)),
        ("elu", |x| nn::elu(x, 1.5)),
        ("softplus", nn::softplus),
        ("mish", nn::mish),
        ("relu6", nn::relu6),
        ("hardsigmoid", nn::hardsigmoid),
        ("hardswish", nn::hardswish),
    ];
    all.iter().try_for_each(|(name, activation)| {
        pytorch.agrees(name, &[&[61]], &|x| activation(&(&x[0] * 4.cast::<T>())))
    })
}

fn linear_layers_and_norms<T: Real>(pytorch: &mut PyTorch) -> Result<()> {
    pytorch.agrees::<T>("linear", &[&[2, 3, 5], &[7, 5], &[7]], &|x| nn::linear(&x[0], &x[1], x.get(2)))?;
    pytorch
        .agrees::<T>("linear_of_single_rows", &[&[3, 1, 5], &[7, 5]], &|x| nn::linear(&x[0], &x[1], None))?;
    pytorch.agrees::<T>("embedding", &[&[5, 3]], &|x| {
        nn::embedding(&(Array::arange(x[0].device(), 0, 300, 1).reshape([2, 150]) / 280 * 3), &x[0])
    })?;
    let layer_norm = |x: &[Array<T>]| nn::layer_norm(&x[0], x.get(1), x.get(2), 1e-3);
    pytorch.agrees("layer_norm", &[&[3, 2, 11], &[11], &[11]], &layer_norm)?;
    pytorch.agrees("layer_norm_of_two_axes", &[&[3, 2, 5], &[2, 5]], &layer_norm)?;
    pytorch.agrees("bare_layer_norm", &[&[13]], &layer_norm)?;
    pytorch.agrees::<T>("rms_norm", &[&[3, 2, 11], &[11]], &|x| nn::rms_norm(&x[0], x.get(1), 1e-3))?;
    pytorch.agrees::<T>("group_norm", &[&[2, 6, 3, 5], &[6], &[6]], &|x| {
        nn::group_norm(&x[0], 2, x.get(1), x.get(2), 1e-3)
    })?;
    pytorch.agrees::<T>("batch_norm", &[&[2, 3, 3, 5], &[3], &[3]], &|x| {
        let mut norm = nn::BatchNorm::new(&Weights::random(x[0].device(), RandomKey::new(0)), 3, 1e-3)
            .unwrap()
            .momentum(0.25);
        (norm.weight, norm.bias) = (x[1].clone(), x[2].clone());
        norm.train(&x[0]) + norm.forward(&x[0])
    })?;
    let turned = |rotary: Rotary, x: &Array<T>| rotary.at(&x.device().array(&[5, 0, 17], [3])).apply(x);
    pytorch.agrees("rotary", &[&[2, 2, 3, 8]], &|x| turned(Rotary::new(8, 100.0), &x[0]))?;
    pytorch.agrees("interleaved_rotary", &[&[2, 2, 3, 7]], &|x| {
        turned(Rotary::new(4, 100.0).interleaved(), &x[0])
    })
}

type Convolution<T> = fn(&Array<T>, &Array<T>, Conv) -> Array<T>;

fn convolutions<T: Real>(pytorch: &mut PyTorch) -> Result<()> {
    let mut agrees = |name, shapes: [&[usize]; 2], function: Convolution<T>, options| {
        pytorch.agrees(name, &shapes, &|x| function(&x[0], &x[1], options))
    };
    let plain = Conv::default();
    agrees(
        "conv2d",
        [&[2, 3, 7, 6], &[5, 3, 3, 2]],
        nn::conv2d,
        plain.stride([2, 1]).padding([1, 2]).dilation([1, 2]),
    )?;
    agrees(
        "grouped_conv2d",
        [&[1, 4, 8, 7], &[6, 2, 3, 3]],
        nn::conv2d,
        plain.stride(3).padding(2).dilation(2).groups(2),
    )?;
    agrees(
        "depthwise_conv2d",
        [&[2, 3, 7, 9], &[6, 1, 3, 3]],
        nn::conv2d,
        plain.stride(2).padding(1).groups(3),
    )?;
    agrees("pointwise_conv2d", [&[2, 3, 4, 5], &[5, 3, 1, 1]], nn::conv2d, plain.stride(2))?;
    agrees("same_conv2d", [&[3, 4, 5], &[2, 3, 2, 4]], nn::conv2d, plain.same())?;
    agrees("conv1d", [&[2, 3, 11], &[4, 3, 4]], nn::conv1d, plain.stride(3).padding(2))?;
    let options = plain.stride(2).padding(1).output_padding(1).groups(2).dilation([1, 3]);
    agrees("conv_transpose2d", [&[2, 4, 3, 4], &[4, 3, 3, 2]], nn::conv_transpose2d, options)?;
    agrees(
        "conv_transpose1d",
        [&[2, 3, 5], &[3, 2, 2]],
        nn::conv_transpose1d,
        plain.stride(4).output_padding(2),
    )
}

fn pooling_and_resizing<T: Real>(pytorch: &mut PyTorch) -> Result<()> {
    let mut agrees = |name, shape: &[usize], function: &dyn Fn(&Array<T>) -> Array<T>| {
        pytorch.agrees(name, &[shape], &|x| function(&x[0]))
    };
    agrees("max_pool2d", &[2, 4, 9, 8], &|x| nn::max_pool2d(&x.relu(), Pool::new(3).stride(2).padding(1)))?;
    agrees("dilated_max_pool2d", &[3, 8, 9], &|x| {
        nn::max_pool2d(x, Pool::new([2, 3]).stride([3, 2]).padding([1, 0]).dilation(2).ceil_mode())
    })?;
    agrees("max_pool1d", &[2, 3, 11], &|x| nn::max_pool1d(x, Pool::new(3)))?;
    agrees("avg_pool2d", &[2, 3, 8, 7], &|x| {
        nn::avg_pool2d(x, Pool::new(3).stride(2).padding(1).ceil_mode())
    })?;
    agrees("avg_pool2d_without_padding", &[2, 3, 8, 7], &|x| {
        nn::avg_pool2d(x, Pool::new([2, 3]).stride(2).padding(1).ceil_mode().exclude_padding())
    })?;
    agrees("avg_pool1d", &[3, 11], &|x| nn::avg_pool1d(x, Pool::new(4).stride(3).padding(2)))?;
    agrees("adaptive_avg_pool2d", &[2, 3, 7, 3], &|x| nn::adaptive_avg_pool2d(x, [3, 5]))?;
    agrees("global_avg_pool2d", &[2, 3, 7, 3], &|x| nn::adaptive_avg_pool2d(x, 1))?;
    let resizes = [
        ("nearest", Resize::nearest()),
        ("nearest_exact", Resize::nearest_exact()),
        ("bilinear", Resize::bilinear()),
        ("aligned_bilinear", Resize::bilinear().align_corners()),
        ("antialiased_bilinear", Resize::bilinear().antialias()),
        ("bicubic", Resize::bicubic()),
        ("aligned_bicubic", Resize::bicubic().align_corners()),
        ("antialiased_bicubic", Resize::bicubic().antialias()),
    ];
    resizes.into_iter().try_for_each(|(name, options)| {
        agrees(name, &[1, 2, 11, 4], &|x| nn::interpolate(x, [4, 9], options))
    })
}

fn attention<T: Real>(pytorch: &mut PyTorch) -> Result<()> {
    let heads: [&[usize]; 4] = [&[2, 2, 5, 8], &[2, 2, 7, 8], &[2, 2, 7, 6], &[2, 1, 7]];
    let attend = |x: &[Array<T>], options| nn::attention(&x[0], &x[1], &x[2], options);
    let windowed = |x: &[Array<T>]| {
        Attention::default().window(2, 0).queries_last().lengths(&x[0].device().array(&[7, 4], [2]))
    };
    pytorch.agrees("attention", &heads[..3], &|x| attend(x, Attention::default().scale(0.25)))?;
    pytorch.agrees("packed_attention", &[&[2, 9, 64]], &|x| {
        nn::models::merge_heads(&attend(
            &nn::models::split_heads(&x[0], [4, 2, 2]),
            Attention::default().causal(),
        ))
    })?;
    pytorch.agrees("windowed_attention", &heads[..3], &|x| attend(x, windowed(x)))?;
    pytorch.agrees("windowed_attention", &heads[..3], &|x| {
        attend(x, windowed(x).mask(&x[0].device().scalar(true)))
    })?;
    pytorch.agrees("biased_attention", &heads, &|x| attend(x, windowed(x).bias(&x[3])))
}

async fn gradients_have_gradients(device: Device) -> Result<()> {
    let random = |shape: &[usize], seed| Array::<f64>::normal(&device, shape, RandomKey::new(seed));
    let params = [random(&[2, 2, 4, 3], 1), random(&[2, 2, 2, 3], 2), random(&[3], 3)];
    type Layer = fn(&[Array<f64>; 3]) -> Array<f64>;
    let layers: [(_, Layer); _] = [
        ("conv2d", |[x, w, _]| nn::conv2d(x, w, Conv::default().stride(2).padding(1))),
        ("layer_norm", |[x, _, w]| nn::layer_norm(x, Some(w), Some(w), 0.1)),
        ("max_pool2d", |[x, ..]| nn::max_pool2d(x, Pool::new(2).stride(1))),
        ("interpolate", |[x, ..]| nn::interpolate(x, [3, 4], Resize::bilinear())),
        ("attention", |[x, k, _]| nn::attention(x, k, k, Attention::default().causal())),
        ("embedding", |[x, ..]| nn::embedding(&x.device().array(&[1u8, 0, 1], [3]), &x.reshape([16, 3]))),
    ];
    for (name, layer) in layers {
        has_gradients(&device, name, &params, layer).await;
    }
    Ok(())
}

async fn dropout_keeps_the_mean_and_its_gradient_has_the_same_mask(device: Device) -> Result<()> {
    let ones = Array::<f32>::ones(&device, [10_000]);
    let (dropped, gradient) = vjp(&ones, &ones, |x| nn::dropout(x, 0.75, RandomKey::new(1)));
    let dropped = dropped.to_vec()?;
    assert_eq!(dropped, gradient.to_vec()?);
    assert!(dropped.iter().all(|&x| x == 0.0 || x == 4.0));
    // The mean's standard deviation is 0.017.
    assert!((dropped.iter().sum::<f32>() / 1e4 - 1.0).abs() < 0.07);
    let x = patterned::<f32>(&device, &[9], 0);
    assert_eq!(nn::dropout(&x, 0.0, RandomKey::new(1)).to_vec()?, x.to_vec()?);
    assert_eq!(nn::dropout(&x, 1.0, RandomKey::new(1)).to_vec()?, [0.0; 9]);
    Ok(())
}
