//! `mpirun -n 4 halo [SIDE [STEPS]]` lets heat spread over a plate. Each rank has a band of rows, and swaps its
//! first and last with its neighbours at every step.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_mpi::Group;

/// The heat of a point at the start: a hot bar across the plate.
#[device]
pub fn start(row: u32, column: u32) -> f32 {
    if row / 2 == column / 3 { 100.0 } else { 0.0 }
}

/// The whole plate after `steps` of the five-point stencil. All around it is cold.
pub fn simulate(group: &Group, side: usize, steps: usize) -> Result<Array<f32>> {
    let (device, rank, rows) = (group.device()?, group.rank(), side / group.size());
    if rows == 0 || !side.is_multiple_of(group.size()) {
        return Err(kernmill::Error::other(format!(
            "{side} rows cannot be shared evenly by {} ranks",
            group.size()
        )));
    }
    let (above, below) = (rank.checked_sub(1), (rank + 1 < group.size()).then_some(rank + 1));
    let numbers = |from: usize, len: usize| Array::arange(&device, from as u32, (from + len) as u32, 1);
    let mut band = kernmill::array::map(
        (&numbers(rank * rows, rows).expand_dims(1), &numbers(0, side)),
        device_fn!(start),
    );
    for _ in 0..steps {
        let top = group.send_receive(&band.slice(rows - 1..), below, above)?;
        let bottom = group.send_receive(&band.slice(..1), above, below)?;
        let padded = Array::concatenate(&device, [&top, &band, &bottom], 0).pad([(0, 0), (1, 1)], 0.0);
        let shifted = |row: usize, column: usize| padded.slice([row..row + rows, column..column + side]);
        band = 0.2 * (shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2) + shifted(1, 1));
    }
    Ok(group.all_gather(&band)?.reshape([side, side]))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut numbers = std::env::args()
        .skip(1)
        .map(|text| text.parse::<u16>().map_err(|error| format!("`{text}`: {error}")));
    let (side, steps) = (numbers.next().unwrap_or(Ok(512))?, numbers.next().unwrap_or(Ok(400))?);
    let group = Group::world()?;
    let plate = simulate(&group, side.into(), steps.into())?;
    if group.rank() == 0 {
        let (hottest, total) = (plate.max().item()?, plate.sum().item()?);
        println!(
            "{} ranks on {}: the hottest point is at {hottest}, and the heat is {total}",
            group.size(),
            plate.device()
        );
    }
    Ok(())
}
