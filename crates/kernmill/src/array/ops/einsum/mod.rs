//! Einstein summation, as a tree of matrix products.
//!
//! `subscripts` gives each axis a *label*. `order` chooses which two operands to contract next, and each contraction is one
//! batched product of views.

mod order;
mod subscripts;

use std::borrow::Borrow;

use subscripts::{Label, LabelLens, LabelSet, Subscripts, set_of};

use super::reduce::sealed::Axes as _;
use crate::array::build::handle::validate_shape;
use crate::array::graph::strided::{Dims, Strided};
use crate::{Array, Device, Numeric, Result};
use kernmill_lang::abi::types::Type;

impl<T: Numeric> Array<T> {
    /// The sum of products that `subscripts` describe, as NumPy's `einsum`: `"ij,jk->ik"` is a matrix product, `"ii"` a trace, and
    /// `"...ij->...ji"` a transpose.
    ///
    /// It contracts the operands in the order that takes the fewest multiplications, and adds as [`matmul`](Self::matmul) does.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let device = Device::best()?;
    /// let (m, v) = (device.array(&[1, 2, 3, 4], [2, 2]), device.array(&[1, 10], [2]));
    /// assert_eq!(Array::einsum(&device, "i,ij,j", [&v, &m, &v]).item()?, 451);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn einsum(
        device: &Device,
        subscripts: &str,
        operands: impl IntoIterator<Item: Borrow<Self>>,
    ) -> Self {
        Self::joined("einsum", device, operands, |operands| {
            let shapes = Vec::from_iter(operands.iter().map(Self::shape));
            let Subscripts { inputs, output, lens } = Subscripts::parse(subscripts, &shapes)
                .map_err(|rule| format!("in `{subscripts}`, {rule}"))?;
            let shape = Dims::from_iter(output.iter().map(|&label| lens[label]));
            if validate_shape(&shape)? == 0 || lens.contains(&0) {
                return Ok(Self::zeros(device, shape));
            }
            let terms =
                operands.iter().zip(&inputs).map(|(operand, labels)| Term::new(operand, labels, &lens));
            let result = contract_all(terms.collect(), set_of(&output), &lens)?;
            let long = Vec::from_iter(output.into_iter().filter(|&label| lens[label] > 1));
            Ok(result.arranged(&[&long], &lens).reshaped(&shape))
        })
    }
}

/// An array whose axes have distinct labels, and more than one element each.
struct Term<T> {
    array: Array<T>,
    labels: Vec<Label>,
}

impl<T: Numeric> Term<T> {
    /// It takes the diagonal of axes that share a label, and drops those of length 1.
    fn new(operand: &Array<T>, of_axes: &[Label], lens: &LabelLens) -> Self {
        let dense = Strided::dense(operand.shape());
        let mut labels = vec![];
        let mut map = Strided::default();
        for (&label, &stride) in of_axes.iter().zip(&dense.strides).filter(|&(_, &stride)| stride > 0) {
            match labels.iter().position(|&earlier| earlier == label) {
                Some(axis) => map.strides[axis] += stride,
                None => {
                    labels.push(label);
                    map.strides.push(stride);
                }
            }
        }
        Self { array: operand.view(&Dims::from_iter(labels.iter().map(|&label| lens[label])), &map), labels }
    }

    fn set(&self) -> LabelSet {
        set_of(&self.labels)
    }

    /// Those of its labels that are in `set`, in its own order.
    fn among(&self, set: LabelSet) -> Vec<Label> {
        self.labels.iter().copied().filter(|&label| set & 1 << label != 0).collect()
    }

    /// With an axis for each of the `groups`, which together have all of its labels.
    fn arranged(&self, groups: &[&[Label]], lens: &LabelLens) -> Array<T> {
        let axis_of = |label: &Label| self.labels.iter().position(|own| own == label);
        let order = Dims::from_iter(groups.concat().iter().filter_map(axis_of));
        let shape =
            Dims::from_iter(groups.iter().map(|group| group.iter().map(|&label| lens[label]).product()));
        Array::of(self.array.node.permuted(&order).reshaped(&shape))
    }

    /// Summed over each label that is not `needed`. A product with ones does that as `matmul` adds, in any type.
    fn reduced(self, needed: LabelSet, lens: &LabelLens) -> Result<Self> {
        let labels = self.among(!needed);
        if labels.is_empty() {
            return Ok(self);
        }
        // But a complex infinity times one is partly NaN.
        if const { matches!(T::TYPE, Type::Struct(..)) } {
            let kept = self.among(needed);
            let lines = self.arranged(&[&kept[..], &labels], lens);
            let shape = Dims::from_iter(kept.iter().map(|&label| lens[label]));
            let sums = lines.node.summed(1isize.among(2).map_err(crate::Error::invalid)?).reshaped(&shape);
            return Ok(Self { array: Array::of(sums), labels: kept });
        }
        let ones = Array::ones(self.array.device(), Dims::from_iter(labels.iter().map(|&label| lens[label])));
        self.times(&Self { array: ones, labels }, needed, lens)
    }

    /// Their product, summed over the labels that they share and that are not `needed`.
    fn times(&self, other: &Self, needed: LabelSet, lens: &LabelLens) -> Result<Self> {
        let shared = self.set() & other.set();
        let [batch, inner, rows] = [shared & needed, shared & !needed, !shared].map(|set| self.among(set));
        let columns = other.among(!shared);
        let first = usize::from(batch.is_empty());
        let left = self.arranged(&[&batch[..], &rows, &inner][first..], lens);
        let right = other.arranged(&[&batch[..], &inner, &columns][first..], lens);
        let product = left.matmul(&right);
        product.check()?;
        let labels = [batch, rows, columns].concat();
        Ok(Self {
            array: product.reshaped(&Dims::from_iter(labels.iter().map(|&label| lens[label]))),
            labels,
        })
    }
}

fn contract_all<T: Numeric>(mut terms: Vec<Term<T>>, output: LabelSet, lens: &LabelLens) -> Result<Term<T>> {
    while terms.len() > 1 {
        let [first, second] = order::next_pair(&Vec::from_iter(terms.iter().map(Term::set)), output, lens);
        let (right, left) = (terms.remove(second), terms.remove(first));
        let needed = terms.iter().fold(output, |needed, term| needed | term.set());
        let left = left.reduced(needed | right.set(), lens)?;
        let right = right.reduced(needed | left.set(), lens)?;
        terms.insert(first, left.times(&right, needed, lens)?);
    }
    terms.remove(0).reduced(output, lens)
}
