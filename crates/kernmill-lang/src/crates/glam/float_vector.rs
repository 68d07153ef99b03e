//! The methods of vectors of floats.

#[kernmill_macros::foreign]
pub mod twins {
    use crate::abi::operators as twin;
    use crate::crates::glam::families::*;
    use crate::crates::glam::parts::*;
    use crate::number::Arithmetic;

    impl<V: Vector<T, N>, T: Real, const N: usize> V {
        fn abs(self) -> V {
            each(self, |x: T| x.abs())
        }

        fn signum(self) -> V {
            each(self, |x: T| x.signum())
        }

        fn round(self) -> V {
            each(self, |x: T| as_rounded::<V, T, N>(x.round()))
        }

        fn floor(self) -> V {
            each(self, |x: T| as_rounded::<V, T, N>(x.floor()))
        }

        fn ceil(self) -> V {
            each(self, |x: T| as_rounded::<V, T, N>(x.ceil()))
        }

        fn trunc(self) -> V {
            each(self, |x: T| as_rounded::<V, T, N>(x.trunc()))
        }

        fn sqrt(self) -> V {
            each(self, |x: T| x.sqrt())
        }

        fn recip(self) -> V {
            each(self, |x: T| x.recip())
        }

        fn exp(self) -> V {
            each(self, |x: T| x.exp())
        }

        fn exp2(self) -> V {
            each(self, |x: T| x.exp2())
        }

        fn ln(self) -> V {
            each(self, |x: T| x.ln())
        }

        fn log2(self) -> V {
            each(self, |x: T| x.log2())
        }

        fn sin(self) -> V {
            each(self, |x: T| x.sin())
        }

        fn cos(self) -> V {
            each(self, |x: T| x.cos())
        }

        fn copysign(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.copysign(b))
        }

        fn div_euclid(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.div_euclid(b))
        }

        fn rem_euclid(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.rem_euclid(b))
        }

        fn sin_cos(self) -> (V, V) {
            (self.sin(), self.cos())
        }

        fn powf(self, n: T) -> V {
            each(self, |x: T| x.powf(n))
        }

        fn fract(self) -> V {
            self - self.trunc()
        }

        fn fract_gl(self) -> V {
            self - self.floor()
        }

        fn mul_add(self, a: V, b: V) -> V {
            let (x, a, b) = (self.parts(), a.parts(), b.parts());
            V::from_parts(std::array::from_fn(|k| x[k].mul_add(a[k], b[k])))
        }

        fn step(self, other: V) -> V {
            pairwise(self, other, |edge: T, x: T| if x < edge { T::ZERO } else { T::ONE })
        }

        fn saturate(self) -> V {
            self.clamp(V::splat(T::ZERO), V::splat(T::ONE))
        }

        fn smoothstep(self, from: V, to: V) -> V {
            let fraction = ((self - from) / (to - from)).saturate();
            each(fraction, |t: T| t * t * (T::TWO + T::ONE - T::TWO * t))
        }

        fn is_nan_mask(self) -> V::Mask {
            each(self, |x: T| x.is_nan())
        }

        fn is_finite_mask(self) -> V::Mask {
            each(self, |x: T| x.is_finite())
        }

        fn is_nan(self) -> bool {
            self.is_nan_mask().any()
        }

        fn is_finite(self) -> bool {
            self.is_finite_mask().all()
        }

        fn abs_diff_eq(self, other: V, tolerance: T) -> bool {
            (self - other).abs().cmple(V::splat(tolerance)).all()
        }

        fn length(self) -> T {
            self.dot(self).sqrt()
        }

        fn length_recip(self) -> T {
            T::ONE / self.length()
        }

        fn distance(self, other: V) -> T {
            (self - other).length()
        }

        fn distance_squared(self, other: V) -> T {
            (self - other).length_squared()
        }

        fn normalize(self) -> V {
            if V::USES_SSE2 { self / self.length() } else { self * self.length_recip() }
        }

        fn try_normalize(self) -> Option<V> {
            let scale = self.length_recip();
            if scale.is_finite() && scale > T::ZERO { Some(self * scale) } else { None }
        }

        fn normalize_or(self, fallback: V) -> V {
            self.try_normalize().unwrap_or(fallback)
        }

        fn normalize_or_zero(self) -> V {
            self.normalize_or(V::splat(T::ZERO))
        }

        fn normalize_and_length(self) -> (V, T) {
            match self.try_normalize() {
                Some(direction) => (direction, self.length()),
                None => (V::splat(T::ZERO).with_x(T::ONE), T::ZERO),
            }
        }

        fn is_normalized(self) -> bool {
            (self.length_squared() - T::ONE).abs() <= T::NORMALIZED_WITHIN
        }

        fn project_onto(self, other: V) -> V {
            other * (self.dot(other) / other.dot(other))
        }

        fn reject_from(self, other: V) -> V {
            self - self.project_onto(other)
        }

        fn project_onto_normalized(self, other: V) -> V {
            other * self.dot(other)
        }

        fn reject_from_normalized(self, other: V) -> V {
            self - self.project_onto_normalized(other)
        }

        fn lerp(self, other: V, t: T) -> V {
            self * (T::ONE - t) + other * t
        }

        fn midpoint(self, other: V) -> V {
            (self + other) * T::HALF
        }

        fn move_towards(self, target: V, step: T) -> V {
            let way = target - self;
            let distance = way.length();
            if distance <= step || distance <= T::NO_DISTANCE { target } else { self + way / distance * step }
        }

        fn clamp_length(self, min: T, max: T) -> V {
            if self.length_squared() < min * min {
                self.clamp_length_min(min)
            } else {
                self.clamp_length_max(max)
            }
        }

        fn clamp_length_min(self, min: T) -> V {
            if self.length_squared() < min * min { self / self.length() * min } else { self }
        }

        fn clamp_length_max(self, max: T) -> V {
            if self.length_squared() > max * max { self / self.length() * max } else { self }
        }

        fn reflect(self, normal: V) -> V {
            self - normal * (T::TWO * self.dot(normal))
        }

        fn refract(self, normal: V, eta: T) -> V {
            let cos_in = normal.dot(self);
            let cos_out_squared = T::ONE - eta * eta * (T::ONE - cos_in * cos_in);
            if cos_out_squared >= T::ZERO {
                self * eta - normal * (eta * cos_in + cos_out_squared.sqrt())
            } else {
                V::splat(T::ZERO)
            }
        }
    }

    impl<V: Vector<T, 2>, T: Real> V {
        fn from_angle(angle: T) -> V {
            V::from_parts([angle.cos(), angle.sin()])
        }

        fn to_angle(self) -> T {
            let [x, y] = self.parts();
            y.atan2(x)
        }

        fn angle_to(self, other: V) -> T {
            angle_of_cosine(self.dot(other) / (self.length() * other.length()))
                * self.perp_dot(other).signum()
        }
    }

    impl<V: Vector<T, 2>, T: Arithmetic + twin::Neg<Output = T>> V {
        fn perp(self) -> V {
            let [x, y] = self.parts();
            V::from_parts([-y, x])
        }

        fn perp_dot(self, other: V) -> T {
            let ([ax, ay], [bx, by]) = (self.parts(), other.parts());
            ax * by - ay * bx
        }

        fn rotate(self, other: V) -> V {
            let ([ax, ay], [bx, by]) = (self.parts(), other.parts());
            V::from_parts([ax * bx - ay * by, ay * bx + ax * by])
        }
    }

    impl<V: Vector<T, 3>, T: Real> V {
        fn angle_between(self, other: V) -> T {
            angle_of_cosine(self.dot(other) / (self.length() * other.length()))
        }

        fn any_orthogonal_vector(self) -> V {
            let [x, y, z] = self.parts();
            V::from_parts(if x.abs() > y.abs() { [-z, T::ZERO, x] } else { [T::ZERO, z, -y] })
        }

        fn any_orthonormal_vector(self) -> V {
            self.any_orthonormal_pair().1
        }

        /// The basis of Duff and others, "Building an Orthonormal Basis, Revisited" (2017).
        fn any_orthonormal_pair(self) -> (V, V) {
            let [x, y, z] = self.parts();
            let sign = z.signum();
            let a = -T::ONE / (sign + z);
            let b = x * y * a;
            (
                V::from_parts([T::ONE + sign * x * x * a, sign * b, -sign * x]),
                V::from_parts([b, sign + y * y * a, -y]),
            )
        }
    }

    /// A whole number, with the sign that glam gives it in a `V` if it is zero.
    #[kernmill_macros::device]
    pub fn as_rounded<V: Vector<T, N>, T: Arithmetic, const N: usize>(whole: T) -> T {
        if V::ROUNDS_AS_INTEGERS { whole + T::ZERO } else { whole }
    }

    /// `acos`, of a cosine that rounding may have taken past one.
    #[kernmill_macros::device]
    pub fn angle_of_cosine<T: Real>(cosine: T) -> T {
        cosine.clamp(-T::ONE, T::ONE).acos()
    }
}
