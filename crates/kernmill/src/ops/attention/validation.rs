//! Checks that the tensors of an attention fit together.

use super::Attention;
use super::mask::MOST_TOKENS;
use crate::tile::argument::TensorLayout;
use crate::tile::{Multiplicand, TilePath};
use crate::{Device, Error, ErrorKind, Result, Slice};

/// The largest size of a head.
const LARGEST_SIZE: usize = 256;

/// The lengths of the axes.
#[derive(Clone, Copy)]
pub struct AttentionShape {
    pub batch: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub key_size: usize,
    pub value_size: usize,
}

impl AttentionShape {
    /// How many query heads share a head of keys.
    pub fn group(self) -> usize {
        self.heads / self.key_heads.max(1)
    }

    pub fn size(self) -> usize {
        self.key_size.max(self.value_size)
    }

    pub fn of_output(self) -> [usize; 4] {
        [self.batch, self.heads, self.queries, self.value_size]
    }

    /// How many queries there are in all.
    pub fn rows(self) -> usize {
        self.batch.saturating_mul(self.heads).saturating_mul(self.queries)
    }
}

impl<T: Multiplicand<Accumulator = f32>> Attention<'_, T> {
    pub(super) fn device(&self) -> &Device {
        self.q.slice.device()
    }

    pub(super) fn validate(&self) -> Result<(AttentionShape, TilePath)> {
        let [batch, heads, queries, key_size] = self.q.shape();
        let [_, key_heads, keys, _] = self.k.shape();
        let value_size = self.v.shape()[3];
        self.validate_tensor("q", self.q.slice, &self.q.layout, self.q.shape(), false)?;
        self.validate_tensor("k", self.k.slice, &self.k.layout, [batch, key_heads, keys, key_size], false)?;
        self.validate_tensor("v", self.v.slice, &self.v.layout, [batch, key_heads, keys, value_size], false)?;
        self.lengths.map_or(Ok(()), |lengths| lengths.validate("lengths", self.device(), batch))?;

        let shape = AttentionShape { batch, heads, key_heads, queries, keys, key_size, value_size };
        // The other paths keep their left operands in shared memory, where many cards have no room for the largest.
        let is_too_wide = shape.size() * size_of::<T>() > 2 * LARGEST_SIZE;
        let best = match TilePath::best(self.device()) {
            TilePath::Cooperative if T::IS_F16 => TilePath::Cooperative,
            best @ (TilePath::Mma | TilePath::Hopper) if !is_too_wide => best,
            _ => TilePath::Plain,
        };
        let path = self.path.unwrap_or(best);
        let (kind, rule) = if !heads.is_multiple_of(key_heads) || heads < key_heads {
            (
                ErrorKind::InvalidArgument,
                format!("the {heads} heads of `q` must be whole groups for the {key_heads} of `k`"),
            )
        } else if !self.scale.is_finite() {
            (ErrorKind::InvalidArgument, format!("the scale {} must be finite", self.scale))
        } else if self.splits == Some(0) {
            (ErrorKind::InvalidArgument, "there must be at least one split".into())
        } else if shape.size() > LARGEST_SIZE {
            (
                ErrorKind::Limit,
                format!("a head's size of {} is beyond the limit of {LARGEST_SIZE}", shape.size()),
            )
        } else if queries.max(keys) > MOST_TOKENS {
            (ErrorKind::Limit, format!("{} tokens are beyond the limit of {MOST_TOKENS}", queries.max(keys)))
        } else if !TilePath::all(self.device()).contains(&path) {
            (ErrorKind::Unsupported, format!("{} has no {path:?} path", self.device()))
        } else {
            return Ok((shape, path));
        };
        Err(Error::new(kind, rule))
    }

    pub(super) fn validate_tensor(
        &self,
        name: &str,
        slice: &Slice<T>,
        layout: &TensorLayout<4>,
        shape: [usize; 4],
        is_written: bool,
    ) -> Result<()> {
        slice.validate(name, self.device(), slice.len())?;
        layout
            .validate(slice.len(), is_written)
            .map_err(|problem| Error::invalid(format!("`{name}`: {problem}")))?;
        if layout.shape != shape {
            return Err(Error::invalid(format!(
                "`{name}` must have the shape {shape:?}, and has {:?}",
                layout.shape
            )));
        }
        Ok(())
    }
}
