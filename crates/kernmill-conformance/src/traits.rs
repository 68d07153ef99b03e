//! Methods, operators, traits and generics on users' types, from this crate and from another.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Mul, Neg, Sub};

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_fixture::{Tally, Weigh, hash as renamed};
use kernmill_testkit::{agree, cases, pairs, sentinel};

cases!(
    operators_and_methods_work_on_generic_structs,
    traits_have_defaults_overrides_and_constants,
    a_trait_may_reuse_stds_method_names,
    bounds_from_std_work_in_generic_code,
    a_compound_assignment_keeps_rusts_order,
    marked_comparisons_are_called,
    another_crates_functions_types_and_kernels_work,
);

#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Vector<T, const N: usize>([T; N]);

#[device]
impl<T: Number, const N: usize> Vector<T, N> {
    const ZERO: Self = Self([T::ZERO; N]);

    fn splat(value: T) -> Self {
        Self([value; N])
    }

    fn dot(&self, other: &Self) -> T {
        self.0.iter().zip(&other.0).map(|(&a, &b)| a * b).sum()
    }

    fn map<U: Number>(self, change: impl Fn(T) -> U) -> Vector<U, N> {
        Vector(self.0.map(change))
    }

    fn first_mut(&mut self) -> &mut T {
        &mut self.0[0]
    }
}

#[device]
impl<T: Number, const N: usize> Add for Vector<T, N> {
    type Output = Self;

    fn add(mut self, other: Self) -> Self::Output {
        self += other;
        self
    }
}

#[device]
impl<T: Number, const N: usize> AddAssign for Vector<T, N> {
    fn add_assign(&mut self, other: Self) {
        for k in 0..N {
            self.0[k] += other.0[k];
        }
    }
}

#[device]
impl<T, const N: usize> Neg for Vector<T, N>
where
    T: Number + Neg<Output = T>,
{
    type Output = Self;

    fn neg(self) -> Self {
        self.map(|x| -x)
    }
}

#[device]
impl<const N: usize> Mul<Vector<i32, N>> for i32 {
    type Output = Vector<i32, N>;

    fn mul(self, vector: Vector<i32, N>) -> Vector<i32, N> {
        vector.map(|x| self * x)
    }
}

#[device]
impl<const N: usize> Sub for &Vector<i32, N> {
    type Output = Vector<i32, N>;

    fn sub(self, other: Self) -> Vector<i32, N> {
        *self + -*other
    }
}

#[device]
impl From<i32> for Vector<i32, 2> {
    fn from(x: i32) -> Self {
        Self([x, -x])
    }
}

async fn operators_and_methods_work_on_generic_structs(device: Device) -> Result<()> {
    agree!(device, pairs(&[Vector([1, -2]), Vector([30, 4])]), |[a, b]: [Vector<i32, 2>; 2]| {
        let mut total = Vector::ZERO;
        total += 3 * a + Vector::splat(a.dot(&b));
        *total.first_mut() -= 1;
        let (from, to) = (&a, &b);
        [total, to - from, Vector::from(a.0[0]) + b.0[1].into(), a.map(|x| x as u8).map(i32::from)]
    });
    Ok(())
}

#[device]
trait Shape {
    const SIDES: u32;
    type Size: Number;

    fn unit() -> Self;
    fn area(&self) -> Self::Size;

    fn describe(&self) -> u32 {
        100 * Self::SIDES + self.area().cast::<u32>()
    }
}

struct Square(u32);
struct Triangle {
    base: f32,
}

#[device]
impl Square {
    fn area(&self) -> u32 {
        self.0 * self.0
    }
}

#[device]
impl Shape for Square {
    const SIDES: u32 = 4;
    type Size = u32;

    fn unit() -> Self {
        Self(1)
    }

    fn area(&self) -> u32 {
        Square::area(self) + 1
    }
}

#[device]
impl Shape for Triangle {
    const SIDES: u32 = 3;
    type Size = f32;

    fn unit() -> Self {
        Triangle { base: 2.0 }
    }

    fn area(&self) -> f32 {
        self.base * self.base / 2.0
    }

    fn describe(&self) -> u32 {
        self.area() as u32
    }
}

#[device]
fn with_unit<S: Shape>(shape: &S) -> u32 {
    shape.describe() + 1000 * <S as Shape>::unit().describe() + S::SIDES
}

async fn traits_have_defaults_overrides_and_constants(device: Device) -> Result<()> {
    agree!(device, [2u32, 6], |a: u32| {
        [
            with_unit(&Square(a)),
            with_unit(&Triangle { base: a as f32 }),
            Square(a).area(),
            Shape::area(&Square(a)),
        ]
    });
    Ok(())
}

/// Each impl differs from std's method, to show which was called.
#[device]
trait Real: Copy + Add<Output = Self> {
    const OFFSET: Self;

    fn abs(self) -> Self;
    fn signum(self) -> Self;
}

#[device]
impl Real for f32 {
    const OFFSET: f32 = 0.5;

    fn abs(self) -> f32 {
        f32::abs(self) + 100.0
    }

    fn signum(self) -> f32 {
        self.signum() * 2.0
    }
}

#[device]
impl Real for u32 {
    const OFFSET: u32 = 7;

    fn abs(self) -> u32 {
        self + 1
    }

    fn signum(self) -> u32 {
        9
    }
}

#[device]
fn through_the_trait<T: Real>(x: T) -> T {
    x.abs() + x.signum() + T::OFFSET
}

#[device]
trait Squash {
    fn tanh(self) -> Self;
}

#[device]
impl<T: Float> Squash for T {
    fn tanh(self) -> T {
        self.clamp(-T::ONE, T::ONE)
    }
}

async fn a_trait_may_reuse_stds_method_names(device: Device) -> Result<()> {
    agree!(device, [-3.0f32, 4.0], |x: f32| {
        let n = (x * x) as u32;
        [
            x.abs(),
            Real::abs(x) + Squash::tanh(x),
            through_the_trait(x),
            through_the_trait(n) as f32,
            (n.abs() + n.signum()) as f32,
        ]
    });
    Ok(())
}

#[device]
fn magnitude<T: Number + Neg<Output = T>>(x: T) -> T {
    if x < T::ZERO { -x } else { x }
}

#[device]
fn spread<T, S>(values: [S; 3]) -> T
where
    T: Copy + Default + PartialOrd + From<u8> + Sub<Output = T>,
    S: Into<T>,
{
    let mut most: T = Default::default();
    for value in values {
        let value = value.into();
        if value > most {
            most = value;
        }
    }
    most - T::from(1)
}

#[device]
fn widened(x: impl Into<i32>) -> i32 {
    x.into()
}

async fn bounds_from_std_work_in_generic_code(device: Device) -> Result<()> {
    agree!(device, [-3i16, 0, 400], |x: i16| {
        let (zeros, nothing) = <([i32; 2], Option<u8>)>::default();
        [
            widened(magnitude(x)),
            magnitude(f32::from(x)) as i32,
            spread::<i32, _>([x, 2, -x]),
            spread::<f32, i16>([x, 2, 1]) as i32,
            i32::from(x > 0) + zeros[1] + nothing.is_none() as i32,
        ]
    });
    Ok(())
}

/// Ordered by its last digit alone.
#[derive(Clone, Copy)]
struct Digit(u32);

#[device]
impl PartialEq for Digit {
    fn eq(&self, other: &Self) -> bool {
        self.0 % 10 == other.0 % 10
    }
}

#[device]
impl PartialOrd for Digit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.0 % 10).partial_cmp(&(other.0 % 10))
    }
}

#[device]
fn count(counter: &mut usize) -> usize {
    *counter += 1;
    *counter - 1
}

#[device]
fn add_across<T: Number>(from: [T; 2]) -> [[T; 2]; 2] {
    let (mut to, [mut first, mut second]) = ([from; 2], [0; 2]);
    to[0][count(&mut first)] += from[count(&mut first)];
    to[1][second] += from[count(&mut second)];
    to
}

/// The right comes first between two plain numbers, and the left in generic code, with a reference, or for `f16`.
async fn a_compound_assignment_keeps_rusts_order(device: Device) -> Result<()> {
    agree!(device, [[1, 10]], |from: [u32; 2]| add_across(from));
    agree!(device, [[1, 10]], |from: [u32; 2]| {
        let (mut to, mut counters, mut untyped) = ([from; 2], [0; 3], [1, 10]);
        to[0][count(&mut counters[0])] += from[count(&mut counters[0])];
        to[1][count(&mut counters[1])] += &from[count(&mut counters[1])];
        untyped[count(&mut counters[2])] += [1, 10][count(&mut counters[2])];
        [to[0], to[1], [untyped[0] as u32, untyped[1] as u32]]
    });
    agree!(device, [[1.0, 10.0].map(f16::from_f32)], |from: [f16; 2]| {
        let (mut to, mut counter) = (from, 0);
        to[count(&mut counter)] += from[count(&mut counter)];
        to
    });
    Ok(())
}

async fn marked_comparisons_are_called(device: Device) -> Result<()> {
    agree!(device, pairs(&[3u32, 13, 21, 9]), |[a, b]: [u32; 2]| {
        let (a, b) = (Digit(a), Digit(b));
        [a == b, a != b, a < b, a <= b, a > b, a >= b]
    });
    Ok(())
}

#[device]
impl Weigh for Vector<u32, 2> {
    fn weight(&self) -> u32 {
        self.dot(self)
    }
}

async fn another_crates_functions_types_and_kernels_work(device: Device) -> Result<()> {
    agree!(device, [0u32, 77], |x: u32| renamed(x) ^ kernmill_fixture::hash(x + 1));
    agree!(device, [[1u32, 2, 3], [5, 5, 5]], |values: [u32; 3]| {
        let mut tally = Tally::default();
        tally.note(kernmill_fixture::tail(&values));
        if tally == Tally::default() { tally } else { tally + tally }
    });
    let mut out = sentinel(&device, 1)?;
    kernmill_fixture::weigh(&device.upload(&[Vector([3u32, 4])])?, &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [50]);
    Ok(())
}
