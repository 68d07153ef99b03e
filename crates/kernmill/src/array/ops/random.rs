//! Random arrays, from a counter-based generator.
//!
//! Each element depends only on the key and its own flat index, so a random array fuses like any other, and
//! is the same however its threads are laid out. One step of the generator gives four words, which a vec4 of
//! elements shares.

use std::f32::consts::FRAC_PI_4;
use std::ops::Range;

use kernmill_lang::device_fn::Erased;
use kernmill_lang::number::Wide;
use kernmill_lang::rng::started;

use super::map::Operand;
use super::math::polynomial;
use crate::array::build::handle::validate_shape;
use crate::array::build::view::stretch;
use crate::array::graph::node::NodeOp;
use crate::runtime::recording::trace::TraceId;
use crate::{Array, Device, DeviceFn, Element, Float, Integer, Number, Rng, device, device_fn};

/// What a random array is a function of. One key always gives the same numbers, so use each once, and
/// derive more with [`split`](Self::split) or [`fold`](Self::fold).
///
/// An `Array<RandomKey>` with no axes serves as its key does. A [`compile`](crate::compile)d function takes
/// that.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let [first, second] = RandomKey::new(7).split();
/// let draw = |key: RandomKey| Array::<f32>::uniform(&device, [4], key).to_vec();
/// assert_eq!(draw(first)?, draw(first)?);
/// assert_ne!(draw(first)?, draw(second)?);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
#[repr(C)]
pub struct RandomKey {
    words: [u32; 2],
}

impl RandomKey {
    /// The key of this seed.
    pub fn new(seed: u64) -> Self {
        Self { words: [seed as u32, (seed >> 32) as u32] }
    }

    /// A key that is independent of this one, and of those for other numbers, such as other steps of a loop.
    #[must_use]
    pub fn fold(self, number: u64) -> Self {
        folded(self, number as u32, (number >> 32) as u32)
    }

    /// The keys that [`fold`](Self::fold) gives for `0..N`.
    pub fn split<const N: usize>(self) -> [Self; N] {
        std::array::from_fn(|number| self.fold(number as u64))
    }
}

impl Array<RandomKey> {
    /// [`RandomKey::fold`] of each key.
    #[track_caller]
    pub fn fold_keys(&self, number: impl Operand<u32>) -> Self {
        self.zip("fold_keys", number, device_fn!(|key: RandomKey, number: u32| folded(key, number, 0)), false)
    }

    /// [`RandomKey::split`] of each key.
    pub fn split_keys<const N: usize>(&self) -> [Self; N] {
        std::array::from_fn(|number| self.fold_keys(number as u32))
    }
}

/// It draws the new key from streams whose numbers no array is long enough to reach.
#[device]
fn folded(key: RandomKey, low: u32, high: u32) -> RandomKey {
    let mut first = started(key.words, [!high, u32::MAX]);
    let mut second = started([first.next_u32(), first.next_u32()], [!low, u32::MAX]);
    RandomKey { words: [second.next_u32(), second.next_u32()] }
}

#[device]
fn stream(key: RandomKey, number: usize) -> Rng {
    started(key.words, [number as u32, (number as u64 >> 32) as u32])
}

#[device]
fn pick<T: Copy>(place: usize, first: T, second: T, third: T, fourth: T) -> T {
    let (even, odd) = if place < 2 { (first, second) } else { (third, fourth) };
    if place.is_multiple_of(2) { even } else { odd }
}

/// The `place`th word of a stream.
#[device]
fn word(key: RandomKey, number: usize, place: usize) -> u32 {
    let mut rng = stream(key, number);
    pick(place, rng.next_u32(), rng.next_u32(), rng.next_u32(), rng.next_u32())
}

/// Box and Muller's method, in which each two words give two numbers. The angle is drawn within a quarter
/// turn, where short series are enough, and two more bits swap and negate its sides.
#[device]
fn normal(key: RandomKey, vec4: usize, component: usize) -> f32 {
    let radial = word(key, vec4, component & 2);
    let angular = word(key, vec4, component | 1);
    let radius = (-2.0 * (radial as f32).mul_add(1.0 / 4_294_967_296.0, 0.5 / 4_294_967_296.0).ln()).sqrt();
    let x = ((angular as i32 >> 8) as f32).mul_add(FRAC_PI_4 / 8_388_608.0, FRAC_PI_4 / 16_777_216.0);
    let xx = x * x;
    let sine = (x * xx).mul_add(polynomial(xx, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0]), x);
    let cosine = polynomial(xx, [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    let side = if (angular as usize ^ component).is_multiple_of(2) { sine } else { cosine };
    side * if angular & 2 == 0 { radius } else { -radius }
}

/// The high and low words of a product.
#[device]
fn multiply(a: u32, b: u32) -> (u32, u32) {
    let a_low = a & 0xFFFF;
    let a_high = a >> 16;
    let b_low = b & 0xFFFF;
    let b_high = b >> 16;
    let middle = a_high * b_low + ((a_low * b_low) >> 16);
    (a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16), a.wrapping_mul(b))
}

/// `count` times a random fraction of 96 bits, rounded down, in words that any device has.
#[device]
fn below(rng: &mut Rng, count: [u32; 2]) -> [u32; 2] {
    let mut product = [0u32; 2];
    for _ in 0..3 {
        let word = rng.next_u32();
        let (low_carry, low) = multiply(word, count[0]);
        let (high_carry, high) = multiply(word, count[1]);
        let low_carry = low_carry + low.overflowing_add(product[0]).1 as u32;
        let (sum, first) = high.overflowing_add(low_carry);
        let (sum, second) = sum.overflowing_add(product[1]);
        product = [sum, high_carry + first as u32 + second as u32];
    }
    product
}

impl<T: Float> Array<T> {
    /// Uniform in `0.0..1.0`, and the same on every device.
    #[track_caller]
    pub fn uniform(device: &Device, shape: impl AsRef<[usize]>, key: impl Operand<RandomKey>) -> Self {
        // With no more bits than the type has, none rounds up to 1.
        let bits = (1.0 - T::EPSILON.cast::<f64>().log2()) as u32;
        let unit = 0.5f32.powi(bits as i32);
        let function = match size_of::<T>() {
            8 => device_fn!(|key: RandomKey, vec4: usize, component: usize| {
                stream(key, 4 * vec4 + component).next_f64().cast::<T>()
            }),
            _ => device_fn!(|key: RandomKey, vec4: usize, component: usize| {
                ((word(key, vec4, component) >> (32 - bits)) as f32 * unit).cast::<T>()
            }),
        };
        Self::random("uniform", device, shape.as_ref(), key, function)
    }

    /// Normal, with mean 0 and variance 1. Devices draw the same bits, and agree to within rounding.
    #[track_caller]
    pub fn normal(device: &Device, shape: impl AsRef<[usize]>, key: impl Operand<RandomKey>) -> Self {
        let function = match size_of::<T>() {
            8 => device_fn!(|key: RandomKey, vec4: usize, component: usize| {
                stream(key, 4 * vec4 + component).normal_f64().cast::<T>()
            }),
            _ => device_fn!(|key: RandomKey, vec4: usize, component: usize| {
                self::normal(key, vec4, component).cast::<T>()
            }),
        };
        Self::random("normal", device, shape.as_ref(), key, function)
    }
}

impl<T: Number> Array<T> {
    #[track_caller]
    fn random(
        operation: &'static str,
        device: &Device,
        shape: &[usize],
        key: impl Operand<RandomKey>,
        function: DeviceFn<fn(RandomKey, usize, usize) -> T>,
    ) -> Self {
        let key = key.into_array(device, &[]).node;
        Self::attempt(operation, device, &[&key], || {
            validate_shape(shape)?;
            if !key.shape.is_empty() {
                return Err("the key must have no axes".into());
            }
            if key.trace == TraceId::NONE && !key.trace.is_current() {
                let rule = "every call of a compiled function would draw the same numbers: \
                            make the key one of its inputs, by `device.scalar(key)`";
                return Err(rule.into());
            }
            Ok(Self::lazy(device, shape, NodeOp::Generate(Erased::new(&function)), [stretch(&key, shape)]))
        })
    }
}

impl Array<u32> {
    /// Every bit is random.
    #[track_caller]
    pub(super) fn words(device: &Device, shape: &[usize], key: impl Operand<RandomKey>) -> Self {
        Self::random("words", device, shape, key, device_fn!(self::word))
    }
}

impl<T: Integer> Array<T> {
    /// Uniform within `range`, and the same on every device.
    #[track_caller]
    pub fn integers(
        device: &Device,
        shape: impl AsRef<[usize]>,
        range: Range<T>,
        key: impl Operand<RandomKey>,
    ) -> Self {
        let (start, count) = match [range.start, range.end].map(T::widen) {
            [Wide::Integer(start), Wide::Integer(end)] if start < end => (start as u64, (end - start) as u64),
            _ => {
                return Self::attempt("integers", device, &[], || {
                    Err(format!("the range {range:?} is empty").into())
                });
            }
        };
        let count = [count as u32, (count >> 32) as u32];
        let function = match size_of::<T>() {
            8 => device_fn!(|key: RandomKey, vec4: usize, component: usize| {
                let [low, high] = below(&mut stream(key, 4 * vec4 + component), count);
                start.wrapping_add((high as u64) << 32 | low as u64).cast::<T>()
            }),
            _ => device_fn!(|key: RandomKey, vec4: usize, component: usize| {
                (start as u32)
                    .wrapping_add(below(&mut stream(key, 4 * vec4 + component), count)[0])
                    .cast::<T>()
            }),
        };
        Self::random("integers", device, shape.as_ref(), key, function)
    }
}
