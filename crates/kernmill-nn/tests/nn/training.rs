//! The losses and optimisers that models train by, against PyTorch's.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill::train::{AdamW, CrossEntropy, clip_by_global_norm};
use kernmill_testkit::cases;

use crate::reference::{PyTorch, assert_near, patterned};

cases![cross_entropy_has_pytorchs_options, adamw_with_clipping_takes_pytorchs_steps];

async fn cross_entropy_has_pytorchs_options(device: Device) -> Result<()> {
    let mut pytorch = PyTorch::on(&device)?;
    let (labels, weights) =
        (device.array(&[2, -100, 0, 6, 2], [5]), patterned::<f32>(&device, &[7], 3).abs());
    let plain = CrossEntropy::default().ignore_label(-100);
    let smoothed = plain.clone().smoothing(0.25);
    let weighted = smoothed.clone().weights(&weights);
    pytorch.agrees::<f32>("cross_entropy", &[&[5, 7]], &|x| plain.mean(&x[0], &labels))?;
    pytorch.agrees::<f32>("weighted_cross_entropy", &[&[5, 7]], &|x| weighted.mean(&x[0], &labels))?;
    pytorch.agrees::<f32>("each_cross_entropy", &[&[5, 7]], &|x| smoothed.each(&x[0], &labels))?;

    // Many copies have the same mean. They are enough for the gradient to be written over the logits.
    let many_labels = labels.broadcast_to([2048, 5]);
    pytorch.agrees::<f32>("weighted_cross_entropy", &[&[5, 7]], &|x| {
        weighted.mean(&x[0].broadcast_to([2048, 5, 7]), &many_labels)
    })
}

type Layer = [Array<f32>; 2];

fn step((mut layer, mut adam, gradient): (Layer, AdamW, Layer)) -> Result<(Layer, AdamW)> {
    adam.step(&mut layer, &gradient, 0.1).map(|()| (layer, adam))
}

async fn adamw_with_clipping_takes_pytorchs_steps(device: Device) -> Result<()> {
    let expected = PyTorch::on(&device)?.values("adamw")?;
    let layer =
        |first: usize| [patterned::<f32>(&device, &[3, 5], first), patterned(&device, &[5], first + 1)];
    for (step, clips_within) in [(&step as &dyn Fn(_) -> _, false), (&step, true), (&compile(step), true)] {
        let adam = AdamW::new(&layer(0)).weight_decay(0.5).decay_only(&layer(0), |_, shape| shape.len() == 2);
        let mut state = (layer(0), if clips_within { adam.clip_norm(1.0) } else { adam });
        for number in 0..3 {
            let gradient = layer(2 * number).map(|x| x / 4f32.powi(number as i32));
            state = step((
                state.0,
                state.1,
                if clips_within { gradient } else { clip_by_global_norm(&gradient, 1.0) },
            ))?;
        }
        assert_near("the weights", &Array::concatenate(&device, state.0.map(|x| x.flatten()), 0), &expected)?;
    }
    Ok(())
}
