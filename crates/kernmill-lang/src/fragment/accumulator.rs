//! The accumulator, to which products of fragments are added.

use kernmill_macros::device;

use super::{
    Factor, Left, MmaLane, Panel, Right, cooperative, matrices_per_side, matrix_side, mma_lane, mma_target,
    to_tf32, together,
};
use crate::number::{Arithmetic, multiply_add};
use crate::ptx;

/// The accumulator: a sum of products of fragments of `T`, held in [`Factor::Sum`].
#[derive(Clone, Copy)]
pub struct Sums<T: Factor> {
    /// This thread's elements, as `mma` has them. For the left eight columns and then the right eight, there are two
    /// neighbours in one row, and then the two that are eight rows below them.
    elements: [[T::Sum; 4]; 2],
    /// Cooperative matrices in place of those, with the rows fastest.
    matrices: [u32; 4],
}

#[device]
impl<T: Factor> Sums<T> {
    /// All zeros.
    pub fn zero() -> Self {
        let mut sums = Self { elements: [[T::Sum::ZERO; 4]; 2], matrices: [0; 4] };
        #[unroll]
        for k in 0..matrices_per_side::<T>() * matrices_per_side::<T>() {
            cooperative("C", "coop_mat$1x$1<f32, C>()", (&mut sums.matrices[k], matrix_side()));
        }
        sums
    }

    /// Adds `left * right`. No factor is rounded, so `f32` uses no matrix unit.
    #[track_caller]
    pub fn add_product(&mut self, left: &Left<T>, right: &Right<T>) {
        together();
        if matrices_per_side::<T>() > 0 {
            self.add_cooperatively(left.0.words, right.0.words);
        } else if mma_target() == 0 || T::BITS == 32 {
            self.add_plainly(left.0.lines, right.0.lines);
        } else if T::BITS == 16 {
            ptx::require("sm_80", "7.0");
            self.add_by_m16n8k16(left.0.words, right.0.words);
        } else if mma_target() >= 90 {
            ptx::require("sm_90", "7.8");
            self.add_by_m16n8k8(left.0.strided, right.0.strided);
        } else {
            ptx::require("sm_80", "7.0");
            self.add_by_m8n8k4(left.0.strided, right.0.strided);
        }
    }

    /// Adds `other`, rounding as `+` does.
    #[track_caller]
    pub fn add(&mut self, other: &Self) {
        together();
        #[unroll]
        for k in 0..matrices_per_side::<T>() * matrices_per_side::<T>() {
            let before = self.matrices[k];
            cooperative("C", "$1 + $2", (&mut self.matrices[k], before, other.matrices[k]));
        }
        #[unroll]
        for k in 0..8 {
            self.elements[k / 4][k % 4] += other.elements[k / 4][k % 4];
        }
    }

    /// Writes the panel's block at `[down, across]`. Threads see it after a barrier.
    #[track_caller]
    pub fn store(&self, panel: &mut Panel<T::Sum>, block: [usize; 2]) {
        together();
        let corner = panel.corner(block);
        let stride = panel.stride;
        let MmaLane { group, member } = mma_lane();
        let side = matrix_side();
        #[unroll]
        for k in 0..matrices_per_side::<T>() * matrices_per_side::<T>() {
            let at = 4 * (corner + k % 2 * side * stride) + k / 2 * side;
            cooperative(
                "",
                "coopStoreT($0, &$1[$2], u32($3))",
                (self.matrices[k], &*panel.vec4s, at as u32, 4 * stride as u32),
            );
        }
        #[unroll]
        for k in 0..if matrices_per_side::<T>() > 0 { 0 } else { 8 } {
            let at = corner + (group + k / 2 % 2 * 8) * stride + k / 4 * 2 + member / 2;
            // SAFETY: it is within the block.
            let vec4 = unsafe { panel.vec4s.get_unchecked_mut(at) };
            vec4[member % 2 * 2 + k % 2] = self.elements[k / 4][k % 4];
        }
    }

    #[track_caller]
    fn add_cooperatively(&mut self, a: [u32; 4], b: [u32; 4]) {
        let count = matrices_per_side::<T>();
        #[unroll]
        for step in 0..count * count * count {
            let i = step % 2;
            let j = step / 2 % 2;
            let k = step / 4;
            let before = self.matrices[i + 2 * j];
            let operands = (&mut self.matrices[i + 2 * j], before, a[i + 2 * k], b[j + 2 * k]);
            cooperative("C", "coopMultiplyAdd($2, $3, $1)", operands);
        }
    }

    fn add_plainly(&mut self, rows: [[T; 16]; 4], columns: [[T; 16]; 4]) {
        #[unroll]
        for step in 0..128 {
            let j = step % 2;
            let i = step / 2 % 2;
            let half = step / 4 % 2;
            let k = step / 8;
            let sum = &mut self.elements[half][2 * i + j];
            *sum = multiply_add(rows[i][k].cast(), columns[2 * half + j][k].cast(), *sum);
        }
    }

    /// For 16-bit floats.
    #[track_caller]
    fn add_by_m16n8k16(&mut self, a: [u32; 4], b: [u32; 4]) {
        #[unroll]
        for half in 0..2 {
            // SAFETY: it touches no memory, and the whole warp is here.
            unsafe {
                ptx::inline(
                    "mma.sync.aligned.m16n8k16.row.col.f32.$3.$3.f32 $0, $1, $2, $0;",
                    (
                        &mut self.elements[half],
                        a,
                        [b[half], b[half + 2]],
                        if T::IS_F16 { "f16" } else { "bf16" },
                    ),
                );
            }
        }
    }

    /// For `f64` on Ampere, which has no larger shape.
    #[track_caller]
    fn add_by_m8n8k4(&mut self, a: [[T; 4]; 2], b: [[T; 4]; 2]) {
        #[unroll]
        for step in 0..16 {
            let i = step % 2;
            let half = step / 2 % 2;
            let k = step / 4;
            let mut sums = [self.elements[half][2 * i], self.elements[half][2 * i + 1]];
            // SAFETY: it touches no memory, and the whole warp is here.
            unsafe {
                ptx::inline(
                    "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 $0, $1, $2, $0;",
                    (&mut sums, [a[i][k]], [b[half][k]]),
                );
            }
            [self.elements[half][2 * i], self.elements[half][2 * i + 1]] = sums;
        }
    }

    /// For tf32, and for `f64` from Hopper on.
    fn add_by_m16n8k8(&mut self, a: [[T; 4]; 2], b: [[T; 4]; 2]) {
        let types = if T::BITS == 64 { "f64.f64.f64.f64" } else { "f32.tf32.tf32.f32" };
        #[unroll]
        for step in 0..4 {
            let half = step % 2;
            let k = step / 2 * 2;
            let left = [a[0][k], a[1][k], a[0][k + 1], a[1][k + 1]];
            let right = [b[half][k], b[half][k + 1]];
            // SAFETY: it touches no memory, and the whole warp is here.
            unsafe {
                ptx::inline(
                    "mma.sync.aligned.m16n8k8.row.col.$3 $0, $1, $2, $0;",
                    (&mut self.elements[half], left, right, types),
                );
            }
        }
    }
}

#[device]
impl Sums<f32> {
    /// As [`add_product`](Self::add_product), with each factor rounded by [`to_tf32`] for the tensor cores.
    #[track_caller]
    pub fn add_product_tf32(&mut self, left: &Left<f32>, right: &Right<f32>) {
        together();
        if mma_target() == 0 {
            let round = |line: [f32; 16]| line.map(to_tf32);
            self.add_plainly(left.0.lines.map(round), right.0.lines.map(round));
        } else {
            let round = |line: [f32; 4]| line.map(to_tf32);
            ptx::require("sm_80", "7.0");
            self.add_by_m16n8k8(left.0.strided.map(round), right.0.strided.map(round));
        }
    }
}
