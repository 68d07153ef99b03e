//! The IR for a thread's coordinates, and for the flat indices that patterns make of them.

use std::ops::Range;

use kernmill_compiler::ir::{BinOp, Builtin, IrBuilder, Value};

use crate::array::fuse::layout::RowSharing;
use crate::array::fuse::plan::{KernelPlan, PlanNumber};

/// A thread's coordinate on each axis, which counts whole sets of vector lanes.
pub type Point = Vec<Value>;

pub struct ThreadPlace {
    /// The thread's point on the outer axes.
    pub row: Point,
    /// Its number among the threads that share that row.
    pub thread_in_row: Value,
    /// False for a thread beyond the last row, which has been given the last row's point.
    pub is_live: Value,
}

/// `whole` is `4 * vec4 + component`.
pub struct FlatIndex {
    pub whole: Value,
    pub vec4: Value,
    pub component: Value,
}

impl PlanNumber {
    pub(super) fn value(self, b: &mut IrBuilder) -> Value {
        match self {
            Self::Zero => b.index(0),
            Self::One => b.index(1),
            Self::Word(word) => b.param(b.kernel.index_ty, word.into()),
        }
    }
}

/// The coordinates of a flat index, the last fastest. The first length is not needed.
pub fn unflatten(
    b: &mut IrBuilder,
    mut index: Value,
    lens: impl DoubleEndedIterator<Item = PlanNumber> + ExactSizeIterator,
) -> Point {
    let mut point = vec![index; lens.len()];
    for (axis, len) in lens.enumerate().skip(1).rev() {
        let len = len.value(b);
        let quotient = b.binary(BinOp::Div, index, len);
        let multiple = b.binary(BinOp::Mul, quotient, len);
        point[axis] = b.binary(BinOp::Sub, index, multiple);
        point[0] = quotient;
        index = quotient;
    }
    point
}

/// The offset, plus each coordinate times its stride.
fn strided(b: &mut IrBuilder, offset: PlanNumber, point: Point, strides: &[PlanNumber]) -> Value {
    point.into_iter().zip(strides).fold(offset.value(b), |sum, (coordinate, stride)| {
        let stride = stride.value(b);
        b.mul_add(coordinate, stride, sum)
    })
}

impl KernelPlan {
    /// Each vector lane's place along the first `axes` axes, the last fastest.
    pub(super) fn lanes(&self, axes: usize) -> Vec<Vec<usize>> {
        self.axes[..axes].iter().fold(vec![vec![]], |lanes, axis| {
            lanes.iter().flat_map(|lane| (0..axis.lanes).map(move |k| [&lane[..], &[k]].concat())).collect()
        })
    }

    /// How many points these axes have.
    pub(super) fn point_count(&self, b: &mut IrBuilder, axes: Range<usize>) -> Value {
        self.axes[axes].iter().fold(b.index(1), |count, axis| {
            let len = axis.len.value(b);
            b.binary(BinOp::Mul, count, len)
        })
    }

    pub(super) fn thread_place(&self, b: &mut IrBuilder) -> ThreadPlace {
        let RowSharing { threads_per_row, rows_per_workgroup, interleaved, .. } = self.sharing;
        let lens = self.axes[..self.outer].iter().map(|axis| axis.len);
        let index = b.builtin(Builtin::Index);
        let zero = b.index(0);
        let always = b.bool(true);
        if threads_per_row <= 1 {
            let row = if self.outer > 1 {
                let [x, y, z] = [0, 1, 2].map(|axis| b.builtin(Builtin::Position(axis)));
                [unflatten(b, z, lens.take(self.outer - 2)), vec![y, x]].concat()
            } else {
                unflatten(b, index, lens)
            };
            return ThreadPlace { row, thread_in_row: zero, is_live: always };
        }

        b.kernel.cooperates = Some(b.position);
        let [thread, workgroup] = [Builtin::Local, Builtin::Group(0)].map(|builtin| {
            let value = b.builtin(builtin);
            b.to_index(value)
        });
        if rows_per_workgroup == 1 {
            return ThreadPlace {
                row: unflatten(b, workgroup, lens),
                thread_in_row: thread,
                is_live: always,
            };
        }
        let fast_len = if interleaved { rows_per_workgroup } else { threads_per_row };
        let [slow, fast] = [BinOp::Div, BinOp::Rem].map(|op| b.with(op, thread, fast_len as u64));
        let (thread_in_row, row_in_workgroup) = if interleaved { (slow, fast) } else { (fast, slow) };
        let rows_per_workgroup = b.index(rows_per_workgroup);
        let rows = self.point_count(b, 0..self.outer);
        let row = b.mul_add(workgroup, rows_per_workgroup, row_in_workgroup);
        let last_row = b.with(BinOp::Sub, rows, 1);
        let is_live = b.lt(row, rows);
        let row = b.binary(BinOp::Min, row, last_row);
        ThreadPlace { row: unflatten(b, row, lens), thread_in_row, is_live }
    }

    /// The element that the pattern of this number gives to one vector lane of a point.
    pub(super) fn flat_index(
        &self,
        b: &mut IrBuilder,
        pattern: usize,
        point: &[Value],
        lane: &[usize],
    ) -> FlatIndex {
        let pattern = &self.patterns[pattern];
        let coordinate = |axis: usize| {
            // Along a vec4's axis the coordinate counts vec4s, and the lane is added at the end.
            let counts_vec4s = pattern.vec4_axis == Some(axis);
            let lanes = if counts_vec4s { 1 } else { self.axes[axis].lanes };
            let first = b.with(BinOp::Mul, point[axis], lanes as u64);
            b.with(BinOp::Add, first, if counts_vec4s { 0 } else { lane[axis] as u64 })
        };
        let coordinates = (0..point.len()).map(coordinate).collect();
        let mut index = if pattern.is_thread_index {
            b.builtin(Builtin::Index)
        } else {
            strided(b, pattern.offset, coordinates, &pattern.strides)
        };
        if let Some(axis) = pattern.vec4_axis {
            let vec4 = index;
            let first = b.with(BinOp::Mul, vec4, 4);
            index = b.with(BinOp::Add, first, lane[axis] as u64);
            if pattern.views.is_empty() {
                return FlatIndex { whole: index, vec4, component: b.index(lane[axis]) };
            }
        }
        for view in &pattern.views {
            let point = unflatten(b, index, view.lens.iter().copied());
            index = strided(b, view.offset, point, &view.strides);
        }
        FlatIndex {
            whole: index,
            vec4: b.with(BinOp::Shr, index, 2),
            component: b.with(BinOp::And, index, 3),
        }
    }
}
