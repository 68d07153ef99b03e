//! How much a backward pass stores.

use kernmill::prelude::*;
use kernmill::train::cross_entropy;
use kernmill::{Result, recompute};
use kernmill_testkit::arrays::kernels;
use kernmill_testkit::{cases, takes_full_sweeps};

cases![
    a_layers_activations_are_freed_as_the_backward_pass_leaves_it if takes_full_sweeps,
    recomputed_blocks_keep_only_their_inputs if takes_full_sweeps,
    cross_entropy_stores_no_second_copy_of_the_logits if takes_full_sweeps,
    the_gradients_of_slices_are_written_side_by_side,
];

const ROWS: usize = 1 << 15;
const ACTIVATION_BYTES: usize = ROWS * 8 * 4;

type Block = (Array<f32>, Vec<Array<f32>>);

fn block((x, weights): &Block) -> Array<f32> {
    weights.iter().fold(x.clone(), |x, weight| x.matmul(weight).relu())
}

/// The most activations that the gradient of 6 blocks of 6 layers holds at once.
fn peak_of_layers(device: &Device, block: fn(&Block) -> Array<f32>) -> Result<usize> {
    let weights = vec![vec![Array::<f32>::eye(device, 8); 6]; 6];
    let x = Array::ones(device, [ROWS, 8]);
    let gradient =
        grad(&weights, |weights| weights.iter().fold(x, |x, weights| block(&(x, weights.clone()))).mean());
    eval(&gradient)?;
    assert!(gradient[2][3].allclose(0.125, 1e-4, 0.0)?);
    Ok(device.statistics().peak_bytes() / ACTIVATION_BYTES)
}

async fn a_layers_activations_are_freed_as_the_backward_pass_leaves_it(device: Device) -> Result<()> {
    let peak = peak_of_layers(&device, block)?;
    assert!(peak <= 36 + 6, "{peak}");
    Ok(())
}

async fn recomputed_blocks_keep_only_their_inputs(device: Device) -> Result<()> {
    let peak = peak_of_layers(&device, |inputs| recompute(inputs, block))?;
    assert!(peak <= 6 + 6 + 6, "{peak}");
    Ok(())
}

async fn cross_entropy_stores_no_second_copy_of_the_logits(device: Device) -> Result<()> {
    let (x, labels) = (Array::<f32>::ones(&device, [1024, 4]), Array::<u32>::zeros(&device, [1024]));
    let (loss, gradient) =
        value_and_grad(&Array::zeros(&device, [4, 4096]), |weight| cross_entropy(&x.matmul(weight), &labels));
    eval((&gradient, &loss))?;
    assert!(device.statistics().peak_bytes() < 24 << 20, "{:?}", device.statistics());
    assert!(
        loss.allclose(4096f32.ln(), 1e-5, 0.0)?
            && gradient.slice((.., 1..)).allclose(1.0 / 4096.0, 1e-4, 0.0)?
    );
    Ok(())
}

async fn the_gradients_of_slices_are_written_side_by_side(device: Device) -> Result<()> {
    let x = Array::<f32>::ones(&device, [2, 3, 2]);
    let weighted =
        |x: Array<f32>| (0..3).map(|k| (x.slice(k) * (k + 1) as f32).sum()).reduce(|a, b| a + b).unwrap();
    let gradient = grad(&x, |x| weighted(x.swap_axes(0, 1)));
    assert!(kernels(&gradient) <= 4);
    assert_eq!(gradient.to_vec()?, [1.0, 1.0, 2.0, 2.0, 3.0, 3.0].repeat(2));
    let overlapping =
        grad(&x.flatten(), |x| (0..4).map(|k| x.slice(2 * k..2 * k + 3).sum()).reduce(|a, b| a + b).unwrap());
    assert_eq!(overlapping.to_vec()?, [1.0, 1.0, 2.0, 1.0, 2.0, 1.0, 2.0, 1.0, 1.0, 0.0, 0.0, 0.0]);
    Ok(())
}
