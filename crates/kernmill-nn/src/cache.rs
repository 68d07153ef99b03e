//! The keys and values that a decoder has seen so far.

use kernmill::prelude::*;

use crate::attention::{Attention, attention};
use crate::real::Real;

/// The keys and values of the tokens so far, for each layer of a decoder.
///
/// Its shapes never change, and its length is on the device, so one compiled step serves every position. It is written in place
/// unless a clone of it is kept.
#[derive(Clone, Debug, Params)]
pub struct KvCache<T: Real> {
    /// Each array is `[batch, heads, capacity, size]`.
    layers: Vec<[Array<T>; 2]>,
    len: Array<u32>,
    /// Until it is advanced: how many tokens the layers are adding, and the length with those. One sum then serves every layer.
    next: Option<(Setting<usize>, Array<u32>)>,
}

impl<T: Real> KvCache<T> {
    /// An empty one for so many `layers`, each of `[batch, heads, capacity, size]`. To pass the capacity is a fault.
    #[track_caller]
    pub fn new(device: &Device, layers: usize, shape: [usize; 4]) -> Self {
        let layer = |_| [Array::zeros(device, shape), Array::zeros(device, shape)];
        Self { layers: (0..layers).map(layer).collect(), len: device.scalar(0), next: None }
    }

    /// The positions of the next so many `tokens`.
    #[track_caller]
    pub fn positions(&self, tokens: usize) -> Array<u32> {
        Array::arange(self.len.device(), 0, tokens as u32, 1) + &self.len
    }

    /// Adds the next tokens' `k` and `v` to one `layer`, and gives the causal [`attention`] of `q` over all that it then has.
    ///
    /// A mask or a bias spans the cache's capacity. `lengths` are an error.
    #[track_caller]
    pub fn attend(&mut self, layer: usize, [q, k, v]: [&Array<T>; 3], options: Attention) -> Array<T> {
        Array::operation("attention", (q, k, v), || {
            if options.has_lengths() {
                return Err(
                    "a cache has one length for all of its sequences: leave padding out with a `mask`".into(),
                );
            }
            let (count, end) = (self.layers.len(), self.len_with(k.shape().get(2).copied().unwrap_or(0)));
            let [keys, values] = self
                .layers
                .get_mut(layer)
                .ok_or(format!("the cache has {count} layers, and no layer {layer}"))?;
            *keys = keys.dynamic_update(2, &self.len, k);
            *values = values.dynamic_update(2, &self.len, v);
            Ok(attention(q, keys, values, options.causal().queries_last().lengths(&end)))
        })
    }

    /// Counts so many `tokens`, once every layer has them.
    #[track_caller]
    pub fn advance(&mut self, tokens: usize) {
        (self.len, self.next) = (self.len_with(tokens), None);
    }

    #[track_caller]
    fn len_with(&mut self, tokens: usize) -> Array<u32> {
        self.next.take_if(|(known, _)| known.0 != tokens);
        self.next.get_or_insert_with(|| (Setting(tokens), &self.len + tokens as u32)).1.clone()
    }
}
