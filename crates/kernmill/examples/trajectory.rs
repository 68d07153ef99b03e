//! `trajectory [X Y]` finds the throw that bounces once, against drag and wind, and is at a target two seconds later.
//!
//! The flight is a plain Rust loop with a branch in it. The gradient of the miss comes from that code alone.

use std::error::Error;

use kernmill::prelude::*;
use kernmill::train::Sgd;

const STEP: f32 = 0.002;

#[derive(Clone, Copy)]
struct Ball {
    at: [f32; 2],
    velocity: [f32; 2],
}

#[device]
impl Ball {
    fn advance(&mut self, seconds: f32) {
        let [across, up] = self.velocity;
        let drag = 0.02 * (across + 3.0).hypot(up);
        self.at = [self.at[0] + seconds * across, self.at[1] + seconds * up];
        self.velocity = [across - seconds * drag * (across + 3.0), up - seconds * (9.81 + drag * up)];
    }
}

/// Where a ball that is thrown from a height of two metres is after so many steps.
#[device]
fn fly(velocity: [f32; 2], steps: u32) -> [f32; 2] {
    let mut ball = Ball { at: [0.0, 2.0], velocity };
    for _ in 0..steps {
        // A step is cut at the moment of a bounce, so that the flight depends smoothly on that moment.
        let falls = -STEP * ball.velocity[1];
        if falls > ball.at[1] {
            let before = STEP * ball.at[1] / falls;
            ball.advance(before);
            ball.velocity[1] *= -0.9;
            ball.advance(STEP - before);
        } else {
            ball.advance(STEP);
        }
    }
    ball.at
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut numbers = std::env::args()
        .skip(1)
        .map(|text| text.parse::<f32>().map_err(|error| format!("`{text}`: {error}")));
    let target = [numbers.next().unwrap_or(Ok(15.0))?, numbers.next().unwrap_or(Ok(1.0))?];
    let (device, steps) = (Device::best()?, 1000);

    let miss = device_fn!(|across: f32, up: f32| {
        let [x, y] = fly([across, up], steps);
        (x - target[0]).powi(2) + (y - target[1]).powi(2)
    });
    let mut throw = [5.0f32, -8.0].map(|speed| device.scalar(speed));
    let mut sgd = Sgd::new(&throw, 0.8);
    for _ in 0..200 {
        let gradient = grad(&throw, |[across, up]| kernmill::array::map((across, up), miss.clone()));
        sgd.step(&mut throw, &gradient, 0.1)?;
    }

    // The host flies the same function, to see where the throw really goes.
    let velocity = [throw[0].item()?, throw[1].item()?];
    let [x, y] = fly(velocity, steps);
    println!(
        "on {device}, a throw of {velocity:.3?} m/s ends at [{x:.3}, {y:.3}], and the target is {target:?}"
    );
    if (x - target[0]).hypot(y - target[1]) < 0.01 {
        Ok(())
    } else {
        Err("no throw near the first guess reaches it".into())
    }
}
