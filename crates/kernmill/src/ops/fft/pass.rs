//! One pass of Stockham's algorithm, which needs no reordering.
//!
//! A step of radix `r`, after steps whose radices multiply to `done`, takes the `r` points that are `len / r`
//! apart, twists them, transforms them, and puts them `done` apart. A pass is such a step of a long transform. Its
//! own transform is made of such steps too, the stages, between which points go through shared memory.

use kernmill_compiler::lang::uninitialised::uninitialised_slice;

use super::Real;
use super::axis::Factors;
use super::plan::{MOST_STAGES, Pass, RADIX};
use super::roots::{Circle, circle, root, scaled, short_transform, times, turn};
use crate::{Complex, Float, Grid, Result, Slice, device, kernel, workgroup};

/// No thread has more points.
const MOST_POINTS: usize = 64;

/// Any other twist is the product of two that are, which is quicker than loading it.
#[device]
fn is_loaded(k: usize) -> bool {
    k < 4 || k.is_multiple_of(4)
}

/// The points of a line are `strides` apart in `x` and in `out`, and there neighbouring threads take neighbouring
/// lines if they go `across`.
#[kernel]
#[allow(clippy::needless_range_loop)]
fn fft_pass<T: Float>(
    x: &[Complex<T>],
    twists: &[Complex<T>],
    out: &mut [Complex<T>],
    [count, inner]: [usize; 2],
    strides: [usize; 2],
    whole: Circle<T>,
    [sign, re, im]: Factors<T>,
    #[constant] [len, lines, team, pitch, stages]: [usize; 5],
    #[constant] steps: [[usize; 2]; MOST_STAGES],
    #[constant] (across, is_twisted): ([bool; 2], bool),
) {
    // SAFETY: each stage writes every point of every line, and the next reads no others.
    let shared = unsafe { uninitialised_slice::<Complex<T>>(lines * pitch) };
    let t = workgroup::thread_index();
    #[unroll]
    for stage in 0..stages {
        let ([radix, done], is_last) = (steps[stage], stage + 1 == stages);
        let (line, member) =
            if across[is_last as usize] { (t % lines, t / lines) } else { (t / team, t % team) };
        let (number, apart) = (workgroup::index() * lines + line, len / radix);
        // Whole sixteens of the constant `step` become the instruction's own offset.
        let slot = |point: usize, step: usize| {
            line * pitch + point + step % 16 + (point + step % 16) / 16 + step / 16 * 17
        };
        let place = |side: usize, point: usize| {
            let (number, stride) =
                (number.min(count - 1), if across[side] { strides[side].max(1) } else { 1 });
            number / stride * stride * len + number % stride + point * stride
        };
        let mut points = [Complex { re: T::ZERO, im: T::ZERO }; MOST_POINTS];
        // Twists wait in `points`. They are loaded ahead of the barrier, which hides the time that takes.
        if stage > 0 {
            #[unroll]
            for round in 0..apart.div_ceil(team) {
                let j = (member + round * team).min(apart - 1);
                #[unroll]
                for k in 1..radix {
                    if is_loaded(k) {
                        // SAFETY: `twists` has `len`.
                        points[round * radix + k] = unsafe { *twists.get_unchecked(k * done + j % done) };
                    }
                }
            }
            workgroup::barrier();
        }
        #[unroll]
        for round in 0..apart.div_ceil(team) {
            let j = (member + round * team).min(apart - 1);
            let mut own = [points[0]; RADIX];
            #[unroll]
            for k in 0..radix {
                let at = round * radix + k;
                if stage > 0 && !is_loaded(k) {
                    points[at] = times(points[at - k % 4], points[round * radix + k % 4]);
                }
                // SAFETY: the point is within the line, whose number is below `count`.
                own[k] = unsafe {
                    match (stage, k) {
                        (0, _) => scaled(*x.get_unchecked(place(0, j + k * apart)), T::ONE, sign),
                        (_, 0) => *shared.get_unchecked(slot(j, 0)),
                        _ => times(*shared.get_unchecked(slot(j, k * apart)), points[at]),
                    }
                };
                if stage == 0 && is_twisted {
                    let column = number % strides[1].max(1) / inner.max(1);
                    own[k] = times(own[k], turn((column * (j + k * apart)) as u32, whole));
                }
            }
            own = short_transform(own, radix);
            #[unroll]
            for k in 0..radix {
                points[round * radix + k] = own[k];
            }
        }
        if stage > 0 && !is_last {
            workgroup::barrier();
        }
        #[unroll]
        for round in 0..apart.div_ceil(team) {
            let j = member + round * team;
            if j < apart && (!is_last || number < count) {
                #[unroll]
                for k in 0..radix {
                    let (first, value) = (j / done * done * radix + j % done, points[round * radix + k]);
                    // SAFETY: as above.
                    unsafe {
                        match is_last {
                            true => {
                                *out.get_unchecked_mut(place(1, first + k * done)) = scaled(value, re, im)
                            }
                            false => *shared.get_unchecked_mut(slot(first, k * done)) = value,
                        }
                    }
                }
            }
        }
    }
}

/// Earlier passes over the axis have lengths that multiply to `done`.
pub fn launch<T: Real>(
    x: &Slice<Complex<T>>,
    &Pass { len, ref radices, lines, team, pitch }: &Pass,
    [whole, inner]: [usize; 2],
    done: usize,
    factors: Factors<T>,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    let stages = radices.len();
    let steps = std::array::from_fn(|k| [radices[k.min(stages - 1)], radices.iter().take(k).product()]);
    // A stage's twists lie from its `done` up to the next stage's.
    let twists = x.device().table("fft twists", radices, || {
        let own = |&[radix, done]: &[usize; 2]| {
            (done..done * radix)
                .map(move |at| root::<T>((at / done * (at % done)) as u64, (done * radix) as u64))
        };
        x.device()
            .upload(&Vec::from_iter([root(0, 1)].into_iter().chain(steps[..stages].iter().flat_map(own))))
    })?;
    let (count, strides) = (x.len() / len, [whole / len * inner, done * inner]);
    let (sizes, form) = ([len, lines, team, pitch, stages], (strides.map(|stride| stride > 1), done > 1));
    fft_pass(x, &twists, out, [count, inner], strides, circle(done * len), factors, sizes, steps, form)
        .launch(Grid::workgroups(count.div_ceil(lines)).of_size(lines * team))
}
