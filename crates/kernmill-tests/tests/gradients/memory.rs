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
    a_long_reduction_stores_none_of_its_terms if takes_full_sweeps,
    a_large_matrix_times_a_vector_has_a_gradient if takes_full_sweeps,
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
    // The loss is read later, as it is after an optimiser's step.
    eval(&gradient)?;
    assert!(device.statistics().peak_bytes() < 24 << 20, "{:?}", device.statistics());
    assert!(
        loss.allclose(4096f32.ln(), 1e-5, 0.0)?
            && gradient.slice((.., 1..)).allclose(1.0 / 4096.0, 1e-4, 0.0)?
    );
    Ok(())
}

async fn a_long_reduction_stores_none_of_its_terms(device: Device) -> Result<()> {
    let x = Array::<bf16>::ones(&device, [1 << 15, 128]);
    eval(&x)?;
    assert_eq!((x.cast::<f32>() * 3.0 - 1.0).square().sum_axis(0).to_vec()?, [131072.0; 128]);
    assert!(device.statistics().peak_bytes() < 10 << 20, "{:?}", device.statistics());
    Ok(())
}

async fn a_large_matrix_times_a_vector_has_a_gradient(device: Device) -> Result<()> {
    let entry = |i: usize, j: usize| ((i * i + 3 * j) % 7) as f32;
    let matrix = device.array(&Vec::from_iter((0..301 * 259).map(|k| entry(k / 259, k % 259))), [301, 259]);
    let x = Array::<f32>::ones(&device, [259]);
    let row_sums = Vec::from_iter((0..301).map(|i| (0..259).map(|j| entry(i, j)).sum::<f32>()));
    let column_sums = Vec::from_iter((0..259).map(|j| (0..301).map(|i| entry(i, j)).sum::<f32>()));
    type Product = fn(&Array<f32>, &Array<f32>) -> Array<f32>;
    let products: [Product; 2] = [|m, x| m.matmul(x), |m, x| x.matmul(&m.transpose())];
    for product in products {
        assert_eq!(product(&matrix, &x).to_vec()?, row_sums);
        let (of_matrix, of_x) = grad(&(matrix.clone(), x.clone()), |(m, x)| product(m, x).sum());
        assert_eq!((of_matrix.to_vec()?, of_x.to_vec()?), (vec![1.0; 301 * 259], column_sums.clone()));
    }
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
