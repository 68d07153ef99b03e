//! `particles [COUNT]` finds each particle's neighbours through a spatial hash, and checks them by brute force.
//!
//! Atomics count the particles in each bucket, a scan turns the counts into starts, and a sort puts the particles
//! of a bucket side by side. Each then looks only into the 27 cells around it.

use kernmill::ops::{Scan, Sort};
use kernmill::prelude::*;

/// It is the side of a cell too.
const REACH: f32 = 1.0;
/// The particles in a cell, on average.
const DENSITY: f32 = 3.0;
/// Brute force checks at most so many.
const CHECKED: usize = 2000;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Particle {
    place: [f32; 3],
    number: u32,
}

/// How many neighbours a particle has, and the exclusive or of their numbers.
type Neighbours = [u32; 2];

#[device]
impl Particle {
    fn cell(&self) -> [i32; 3] {
        self.place.map(|x| (x / REACH).floor() as i32)
    }

    fn note(&self, other: &Self, neighbours: &mut Neighbours) {
        let square: f32 =
            self.place.iter().zip(other.place).map(|(own, other)| (own - other) * (own - other)).sum();
        if square < REACH * REACH && other.number != self.number {
            *neighbours = [neighbours[0] + 1, neighbours[1] ^ other.number];
        }
    }
}

#[device]
fn bucket(cell: [i32; 3], buckets: usize) -> usize {
    let hash = cell
        .iter()
        .fold(0u32, |hash, &along| (hash ^ along as u32).wrapping_mul(0x9E37_79B1).rotate_left(13));
    hash as usize % buckets
}

#[kernel]
fn assign(particles: &[Particle], buckets: &mut [u32], counts: &[Atomic<u32>]) {
    let own = bucket(particles[thread::index()].cell(), counts.len() - 1);
    buckets[thread::index()] = own as u32;
    counts[own].fetch_add(1);
}

#[kernel]
fn search(sorted: &[Particle], starts: &[u32], found: &mut [Neighbours]) {
    let (own, mut neighbours) = (sorted[thread::index()], [0; 2]);
    let [x, y, z] = own.cell();
    for k in 0..27 {
        let cell = [x + k % 3 - 1, y + k / 3 % 3 - 1, z + k / 9 - 1];
        let bucket = bucket(cell, starts.len() - 1);
        for other in &sorted[starts[bucket] as usize..starts[bucket + 1] as usize] {
            // Several cells may share a bucket.
            if other.cell() == cell {
                own.note(other, &mut neighbours);
            }
        }
    }
    found[own.number as usize] = neighbours;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Ok(count @ 1..) = std::env::args().nth(1).map_or(Ok(200_000), |text| text.parse::<u32>()) else {
        return Err("usage: particles [COUNT], with at least 1".into());
    };
    let (device, len, mut rng) = (Device::best()?, count as usize, Rng::new(5, 0));
    let (mut buckets, mut keys, mut starts) =
        (device.zeros(len)?, device.zeros(len)?, device.zeros(len + 1)?);
    let (mut sorted, mut found) = (device.zeros(len)?, device.zeros(len)?);
    // On a lattice of 64ths, near distances are exact, so the device and the host cannot round one apart.
    let side = 64.0 * (count as f32 / DENSITY).cbrt();
    let particle =
        |number| Particle { place: [(); 3].map(|()| (side * (rng.next_f32() - 0.5)).round() / 64.0), number };
    let host = Vec::from_iter((0..count).map(particle));
    let particles = device.upload(&host)?;

    let mut find = || {
        starts.fill(0)?;
        assign(&particles, &mut buckets, &mut starts).launch(len)?;
        Scan::sum().exclusive().launch_in_place(&mut starts)?;
        Sort::default().with_values(&buckets, &particles, &mut keys, &mut sorted)?;
        search(&sorted, &starts, &mut found).launch(len)
    };
    // The first time compiles.
    find()?;
    let (time, found) = (device.time(find)?, found.read()?);

    let checked = host.iter().step_by(len.div_ceil(CHECKED));
    for own in checked.clone() {
        let mut neighbours = [0; 2];
        host.iter().for_each(|other| own.note(other, &mut neighbours));
        if found[own.number as usize] != neighbours {
            return Err(format!("particle {} has other neighbours by brute force", own.number).into());
        }
    }
    let pairs = found.iter().map(|neighbours| u64::from(neighbours[0])).sum::<u64>() / 2;
    println!("{count} particles make {pairs} pairs, found in {time:.2?} on {device}");
    println!("brute force agrees on the {} that it checked", checked.count());
    Ok(())
}
