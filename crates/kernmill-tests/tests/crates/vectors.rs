//! glam's vectors and masks. The twins are generic, so each runs on one type of each kind: with SIMD and without, and of
//! each length.

use glam::*;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{cases, has};

cases!(
    of_vec2,
    of_vec3a,
    of_vec4,
    of_dvec4 if has(Feature::F64),
    of_vec3,
    of_integers,
    masks,
    swizzles_and_conversions,
);

/// Checks what vectors of every kind of number have.
macro_rules! any_vector {
    ($device:ident, $ty:ident) => {
        check!($device, Exactly, |[a, b, c]: [$ty; 3]| {
            let mut changed = a;
            changed *= b;
            changed += c.x;
            changed[1] = c[a.max_position()];
            let scalars = [
                a.dot(b),
                a.length_squared(),
                a.min_element(),
                a.max_element(),
                a.element_sum(),
                a.element_product(),
            ];
            [
                a + b,
                a * b,
                a / b,
                a % b,
                a * c.x,
                c.y / a,
                changed,
                a.min(b),
                a.clamp(b.min(c), b.max(c)),
                a.dot_into_vec(c),
                a.with_x(b.y).with_y(b[b.min_position()]),
                a.map(|x| x + x),
                [a, b, c].iter().product(),
                $ty::select(a.cmplt(b) | a.cmpeq(c), a, b),
                $ty::select(a.cmpge(b) & !a.cmpgt(c), a, b),
                $ty::select(a.cmple(b) ^ a.cmpne(c), a, b),
                $ty::from_array(b.to_array()),
                $ty::from_slice(&scalars),
                $ty::from_slice(&scalars[2..]),
                $ty::splat(scalars[5]),
                $ty::default(),
            ]
        })
    };
}

macro_rules! float_vectors {
    ($($case:ident $ty:ident),*) => {$(
        async fn $case(device: Device) -> Result<()> {
            any_vector!(device, $ty);
            check!(device, Exactly, |[a, b, c]: [$ty; 3]| {
                let (t, unit) = (c.x, b.normalize_or($ty::X));
                [
                    -a - b, a.abs(), a.signum(), a.copysign(b), a.round(), a.floor(), a.ceil(), a.trunc(), a.fract(),
                    a.fract_gl(), a.sqrt(), a.recip(), a.div_euclid(b), a.rem_euclid(b), a.step(b), a.saturate(),
                    a.smoothstep(b, c), a.normalize(), a.normalize_or_zero(), a.normalize_and_length().0, a.project_onto(b),
                    a.reject_from(b), a.reject_from_normalized(unit), a.lerp(b, t), a.midpoint(b), a.move_towards(b, t),
                    a.clamp_length(2.0, 4.0), a.reflect(unit), a.normalize().refract(unit, t),
                    $ty::splat(a.distance(b) + a.distance_squared(c) + a.length_recip()),
                    $ty::select(a.sqrt().is_nan_mask() | !b.recip().is_finite_mask(), a, b),
                    if a.sqrt().is_nan() == b.recip().is_finite() { a } else { b },
                    if a.abs_diff_eq(b, 3.0) == unit.is_normalized() { a } else { b },
                ]
            });
            check!(device, Nearly, |[a, b]: [$ty; 2]| {
                [a.exp(), a.exp2(), a.ln(), a.log2(), a.powf(b.x), a.sin_cos().0, a.sin_cos().1, a.mul_add(b, a)]
            });
            Ok(())
        }
    )*};
}

float_vectors!(of_vec2 Vec2, of_vec3a Vec3A, of_vec4 Vec4, of_dvec4 DVec4);

async fn of_vec3(device: Device) -> Result<()> {
    any_vector!(device, Vec3);
    check!(device, Exactly, |[a, b]: [Vec3; 2]| {
        let (unit, flat) = (a.normalize(), a.truncate());
        let (first, second) = unit.any_orthonormal_pair();
        let turned = flat.perp().rotate(b.xy()).extend(flat.perp_dot(b.yz()));
        [a.cross(b), unit, first, second, unit.any_orthonormal_vector(), a.any_orthogonal_vector(), turned]
    });
    check!(device, Nearly, |[a, b]: [Vec3; 2]| {
        vec3(a.angle_between(b), a.xy().angle_to(b.xy()), Vec2::from_angle(a.x).to_angle())
    });
    Ok(())
}

async fn of_integers(device: Device) -> Result<()> {
    any_vector!(device, IVec3);
    any_vector!(device, UVec4);
    check!(device, Exactly, |[a, b]: [IVec2; 2]| {
        let large = a << 26u32;
        let distances = uvec2(a.manhattan_distance(b), a.chebyshev_distance(b));
        [
            -a - b,
            !a & b | a ^ 5,
            large >> b.abs().as_uvec2(),
            a.signum().perp(),
            a.div_euclid(b),
            a.rem_euclid(b),
            large.wrapping_add(large).wrapping_sub(b).wrapping_mul(b),
            large.saturating_add(large).saturating_sub(b),
            large.saturating_mul(b),
            distances.as_ivec2() + a.distance_squared(b),
        ]
    });
    Ok(())
}

async fn masks(device: Device) -> Result<()> {
    check!(device, Exactly, |[a, b]: [Vec4; 2]| {
        let mut mask = a.cmplt(b);
        mask |= BVec4A::new(a.x > 0.0, false, false, a.y > 0.0);
        let narrow =
            bvec3(mask.any(), mask.all(), mask.test(a.min_position())) ^ BVec3::from_array([true; 3]);
        [mask.bitmask(), narrow.bitmask(), BVec2::splat(mask == BVec4A::TRUE).bitmask()]
    });
    Ok(())
}

async fn swizzles_and_conversions(device: Device) -> Result<()> {
    check!(device, Exactly, |a: Vec4| {
        let (x, y, z): (f32, f32, f32) = Vec3A::from(a.truncate()).yzx().into();
        let mut written = [0.0; 4];
        a.wzy().write_to_slice(&mut written[1..]);
        [
            Vec4::from((a.zxw(), x)),
            Vec3::from((a.wx().yx(), y)).with_z(z).extend(1.0).with_w(x),
            Vec4::from(written),
            Vec4::from((x, a.xyz())) + Vec4::from((a.zw(), a.yx())) + Vec4::from((a.xy(), y, z)),
            (a * 3.0).as_ivec4().as_uvec4().as_vec4(),
            a.xyz().as_uvec3().as_vec3a().extend(z),
        ]
    });
    Ok(())
}
