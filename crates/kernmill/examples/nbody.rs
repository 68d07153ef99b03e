//! `nbody [BODIES] [STEPS]` lets a cloud of stars fall together, with structs and operators in the
//! kernels and tiles of bodies in shared memory. It checks the first forces against the host, and
//! prints how well energy is kept.

use std::ops::{Add, AddAssign, Mul, Sub};

use kernmill::prelude::*;

const TILE: usize = 256;
/// Added to each squared distance, so that close pairs and a body's pull on itself stay finite.
const SOFTENING: f32 = 1e-2;
const STEP: f32 = 2e-3;

#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Vec3 {
    x: f32,
    y: f32,
    z: f32,
}

#[device]
impl Vec3 {
    const ZERO: Self = Self { x: 0.0, y: 0.0, z: 0.0 };

    fn square(self) -> f32 {
        self.x * self.x + self.y * self.y + self.z * self.z
    }
}

#[device]
impl Add for Vec3 {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y, z: self.z + other.z }
    }
}

#[device]
impl Mul<f32> for Vec3 {
    type Output = Self;

    fn mul(self, by: f32) -> Self {
        Self { x: self.x * by, y: self.y * by, z: self.z * by }
    }
}

#[device]
impl Sub for Vec3 {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { x: self.x - other.x, y: self.y - other.y, z: self.z - other.z }
    }
}

#[device]
impl AddAssign for Vec3 {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Sixteen bytes, which a GPU loads at once.
#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Body {
    place: Vec3,
    mass: f32,
}

#[device]
impl Body {
    fn pull_on(&self, place: Vec3) -> Vec3 {
        let apart = self.place - place;
        let nearness = fast::recip_sqrt(apart.square() + SOFTENING);
        apart * (self.mass * nearness * nearness * nearness)
    }
}

#[kernel(workgroup = TILE)]
fn accelerate(bodies: &[Body], velocities: &mut [Vec3], time: f32) {
    const NOTHING: Body = Body { place: Vec3::ZERO, mass: 0.0 };
    let tile = workgroup::shared::<[Body; TILE]>();
    let (i, t) = (thread::index(), workgroup::thread_index());
    let place = bodies.get(i).unwrap_or(&NOTHING).place;
    let mut pull = Vec3::ZERO;
    for others in bodies.chunks(TILE) {
        tile[t] = *others.get(t).unwrap_or(&NOTHING);
        workgroup::barrier();
        for other in tile.iter() {
            pull += other.pull_on(place);
        }
        workgroup::barrier();
    }
    if let Some(velocity) = velocities.get_mut(i) {
        *velocity += pull * time;
    }
}

#[kernel]
fn drift(bodies: &mut [Body], velocities: &[Vec3]) {
    let i = thread::index();
    bodies[i].place += velocities[i] * STEP;
}

fn energy(bodies: &[Body], velocities: &[Vec3]) -> f64 {
    let own = |(k, (body, velocity)): (usize, (&Body, &Vec3))| {
        let potential =
            |other: &Body| f64::from(other.mass / ((other.place - body.place).square() + SOFTENING).sqrt());
        f64::from(body.mass)
            * (f64::from(velocity.square()) / 2.0 - bodies[..k].iter().map(potential).sum::<f64>())
    };
    bodies.iter().zip(velocities).enumerate().map(own).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument = |k, default| std::env::args().nth(k).map_or(Ok(default), |text| text.parse::<usize>());
    let (Ok(count @ 2..), Ok(steps)) = (argument(1, 4000), argument(2, 100)) else {
        return Err("usage: nbody [BODIES] [STEPS], with at least 2 bodies".into());
    };
    let device = Device::best()?;
    let (mut velocities, grid) = (device.zeros::<Vec3>(count)?, Grid::covering(count));
    let mut rng = Rng::new(3, 0);
    let star = |_| Body {
        place: Vec3 { x: rng.normal_f32(), y: rng.normal_f32(), z: rng.normal_f32() },
        mass: 1.0 / count as f32,
    };
    let start: Vec<_> = (0..count).map(star).collect();
    let (mut bodies, before) = (device.upload(&start)?, energy(&start, &velocities.read()?));

    accelerate(&bodies, &mut velocities, 1.0).launch(grid)?;
    let expected = start.iter().fold(Vec3::ZERO, |sum, other| sum + other.pull_on(start[count - 1].place));
    if (velocities.read()?[count - 1] - expected).square() > 1e-6 * expected.square() {
        return Err("the device's force differs from the host's".into());
    }
    velocities.fill(Vec3::ZERO)?;

    // Leapfrog: the velocities run half a step apart from the places.
    drift(&mut bodies, &velocities).compile(count)?;
    let time = device.time(|| {
        for step in 0..steps {
            accelerate(&bodies, &mut velocities, if step == 0 { STEP / 2.0 } else { STEP }).launch(grid)?;
            drift(&mut bodies, &velocities).launch_each()?;
        }
        accelerate(&bodies, &mut velocities, STEP / 2.0).launch(grid)
    })?;
    let after = energy(&bodies.read()?, &velocities.read()?);
    println!("{count} bodies, {steps} steps in {time:.2?} on {device}");
    println!("energy went from {before:.6} to {after:.6}");
    Ok(())
}
