//! Loops whose cost must grow no faster than their length. These count memory and kernels, and time nothing.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{cases, unchecked};

cases![
    a_recurrence_updates_its_rows_in_place if unchecked,
    an_update_leaves_other_handles_as_they_were,
    a_loops_gathers_share_one_scatter if unchecked,
    a_loop_without_eval_repeats_its_kernels if unchecked,
    unread_losses_let_their_models_go if unchecked,
];

const ROWS: usize = 64;
const WIDTH: usize = 1024;

fn afresh(device: &Device) -> Result<Device> {
    Device::open(device.name())
}

/// How many times the array of [`ROWS`] rows the device has held at once.
fn peak(device: &Device) -> f64 {
    device.statistics().peak_bytes() as f64 / (4 * ROWS * WIDTH) as f64
}

async fn a_recurrence_updates_its_rows_in_place(device: Device) -> Result<()> {
    let device = afresh(&device)?;
    let powers = |factor: &Array<f32>| {
        let step = |x: Array<f32>, t: usize| x.slice_update(t, x.slice(t - 1) * factor);
        (1..ROWS).fold(Array::ones(&device, [ROWS, WIDTH]), step).sum_axis(0)
    };
    let (sums, gradient) = vjp(&Array::full(&device, [WIDTH], -1.0), &Array::ones(&device, [WIDTH]), powers);
    // These are the sums of (-1)^t, and of t * (-1)^(t - 1).
    assert_eq!(gradient.to_vec_async().await?, [32.0; WIDTH]);
    assert_eq!(sums.to_vec_async().await?, [0.0; WIDTH]);
    assert!(peak(&device) < 8.0, "{}", peak(&device));
    Ok(())
}

async fn an_update_leaves_other_handles_as_they_were(device: Device) -> Result<()> {
    let first = Array::<i32>::zeros(&device, [ROWS, WIDTH]).slice_update(0, 1);
    let (row, half) = (first.slice(1), first.slice(..ROWS / 2));
    let second = first.slice_update(1, 2);
    let (kept, column) = (second.clone(), second.slice((.., 7)));
    drop(first);
    let third = second.slice_update((.., 7), 3).slice_update(2, &row + 4);
    drop(second);
    assert_eq!(third.slice((..4, 7)).to_vec_async().await?, [3, 3, 4, 3]);
    assert_eq!(column.slice(..3).to_vec_async().await?, [1, 2, 0]);
    for (array, sum) in [(row, 0), (half, 1), (kept, 3)] {
        assert_eq!(array.sum().item_async().await?, sum * WIDTH as i32);
    }
    Ok(())
}

async fn a_loops_gathers_share_one_scatter(device: Device) -> Result<()> {
    let table = Array::<f32>::ones(&device, [ROWS, WIDTH]);
    let taken = |table: &Array<f32>| {
        let step = |t: u32| {
            table.take(&device.scalar(t % 3), 0) + table.gather(&device.scalar(t).reshape([1, 1]), 0)
        };
        (1..20).fold(step(0), |sum, t| sum + step(t)).sum()
    };
    let gradient = grad(&table, taken);
    let profile = device.profile(|| eval(&gradient))?;
    let scatters = profile.kernels().into_iter().filter(|kernel| kernel.name().starts_with("add_"));
    assert!(scatters.map(|kernel| kernel.count()).sum::<usize>() <= 3, "{profile}");
    assert_eq!(gradient.slice((..5, 9)).to_vec_async().await?, [8.0, 8.0, 7.0, 1.0, 1.0]);
    Ok(())
}

async fn a_loop_without_eval_repeats_its_kernels(device: Device) -> Result<()> {
    let device = afresh(&device)?;
    let compiled_by = async |steps: usize| {
        let (mut x, mut v) =
            (Array::<f32>::linspace(&device, 0.0, 1.0, 64), Array::<f32>::zeros(&device, [64]));
        for _ in 0..steps {
            let force = (x.roll(1, 0) + x.roll(-1, 0) - &x * 2.0).tanh() - x.mean();
            v = &v * 0.99 + force * 0.01;
            x = (&x + &v * 0.01).clamp(-1.0, 1.0);
        }
        x.to_vec_async().await.map(|_| device.statistics().compilations())
    };
    let (short, long) = (compiled_by(50).await?, compiled_by(500).await?);
    assert!(long <= short + 8, "{short} kernels, and then {long}");
    Ok(())
}

async fn unread_losses_let_their_models_go(device: Device) -> Result<()> {
    let device = afresh(&device)?;
    let mut model = Array::<f32>::ones(&device, [ROWS, WIDTH]);
    let mut losses = vec![];
    for _ in 0..40 {
        let (loss, gradient) = value_and_grad(&model, |model| model.mean());
        losses.push(loss);
        model += gradient * (ROWS * WIDTH) as f32;
        eval(&model)?;
    }
    assert!(peak(&device) < 8.0, "{}", peak(&device));
    assert_eq!(
        Array::stack(&device, losses, 0).to_vec_async().await?,
        Vec::from_iter((1..=40u8).map(f32::from))
    );
    Ok(())
}
