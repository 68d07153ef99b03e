//! glam's matrices, quaternions and affine transforms.

use glam::*;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{cases, has};

cases!(
    of_mat2,
    of_mat3a,
    of_mat4,
    of_dmat4 if has(Feature::F64),
    of_quat,
    of_dquat if has(Feature::F64),
    transforms_of_the_plane,
    transforms_of_space,
    rotations_have_gradients_at_the_identity,
);

macro_rules! matrices {
    ($($case:ident $ty:ident $diagonal:expr),*) => {$(
        async fn $case(device: Device) -> Result<()> {
            check!(device, Exactly, |[a, b]: [$ty; 2]| {
                let mut changed = a;
                changed *= b;
                changed.x_axis = b * a.row(1) + a.col(b.y_axis.max_position());
                [
                    -a + b, a - b * a.determinant(), 2.0 * a.transpose() / b.x_axis.x, changed, a.inverse_or_zero(), a.abs(),
                    $ty::from_cols_array(&a.to_cols_array()), $ty::from_cols_array_2d(&b.to_cols_array_2d()),
                    $ty::from_diagonal($diagonal), [a, b].iter().product(), $ty::default(),
                    if a.abs_diff_eq(b, 5.0) == (a / b.x_axis.x).is_nan() { a } else { b },
                ]
            });
            Ok(())
        }
    )*};
}

matrices!(of_mat2 Mat2 Vec2::Y, of_mat3a Mat3A Vec3::Z, of_mat4 Mat4 Vec4::W, of_dmat4 DMat4 DVec4::W);

macro_rules! quaternions {
    ($($case:ident $ty:ident),*) => {$(
        async fn $case(device: Device) -> Result<()> {
            check!(device, Exactly, |[a, b]: [$ty; 2]| {
                let turned = $ty::from_vec4((a * b.xyz()).extend(a.dot(b) + a.length() + b.length_squared()));
                [a * b, -a + b / 3.0, a.normalize().inverse(), a.lerp(b, b.x), turned, [a, b].iter().sum()]
            });
            check!(device, Nearly, |[a, b]: [$ty; 2]| {
                let (from, to) = (a.normalize(), b.normalize());
                [
                    from.slerp(to, 0.3),
                    $ty::from_scaled_axis(from.to_scaled_axis()),
                    $ty::from_rotation_arc(a.xyz().normalize(), b.xyz().normalize()),
                    $ty::from_rotation_x(a.x) * $ty::from_rotation_y(a.y) * $ty::from_rotation_z(from.angle_between(to)),
                ]
            });
            Ok(())
        }
    )*};
}

quaternions!(of_quat Quat, of_dquat DQuat);

async fn transforms_of_the_plane(device: Device) -> Result<()> {
    check!(device, Exactly, |[a, b]: [Affine2; 2]| {
        let (matrix, point) = (Mat3::from(a * b), b.translation);
        let points = [a.transform_point2(point), a.transform_vector2(point), matrix.transform_point2(point)];
        [
            matrix.inverse_or_zero(),
            Mat3::from(a.inverse()),
            Mat3::from_scale(point) * Mat3::from_translation(matrix.transform_vector2(point)),
            Mat3::from_mat2(a.matrix2),
            mat3(points[0].extend(0.0), points[1].extend(0.0), matrix.mul_vec3(points[2].extend(1.0))),
        ]
    });
    check!(device, Nearly, |[a, b]: [Vec2; 2]| {
        [Affine2::from_mat2(Mat2::from_angle(a.x)), Affine2::from_scale_angle_translation(a, b.x, b)]
    });
    Ok(())
}

async fn transforms_of_space(device: Device) -> Result<()> {
    check!(device, Exactly, |[a, b]: [Affine3A; 2]| {
        let (matrix, point) = (Mat4::from(a * b), Vec3::from(b.translation));
        let rotation = Quat::from_vec4(matrix.x_axis + Vec4::W).normalize();
        let images = mat3(
            matrix.transform_point3(point),
            matrix.transform_vector3(point),
            (2.0 * matrix).project_point3(point),
        );
        [
            Mat4::from(a.inverse()),
            Mat4::from_mat3_translation(images, a.transform_point3(point) + a.transform_vector3(point)),
            Mat4::from_scale_rotation_translation(point, rotation, -point),
            Mat4::from(Affine3A::from_rotation_translation(rotation, point)),
            Mat4::from(Affine3::from_scale(point) * Affine3::from_translation(point)),
            Mat4::from_mat3(Mat3::from_quat(rotation).mul_mat3(&Mat3::from_mat4(matrix))),
        ]
    });
    check!(device, Nearly, |a: Vec3| {
        let axis = a.normalize();
        [
            Mat4::from_axis_angle(axis, a.y),
            Mat4::from_rotation_x(a.x),
            Mat4::from_rotation_y(a.x),
            Mat4::from_rotation_z(a.x),
        ]
    });
    Ok(())
}

async fn rotations_have_gradients_at_the_identity(device: Device) -> Result<()> {
    // A small turn about z moves the x axis along y, and a quaternion's vector part is half of its turn.
    let turned = device_fn!(|v: Vec3| (Quat::from_scaled_axis(v) * Vec3::X).y);
    let angle = device_fn!(|v: Vec3| Quat::from_vec4(v.extend(1.0)).to_scaled_axis().x);
    let arc = device_fn!(|v: Vec3| Quat::from_rotation_arc(Vec3::Z, Vec3::Z + v).y);
    for (function, expected) in [(turned, Vec3::Z), (angle, 2.0 * Vec3::X), (arc, 0.5 * Vec3::X)] {
        let gradient = grad(&device.array(&[Vec3::ZERO], [1]), |v| v.map(function).sum());
        assert_eq!(gradient.to_vec_async().await?, [expected]);
    }
    Ok(())
}
