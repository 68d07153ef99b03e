//! Short inner loops, which a GPU unrolls, peels up to an aligned address, and whose local arrays it moves to shared
//! memory. Every length and every alignment must give the host's values.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, marked, sentinel};

cases!(
    sparse_rows_of_every_length_and_alignment_add_up,
    the_first_bad_column_of_a_row_is_the_one_reported,
    dense_rows_times_columns_add_up_at_every_length,
    each_thread_keeps_its_own_array_while_loops_rewrite_it,
    a_fault_in_a_while_loop_names_its_own_thread,
);

/// A sum that depends on the order of its terms.
#[device]
fn mixed(sum: u32, term: u32) -> u32 {
    sum.wrapping_mul(31).wrapping_add(term)
}

fn scrambled(len: usize) -> Vec<u32> {
    (0..len as u32).map(|k| k.wrapping_mul(2654435761) >> 7).collect()
}

#[device]
fn sparse_row(row: usize, starts: &[u32], columns: &[u32], weights: &[u8], x: &[u32]) -> [u32; 2] {
    let [start, end] = [starts[row] as usize, starts[row + 1] as usize];
    let mut by_index = 0;
    for k in start..end {
        let value = x[columns[k] as usize]; // here: column
        by_index = mixed(by_index, value ^ u32::from(weights[k]) ^ k as u32);
    }
    [by_index, weights[start..end].iter().fold(1, |sum, &weight| mixed(sum, weight.into()))]
}

#[kernel]
fn sparse(starts: &[u32], columns: &[u32], weights: &[u8], x: &[u32], out: &mut [[u32; 2]]) {
    out[thread::index()] = sparse_row(thread::index(), starts, columns, weights, x);
}

async fn sparse_rows_of_every_length_and_alignment_add_up(device: Device) -> Result<()> {
    // Each length comes four times, and a row of one shifts its alignment each time.
    let lens = (0..23u32).flat_map(|len| [len, 4 - len % 4, 1].repeat(4));
    let mut starts = vec![0];
    lens.for_each(|len| starts.push(starts[starts.len() - 1] + len));
    let rows = starts.len() - 1;
    let x = scrambled(50);
    for skipped in [0, 1] {
        let entries = skipped + starts[rows] as usize;
        let columns = Vec::from_iter(scrambled(entries).iter().map(|word| word % 50));
        let weights = Vec::from_iter(scrambled(entries).iter().map(|&word| word as u8));
        let mut out = device.upload(&vec![[7; 2]; rows])?;
        let on_device = (device.upload(&columns)?, device.upload(&weights)?);
        let (own_columns, own_weights) = (&on_device.0.slice(skipped..), &on_device.1.slice(skipped..));
        sparse(&device.upload(&starts)?, own_columns, own_weights, &device.upload(&x)?, &mut out)
            .launch_each()?;
        let expected =
            (0..rows).map(|row| sparse_row(row, &starts, &columns[skipped..], &weights[skipped..], &x));
        assert_eq!(out.read_async().await?, Vec::from_iter(expected));
    }
    Ok(())
}

async fn the_first_bad_column_of_a_row_is_the_one_reported(device: Device) -> Result<()> {
    let line = marked(file!(), include_str!("short_loops.rs"), "column");
    let starts = device.upload(&[1u32, 14])?;
    let weights = device.upload(&[0u8; 16])?;
    let x = device.upload(&[0u32; 3])?;
    for first_bad in 1..14 {
        let columns = Vec::from_iter((0..16).map(|k| if k == 0 || k >= first_bad { 100 + k } else { 2 }));
        let mut out = device.zeros(1)?;
        sparse(&starts, &device.upload(&columns)?, &weights, &x, &mut out).launch_each()?;
        fails(
            out.read_async().await,
            ErrorKind::Fault,
            &[&format!("the index is {}\n", 100 + first_bad), &line],
        );
    }
    Ok(())
}

#[device]
fn row_times_column([j, i]: [usize; 2], a: &[u32], b: &[u32], depth: usize, width: usize) -> [u32; 2] {
    let upwards = |k: usize| b[(depth - 1 - k) * width + j];
    let product = (0..depth).fold(0, |sum, k| mixed(sum, a[i * depth + k] ^ b[k * width + j]));
    [product, (0..depth).map(upwards).fold(0, mixed)]
}

#[kernel]
fn dense(a: &[u32], b: &[u32], out: &mut [[u32; 2]], depth: usize, width: usize) {
    let [j, i] = thread::position();
    out[i * width + j] = row_times_column([j, i], a, b, depth, width);
}

async fn dense_rows_times_columns_add_up_at_every_length(device: Device) -> Result<()> {
    let [width, height] = [35, 5];
    let [a, b] = [height * 40, 40 * width].map(scrambled);
    let on_device = (device.upload(&a)?, device.upload(&b)?);
    for depth in 0..40 {
        let mut out = device.upload(&vec![[7; 2]; width * height])?;
        dense(&on_device.0, &on_device.1, &mut out, depth, width).launch([width, height])?;
        let expected =
            (0..width * height).map(|at| row_times_column([at % width, at / width], &a, &b, depth, width));
        assert_eq!(out.read_async().await?, Vec::from_iter(expected), "depth {depth}");
    }
    Ok(())
}

/// Counts some words by their low bits, sorts the counts by insertion, and mixes them.
#[device]
fn sorted_counts(thread: usize, words: &[u32], len: usize) -> u32 {
    let mut counts = [0u32; 40];
    for &word in &words[thread..thread + len] {
        counts[word as usize % 40] += 1 + thread as u32;
    }
    for unsorted in 1..len.min(40) {
        let mut at = unsorted;
        while at > 0 && counts[at - 1] > counts[at] {
            counts.swap(at - 1, at);
            at -= 1;
        }
    }
    counts.into_iter().fold(0, mixed)
}

#[kernel]
fn histograms(words: &[u32], len: usize, out: &mut [u32], width: usize) {
    let [x, y] = thread::position();
    out[y * width + x] = sorted_counts(y * width + x, words, len);
}

async fn each_thread_keeps_its_own_array_while_loops_rewrite_it(device: Device) -> Result<()> {
    let words = scrambled(500);
    let on_device = device.upload(&words)?;
    // The last two have workgroups of their own: one whose arrays fit in shared memory, and one whose arrays do not.
    let sizes = [None, None, Some([16, 2]), Some([32, 8])];
    for ([width, height], size) in [[70, 5], [7, 50], [32, 6], [32, 8]].into_iter().zip(sizes) {
        let mut out = sentinel(&device, width * height)?;
        let grid = Grid::from([width, height]);
        histograms(&on_device, 90, &mut out, width)
            .launch(size.map_or(grid, |size: [usize; 2]| grid.of_size(size)))?;
        let expected = (0..width * height).map(|thread| sorted_counts(thread, &words, 90));
        assert_eq!(out.read_async().await?, Vec::from_iter(expected));
    }
    Ok(())
}

/// Follows links until it comes to zero.
#[kernel]
fn chase(links: &[u32], steps: &mut [u32]) {
    let mut at = thread::index();
    let mut count = 0;
    while at != 0 {
        at = links[at] as usize; // here: link
        count += 1;
    }
    steps[thread::index()] = count;
}

async fn a_fault_in_a_while_loop_names_its_own_thread(device: Device) -> Result<()> {
    let mut links = Vec::from_iter((0..100u32).map(|at| at / 2));
    links[99] = 1234;
    let mut steps = sentinel(&device, 100)?;
    chase(&device.upload(&links)?, &mut steps).launch_each()?;
    let line = marked(file!(), include_str!("short_loops.rs"), "link");
    fails(steps.read_async().await, ErrorKind::Fault, &["the index is 1234\n", "thread [99]", &line]);
    Ok(())
}
