//! The methods of `Quat` and `DQuat`.

#[kernmill_macros::foreign]
pub mod twins {
    use crate::crates::glam::families::*;
    use crate::crates::glam::float_vector::twins::angle_of_cosine;
    use crate::crates::glam::parts::*;

    impl<Q: Quaternion<T>, T: Real> Q {
        fn from_xyzw(x: T, y: T, z: T, w: T) -> Q {
            Q::from_parts([x, y, z, w])
        }

        fn from_array(array: [T; 4]) -> Q {
            Q::from_parts(array)
        }

        fn from_vec4(vector: T::Vec4) -> Q {
            resized(vector)
        }

        fn to_array(&self) -> [T; 4] {
            Q::parts(*self)
        }

        fn xyz(self) -> T::Vec3 {
            resized(self)
        }

        fn from_axis_angle(axis: T::Vec3, angle: T) -> Q {
            let half = angle * T::HALF;
            let [x, y, z] = (axis * half.sin()).parts();
            Q::from_parts([x, y, z, half.cos()])
        }

        fn from_scaled_axis(axis: T::Vec3) -> Q {
            let angle = axis.length();
            if angle == T::ZERO {
                near_identity::<Q, T>(axis * T::HALF)
            } else {
                Q::from_axis_angle(axis / angle, angle)
            }
        }

        fn from_rotation_x(angle: T) -> Q {
            let half = angle * T::HALF;
            Q::from_parts([half.sin(), T::ZERO, T::ZERO, half.cos()])
        }

        fn from_rotation_y(angle: T) -> Q {
            let half = angle * T::HALF;
            Q::from_parts([T::ZERO, half.sin(), T::ZERO, half.cos()])
        }

        fn from_rotation_z(angle: T) -> Q {
            let half = angle * T::HALF;
            Q::from_parts([T::ZERO, T::ZERO, half.sin(), half.cos()])
        }

        fn from_rotation_arc(from: T::Vec3, to: T::Vec3) -> Q {
            let (cosine, nearly_one) = (from.dot(to), T::ONE - T::TWO * T::EPSILON);
            if cosine > nearly_one {
                near_identity::<Q, T>(from.cross(to) * T::HALF)
            } else if cosine < -nearly_one {
                Q::from_axis_angle(from.any_orthonormal_vector(), T::PI)
            } else {
                let [x, y, z] = from.cross(to).parts();
                Q::from_parts([x, y, z, T::ONE + cosine]).normalize()
            }
        }

        fn to_axis_angle(self) -> (T::Vec3, T) {
            let (axis, w) = (self.xyz(), self.parts()[3]);
            let length = axis.length();
            if length >= T::NO_AXIS {
                (axis / length, T::TWO * length.atan2(w))
            } else {
                (<T::Vec3>::from_parts([T::ONE, T::ZERO, T::ZERO]), T::ZERO)
            }
        }

        fn to_scaled_axis(self) -> T::Vec3 {
            let (axis, angle) = self.to_axis_angle();
            let w = self.parts()[3];
            if angle == T::ZERO && w > T::ZERO {
                each(self.xyz() * T::TWO / w, |x: T| zero_along(x))
            } else {
                axis * angle
            }
        }

        fn conjugate(self) -> Q {
            let [x, y, z, w] = self.parts();
            Q::from_parts([-x, -y, -z, w])
        }

        fn inverse(self) -> Q {
            self.conjugate()
        }

        fn dot(self, other: Q) -> T {
            as_vector(self).dot(as_vector(other))
        }

        fn length(self) -> T {
            as_vector(self).length()
        }

        fn length_squared(self) -> T {
            as_vector(self).length_squared()
        }

        fn length_recip(self) -> T {
            as_vector(self).length_recip()
        }

        fn is_finite(self) -> bool {
            as_vector(self).is_finite()
        }

        fn is_nan(self) -> bool {
            as_vector(self).is_nan()
        }

        fn is_normalized(self) -> bool {
            as_vector(self).is_normalized()
        }

        fn normalize(self) -> Q {
            resized(as_vector(self).normalize())
        }

        fn abs_diff_eq(self, other: Q, tolerance: T) -> bool {
            as_vector(self).abs_diff_eq(as_vector(other), tolerance)
        }

        fn angle_between(self, other: Q) -> T {
            angle_of_cosine(self.dot(other).abs()) * T::TWO
        }

        fn lerp(self, end: Q, t: T) -> Q {
            let cosine = self.dot(end);
            let is_far = if <T::Vec4>::USES_SIMD { cosine.is_sign_negative() } else { cosine < T::ZERO };
            (self * (T::ONE - t) + if is_far { -end } else { end } * t).normalize()
        }

        fn slerp(self, end: Q, t: T) -> Q {
            let cosine = self.dot(end);
            if cosine.abs() > T::ONE - T::EPSILON {
                return self.lerp(end, t);
            }
            let (end, angle) = (if cosine < T::ZERO { -end } else { end }, angle_of_cosine(cosine.abs()));
            (self * (angle * (T::ONE - t)).sin() + end * (angle * t).sin()) * (T::ONE / angle.sin())
        }

        fn mul_vec3(self, vector: T::Vec3) -> T::Vec3 {
            let (axis, w) = (self.xyz(), self.parts()[3]);
            vector * (w * w - axis.dot(axis))
                + axis * (vector.dot(axis) * T::TWO)
                + axis.cross(vector) * (w * T::TWO)
        }

        fn mul_quat(self, other: Q) -> Q {
            let ([ax, ay, az, aw], [bx, by, bz, bw]) = (self.parts(), other.parts());
            let terms = [
                [aw * bx, ax * bw, ay * bz, -az * by],
                [aw * by, -ax * bz, ay * bw, az * bx],
                [aw * bz, ax * by, -ay * bx, az * bw],
                [aw * bw, -ax * bx, -ay * by, -az * bz],
            ];
            Q::from_parts(terms.map(|terms| <T::Vec4>::from_parts(terms).element_sum()))
        }
    }

    #[kernmill_macros::device]
    fn as_vector<T: Real>(quaternion: impl Quaternion<T>) -> T::Vec4 {
        resized(quaternion)
    }

    /// Zero. Where `x` is zero too, it has the derivative of `x`. glam gives a constant at the identity, where the rotation that
    /// it stands for is smooth, and that is where a search by gradient usually starts.
    #[kernmill_macros::device]
    fn zero_along<T: Real>(x: T) -> T {
        if x == T::ZERO { x + T::ZERO } else { T::ZERO }
    }

    /// The identity, which changes as `axis` does.
    #[kernmill_macros::device]
    fn near_identity<Q: Quaternion<T>, T: Real>(axis: T::Vec3) -> Q {
        let [x, y, z] = axis.parts().map(zero_along);
        Q::from_parts([x, y, z, T::ONE])
    }
}
