//! The kernel, which the page in `web/` races too.

use kernmill::prelude::*;

const TILE: usize = 16;

#[kernel(workgroup = [TILE, TILE], fast_math)]
pub fn tiled_matmul(n: usize, a: &[f32], b: &[f32], c: &mut [f32]) {
    let left = workgroup::shared::<[[f32; TILE]; TILE]>();
    let right = workgroup::shared::<[[f32; TILE]; TILE]>();
    let ([column, row], [x, y]) = (thread::position(), workgroup::thread_position());
    let mut sum = 0.0;
    for start in (0..n).step_by(TILE) {
        let (across, down) = (start + x, start + y);
        left[y][x] = if row < n && across < n { a[row * n + across] } else { 0.0 };
        right[y][x] = if down < n && column < n { b[down * n + column] } else { 0.0 };
        workgroup::barrier();
        for k in 0..TILE {
            sum += left[y][k] * right[k][x];
        }
        workgroup::barrier();
    }
    if row < n && column < n {
        c[row * n + column] = sum;
    }
}
