//! A path tracer of matte and shining spheres, which it finds through a bounding volume hierarchy (BVH).

use std::ops::{Add, Mul, Sub};

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, by_position, tiles};
use super::{Bench, Rows, points};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;

const SAMPLES: u32 = 2;
const BOUNCES: u32 = 5;
const SPHERES_IN_LEAF: usize = 4;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Vec3 {
    x: f32,
    y: f32,
    z: f32,
}

#[device]
fn vec3(x: f32, y: f32, z: f32) -> Vec3 {
    Vec3 { x, y, z }
}

#[device]
impl Vec3 {
    fn with(self, other: Self, op: impl Fn(f32, f32) -> f32) -> Self {
        vec3(op(self.x, other.x), op(self.y, other.y), op(self.z, other.z))
    }

    fn scaled(self, by: f32) -> Self {
        self * vec3(by, by, by)
    }

    fn dot(self, other: Self) -> f32 {
        self.x * other.x + self.y * other.y + self.z * other.z
    }

    fn normalised(self) -> Self {
        self.scaled(1.0 / self.dot(self).sqrt())
    }
}

#[device]
impl Add for Vec3 {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, |a, b| a + b)
    }
}

#[device]
impl Sub for Vec3 {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, |a, b| a - b)
    }
}

#[device]
impl Mul for Vec3 {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.with(other, |a, b| a * b)
    }
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Sphere {
    centre: Vec3,
    radius: f32,
    colour: Vec3,
    /// From 0 for a mirror to 1 for chalk.
    roughness: f32,
}

/// A leaf has `count` spheres from `first` on. Any other node has none, and its two children start at `first`.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Node {
    low: Vec3,
    first: u32,
    high: Vec3,
    count: u32,
}

#[derive(Clone, Copy)]
struct Ray {
    origin: Vec3,
    direction: Vec3,
}

#[device]
impl Ray {
    fn enters(self, node: &Node, inverse: Vec3, limit: f32) -> bool {
        let to_low = (node.low - self.origin) * inverse;
        let to_high = (node.high - self.origin) * inverse;
        let near = to_low.with(to_high, |a, b| a.min(b));
        let far = to_low.with(to_high, |a, b| a.max(b));
        near.x.max(near.y).max(near.z).max(0.0) <= far.x.min(far.y).min(far.z).min(limit)
    }

    fn distance_to(self, sphere: &Sphere) -> Option<f32> {
        let offset = sphere.centre - self.origin;
        let along = offset.dot(self.direction);
        let discriminant = along * along - offset.dot(offset) + sphere.radius * sphere.radius;
        if discriminant > 0.0 { Some(along - discriminant.sqrt()) } else { None }
    }

    /// The first sphere that it meets, and how far away.
    fn hit(self, nodes: &[Node], spheres: &[Sphere]) -> Option<(usize, f32)> {
        let inverse = vec3(1.0 / self.direction.x, 1.0 / self.direction.y, 1.0 / self.direction.z);
        let mut nearest = None;
        let mut limit = f32::MAX;
        let mut stack = [0u32; 64];
        let mut depth = 1;
        while depth > 0 {
            depth -= 1;
            let node = nodes[stack[depth] as usize];
            if !self.enters(&node, inverse, limit) {
                continue;
            }
            if node.count == 0 {
                stack[depth] = node.first + 1;
                stack[depth + 1] = node.first;
                depth += 2;
            }
            for k in node.first..node.first + node.count {
                if let Some(distance) = self.distance_to(&spheres[k as usize])
                    && distance > 1e-3
                    && distance < limit
                {
                    limit = distance;
                    nearest = Some(k as usize);
                }
            }
        }
        nearest.map(|k| (k, limit))
    }
}

/// In `-1.0..1.0`, by PCG.
#[device]
fn random(state: &mut u32) -> f32 {
    *state = state.wrapping_mul(747796405).wrapping_add(2891336453);
    let word = ((*state >> ((*state >> 28) + 4)) ^ *state).wrapping_mul(277803737);
    (((word >> 22) ^ word) >> 8) as f32 * (1.0 / 8388608.0) - 1.0
}

#[device]
fn trace(mut ray: Ray, nodes: &[Node], spheres: &[Sphere], state: &mut u32) -> Vec3 {
    let mut filter = vec3(1.0, 1.0, 1.0);
    for _ in 0..BOUNCES {
        let Some((k, distance)) = ray.hit(nodes, spheres) else {
            let height = 0.5 * ray.direction.y + 0.5;
            return filter * vec3(1.0 - 0.5 * height, 1.0 - 0.3 * height, 1.0);
        };
        let sphere = spheres[k];
        let origin = ray.origin + ray.direction.scaled(distance);
        let normal = (origin - sphere.centre).normalised();
        let mirrored = ray.direction - normal.scaled(2.0 * ray.direction.dot(normal));
        let scattered = normal + vec3(random(state), random(state), random(state)).scaled(0.57);
        let direction = mirrored + (scattered - mirrored).scaled(sphere.roughness);
        ray = Ray { origin, direction: direction.normalised() };
        filter = filter * sphere.colour;
    }
    vec3(0.0, 0.0, 0.0)
}

#[device]
fn pixel([x, y]: [usize; 2], side: usize, samples: u32, nodes: &[Node], spheres: &[Sphere]) -> [f32; 3] {
    let mut state = (y * side + x) as u32;
    let mut sum = vec3(0.0, 0.0, 0.0);
    for _ in 0..samples {
        let u = (x as f32 + 0.5 * random(&mut state)) / side as f32 - 0.5;
        let v = (y as f32 + 0.5 * random(&mut state)) / side as f32 - 0.5;
        let ray = Ray { origin: vec3(0.0, 0.0, -3.0), direction: vec3(u, v, 1.0).normalised() };
        sum = sum + trace(ray, nodes, spheres, &mut state);
    }
    [sum.x, sum.y, sum.z]
}

#[kernel]
fn path_tracer(nodes: &[Node], spheres: &[Sphere], picture: &mut [[f32; 3]], side: usize, samples: u32) {
    let [x, y] = thread::position();
    picture[y * side + x] = pixel([x, y], side, samples, nodes, spheres);
}

/// The node for `spheres`, which start at `first` in the whole list. It adds that node's descendants to `nodes`.
fn subdivide(spheres: &mut [Sphere], first: usize, depth: usize, nodes: &mut Vec<Node>) -> Node {
    let corner = |side: f32, pick: fn(f32, f32) -> f32| {
        let corners =
            spheres.iter().map(|sphere| sphere.centre + vec3(side, side, side).scaled(sphere.radius));
        corners.reduce(|a, b| a.with(b, pick)).expect("a node has spheres")
    };
    let low = corner(-1.0, f32::min);
    let high = corner(1.0, f32::max);
    let leaf = Node { low, first: first as u32, high, count: spheres.len() as u32 };
    if spheres.len() <= SPHERES_IN_LEAF {
        return leaf;
    }
    let along = |&Sphere { centre, .. }: &Sphere| [centre.x, centre.y, centre.z][depth % 3];
    spheres.sort_by(|a, b| along(a).total_cmp(&along(b)));
    let (left, right) = spheres.split_at_mut(spheres.len() / 2);
    let children = nodes.len();
    nodes.extend([leaf; 2]);
    nodes[children] = subdivide(left, first, depth + 1, nodes);
    nodes[children + 1] = subdivide(right, first + left.len(), depth + 1, nodes);
    Node { first: children as u32, count: 0, ..leaf }
}

fn scene() -> Result<(Vec<Node>, Vec<Sphere>)> {
    let sphere = |[x, y, z, size, red, green, blue, roughness]: [f32; 8]| Sphere {
        centre: vec3(x, y, z),
        radius: 0.04 + 0.02 * size,
        colour: vec3(red.abs(), green.abs(), blue.abs()),
        roughness: roughness.abs(),
    };
    let mut spheres = Vec::from_iter(points(1, 2000)?.into_iter().map(sphere));
    let nothing = vec3(0.0, 0.0, 0.0);
    let mut nodes = vec![Node { low: nothing, first: 0, high: nothing, count: 0 }];
    nodes[0] = subdivide(&mut spheres, 0, 0, &mut nodes);
    Ok((nodes, spheres))
}

fn side(bench: &Bench) -> usize {
    bench.size(1 << 20, 1 << 14).isqrt()
}

/// Along every sphere's place, size, colour and roughness.
pub fn gradient(bench: &Bench) -> Result<Row> {
    let side = side(bench);
    let (nodes, spheres) = scene()?;
    let nodes = array(bench, &nodes);
    measure([array(bench, &spheres)], |[spheres]| {
        let operation = Custom::new("path_tracer", (&nodes, spheres), Output::new([side * side])).pure();
        operation.compute(move |(nodes, spheres), picture| {
            path_tracer(nodes, spheres, picture, side, SAMPLES).launch([side, side])
        })
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let side = side(bench);
    let samples = SAMPLES;
    let (nodes, spheres) = scene()?;
    let expected = &|i| pixel([i % side, i / side], side, samples, &nodes, &spheres);
    let plain =
        &|picture: &mut [_]| by_position(picture, side, |at| pixel(at, side, samples, &nodes, &spheres));
    let nodes = &device.upload(&nodes)?;
    let spheres = &device.upload(&spheres)?;
    Contest {
        name: "path_tracer",
        cuda_c: include_str!("path_tracer.cu"),
        opencl: include_str!("path_tracer.cl"),
        len: side * side,
        // Each bounce off a small sphere magnifies an error many times.
        may_stray: 0.4,
        expected,
        plain,
        ours: &|picture| path_tracer(nodes, spheres, picture, side, samples).launch([side, side]),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, picture| unsafe {
            peer.call((nodes, spheres, picture, side as i32, samples)).launch(tiles(side, side))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(nodes)?
                .input(spheres)?
                .output(output)?
                .int(side)?
                .int(samples as usize)?
                .over(&[side, side], None)
        },
    }
    .run(bench)
}
