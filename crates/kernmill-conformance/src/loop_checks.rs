//! Checks in loops, which the compiler hoists, defers and merges. Each must still fault where Rust would, and only
//! there.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, marked, sentinel};

cases!(
    a_strided_index_faults_at_its_first_step_out_of_bounds,
    a_descending_index_faults_below_zero,
    the_earliest_of_several_faults_in_a_loop_is_reported,
    a_loop_that_is_left_early_faults_only_before_that,
    a_loop_that_writes_does_so_once,
    a_fault_ends_a_loop_that_is_far_too_long,
    a_loop_before_a_barrier_keeps_its_count_uniform,
);

fn line(mark: &str) -> String {
    marked(file!(), include_str!("loop_checks.rs"), mark)
}

/// The result of one thread, or the mark of the line that faults and the index there.
type Outcome = std::result::Result<u32, (&'static str, usize)>;

fn at(x: &[u32], index: usize, mark: &'static str) -> Outcome {
    x.get(index).copied().ok_or((mark, index))
}

async fn assert_has(out: &Buffer<u32>, expected: Outcome) -> Result<()> {
    match expected {
        Ok(value) => assert_eq!(out.read_async().await?[0], value),
        Err((mark, index)) => fails(
            out.read_async().await,
            ErrorKind::Fault,
            &[&format!("the index is {index}\n"), &line(mark)],
        ),
    }
    Ok(())
}

/// Distinct, so that a sum shows which were read.
fn powers(len: u32) -> Vec<u32> {
    (0..len).map(|k| 1 << k).collect()
}

/// The numbers come from a buffer, so that no launch can prove anything of them.
#[kernel]
fn strided(x: &[u32], plan: &[[u32; 4]], out: &mut [u32]) {
    let [first, stride, start, end] = plan[0];
    let mut sum = 0u32;
    for k in start..end {
        sum = sum.wrapping_add(x[first.wrapping_add(k.wrapping_mul(stride)) as usize]); // here: strided
    }
    out[0] = sum;
}

async fn a_strided_index_faults_at_its_first_step_out_of_bounds(device: Device) -> Result<()> {
    let host = powers(13);
    let x = device.upload(&host)?;
    let minus = u32::wrapping_neg;
    let exact_fits = [[0, 1, 0, 13], [0, 1, 0, 14], [0, 3, 0, 5], [1, 3, 0, 5], [12, 0, 0, 9], [13, 0, 0, 9]];
    let empty = [[99, 1, 5, 5], [99, 1, 6, 5], [0, 1, 6, 5]];
    // Both ends of some of these are in bounds, though what lies between is not.
    let wrapping = [
        [2, 1 << 31, 0, 3],
        [2, 1 << 30, 0, 5],
        [12, minus(1), 0, 13],
        [12, minus(1), 0, 14],
        [minus(3), 1, 3, 9],
    ];
    for plan @ [first, stride, start, end] in [&exact_fits[..], &empty, &wrapping].concat() {
        let mut out = sentinel(&device, 1)?;
        strided(&x, &device.upload(&[plan])?, &mut out).launch(1)?;
        let index = |k: u32| first.wrapping_add(k.wrapping_mul(stride)) as usize;
        assert_has(&out, (start..end).map(|k| at(&host, index(k), "strided")).sum()).await?;
    }
    Ok(())
}

#[kernel]
fn descending(x: &[u32], plan: &[[i32; 3]], out: &mut [u32]) {
    let [top, start, end] = plan[0];
    out[0] = (start..end).map(|k| x[(top - 2 * k) as usize]).sum(); // here: descending
}

async fn a_descending_index_faults_below_zero(device: Device) -> Result<()> {
    let host = powers(13);
    let x = device.upload(&host)?;
    for plan @ [top, start, end] in [[12, 0, 7], [12, 0, 8], [11, 0, 7], [6, -3, 4], [7, -3, 4], [0, 1, -1]] {
        let mut out = sentinel(&device, 1)?;
        descending(&x, &device.upload(&[plan])?, &mut out).launch(1)?;
        assert_has(&out, (start..end).map(|k| at(&host, (top - 2 * k) as usize, "descending")).sum()).await?;
    }
    Ok(())
}

#[kernel]
fn sparse(x: &[u32], columns: &[u32], weights: &[u32], end: &[u32], out: &mut [u32]) {
    let mut sum = end[0];
    for k in 0..end[0] as usize {
        let column = columns[k] as usize; // here: column
        let value = x[column]; // here: value
        if value > 1 {
            sum += value * weights[k]; // here: weight
        }
    }
    out[0] = sum;
}

async fn the_earliest_of_several_faults_in_a_loop_is_reported(device: Device) -> Result<()> {
    let x = powers(8);
    let lists: [&[u32]; 4] =
        [&[3, 1, 4, 1, 5, 0, 0], &[3, 1, 40, 1, 50, 2, 6], &[3, 1, 4, 1, 5, 2, 60], &[1, 2, 3, 0, 0, 0, 0]];
    for columns in lists {
        for (weights, end) in [(7, 7), (7, 6), (7, 9), (5, 7), (3, 7), (2, 9)] {
            let weights = Vec::from_iter(1..=weights);
            let term = |k| {
                let value = at(&x, at(columns, k, "column")? as usize, "value")?;
                if value > 1 { Ok(value * at(&weights, k, "weight")?) } else { Ok(0) }
            };
            let expected = (0..end as usize).map(term).chain([Ok(end)]).sum();
            let [x, columns, weights, end] = [&x, columns, &weights, &[end]].map(|list| device.upload(list));
            let mut out = sentinel(&device, 1)?;
            sparse(&x?, &columns?, &weights?, &end?, &mut out).launch(1)?;
            assert_has(&out, expected).await?;
        }
    }
    Ok(())
}

#[device]
fn first_zero(x: &[u32], order: &[u32], end: u32) -> u32 {
    for k in 0..end {
        // A load that faults gives a zero too.
        let place = order[k as usize]; // here: order
        let value = x[place as usize]; // here: searched
        if value == 0 {
            return k;
        }
    }
    99
}

#[kernel]
fn search(x: &[u32], order: &[u32], end: &[u32], out: &mut [u32]) {
    out[0] = first_zero(x, order, end[0]);
}

async fn a_loop_that_is_left_early_faults_only_before_that(device: Device) -> Result<()> {
    let x = device.upload(&[5, 0, 7])?;
    for (order, end, expected) in [
        ([0, 2, 1, 8], 4, Ok(2)),
        ([0, 2, 1, 8], 1000, Ok(2)),
        ([0, 8, 1, 2], 4, Err(("searched", 8))),
        ([0, 2, 0, 2], 4, Ok(99)),
        ([0, 2, 0, 2], 5, Err(("order", 4))),
    ] {
        let mut out = sentinel(&device, 1)?;
        search(&x, &device.upload(&order)?, &device.upload(&[end])?, &mut out).launch(1)?;
        assert_has(&out, expected).await?;
    }
    Ok(())
}

#[kernel]
#[allow(clippy::needless_range_loop, reason = "the index must be checked")]
fn tally(places: &[u32], end: &[u32], counts: &mut [u32]) {
    for k in 0..end[0] as usize {
        let place = places[k]; // here: place
        counts[place as usize] += 1; // here: count
    }
}

async fn a_loop_that_writes_does_so_once(device: Device) -> Result<()> {
    let places = device.upload(&[0, 1, 0, 0, 1, 0, 2, 0])?;
    for (len, end, expected) in
        [(3, 8, Ok(5)), (2, 6, Ok(4)), (2, 9, Err(("count", 2))), (3, 9, Err(("place", 8)))]
    {
        let mut counts = device.zeros(len)?;
        tally(&places, &device.upload(&[end])?, &mut counts).launch(1)?;
        assert_has(&counts, expected).await?;
    }
    Ok(())
}

#[kernel]
fn chase(next: &[u32], steps: &[u32], out: &mut [u32]) {
    let mut place = thread::index() as u32;
    for _ in 0..steps[0] {
        for _ in 0..steps[0] {
            place = next[place as usize]; // here: chase
        }
    }
    out[0] = place;
}

async fn a_fault_ends_a_loop_that_is_far_too_long(device: Device) -> Result<()> {
    let next = device.upload(&[1, 2, 3, 4, 7])?;
    for (steps, expected) in [(2, Ok(4)), (3, Err(("chase", 7))), (u32::MAX, Err(("chase", 7)))] {
        let mut out = sentinel(&device, 1)?;
        chase(&next, &device.upload(&[steps])?, &mut out).launch(1)?;
        assert_has(&out, expected).await?;
    }
    Ok(())
}

#[kernel(workgroup = 4)]
fn count_then_wait(x: &[u32], end: &[u32], out: &mut [u32]) {
    let t = workgroup::thread_index();
    let mut rounds = 0;
    let mut sum = 0;
    for k in 0..end[0] as usize {
        rounds += 1;
        sum += x[k + t]; // here: window
    }
    for _ in 0..rounds {
        workgroup::barrier();
    }
    out[t] = sum;
}

async fn a_loop_before_a_barrier_keeps_its_count_uniform(device: Device) -> Result<()> {
    let x = device.upload(&powers(8))?;
    for (end, expected) in [(5, Ok(31)), (6, Err(("window", 8)))] {
        let mut out = sentinel(&device, 4)?;
        count_then_wait(&x, &device.upload(&[end])?, &mut out).launch(Grid::workgroups(1))?;
        assert_has(&out, expected).await?;
    }
    Ok(())
}
