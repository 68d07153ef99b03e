//! How far fusion reaches: a whole block takes no copy.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_nn::models::{Gpt2Block, Gpt2Config};
use kernmill_nn::{self as nn, Attention, Conv, Weights};
use kernmill_testkit::cases;

use crate::reference::patterned;

cases![a_block_is_two_norms_four_products_and_attention, images_keep_their_layout_between_convolutions];

/// The name of each launch that evaluating `array` takes.
fn launches<T: Element>(array: &Array<T>) -> Result<Vec<String>> {
    let kernels = array.device().profile(|| eval(array))?.kernels();
    Ok(kernels.iter().flat_map(|kernel| vec![kernel.name().to_string(); kernel.count()]).collect())
}

async fn a_block_is_two_norms_four_products_and_attention(device: Device) -> Result<()> {
    let config = Gpt2Config { width: 16, heads: 2, ..Gpt2Config::default() };
    let block = Gpt2Block::<f32>::new(&Weights::random(&device, RandomKey::new(0)), config)?;
    let y = block.forward(&patterned(&device, &[2, 5, 16], 0), |[q, k, v]| {
        nn::attention(q, k, v, Attention::default())
    });
    let launches = launches(&y)?;
    let count = |start: &str| launches.iter().filter(|name| name.starts_with(start)).count();
    assert_eq!(
        [count("array::reduce: layer_norm"), count("matmul"), count("attention"), launches.len()],
        [2, 4, 1, 7],
        "{launches:#?}"
    );
    Ok(())
}

async fn images_keep_their_layout_between_convolutions(device: Device) -> Result<()> {
    let weight = patterned::<f32>(&device, &[4, 4, 1, 1], 1);
    let x = patterned(&device, &[2, 5, 3, 4], 0).permute([0, 3, 1, 2]);
    let residual = |x: Array<f32>, _| (nn::conv2d(&x, &weight, Conv::default()) + x).relu();
    let launches = launches(&(0..3).fold(x, residual).permute([0, 2, 3, 1]))?;
    assert!(launches.len() == 3 && launches.iter().all(|name| name.starts_with("matmul")), "{launches:#?}");
    Ok(())
}
