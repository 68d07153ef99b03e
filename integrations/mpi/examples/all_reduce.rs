//! `mpirun -n 2 all_reduce` times a sum of 64 MiB of `f32`s on each rank's device, in turns with MPI's own on a `Vec`.

use std::time::Instant;

use kernmill::prelude::*;
use kernmill_mpi::mpi_0_8::collective::SystemOperation;
use kernmill_mpi::mpi_0_8::traits::*;
use kernmill_mpi::{Group, Reduction, mpi_0_8 as mpi};

const LEN: usize = 16 << 20;
const WARM_UP: usize = 3;
const TURNS: usize = 15;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).ok_or("MPI did not start")?;
    let world = universe.world();
    let group = Group::from_communicator(&world);
    let device = group.device()?;
    let own = Array::<f32>::uniform(&device, [LEN], RandomKey::new(group.rank() as u64)).into_buffer()?;
    let (on_host, mut expected, mut sums) = (own.read()?, vec![0.0f32; LEN], device.zeros(LEN)?);

    let timed = |work: &mut dyn FnMut() -> kernmill::Result<()>| {
        device.sync()?;
        world.barrier();
        let start = Instant::now();
        work().and_then(|()| device.sync())?;
        world.barrier();
        kernmill::Result::<f64>::Ok(start.elapsed().as_secs_f64())
    };
    let (mut ours, mut theirs) = (vec![], vec![]);
    for _ in 0..WARM_UP + TURNS {
        sums.copy_from(&own)?;
        ours.push(timed(&mut || group.all_reduce_slice(&mut sums, Reduction::Sum))?);
        theirs.push(timed(&mut || {
            world.all_reduce_into(&on_host[..], &mut expected[..], SystemOperation::sum());
            Ok(())
        })?);
    }
    if !sums.read()?.iter().zip(&expected).all(|(sum, expected)| (sum - expected).abs() <= 1e-6 * expected) {
        return Err("the sums differ from MPI's".into());
    }
    let [ours, theirs] = [ours, theirs].map(|mut times| {
        times[WARM_UP..].sort_by(f64::total_cmp);
        1e3 * times[WARM_UP + TURNS / 2]
    });
    if group.rank() == 0 {
        println!(
            "{} ranks on {device}: {ours:.1} ms, and MPI's own {theirs:.1} ms: {:.2}x",
            group.size(),
            theirs / ours
        );
    }
    Ok(())
}
