//! Repeating, rolling and splitting along axes.

use super::reduce::Axes;
use crate::array::build::handle::{Made, validate_shape};
use crate::array::graph::strided::Dims;
use crate::{Array, Element};

/// A split that is refused gives no more parts than this, each of which carries the error.
const MOST_FAILED_PARTS: usize = 1 << 10;

impl<T: Element> Array<T> {
    /// Each element `count` times in a row along `axis`.
    #[track_caller]
    pub fn repeat(&self, count: usize, axis: isize) -> Self {
        self.then("repeat", || {
            let axis = self.axis(axis)?;
            self.repeated(count, axis, axis + 1)
        })
    }

    /// Copies of the whole array, so many along each axis. The `counts` and the shape line up at their ends.
    #[track_caller]
    pub fn tile(&self, counts: impl AsRef<[usize]>) -> Self {
        let counts = counts.as_ref();
        self.then("tile", || {
            let shape = [&vec![1; counts.len().saturating_sub(self.rank())], self.shape()].concat();
            validate_shape(&shape)?;
            let mut axes = (0..shape.len()).rev().zip(counts.iter().rev());
            axes.try_fold(self.reshaped(&shape), |own, (axis, &count)| own.repeated(count, axis, axis))
        })
    }

    /// Makes `axis` longer, by so many copies of each block that the axes from `first` on make up.
    fn repeated(&self, count: usize, axis: usize, first: usize) -> Made<T> {
        let mut shape = self.node.shape.clone();
        shape[axis] = shape[axis].saturating_mul(count);
        if validate_shape(&shape)? == 0 {
            return Ok(Self::of(self.node.zeros(&shape)));
        }
        let [outer, inner] =
            [&self.shape()[..first], &self.shape()[first..]].map(|lens| lens.iter().product());
        Ok(self.reshaped(&[outer, 1, inner]).stretched(&[outer, count, inner])?.reshaped(&shape))
    }

    /// Each element `shift` places on along `axis`. Those that pass one end come back at the other.
    #[track_caller]
    pub fn roll(&self, shift: isize, axis: isize) -> Self {
        self.then("roll", || {
            let len = self.shape()[self.axis(axis)?];
            Ok(match shift.checked_rem_euclid(len as isize).unwrap_or(0) as usize {
                0 => self.clone(),
                moved => {
                    let parts = [len - moved..len, 0..len - moved].map(|part| self.slice_axis(axis, part));
                    Self::concatenate(self.device(), parts, axis)
                }
            })
        })
    }

    /// Moves the frequency zero to the middle of each of these axes.
    #[track_caller]
    pub fn fftshift(&self, axes: impl Axes) -> Self {
        self.rolled_by_halves("fftshift", axes, 1)
    }

    /// The inverse of [`fftshift`](Self::fftshift).
    #[track_caller]
    pub fn ifftshift(&self, axes: impl Axes) -> Self {
        self.rolled_by_halves("ifftshift", axes, -1)
    }

    #[track_caller]
    fn rolled_by_halves(&self, name: &'static str, axes: impl Axes, direction: isize) -> Self {
        self.then(name, || {
            let chosen = axes.unkept_among(self.rank())?;
            let roll = |own: Self, axis: usize| {
                own.roll(direction * (self.shape()[axis] / 2) as isize, axis as isize)
            };
            Ok((0..self.rank()).filter(|&axis| chosen.has(axis)).fold(self.clone(), roll))
        })
    }

    /// So many `parts` of one length along `axis`, which they must divide.
    #[track_caller]
    pub fn split(&self, parts: usize, axis: isize) -> Vec<Self> {
        self.cut("split", parts, axis, |len| match parts {
            1.. if len.is_multiple_of(parts) => Ok((1..parts).map(|part| len / parts * part).collect()),
            _ if parts == 0 => Err("there must be at least one part".into()),
            _ => Err(format!("{len} elements do not make {parts} equal parts: see `array_split`")),
        })
    }

    /// As [`split`](Self::split), but if they do not divide the axis, the first parts have one element more.
    #[track_caller]
    pub fn array_split(&self, parts: usize, axis: isize) -> Vec<Self> {
        self.cut("array_split", parts, axis, |len| match parts {
            0 => Err("there must be at least one part".into()),
            _ => Ok((1..parts).map(|part| len / parts * part + part.min(len % parts)).collect()),
        })
    }

    /// The parts before, between and after these `positions` along `axis`.
    #[track_caller]
    pub fn split_at(&self, positions: impl AsRef<[usize]>, axis: isize) -> Vec<Self> {
        let positions = positions.as_ref();
        self.cut("split_at", positions.len() + 1, axis, |len| {
            match positions.iter().chain([&len]).is_sorted() {
                true => Ok(positions.to_vec()),
                false => Err(format!("the positions {positions:?} must not fall, or pass {len}")),
            }
        })
    }

    /// `positions` takes the axis's length, and gives where each of the parts but the first starts.
    #[track_caller]
    fn cut(
        &self,
        name: &'static str,
        parts: usize,
        axis: isize,
        positions: impl FnOnce(usize) -> Result<Vec<usize>, String>,
    ) -> Vec<Self> {
        let sliced = self.validate(name, &[], || {
            let len = self.shape()[self.axis(axis)?];
            if parts > len.max(MOST_FAILED_PARTS) {
                return Err(format!("{parts} parts are too many for {len} elements"));
            }
            let ends = [vec![0], positions(len)?, vec![len]].concat();
            Ok(ends.windows(2).map(|ends| self.slice_axis(axis, ends[0]..ends[1])).collect())
        });
        sliced.unwrap_or_else(|error| {
            vec![Self::failed(self.device(), error); parts.clamp(1, MOST_FAILED_PARTS)]
        })
    }

    /// A grid of all the combinations of these coordinates, with one array for each. Each is a view.
    ///
    /// Axis `k` runs along `coordinates[k]`, as in PyTorch and with NumPy's `indexing="ij"`. So the grid of an image is
    /// `let [y, x] = Array::meshgrid([&rows, &columns])`.
    #[track_caller]
    pub fn meshgrid<const N: usize>(coordinates: [&Self; N]) -> [Self; N] {
        let nodes = coordinates.map(|own| &own.node);
        let shape = Dims::from_iter(nodes.iter().map(|node| node.len));
        let mut grids = coordinates.map(Self::clone);
        for (axis, own) in grids.iter_mut().enumerate() {
            *own = Self::attempt("meshgrid", own.device(), &nodes, || {
                validate_shape(&shape)?;
                Ok(own.flatten().along_axis(axis, N).stretched(&shape)?)
            });
        }
        grids
    }

    /// Its elements along `axis` of a shape with this `rank`, whose other lengths are 1.
    pub(super) fn along_axis(&self, axis: usize, rank: usize) -> Self {
        self.reshaped(&Dims::from_iter((0..rank).map(|other| if other == axis { self.len() } else { 1 })))
    }
}
