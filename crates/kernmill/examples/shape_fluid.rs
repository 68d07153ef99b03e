//! `shape_fluid [SIDE [OUT.png]]` finds the velocities that throw a square of fluid, of `SIDE` by `SIDE` particles, into a ring.
//!
//! The fluid is simulated by smoothed-particle hydrodynamics (SPH). The gradient goes back through every step of that, and comes from
//! the kernels alone. The picture has the flight from left to right: first with no throw, and below that with the one that was found.

use std::f32::consts::TAU;

use glam::{Vec2, vec2};
use image::{Rgb, RgbImage};
use kernmill::array::{Custom, Output, map};
use kernmill::prelude::*;
use kernmill::recompute_loop;
use kernmill::train::Adam;

const STEPS: usize = 48;
const SECONDS: f32 = 0.01;
const GRAVITY: Vec2 = vec2(0.0, -2.0);
const STIFFNESS: f32 = 0.6;
const VISCOSITY: f32 = 1.5;
/// The side of the square of fluid, in a picture whose side is 1.
const WIDTH: f32 = 0.3;
const ROUNDS: usize = 60;

#[derive(Clone, Params)]
struct Fluid {
    places: Array<Vec2>,
    velocities: Array<Vec2>,
}

/// 1 for the same place, and 0 from `reach` on.
#[device]
fn nearness(apart: Vec2, reach: f32) -> f32 {
    (1.0 - apart.length_squared() / (reach * reach)).max(0.0)
}

#[kernel]
fn measure_density(places: &[Vec2], reach: f32, densities: &mut [f32]) {
    let i = thread::index();
    densities[i] = places.iter().map(|&other| nearness(places[i] - other, reach).powi(3)).sum();
}

#[kernel]
fn advance(
    places: &[Vec2],
    velocities: &[Vec2],
    densities: &[f32],
    reach: f32,
    new_places: &mut [Vec2],
    new_velocities: &mut [Vec2],
) {
    let i = thread::index();
    let mut force = GRAVITY;
    for j in 0..places.len() {
        let apart = places[i] - places[j];
        let weight = nearness(apart, reach).powi(2);
        if weight > 0.0 {
            let pressure = STIFFNESS * (densities[i] + densities[j]) * apart / reach;
            force += weight * (pressure + VISCOSITY * (velocities[j] - velocities[i])) / densities[j];
        }
    }
    let velocity = velocities[i] + SECONDS * force;
    new_velocities[i] = velocity;
    new_places[i] = places[i] + SECONDS * velocity;
}

fn step(Fluid { places, velocities }: &Fluid) -> Fluid {
    let reach = 2.5 * WIDTH / (places.len() as f32).sqrt();
    let outputs = (Output::new(places.shape()), Output::new(places.shape()));
    let (places, velocities) = Custom::new("step", (places, velocities), outputs).compute(
        move |(places, velocities), (new_places, new_velocities)| {
            let mut densities = places.device().zeros(places.len())?;
            measure_density(places, reach, &mut densities).launch_each()?;
            advance(places, velocities, &densities, reach, new_places, new_velocities).launch_each()
        },
    );
    Fluid { places, velocities }
}

/// The mean squared distance from each particle to the nearest point of the target, plus the same the other way.
fn miss(places: &Array<Vec2>, target: &Array<Vec2>) -> Array<f32> {
    let squares = map(
        (&places.reshape([places.len(), 1]), target),
        device_fn!(|a: Vec2, b: Vec2| a.distance_squared(b)),
    );
    squares.min_axis(0).mean() + squares.min_axis(1).mean()
}

/// Draws the fluid at every twelfth step, over the target, in one `row` of frames.
fn draw(picture: &mut RgbImage, row: u32, mut fluid: Fluid, target: &[Vec2]) -> kernmill::Result<()> {
    let side = picture.height() / 2;
    for frame in 0..picture.width() / side {
        for (points, colour) in [(target, [225, 225, 225]), (&fluid.places.to_vec()?, [20, 90, 200])] {
            for point in
                points.iter().filter(|point| point.min_element() > 0.02 && point.max_element() < 0.98)
            {
                let [x, y] = (vec2(point.x, 1.0 - point.y) * side as f32).as_uvec2().to_array();
                (0..9).for_each(|k| {
                    picture.put_pixel(frame * side + x + k % 3, row * side + y + k / 3, Rgb(colour))
                });
            }
        }
        fluid = (0..STEPS / 4).fold(fluid, |fluid, _| step(&fluid));
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let side: usize = std::env::args().nth(1).map_or(Ok(32), |text| text.parse())?;
    let path = std::env::args_os().nth(2).unwrap_or("shape_fluid.png".into());
    let device = Device::best()?;

    let count = side * side;
    let in_unit_square = |k: usize| (vec2((k % side) as f32, (k / side) as f32) + 0.5) / side as f32;
    let square = Vec::from_iter((0..count).map(|k| 0.5 + WIDTH * (in_unit_square(k) - 0.5)));
    // The golden angle spreads points evenly.
    let in_ring =
        |k: usize| 0.5 + Vec2::from_angle(0.382 * TAU * k as f32) * (0.25 + 0.1 * k as f32 / count as f32);
    let ring = Vec::from_iter((0..count).map(in_ring));
    let [start, target] = [&square, &ring].map(|points| device.array(points, [count]));

    let miss_and_gradient = compile(|(fluid, target): (Fluid, Array<Vec2>)| {
        value_and_grad(&fluid.velocities, |velocities| {
            let thrown = Fluid { velocities: velocities.clone(), ..fluid.clone() };
            miss(&recompute_loop(&thrown, STEPS, |_, fluid| step(fluid)).places, &target)
        })
    });
    let at_rest = Fluid { places: start, velocities: device.array(&vec![Vec2::ZERO; count], [count]) };
    let mut fluid = at_rest.clone();
    let mut adam = Adam::new(&fluid.velocities);
    let mut misses = vec![];
    for round in 0..ROUNDS {
        let (miss, gradient) = miss_and_gradient((fluid.clone(), target.clone()));
        adam.step(&mut fluid.velocities, &gradient, 0.08 * (1.0 - round as f32 / ROUNDS as f32))?;
        misses.push(miss.item()?.sqrt());
    }

    let mut picture = RgbImage::from_pixel(5 * 240, 2 * 240, Rgb([255; 3]));
    draw(&mut picture, 0, at_rest, &ring)?;
    draw(&mut picture, 1, fluid, &ring)?;
    picture.save(&path)?;
    let [first, last] = [misses[0], misses[ROUNDS - 1]];
    println!(
        "wrote {} on {device}: the fluid missed the ring by {first:.3}, and now by {last:.3}",
        path.display()
    );
    if last < first / 4.0 { Ok(()) } else { Err("no throw was found".into()) }
}
