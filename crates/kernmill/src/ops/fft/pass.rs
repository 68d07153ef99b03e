//! One pass of Stockham's FFT, which needs no bit reversal.
//!
//! Stockham's algorithm is a series of steps, each with a radix. Let `done` be the product of the earlier
//! radices. Then a *butterfly* of radix `r` takes `r` points that are `len / r` apart, multiplies them by
//! twiddle factors, transforms them, and puts the results `done` apart.
//!
//! That is used at two levels. A *pass* is one step of the whole transform, and one trip through global
//! memory. Its radix is too large for a thread, so its butterflies, here called *lines*, are in turn made of
//! steps. Those are the *stages*, whose butterflies are in registers, and between which the points go through
//! shared memory.

use kernmill_lang::uninitialised::uninitialised_slice;

use super::Real;
use super::axis::{FftAxis, Scaling};
use super::plan::{FftPass, MOST_RADIX, MOST_STAGES};
use super::roots::{Circle, butterfly, root, scaled, times, twiddle};
use crate::{Complex, Float, Grid, Result, Slice, device, kernel, workgroup};

/// No thread holds more points.
const MOST_POINTS: usize = 64;
/// Indices of what differs between the kernel's input and its output.
const INPUT: usize = 0;
const OUTPUT: usize = 1;

/// Whether a butterfly loads its twiddle `k`. Any other is the product of two that are loaded, which is
/// quicker.
#[device]
fn loads_twiddle(k: usize) -> bool {
    k < 4 || k.is_multiple_of(4)
}

/// A workgroup transforms `lines` of `len` points, out of `line_count` in all.
///
/// `strides` are between a line's points, in the input and in the output. Where one `is_strided`,
/// neighbouring threads take neighbouring lines, which keeps their accesses coalesced. Each of `steps` is a
/// stage's radix and its `done`. A pass after the first `has_outer_twiddles`, which lie on `circle`.
#[kernel]
#[allow(clippy::needless_range_loop)]
fn fft_pass<T: Float>(
    x: &[Complex<T>],
    twiddles: &[Complex<T>],
    out: &mut [Complex<T>],
    [line_count, axis_stride]: [usize; 2],
    strides: [usize; 2],
    circle: Circle<T>,
    scaling: Scaling<T>,
    #[constant] [len, lines, line_threads, pitch, stages]: [usize; 5],
    #[constant] steps: [[usize; 2]; MOST_STAGES],
    #[constant] (is_strided, has_outer_twiddles): ([bool; 2], bool),
) {
    // SAFETY: each stage writes every point of every line, and the next reads no others.
    let shared = unsafe { uninitialised_slice::<Complex<T>>(lines * pitch) };
    let thread = workgroup::thread_index();
    #[unroll]
    for stage in 0..stages {
        let [radix, done] = steps[stage];
        let is_last = stage + 1 == stages;
        let (line, thread_in_line) = if is_strided[if is_last { OUTPUT } else { INPUT }] {
            (thread % lines, thread / lines)
        } else {
            (thread / line_threads, thread % line_threads)
        };
        let global_line = workgroup::index() * lines + line;
        let butterflies = len / radix;
        let rounds = butterflies.div_ceil(line_threads);
        // A line has a gap after every 16 points, against bank conflicts. The whole sixteens of the constant
        // `offset` are kept apart, so that they become the instruction's immediate.
        let shared_index = |point: usize, offset: usize| {
            let unpadded = line * pitch + point + offset % 16;
            let gaps = (point + offset % 16) / 16;
            unpadded + gaps + offset / 16 * 17
        };
        let global_index = |buffer: usize, point: usize| {
            let line = global_line.min(line_count - 1);
            let stride = if is_strided[buffer] { strides[buffer].max(1) } else { 1 };
            let line_start = line / stride * stride * len + line % stride;
            line_start + point * stride
        };

        // The twiddles wait in `points`. They are loaded ahead of the barrier, which hides their latency.
        let mut points = [Complex { re: T::ZERO, im: T::ZERO }; MOST_POINTS];
        if stage > 0 {
            #[unroll]
            for round in 0..rounds {
                let j = (thread_in_line + round * line_threads).min(butterflies - 1);
                #[unroll]
                for k in 1..radix {
                    if loads_twiddle(k) {
                        // SAFETY: `twiddles` has `len` elements.
                        points[round * radix + k] = unsafe { *twiddles.get_unchecked(k * done + j % done) };
                    }
                }
            }
            workgroup::barrier();
        }

        // Butterfly `j` replaces its twiddles with its results.
        #[unroll]
        for round in 0..rounds {
            let j = (thread_in_line + round * line_threads).min(butterflies - 1);
            let mut own = [points[0]; MOST_RADIX];
            #[unroll]
            for k in 0..radix {
                let at = round * radix + k;
                if stage > 0 && !loads_twiddle(k) {
                    points[at] = times(points[at - k % 4], points[round * radix + k % 4]);
                }
                // SAFETY: the point is within the line, whose number is below `line_count`.
                own[k] = unsafe {
                    match (stage, k) {
                        (0, _) => {
                            let loaded = *x.get_unchecked(global_index(INPUT, j + k * butterflies));
                            scaled(loaded, T::ONE, scaling.load_im)
                        }
                        (_, 0) => *shared.get_unchecked(shared_index(j, 0)),
                        _ => times(*shared.get_unchecked(shared_index(j, k * butterflies)), points[at]),
                    }
                };
                if stage == 0 && has_outer_twiddles {
                    let column = global_line % strides[OUTPUT].max(1) / axis_stride.max(1);
                    own[k] = times(own[k], twiddle((column * (j + k * butterflies)) as u32, circle));
                }
            }
            own = butterfly(own, radix);
            #[unroll]
            for k in 0..radix {
                points[round * radix + k] = own[k];
            }
        }
        if stage > 0 && !is_last {
            workgroup::barrier();
        }

        #[unroll]
        for round in 0..rounds {
            let j = thread_in_line + round * line_threads;
            if j < butterflies && (!is_last || global_line < line_count) {
                #[unroll]
                for k in 0..radix {
                    let first = j / done * done * radix + j % done;
                    let value = points[round * radix + k];
                    if is_last {
                        let value = scaled(value, scaling.store_re, scaling.store_im);
                        // SAFETY: as above.
                        unsafe { *out.get_unchecked_mut(global_index(OUTPUT, first + k * done)) = value };
                    } else {
                        // SAFETY: as above.
                        unsafe { *shared.get_unchecked_mut(shared_index(first, k * done)) = value };
                    }
                }
            }
        }
    }
}

/// The twiddles of all stages, in one table. A stage's lie from its `done` up to the next stage's.
fn twiddle_table<T: Real>(steps: &[[usize; 2]]) -> Vec<Complex<T>> {
    let mut table = vec![root(0, 1)];
    for &[radix, done] in steps {
        for k in 1..radix {
            table.extend((0..done).map(|j| root::<T>((k * j) as u64, (done * radix) as u64)));
        }
    }
    table
}

/// The earlier passes over the axis have lengths that multiply to `done`.
pub fn launch<T: Real>(
    x: &Slice<Complex<T>>,
    pass: &FftPass,
    axis: FftAxis,
    done: usize,
    scaling: Scaling<T>,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    let FftPass { len, ref radices, lines, line_threads, pitch } = *pass;
    let device = x.device();
    let stages = radices.len();
    let steps = std::array::from_fn(|k| [radices[k.min(stages - 1)], radices.iter().take(k).product()]);
    let twiddles =
        device.table("fft twiddles", radices, || device.upload(&twiddle_table::<T>(&steps[..stages])))?;
    let line_count = x.len() / len;
    let strides = [axis.len / len * axis.stride, done * axis.stride];
    fft_pass(
        x,
        &twiddles,
        out,
        [line_count, axis.stride],
        strides,
        Circle::new(done * len),
        scaling,
        [len, lines, line_threads, pitch, stages],
        steps,
        (strides.map(|stride| stride > 1), done > 1),
    )
    .launch(Grid::workgroups(line_count.div_ceil(lines)).of_size(lines * line_threads))
}
