//! The path tracer itself and its scene, which the example `recover_colours` uses too.

use glam::{Quat, UVec2, Vec2, Vec3, vec3};
use kernmill::prelude::*;

const SAMPLES: u32 = 16;
const MOST_BOUNCES: u32 = 8;
/// A nearer hit is the surface that the ray has just left.
const NEAREST: f32 = 1e-3;

#[device]
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub enum Material {
    Matte { colour: Vec3 },
    Metal { colour: Vec3, roughness: f32 },
    Glass { index: f32 },
    Lamp(Vec3),
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Sphere {
    centre: Vec3,
    radius: f32,
    pub material: Material,
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Camera {
    rotation: Quat,
    position: Vec3,
    pub pixels: UVec2,
}

struct Ray {
    origin: Vec3,
    direction: Vec3,
}

#[device]
impl Sphere {
    /// How far along `ray` it is first hit.
    fn distance(&self, ray: &Ray) -> Option<f32> {
        let offset = self.centre - ray.origin;
        let middle = offset.dot(ray.direction);
        let half_chord_squared = middle * middle - offset.length_squared() + self.radius * self.radius;
        if half_chord_squared < 0.0 {
            return None;
        }
        let half_chord = half_chord_squared.sqrt();
        [middle - half_chord, middle + half_chord].into_iter().find(|&distance| distance > NEAREST)
    }
}

#[device]
impl Material {
    /// The way that a ray goes on and the share of its light that does, or else the light that ends it.
    fn scatter(self, incoming: Vec3, normal: Vec3, rng: &mut Rng) -> Result<(Vec3, Vec3), Vec3> {
        match self {
            Material::Matte { colour } => Ok(((normal + random_direction(rng)).normalize_or(normal), colour)),
            Material::Metal { colour, roughness } => {
                Ok(((incoming.reflect(normal) + roughness * random_direction(rng)).normalize(), colour))
            }
            Material::Glass { index } => {
                let (normal, ratio) =
                    if incoming.dot(normal) < 0.0 { (normal, 1.0 / index) } else { (-normal, index) };
                let refracted = incoming.refract(normal, ratio);
                let reflects =
                    refracted == Vec3::ZERO || rng.next_f32() < reflectance(-incoming.dot(normal), ratio);
                Ok((if reflects { incoming.reflect(normal) } else { refracted }, Vec3::ONE))
            }
            Material::Lamp(light) => Err(light),
        }
    }
}

/// Schlick's approximation.
#[device]
fn reflectance(cosine: f32, ratio: f32) -> f32 {
    let head_on = ((1.0 - ratio) / (1.0 + ratio)).powi(2);
    head_on + (1.0 - head_on) * (1.0 - cosine).powi(5)
}

#[device]
fn random_direction(rng: &mut Rng) -> Vec3 {
    let z = 2.0 * rng.next_f32() - 1.0;
    (Vec2::from_angle(std::f32::consts::TAU * rng.next_f32()) * (1.0 - z * z).sqrt()).extend(z)
}

/// The light that comes back along `ray`.
#[device]
fn trace(spheres: &[Sphere], mut ray: Ray, rng: &mut Rng) -> Vec3 {
    let mut share = Vec3::ONE;
    for _ in 0..MOST_BOUNCES {
        let hits = spheres.iter().filter_map(|sphere| Some((sphere.distance(&ray)?, sphere)));
        let Some((distance, sphere)) = hits.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return share * Vec3::splat(0.8).lerp(vec3(0.3, 0.5, 0.9), 0.5 + 0.5 * ray.direction.y);
        };
        let origin = ray.origin + distance * ray.direction;
        match sphere.material.scatter(ray.direction, (origin - sphere.centre).normalize(), rng) {
            Ok((direction, kept)) => (ray, share) = (Ray { origin, direction }, share * kept),
            Err(light) => return share * light,
        }
    }
    Vec3::ZERO
}

/// The light that reaches one pixel.
#[device]
pub fn shade(spheres: &[Sphere], camera: Camera, pixel: u32) -> Vec3 {
    let mut rng = Rng::new(1, pixel.into());
    let size = camera.pixels.as_vec2();
    let corner = UVec2::new(pixel % camera.pixels.x, pixel / camera.pixels.x).as_vec2() - size / 2.0;
    let samples = (0..SAMPLES).map(|_| {
        let on_screen = (corner + Vec2::new(rng.next_f32(), rng.next_f32())) / size.y;
        let direction = camera.rotation * vec3(on_screen.x, -on_screen.y, -1.5).normalize();
        trace(spheres, Ray { origin: camera.position, direction }, &mut rng)
    });
    samples.sum::<Vec3>() / SAMPLES as f32
}

#[device]
pub fn to_bytes(light: Vec3) -> [u8; 3] {
    (255.0 * light.saturate().sqrt()).to_array().map(|channel| channel as u8)
}

pub fn scene() -> Vec<Sphere> {
    let ball = |x: f32, material| Sphere { centre: vec3(x, 1.0, 0.0), radius: 1.0, material };
    vec![
        Sphere {
            centre: -100.0 * Vec3::Y,
            radius: 100.0,
            material: Material::Matte { colour: Vec3::splat(0.5) },
        },
        Sphere { centre: vec3(1.1, 0.3, 1.6), radius: 0.3, material: Material::Lamp(vec3(6.0, 4.0, 2.0)) },
        ball(-2.2, Material::Matte { colour: vec3(0.7, 0.2, 0.2) }),
        ball(0.0, Material::Glass { index: 1.5 }),
        ball(2.2, Material::Metal { colour: vec3(0.8, 0.7, 0.4), roughness: 0.1 }),
    ]
}

/// For a picture that is twice as wide as it is high.
pub fn camera(width: u32) -> Camera {
    Camera {
        rotation: Quat::from_rotation_x(-0.2),
        position: vec3(0.0, 2.4, 7.0),
        pixels: UVec2::new(width, width.div_ceil(2)),
    }
}
