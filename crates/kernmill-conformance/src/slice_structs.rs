//! Structs of slices as a kernel's parameters.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, marked, sentinel};

cases!(
    a_struct_is_taken_by_value_or_by_reference,
    fields_may_be_writable_atomic_shaped_or_nested,
    a_struct_may_be_generic_and_unnamed,
    errors_name_the_field_and_faults_the_line,
    plain_structs_are_still_inferred,
);

#[derive(Arguments, Clone, Copy)]
struct Sparse<'a> {
    starts: &'a [u32],
    values: &'a [f32],
    scale: f32,
}

#[device]
impl Sparse<'_> {
    fn row_sum(&self, row: usize) -> f32 {
        let values = &self.values[self.starts[row] as usize..self.starts[row + 1] as usize]; // here: row
        self.scale * values.iter().sum::<f32>()
    }
}

#[kernel]
fn by_value(matrix: Sparse, out: &mut [f32]) {
    out[thread::index()] += matrix.row_sum(thread::index());
}

#[kernel]
fn by_reference(out: &mut [f32], matrix: &Sparse<'_>) {
    out[thread::index()] += matrix.row_sum(thread::index());
}

#[kernel]
fn by_pattern(Sparse { values, scale, .. }: Sparse<'_>, out: &mut [f32]) {
    out[thread::index()] += scale * values[thread::index()];
}

async fn a_struct_is_taken_by_value_or_by_reference(device: Device) -> Result<()> {
    let starts = device.upload(&[0u32, 2, 2, 3])?;
    let values = device.upload(&[1.0f32, 2.0, 4.0])?;
    let matrix = SparseArguments { starts: &starts, values: &values, scale: 10.0 };
    let mut out = device.zeros::<f32>(3)?;
    for _ in 0..2 {
        by_value(matrix, &mut out).launch_each()?;
        by_reference(&mut out, matrix).launch_each()?;
    }
    by_pattern(SparseArguments { scale: 0.25, ..matrix }, &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [120.25, 0.5, 161.0]);
    Ok(())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Bias {
    offset: f32,
}

#[derive(Arguments)]
struct Job<'a, 'b> {
    sums: &'b mut [f32],
    matrix: Sparse<'a>,
    bias: Bias,
    table: View<'a, f32, 2>,
    empty_rows: &'b [Atomic<u32>],
    column: Option<usize>,
}

#[device]
fn run(job: &mut Job, row: usize) {
    let sum = job.matrix.row_sum(row);
    job.sums[row] = sum + job.bias.offset + job.table[[row, job.column.unwrap_or(0)]];
    if sum == 0.0 {
        job.empty_rows[0].fetch_add(1);
    }
}

#[kernel]
fn run_job(mut job: Job) {
    run(&mut job, thread::index());
}

#[kernel]
fn negate_sums(job: Job) {
    job.sums[thread::index()] *= -1.0;
}

async fn fields_may_be_writable_atomic_shaped_or_nested(device: Device) -> Result<()> {
    let starts = device.upload(&[0u32, 2, 2])?;
    let values = device.upload(&[1.0f32, 2.0])?;
    let table = device.upload(&[100.0f32, 200.0, 300.0, 400.0])?;
    let matrix = SparseArguments { starts: &starts, values: &values, scale: 2.0 };
    let mut sums = sentinel(&device, 2)?;
    let mut empty_rows = device.zeros(1)?;
    for is_first in [true, false] {
        let job = JobArguments {
            sums: &mut sums,
            matrix,
            bias: Bias { offset: 0.5 },
            table: table.view([2, 2]),
            empty_rows: &mut empty_rows,
            column: Some(1),
        };
        if is_first { run_job(job) } else { negate_sums(job) }.launch_each()?;
    }
    assert_eq!(sums.read_async().await?, [-206.5, -400.5]);
    assert_eq!(empty_rows.read_async().await?, [1]);
    Ok(())
}

#[derive(Arguments)]
struct Weighted<'a, T: Number, const N: usize>(&'a [T], [T; N]);

#[kernel]
fn convolve<T: Number, const N: usize>(x: &Weighted<T, N>, out: &mut [T]) {
    let i = thread::index();
    for k in 0..N {
        out[i] += x.0[i + k] * x.1[k];
    }
}

async fn a_struct_may_be_generic_and_unnamed(device: Device) -> Result<()> {
    let mut integers = device.zeros(2)?;
    convolve(WeightedArguments(&device.upload(&[1, 2, 3])?, [10, 1]), &mut integers).launch_each()?;
    assert_eq!(integers.read_async().await?, [12, 23]);
    let mut floats = device.zeros(1)?;
    convolve(WeightedArguments(&device.upload(&[1.0f32, 2.0, 3.0])?, [0.5; 3]), &mut floats).launch_each()?;
    assert_eq!(floats.read_async().await?, [3.0]);
    Ok(())
}

async fn errors_name_the_field_and_faults_the_line(device: Device) -> Result<()> {
    let starts = device.upload(&[0u32, 3])?;
    let values = device.upload(&[1.0f32, 2.0])?;
    let mut out = device.zeros(1)?;
    let matrix = SparseArguments { starts: &starts, values: &values.slice(..9), scale: 1.0 };
    fails(by_value(matrix, &mut out).launch_each(), ErrorKind::InvalidArgument, &["`values`", "0..9"]);
    by_value(SparseArguments { values: &values, ..matrix }, &mut out).launch_each()?;
    let line = marked(file!(), include_str!("slice_structs.rs"), "row");
    fails(out.read_async().await, ErrorKind::Fault, &[&line]);
    Ok(())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Pair<T: Element> {
    first: T,
    second: T,
}

type Gain = f32;

#[kernel]
fn store_size<T: Element>(_pair: Pair<T>, gain: Gain, out: &mut [f32]) {
    out[0] = gain * const { size_of::<T>() } as f32;
}

/// The macro cannot tell these parameters from structs of slices.
async fn plain_structs_are_still_inferred(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 1)?;
    store_size(Pair { first: 1u16, second: 2 }, 1.5, &mut out).launch(1)?;
    assert_eq!(out.read_async().await?, [3.0]);
    Ok(())
}
