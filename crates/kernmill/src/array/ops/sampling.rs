//! Random permutations, and draws among categories.

use kernmill_lang::device_fn::Erased;

use super::map::{Operand, apply};
use super::random::RandomKey;
use super::reduce::Keep;
use crate::ops::{Order, Side};
use crate::{Array, Device, Element, Float, Number, device_fn};

impl Array<u32> {
    /// The numbers below `len` in a random order, which is the same on every device.
    #[track_caller]
    pub fn permutation(device: &Device, len: usize, key: impl Operand<RandomKey>) -> Self {
        let key = key.into_array(device, &[]);
        Self::attempt("permutation", device, &[&key.node], || {
            // Two stable sorts order them by a key of 64 bits, in which ties are too rare to matter.
            let [low, high] = key.split_keys().map(|key| Self::words(device, &[len], key));
            Ok(high.sort_with_values(&low.argsort(0), 0, Order::Ascending).1)
        })
    }
}

impl<T: Element> Array<T> {
    /// Its slices along `axis`, in the order of a [`permutation`](Array::permutation).
    #[track_caller]
    pub fn shuffle(&self, axis: isize, key: impl Operand<RandomKey>) -> Self {
        self.then("shuffle", || {
            Ok(self.take(&Array::permutation(self.device(), self.shape()[self.axis(axis)?], key), axis))
        })
    }
}

impl<T: Float> Array<T> {
    /// An index along `axis` for each line of logits, drawn with the probabilities of their [`softmax`](Self::softmax).
    ///
    /// A logit of negative infinity is never drawn. A line is a fault unless its greatest logit is finite.
    #[track_caller]
    pub fn categorical(&self, axis: isize, key: impl Operand<RandomKey>) -> Array<u32> {
        self.then("categorical", || {
            if self.shape()[self.axis(axis)?] == 0 {
                return Err("there are no categories to draw".into());
            }
            let logits = self.stop_gradient().working();
            let greatest = logits.max_axis(Keep(axis));
            // The greatest after Gumbel noise is such a draw.
            let noise = device_fn!(|word: u32| {
                let uniform = (word as f32)
                    .mul_add(1.0 / 4_294_967_296.0, 0.5 / 4_294_967_296.0)
                    .min(1.0 - f32::EPSILON / 2.0);
                -(-(-uniform).ln_1p()).ln()
            });
            let noise = Array::words(self.device(), self.shape(), key).map(noise);
            let drawn = ((logits - &greatest).cast::<f32>() + noise).argmax_axis(Keep(axis));
            let checked = device_fn!(|drawn: u32, greatest: T::Working| {
                assert!(
                    greatest.is_finite(),
                    "categorical: the greatest logit is {greatest}, and must be finite"
                );
                drawn
            });
            Ok(apply("categorical", &[&drawn.node, &greatest.node], Erased::new(&checked), true)
                .squeeze_axis(axis))
        })
    }

    /// So many indices along the last axis for each line of weights, drawn in proportion to those, with replacement.
    ///
    /// It is a fault if a weight is negative or not finite, or if all in a line are zero. It needs
    /// [`Feature::Int64`](crate::Feature).
    #[track_caller]
    pub fn multinomial(&self, draws: usize, key: impl Operand<RandomKey>) -> Array<u32> {
        self.then("multinomial", || {
            let (len, lines) = self.shape().split_last().ok_or("it must have an axis")?;
            // The weights become whole numbers, so that their running sum is exact and never falls.
            let scale = (1u64 << (62 - len.next_power_of_two().ilog2())) as f32;
            let whole = device_fn!(|weight: T::Working, greatest: T::Working| {
                let zero = 0f32.cast::<T::Working>();
                assert!(weight >= zero && weight.is_finite(), "multinomial: a weight is {weight}");
                assert!(greatest > zero, "multinomial: a line has no weight above zero");
                ((weight / greatest).cast::<f32>() * scale) as u64
            });
            let weights = self.stop_gradient().working();
            let inputs = [&weights.node, &weights.max_axis(Keep(-1)).node];
            let sums = apply::<u64>("multinomial", &inputs, Erased::new(&whole), true).cumsum(-1);
            let random = Array::integers(self.device(), [lines, &[draws]].concat(), 0..u64::MAX, key);
            let below = device_fn!(|random: u64, total: u64| {
                let [a, b] = [random, total].map(|x| [x >> 32, x & 0xFFFF_FFFF]);
                a[0] * b[0] + ((a[0] * b[1]) >> 32) + ((a[1] * b[0]) >> 32)
            });
            let places =
                random.zip("multinomial", sums.slice_axis(-1, len.saturating_sub(1)..), below, false);
            Ok(sums.searchsorted_axis(-1, &places, Side::Right))
        })
    }
}
