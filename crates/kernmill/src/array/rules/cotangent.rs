//! Arithmetic on cotangents. A cotangent is what flows backwards: the gradient of the loss with respect to
//! one node.
//!
//! It differs from a plain array in two ways.
//!
//! **It knows what is left out.** An element that a `select` or a slice did not take has no effect on the
//! loss, and must get zero even where its own derivative is infinite or NaN. A cotangent that was computed
//! and happens to be zero is different, and must not hide an infinity: `x.sqrt().square()` has the derivative
//! 1 at 0, so zero would be wrong and NaN is the honest answer. The first kind of zero is *marked* as -0, and
//! the second is then always 0. That takes no memory and no kernel, and sums need no special care, since a
//! sum is -0 just when all of its terms are.
//!
//! **It may be wider than its node.** Cotangents of 16-bit floats are added in `f32`, and stay so until an
//! operation needs the node's own type.

use std::sync::{Arc, LazyLock, Mutex};

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::Erased;
use rustc_hash::FxHashMap;

use crate::Array;
use crate::array::build::reduce::AxisSet;
use crate::array::build::view::stretch;
use crate::array::graph::node::{Node, NodeOp, Pending};
use crate::array::graph::reduce::Algebra;
use crate::array::graph::rule::{Cotangent, Marks};
use crate::support::lock;

/// The scalars of a type's floats.
pub fn floats(ty: &Type) -> impl Iterator<Item = Scalar> {
    let mut scalars = smallvec::SmallVec::<[Scalar; 8]>::new();
    ty.leaves(0, &mut |leaf, _| match *leaf {
        Type::Scalar(scalar) if scalar.is_float() => scalars.push(scalar),
        _ => {}
    });
    scalars.into_iter()
}

pub fn has_halves(ty: &Type) -> bool {
    floats(ty).any(Scalar::is_half)
}

/// The type in which cotangents of a `ty` are added, which is what [`Erased::pulled_back`] gives.
pub fn wide(ty: &'static Type) -> &'static Type {
    static ARRAYS: LazyLock<Mutex<FxHashMap<(bool, usize), &'static Type>>> = LazyLock::new(Mutex::default);

    if !has_halves(ty) {
        return ty;
    }
    let has_doubles = floats(ty).any(|scalar| scalar == Scalar::F64);
    let float = if has_doubles { &Type::Scalar(Scalar::F64) } else { &Type::Scalar(Scalar::F32) };
    if let Type::Scalar(_) = ty {
        return float;
    }
    let len = floats(ty).count();
    lock(&ARRAYS).entry((has_doubles, len)).or_insert_with(|| Box::leak(Box::new(Type::Array(float, len))))
}

impl Node {
    /// `function` of each element, which gives a `ty`.
    pub(in crate::array) fn mapped(self: &Arc<Self>, function: Erased, ty: &'static Type) -> Arc<Self> {
        Self::new(
            &self.device,
            self.shape.clone(),
            ty,
            NodeOp::Map(function, None),
            Pending::of([self.clone()]),
        )
    }

    /// Its floats in an element of another type.
    pub(in crate::array) fn converted(self: &Arc<Self>, ty: &'static Type) -> Arc<Self> {
        self.mapped(Erased::convert(*ty), ty)
    }

    /// A test of each element.
    pub(in crate::array) fn tested(self: &Arc<Self>, test: Erased) -> Array<bool> {
        Array::of(self.mapped(test, &Type::Scalar(Scalar::Bool)))
    }
}

impl Cotangent {
    pub fn widened(&self) -> Self {
        self.moved(|node| if has_halves(node.ty) { node.converted(wide(node.ty)) } else { node.clone() })
    }

    /// Its elements in `ty`, which is its node's type. A -0 among them marks nothing, since rounding may make
    /// one.
    pub fn narrowed(&self, ty: &'static Type) -> Arc<Node> {
        if has_halves(ty) && !has_halves(self.node.ty) { self.node.converted(ty) } else { self.node.clone() }
    }

    /// As a user sees it: in `ty`, which is its node's type, and with no marks.
    pub fn into_plain(self, ty: &'static Type) -> Arc<Node> {
        self.with_marks(Marks::None).narrowed(ty)
    }

    /// The same numbers. To start or to stop marking, each -0 becomes 0.
    pub fn with_marks(self, marks: Marks) -> Self {
        if (self.marks == Marks::None) == (marks == Marks::None) {
            return Self { marks, ..self };
        }
        Self { node: self.node.mapped(Erased::unsigned_zeros(), self.node.ty), marks }
    }

    /// A function that gives one left-out element: -0 if this cotangent has marks, and otherwise 0.
    fn gap(&self) -> Erased {
        if self.marks == Marks::None { Erased::zero(*self.node.ty) } else { Erased::left_out(*self.node.ty) }
    }

    /// A cotangent like this one, but of this `shape`, and wholly left out.
    pub fn gaps(&self, shape: &[usize]) -> Arc<Node> {
        self.node.like(shape, NodeOp::Map(self.gap(), None), [])
    }

    /// Where some float is not left out. It must have marks.
    pub fn kept(&self) -> Array<bool> {
        self.node.tested(Erased::is_kept())
    }

    /// With all left out except where `kept`, which broadcasts to its shape, is true.
    pub fn only_where(&self, kept: &Array<bool>, marks: Marks) -> Self {
        if kept.check().is_err() {
            return Self::unmarked(kept.node.clone());
        }
        self.clone().with_marks(marks.max(self.marks)).moved(|node| {
            node.like(
                &node.shape,
                NodeOp::Map(Erased::keep(), None),
                [node.clone(), stretch(&kept.node, &node.shape)],
            )
        })
    }

    pub fn plus(&self, other: &Self) -> Self {
        let terms = [self, other].map(|term| term.widened().node);
        let node = terms[0].like(&self.node.shape, NodeOp::Map(Erased::sum(), None), terms.clone());
        Self { node, marks: self.marks.min(other.marks) }
    }

    /// The sums along `axes`. Without marks they can go by the device's own loop.
    pub fn summed(&self, axes: AxisSet, keeps_marks: bool) -> Self {
        if axes.count(&self.node.shape) == 1 {
            return self.moved(|node| node.reshaped(&axes.result(&node.shape)));
        }
        let wide = self.widened();
        if keeps_marks && self.marks != Marks::None {
            wide.moved(|node| node.combined(axes, &wide.gap(), &Erased::sum(), Algebra::Commutative))
        } else {
            Self::unmarked(wide.node.summed(axes))
        }
    }
}
