//! Roots of unity, complex arithmetic, and the butterflies, whose roots are constants.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::plan::MOST_RADIX;
use crate::{Complex, Element, Float, Number, device};

/// `exp(-2πi k/n)`, on the host.
pub fn root<T: Float>(k: u64, n: u64) -> Complex<T> {
    let quarter = 4 * (k % n) / n;
    let rest = 4 * (k % n) % n;
    let (sin, cos) = (FRAC_PI_2 * rest as f64 / n as f64).sin_cos();
    let (re, im) = [(cos, -sin), (-sin, -cos), (-cos, sin), (sin, cos)][quarter as usize];
    Complex::new(re.cast(), im.cast())
}

/// The coefficients of Taylor's series: the cosine's at even indices, and the sine's at odd ones.
const TAYLOR: [f64; 32] = {
    let mut terms = [1.0; 32];
    let mut k = 2;
    while k < terms.len() {
        terms[k] = -terms[k - 2] / (k * (k - 1)) as f64;
        k += 1;
    }
    terms
};

/// The cosine and sine of `2π k/n`, at `[n][k]`. Those that are 0 or ±1 are exact.
const COS_SIN: [[[f64; 2]; MOST_RADIX]; MOST_RADIX + 1] = {
    let mut circles = [[[0.0; 2]; MOST_RADIX]; MOST_RADIX + 1];
    let mut at = MOST_RADIX;
    while at < MOST_RADIX * (MOST_RADIX + 1) {
        let n = at / MOST_RADIX;
        let k = at % MOST_RADIX;
        let quarter = (8 * k + n) / (2 * n);
        let angle = TAU * (4.0 * k as f64 - (quarter * n) as f64) / (4 * n) as f64;
        let mut cos = 0.0;
        let mut sin = 0.0;
        let mut term = TAYLOR.len();
        while term > 0 {
            term -= 2;
            cos = cos * angle * angle + TAYLOR[term];
            sin = sin * angle * angle + TAYLOR[term + 1] * angle;
        }
        circles[n][k] = [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][quarter % 4];
        at += 1;
    }
    circles
};

#[device(fast_math)]
pub fn times<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re }
}

#[device(fast_math)]
pub fn plus<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex { re: a.re + b.re, im: a.im + b.im }
}

#[device(fast_math)]
pub fn minus<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex { re: a.re - b.re, im: a.im - b.im }
}

#[device(fast_math)]
pub fn scaled<T: Float>(x: Complex<T>, re: T, im: T) -> Complex<T> {
    Complex { re: x.re * re, im: x.im * im }
}

#[device]
pub fn conjugate<T: Float>(x: Complex<T>) -> Complex<T> {
    Complex { re: x.re, im: -x.im }
}

/// `x` times `-i` to this power: so many clockwise quarter turns.
#[device]
pub fn rotated<T: Float>(x: Complex<T>, power: usize) -> Complex<T> {
    let x = if power & 1 != 0 { Complex { re: x.im, im: -x.re } } else { x };
    if power & 2 != 0 { Complex { re: -x.re, im: -x.im } } else { x }
}

/// The unit circle in `n` steps.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Circle<T: Element> {
    n: u32,
    /// A quarter of one step's angle.
    quarter_step: T,
}

impl<T: Float> Circle<T> {
    pub fn new(n: usize) -> Self {
        Self { n: n as u32, quarter_step: (FRAC_PI_2 / n as f64).cast() }
    }
}

/// As [`root`], in a kernel, for `k` up to `n`. The angle is reduced in integers, so a long circle is as
/// accurate as a short one, and no table of its size is needed.
#[device(fast_math)]
pub fn twiddle<T: Float>(k: u32, Circle { n, quarter_step }: Circle<T>) -> Complex<T> {
    let quarter = (k as f32 * (4.0 / n as f32) + 0.5) as u32;
    let angle =
        k.wrapping_mul(4).wrapping_sub(quarter.wrapping_mul(n)).cast_signed().cast::<T>() * quarter_step;
    let square = angle * angle;
    let mut cos = T::ZERO;
    let mut sin = T::ZERO;
    #[unroll]
    for term in (1..const { if size_of::<T>() == 4 { 5 } else { 9 } }).rev() {
        cos = (cos + TAYLOR[2 * term].cast::<T>()) * square;
        sin = (sin + TAYLOR[2 * term + 1].cast::<T>()) * square;
    }
    rotated(Complex { re: T::ONE + cos, im: -(angle + angle * sin) }, quarter as usize)
}

/// `sum + x * by`, for a constant `by`.
#[device]
fn add_scaled<T: Float>(sum: Complex<T>, x: Complex<T>, by: f64) -> Complex<T> {
    if by == 0.0 { sum } else { plus(sum, scaled(x, by.cast(), by.cast())) }
}

/// The transform of the first `n` points, by its definition. Points `j` and `n - j` share their products.
#[device]
fn direct_transform<T: Float>(x: [Complex<T>; MOST_RADIX], n: usize) -> [Complex<T>; MOST_RADIX] {
    let mut out = x;
    #[unroll]
    for k in 0..n / 2 + 1 {
        let mut even = match (n % 2, k % 2) {
            (0, 0) => plus(x[0], x[n / 2]),
            (0, _) => minus(x[0], x[n / 2]),
            _ => x[0],
        };
        let mut odd = scaled(minus(x[1], x[n - 1]), COS_SIN[n][k][1].cast(), COS_SIN[n][k][1].cast());
        #[unroll]
        for j in 1..n.div_ceil(2) {
            let [cos, sin] = COS_SIN[n][j * k % n];
            even = add_scaled(even, plus(x[j], x[n - j]), cos);
            odd = add_scaled(odd, minus(x[j], x[n - j]), if j > 1 { sin } else { 0.0 });
        }
        if k == 0 || 2 * k == n {
            out[k] = even;
        } else {
            (out[k], out[n - k]) = (plus(even, rotated(odd, 1)), minus(even, rotated(odd, 1)));
        }
    }
    out
}

/// The transform of the first `n` points, for a constant `n`. It is one Cooley-Tukey step over `rows` by
/// `columns`.
#[device]
#[allow(clippy::needless_range_loop)]
pub fn butterfly<T: Float>(x: [Complex<T>; MOST_RADIX], n: usize) -> [Complex<T>; MOST_RADIX] {
    const ROWS: [usize; MOST_RADIX + 1] = [1, 1, 1, 1, 1, 1, 2, 1, 2, 3, 2, 1, 3, 1, 2, 3, 4];
    let rows = ROWS[n];
    let columns = n / rows;
    let mut twiddled = x;
    let mut out = x;
    #[unroll]
    for row in 0..rows {
        let line = direct_transform(std::array::from_fn(|j| x[(row + rows * j) % MOST_RADIX]), columns);
        #[unroll]
        for k in 0..columns {
            let [cos, sin] = COS_SIN[n][row * k];
            twiddled[k * rows + row] = match (4 * row * k).is_multiple_of(n) {
                true => rotated(line[k], 4 * row * k / n),
                false => times(line[k], Complex { re: cos.cast(), im: (-sin).cast() }),
            };
        }
    }
    #[unroll]
    for k in 0..columns {
        let line = direct_transform(std::array::from_fn(|row| twiddled[(k * rows + row) % MOST_RADIX]), rows);
        #[unroll]
        for row in 0..rows {
            out[k + columns * row] = line[row];
        }
    }
    out
}
