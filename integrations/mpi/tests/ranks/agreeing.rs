//! What each operation gives, against the same work on the host.

use std::fmt::Debug;

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_mpi::mpi_0_8::topology::SimpleCommunicator;
use kernmill_mpi::{Group, Reduction};

use crate::{data_parallel, halo};

crate::cases![
    every_type_reduces_as_in_rust,
    ranges_change_and_their_neighbours_do_not,
    params_travel_whole,
    a_ring_of_large_messages_does_not_deadlock,
    the_heat_example_matches_a_loop_on_the_host,
    the_training_example_matches_one_process,
];

/// `element` takes a rank and an index.
fn reduces<T: Element + Debug>(
    group: &Group,
    len: usize,
    reduction: Reduction,
    element: impl Fn(usize, usize) -> T,
    combine: impl Fn(T, T) -> T,
) -> Result<()> {
    let mut own = group.device()?.upload(&Vec::from_iter((0..len).map(|i| element(group.rank(), i))))?;
    group.all_reduce_slice(&mut own, reduction)?;
    for (i, actual) in own.read()?.into_iter().enumerate() {
        let expected = (0..group.size()).map(|rank| element(rank, i)).reduce(&combine).unwrap();
        assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "{reduction:?} at {i}");
    }
    Ok(())
}

fn every_type_reduces_as_in_rust(world: &SimpleCommunicator) -> Result<()> {
    let group = &Group::from_communicator(world);
    let bits = |rank: usize, i: usize| (977 * rank as u64 + i as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    macro_rules! integers {
        ($($ty:ty)*) => {$(
            reduces(group, 300, Reduction::Sum, |rank, i| bits(rank, i) as $ty, <$ty>::wrapping_add)?;
            reduces(group, 300, Reduction::Min, |rank, i| bits(rank, i) as $ty, Ord::min)?;
            reduces(group, 300, Reduction::Max, |rank, i| bits(rank, i) as $ty, Ord::max)?;
        )*};
    }
    integers!(u8 i8 u16 i16 u32 i32 u64 i64);
    let small = |rank, i| (bits(rank, i) >> 59) as f32 - 16.0;
    let odd = |rank: usize, i: usize| {
        [f32::NAN, f32::INFINITY, -3.0, 0.5, f32::NEG_INFINITY, 7.0, 2.0][(i >> rank) % 7]
    };
    let ranks = group.size() as f32;
    macro_rules! floats {
        ($($ty:ty: $from:expr),*) => {$(
            let or_nan = |pick: fn($ty, $ty) -> $ty| move |a: $ty, b: $ty| if a.is_nan() || b.is_nan() { <$ty>::NAN } else { pick(a, b) };
            reduces(group, 300, Reduction::Sum, |rank, i| $from(small(rank, i)), |a, b| a + b)?;
            reduces(group, 300, Reduction::Min, |rank, i| $from(odd(rank, i)), or_nan(<$ty>::min))?;
            reduces(group, 300, Reduction::Max, |rank, i| $from(odd(rank, i)), or_nan(<$ty>::max))?;
            let own = group.device()?.array(&[$from(group.rank() as f32)], [1]);
            assert_eq!(group.all_reduce(&own, Reduction::Mean)?.item()?, $from((ranks - 1.0) / 2.0));
        )*};
    }
    floats!(f32: f32::from, f64: f64::from, f16: f16::from_f32, bf16: bf16::from_f32);
    reduces(group, 300_001, Reduction::Sum, small, |a, b| a + b)?;
    reduces(group, 0, Reduction::Sum, small, |a, b| a + b)?;
    reduces(group, 50, Reduction::Max, |rank, i| bits(rank, i) >> 62 == 0, |a, b| a | b)?;
    reduces(group, 50, Reduction::Sum, |rank, i| Complex::new(small(rank, i), 1.0), |a, b| a + b)
}

fn ranges_change_and_their_neighbours_do_not(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::from_communicator(world);
    let (device, rank, size) = (group.device()?, group.rank() as u8, group.size() as u8);
    assert_eq!(group.local_rank(), group.rank());
    let mut own = device.upload(&[rank; 5])?;
    group.broadcast_slice(&mut own.slice_mut(1..3), group.size() - 1)?;
    group.all_reduce_slice(&mut own.slice_mut(3..4), Reduction::Sum)?;
    assert_eq!(own.read()?, [rank, size - 1, size - 1, (0..size).sum(), rank]);

    let mut all = device.upload(&vec![9u8; 2 * group.size() + 1])?;
    group.all_gather_slice(&own.slice(..2), &mut all.slice_mut(1..))?;
    assert_eq!(
        all.read()?,
        Vec::from_iter([9].into_iter().chain((0..size).flat_map(|rank| [rank, size - 1])))
    );

    if rank == 1 {
        group.send_slice(&own.slice(4..), 0)?;
    } else if rank == 0 && size > 1 {
        group.receive_slice(&mut all.slice_mut(..1), 1)?;
        assert_eq!(all.slice(..2).read()?, [1, 0]);
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Padded {
    flag: bool,
    value: u32,
}

#[derive(Params)]
struct Model {
    layers: Vec<Array<f32>>,
    marks: Array<Padded>,
    label: Setting<usize>,
}

fn params_travel_whole(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::from_communicator(world);
    let (device, rank, last) = (group.device()?, group.rank(), group.size() - 1);
    let mark = |rank: usize| Padded { flag: rank % 2 == 1, value: 5 + rank as u32 };
    let square = device.array(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]).transpose() + rank as f32;
    let layers = vec![square, device.scalar(rank as f32), Array::zeros(&device, [0, 3])];
    let own = Model { layers, marks: device.array(&[mark(rank)], [1]), label: Setting(rank) };
    let is_of = |model: &Model, from: usize| {
        assert_eq!(model.layers[0].to_vec()?, [1.0, 3.0, 2.0, 4.0].map(|x| x + from as f32));
        assert_eq!((model.layers[1].item()?, model.layers[2].shape()), (from as f32, &[0, 3][..]));
        assert_eq!((model.marks.item()?, model.label.0), (mark(from), rank));
        Result::<()>::Ok(())
    };
    is_of(&group.broadcast(&own, last)?, last)?;
    if rank == last && last > 0 {
        group.send(&own, 0)?;
    } else if rank == 0 && last > 0 {
        is_of(&group.receive(&own, last)?, last)?;
    }
    let all = group.all_gather(&own)?;
    assert_eq!(all.layers[0].shape(), [group.size(), 2, 2]);
    assert_eq!(all.marks.to_vec()?, Vec::from_iter((0..=last).map(mark)));
    assert_eq!(group.all_reduce(&own.layers, Reduction::Max)?[1].item()?, last as f32);
    is_of(&own, rank)
}

fn a_ring_of_large_messages_does_not_deadlock(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::from_communicator(world);
    let (device, rank, size) = (group.device()?, group.rank(), group.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let (own, mut out) = (device.upload(&vec![rank as u32; 1 << 20])?, device.upload(&vec![9; 1 << 20])?);
    group.send_receive_slice(&own, None, &mut out, None)?;
    assert_eq!(out.slice(..1).read()?, [9]);
    group.send_receive_slice(&own, Some(next), &mut out, Some(previous))?;
    assert!(out.read()? == vec![previous as u32; 1 << 20]);
    Ok(())
}

fn the_heat_example_matches_a_loop_on_the_host(world: &SimpleCommunicator) -> Result<()> {
    const SIDE: usize = 24;
    let mut plate: [[f32; SIDE]; SIDE] =
        std::array::from_fn(|row| std::array::from_fn(|column| halo::start(row as u32, column as u32)));
    for _ in 0..20 {
        let at =
            |row: usize, column: usize| plate.get(row).and_then(|row| row.get(column)).map_or(0.0, |&x| x);
        let next = |r: usize, c: usize| {
            0.2 * (at(r.wrapping_sub(1), c)
                + at(r + 1, c)
                + at(r, c.wrapping_sub(1))
                + at(r, c + 1)
                + at(r, c))
        };
        plate = std::array::from_fn(|row| std::array::from_fn(|column| next(row, column)));
    }
    let actual = halo::simulate(&Group::from_communicator(world), SIDE, 20)?;
    let expected = actual.device().array(plate.as_flattened(), [SIDE, SIDE]);
    kernmill::array::assert_allclose(&actual, &expected, 1e-5, 1e-9);
    Ok(())
}

fn the_training_example_matches_one_process(world: &SimpleCommunicator) -> Result<()> {
    let (together, loss) = data_parallel::train(&Group::from_communicator(world), 30)?;
    let (alone, own_loss) =
        data_parallel::train(&Group::from_communicator(&SimpleCommunicator::self_comm()), 30)?;
    assert!(loss < 0.5 && (loss - own_loss).abs() < 1e-4, "{loss} and {own_loss}");
    for (together, alone) in together.weights.iter().zip(&alone.weights) {
        kernmill::array::assert_allclose(together, alone, 1e-3, 1e-3);
    }
    Ok(())
}
