//! Other crates' functions and types: a user's `#[foreign]` module, glam and libm. `kernmill-tests` fuzzes the last two.

use glam::{Affine3A, IVec2, Mat4, Quat, Vec3, Vec3A, Vec3Swizzles, Vec4, vec3};
use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, marked};

cases!(
    a_foreign_module_stands_in_for_another_crate,
    a_function_that_hides_a_foreign_one_is_refused,
    glams_types_are_elements_and_arguments,
    glams_vectors_pass_through_generic_code,
    a_vector_is_indexed_at_run_time,
    arrays_of_vectors_are_summed_and_optimised,
    libms_functions_are_called_by_any_path,
);

/// It knows nothing of kernels.
mod another_crate {
    use std::ops::Add;

    #[derive(Clone, Copy, PartialEq)]
    pub struct Fixed(i32);

    impl Fixed {
        pub fn new(whole: i32) -> Self {
            Self(whole << 8)
        }

        pub fn halved(self) -> Self {
            Self(self.0 / 2)
        }

        pub fn bits(&self) -> i32 {
            self.0
        }
    }

    impl Add for Fixed {
        type Output = Self;

        fn add(self, other: Self) -> Self {
            Self(self.0 + other.0)
        }
    }

    pub fn gray(x: u32) -> u32 {
        x ^ (x >> 1)
    }
}

#[kernmill::foreign]
mod on_device {
    use kernmill::device;
    use kernmill::foreign::relabel;

    use super::another_crate::{self, Fixed};

    #[device]
    #[derive(Clone, Copy, PartialEq)]
    struct Bits(i32);

    impl Fixed {
        fn new(whole: i32) -> Self {
            relabel(Bits(whole << 8))
        }

        fn halved(self) -> Self {
            relabel(Bits(self.bits() / 2))
        }

        fn bits(&self) -> i32 {
            let Bits(bits) = relabel(*self);
            bits
        }
    }

    impl Add for Fixed {
        fn add(self, other: Self) -> Self {
            relabel(Bits(self.bits() + other.bits()))
        }
    }

    #[of(another_crate::gray)]
    fn gray(x: u32) -> u32 {
        x ^ (x >> 1)
    }
}

#[device(with = on_device)]
fn with_fixed_point(x: i32) -> [i32; 3] {
    use another_crate::{Fixed, gray};
    let sum = Fixed::new(x).halved() + Fixed::new(1);
    [sum.bits(), i32::from(sum == Fixed::new(2)), gray(x as u32) as i32]
}

async fn a_foreign_module_stands_in_for_another_crate(device: Device) -> Result<()> {
    agree!(device, [-3, 0, 2, 13], with_fixed_point);
    Ok(())
}

fn gray(x: u32) -> u32 {
    x + 1
}

#[device(with = on_device)]
fn with_a_namesake(x: u32) -> u32 {
    gray(x) // here: namesake
}

async fn a_function_that_hides_a_foreign_one_is_refused(device: Device) -> Result<()> {
    let line = marked(file!(), include_str!("foreign.rs"), "namesake");
    fails(map(&device, &[2], device_fn!(with_a_namesake)).await, ErrorKind::Compile, &["not marked", &line]);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Body {
    mass: f32,
    position: Vec3A,
    heading: Vec3,
    turn: Quat,
}

#[device]
fn carried(mut body: Body, frame: Affine3A, camera: Mat4) -> Body {
    body.position = frame.transform_point3a(body.position);
    body.position.y += body.mass;
    body.heading = if body.mass > 1.0 { body.turn * body.heading.zxy() } else { Vec3::Y };
    body.turn = Quat::from_vec4(camera * Vec4::from(body.turn) + camera.w_axis);
    body
}

#[kernel]
fn carry(bodies: &mut [Body], frame: Affine3A, camera: Mat4) {
    let i = thread::index();
    bodies[i] = carried(bodies[i], frame, camera);
}

async fn glams_types_are_elements_and_arguments(device: Device) -> Result<()> {
    let turn = Quat::from_xyzw(0.5, -0.5, 0.5, 0.5);
    let bodies =
        [0.5, 2.0].map(|mass| Body { mass, position: Vec3A::new(1.0, 2.0, mass), heading: Vec3::X, turn });
    let frame = Affine3A::from_rotation_translation(turn, vec3(3.0, 4.0, 5.0));
    let camera = Mat4::from_cols_array(&std::array::from_fn(|k| k as f32));
    let mut buffer = device.upload(&bodies)?;
    carry(&mut buffer, frame, camera).launch_each()?;
    assert_eq!(buffer.read_async().await?, bodies.map(|body| carried(body, frame, camera)));
    Ok(())
}

#[device]
fn blend<V: Copy + std::ops::Add<Output = V> + std::ops::Mul<f32, Output = V>>(a: V, b: V) -> V {
    a * 0.25 + b * 0.75
}

async fn glams_vectors_pass_through_generic_code(device: Device) -> Result<()> {
    agree!(device, [[Vec3::X, vec3(4.0, -8.0, 1.0)]], |corners: [Vec3; 2]| {
        let weighted: Vec3 = [2.0, 3.0].iter().zip(&corners).map(|(weight, corner)| weight * corner).sum();
        [
            blend(corners[0], corners[1]),
            weighted,
            vec3(blend(1.0, 2.0), f32::from(corners.contains(&Vec3::X)), 0.0),
        ]
    });
    Ok(())
}

async fn a_vector_is_indexed_at_run_time(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 2], |axis: u32| {
        let mut corner = Vec4::new(1.0, 2.0, 3.0, 4.0);
        corner[axis as usize] *= Vec3::new(5.0, 6.0, 7.0)[2 - axis as usize];
        corner
    });
    let beyond = device_fn!(|axis: u32| IVec2::ONE[axis as usize]); // here: beyond
    let line = marked(file!(), include_str!("foreign.rs"), "beyond");
    fails(map(&device, &[2], beyond).await, ErrorKind::Fault, &["past the end of a vector", &line]);
    Ok(())
}

async fn arrays_of_vectors_are_summed_and_optimised(device: Device) -> Result<()> {
    let mut points = device.array(&[Vec3A::new(1.0, -2.0, 3.0), Vec3A::new(4.0, 5.0, -6.0)], [2]);
    assert_eq!(points.sum().to_vec_async().await?, [Vec3A::new(5.0, 3.0, -3.0)]);
    let gradient = grad(&points, |points| points.map(device_fn!(|p: Vec3A| p.length_squared())).sum());
    kernmill::train::Adam::new(&points).step(&mut points, &gradient, 0.5)?;
    // Adam's first step moves each component by the rate, against the sign of its gradient.
    let moved = points.to_vec_async().await?;
    assert!(moved[1].abs_diff_eq(Vec3A::new(3.5, 4.5, -5.5), 1e-4), "{moved:?}");
    Ok(())
}

async fn libms_functions_are_called_by_any_path(device: Device) -> Result<()> {
    use libm::floorf;
    agree!(device, [-2.5f32, 0.75], |x: f32| [floorf(x), libm::fabsf(x), libm::fmaxf(x, 0.0)]);
    Ok(())
}
