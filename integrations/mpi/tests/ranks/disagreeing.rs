//! Ranks that differ, fail or leave give every other an error, and not a hang.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_mpi::mpi_0_8::topology::SimpleCommunicator;
use kernmill_mpi::{Group, Reduction};

crate::cases![
    bad_arguments_are_refused,
    every_difference_is_an_error_on_every_rank,
    one_ranks_fault_reaches_all,
    a_rank_that_leaves_releases_the_others,
];

#[track_caller]
fn fails<T>(result: Result<T>, kind: ErrorKind, part: &str) {
    let Err(error) = result else { panic!("expected an error with `{part}`") };
    assert!(error.kind() == kind && error.to_string().contains(part), "{:?}: {error}", error.kind());
}

#[track_caller]
fn is_refused<T>(result: Result<T>, part: &str) {
    fails(result, ErrorKind::InvalidArgument, part);
}

fn bad_arguments_are_refused(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::from_communicator(world);
    let (device, rank) = (group.device()?, group.rank());
    let (array, mut buffer) = (device.scalar(1u32), device.upload(&[1u32, 2, 3])?);
    is_refused(group.broadcast(&array, 9), "there is no rank 9");
    is_refused(group.send(&array, usize::MAX), "there is no rank");
    is_refused(group.receive(&array, rank), "would wait for itself");
    is_refused(group.all_reduce(&array, Reduction::Mean), "`u32` has no `Mean`");
    is_refused(group.all_reduce(&device.scalar(Complex::new(1.0f32, 0.0)), Reduction::Max), "has no `Max`");
    is_refused(group.all_gather_slice(&device.zeros(2)?, &mut buffer), "but the output has 3");
    is_refused(group.broadcast_slice(&mut buffer.slice_mut(2..7), 0), "2..7");
    is_refused(group.all_gather(&array.reshape([1; 8])), "axes");
    fails(Group::world(), ErrorKind::Unavailable, "already been started");
    assert_eq!(buffer.read()?, [1, 2, 3]);
    Ok(())
}

fn every_difference_is_an_error_on_every_rank(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::from_communicator(world);
    let (device, rank, last) = (group.device()?, group.rank(), group.size() - 1);
    if last == 0 {
        return Ok(());
    }
    let (is_odd, ones) = (rank == last, |shape: [usize; 2]| Array::<f32>::ones(&device, shape));
    let (usual, own) = (ones([2, 3]), ones(if is_odd { [3, 2] } else { [2, 3] }));
    let shapes = format!("rank 0 has `1`, [2, 3] of `f32`, and rank {last} has `1`, [3, 2] of `f32`");
    let pair = (usual.clone(), own);
    is_refused(group.all_reduce(&pair, Reduction::Sum), &shapes);
    is_refused(group.broadcast(&pair, 0), &shapes);
    is_refused(group.all_gather(&pair), &shapes);
    match rank {
        0 => is_refused(group.send(&pair, last), &shapes),
        _ if is_odd => is_refused(group.receive(&pair, 0), &shapes),
        _ => {}
    }
    is_refused(group.all_gather(&vec![usual.clone(); 1 + usize::from(is_odd)]), "24 bytes in all");
    is_refused(group.broadcast(&usual, usize::from(is_odd)), "from rank 1");
    is_refused(group.all_reduce(&usual, if is_odd { Reduction::Max } else { Reduction::Sum }), "`Max`");
    is_refused(if is_odd { group.all_gather(&usual) } else { group.broadcast(&usual, 0) }, "`all_gather`");
    is_refused(
        if is_odd {
            group.all_gather(&usual.cast::<u32>()).map(drop)
        } else {
            group.all_gather(&usual).map(drop)
        },
        "`u32`",
    );

    let mut buffer = device.upload(&[1u32, 2, 3])?;
    is_refused(
        group.all_reduce_slice(&mut buffer.slice_mut(usize::from(is_odd)..), Reduction::Sum),
        "[2] of",
    );
    assert_eq!(buffer.read()?, [1, 2, 3]);
    assert_eq!(group.all_reduce(&usual, Reduction::Sum)?.to_vec()?, [group.size() as f32; 6]);
    Ok(())
}

#[kernel]
fn invert(x: &mut [u32]) {
    x[thread::index()] = 6 / x[thread::index()];
}

fn one_ranks_fault_reaches_all(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::from_communicator(world);
    let (rank, last) = (group.rank(), group.size() - 1);
    let mut own = group.device()?.upload(&[u32::from(rank != last)])?;
    invert(&mut own).launch_each()?;
    let kind = if rank == last { ErrorKind::Fault } else { ErrorKind::Other };
    fails(group.all_reduce_slice(&mut own, Reduction::Sum), kind, "in kernel `invert`");
    if last > 0 {
        // Receiving all of a buffer clears its fault, as any whole write does.
        group.broadcast_slice(&mut own, 0)?;
        assert_eq!(own.read()?, [6]);
    }
    Ok(())
}

fn a_rank_that_leaves_releases_the_others(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::from_communicator(world);
    // So long a description is not sent until its receiver asks for it.
    let many = vec![group.device()?.scalar(1.0f32); 600];
    if group.rank() == 0 {
        return Ok(());
    }
    for _ in 0..2 {
        fails(group.receive(&many, 0), ErrorKind::Closed, "rank 0 has left");
        fails(group.send(&many, 0), ErrorKind::Closed, "rank 0 has left");
        fails(group.all_reduce(&many[0], Reduction::Sum), ErrorKind::Closed, "rank 0 has left");
    }
    Ok(())
}
