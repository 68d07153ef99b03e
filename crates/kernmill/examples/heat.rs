//! `heat [SIDE [STEPS]]` lets heat spread over a plate, with arrays and no kernel, and draws `heat.png`.

use std::error::Error;

use kernmill::prelude::*;

/// One step of the five-point stencil. The edge stays cold.
fn step(plate: &Array<f32>) -> Array<f32> {
    let inner = plate.shape()[0] - 2;
    let shifted = |row: usize, column: usize| plate.slice([row..row + inner, column..column + inner]);
    let around = shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2);
    (0.2 * (around + shifted(1, 1))).pad([(1, 1); 2], 0.0)
}

#[device]
fn glow(heat: f32) -> [u8; 3] {
    [0.0, 1.0, 2.0].map(|delay| (255.0 * (3.0 * heat - delay)) as u8)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut numbers = std::env::args()
        .skip(1)
        .map(|text| text.parse::<u16>().map_err(|error| format!("`{text}`: {error}")));
    let (side, steps) = (numbers.next().unwrap_or(Ok(512))?.max(3), numbers.next().unwrap_or(Ok(400))?);
    let (device, len) = (Device::best()?, usize::from(side));

    let x = Array::linspace(&device, -1.0f32, 1.0, len);
    let ring = (x.hypot(x.expand_dims(1)) - 0.55).abs().less(0.04);
    let sparks = Array::<f32>::uniform(&device, [len, len], RandomKey::new(1)).less(0.0002);
    let start = sparks.select(300.0, ring.cast::<f32>());
    let plate = (0..steps).fold(start.clone(), |plate, _| step(&plate));

    let pixels = (&plate / plate.max()).sqrt().map(device_fn!(glow)).to_vec()?;
    image::save_buffer("heat.png", pixels.as_flattened(), side.into(), side.into(), image::ColorType::Rgb8)?;
    let kept = (plate.sum() / start.sum()).item()?;
    println!(
        "wrote heat.png on {device}; after {steps} steps the plate keeps {:.1}% of its heat",
        100.0 * kept
    );
    Ok(())
}
