//! Sums of products.

use kernmill_macros::device;

use super::{Factor, Left, Panel, Right, cooperative, pieces, seat, to_tf32, together, units};
use crate::number::{Arithmetic, multiply_add};
use crate::ptx;

/// A sum of products of fragments of `T`, held in [`Factor::Sum`].
#[derive(Clone, Copy)]
pub struct Sums<T: Factor> {
    /// For the left half and then the right: two neighbours in one row, and the two eight rows below them.
    own: [[T::Sum; 4]; 2],
    /// Cooperative matrices in place of those, with the rows fastest.
    pieces: [u32; 4],
}

#[device]
impl<T: Factor> Sums<T> {
    /// All zeros.
    pub fn zero() -> Self {
        let mut sums = Self { own: [[T::Sum::ZERO; 4]; 2], pieces: [0; 4] };
        #[unroll]
        for k in 0..pieces::<T>() * pieces::<T>() {
            cooperative("C", "coop_mat$1x$1<f32, C>()", (&mut sums.pieces[k], units()[1]));
        }
        sums
    }

    /// Adds `left * right`. No factor is rounded, so `f32` uses no matrix unit.
    #[track_caller]
    pub fn add_product(&mut self, left: &Left<T>, right: &Right<T>) {
        together();
        let (a, b, count) = (left.0.words, right.0.words, pieces::<T>());
        if count > 0 {
            #[unroll]
            for step in 0..count * count * count {
                let (i, j, k) = (step % 2, step / 2 % 2, step / 4);
                let operands = (self.pieces[i + 2 * j], a[i + 2 * k], b[j + 2 * k]);
                let operands = (&mut self.pieces[i + 2 * j], operands.0, operands.1, operands.2);
                cooperative("C", "coopMultiplyAdd($2, $3, $1)", operands);
            }
        } else if units()[0] == 0 || T::BITS == 32 {
            self.add_plainly(left.0.lines, right.0.lines);
        } else if T::BITS == 16 {
            ptx::require("sm_80", "7.0");
            #[unroll]
            for half in 0..2 {
                // SAFETY: it touches no memory, and the whole team is here.
                unsafe {
                    ptx::inline(
                        "mma.sync.aligned.m16n8k16.row.col.f32.$3.$3.f32 $0, $1, $2, $0;",
                        (
                            &mut self.own[half],
                            a,
                            [b[half], b[half + 2]],
                            if T::IS_F16 { "f16" } else { "bf16" },
                        ),
                    );
                }
            }
        } else if units()[0] >= 90 {
            ptx::require("sm_90", "7.8");
            self.add_by_eights(left.0.spread, right.0.spread);
        } else {
            ptx::require("sm_80", "7.0");
            #[unroll]
            for step in 0..16 {
                let (i, half, k) = (step % 2, step / 2 % 2, step / 4);
                let mut sums = [self.own[half][2 * i], self.own[half][2 * i + 1]];
                // SAFETY: as above.
                unsafe {
                    ptx::inline(
                        "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 $0, $1, $2, $0;",
                        (&mut sums, [left.0.spread[i][k]], [right.0.spread[half][k]]),
                    );
                }
                [self.own[half][2 * i], self.own[half][2 * i + 1]] = sums;
            }
        }
    }

    /// Adds `other`, rounding as `+` does.
    #[track_caller]
    pub fn add(&mut self, other: &Self) {
        together();
        #[unroll]
        for k in 0..pieces::<T>() * pieces::<T>() {
            let before = self.pieces[k];
            cooperative("C", "$1 + $2", (&mut self.pieces[k], before, other.pieces[k]));
        }
        #[unroll]
        for k in 0..8 {
            self.own[k / 4][k % 4] += other.own[k / 4][k % 4];
        }
    }

    /// Writes the panel's block at `[down, across]`. Threads see it after a barrier.
    #[track_caller]
    pub fn store(&self, panel: &mut Panel<T::Sum>, block: [usize; 2]) {
        together();
        let (corner, stride, (group, member), side) = (panel.corner(block), panel.stride, seat(), units()[1]);
        #[unroll]
        for k in 0..pieces::<T>() * pieces::<T>() {
            let at = 4 * (corner + k % 2 * side * stride) + k / 2 * side;
            cooperative(
                "",
                "coopStoreT($0, &$1[$2], u32($3))",
                (self.pieces[k], &*panel.fours, at as u32, 4 * stride as u32),
            );
        }
        #[unroll]
        for k in 0..if pieces::<T>() > 0 { 0 } else { 8 } {
            let at = corner + (group + k / 2 % 2 * 8) * stride + k / 4 * 2 + member / 2;
            // SAFETY: it is within the block.
            let four = unsafe { panel.fours.get_unchecked_mut(at) };
            four[member % 2 * 2 + k % 2] = self.own[k / 4][k % 4];
        }
    }

    fn add_plainly(&mut self, rows: [[T; 16]; 4], columns: [[T; 16]; 4]) {
        #[unroll]
        for step in 0..128 {
            let (j, i, half, k) = (step % 2, step / 2 % 2, step / 4 % 2, step / 8);
            let sum = &mut self.own[half][2 * i + j];
            *sum = multiply_add(rows[i][k].cast(), columns[2 * half + j][k].cast(), *sum);
        }
    }

    fn add_by_eights(&mut self, a: [[T; 4]; 2], b: [[T; 4]; 2]) {
        let types = if T::BITS == 64 { "f64.f64.f64.f64" } else { "f32.tf32.tf32.f32" };
        #[unroll]
        for step in 0..4 {
            let (half, k) = (step % 2, step / 2 * 2);
            let (left, right) = ([a[0][k], a[1][k], a[0][k + 1], a[1][k + 1]], [b[half][k], b[half][k + 1]]);
            // SAFETY: it touches no memory, and the whole team is here.
            unsafe {
                ptx::inline(
                    "mma.sync.aligned.m16n8k8.row.col.$3 $0, $1, $2, $0;",
                    (&mut self.own[half], left, right, types),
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
        if units()[0] == 0 {
            let round = |line: [f32; 16]| line.map(to_tf32);
            self.add_plainly(left.0.lines.map(round), right.0.lines.map(round));
        } else {
            let round = |line: [f32; 4]| line.map(to_tf32);
            ptx::require("sm_80", "7.0");
            self.add_by_eights(left.0.spread.map(round), right.0.spread.map(round));
        }
    }
}
