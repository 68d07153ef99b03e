//! Random programs give the same fused, one step at a time, and in ndarray, and have gradients.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::arrays::random;
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, draw, share};
use ndarray::{ArrayD, Axis, IxDyn, Slice};
use proptest::prelude::{Strategy, prop};
use proptest::test_runner::{Config, TestRunner};

cases![
    fused_and_unfused_agree_on_integers,
    fused_and_unfused_agree_on_floats,
    each_operation_has_gradients if can_check,
    whole_programs_have_gradients if can_check,
];

const LENS: [usize; 10] = [1, 2, 3, 4, 5, 8, 12, 33, 64, 260];
const LARGEST: usize = 150_000;
const OPERATIONS: usize = 17;

/// An operation, which earlier arrays it takes, and two numbers that it uses as it likes.
type Instruction = (usize, [usize; 2], [usize; 2]);

/// `ARRAY_PROGRAMS` asks for more, and `PROPTEST_RNG_SEED` for others.
pub fn config(cases: u32) -> Config {
    Config { max_shrink_iters: 300, ..draw::config(cases, 1, "ARRAY_PROGRAMS") }
}

fn for_programs(cases: u32, test: impl Fn(Vec<usize>, Vec<Instruction>) -> Result<()>) {
    let shape = prop::collection::vec(prop::sample::select(&LENS[..]), 1..5)
        .prop_filter("too large", |shape| shape.iter().product::<usize>() <= LARGEST);
    let program = prop::collection::vec((0..OPERATIONS, [0..2usize, 0..6], [0..60usize, 0..60]), 1..14);
    let outcome =
        TestRunner::new(config(cases)).run(&(shape, program), |(shape, program)| Ok(test(shape, program)?));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// One instruction on both sides, or `None` if it does not suit these shapes.
fn step<T: Number<Total = T>>(
    (x, host): &(Array<T>, ArrayD<T>),
    (y, other): &(Array<T>, ArrayD<T>),
    operation: usize,
    [p, q]: [usize; 2],
) -> Option<(Array<T>, ArrayD<T>)> {
    let (device, shape, k) = (x.device(), host.shape(), (q as u32).cast::<T>());
    let axis = p.checked_rem(host.ndim());
    let along = || axis.map(|axis| (axis as isize, Axis(axis), shape[axis]));
    let both = |array: Array<T>, combine: fn(T, T) -> T| {
        array.check().ok().filter(|()| array.len() <= LARGEST)?;
        let expected = ndarray::Zip::from(host.broadcast(array.shape())?)
            .and_broadcast(other)
            .map_collect(|&a, &b| combine(a, b));
        Some((array, expected))
    };
    let sum = |axis| host.fold_axis(axis, T::ZERO, |&sum, &x| sum + x);
    let small = |(array, host): (Array<T>, ArrayD<T>)| (array % 61.cast::<T>(), host.mapv(|x| x % 61.cast()));
    Some(match operation {
        0 => small((x * k + T::ONE, host.mapv(|x| x * k + T::ONE))),
        1 => small(both(x + y, |a, b| a + b)?),
        2 => both(x.less(y).select(y, x), |a, b| if a < b { b } else { a })?,
        3 => (x.transpose(), host.t().to_owned()),
        4 => {
            let mut swapped = host.clone();
            swapped.swap_axes(axis?, q % host.ndim());
            (x.swap_axes(along()?.0, (q % host.ndim()) as isize), swapped)
        }
        5 => {
            let ((own, axis, len), step) = (along()?, [1, 2, -1, -3][q % 4]);
            let start = [0, 1, 4][q % 3] % len;
            (
                x.slice_axis(own, Step(start.., step)),
                host.slice_axis(axis, Slice::new(start as isize, None, step)).to_owned(),
            )
        }
        6 => along().map(|(own, axis, len)| {
            (x.slice_axis(own, q % len), host.index_axis(axis, q % len).to_owned())
        })?,
        7 => {
            let first = Some(LENS[q % LENS.len()]).filter(|&len| host.len().is_multiple_of(len)).unwrap_or(1);
            let shape = [[first, host.len() / first], [host.len() / first, first]][p % 2];
            (x.reshape(shape), host.to_shape(IxDyn(&shape)).ok()?.to_owned())
        }
        8 => {
            let (at, mut shape) = (p % (host.ndim() + 1), shape.to_vec());
            shape.insert(at, LENS[q % 6]);
            let spread = host.view().insert_axis(Axis(at)).broadcast(&shape[..])?.to_owned();
            (shape.len() <= 6 && spread.len() <= LARGEST)
                .then(|| (x.expand_dims(at as isize).broadcast_to(shape), spread))?
        }
        9 => along().map(|(own, axis, _)| small((x.sum_axis(own), sum(axis))))?,
        10 | 11 => along()
            .map(|(own, axis, _)| small((x - x.sum_axis(Keep(own)), host - &sum(axis).insert_axis(axis))))?,
        12 => along().map(|(own, axis, _)| {
            (
                x.max_axis(Keep(own)),
                host.fold_axis(axis, (-99).cast(), |&a: &T, &b| if a < b { b } else { a }).insert_axis(axis),
            )
        })?,
        13 => {
            let (own, axis, _) =
                along().filter(|_| host.len() + other.len() <= LARGEST && host.ndim() == other.ndim())?;
            (
                Array::concatenate(device, [x, y], own),
                ndarray::concatenate(axis, &[host.view(), other.view()]).ok()?,
            )
        }
        14 => {
            let (own, axis, len) = along()?;
            let indices = Vec::from_iter((0..LENS[q % 7].min(2 * len)).map(|j| (j * j + q) % len));
            let signed = Vec::from_iter(indices.iter().map(|&j| j as i32 - (j % 2 * len) as i32));
            (x.take(&device.array(&signed, [signed.len()]), own), host.select(axis, &indices))
        }
        15 => {
            let (own, axis, len) = along()?;
            let (mut ranges, mut updated) = (vec![Step(0..0, 1); host.ndim()], host.clone());
            ranges.iter_mut().zip(shape).for_each(|(range, &len)| range.0.end = len);
            ranges[axis.0] = Step(q % len..len, -2);
            updated
                .slice_axis_mut(axis, Slice::new((q % len) as isize, None, -2))
                .assign(&host.slice_axis(axis, Slice::new(0, Some(1), 1)));
            (x.slice_update(ranges, x.slice_axis(own, ..1)), updated)
        }
        _ => {
            let (_, axis, len) = along().filter(|_| 4 * host.len() <= LARGEST)?;
            let (mut widths, mut shape) = (vec![(0, 0); host.ndim()], shape.to_vec());
            (widths[axis.0], shape[axis.0]) = ((q % 3, 1), len + q % 3 + 1);
            let mut padded = ArrayD::from_elem(shape, k);
            padded.slice_axis_mut(axis, Slice::from(q % 3..q % 3 + len)).assign(host);
            (x.pad(widths, k), padded)
        }
    })
}

/// The last two arrays that it makes, the latest first.
fn run<T: Number<Total = T>>(
    first: (Array<T>, ArrayD<T>),
    program: &[Instruction],
    fused: bool,
) -> Vec<(Array<T>, ArrayD<T>)> {
    let mut arrays = vec![first];
    for &(operation, earlier, numbers) in program {
        let [x, y] = earlier.map(|back| &arrays[(arrays.len() - 1).saturating_sub(back)]);
        if let Some(next) = step(x, y, operation, numbers) {
            if !fused {
                eval(&next.0).unwrap();
            }
            arrays.push(next);
        }
    }
    arrays.into_iter().rev().take(2).collect()
}

/// The numbers stay small and whole, so that even floats are exact.
fn agree<T: Number<Total = T>>(device: &Device, shape: &[usize], program: &[Instruction]) -> Result<()> {
    for fused in [true, false] {
        let first = random::<i32>(shape, program.len()).mapv(Number::cast::<T>);
        for (array, expected) in run((Array::from_ndarray(device, &first), first), program, fused) {
            assert!(array.to_ndarray()? == expected, "{array:?} differs, with fused = {fused}");
        }
    }
    Ok(())
}

async fn differentiate(device: &Device, shape: &[usize], program: &[Instruction]) {
    let first = random::<f64>(shape, program.len());
    let last = |x: &Array<f64>| run((x.clone(), first.clone()), program, true).swap_remove(0).0;
    has_gradients(device, (shape, program), &Array::from_ndarray(device, &first), last).await;
}

async fn each_operation_has_gradients(device: Device) -> Result<()> {
    for operation in 0..OPERATIONS {
        differentiate(&device, &[3, 5, 2], &[(operation, [0, 0], [1, 2 + operation % 2])]).await;
    }
    Ok(())
}

async fn whole_programs_have_gradients(device: Device) -> Result<()> {
    // Among many elements, some step of the checker's would cross a kink.
    for_programs(4, |shape, program| {
        let shape = Vec::from_iter(shape.iter().take(3).map(|len| 1 + len % 5));
        pollster::block_on(differentiate(&device, &shape, &program[..program.len().min(7)]));
        Ok(())
    });
    Ok(())
}

async fn fused_and_unfused_agree_on_integers(device: Device) -> Result<()> {
    for_programs(share(&device, 40), |shape, program| agree::<i32>(&device, &shape, &program));
    Ok(())
}

async fn fused_and_unfused_agree_on_floats(device: Device) -> Result<()> {
    for_programs(share(&device, 40), |mut shape, program| {
        shape.reverse();
        agree::<f32>(&device, &shape, &program)
    });
    Ok(())
}
