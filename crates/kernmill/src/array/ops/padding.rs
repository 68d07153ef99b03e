//! Padding, with a constant or with the array's own elements.

use super::selection::sealed::Selection as _;
use crate::array::build::handle::validate_shape;
use crate::array::graph::strided::{Dims, Strided};
use crate::ops::numbers::CastIndex;
use crate::{Array, Element, Integer, device, device_fn};

/// What lies beyond an array's ends. Each shows `a b c` with two more elements on either side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
#[repr(u32)]
#[non_exhaustive]
pub enum Padding {
    /// `a a a b c c c`
    Edge,
    /// `c b a b c b a`
    Reflect,
    /// `b a a b c c b`
    Symmetric,
    /// `b c a b c a b`
    Wrap,
}

impl<T: Element> Array<T> {
    /// With so many elements of `value` before and after, for each axis.
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, value: T) -> Self {
        let widths = widths.as_ref();
        self.then("pad", || {
            let shape = self.padded_shape(widths)?;
            let inside = self.shape().iter().zip(widths).map(|(len, &(before, _))| before..before + len);
            let (_, place) = Vec::from_iter(inside).locate(&shape, 0)?;
            Ok(Self::of(Self::constant(self.device(), &shape, value).node.overlaid(&self.node, place)))
        })
    }

    /// As [`pad`](Self::pad), with its own elements. A width may be greater than its axis's length.
    #[track_caller]
    pub fn pad_with(&self, widths: impl AsRef<[(usize, usize)]>, padding: Padding) -> Self {
        let widths = widths.as_ref();
        self.then("pad_with", || match self.padded_shape(widths)? {
            shape if shape == self.node.shape => Ok(self.clone()),
            shape if shape.contains(&0) => Ok(Self::of(self.node.zeros(&shape))),
            _ if self.is_empty() => Err("an axis with no elements has none to pad with".into()),
            shape if self.len() <= u32::MAX as usize => {
                Ok(self.fetched(&self.sources::<u32>(&shape, widths, padding)))
            }
            shape => Ok(self.fetched(&self.sources::<u64>(&shape, widths, padding))),
        })
    }

    fn padded_shape(&self, widths: &[(usize, usize)]) -> Result<Dims, String> {
        if widths.len() != self.rank() {
            return Err(format!("the widths {widths:?} must have one pair for each axis"));
        }
        let padded = |(len, (before, after)): (&usize, &(usize, usize))| {
            len.saturating_add(*before).saturating_add(*after)
        };
        let shape = Dims::from_iter(self.shape().iter().zip(widths).map(padded));
        validate_shape(&shape).map(|_| shape)
    }

    /// The flat index of the element that each place of the padded `shape` takes.
    fn sources<P: Integer>(&self, shape: &[usize], widths: &[(usize, usize)], padding: Padding) -> Array<P> {
        let strides = Strided::dense(self.shape()).strides;
        let of_axis = |axis: usize| {
            let (len, before, stride) = (self.shape()[axis], widths[axis].0, strides[axis] as usize);
            let offset = device_fn!(|vec4: usize, component: usize| {
                (stride * source(4 * vec4 + component, before, len, padding)).cast::<P>()
            });
            Array::generate(self.device(), &[shape[axis]], offset).along_axis(axis, shape.len())
        };
        (1..shape.len()).fold(of_axis(0), |sum, axis| sum + of_axis(axis))
    }
}

/// The element of an axis of `len` that is at this `place`, once so many have been put `before` it.
#[device]
fn source(place: usize, before: usize, len: usize, padding: Padding) -> usize {
    if before <= place && place - before < len {
        return place - before;
    }
    let period = match padding {
        Padding::Edge => return if place < before { 0 } else { len - 1 },
        Padding::Reflect => 2 * len - 2,
        Padding::Symmetric => 2 * len,
        Padding::Wrap => len,
    };
    let period = period.max(1);
    let phase = (place + period - before % period) % period;
    if phase < len { phase } else { period - phase - usize::from(matches!(padding, Padding::Symmetric)) }
}
