//! Roots of unity, and the short transforms that need only constant ones.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::plan::RADIX;
use crate::{Complex, Float, Number, device};

/// `exp(-2πi k/n)`, on the host.
pub fn root<T: Float>(k: u64, n: u64) -> Complex<T> {
    let (quarter, rest) = (4 * (k % n) / n, 4 * (k % n) % n);
    let (sin, cos) = (FRAC_PI_2 * rest as f64 / n as f64).sin_cos();
    let (re, im) = [(cos, -sin), (-sin, -cos), (-cos, sin), (sin, cos)][quarter as usize];
    Complex::new(re.cast(), im.cast())
}

/// The terms of Taylor's series for the cosine and the sine, by turns.
const TERMS: [f64; 32] = {
    let (mut terms, mut k) = ([1.0; 32], 2);
    while k < terms.len() {
        terms[k] = -terms[k - 2] / (k * (k - 1)) as f64;
        k += 1;
    }
    terms
};

/// The cosine and sine of `2π k/n`, at `[n][k]`. Those that are whole are exact.
const CIRCLES: [[[f64; 2]; RADIX]; RADIX + 1] = {
    let (mut circles, mut at) = ([[[0.0; 2]; RADIX]; RADIX + 1], RADIX);
    while at < RADIX * (RADIX + 1) {
        let (n, k) = (at / RADIX, at % RADIX);
        let quarter = (8 * k + n) / (2 * n);
        let angle = TAU * (4.0 * k as f64 - (quarter * n) as f64) / (4 * n) as f64;
        let (mut cos, mut sin, mut term) = (0.0, 0.0, TERMS.len());
        while term > 0 {
            term -= 2;
            (cos, sin) = (cos * angle * angle + TERMS[term], sin * angle * angle + TERMS[term + 1] * angle);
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

/// `x` times `-i` to this power.
#[device]
pub fn quartered<T: Float>(x: Complex<T>, power: usize) -> Complex<T> {
    let x = if power & 1 != 0 { Complex { re: x.im, im: -x.re } } else { x };
    if power & 2 != 0 { Complex { re: -x.re, im: -x.im } } else { x }
}

/// A circle of `n` steps, and the angle of a quarter of one.
pub type Circle<T> = (u32, T);

pub fn circle<T: Float>(n: usize) -> Circle<T> {
    (n as u32, (FRAC_PI_2 / n as f64).cast())
}

/// As [`root`], in a kernel, for `k` up to `n`. The angle is reduced in integers, so a long circle is as accurate as
/// a short one, and no table of its size is needed.
#[device(fast_math)]
pub fn turn<T: Float>(k: u32, (n, step): Circle<T>) -> Complex<T> {
    let quarter = (k as f32 * (4.0 / n as f32) + 0.5) as u32;
    let angle = k.wrapping_mul(4).wrapping_sub(quarter.wrapping_mul(n)).cast_signed().cast::<T>() * step;
    let (square, mut cos, mut sin) = (angle * angle, T::ZERO, T::ZERO);
    #[unroll]
    for term in (1..const { if size_of::<T>() == 4 { 5 } else { 9 } }).rev() {
        cos = (cos + TERMS[2 * term].cast::<T>()) * square;
        sin = (sin + TERMS[2 * term + 1].cast::<T>()) * square;
    }
    quartered(Complex { re: T::ONE + cos, im: -(angle + angle * sin) }, quarter as usize)
}

/// `sum + x * by`, for a constant `by`.
#[device]
fn add_scaled<T: Float>(sum: Complex<T>, x: Complex<T>, by: f64) -> Complex<T> {
    if by == 0.0 { sum } else { plus(sum, scaled(x, by.cast(), by.cast())) }
}

/// The transform of the first `n`, by its definition. Points `j` and `n - j` share their products.
#[device]
fn by_pairs<T: Float>(x: [Complex<T>; RADIX], n: usize) -> [Complex<T>; RADIX] {
    let mut out = x;
    #[unroll]
    for k in 0..n / 2 + 1 {
        let mut even = match (n % 2, k % 2) {
            (0, 0) => plus(x[0], x[n / 2]),
            (0, _) => minus(x[0], x[n / 2]),
            _ => x[0],
        };
        let mut odd = scaled(minus(x[1], x[n - 1]), CIRCLES[n][k][1].cast(), CIRCLES[n][k][1].cast());
        #[unroll]
        for j in 1..n.div_ceil(2) {
            let [cos, sin] = CIRCLES[n][j * k % n];
            even = add_scaled(even, plus(x[j], x[n - j]), cos);
            odd = add_scaled(odd, minus(x[j], x[n - j]), if j > 1 { sin } else { 0.0 });
        }
        if k == 0 || 2 * k == n {
            out[k] = even;
        } else {
            (out[k], out[n - k]) = (plus(even, quartered(odd, 1)), minus(even, quartered(odd, 1)));
        }
    }
    out
}

/// The transform of the first `n`, which is a constant.
#[device]
#[allow(clippy::needless_range_loop)]
pub fn short_transform<T: Float>(x: [Complex<T>; RADIX], n: usize) -> [Complex<T>; RADIX] {
    const ROWS: [usize; RADIX + 1] = [1, 1, 1, 1, 1, 1, 2, 1, 2, 3, 2, 1, 3, 1, 2, 3, 4];
    let (rows, columns, mut turned, mut out) = (ROWS[n], n / ROWS[n], x, x);
    #[unroll]
    for row in 0..rows {
        let line = by_pairs(std::array::from_fn(|j| x[(row + rows * j) % RADIX]), columns);
        #[unroll]
        for k in 0..columns {
            let [cos, sin] = CIRCLES[n][row * k];
            turned[k * rows + row] = match (4 * row * k).is_multiple_of(n) {
                true => quartered(line[k], 4 * row * k / n),
                false => times(line[k], Complex { re: cos.cast(), im: (-sin).cast() }),
            };
        }
    }
    #[unroll]
    for k in 0..columns {
        let line = by_pairs(std::array::from_fn(|row| turned[(k * rows + row) % RADIX]), rows);
        #[unroll]
        for row in 0..rows {
            out[k + columns * row] = line[row];
        }
    }
    out
}
